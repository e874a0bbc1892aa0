"""`label next`, `label submit` and `monitor`, and the effect of answers on `apply` and `run`."""

import csv
import shutil

import pandas as pd
import pytest

import rulegen
from rulegen.workspace import Workspace, artifacts
from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import (
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    read_links,
    write_jsonl,
)

NEW_PRODUCTS = make_unlabelled_products(range(1000, 1300))
PREDICTED_LINKS = {
    (product["id"], scene)
    for product in NEW_PRODUCTS
    for scene in predict_scenes([WOOL, OFFICE], product)
}
EVERYDAY_IDS = [product["id"] for product in make_products() if product["scenes"] == ["Everyday"]]


@pytest.fixture(scope="module")
def applied_workspace(first_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("applied")
    cli = CliRunner(shutil.copytree(first_run.workspace, directory / "workspace"))
    cli("approve", *cli.get_rule_ids(WOOL, OFFICE))
    apply_rules(cli, NEW_PRODUCTS)
    return cli.workspace


@pytest.fixture
def applied_cli(applied_workspace, cli):
    """A runner whose workspace has `PREDICTED_LINKS`, for products that its run lacks."""
    shutil.copytree(applied_workspace, cli.workspace)
    return cli


def apply_rules(cli, products):
    """Return the new links and the removals for `products`."""
    output, removals = cli.workspace.with_name("add.csv"), cli.workspace.with_name("remove.csv")
    export = write_jsonl(cli.workspace.with_name("export.jsonl"), products)
    cli("apply", export, "--output", output, "--removals", removals)
    return read_links(output), read_links(removals)


def draw_links(cli, limit, *options):
    rows = cli.get_json("label", "next", "--kind=spot-check", f"--limit={limit}", *options)
    return [(row["product_id"], row["scene"]) for row in rows]


def submit_labels(cli, labels):
    """Submit `labels`, a dict by (product_id, scene), and return the JSON result."""
    path = cli.workspace.with_name("answers.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(*link, label) for link, label in labels.items()]
        csv.writer(file).writerows([("product_id", "scene", "label"), *rows])
    return cli.get_json("label", "submit", path)


def set_links(products, added=(), removed=()):
    """Return `products` with the links `added`, and without the links `removed`."""
    links = {(product["id"], scene) for product in products for scene in product["scenes"]}
    links = sorted((links | set(added)) - set(removed))
    return [
        product | {"scenes": [scene for key, scene in links if key == product["id"]]}
        for product in products
    ]


def test_live_precision_is_not_measured_until_a_drawn_link_is_answered(applied_cli):
    assert "not measured" in applied_cli("monitor", "--check").out
    unasked_links = sorted(PREDICTED_LINKS - set(draw_links(applied_cli, 5)))[:30]
    assert submit_labels(applied_cli, dict.fromkeys(unasked_links, "no"))["unasked_count"] == 30
    result = applied_cli.get_json("monitor", "--check")
    assert [result[name] for name in ("precision", "precision_low", "checked_count")] == [
        None,
        None,
        0,
    ]
    assert result["link_count"] == len(PREDICTED_LINKS)
    assert len(applied_cli.get_json("sql", "SELECT * FROM link_verdicts")) == 30


def test_questions_repeat_until_they_are_answered(applied_cli):
    [row] = applied_cli.get_json("label", "next", "--limit=1")
    assert (row["kind"], row["title"], row["linked"]) == ("spot-check", "Jacket", False)
    assert 0 < row["inclusion_probability"] < 0.02
    links = draw_links(applied_cli, 10)
    assert links[0] == (row["product_id"], row["scene"])
    assert draw_links(applied_cli, 15)[:10] == links
    submit_labels(applied_cli, dict.fromkeys(links[:4], "yes"))
    assert draw_links(applied_cli, 6) == links[4:]
    assert {scene for _, scene in draw_links(applied_cli, 9, "--scene=office")} == {"Office"}
    assert "nearest is Office" in applied_cli.expect_error("label", "next", "--scene=Ofice")


def test_removed_links_stay_in_the_draw_and_a_later_yes_reinstates_one(applied_cli):
    removed_links = sorted(PREDICTED_LINKS)[:10]
    export = set_links(NEW_PRODUCTS, PREDICTED_LINKS, removed_links)
    assert apply_rules(applied_cli, export) == ({}, {})
    assert set(draw_links(applied_cli, 1000)) == PREDICTED_LINKS

    wrong_links = {*removed_links[1:], max(PREDICTED_LINKS)}
    labels = {link: "no" if link in wrong_links else "yes" for link in PREDICTED_LINKS}
    submit_labels(applied_cli, labels)
    new_links, removals = apply_rules(applied_cli, export)
    assert (list(new_links), list(removals)) == (removed_links[:1], [max(PREDICTED_LINKS)])

    apply_rules(applied_cli, set_links(NEW_PRODUCTS, PREDICTED_LINKS, wrong_links))
    result = applied_cli.get_json("monitor")
    expected = pytest.approx(1 - len(wrong_links) / len(PREDICTED_LINKS))
    assert result["precision_low"] == result["precision_high"] == expected
    query = "SELECT precision FROM live_precision WHERE scope = 'overall'"
    assert applied_cli.get_json("sql", query) == [{"precision": expected}]


def test_the_interval_allows_for_skipped_questions_and_unsampled_scenes(applied_cli):
    links = draw_links(applied_cli, 40, "--scene=Winter")
    submit_labels(applied_cli, dict.fromkeys(links[20:30], "no"))
    result = applied_cli.get_json("monitor")
    office, winter = result["scenes"]
    assert (winter["checked_count"], winter["skipped_count"]) == (10, 20)
    assert winter["precision_high"] > 2 / 3
    assert (office["precision"], result["unsampled_count"]) == (None, office["link_count"])
    assert result["precision_high"] > winter["precision_high"]


def test_new_links_replace_the_questions_that_nobody_reached(applied_cli):
    first_links = draw_links(applied_cli, 1000)
    submit_labels(applied_cli, dict.fromkeys(first_links[1:5], "yes"))
    new_links, _ = apply_rules(applied_cli, make_unlabelled_products(range(2000, 2040)))
    links = draw_links(applied_cli, 1000)
    assert links[0] == first_links[0]
    assert set(links) == (PREDICTED_LINKS | set(new_links)) - set(first_links[1:5])
    assert len(set(links[:20]) & set(new_links)) >= 8
    submit_labels(applied_cli, dict.fromkeys(links, "yes"))
    assert applied_cli.get_json("monitor")["checked_count"] == len(PREDICTED_LINKS) + len(new_links)


def test_a_broken_rule_fails_the_check_until_a_person_decides_on_it(applied_cli):
    [rule_id] = applied_cli.get_rule_ids(WOOL)
    labels = {link: "no" if link[1] == "Winter" else "yes" for link in draw_links(applied_cli, 60)}
    action_id = submit_labels(applied_cli, labels)["action_id"]
    alerts = applied_cli("monitor", "--check", status=3).err
    assert f"{rule_id} ({WOOL}) has decayed. Spot checks found" in alerts
    assert "below the expected minimum of 80%" in alerts
    assert applied_cli.get_json("monitor")["alerts"]

    applied_cli("label", "undo", action_id)
    assert "not measured" in applied_cli("monitor", "--check").out
    submit_labels(applied_cli, labels)
    applied_cli("retire", rule_id)
    assert applied_cli.get_json("monitor", "--check")["precision"] == 1


def test_apply_carries_out_answers_and_later_edits_win(applied_cli):
    products = make_products()
    wrong, correct, missing, unwanted = (
        *((product_id, "Everyday") for product_id in EVERYDAY_IDS[:2]),
        *((product_id, "Winter") for product_id in EVERYDAY_IDS[2:4]),
    )
    assert apply_rules(applied_cli, products) == ({}, {})
    submit_labels(applied_cli, {wrong: "no", correct: "yes", missing: "yes", unwanted: "no"})
    assert apply_rules(applied_cli, products) == ({missing: "label"}, {wrong: "label"})
    assert apply_rules(applied_cli, set_links(products, [missing], [wrong])) == ({}, {})
    # Staff then reverse all four answers in the shop.
    assert apply_rules(applied_cli, set_links(products, [unwanted], [correct])) == ({}, {})


def test_the_next_run_learns_from_answers_and_reports_spot_checks(applied_cli, tmp_path):
    before = applied_cli.rules()[FLEECE]
    winter_id = next(item["id"] for item in make_products() if predict_scenes([FLEECE], item))
    links = draw_links(applied_cli, 8, "--scene=Office")
    labels = {(winter_id, "Winter"): "no", (EVERYDAY_IDS[0], "Winter"): "yes"}
    submit_labels(applied_cli, labels | dict.fromkeys(links, "no"))
    export = write_jsonl(tmp_path / "second.jsonl", make_products() + NEW_PRODUCTS)
    applied_cli.run(export, "--run-id=second", "--accept-changes")

    sample = Workspace(applied_cli.workspace).open_run("second").load(artifacts.SAMPLE)
    assert (sample.confirmed.sum(), sample.exempted.sum()) == (1, 9)
    rules = applied_cli.rules()
    assert (rules[FLEECE]["hits"], rules[FLEECE]["matches"]) == (before["hits"], before["matches"])
    assert rules[OFFICE]["decay"].startswith("Spot checks found 8 of its last 8")
    report = applied_cli.read_run_file("second", artifacts.REPORT)
    assert "Live precision: 0.0%" in report
    assert "Live precision: not measured" in applied_cli.read_run_file("first", artifacts.REPORT)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Product ID;Scene;Label\r\np0001;winter; Yes \r\np0002;Winter;N\r\n;;\r\n", "utf-8-sig"),
        ("label\tscene\tproduct_id\nTRUE\t海滩\tp0001\nFALSE\t海滩\tp0002\n\n", "utf-16"),
        ('商品ID,场景,标注\n="p0001",海滩,是\np0002,海滩,否\np0002,海滩,否\n', "gb18030"),
    ],
)
def test_submit_reads_files_as_spreadsheets_save_them(trained_cli, tmp_path, text, encoding):
    (tmp_path / "answers.csv").write_bytes(text.encode(encoding))
    assert "1 yes and 1 no" in trained_cli("label", "submit", tmp_path / "answers.csv").err
    assert "Already recorded: 2" in trained_cli("label", "submit", tmp_path / "answers.csv").err


