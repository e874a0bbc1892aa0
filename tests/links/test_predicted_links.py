"""The provenance of predicted links, whether `apply` or an exported rule made them."""

import pytest

import rulegen
from rulegen.review.snapshot import SnapshotCache
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.sample_catalogue import (
    FAST_OPTIONS,
    FLEECE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    write_jsonl,
)

NEW_PRODUCTS = make_unlabelled_products(range(1000, 1100))
WOOL_PRODUCT_IDS = [product["id"] for product in NEW_PRODUCTS if predict_scenes([WOOL], product)]


def make_linked_products(*manual_scenes):
    """Return `NEW_PRODUCTS` with the wool rule's links and with `manual_scenes`."""
    return [
        product | {"scenes": [*predict_scenes([WOOL], product), *manual_scenes]}
        for product in NEW_PRODUCTS
    ]


def get_product_ids(links):
    return [link["product_id"] for link in links]


@pytest.fixture
def approved_cli(trained_cli):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    return trained_cli


@pytest.fixture
def applied_cli(approved_cli, tmp_path):
    approved_cli(
        "apply",
        write_jsonl(tmp_path / "new.jsonl", NEW_PRODUCTS),
        "--output",
        tmp_path / "links.csv",
    )
    return approved_cli


def test_links_of_exported_rules_are_not_evidence(approved_cli, tmp_path):
    before = approved_cli.rules()[WOOL]
    assert "--forget" in approved_cli("export", "akeneo", "--output", tmp_path / "rules.yml").err
    export = write_jsonl(
        tmp_path / "export.jsonl", make_products(range(300)) + make_linked_products()
    )
    approved_cli.expect_error("run", export, *FAST_OPTIONS)
    assert "after select" in approved_cli("run", export, *FAST_OPTIONS, "--accept-changes").err

    manual_link_count = sum(
        bool(predict_scenes([WOOL], product)) for product in make_products(range(300))
    )
    assert approved_cli.rules()[WOOL]["hits"] == manual_link_count
    assert get_product_ids(approved_cli.get_json("retire", before["id"])) == WOOL_PRODUCT_IDS


def test_a_dry_run_or_forgotten_export_has_no_active_rules(approved_cli, tmp_path):
    export = ["export", "akeneo", "--output", tmp_path / "rules.yml"]
    with Store.open(Workspace(approved_cli.workspace)) as store:
        approved_cli(*export, "--trial")
        assert store.exports.list_active_rule_ids() == []
        approved_cli(*export)
        assert store.exports.list_active_rule_ids() == approved_cli.get_rule_ids(WOOL)
        approved_cli(*export[:2], "--forget")
        assert store.exports.list_active_rule_ids() == []


def test_exporting_pairs_records_the_links_of_the_exported_sql(approved_cli, tmp_path):
    new_path = write_jsonl(tmp_path / "new.jsonl", NEW_PRODUCTS)
    export = ["export", "pairs", new_path, "--output", tmp_path / "pairs.parquet"]
    approved_cli(*export, "--trial")
    assert approved_cli.get_json("links") == []
    approved_cli(*export)
    assert get_product_ids(approved_cli.get_json("links")) == WOOL_PRODUCT_IDS


def test_manual_links_added_after_a_prediction_cause_no_decay(applied_cli, tmp_path):
    export = write_jsonl(tmp_path / "export.jsonl", make_products() + make_linked_products("Sale"))
    before = applied_cli.rules()[WOOL]
    for _ in range(2):
        run = applied_cli.run(export)
        assert applied_cli.rules("--decayed") == {}
    after = applied_cli.rules()[WOOL]
    assert (after["hits"], after["matches"]) == (before["hits"], before["matches"])
    scenes = applied_cli.read_run_file(run["id"], "selection.json")["scenes"]
    assert (
        next(result for result in scenes if result["scene"] == "winter")["precision"]["value"] > 0.9
    )

    workspace = Workspace(applied_cli.workspace)
    with Store.open(workspace) as store:
        snapshot = SnapshotCache(workspace, store).get_snapshot()
        detail = (
            snapshot.get_scene("winter")
            .build_coverage()
            .compute_effect_detail(snapshot.rules[applied_cli.get_rule_ids(WOOL)[0]].rule)
        )
    assert (len(detail.new_link_rows), detail.effect.new_link_count) == (0, 0)
    assert (len(detail.false_positive_rows), detail.effect.counts.matches) == (0, before["matches"])
    assert snapshot.get_scene("winter").prospective_metrics.predicted_count == 0

    applied_cli.run(
        write_jsonl(
            export, make_products() + [product | {"scenes": ["Sale"]} for product in NEW_PRODUCTS]
        )
    )
    assert applied_cli.rules()[WOOL]["matches"] == before["matches"]
    assert list(applied_cli.rules("--decayed")) == [WOOL]


def test_confirming_and_exempting_do_not_overrule_each_other(applied_cli):
    exempt_id, confirmed_id = WOOL_PRODUCT_IDS[:2]
    applied_cli("exempt", exempt_id, "Winter")
    assert "exempt" in applied_cli("confirm", "--rule", *applied_cli.get_rule_ids(WOOL)).err
    applied_cli("exempt", confirmed_id, "Winter", "--undo")
    verdicts = applied_cli.get_json("sql", "SELECT product_id, verdict FROM link_verdicts")
    assert {row["product_id"]: row["verdict"] for row in verdicts} == dict.fromkeys(
        WOOL_PRODUCT_IDS, "confirmed"
    ) | {exempt_id: "exempt"}


def test_links_that_an_edited_rule_still_predicts_are_not_revoked(applied_cli, tmp_path):
    applied_cli.run(
        write_jsonl(tmp_path / "export.jsonl", make_products() + make_linked_products())
    )
    narrower_rule = "Fabric=Wool AND Fit=Slim => Winter"
    (tmp_path / "rules.csv").write_text(f"rule\n{narrower_rule}\n")
    imported = rulegen.Project(applied_cli.workspace).import_rules(
        tmp_path / "rules.csv", approve=True
    )
    assert imported[["rule", "status", "confidence"]].values.tolist() == [
        [narrower_rule, "approved", 1]
    ]

    assert "Retired" in applied_cli("reject", *applied_cli.get_rule_ids(WOOL)).err
    unmatched_ids = [
        product["id"]
        for product in NEW_PRODUCTS
        if product["id"] in WOOL_PRODUCT_IDS and not predict_scenes([narrower_rule], product)
    ]
    assert (
        get_product_ids(applied_cli.get_json("retire", *applied_cli.get_rule_ids(WOOL)))
        == unmatched_ids
    )


def test_a_shared_link_is_revoked_with_its_last_rule(approved_cli, tmp_path):
    wool_id, fleece_id = approved_cli.get_rule_ids(WOOL, FLEECE)
    approved_cli("approve", fleece_id)
    approved_cli(
        "apply",
        write_jsonl(tmp_path / "new.jsonl", NEW_PRODUCTS),
        "--output",
        tmp_path / "links.csv",
    )
    fleece_product_ids = [
        product["id"] for product in NEW_PRODUCTS if predict_scenes([FLEECE], product)
    ]
    assert get_product_ids(approved_cli.get_json("retire", wool_id)) == sorted(
        set(WOOL_PRODUCT_IDS) - set(fleece_product_ids)
    )
    assert get_product_ids(approved_cli.get_json("retire", fleece_id)) == fleece_product_ids
