"""Stops a run whose catalogue is incomplete, or identifies products or scenes differently."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.source_metadata import SkipReason
from rulegen.catalogue.summary import DataCheck
from rulegen.errors import CatalogueError, ConflictError, WorkspaceError
from rulegen.pipeline.guards.data_checks import load_comparison_inputs, run_guard_checks
from rulegen.pipeline.guards.losses import CatalogueCounts
from rulegen.pipeline.guards.product_ids import find_changed_ids, find_reused_ids
from rulegen.pipeline.guards.product_snapshot import (
    ProductSnapshot,
    is_member,
    read_latest_snapshot,
    read_snapshot,
)
from rulegen.pipeline.guards.reading_changes import (
    ReadingChanges,
    describe_unmatched_ids,
    find_reading_changes,
)
from rulegen.pipeline.guards.renamed_scenes import find_renamed_scenes
from rulegen.store import Store
from rulegen.store.link_keys import change_product_ids, read_decided_links, read_predicted_links
from rulegen.store.listing import get_scene_names
from rulegen.store.reviews import resolve_reviewer_name
from rulegen.store.scene_renames import has_rename_since
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.directory import discard_unpublished_runs
from rulegen.workspace.run import load_artifact

MAX_LISTED_CHANGES = 10
_TRIAL_CHECK = "The run could be published"


def guard_run(run: Run, store: Store, link_losses: Sequence[str]) -> list[str]:
    """Return the accepted changes, `link_losses` included, or raise if `guard.accept` is off.

    A renamed scene, or a changed id of a product with predicted links, raises in either case,
    because `run` has counted those links as evidence.
    """
    current = store.runs.get_current()
    if current is None:
        return []
    workspace, settings = Workspace.from_run(run), run.settings.guard
    if has_rename_since(store.database, run.manifest.started_at):
        workspace.remove_run(run.id)
        raise ConflictError(
            f"Run {run.id} was discarded, because a scene was renamed after it started. "
            "The published rules are unchanged. Start the run again."
        )
    summary = run.load(artifacts.SUMMARY)
    baseline, approved_pairs = load_comparison_inputs(run, store)
    previous, snapshot = read_latest_snapshot(workspace, baseline), read_snapshot(run.directory)
    predicted_links = read_predicted_links(store.database)
    stored_links = pa.concat_tables([predicted_links, read_decided_links(store.database)])

    migration = run.load_optional(artifacts.ID_MIGRATION)
    migrated_ids = migration.new_ids if migration else {}
    former_ids = pa.array(migrated_ids, pa.string())  # Their links were copied to the new ids.
    predicted_links, stored_links = (
        links.filter(~is_member(links["product_id"], former_ids))
        for links in (predicted_links, stored_links)
    )

    changes = []
    if previous and (
        reuse_message := find_reused_ids(previous, snapshot, settings.max_product_loss)
    ):
        if stored_links.num_rows:
            reuse_message += (
                " Predicted links and decisions stay with the id, not with the product."
            )
        changes.append(reuse_message)
    else:
        if previous and migrated_ids:
            previous = previous.replace_ids(migrated_ids)
        if new_ids := find_changed_ids(previous, snapshot, stored_links):
            changes.append(_accept_changed_ids(run, store, new_ids, snapshot, stored_links))
            previous = previous and previous.replace_ids(new_ids)
            migrated_ids = migrated_ids | new_ids
    reading = _compare_readings(run, store, previous, snapshot, migrated_ids, stored_links)
    changes += reading.messages
    if settings.detect_scene_renames and not current.demo:
        _require_same_scenes(run, store, baseline[-1], previous, snapshot, predicted_links, reading)

    comparisons = run_guard_checks(run, baseline, approved_pairs).comparisons
    changes += link_losses
    changes += [check.detail for check in comparisons if check.blocking and not check.passed]
    if changes and not settings.accept:
        # Archiving is a likely cause of a loss, and the export itself then looks complete.
        changes[:0] = [f"{count}." for count in summary.rows if count.reason == SkipReason.ARCHIVED]
        if reading.is_upgrade:
            raise CatalogueError(_describe_upgrade(run, changes, reading))
        raise CatalogueError(
            f"Run {run.id} was not published, because {summary.source} differs too much from run "
            f"{current.id}:{_format_lines(changes)}"
            "The published rules are unchanged. If the export is incomplete or in another format, "
            "export it again. If the change is intended, repeat the command with "
            "--accept-changes. Another shop's catalogue needs its own --workspace."
        )
    return changes


def guard_trial(run: Run, store: Store, link_losses: Sequence[str]) -> None:
    """Save a warning in the trial `run` if `guard_run` would stop it. The store is not changed."""
    # With `accept`, `guard_run` would move links to changed product ids.
    guard_settings = run.settings.guard.model_copy(update={"accept": False})
    settings = run.settings.model_copy(update={"guard": guard_settings})
    checks = []
    try:
        guard_run(replace(run, settings=settings), store, link_losses)
    except CatalogueError as error:
        detail = f"Without --no-publish, the run would stop with this message: {error}"
        checks.append(DataCheck(name=_TRIAL_CHECK, passed=False, detail=detail, blocking=False))
    results = run.load(artifacts.GUARD_CHECKS)
    checks += [check for check in results.comparisons if check.name != _TRIAL_CHECK]
    run.save(artifacts.GUARD_CHECKS, results.model_copy(update={"comparisons": checks}))


def _compare_readings(
    run: Run,
    store: Store,
    previous: ProductSnapshot | None,
    snapshot: ProductSnapshot,
    new_ids: Mapping[str, str],
    stored_links: pa.Table,
) -> ReadingChanges:
    """Return what has changed, if `run` has a newer reader or another schema for the same file.

    The ids of `previous` have been replaced by `new_ids`.
    """
    if previous is None:
        return ReadingChanges()
    try:
        previous_schema = load_artifact(previous.directory, artifacts.SCHEMA)
    except WorkspaceError:
        return ReadingChanges()
    schema, file_hash = run.load(artifacts.SCHEMA), run.manifest.catalogue_hash
    is_same_file = bool(file_hash) and (
        file_hash == store.runs.get(previous.directory.name).catalogue_hash
    )
    is_upgrade = previous_schema.reader_version < schema.reader_version
    if not (is_upgrade or (is_same_file and schema != previous_schema)):
        return ReadingChanges()
    changes = find_reading_changes(
        previous,
        snapshot,
        new_ids,
        [stored.rule for stored in store.rules.list_active()],
        _list_reviewed_scenes(store, stored_links) if is_upgrade else (),
        get_scene_names(store),
        is_same_file,
    )
    if not is_upgrade:  # Changed settings are checked for renamed scenes as a changed file is.
        return replace(changes, compared_scenes=set())
    stored_ids = stored_links["product_id"]
    if new_ids or previous_schema.id_column != schema.id_column:
        changes.messages += describe_unmatched_ids(snapshot, stored_ids)
    elif is_same_file:
        known_ids = stored_ids.filter(is_member(stored_ids, previous.ids))
        changes.messages += describe_unmatched_ids(snapshot, known_ids)
    return replace(changes, is_upgrade=True)


def _describe_upgrade(run: Run, changes: Sequence[str], reading: ReadingChanges) -> str:
    """Return the error message for the `changes` in `run`, the first run of a newer reader."""
    summary = run.load(artifacts.SUMMARY)
    message = (
        f"Run {run.id} was not published. This version of rulegen merges variants, omits archived "
        f"products and splits structured cells, so it may read {summary.source} differently from "
        f"the last run:{_format_lines(changes)}The published rules are unchanged, and `apply` "
        "reads files as before. Check the export with `rulegen inspect`, then repeat the command "
        "with --accept-changes."
    )
    if rule_ids := [rule.id for rule in reading.affected_rules]:
        options = _get_workspace_options(Workspace.from_run(run))
        command = shlex.join(["rulegen", "retire", *rule_ids, *options])
        message += (
            " Before that, retire the affected rules, unless they still mean what you approved. "
            f"The run proposes replacements:\n  {command}"
        )
    return message


def _list_reviewed_scenes(store: Store, links: pa.Table) -> set[str]:
    """Return the scenes of `links`, and those that have a rule with a decision."""
    scenes = {stored.rule.scene for stored in store.rules.list_current() if stored.revision}
    return scenes | set(pc.unique(links["scene"]).to_pylist())


def _accept_changed_ids(
    run: Run,
    store: Store,
    new_ids: Mapping[str, str],
    snapshot: ProductSnapshot,
    stored_links: pa.Table,
) -> str:
    """Describe `new_ids` if the change is accepted and affects none of `stored_links`.

    If it is accepted and affects some, move them to the new ids and discard `run`.
    """
    stored_ids = set(pc.unique(stored_links["product_id"]).to_pylist())
    affected_ids = {old_id: new_id for old_id, new_id in new_ids.items() if old_id in stored_ids}
    old_id, new_id = next(iter((affected_ids or new_ids).items()))
    change = f"Products with a changed id: {len(new_ids):,}. {old_id!r} is now {new_id!r}."
    if unmatched_ids := stored_ids - new_ids.keys() - set(snapshot.ids.to_pylist()):
        change += (
            f" Products with predicted links or decisions that were not found under any id: "
            f"{len(unmatched_ids):,}, such as {min(unmatched_ids)!r}. If they are in the export, "
            "their predicted links will count as evidence."
        )
    if not run.settings.guard.accept:
        raise CatalogueError(
            f"Run {run.id} was not published, because the product ids have changed format:"
            f"{_format_lines([change])}"
            "The published rules are unchanged. Export the ids as before, as text, "
            "and check --id-column. If the new ids are permanent, repeat the command with "
            "--accept-changes, which moves predicted links and decisions to them."
        )
    if not affected_ids:
        return change
    workspace = Workspace.from_run(run)
    discard_unpublished_runs(workspace, {record.id for record in store.runs.list_published()})
    workspace.remove_run(run.id)
    change_product_ids(store.database, affected_ids, resolve_reviewer_name(None))
    raise CatalogueError(
        f"Run {run.id} was discarded, because it did not recognise the predicted links of products "
        f"whose id changed:{_format_lines([change])}Their predicted links and decisions now have "
        "the new ids. Start the run again with --accept-changes to publish it."
    )


def _require_same_scenes(
    run: Run,
    store: Store,
    previous_counts: CatalogueCounts,
    previous: ProductSnapshot | None,
    snapshot: ProductSnapshot,
    predicted_links: pa.Table,
    reading: ReadingChanges,
) -> None:
    """Raise, with the commands that record the renames, if `snapshot` has renamed a scene."""
    reviewed_scenes = _list_reviewed_scenes(store, predicted_links)
    old_names = {scene.key: scene.shown for scene in previous_counts.scenes}
    renames = find_renamed_scenes(previous, snapshot, predicted_links, old_names, reviewed_scenes)
    renames = [rename for rename in renames if rename.old_scene not in reading.compared_scenes]
    renames += reading.renamed_scenes
    if not renames:
        return
    old_names |= get_scene_names(store)
    new_names = {scene.key: scene.shown for scene in run.load(artifacts.SUMMARY).scenes}
    changes, commands, existing_scenes = [], [], set(old_names)
    for rename in renames:
        old_name = old_names.get(rename.old_scene, rename.old_scene)
        new_name = new_names.get(rename.new_scene, rename.new_scene)
        changes.append(
            f"Products that moved from {old_name} to {new_name}: {rename.product_count:,}."
        )
        is_merge = rename.new_scene in existing_scenes
        commands.append(
            _format_rename_command(Workspace.from_run(run), old_name, new_name, is_merge)
        )
        existing_scenes.add(rename.new_scene)
    cause = "a scene seems to have been renamed"
    if reading.renamed_scenes:
        cause += ", or this version of rulegen reads its name differently"
    raise CatalogueError(
        f"Run {run.id} was not published, because {cause}:"
        f"{_format_lines(changes)}"
        "The published rules are unchanged. Carry its rules, decisions and "
        "predicted links over, then start the run again:\n  " + "\n  ".join(commands) + "\n"
        "If these are different scenes, repeat the command with --accept-changes "
        "--set guard.detect_scene_renames=false."
    )


def _format_rename_command(
    workspace: Workspace, old_name: str, new_name: str, is_merge: bool
) -> str:
    names, options = [old_name, new_name], []
    if is_merge:
        options.append("--merge")
    options += _get_workspace_options(workspace)
    looks_like_option = any(name.startswith("-") for name in names)
    arguments = [*options, "--", *names] if looks_like_option else [*names, *options]
    return shlex.join(["rulegen", "scene", "rename", *arguments])


def _get_workspace_options(workspace: Workspace) -> list[str]:
    return [] if workspace.location == Workspace().location else ["--workspace", str(workspace)]


def _format_lines(changes: Sequence[str]) -> str:
    lines = list(changes[:MAX_LISTED_CHANGES])
    if len(changes) > MAX_LISTED_CHANGES:
        lines.append(f"And {len(changes) - MAX_LISTED_CHANGES:,} more.")
    return "".join(f"\n  {line}" for line in lines) + "\n"