def test_submit_restores_ids_that_lost_their_zeros(applied_cli):
    apply_rules(applied_cli, [{"id": "007", "attributes": {"Fabric": "Wool"}}])
    submit_labels(applied_cli, {("7", "Winter"): "no"})
    query = "SELECT product_id FROM link_verdicts"
    assert applied_cli.get_json("sql", query) == [{"product_id": "007"}]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("p0002,Winter,maybe", "row 3: the label is 'maybe'"),
        ("p0002,,no", "row 3 lacks its scene"),
        ("p9999,Winter,no", "row 3: No product has the id 'p9999'"),
        ("p0002,Wintr,no", "row 3: There is no scene Wintr. The nearest is Winter."),
        ("p0001,winter,no", "row 3: Product p0001 has both yes and no"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_recorded(trained_cli, tmp_path, row, message):
    path = tmp_path / "answers.csv"
    path.write_text(f"product_id,scene,label\np0001,Winter,yes\n{row}\n")
    assert f"answers.csv, {message}" in trained_cli.expect_error("label", "submit", path)
    assert trained_cli.get_json("sql", "SELECT * FROM label_queue") == []


def test_the_csv_of_next_can_be_submitted_unchanged(applied_cli, tmp_path):
    path = tmp_path / "questions.csv"
    path.write_text(applied_cli("label", "next", "--format=csv").out)
    assert "Rows with no label: 20" in applied_cli("label", "submit", path).err
    path.write_text("product_id,scene\np0001,Winter\n")
    assert "no column named label" in applied_cli.expect_error("label", "submit", path)


def test_the_python_api_asks_records_and_monitors(applied_cli):
    project = rulegen.Project(applied_cli.workspace)
    questions = project.label.next("spot-check", limit=10)
    result = project.label.submit(questions.assign(label=pd.Series([True] * 8 + [False, None])))
    assert (result.yes_count, result.no_count) == (8, 1)
    live_precision = project.monitor()
    assert live_precision.precision_low < live_precision.precision < live_precision.precision_high
    assert (live_precision.checked_count, live_precision.rules["checked_count"].sum()) == (9, 9)
    assert project.label.undo(result.action_id) == 9
    assert project.monitor().precision is None
    with pytest.raises(rulegen.RulegenError, match="no kind 'spotcheck'"):
        project.label.next("spotcheck")
