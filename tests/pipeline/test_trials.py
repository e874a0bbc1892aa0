"""`run --no-publish` gives a run's results, and leaves the store unchanged."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from rulegen import Project
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import (
    BEACH,
    FAST_OPTIONS,
    FAST_SETTINGS,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    make_unlabelled_products,
    write_jsonl,
)

PARTY = "Colour=Red => Party"


def dump_store(cli):
    with closing(sqlite3.connect(cli.workspace / "store.sqlite")) as connection:
        return list(connection.iterdump())


def get_states(cli):
    return {run["id"]: run["state"] for run in cli.get_json("runs")}


@pytest.fixture(scope="module")
def trial(first_run, tmp_path_factory):
    """A runner with the run `trial`, its output, and the store's content before it.

    The shop runs the wool rule itself, so a published run would record that rule's links.
    """
    directory = tmp_path_factory.mktemp("trial")
    cli = CliRunner(shutil.copytree(first_run.workspace, directory / "workspace"))
    cli("approve", *cli.get_rule_ids(WOOL))
    with Store.open(Workspace(cli.workspace)) as store:
        store.exports.record(cli.get_rule_ids(WOOL), "akeneo")
    products = make_products(rules=[WOOL, FLEECE, OFFICE, BEACH, PARTY])
    products += [
        product | {"scenes": ["Winter"]}
        for product in make_unlabelled_products(range(1000, 1040))
        if product["attributes"]["Fabric"] == "Wool"
    ]
    catalogue, store_before = write_jsonl(directory / "export.jsonl", products), dump_store(cli)
    with Workspace(cli.workspace).acquire_lock():  # As the nightly run holds it.
        output = cli("run", catalogue, *FAST_OPTIONS, "--no-publish", "--run-id=trial")
    return cli, output, store_before


def test_a_trial_changes_no_row_and_still_excludes_the_links_of_exported_rules(trial):
    cli, output, store_before = trial
    assert dump_store(cli) == store_before
    assert "did not publish" in output.out
    assert "runs compare trial" in output.out
    assert "This run is a trial" in cli.read_run_file("trial", "report.html")
    row, current = cli.get_json("runs")
    assert (row["state"], current["state"]) == ("trial", "current")
    assert row["labelled"] == 400 < row["products"]
    assert PARTY not in cli.rules()
    assert cli.rules("--run-id=trial")[WOOL]["hits"] == cli.rules()[WOOL]["hits"]
    assert "Party" in cli("rules", "--run-id=trial").out


def test_a_trial_is_compared_in_both_directions_and_cannot_become_current(trial):
    cli, *_ = trial
    for arguments, expected_change in ((["trial"], "new"), (["trial", "first"], "gone")):
        rows = cli.get_json("runs", "compare", *arguments)["rules"]
        assert {row["rule"]: row["change"] for row in rows}[PARTY] == expected_change
    assert "is a trial" in cli.expect_error("runs", "restore", "trial")
    catalogue = cli.workspace.with_name("export.jsonl")
    message = cli.expect_error("run", catalogue, *FAST_OPTIONS, "--run-id=trial")
    assert "started with --no-publish" in message


@pytest.mark.parametrize(
    ("age_days", "keep", "is_pruned"), [(2, 1, False), (8, 1, True), (0, 0, True)]
)
def test_trials_are_pruned_by_age_and_count(trial, cli, age_days, keep, is_pruned):
    shutil.copytree(trial[0].workspace, cli.workspace)
    manifest = cli.read_run_file("trial", "manifest.json")
    manifest["started_at"] = (datetime.now(UTC) - timedelta(days=age_days)).isoformat()
    (cli.workspace / "runs/trial/manifest.json").write_text(json.dumps(manifest))
    cli("runs", "prune", f"--keep={keep}")
    assert get_states(cli) == {"first": "current"} | ({} if is_pruned else {"trial": "trial"})


def test_a_guard_warns_and_accepting_changes_moves_no_link(trained_cli, tmp_path):
    trained_cli("exempt", "p0001", "Winter")
    store_before = dump_store(trained_cli)
    products = [product | {"id": product["id"].upper()} for product in make_products()]
    catalogue = write_jsonl(tmp_path / "export.jsonl", products)
    with pytest.warns(UserWarning, match="would stop.*ids have changed format"):
        result = Project(trained_cli.workspace).run(
            catalogue, settings=FAST_SETTINGS, accept_changes=True, publish=False
        )
    assert dump_store(trained_cli) == store_before
    assert set(result.rules["id"]) > set(trained_cli.get_rule_ids(WOOL))
    assert get_states(trained_cli) == {result.id: "trial", "first": "current"}


def test_discarded_writes_are_visible_only_inside_their_transaction(store):
    with store.database.discard_writes():
        store.links.decide([("a", "office")], "exempt", "ann")
        assert store.links.list_exempt() == {("a", "office")}
    assert not store.links.list_exempt()
