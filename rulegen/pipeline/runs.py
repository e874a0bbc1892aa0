"""Lists, restores and prunes runs."""

from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta
from typing import Any

from rulegen.errors import ConflictError, WorkspaceError
from rulegen.pipeline.trials import find_trial
from rulegen.store import Store
from rulegen.store.listing import run_to_dict
from rulegen.store.records import estimate_to_columns, get_utc_now
from rulegen.store.reviews import resolve_reviewer_name
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.manifest import Manifest
from rulegen.workspace.run import load_artifact

RUN_COLUMNS = [
    *("id", "state", "started_at", "products", "labelled", "candidates"),
    *("precision", "precision_low", "precision_high", "coverage", "catalogue"),
]
# A scheduler may still be retrying the stages of a younger run.
ABANDONED_AFTER = timedelta(days=1)
TRIAL_RETENTION = timedelta(days=7)


def list_runs(workspace: Workspace, store: Store) -> list[dict[str, Any]]:
    """Return a row of `RUN_COLUMNS` for each run, unfinished ones included, newest first."""
    current, rows = store.runs.get_current(), {}
    for record in store.runs.list_published():
        state = "pruned" if record.pruned_at else "published"
        rows[record.id] = run_to_dict(record, "current" if record == current else state)
    for manifest in workspace.list_manifests():
        manifest_fields = manifest.model_dump(include={"id", "started_at", "catalogue"})
        state = f"unfinished after {list(manifest.stages)[-1]}" if manifest.stages else "created"
        row = dict.fromkeys(RUN_COLUMNS) | manifest_fields | {"state": state}
        if _is_finished_trial(manifest):
            row["state"] = "trial"
            with suppress(WorkspaceError):
                row |= _read_trial_metrics(workspace.open_run(manifest.id))
        rows.setdefault(manifest.id, row)
    return sorted(rows.values(), key=lambda row: row["started_at"], reverse=True)


def _is_finished_trial(manifest: Manifest) -> bool:
    return manifest.is_trial and "publish" in manifest.stages


def _read_trial_metrics(trial: Run) -> dict[str, Any]:
    summary, selection = trial.load(artifacts.SUMMARY), trial.load(artifacts.SELECTION)
    return {
        "products": summary.products,
        "labelled": summary.labelled,
        "candidates": len(selection.candidates),
        **estimate_to_columns("precision", selection.precision),
        "coverage": selection.coverage,
    }


def restore_run(workspace: Workspace, store: Store, run_id: str, reviewer: str | None) -> None:
    """Make the published run `run_id` current again, on behalf of `reviewer`."""
    if find_trial(workspace, run_id):
        raise WorkspaceError(
            f"Run {run_id} is a trial. To publish its settings, run again without --no-publish."
        )
    if not store.runs.get(run_id).pruned_at:
        workspace.open_run(run_id)  # `apply` needs its schema.
        _require_same_ids(workspace, store, run_id)
    store.runs.restore(run_id, resolve_reviewer_name(reviewer))


def _require_same_ids(workspace: Workspace, store: Store, run_id: str) -> None:
    """Raise `ConflictError` if a run after `run_id` has moved links to new product ids."""
    started_at = store.runs.get(run_id).started_at
    for record in store.runs.list_published():
        if record.started_at <= started_at:
            continue
        with suppress(WorkspaceError):
            directory = workspace.get_run_directory(record.id)
            if load_artifact(directory, artifacts.ID_MIGRATION).product_count:
                raise ConflictError(
                    f"Run {run_id} identifies products differently from run {record.id}, which "
                    "moved predicted links and exemptions to the new ids. `apply` would ignore "
                    f"them. Restore {record.id} or a later run, or run again on an older export."
                )


def prune_runs(workspace: Workspace, store: Store, keep: int, dry_run: bool = False) -> list[str]:
    """Delete the files of abandoned runs and of all but the newest `keep` published runs.

    The newest `keep` trials also remain, for `TRIAL_RETENTION`. Return the pruned ids. With
    `dry_run`, delete nothing. The current run always remains, as does all that is in `store`.
    """
    run_ids = _list_prunable_runs(workspace, store, keep)
    if dry_run:
        return run_ids
    _remove_old_scratch(workspace)
    pruned_ids, unmarked_ids = [], []
    for run_id in run_ids:
        with suppress(ConflictError), _lock_existing_run(workspace, run_id):
            try:
                # Marking comes first where it can, so that nobody restores the run meanwhile.
                is_current = not store.runs.mark_pruned(run_id)
            except WorkspaceError:
                # On a full disk the store accepts no write until files have been removed.
                current = store.runs.get_current()
                is_current = current is not None and current.id == run_id
                unmarked_ids.append(run_id)
            if not is_current:
                workspace.remove_run(run_id)
                pruned_ids.append(run_id)
    for run_id in unmarked_ids:
        store.runs.mark_pruned(run_id)
    return pruned_ids


def _list_prunable_runs(workspace: Workspace, store: Store, keep: int) -> list[str]:
    """Return the ids of the runs to prune, including those with damaged or missing files."""
    published, current = store.runs.list_published(), store.runs.get_current()
    kept_ids = {record.id for record in [*published[:keep], current] if record}
    published_ids = {record.id for record in published}
    run_ids = [
        record.id
        for record in published
        if record.id not in kept_ids
        and (not record.pruned_at or workspace.get_run_directory(record.id).exists())
    ]
    trial_count = 0
    for manifest in workspace.list_manifests():
        age = get_utc_now() - manifest.started_at
        if _is_finished_trial(manifest):
            trial_count += 1
            if trial_count > keep or age > TRIAL_RETENTION:
                run_ids.append(manifest.id)
        elif manifest.id not in published_ids and age > ABANDONED_AFTER:
            run_ids.append(manifest.id)
    return run_ids


def _lock_existing_run(workspace: Workspace, run_id: str) -> AbstractContextManager[None]:
    """Lock the run `run_id`, unless the lock file would need a new directory and so disk space."""
    return (
        workspace.acquire_lock(run_id)
        if workspace.get_run_directory(run_id).exists()
        else nullcontext()
    )


def _remove_old_scratch(workspace: Workspace) -> None:
    """Delete the old scratch files that a killed `apply` left in `workspace`."""
    scratch_directory = workspace.root / artifacts.SCRATCH
    for name in scratch_directory.fs.find(scratch_directory.path):
        if get_utc_now() - scratch_directory.fs.modified(name) > ABANDONED_AFTER:
            scratch_directory.fs.rm_file(name)
