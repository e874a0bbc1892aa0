"""Creates a run with a snapshot of the store, or finds an unfinished run to resume."""

import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from rulegen.config.secrets import redact_secrets
from rulegen.config.settings import Settings
from rulegen.errors import ConflictError, WorkspaceError
from rulegen.io.paths import resolve_source
from rulegen.pipeline.store_snapshot import hash_history, write_store_snapshot
from rulegen.rules.history import RuleHistory
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.credentials import redact_settings
from rulegen.workspace.directory import sanitise_run_id
from rulegen.workspace.manifest import Manifest, hash_sources

if TYPE_CHECKING:
    from rulegen.store import Store

DATA_FRAME_SOURCE_NAME = "a data frame"
RUNTIME_SETTING_TABLES = {"spark", "guard"}
"""The settings tables that do not affect the learned rules, and so may change during a run."""


def create_run(
    workspace: Workspace,
    catalogue: Any,
    settings: Settings,
    run_id: str | None = None,
    demo: bool = False,
    is_trial: bool = False,
) -> Run:
    """Return the run `run_id` on `catalogue`, creating it if it does not exist.

    Without `run_id`, return an unfinished run with the same catalogue, settings and history if
    there is one, and otherwise a new run. `demo` marks a run on synthetic products, and
    `is_trial` one that is never published.
    """
    from rulegen.links.outputs import recover_outputs
    from rulegen.store import Store  # Most stages, each in its own process, never need it.

    if settings.guard.expectations:
        from rulegen.catalogue.quality.custom import require_valid_expectations

        require_valid_expectations(settings.guard.expectations)
    catalogue = resolve_source(catalogue)
    if links := settings.catalogue.links:
        catalogue_settings = settings.catalogue.model_copy(update={"links": resolve_source(links)})
        settings = settings.model_copy(update={"catalogue": catalogue_settings})
    started_at = datetime.now(UTC)
    manifest = Manifest(
        id=sanitise_run_id(run_id or f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"),
        started_at=started_at,
        version=version("rulegen"),
        catalogue=redact_secrets(catalogue)
        if isinstance(catalogue, str)
        else DATA_FRAME_SOURCE_NAME,
        catalogue_hash=hash_sources(catalogue, settings.catalogue.links),
        history_hash="",
        demo=demo,
        is_trial=is_trial,
        settings=redact_settings(settings),
    )

    def build_run(run_manifest: Manifest) -> Run:
        return Run(
            run_manifest.id, workspace.get_run_directory(run_manifest.id), catalogue, settings
        )

    if workspace.has_run(manifest.id):
        _require_same_inputs(workspace.open_run(manifest.id).manifest, manifest)
        build_run(manifest).require_intact_outputs()
        return build_run(manifest)

    with Store.open(workspace) as store:
        store.write_pointer_file(workspace)
        recover_outputs(workspace, store)
        published_ids = {record.id for record in store.runs.list_published()}
        if manifest.id in published_ids:
            raise ConflictError(f"A run {manifest.id} was already published. Choose another id.")
        history = _load_history(store, manifest, workspace)
        manifest.history_hash = hash_history(history, store)
        for existing in [] if run_id else workspace.list_manifests():
            run = build_run(existing)
            if _can_resume(existing, manifest, published_ids, history) and _is_intact(run):
                return run
        run = build_run(manifest)
        write_store_snapshot(run, history, store)
    run.save(artifacts.MANIFEST, manifest)
    return run


def require_no_real_run(store: Store, workspace: Workspace) -> None:
    """Raise `WorkspaceError` if the current run in `store` is not a demo run."""
    if (current := store.runs.get_current()) and not current.demo:
        raise WorkspaceError(
            f"The store of {workspace} holds rules that are not the demo's. "
            "Run the demo in another workspace: rulegen demo --workspace rulegen-demo"
        )


def _is_intact(run: Run) -> bool:
    has_history = run.load_optional(artifacts.HISTORY) is not None
    return has_history and run.find_damaged_output() is None


def _load_history(store: Store, manifest: Manifest, workspace: Workspace) -> RuleHistory:
    """Return the rule history for a new run, keeping demo rules apart from real ones.

    Sets `manifest.demo` if the run reads the catalogue of the current demo run.
    """
    current, history = store.runs.get_current(), store.rules.load_history()
    history.new_scenes = store.new_scenes.load_scenes()
    history.scene_aliases = store.exports.load_scene_aliases()
    if current is None:
        return history
    if current.demo and manifest.catalogue == current.catalogue:
        manifest.demo = True
    if manifest.demo == current.demo:
        return history
    if manifest.demo:
        require_no_real_run(store, workspace)
    if history.approved or history.refused or history.scores or store.links.has_predictions():
        raise WorkspaceError(
            f"The workspace {workspace} holds decisions or links of the demo, which must not "
            "reach your products. Remove it, or name another with --workspace."
        )
    return RuleHistory()


def dump_fixed_settings(settings: Settings) -> dict[str, Any]:
    """Return the redacted values of the `settings` that cannot change during a run."""
    return redact_settings(settings).model_dump(exclude=RUNTIME_SETTING_TABLES)


def _get_fixed_inputs(manifest: Manifest) -> tuple[str, bool, dict[str, Any]]:
    return manifest.catalogue, manifest.is_trial, dump_fixed_settings(manifest.settings)


def _require_same_inputs(existing: Manifest, requested: Manifest) -> None:
    """Raise `ConflictError` if the catalogue or settings of `existing` and `requested` differ."""
    if existing.is_trial != requested.is_trial:
        raise ConflictError(
            f"Run {existing.id} was started {'with' if existing.is_trial else 'without'} "
            "--no-publish. Choose another id."
        )
    is_catalogue_replaced = (
        "prepare" in existing.stages and existing.catalogue_hash != requested.catalogue_hash
    )
    if is_catalogue_replaced or _get_fixed_inputs(existing) != _get_fixed_inputs(requested):
        raise ConflictError(
            f"Run {existing.id} was started on another catalogue or with other settings. "
            "Choose another id."
        )


def _can_resume(
    existing: Manifest, requested: Manifest, published_ids: set[str], history: RuleHistory
) -> bool:
    """Return whether `existing` is unfinished and has the same inputs as `requested`."""
    if "report" in existing.stages or not requested.catalogue_hash:
        return False
    if (existing.catalogue_hash, existing.version) != (requested.catalogue_hash, requested.version):
        return False
    if existing.id in published_ids:
        has_same_history = existing.id == history.previous_run
    else:
        has_same_history = existing.history_hash == requested.history_hash
    return has_same_history and _get_fixed_inputs(existing) == _get_fixed_inputs(requested)
