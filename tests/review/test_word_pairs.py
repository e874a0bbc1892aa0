"""Description words, plurals, units and booleans in the editor, `import`, views and exports."""

import json
from dataclasses import replace

import pytest
import yaml
from fastapi.testclient import TestClient

from rulegen import Project
from rulegen.i18n.messages import LocalisedError, format_condition
from rulegen.review.completion import suggest_completions
from rulegen.review.parsing import PairParser
from rulegen.review.product_index import ProductIndex
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from tests import text_catalogue
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_range_pair,
    make_rule,
    make_word_pair,
    read_issues,
)
from tests.fixtures.commands import CliRunner


def make_description_pair(word):
    return replace(make_word_pair(word), property="description", shown_property="Description")


RULES = {
    "seam": make_rule("Camping", make_description_pair("seam")),
    "waterproof": make_rule("Camping", make_description_pair("waterproof")),
    "battery": make_rule("Power", make_word_pair("battery")),
    "weight": make_rule("Light", make_range_pair("Weight (kg)", None, 2.0)),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    catalogue = text_catalogue.write_catalogue(tmp_path_factory.mktemp("words") / "shop.jsonl")
    return ExportWorkspace(catalogue, list(RULES.values()))


@pytest.fixture(scope="module")
def index(shop):
    with Store.open(shop.workspace) as store:
        return ProductIndex(open_current_run(shop.workspace, store))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("description contains SEAM", "Description has seams"),
        ("Description含防水", "Description has 防水"),
        ("title has batteries", "title has Batteries"),
        ("Vegan=是", "Vegan=Yes"),
        ("Weight < 500 g", "Weight (kg) under 0.5"),
    ],
)
def test_equivalent_spellings_parse_to_one_pair_in_both_languages(index, text, expected):
    parser = PairParser(index.vocabulary)
    [pair] = parser.parse_pairs(text)
    assert (str(pair), parser.warnings) == (expected, [])
    for language in ("en", "zh"):
        assert parser.parse_pairs(format_condition(pair, language)) == [pair]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Description=warm", "is read as words"),
        ("Description has very", "too common"),
        ("Vegan=Yes, description has seams", "more than one pair"),
    ],
)
def test_a_condition_that_could_not_match_is_refused(index, text, expected):
    with pytest.raises(LocalisedError) as error:
        PairParser(index.vocabulary).parse_pairs(text)
    assert expected in str(error.value)


def test_completion_searches_the_named_text(index):
    def complete(text):
        return [str(*entry.conditions) for entry in suggest_completions(index, text, [], "camping")]

    assert complete("description has water") == complete("water") == ["Description has Waterproof"]
    assert complete("title has batteries") == ["title has Batteries"]
    assert complete("title has water") == []


def test_import_views_and_explain_name_the_property(shop):
    cli, table = CliRunner(shop.workspace.location), shop.directory / "rules.csv"
    table.write_text("scene,Description\nCamping,seams|waterproof\n")
    rows = cli.get_json("import", table, "--dry-run")
    assert [row["id"] for row in rows] == [RULES["seam"].id, RULES["waterproof"].id]
    assert [row["matches"] for row in rows] == [40, 40]
    assert "Description has seam" in cli("sql", "SELECT * FROM current_rules", "--format=json").out
    [row] = cli.get_json("explain", "p1", "--scene=Camping")
    assert row["lacks"] == ["Description has waterproof"]


@pytest.mark.parametrize(
    ("language", "heading", "verb"),
    [
        ("en", "Words of Description", "</bdi> has <b>"),
        ("zh", "Description 中的词", "</bdi> 含 <b>"),
    ],
)
def test_the_product_page_shows_description_words(shop, language, heading, verb):
    with Store.open(shop.workspace) as store:
        app = create_app(SnapshotCache(shop.workspace, store), AccessPolicy(local_reviewer="ana"))
        client = TestClient(app, base_url="http://localhost", client=("127.0.0.1", 50000))
        page = client.get("/product?id=p0", headers={"accept-language": language}).text
    assert heading in page and verb in page


def test_the_matcher_ignores_boilerplate(shop):
    matcher = Project(shop.workspace.location).matcher(trial=True)
    assert not matcher.match({"id": "a", "Description": text_catalogue.BOILERPLATE})
    [link] = matcher.match({"id": "b", "Description": "<i>Waterproof</i>"})
    assert link.scene == "Camping"


def test_exports_are_exact_or_list_the_rule(shop):
    def export_rules(format):
        output = shop.run_export(
            format, f"{format}.txt", fields='[properties.Weight]\ntype = "number"'
        )
        issues = read_issues(output)
        return output.read_text(), {name: issues.get(rule.id, "") for name, rule in RULES.items()}

    document, issues = export_rules("elasticsearch")
    assert json.loads(document)["fields"]["attributes.Description"] == "text"
    assert issues["seam"].startswith("same today") and "batteries" in document
    assert issues["waterproof"].startswith("left out") and "also match 80" in issues["waterproof"]
    assert "is in one unit" in issues["weight"]

    document, issues = export_rules("akeneo")
    assert [rule["conditions"] for rule in yaml.safe_load(document)["rules"].values()] == [
        [{"field": field, "operator": "CONTAINS", "value": value}]
        for field, value in [("Description", "seam"), ("name", "battery"), ("name", "batteries")]
    ]
    assert issues["battery"].startswith("same today")

    document, issues = export_rules("shopify")
    assert "no condition for the words of Description" in issues["seam"]
    assert issues["battery"].startswith("same today") and "batteries" in document
