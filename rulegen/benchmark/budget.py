"""Runs a child process under a limit on time and memory."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from rulegen.errors import SettingsError

_POLL_SECONDS = 0.1
_POLLS_PER_LISTING = 5
"""Finding a process's descendants reads every process of the machine, so it is done less often."""


@dataclass(frozen=True)
class ResourceBudget:
    seconds: float = 60
    gigabytes: float = 2
    clock: Literal["cpu", "wall"] = "cpu"
    """CPU seconds give a miner the same work on a busy machine and on an idle one."""

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.gigabytes > 0):
            raise SettingsError("The budget's seconds and gigabytes must both be above 0.")


@dataclass
class ResourceUsage:
    """The total usage of a child process and its descendants."""

    cpu_seconds: float = 0
    wall_seconds: float = 0
    peak_gigabytes: float = 0
    exceeded_limit: Literal["time", "memory"] | None = None


def get_cpu_seconds() -> float:
    """Return the CPU seconds of this process and its descendants, running or exited."""
    return _measure_processes(_list_process_tree(psutil.Process()))[0]


def run_with_budget(
    arguments: Sequence[str], budget: ResourceBudget, environment: Mapping[str, str] | None = None
) -> ResourceUsage:
    """Run Python with `arguments` and this process's `sys.path`, and kill it beyond `budget`.

    `environment` adds variables. Raise ChildProcessError, with the end of the child's output, if
    it fails within the budget.
    """
    command = [sys.executable, "-P", *arguments]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **(environment or {})}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables
        ) as child,
    ):
        root = psutil.Process(child.pid)
        try:
            usage = _monitor_child(child, root, budget)
        finally:
            _kill_process_tree(root)
        if not usage.exceeded_limit and child.returncode:
            log.seek(0)
            output = log.read()[-3000:].decode(errors="replace")
            raise ChildProcessError(
                f"The child process exited with status {child.returncode}.\n{output}"
            )
    return usage


def exit_with_parent() -> None:
    """Kill this child process when its parent exits, since only the parent enforces the budget."""

    def wait_for_closed_input() -> None:
        os.read(0, 1)
        _kill_process_tree(psutil.Process())

    threading.Thread(target=wait_for_closed_input, daemon=True).start()


def _monitor_child(
    child: subprocess.Popen[bytes], root: psutil.Process, budget: ResourceBudget
) -> ResourceUsage:
    """Poll `child`, whose process is `root`, until it exits or exceeds `budget`."""
    usage, start, poll_count = ResourceUsage(), time.monotonic(), 0
    while not usage.exceeded_limit and child.returncode is None:
        if poll_count % _POLLS_PER_LISTING == 0:
            processes = _list_process_tree(root)
        poll_count += 1
        seconds, gigabytes = _measure_processes(processes)
        usage.cpu_seconds = max(usage.cpu_seconds, seconds)
        usage.peak_gigabytes = max(usage.peak_gigabytes, gigabytes)
        if usage.peak_gigabytes > budget.gigabytes:
            usage.exceeded_limit = "memory"
        elif (usage.cpu_seconds if budget.clock == "cpu" else usage.wall_seconds) > budget.seconds:
            usage.exceeded_limit = "time"
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        usage.wall_seconds = time.monotonic() - start
    return usage


def _list_process_tree(root: psutil.Process) -> list[psutil.Process]:
    """Return `root` and its descendants, parents first so that none is counted twice on exit."""
    try:
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _measure_processes(processes: Iterable[psutil.Process]) -> tuple[float, float]:
    """Return the total CPU seconds and resident gigabytes of `processes`."""
    seconds, resident_bytes = 0.0, 0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
            resident_bytes += process.memory_info().rss
    return seconds, resident_bytes / 1e9


def _kill_process_tree(root: psutil.Process) -> None:
    for process in reversed(_list_process_tree(root)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
