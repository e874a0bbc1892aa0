"""Pair parsing, completion, the editor's routes and rule import."""

import json

import openpyxl
import pytest

from rulegen.cli import main
from rulegen.config.catalogue import CatalogueSettings
from rulegen.i18n.messages import LocalisedError, format_condition
from rulegen.review.completion import suggest_completions
from rulegen.review.parsing import PairParser
from rulegen.review.rule_import import MAX_IMPORTED_RULES, read_rule_table
from rulegen.rules.pair import Pair


@pytest.fixture
def index(shop):
    return shop.snapshot_cache.get_snapshot().index


def test_every_pair_round_trips_in_both_languages(index):
    vocabulary = index.vocabulary
    pairs = vocabulary.get_pairs(list(range(len(vocabulary.pair_ids)))) + vocabulary.range_pairs
    assert {pair.kind for pair in pairs} == {"value", "word", "has", "range"}
    parser = PairParser(vocabulary)
    for pair in pairs:
        assert (
            parser.parse_pairs(format_condition(pair, "en"))
            == parser.parse_pairs(format_condition(pair, "zh"))
            == [pair]
        )
    assert parser.warnings == []


def test_pair_syntax_variants(index):
    for text, expected in {
        "fabric = WOOL": "Fabric=Wool",
        "Ｆａｂｒｉｃ：wool": "Fabric=Wool",
        "Fit is slim": "Fit=Slim",
        "title contains COAT": "title has Coat",
        "标题包含連衣裙": "title has 连衣裙",
        "price<1,000": "Price under 1000",
        "price >= 49.5": "Price 49.5 or more",
        "price > 50": "Price 50.01 or more",
        "price <= 49.9": "Price under 49.901",
        "50 <= price < 100": "Price 50 to under 100",
        "Price 50 to 100": "Price 50 to under 100",
    }.items():
        assert list(map(str, PairParser(index.vocabulary).parse_pairs(text))) == [expected]


def test_invalid_pair_raises_with_reason(index):
    for text, reason in {
        "Fabrik=Wool": "Did you mean “Fabric”",
        "Fabric=Wool OR Fit=Slim": "rule of its own",
        "Fit < 3": "number ranges",
        "Price 100 to 50": "lower number comes first",
        "title has the": "too common",
        "wool": "is not a pair",
        "x" * 600: "500 characters",
    }.items():
        with pytest.raises(LocalisedError, match=reason):
            PairParser(index.vocabulary).parse_pairs(text)


def test_completion_counts_the_rule_with_the_pair_added(index):
    wool = Pair("value", "fabric", "wool")
    completions = suggest_completions(index, "fit=", [wool], "office")
    assert [
        (str(*completion.conditions), completion.counts.hits, completion.counts.matches)
        for completion in completions
    ] == [
        ("Fit=Loose", 25, 25),
        ("Fit=Slim", 20, 25),
    ]
    assert suggest_completions(index, "", [], "office")[0].conditions == (wool,)
    assert {
        completion.conditions[0].kind
        for completion in suggest_completions(index, "price und", [], "")
    } == {"range"}
    assert suggest_completions(index, "nothing like it", [], "office") == []


def test_editing_an_approved_rule_retires_it_unless_it_has_changed(shop):
    client, wool = shop.create_client(), shop.rule_ids["wool"]
    shop.approve_rules("wool")
    draft = {"scene": "office", "pairs": ["Fabric=Wool", "Fit=Loose"], "original": wool}
    # The original is being replaced, so it does not reduce the edit's marginal matches.
    assert '<p class="metric-value">30</p>' in client.post("/api/preview", json=draft).text
    stale = client.post("/api/save", json=draft | {"approve": True, "revisions": {wool: 0}})
    assert (stale.status_code, shop.get_rule("wool").status) == (409, "approved")
    client.post("/api/save", json=draft | {"approve": True, "revisions": {wool: 1}})
    assert shop.get_rule("wool").status == "retired"
    assert [stored.counts.hits for stored in shop.store.rules.list_current(["approved"])] == [25]


def test_saving_a_candidate_or_a_copy_leaves_the_original(shop):
    client, wool = shop.create_client(), shop.rule_ids["wool"]
    shop.approve_rules("wool")
    draft = {"pairs": ["Fabric=Wool", "Fit=Loose"], "original": wool, "revisions": {wool: 1}}
    client.post("/api/save", json=draft | {"scene": "Office", "approve": False})
    client.post("/api/save", json=draft | {"scene": "Winter", "approve": True})
    written_statuses = {
        stored.rule.shown_scene: stored.status
        for stored in shop.store.rules.list_current()
        if stored.author
    }
    assert written_statuses == {"Office": "candidate", "Winter": "approved"}
    assert shop.get_rule("wool").status == "approved"
    assert "Winter" in client.get("/overview").text


