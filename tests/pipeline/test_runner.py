"""Whole runs and single stages, from the command line."""

import random

import pytest

from rulegen.pipeline import STAGES
from tests import sample_catalogue
from tests.sample_catalogue import (
    BEACH,
    FAST_OPTIONS,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    write_jsonl,
)


def test_a_run_publishes_the_planted_rules_with_exact_counts(first_run):
    rules = first_run.rules()
    assert {WOOL, FLEECE, OFFICE, BEACH} <= set(rules)
    for text, rule in rules.items():
        matched_products = [
            product
            for product in make_products()
            if sample_catalogue.predict_scenes([text], product)
        ]
        hits = sum(rule["scene"] in product["scenes"] for product in matched_products)
        link_count = sum(rule["scene"] in product["scenes"] for product in make_products())
        assert (rule["status"], rule["matches"], rule["hits"]) == (
            "candidate",
            len(matched_products),
            hits,
        )
        assert (rule["confidence"], rule["head_coverage"]) == (
            hits / len(matched_products),
            hits / link_count,
        )


def test_stages_one_by_one_on_shuffled_rows_give_the_same_rules(first_run, cli, tmp_path):
    shuffled_path = write_jsonl(
        tmp_path / "shuffled.jsonl", random.Random(0).sample(make_products(), 400)
    )
    run_id_option = "--run-id=manual__2026-01-01T00:00:00+00:00"
    for _ in range(2):
        created_id = cli(
            "run", shuffled_path, *FAST_OPTIONS, run_id_option, "--create-only"
        ).out.strip()
    assert "has not finished prepare" in cli.expect_error("stage", "mine", run_id_option)
    assert "Only spark" in cli.expect_error("stage", "prepare", run_id_option, "--set=min_hits=9")
    assert "other settings" in cli.expect_error(
        "run", shuffled_path, run_id_option, "--create-only"
    )
    for name in STAGES:
        assert cli.get_json("runs")[0]["id"] == created_id
        assert bool(cli.rules()) == (name == "report")
        cli("stage", name, run_id_option)
        cli("stage", name, run_id_option)
    assert cli.rules() == first_run.rules()
    manifest = cli.read_run_file(created_id, "manifest.json")
    assert list(manifest["stages"]) == list(STAGES)
    assert manifest["stages"]["select"]["outputs"]["selection.json"] > 0
    assert (
        manifest["catalogue_hash"]
        != first_run.read_run_file("first", "manifest.json")["catalogue_hash"]
    )


@pytest.mark.parametrize(
    ("products", "appended_text", "message"),
    [
        (None, "", "no file"),
        ([], "", "empty"),
        (make_products(), '{"id": "p9", ', "line 401"),
        ([*make_products(), sample_catalogue.make_product(900) | {"id": "p0001"}], "", "p0001"),
        (sample_catalogue.make_unlabelled_products(range(50)), "", "Some products have scenes"),
        (make_products(range(5)), "", "20"),
    ],
    ids=["missing", "empty", "broken line", "one id twice", "no labels", "too few"],
)
def test_invalid_input_leaves_the_published_rules_unchanged(
    trained_cli, tmp_path, products, appended_text, message
):
    rules_before, path = trained_cli.rules(), tmp_path / "bad.jsonl"
    if products is not None:
        path.write_text(write_jsonl(path, products).read_text() + appended_text)
    error = trained_cli.expect_error("run", path, *FAST_OPTIONS).partition("Error: ")[2]
    assert "bad.jsonl" in error
    assert message in error.replace(str(path), "")
    assert trained_cli.rules() == rules_before


def test_the_manifest_keeps_no_secret(cli, sample_catalogue_path):
    remote_option = "--set=spark.remote=sc://localhost/;token=abc123"
    cli("run", sample_catalogue_path, remote_option, "--run-id=r", "--create-only")
    assert "abc123" not in str(cli.read_run_file("r", "manifest.json"))
    assert "--set spark.remote" in cli.expect_error("stage", "prepare", "--run-id=r")


def test_a_run_id_cannot_name_a_directory_outside_the_workspace(cli, sample_catalogue_path):
    assert "cannot be a run's id" in cli.expect_error(
        "run", sample_catalogue_path, "--run-id=../.."
    )


def test_demo_rules_never_mix_with_real_rules(cli, sample_catalogue_path, first_run):
    output = cli("demo", "--products=300", *FAST_OPTIONS)
    assert "synthetic" in output.err
    assert "Measured on" in output.out
    assert "rulegen review" in output.out
    cli.run(sample_catalogue_path)
    assert cli.rules() == first_run.rules()
    assert "holds rules that are not the demo's" in cli.expect_error("demo")


def test_a_missing_store_url_does_not_create_an_empty_store(
    cli, sample_catalogue_path, postgres_url, monkeypatch
):
    monkeypatch.setenv("RULEGEN_STORE_URL", postgres_url)
    cli("run", sample_catalogue_path, "--create-only")
    monkeypatch.delenv("RULEGEN_STORE_URL")
    error = cli.expect_error("run", sample_catalogue_path)
    assert "RULEGEN_STORE_URL" in error
    assert "s3cret" not in error
