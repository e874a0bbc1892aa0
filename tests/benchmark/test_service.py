import json

import pytest

from rulegen.catalogue.synthetic import Shop, write_catalogue
from rulegen.cli import main
from rulegen.workspace import Workspace, artifacts

QUICK = ["--set", "max_body=1", "--set", "miner.max_rounds=2"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    write_catalogue(Shop(pairs=20), directory / "train.jsonl", 1000)
    write_catalogue(Shop(pairs=20), directory / "test.jsonl", 400, batch=1)
    write_catalogue(Shop(pairs=20, unlabelled=1), directory / "new.jsonl", 50, batch=2)
    return directory


@pytest.fixture
def run_cli(tmp_path, capsys):
    def run_command(*arguments):
        status = main([*map(str, arguments), "--workspace", str(tmp_path / "workspace")])
        return status, *capsys.readouterr()

    return run_command


def test_rulegen_metrics_equal_those_of_run_and_evaluate(shop, run_cli, tmp_path):
    train, test = shop / "train.jsonl", shop / "test.jsonl"
    _, output, _ = run_cli("benchmark", train, "--test", test, *QUICK, "--format", "json")
    rulegen_result, apriori, calibrated = json.loads(output)
    assert not (tmp_path / "workspace").exists()
    assert apriori["reached"] == "bodies to 1 at 5 hits and HC 0.01"
    assert apriori["rules"] >= calibrated["rules"] > 0
    assert apriori["coverage"] >= rulegen_result["coverage"] > 0

    run_cli("run", train, *QUICK)
    evaluated = json.loads(run_cli("evaluate", test, "--format", "json")[1])
    for metric in ("precision", "coverage", "rules"):
        assert rulegen_result[metric] == pytest.approx(evaluated[metric], abs=1e-3)


def test_benchmarking_a_run_requires_only_prepare(shop, run_cli, tmp_path):
    run_cli("run", shop / "train.jsonl", "--run-id", "nightly", "--create-only", *QUICK)
    status, _, message = run_cli("benchmark", "--run-id", "nightly")
    assert status == 1
    assert "rulegen stage prepare --run-id nightly" in message

    run_cli("stage", "prepare", "--run-id", "nightly")
    run = Workspace(tmp_path / "workspace").open_run("nightly")
    before = set(run.directory.iterdir())
    status, _, message = run_cli("benchmark", "--run-id", "nightly", "--test", shop / "new.jsonl")
    assert status == 1
    assert "new.jsonl has no product with a scene" in message

    status, output, _ = run_cli("benchmark", "--run-id", "nightly", "--seconds", 0.01)
    assert status == 0
    assert "no step finished; then out of time" in output
    assert set(run.directory.iterdir()) - before == {run.get_path(artifacts.BENCHMARK)}
    saved = json.loads(run.get_path(artifacts.BENCHMARK).read_bytes())
    labelled = json.loads(run.get_path(artifacts.SUMMARY).read_bytes())["labelled"]
    assert 0.18 < saved["test_products"] / labelled < 0.32


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "either a CATALOGUE or --run-id"),
        (["missing.csv"], "no file or directory missing.csv"),
        (["--run-id", "nightly", "--seed", 1], "has its settings already"),
    ],
)
def test_invalid_arguments_are_reported(run_cli, arguments, expected):
    status, _, message = run_cli("benchmark", *arguments)
    assert status == 1
    assert expected in message
