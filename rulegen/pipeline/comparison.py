"""Compares two runs, for the report, the run's summary and `runs compare`.

A run's rule set is its candidates and all approved rules, without those that were rejected or
retired. Statuses are read as of the run's publication, so later decisions change no comparison.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline.trials import find_trial, list_run_rules
from rulegen.rules.changes import RuleSetChanges
from rulegen.rules.comparison import compare_rules
from rulegen.rules.lineage import find_changes
from rulegen.rules.products import ProductBatch
from rulegen.rules.rule import Rule
from rulegen.selection.results import SelectionResult
from rulegen.store import Status, Store
from rulegen.store.records import get_utc_now
from rulegen.store.reviews import read_statuses
from rulegen.workspace import Run, Workspace, artifacts


class _RuleSet(NamedTuple):
    rules: set[Rule]
    statuses: dict[str, Status]
    """By rule id, of every rule with a decision at the run's publication."""


def compare_with_current_run(
    run: Run, store: Store, selection: SelectionResult, published_at: datetime | None = None
) -> RuleSetChanges:
    """Return the rules and links that differ between the current run and the unpublished `run`.

    `published_at` is the publication time that `run` will be stored with. It defaults to now.
    """
    current = store.runs.get_current()
    assert current
    candidates = [candidate.rule for candidate in selection.candidates]
    later_set = _build_rule_set(store, candidates, published_at or get_utc_now())
    products = read_parquet_batches(run.get_path(artifacts.PRODUCTS))
    return _compare_with_run(Workspace.from_run(run), store, current.id, later_set, products)


def compare_runs(
    workspace: Workspace, store: Store, earlier_id: str, later_id: str
) -> RuleSetChanges:
    """Return the rules and links that differ between two published runs or trials.

    Links are counted on the products of `later_id`, and are None if its files are gone.
    """
    directory = workspace.get_run_directory(later_id) / artifacts.PRODUCTS
    later_set = _load_rule_set(workspace, store, later_id)
    products = read_parquet_batches(directory) if directory.exists() else None
    changes = _compare_with_run(workspace, store, earlier_id, later_set, products)
    changes.decayed = [
        (stored.rule, stored.measurement.decay)
        for stored in list_run_rules(workspace, store, None, None, False, later_id)
        if stored.measurement and stored.measurement.decay
    ]
    return changes


def _compare_with_run(
    workspace: Workspace,
    store: Store,
    earlier_id: str,
    later_set: _RuleSet,
    products: Iterable[ProductBatch] | None,
) -> RuleSetChanges:
    """Compare the rule set of the run `earlier_id` with `later_set`, on `products`."""
    previous_set = _load_rule_set(workspace, store, earlier_id)
    # A rule that was both approved and retired between the runs is in neither set, but had links.
    retired_ids = [
        rule_id
        for rule_id, status in later_set.statuses.items()
        if status == "retired" and previous_set.statuses.get(rule_id) != "retired"
    ]
    previous_rules = previous_set.rules | {stored.rule for stored in store.rules.get(retired_ids)}
    changes = compare_rules(
        earlier_id, _sort_rules(previous_rules), _sort_rules(later_set.rules), products
    )
    for rule in changes.gone:
        status = later_set.statuses.get(rule.id)
        if status == "rejected" or status == "retired":
            changes.gone_statuses[rule.id] = status
    changes.changed = find_changes(
        [rule for rule in changes.gone if rule.id not in changes.gone_statuses],
        [rule for rule in previous_rules if later_set.statuses.get(rule.id) == "approved"],
        changes.new,
    )
    versions = {rule for change in changes.changed for rule in (change.before, change.after)}
    changes.new = [rule for rule in changes.new if rule not in versions]
    changes.gone = [rule for rule in changes.gone if rule not in versions]
    return changes


def _load_rule_set(workspace: Workspace, store: Store, run_id: str) -> _RuleSet:
    """Return the rule set of the run `run_id`. Only a trial needs its files."""
    if trial := find_trial(workspace, run_id):
        rules = [candidate.rule for candidate in trial.load(artifacts.SELECTION).candidates]
        return _build_rule_set(store, rules, trial.manifest.stages["publish"].finished_at)
    published_at = store.runs.get(run_id).published_at
    candidates = [
        stored.rule
        for stored in store.rules.list_by_run(run_id)
        if stored.measurement and stored.measurement.role == "candidate"
    ]
    return _build_rule_set(store, candidates, published_at)


def _build_rule_set(store: Store, candidates: Iterable[Rule], as_of: datetime) -> _RuleSet:
    """Apply the decisions made up to `as_of` to a run's `candidates`."""
    statuses = read_statuses(store.database, as_of)
    approved_ids = [rule_id for rule_id, status in statuses.items() if status == "approved"]
    rules = {rule for rule in candidates if statuses.get(rule.id) not in ("rejected", "retired")}
    return _RuleSet(rules | {stored.rule for stored in store.rules.get(approved_ids)}, statuses)


def _sort_rules(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: (rule.scene, rule.id))
