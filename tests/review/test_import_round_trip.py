"""`import` reads the rules that `export` wrote, whatever their values contain."""

import json

import pytest

from rulegen.config.catalogue import CatalogueSettings
from rulegen.export.rule_table import write_rule_table
from rulegen.i18n.messages import LocalisedError
from rulegen.review.rule_import import read_rule_table
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts

VALUES = [
    "> 10 l",
    "< 5 l",
    "Rock AND Roll",
    "a|b",
    "x; y",
    "not Wool",
    "A → B",
    "Fit=Slim",
    "=1+1",
]
SCENES = ["+Size", "-30% sale", "5.20", "Men > Coats"]


def build_rules():
    price = Pair("range", "price", low=1.125, high=1500, shown_property="Price")
    return [
        Rule(
            scene.lower(),
            (Pair("value", "fabric", value.lower(), None, None, "Fabric", value), price),
            scene,
        )
        for value, scene in zip(VALUES, SCENES * 3, strict=False)
    ]


def read_rows(shop, path):
    return read_rule_table(shop.snapshot_cache.get_snapshot().index, str(path), CatalogueSettings())


def test_every_format_gives_the_same_rule_ids(shop, tmp_path):
    entries = [(rule, RuleCounts(0, 0, 0)) for rule in build_rules()]
    stored_rules = [*shop.store.rules.add_all(entries, "ana"), *map(shop.get_rule, shop.rules)]
    for file_format in ("csv", "xlsx", "json", "parquet"):
        path = tmp_path / f"rules.{file_format}"
        with path.open("wb") as file:
            write_rule_table(stored_rules, file_format, file)
        rule_ids = [[rule.id for rule, _ in row.rules] for row in read_rows(shop, path)]
        assert rule_ids == [[stored.id] for stored in stored_rules], file_format


def test_an_edited_json_body_is_read_as_edited(shop, tmp_path):
    path = tmp_path / "rules.json"
    with path.open("wb") as file:
        write_rule_table([shop.get_rule("wool")], "json", file)
    [entry] = json.loads(path.read_text())
    path.write_text(json.dumps([entry | {"body": ["Fabric=Wool", "Fit=Slim"]}], indent=2))
    [row] = read_rows(shop, path)
    assert [rule for rule, _ in row.rules] == [shop.rules["slim wool"]]


@pytest.mark.parametrize("text", ['[{"scene": "Office", "bo', '[{"scene": "Office"}, 3]', "[]"])
def test_invalid_json_is_refused(shop, tmp_path, text):
    path = tmp_path / "rules.json"
    path.write_text(text)
    with pytest.raises(LocalisedError):
        read_rows(shop, path)
