"""Each script in jobs/ executes the stage of its name."""

import subprocess
import sys

import pytest

from rulegen.pipeline import STAGES
from rulegen.workspace import Workspace, artifacts
from tests.operations.local_airflow import ROOT


@pytest.mark.parametrize(
    ("stage_name", "artifact"), [("prepare", artifacts.SUMMARY), ("measure", artifacts.COUNTS)]
)
def test_a_job_executes_its_unfinished_stage(stage_name, artifact, trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    expected_value, manifest = run.load(artifact), run.manifest
    previous_names = list(STAGES)[: list(STAGES).index(stage_name)]
    manifest.stages = {name: manifest.stages[name] for name in previous_names}
    run.save(artifacts.MANIFEST, manifest)
    run.get_path(artifact).unlink()

    command = [sys.executable, ROOT / "jobs" / f"{stage_name}.py", "--run-id=first"]
    subprocess.run([*command, f"--workspace={trained_cli.workspace}"], check=True)

    assert list(run.manifest.stages) == [*previous_names, stage_name]
    assert run.load(artifact) == expected_value
