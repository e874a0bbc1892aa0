"""Times child processes, and keeps the runs that several parts share."""

import compileall
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import psutil

import rulegen
from baselines.environments import clear_rulegen_variables
from baselines.speed import worker
from baselines.speed.inputs import InputCache
from baselines.speed.worker import Stopwatch
from rulegen.benchmark.budget import ResourceBudget, run_with_budget
from rulegen.console import print_status
from rulegen.errors import SettingsError
from rulegen.workspace import Run, Workspace

RUN_ID = "timed"
MEDIUM_PRODUCT_COUNT = 100_000
_BUDGET = ResourceBudget(3600, 16, "wall")
_MAX_IDLE_CPU_PERCENT = 15

type Row = dict[str, str]
"""One row of a table, by column title."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float = 0
    """The peak of the sum over all processes."""
    exceeded_limit: Literal["time", "memory"] | None = None

    def __str__(self) -> str:
        if self.exceeded_limit == "memory":
            return f"out of memory after {self.seconds:.0f} s"
        return f"{'over ' if self.exceeded_limit else ''}{self.seconds:.1f} s"

    def format_ratio(self, reference_seconds: float) -> str:
        """Return this time over `reference_seconds`: a lower bound after a timeout."""
        if self.exceeded_limit == "memory":
            return "-"
        return f"{'over ' if self.exceeded_limit else ''}{self.seconds / reference_seconds:.2f}"


@dataclass(frozen=True)
class TimedRun:
    workspace: Workspace
    run_id: str
    timing: Timing

    @property
    def run(self) -> Run:
        return self.workspace.open_run(self.run_id)

    def copy_workspace(self) -> Workspace:
        """Return a copy of the workspace that a part may modify. It replaces the previous copy."""
        destination = f"{self.workspace.location}-copy"
        shutil.rmtree(destination, ignore_errors=True)
        return Workspace(shutil.copytree(self.workspace.location, destination))


@dataclass
class Checkout:
    """One version of rulegen. It runs with this process's interpreter and libraries."""

    source_directory: Path
    workspace_directory: Path
    warm_up_catalogue: Path
    _runs: dict[Path, TimedRun] = field(default_factory=dict)

    def time_command(
        self, workspace: Workspace, *arguments: object, variables: Mapping[str, str] | None = None
    ) -> Timing:
        """Time `rulegen` with `arguments`. Raise `ChildProcessError` if it fails."""
        environment = {
            "RULEGEN_WORKSPACE": workspace.location,
            "PYTHONPATH": os.pathsep.join([str(self.source_directory), *sys.path]),
            **(variables or {}),
        }
        usage = run_with_budget(["-m", "rulegen", *map(str, arguments)], _BUDGET, environment)
        if usage.exceeded_limit:
            raise ChildProcessError(f"rulegen {arguments[0]} ran out of {usage.exceeded_limit}.")
        return Timing(usage.wall_seconds, usage.peak_gigabytes)

    def time_run(
        self,
        catalogue: Path,
        workspace: Workspace,
        run_id: str = RUN_ID,
        variables: Mapping[str, str] | None = None,
    ) -> TimedRun:
        """Time `rulegen run` on `catalogue`, with the additional environment `variables`."""
        arguments = "run", catalogue, "--run-id", run_id
        timing = self.time_command(workspace, *arguments, variables=variables)
        print_status(f"{self.source_directory} on {catalogue.name}: {timing}")
        return TimedRun(workspace, run_id, timing)

    def get_run(self, catalogue: Path) -> TimedRun:
        """Return the timed run on `catalogue` in a new workspace, cached for all parts."""
        # A warm-up run fills the kernel cache, and `compileall` does what an installer does.
        if not self._runs:
            compileall.compile_dir(self.source_directory / "rulegen", quiet=1)
        for path in (self.warm_up_catalogue, catalogue):
            if path not in self._runs:
                self._runs[path] = self.time_run(
                    path, Workspace(self.workspace_directory / path.stem)
                )
        return self._runs[catalogue]


class SpeedHarness:
    """The inputs of all parts. `directory` is a temporary directory for workspaces."""

    def __init__(
        self,
        directory: Path,
        inputs: InputCache,
        product_counts: Sequence[int],
        catalogues: Sequence[Path] = (),
        release_directory: Path | None = None,
    ) -> None:
        clear_rulegen_variables()
        if (cpu_percent := psutil.cpu_percent(interval=1)) > _MAX_IDLE_CPU_PERCENT:
            print_status(f"Warning: CPU usage is {cpu_percent:.0f}%, which will distort the times.")
        self.directory, self.inputs, self.catalogues = directory, inputs, catalogues
        self.product_counts = sorted(product_counts)
        self.medium_product_count = min(MEDIUM_PRODUCT_COUNT, max(product_counts))
        warm_up_catalogue = inputs.get_synthetic_catalogue(500, scenes=12)
        source_directory = Path(rulegen.__file__).parents[1]
        self.current = Checkout(source_directory, directory / "current", warm_up_catalogue)
        self.release = None
        if release_directory:
            if not (release_directory / "rulegen" / "__main__.py").exists():
                raise SettingsError(f"--release: {release_directory} is not a rulegen checkout.")
            self.release = Checkout(
                release_directory.resolve(), directory / "release", warm_up_catalogue
            )
        self._learning_timings: dict[str, Timing] = {}

    def list_catalogues(self, *names: str) -> list[Path]:
        """Return the real catalogues with `names`, or all of them if none has such a name."""
        return [path for path in self.catalogues if path.name in names] or list(self.catalogues)

    def get_synthetic_run(self, product_count: int, **overrides: Any) -> TimedRun:
        return self.current.get_run(self.inputs.get_synthetic_catalogue(product_count, **overrides))

    def get_real_run(self, catalogue: Path) -> TimedRun:
        return self.current.get_run(self.inputs.get_real_catalogue(catalogue))

    def get_learning_timing(self, timed_run: TimedRun) -> Timing:
        """Return the time of the learning stages of `timed_run`, cached for all parts."""
        key = str(timed_run.run.directory)
        if key not in self._learning_timings:
            self._learning_timings[key] = self.time_call("time_learning", timed_run)
        return self._learning_timings[key]

    def time_call(self, function_name: str, timed_run: TimedRun, timeout: float = 0) -> Timing:
        """Return the time of the block in `function_name` of the module `calls`, in a worker.

        A positive `timeout` stops the block after that many seconds.
        """
        stopwatch = Stopwatch(self.directory / "call")
        shutil.rmtree(stopwatch.directory, ignore_errors=True)
        stopwatch.directory.mkdir()
        arguments = [timed_run.workspace.location, timed_run.run_id, stopwatch.directory, timeout]
        command = ["-m", worker.__name__, function_name, *map(str, arguments)]
        try:
            usage = run_with_budget(command, _BUDGET)
        except ChildProcessError:
            if stopwatch.has_event("stop") or not 0 < timeout <= stopwatch.read_seconds():
                raise
            return Timing(timeout, exceeded_limit="time")
        return Timing(stopwatch.read_seconds(), usage.peak_gigabytes, usage.exceeded_limit)
