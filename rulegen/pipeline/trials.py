"""Reads the results of trials: runs made with `--no-publish`, which exist only as files."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from rulegen.errors import WorkspaceError
from rulegen.rules.decay import RemovalStatistics
from rulegen.selection.results import MeasuredRule
from rulegen.store import Measurement, Store, StoredRule, listing
from rulegen.workspace import Run, Workspace, artifacts


def find_trial(workspace: Workspace, run_id: str) -> Run | None:
    """Return the run `run_id` if it is a trial. Raise `WorkspaceError` if that is unfinished."""
    run = workspace.find_run(run_id)
    if run is None or not run.manifest.is_trial:
        return None
    if "publish" not in run.manifest.stages:
        raise WorkspaceError(f"The trial {run.id} is unfinished. Repeat its command to resume it.")
    return run


def list_run_rules(
    workspace: Workspace,
    store: Store,
    statuses: Collection[str] | None,
    scene: str | None,
    held_back: bool,
    run_id: str | None,
) -> list[StoredRule]:
    """Return what `listing.list_rules` does, also where `run_id` is a trial."""
    if not run_id or (trial := find_trial(workspace, run_id)) is None:
        return listing.list_rules(store, statuses, scene, held_back, run_id)
    return listing.filter_rules(store, _load_rules(trial, store), statuses, scene, held_back)


def _load_rules(trial: Run, store: Store) -> list[StoredRule]:
    """Return the rules that `trial` measured or held back, with their status in `store`."""
    selection, changes = trial.load(artifacts.SELECTION), trial.load_optional(artifacts.CHANGES)
    removals = trial.load_optional(artifacts.REMOVALS) or RemovalStatistics()
    decayed_rules = dict(changes.decayed) if changes else {}
    rules_by_role: dict[Literal["candidate", "tracked", "held"], Collection[MeasuredRule]] = {
        "held": selection.held_back,
        "tracked": selection.tracked,
        "candidate": selection.candidates,
    }
    known_rules = {stored.id: stored for stored in store.rules.list_current()}
    rules = {}
    for role, measured_rules in rules_by_role.items():
        for measured in measured_rules:
            rule = measured.rule
            measurement = Measurement(
                trial.id,
                role,
                measured.counts,
                measured.expected_confidence,
                measured.unlike_share,
                held_reason=getattr(measured, "reason", None),
                decay=decayed_rules.get(rule),
                removals=removals.get_rule_counts(rule.id),
                mapping=measured.mapping,
            )
            stored = known_rules.get(rule.id) or StoredRule(rule.id, rule, "candidate", 0, None)
            rules[rule.id] = replace(stored, measurement=measurement)
    return sorted(rules.values(), key=lambda stored: (stored.rule.scene, -stored.counts.hits))
