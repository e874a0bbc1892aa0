"""A truncated or missing file of a run gives a new run or a clear error, never a traceback."""

import shutil

import pytest

from rulegen.workspace import Workspace, artifacts
from tests.sample_catalogue import FAST_OPTIONS, WOOL


def truncate_file(path):
    if path.is_dir():
        path = next(path.glob("*.parquet"))
    path.write_bytes(path.read_bytes()[:20])


def remove_path(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


@pytest.mark.parametrize("damage", [truncate_file, remove_path])
@pytest.mark.parametrize("name", ["manifest.json", "recipe.json", "summary.json"])
def test_a_new_run_follows_a_damaged_one(trained_cli, sample_catalogue_path, name, damage):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    damage(trained_cli.workspace / "runs/first" / name)
    assert trained_cli.run(sample_catalogue_path)["id"] != "first"
    assert trained_cli.rules()[WOOL]["status"] == "approved"


@pytest.mark.parametrize("damage", [truncate_file, remove_path])
@pytest.mark.parametrize("name", ["manifest.json", "recipe.json", "products", "vocabulary"])
def test_apply_names_the_damaged_file(trained_cli, sample_catalogue_path, tmp_path, name, damage):
    damage(trained_cli.workspace / "runs/first" / name)
    output_path = tmp_path / "links.csv"
    error = trained_cli.expect_error("apply", sample_catalogue_path, "--output", output_path)
    assert f"runs/first/{name} is " in error
    assert "Start a new run" in error
    assert not output_path.exists()


def test_an_unfinished_run_with_a_damaged_file_is_not_resumed(cli, sample_catalogue_path):
    arguments = ["run", sample_catalogue_path, *FAST_OPTIONS]
    cli(*arguments, "--run-id=broken", "--create-only")
    cli("stage", "prepare", "--run-id=broken")
    assert cli(*arguments, "--create-only").out == "broken\n"

    truncate_file(cli.workspace / "runs/broken/sample.npz")
    assert cli(*arguments, "--create-only").out != "broken\n"
    assert "sample.npz is damaged" in cli.expect_error(*arguments, "--run-id=broken")
    assert "sample.npz is damaged" in cli.expect_error("stage", "validate", "--run-id=broken")


def test_an_optional_artifact_is_none_when_damaged(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    assert run.load_optional(artifacts.SCHEMA) == run.load(artifacts.SCHEMA)
    for damage in (truncate_file, remove_path):
        damage(run.get_path("recipe.json"))
        assert run.load_optional(artifacts.SCHEMA) is None


@pytest.mark.parametrize("name", ["products", "vocabulary"])
def test_explain_names_the_damaged_file(trained_cli, name):
    truncate_file(trained_cli.workspace / "runs/first" / name)
    assert f"runs/first/{name} is damaged" in trained_cli.expect_error("explain", "p0001")
