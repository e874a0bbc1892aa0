"""A crash, a full disk or a concurrent run leaves the published rules and decisions intact."""

import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import Engine, event

from rulegen.pipeline import STAGES
from rulegen.pipeline.stages import classify
from tests.sample_catalogue import (
    BEACH,
    FAST_OPTIONS,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    write_jsonl,
)

PLANTED_RULE = "Colour=Red => Party"
STAGE_NAMES = list(STAGES)


@pytest.fixture
def run_command(tmp_path):
    products = make_products(rules=[WOOL, FLEECE, OFFICE, BEACH, PLANTED_RULE])
    return "run", write_jsonl(tmp_path / "second.jsonl", products), *FAST_OPTIONS


def record_decisions(cli):
    cli("approve", *cli.get_rule_ids(WOOL))
    cli("reject", *cli.get_rule_ids(BEACH))
    return cli.rules()


def assert_second_run_published(cli):
    statuses = [cli.rules()[text]["status"] for text in (WOOL, BEACH, PLANTED_RULE)]
    assert statuses == ["approved", "rejected", "candidate"]
    assert [run["state"] for run in cli.get_json("runs")] == ["current", "published"]


def test_a_run_killed_in_each_stage_resumes_there(trained_cli, run_command):
    rules_before = record_decisions(trained_cli)
    for index, stage in enumerate(STAGES):
        command = [
            sys.executable,
            Path(__file__).with_name("crash_injection.py"),
            stage,
            *run_command,
        ]
        result = subprocess.run(
            [*command, "--workspace", trained_cli.workspace], capture_output=True, text=True
        )
        assert result.returncode == -signal.SIGKILL, result.stderr
        if index > 1:
            assert f"after {STAGE_NAMES[index - 2]}" in result.stderr
        latest_id = trained_cli.get_json("runs")[0]["id"]
        assert (
            list(trained_cli.read_run_file(latest_id, "manifest.json")["stages"])
            == STAGE_NAMES[:index]
        )
        if stage != "report":
            assert trained_cli.rules() == rules_before
    assert "after publish" in trained_cli(*run_command).err
    assert_second_run_published(trained_cli)


@contextmanager
def limit_file_size(max_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_in_each_stage_gives_a_clear_error(trained_cli, run_command):
    rules_before = record_decisions(trained_cli)
    trained_cli(*run_command, "--run-id=second", "--create-only")
    for stage in STAGES:
        # In prepare the limit admits the manifest, so that a write of the stage fails.
        with limit_file_size(4000 if stage == "prepare" else 100):
            error = trained_cli.expect_error("stage", stage, "--run-id=second")
        assert re.search("(disk|free) space", error), error
        if stage != "report":
            assert trained_cli.rules() == rules_before
            trained_cli("stage", stage, "--run-id=second")
    assert not list(trained_cli.workspace.rglob("*.partial"))
    assert "after publish" in trained_cli(*run_command).err
    assert_second_run_published(trained_cli)


def test_a_run_resumes_after_losing_its_connection_in_publish(
    cli, sample_catalogue_path, run_command, postgres_url, monkeypatch
):
    monkeypatch.setenv("RULEGEN_STORE_URL", postgres_url)
    cli.run(sample_catalogue_path)
    rules_before = record_decisions(cli)

    def terminate_connection(connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO publications"):
            backend_pid = connection.connection.dbapi_connection.info.backend_pid
            with psycopg.connect(postgres_url) as admin_connection:
                admin_connection.execute("SELECT pg_terminate_backend(%s, 5000)", [backend_pid])

    event.listen(Engine, "before_cursor_execute", terminate_connection)
    try:
        assert "run the same command again" in cli.expect_error(*run_command)
    finally:
        event.remove(Engine, "before_cursor_execute", terminate_connection)
    assert cli.rules() == rules_before
    assert "after select" in cli(*run_command).err
    assert_second_run_published(cli)


def test_a_concurrent_run_is_rejected(trained_cli, run_command, monkeypatch):
    rules_before, train_classifier, errors = (
        record_decisions(trained_cli),
        classify.train_run_classifier,
        [],
    )

    def train_with_concurrent_commands(run):
        errors.append(trained_cli.expect_error(*run_command))
        errors.append(trained_cli.expect_error("stage", "classify", "--run-id", run.id))
        assert trained_cli.rules() == rules_before
        train_classifier(run)

    monkeypatch.setattr(classify, "train_run_classifier", train_with_concurrent_commands)
    trained_cli(*run_command)
    assert ["Another rulegen process is running" in error for error in errors] == [True, True]
    assert_second_run_published(trained_cli)


def test_the_later_of_two_interleaved_runs_stays_current(
    trained_cli, run_command, sample_catalogue_path
):
    trained_cli("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=early", "--create-only")
    trained_cli(*run_command, "--run-id=late", "--create-only")
    record_decisions(trained_cli)
    for stage in STAGE_NAMES[:-2]:
        trained_cli("stage", stage, "--run-id=early")
        trained_cli("stage", stage, "--run-id=late")
    trained_cli("stage", "publish", "--run-id=late")
    assert "later run late" in trained_cli.expect_error("stage", "publish", "--run-id=early")
    statuses = [trained_cli.rules()[text]["status"] for text in (WOOL, BEACH, PLANTED_RULE)]
    assert statuses == ["approved", "rejected", "candidate"]
