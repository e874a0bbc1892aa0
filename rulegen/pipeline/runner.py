"""Executes stages in order, and records each in the manifest once its outputs are complete."""

import errno
import logging
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from rulegen.config.loading import load_settings
from rulegen.config.settings import Settings
from rulegen.console import show_progress
from rulegen.errors import RulegenError, SettingsError, WorkspaceError
from rulegen.io.paths import resolve_source
from rulegen.pipeline.compilation import announce_compilation, precompile_kernels
from rulegen.pipeline.creation import create_run, dump_fixed_settings
from rulegen.pipeline.stages import STAGES
from rulegen.pipeline.training_worker import WORKER_STAGES, TrainingWorker, start_training_worker
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.credentials import (
    require_input_secrets,
    require_spark_address,
    restore_secrets,
)
from rulegen.workspace.manifest import FinishedStage, hash_sources

logger = logging.getLogger(__name__)

# Spark and Arrow wrap an OSError in their own exception types, and keep only its message.
_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def run_pipeline(
    workspace: Workspace,
    catalogue: Any,
    settings: Settings,
    run_id: str | None = None,
    demo: bool = False,
    is_trial: bool = False,
) -> Run:
    """Create or resume a run on `catalogue`, as `create_run` does, and finish its stages."""
    catalogue = resolve_source(catalogue)
    # A trial must not make the nightly run fail on the workspace's lock.
    workspace_lock = nullcontext() if is_trial else workspace.acquire_lock()
    with workspace_lock, start_training_worker() as worker:
        run = create_run(workspace, catalogue, settings, run_id, demo, is_trial)
        with workspace.acquire_lock(run.id):
            _finish_stages(run, worker)
    return run


def _finish_stages(run: Run, worker: TrainingWorker | None) -> None:
    """Execute the unfinished stages of `run`. `worker` trains while this process validates."""
    finished_names = list(run.manifest.stages)
    if finished_names:
        logger.info("Resuming run %s after %s", run.id, finished_names[-1])
    else:
        logger.info("Run %s", run.id)
    if worker and "validate" in finished_names:
        worker.stop()
        worker = None
    for name in STAGES:
        if name in finished_names:
            continue
        if worker and name == "validate":
            worker.submit_run(run)
            _execute_and_record(run, name)
            precompile_kernels()
        else:
            _execute_and_record(run, name, worker if name in WORKER_STAGES else None)


def open_run(workspace: Workspace, run_id: str, sets: Sequence[str] = ()) -> Run:
    """Return the existing run `run_id`, with the KEY=VALUE assignments in `sets` applied.

    Raise `SettingsError` if they change a setting outside the `spark` and `guard` tables.
    """
    run = workspace.open_run(run_id)
    settings = load_settings(assignments=sets, base_settings=run.settings)
    if dump_fixed_settings(settings) != dump_fixed_settings(run.settings):
        raise SettingsError(
            f"Run {run.id} has its settings already. Only spark.* and guard.* can be set for one "
            "stage. Pass the others to `rulegen run`."
        )
    return restore_secrets(replace(run, settings=settings))


def execute_stage(run: Run, name: str) -> None:
    """Execute the stage `name` of `run`. A finished stage is skipped, except for `report`."""
    if name not in STAGES:
        raise SettingsError(f"There is no stage {name}. The stages are {', '.join(STAGES)}.")
    with Workspace.from_run(run).acquire_lock(run.id):
        manifest = run.manifest
        if name in manifest.stages and name != "report":
            logger.info("  %-9s already done", name)
            return
        _require_previous_stages(run, name)
        if STAGES[name].uses_spark:
            require_spark_address(run.settings)
        if name == "prepare":
            require_input_secrets(run)
            # The export may have been replaced since the run was created.
            manifest.catalogue_hash = hash_sources(run.catalogue, run.settings.catalogue.links)
            run.save(artifacts.MANIFEST, manifest)
        _execute_and_record(run, name)


def _require_previous_stages(run: Run, name: str) -> None:
    """Raise `WorkspaceError` if a stage before `name` is unfinished or has a damaged output."""
    previous_names = list(takewhile(lambda other_name: other_name != name, STAGES))
    finished_stages = run.manifest.stages
    for previous_name in previous_names:
        if previous_name not in finished_stages:
            raise WorkspaceError(
                f"Run {run.id} has not finished {previous_name}, which comes before {name}. "
                f"Run `rulegen stage {previous_name} --run-id {run.id}` first."
            )
    run.require_intact_outputs(
        [output for previous_name in previous_names for output in STAGES[previous_name].outputs]
    )


def _execute_and_record(run: Run, name: str, worker: TrainingWorker | None = None) -> None:
    """Execute the stage `name`, or wait for `worker` to do so, and record it in the manifest."""
    stage = STAGES[name]
    try:
        with show_progress(name):
            seconds = worker.wait_for_stage() if worker else None
            if seconds is None:
                seconds = _execute_in_process(run, name)
    except RulegenError:
        raise
    except Exception as error:
        if cause := next((text for text in _DISK_FULL_MESSAGES if text in str(error)), None):
            raise WorkspaceError(
                f"The stage {name} could not write: {cause}. The published rules are unchanged. "
                "Free disk space, with `rulegen runs prune` for example, and run the same command "
                "again."
            ) from error
        raise
    paths = [run.get_path(output) for output in stage.outputs]
    sizes = {path.name: path.fs.du(path.path) for path in paths if path.exists()}
    manifest = run.manifest
    manifest.stages[name] = FinishedStage(
        finished_at=datetime.now(UTC), seconds=seconds, outputs=sizes
    )
    run.save(artifacts.MANIFEST, manifest)
    logger.info("  %-9s%6.1f s", name, seconds)


def _execute_in_process(run: Run, name: str) -> float:
    """Execute the stage `name`, and return its duration in seconds, including its imports."""
    start_time = time.perf_counter()
    function = STAGES[name].import_function()
    with announce_compilation():
        function(run)
    return time.perf_counter() - start_time
