import json
import random

import openpyxl
import pyarrow.parquet as pq
import pytest

from rulegen.export.sql import build_link_query
from rulegen.rules.condition import Negation, ValueSet
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_csv,
    write_products,
)

SCENE_WITH_QUOTES = 'Dad\'s "gift" {0} \\ -- ${env:HOME} %27 \\n; \\'
RULES = [
    make_rule("Office", make_has_pair("Fit")),
    make_rule("Office", make_value_pair("Fabric", "Wool"), make_range_pair("Price", 0.3, 100.0)),
    make_rule("Office", make_range_pair("Price", None, 0.3), make_range_pair("Price", 100.0, None)),
    make_rule("露營", make_word_pair("帳篷")),
    make_rule("露營", make_range_pair("Weight (kg)", 1.0, 2.5), make_word_pair("Tent")),
    make_rule(SCENE_WITH_QUOTES, make_value_pair("Fabric", "O'Neill 100%")),
    make_rule(
        "=1+1",
        make_value_pair("Fabric", "Silk"),
        make_value_pair("Fit", "Slim"),
        make_word_pair("Tent"),
    ),
    make_rule(
        "Gift",
        ValueSet((make_value_pair("Fabric", "Wool"), make_value_pair("Fabric", "Silk")), 2),
        Negation(make_value_pair("Fit", "Slim")),
    ),
]
CANDIDATE = make_rule("Office", make_value_pair("Fabric", "Silk"))
EXEMPT_LINKS = [
    (f"p'{number}", scene) for number in range(0, 300, 7) for scene in ("office", "露营")
]


def generate_products(seed):
    rng = random.Random(seed)
    fabrics = ["Wool", "WOOL", "Ｗｏｏｌ|Silk", "Silk", "O'Neill 100%", "n/a"]
    for number in range(300):
        attributes = {
            "Fabric": rng.sample(fabrics, 2),
            "Fit": rng.choice(["Slim", "n/a", None, None]),
            "Price": rng.sample([0.1, 0.3, 50, 99.99, 100, 250], rng.randrange(4)),
            "Weight": rng.choice(["1 kg", "2.5 kg", "2 g", "0.5 kg"]),
        }
        yield {
            "id": f"p'{number}",
            "title": rng.choice(["户外帐篷", "戶外帳篷 tent", "Big TENT", "Content", ""]),
            "attributes": attributes,
            "scenes": rng.choice([[], [], ["OFFICE"], ["露营", "Other"]]),
        }


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    catalogue = write_products(tmp_path_factory.mktemp("shop") / "shop.jsonl", generate_products(0))
    return ExportWorkspace(catalogue, RULES, EXEMPT_LINKS, candidates=[CANDIDATE])


@pytest.fixture(scope="module")
def sql_export(shop):
    """The table of another catalogue's pairs, the query, and the links that `apply` gives."""
    other_catalogue = write_products(shop.directory / "other.jsonl", generate_products(1))
    output = shop.directory / "links.parquet"
    assert shop.run_command("apply", other_catalogue, "--output", output, "--trial") == 0
    links = sorted(tuple(link.values()) for link in pq.read_table(output).to_pylist())
    assert {link[2] for link in links} == {rule.id for rule in RULES}
    query = shop.run_export("sql", "links.sql").read_text(encoding="utf-8")
    return pq.read_table(shop.run_export("pairs", "pairs.parquet", other_catalogue)), query, links


def test_the_query_gives_the_links_of_apply(sql_export, run_sql):
    pairs, query, links = sql_export
    assert run_sql(query, pairs) == links


def test_the_query_fails_on_the_view_of_the_same_name(shop, sql_export, capsys):
    _, query, _ = sql_export
    assert shop.run_command("sql", f" {query}") == 1
    assert "ambiguous column name: value_key" in " ".join(capsys.readouterr().err.split())


def test_the_query_works_without_ranges_and_exemptions(sql_export, run_sql):
    pairs, _, links = sql_export
    rows = run_sql(build_link_query([RULES[5]], []), pairs)
    assert rows == [link for link in links if link[1] == SCENE_WITH_QUOTES]


def test_the_tables_hold_the_approved_rules(shop, capsys):
    json_rows = json.loads(shop.run_export("json", "rules.json").read_bytes())
    assert {row["id"] for row in json_rows} == {rule.id for rule in RULES}
    assert pq.read_table(shop.run_export("parquet", "rules.parquet")).to_pylist() == json_rows
    assert {"kind": "range", "property": "price", "value": "", "low": 0.3, "high": 100} in [
        pair for row in json_rows for pair in row["pairs"]
    ]

    [row] = [row for row in json_rows if row["scene"] == "Gift"]
    assert row["body"] == ["AT LEAST 2 OF Fabric IN (Silk, Wool)", "NOT Fit=Slim"]
    assert [(pair["kind"], pair["value"]) for pair in row["pairs"]] == [
        ("set", "see conditions"),
        ("not", "see conditions"),
    ]
    assert [
        (item["min_count"], item["is_negated"], [pair["value"] for pair in item["pairs"]])
        for item in row["conditions"]
    ] == [(2, False, ["silk", "wool"]), (1, True, ["slim"])]

    sheet = openpyxl.load_workbook(shop.run_export("xlsx", "rules.xlsx")).active
    first_row = [(cell.value, cell.data_type) for cell in sheet[2][1:5]]
    body = "Fabric=Silk AND Fit=Slim AND title has Tent"
    assert first_row == [("=1+1", "s"), (body, "s"), ("approved", "s"), (6, "n")]

    rows = read_csv(shop.run_export("csv", "rules.csv", "--include-candidates"))
    assert {row[1] for row in rows[1:]} == {"Office", "Gift", "露營", SCENE_WITH_QUOTES, "'=1+1"}
    assert CANDIDATE.id in {row[0] for row in rows}
    capsys.readouterr()
    assert shop.run_command("export", "json") == 0
    assert json.loads(capsys.readouterr().out) == json_rows


def test_an_invalid_request_writes_nothing(shop, capsys):
    (shop.directory / "typo.toml").write_text("[properties.Fabric]\ntype = 'lits'")
    modification_times = {path: path.stat().st_mtime for path in shop.directory.glob("*.*")}
    for arguments, message in [
        (["xlsx"], "--output rules.xlsx"),
        (["csv", shop.directory / "new.csv"], "use --output"),
        (["csv", "--output", shop.directory / "new.xlsx"], "End it in .csv"),
        (["json", "--output", shop.catalogue], "is an input"),
        (
            ["pairs", shop.directory / "no.csv", "--output", shop.directory / "new.parquet"],
            "no.csv",
        ),
        (["akeneo", "--collections", shop.catalogue], "goes with shopify"),
        (["shopify", "--collections", shop.catalogue], "is not Shopify's JSON response"),
        (["shopify", "--collections", shop.directory / "no.json"], "cannot be read"),
        (["akeneo", "--fields", shop.directory / "typo.toml"], "properties.Fabric.type"),
    ]:
        assert shop.run_command("export", *arguments) == 1
        assert message in capsys.readouterr().err
    assert {path: path.stat().st_mtime for path in shop.directory.glob("*.*")} == modification_times
