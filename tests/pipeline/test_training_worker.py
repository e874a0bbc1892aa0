"""The training worker learns the same rules, may fail, and ends with its parent."""

import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from rulegen.pipeline.runner import _finish_stages
from rulegen.pipeline.training_worker import TrainingWorker
from rulegen.workspace import Workspace
from tests.sample_catalogue import FAST_OPTIONS, make_unlabelled_products, write_jsonl

EXIT_TIMEOUT_SECONDS = 30
UNGUARDED_SCRIPT = """
import os, sys
from rulegen.cli import main

os.process_cpu_count = lambda: 2
with open("executions.txt", "a") as file:
    file.write("executed\\n")
print(main(sys.argv[1:]), "torch" in sys.modules)
"""
BLOCKED_SCRIPT = """
import os, signal, sys, time
from rulegen.cli import main
from rulegen.pipeline import runner

def block_stage(*arguments):
    print("started", flush=True)
    time.sleep(3600)

os.process_cpu_count = lambda: 2
signal.signal(signal.SIGINT, signal.default_int_handler)
runner._execute_and_record = block_stage
sys.exit(main())
"""


def run_unguarded_script(directory, *arguments):
    (directory / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, "script.py", "run", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_the_worker_trains_for_a_script_without_a_main_guard(
    tmp_path, cli, first_run, sample_catalogue_path
):
    result = run_unguarded_script(
        tmp_path, sample_catalogue_path, *FAST_OPTIONS, "--workspace", cli.workspace
    )
    assert result.stdout.endswith("\n0 False\n"), result.stderr
    assert (tmp_path / "executions.txt").read_text() == "executed\n"
    assert cli.rules() == first_run.rules()


def test_a_failed_check_is_reported_instead_of_a_training_error(tmp_path):
    catalogue_path = write_jsonl(tmp_path / "unlabelled.jsonl", make_unlabelled_products(range(50)))
    result = run_unguarded_script(tmp_path, catalogue_path)
    assert result.stdout == "1 False\n", result.stderr
    assert "failed the check 'Some products have scenes'" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_runner_trains_if_the_worker_has_exited(cli, first_run, sample_catalogue_path):
    cli("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=r", "--create-only")
    process = subprocess.Popen(["true"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.wait()
    run = Workspace(cli.workspace).open_run("r")
    _finish_stages(run, TrainingWorker(process))
    assert cli.rules() == first_run.rules()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_a_signal_leaves_no_child_process(
    sample_catalogue_path, tmp_path, signal_number, expected_status
):
    command = [sys.executable, "-c", BLOCKED_SCRIPT, "run", sample_catalogue_path]
    with subprocess.Popen(
        [*command, "--workspace", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "started\n"
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == expected_status
    assert len(stderr.splitlines()) == 1, stderr  # Only the run's id.
    assert children
    _, remaining_children = psutil.wait_procs(children, timeout=2)
    assert not any(map(is_running, remaining_children))
