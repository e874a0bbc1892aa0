"""What a run inherits from previous runs: decisions, predicted links and baselines."""

import pytest

from rulegen.catalogue.sample import Sample
from tests.sample_catalogue import (
    BEACH,
    FAST_OPTIONS,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    read_links,
    write_jsonl,
)

PLANTED_RULE = "Colour=Red => Party"


def test_predicted_links_are_not_hits_even_when_confirmed(trained_cli, tmp_path):
    first = trained_cli.rules()[WOOL]
    trained_cli("approve", first["id"])
    new_products, links_path = make_unlabelled_products(range(1000, 1100)), tmp_path / "links.csv"
    trained_cli("apply", write_jsonl(tmp_path / "new.jsonl", new_products), "--output", links_path)
    predicted_links = read_links(links_path)
    for product in new_products:
        product["scenes"] = ["Winter"] if (product["id"], "Winter") in predicted_links else []
    export_path = write_jsonl(tmp_path / "export.jsonl", make_products() + new_products)

    second = trained_cli.run(export_path)
    assert (second["products"], second["labelled"]) == (500, 400)
    assert trained_cli.rules()[WOOL]["hits"] == first["hits"]
    assert trained_cli.rules()[WOOL]["unlabelled_matches"] == len(predicted_links) > 10

    links_path.write_text("\n".join(links_path.read_text().splitlines()[:11]), encoding="utf-8-sig")
    trained_cli("confirm", links_path)
    third = trained_cli.run(export_path)
    assert third["labelled"] == 400
    assert trained_cli.rules()[WOOL]["hits"] == first["hits"]
    sample = Sample.from_bytes(
        (trained_cli.workspace / "runs" / third["id"] / "sample.npz").read_bytes()
    )
    assert sample.confirmed.sum() == sample.feedback_only_mask.sum() == 10
    assert len(trained_cli.get_json("links")) == len(predicted_links) - 10


def test_the_next_run_keeps_decisions_and_reports_changes(trained_cli, tmp_path):
    rules_before = trained_cli.rules()
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, OFFICE))
    trained_cli("reject", *trained_cli.get_rule_ids(BEACH))
    # Wool has stopped meaning Winter, which shows only on the new products.
    old_products = make_products(rules=[WOOL, FLEECE, OFFICE, BEACH, PLANTED_RULE])
    products = old_products + make_products(
        range(1000, 1040), rules=[FLEECE, OFFICE, BEACH, PLANTED_RULE]
    )
    summary = trained_cli(
        "run", write_jsonl(tmp_path / "second.jsonl", products), *FAST_OPTIONS, "--run-id=second"
    )

    rules = trained_cli.rules()
    expected_statuses = {
        WOOL: "approved",
        OFFICE: "approved",
        BEACH: "rejected",
        FLEECE: "candidate",
    }
    for text, status in expected_statuses.items():
        assert (rules[text]["id"], rules[text]["status"]) == (rules_before[text]["id"], status)
    assert rules[PLANTED_RULE]["status"] == "candidate"
    assert list(trained_cli.rules("--decayed")) == [WOOL]
    assert f"Decayed: {rules[WOOL]['id']}" in summary.out
    assert trained_cli.read_run_file("second", "training.json")["warm_start"]

    expected_link_change = {
        "shown_scene": "Party",
        "gained": sum(bool(predict_scenes([PLANTED_RULE], product)) for product in products),
        "lost": 0,
    }
    assert expected_link_change in trained_cli.read_run_file("second", "changes.json")["links"]
    first_section = trained_cli.read_run_file("second", "report.html").split("<section")[1]
    assert all(
        part in first_section
        for part in ("What changed", rules[WOOL]["id"], rules[PLANTED_RULE]["id"])
    )

    comparison = trained_cli.get_json("runs", "compare", "first")
    assert expected_link_change in comparison["links"]
    assert {"change": "new", "id": rules[PLANTED_RULE]["id"], "rule": PLANTED_RULE} in comparison[
        "rules"
    ]

    trained_cli.run(tmp_path / "second.jsonl")
    assert list(trained_cli.rules("--decayed")) == [WOOL]


def remove_lining(product):
    return product | {"attributes": {**product["attributes"], "Lining": None}}


@pytest.mark.parametrize(
    ("products", "loss"),
    [
        (make_products(range(250)), "The catalogue had 400 products and now has 250."),
        (make_products(rules=[WOOL, FLEECE, BEACH]), "The scene Office had"),
        (
            list(map(remove_lining, make_products())),
            "The property Lining had 400 products and now has 0.",
        ),
    ],
    ids=["products", "scene", "property"],
)
def test_a_sudden_loss_is_published_only_once_accepted(trained_cli, tmp_path, products, loss):
    rules_before, path = trained_cli.rules(), write_jsonl(tmp_path / "less.jsonl", products)
    assert loss in trained_cli.expect_error("run", path, *FAST_OPTIONS)
    assert trained_cli.rules() == rules_before
    assert "after select" in trained_cli("run", path, *FAST_OPTIONS, "--accept-changes").err
    current = trained_cli.get_json("runs")[0]
    assert current["state"] == "current"
    assert loss in trained_cli.read_run_file(current["id"], "report.html")


def test_runs_are_restored_and_pruned_without_touching_decisions(trained_cli, tmp_path):
    planted_path = write_jsonl(
        tmp_path / "planted.jsonl", make_products(rules=[WOOL, FLEECE, OFFICE, BEACH, PLANTED_RULE])
    )
    trained_cli.run(planted_path, "--run-id=second")
    trained_cli("run", planted_path, "--run-id=third", "--create-only")
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    trained_cli("runs", "restore", "first")
    assert PLANTED_RULE not in trained_cli.rules()
    assert PLANTED_RULE in trained_cli.rules("--run-id=second")

    assert trained_cli("runs", "prune", "--keep=0", "--dry-run").out == "second\n"
    assert trained_cli("runs", "prune", "--keep=1").out == ""
    assert trained_cli("runs", "prune", "--keep=0").out == "second\n"
    states = {run["id"]: run["state"] for run in trained_cli.get_json("runs")}
    assert states == {"first": "current", "second": "pruned", "third": "created"}
    assert {path.name for path in (trained_cli.workspace / "runs").iterdir()} == {"first", "third"}
    assert "pruned" in trained_cli.expect_error("runs", "restore", "second")
    assert trained_cli.rules()[WOOL]["status"] == "approved"
