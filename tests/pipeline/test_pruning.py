"""`runs prune` frees space when there is none left, and removes damaged runs."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import FAST_OPTIONS

# Runs in a private mount namespace, so the tmpfs disappears with the process.
FULL_DISK_SCRIPT = """
set -e
python=$1 workspace=$2 disk=$3
mount -t tmpfs -o size=16m tmpfs "$disk"
cp -r "$workspace/." "$disk"
rm -f "$disk/store.sqlite-shm"
if cat /dev/zero > "$disk/filler"; then exit 1; fi
"$python" -m rulegen runs prune --keep=0 --workspace "$disk" >&2
test "$(ls "$disk/runs")" = second
"$python" -m rulegen runs --format=json --workspace "$disk"
"""


@pytest.fixture(scope="module")
def two_run_workspace(first_run, sample_catalogue_path, tmp_path_factory):
    workspace = shutil.copytree(first_run.workspace, tmp_path_factory.mktemp("prune") / "copy")
    CliRunner(workspace)("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=second")
    return workspace


def get_states(runs):
    return {run["id"]: run["state"] for run in runs}


def test_prune_frees_space_on_a_full_disk(two_run_workspace, tmp_path, require_program):
    unshare = [require_program("unshare"), "--user", "--map-root-user", "--mount"]
    probe = subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", tmp_path], check=False)
    if probe.returncode:
        pytest.skip("This system does not permit a tmpfs in a user namespace.")
    arguments = [sys.executable, two_run_workspace, tmp_path]
    result = subprocess.run(
        [*unshare, "sh", "-c", FULL_DISK_SCRIPT, "sh", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert get_states(json.loads(result.stdout)) == {"first": "pruned", "second": "current"}


def test_a_run_with_a_damaged_manifest_is_pruned(two_run_workspace, cli):
    shutil.copytree(two_run_workspace, cli.workspace)
    (cli.workspace / "runs/first/manifest.json").write_text("{")
    assert cli("runs", "prune", "--keep=0").out == "first\n"
    assert not (cli.workspace / "runs/first").exists()
    assert cli("runs", "prune", "--keep=0").out == ""