def test_written_rule_baseline_is_measured_at_approval(shop):
    client, draft = (
        shop.create_client(),
        {"scene": "Casual", "pairs": ["Fabric=Cotton"], "approve": False},
    )
    rule_id = client.post("/api/save", json=draft).json()["redirect_url"].removeprefix("/rules/")
    shop.publish_second_run()
    client.post("/api/decide", json={"choice": "approve", "revisions": {rule_id: 0}})
    baseline = shop.get_rule(rule_id).baseline
    assert (baseline.run_id, baseline.counts.matches) == ("night2", 60)


def test_saving_a_rejected_rule_without_its_revision_conflicts(shop):
    shop.store.reviews.decide([shop.rule_ids["wool"]], "rejected", "bo")
    draft = {"scene": "Office", "pairs": ["fabric=wool"], "approve": True}
    assert shop.create_client().post("/api/save", json=draft).status_code == 409


def test_a_refused_decision_stores_no_live_counts(shop):
    client, draft = shop.create_client(), {"scene": "Casual", "pairs": ["Cotton"], "approve": False}
    rule_id = client.post("/api/save", json=draft).json()["redirect_url"].removeprefix("/rules/")
    shop.publish_second_run()
    response = client.post("/api/decide", json={"choice": "approve", "revisions": {rule_id: 7}})
    assert response.status_code == 409
    assert [item.run_id for item in shop.store.rules.list_measurements(rule_id)] == ["night1"]


def read_csv_rules(index, tmp_path, text):
    path = tmp_path / "rules.csv"
    path.write_text(text, encoding="utf-8")
    return read_rule_table(index, str(path), CatalogueSettings())


def test_each_layout_gives_the_same_rules(index, tmp_path):
    for text in (
        "scene,body,note\noffice,Fabric=Wool|Black and White and price<50,old\n",
        "Rule\nFabric=Wool|Black and White AND Price under 50 => Office\n",
        "场景;条件\nOffice;Fabric=Wool、Black and White 且 Price < 50\n",
        "id,Scene,Fabric,Fit,Price\n1,Office,Wool | Black and White,,<50\n",
    ):
        (row,) = read_csv_rules(index, tmp_path, text)
        assert [str(rule) for rule, _ in row.rules] == [
            "Price under 50 AND Fabric=Wool => Office",
            "Price under 50 AND Fabric=Black and White => Office",
        ], text
        assert (row.rules[0][1].hits, row.rules[0][1].matches) == (9, 10)


def test_a_misspelt_column_never_widens_a_rule(index, tmp_path):
    (row,) = read_csv_rules(index, tmp_path, "scene,Fabrik,Fit\nOffice,Wool,Slim\n")
    assert row.rules == []
    assert "Did you mean “Fabric”" in row.error.render()


def test_empty_or_oversized_table_is_refused(index, tmp_path):
    for text, reason in {
        "a,b\n1,2\n": "must name the columns",
        "scene,body\n": "no rules",
        "scene,body\n" + "Office,Fit=Slim\n" * (MAX_IMPORTED_RULES + 1): "5,000 rules at most",
    }.items():
        with pytest.raises(LocalisedError, match=reason):
            read_csv_rules(index, tmp_path, text)


def test_import_command_reports_errors_and_keeps_decisions(shop, tmp_path, capsys):
    workbook, path = openpyxl.Workbook(), tmp_path / "rules.xlsx"
    for cells in (
        ["scene", "body"],
        ["Casual", "Fabric=Cotton"],
        ["Office", "Fabric=Wool"],
        ["Ofice", "Fabric=Tweed"],
        ["Office", "Colour=Grey"],
    ):
        workbook.active.append(cells)
    workbook.save(path)
    shop.store.reviews.decide([shop.rule_ids["wool"]], "rejected", "bo")
    command = ["import", str(path), "--workspace", shop.workspace.location, "--format", "json"]

    assert main(command) == 1
    messages = capsys.readouterr().err
    assert "row 5: No product has the property “Colour”" in messages
    assert "row 4: No product has the scene “Ofice” yet. Did you mean “Office”?" in messages
    assert main([*command, "--skip-unreadable", "--dry-run"]) == 0
    assert [row["matches"] for row in json.loads(capsys.readouterr().out)] == [50, 50, 0]
    assert len(shop.store.rules.list_current()) == len(shop.rule_ids)

    assert main([*command, "--skip-unreadable", "--approve"]) == 0
    statuses = [row["status"] for row in json.loads(capsys.readouterr().out)]
    assert statuses == ["approved", "rejected", "approved"]
