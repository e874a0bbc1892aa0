"""Stored rules keep their meaning when plurals, units and booleans start to be merged."""

import json
from uuid import uuid4

import pytest

from rulegen.catalogue import preparation
from rulegen.config.loading import load_settings
from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline import create_run, execute_stage
from rulegen.rules.matching import RuleMatcher
from rulegen.store import Store
from rulegen.workspace import artifacts
from tests import text_catalogue
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
)

APPROVED_RULES = [
    make_rule("Camping", make_word_pair("sandal")),
    make_rule("Office", make_word_pair("sandals")),
    make_rule("Camping", make_value_pair("Vegan", "Yes")),
    make_rule("Camping", make_range_pair("Weight (kg)", None, 2.0)),
]
REJECTED_RULE = make_rule("Camping", make_word_pair("batteries"))
RELEASED_SCHEMA_FIELDS = {
    **dict.fromkeys(["id_column", "title_column", "decimal", "scenes"], True),
    "properties": {"__all__": {"separators", "number_lists", "dropped", "pruned", "unit", "cuts"}},
}


def count_matches(run, rules):
    batches = read_parquet_batches(run.get_path(artifacts.PRODUCTS))
    return sum(map(RuleMatcher(rules).count_matches, batches))[:, 0].tolist()


def prepare_next_run(shop):
    run = create_run(shop.workspace, str(shop.catalogue), load_settings(), uuid4().hex)
    execute_stage(run, "prepare")
    return run


@pytest.fixture
def released_shop(tmp_path, monkeypatch):
    """A workspace whose run was prepared with only the schema fields that the release had."""
    infer_schema = preparation._infer_schema

    def infer_released_schema(*arguments):
        schema = infer_schema(*arguments)
        schema.properties["description"].dropped = "descriptions"
        return schema.model_validate(schema.model_dump(include=RELEASED_SCHEMA_FIELDS))

    with monkeypatch.context() as patch:
        patch.setattr(preparation, "_infer_schema", infer_released_schema)
        catalogue = text_catalogue.write_catalogue(tmp_path / "shop.jsonl")
        shop = ExportWorkspace(catalogue, APPROVED_RULES, candidates=[REJECTED_RULE])
    with Store.open(shop.workspace) as store:
        store.reviews.decide([REJECTED_RULE.id], "rejected", "ann")
        shop.first_run = shop.workspace.open_run(store.runs.get_current().id)
    return shop


def test_released_rules_match_the_same_products_in_later_runs(released_shop):
    # The singular of the rejected rule must not become a new id for its products.
    rules = [*APPROVED_RULES, REJECTED_RULE, make_rule("Camping", make_word_pair("battery"))]
    expected = count_matches(released_shop.first_run, rules)
    assert expected == [24, 24, 40, 13, 24, 24]
    for _ in range(2):
        run = prepare_next_run(released_shop)
        assert count_matches(run, rules) == expected
        schema = run.load(artifacts.SCHEMA)
        assert schema.canonicalise_word("", "dresses") == "dress"
        assert schema.properties["description"].text
        released_shop.first_run.save(artifacts.SCHEMA, schema)  # As if `run` were published.


def test_a_pin_ends_with_the_last_rule_that_uses_it(released_shop):
    with Store.open(released_shop.workspace) as store:
        store.reviews.decide([rule.id for rule in APPROVED_RULES], "candidate", "ann")
    run = prepare_next_run(released_shop)
    assert count_matches(run, APPROVED_RULES) == [48, 0, 80, 18]
    assert run.load(artifacts.SCHEMA).exact_words == ["battery"]


def test_new_rules_keep_their_matches_when_the_most_common_spellings_change(tmp_path):
    rules = [APPROVED_RULES[0], *APPROVED_RULES[2:]]
    shop = ExportWorkspace(text_catalogue.write_catalogue(tmp_path / "shop.jsonl"), rules)
    text = shop.catalogue.read_text().replace(" kg", "000 g").replace('"Yes"', json.dumps("是"))
    shop.catalogue.write_text(text)
    assert count_matches(prepare_next_run(shop), rules) == [48, 80, 18]
