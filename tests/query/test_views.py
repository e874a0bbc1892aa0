import random
import re
from pathlib import Path

import pytest
import sqlalchemy as sa

from rulegen.query.rows import VIEWS
from rulegen.rules.pair import Pair
from tests import oracle

MANUAL = (Path(__file__).parents[2] / "docs" / "analysts.md").read_text(encoding="utf-8")


def test_every_view_and_column_is_documented_and_no_other(store):
    documented = {
        view: sorted(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| `[^|]*", section))))
        for view, section in re.findall(r"(?s)### `(\w+)`(.*?)(?=\n#|\Z)", MANUAL)
    }
    inspector = sa.inspect(store.database.engine)
    assert documented == {
        view: sorted(column["name"] for column in inspector.get_columns(view))
        for view in inspector.get_view_names()
    }
    assert documented.keys() == set(VIEWS)


def test_the_documented_queries_return_the_expected_rows(rule_ids, fetch_records):
    wool, tent, new = rule_ids["wool"], rule_ids["tent"], rule_ids["new"]
    body = "Price 49.9 or more AND Fabric=Wool"
    expected_rows = [
        [(wool, "Office", body, 24, 40, 0.6), (tent, "露營", "title has 帳篷", 30, 40, 0.75)],
        [("Gift", 1, None), ("Office", 1, 7)],
        [("Gift", 3, "Too few links.")],
        [(wool, body, 0.9, 0.6, "It fell.")],
        [("2026-03-01", 401, 0.81, 0.5), ("2026-03-02", 402, 0.81, 0.63)],
        [(new, "Office", "has Collar")],
        [("(title)", 1), ("Fabric", 1), ("Price", 1)],
        [("ann", 2, 2, 0), ("bo", 1, 0, 1)],
        [(wool, body, 2, 5)],
        [(wool, "Office", "approved", 3, 1), (tent, "露營", "approved", 1, 0)],
        [(wool, "Office")],
    ]
    queries = re.findall(r"(?s)```sql\n(.*?)```", MANUAL.partition("## Questions on products")[0])
    assert [
        [tuple(row.values()) for row in fetch_records(query)] for query in queries
    ] == expected_rows


@pytest.mark.parametrize("restored", [False, True])
def test_the_view_current_rules_agrees_with_the_repository(
    store, rule_ids, fetch_records, restored
):
    if restored:
        store.runs.restore("night-1", "ann")
    columns = "status, run_id, hits, confidence, head_coverage, score, decay_reason, pairs, author"
    rows = fetch_records(f"SELECT rule_id, {columns} FROM current_rules")
    assert {row.pop("rule_id"): tuple(row.values()) for row in rows} == {
        stored.id: (
            stored.status,
            stored.measurement and stored.measurement.run_id,
            stored.measurement and stored.counts.hits,
            stored.measurement and stored.counts.confidence,
            stored.measurement and stored.counts.head_coverage,
            stored.score,
            stored.decay and stored.decay.reason,
            len(stored.rule.body),
            stored.author,
        )
        for stored in store.rules.list_current()
    }
    assert (rule_ids["dropped"] in {stored.id for stored in store.rules.list_current()}) == restored


def test_values_have_the_same_form_on_both_databases(rule_ids, fetch_records):
    query = "SELECT started_at, is_current, precision_high, products, 2 > 1 FROM published_runs"
    newest = fetch_records(f"{query} ORDER BY started_at DESC")[0]
    assert repr(list(newest.values())) == "['2026-03-02 02:30:15', 1, 1.0, 500, 1]"
    assert fetch_records("SELECT confidence FROM rule_measurements WHERE role = 'held'") == [
        {"confidence": None}
    ]
    assert fetch_records(
        "SELECT property, value, low, high FROM current_rule_pairs WHERE low > 0"
    ) == [{"property": "Price", "value": None, "low": 49.9, "high": None}]
    verdicts = fetch_records("SELECT verdict FROM link_verdicts ORDER BY verdict")
    assert [row["verdict"] for row in verdicts] == ["confirmed", "exempt"]


def test_the_documented_role_reads_the_views_and_no_table(
    store, store_url, rule_ids, fetch_records
):
    if store.database.is_sqlite:
        assert len(fetch_records("SELECT * FROM rules")) == len(rule_ids)
        return
    with store.database.begin_write() as connection:
        connection.exec_driver_sql(re.search(r"(?s)```postgresql\n(.*?)```", MANUAL)[1])
    url = sa.make_url(store_url).set(username="analyst").render_as_string()
    for query in (f"SELECT count(*) FROM {view}" for view in VIEWS):
        assert fetch_records(query, url) == fetch_records(query)
    assert fetch_records("SELECT * FROM current_rules", url)
    with pytest.raises(Exception, match="permission denied"):
        fetch_records("SELECT * FROM rules", url)


def test_conditions_match_as_the_oracle_and_pairs_never_match_more(store, fetch_records):
    values = [Pair("value", "fabric", value) for value in ("wool", "silk", "linen")]
    words = [Pair("word", value=word) for word in ("coat", "dress")]
    prices = [Pair("range", "price", low=50), Pair("range", "price", high=50)]
    has_fabric = Pair("has", "fabric")
    rules = oracle.sample_rules(random.Random(0), [*values, *words, *prices, has_fabric], 150)
    store.rules.add_all([(rule, None) for rule in rules], "ann")
    store.reviews.decide([rule.id for rule in rules], "approved", "ann")
    product = oracle.PlainProduct({*values[:2], has_fabric, words[0]}, [("price", 80)], set())
    query = re.findall(r"(?s)```sql\n(WITH product.*?)```", MANUAL)[0]
    query = query.replace("VALUES ", "VALUES ('value', 'fabric', 'silk', NULL), ")
    matching = [rule for rule in rules if oracle.matches(product, rule)]
    assert {item.kind for rule in matching for item in rule.body} > {"set", "not", "range"}
    assert {row["rule_id"] for row in fetch_records(query)} == {rule.id for rule in matching}

    # This reader requires every row of `current_rule_pairs`.
    plain_query = query.replace("current_rule_conditions", "current_rule_pairs")
    plain_query = plain_query.replace(", c.min_count, c.is_negated", "")
    plain_query = plain_query.replace("c.min_count", "1").replace("c.is_negated", "0")
    plain_ids = {rule.id for rule in matching if all(isinstance(item, Pair) for item in rule.body)}
    assert {row["rule_id"] for row in fetch_records(plain_query)} == plain_ids != set()
    rows = fetch_records("SELECT rule_id, position, kind FROM current_rule_pairs")
    assert sorted(tuple(row.values()) for row in rows) == sorted(
        (rule.id, position, condition.kind)
        for rule in rules
        for position, condition in enumerate(rule.body, 1)
    )
    rows = fetch_records("SELECT rule_id, pairs FROM current_rules")
    assert {tuple(row.values()) for row in rows} == {(rule.id, len(rule.body)) for rule in rules}
