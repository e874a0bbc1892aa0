"""Finds the approved rules that a run's catalogue, removals and spot checks speak against."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from rulegen.errors import WorkspaceError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.label_queue.population import SpotCheckSample
from rulegen.links.label_queue.spot_checks import find_spot_check_decay, get_confidence_floor
from rulegen.links.labels import CensoredLinks, index_labelled_products
from rulegen.links.predictions import PredictedLinks
from rulegen.links.removal_rate import find_removal_decay, group_outcomes_by_rule
from rulegen.rules.decay import RuleDecay, detect_decay
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import get_labelled_mask
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import SelectionResult
from rulegen.selection.thresholds import get_scene_thresholds
from rulegen.store import Store, StoredRule
from rulegen.store.runs import list_runs_since_restore
from rulegen.workspace import Run, Workspace, artifacts

WINDOW_RUN_COUNTS = (1, 3, 7)
"""Newly labelled products are pooled over this many runs, since one night may have too few."""


def find_decayed_rules(
    run: Run,
    store: Store,
    selection: SelectionResult,
    links: PredictedLinks,
    sample: SpotCheckSample,
) -> dict[Rule, RuleDecay]:
    """Return the reason for each approved rule of `store` that has decayed in the new `run`."""
    counts = {item.rule: item.counts for item in [*selection.tracked, *selection.candidates]}
    approved = [
        stored for stored in store.rules.list_current(["approved"]) if stored.rule in counts
    ]
    # Newly labelled products are unknown for a new scene.
    new_scenes = store.new_scenes.get_names()
    windows = _count_windows(
        run, store, [stored for stored in approved if stored.rule.scene not in new_scenes]
    )
    outcomes = group_outcomes_by_rule(links)
    decayed = {}
    for stored in approved:
        floor = get_scene_thresholds(stored.rule.scene, run.settings).min_confidence
        baseline = stored.baseline.counts if stored.baseline else None
        decay = None
        for new_counts in windows.get(stored.id) or [RuleCounts(0, 0, 0)]:
            decay = decay or detect_decay(counts[stored.rule], baseline, new_counts, floor)
        if not decay and stored.id in outcomes and stored.decided_at:
            removal_floor = get_confidence_floor(stored, run.settings)
            decay = find_removal_decay(outcomes[stored.id], stored.decided_at, removal_floor)
        decay = decay or find_spot_check_decay(sample, stored, run.settings)
        if not decay and stored.decay and stored.decay.kind == "new_products":
            # Those products are no longer new, but nobody has reviewed the rule yet.
            decay = stored.decay
        if decay:
            decayed[stored.rule] = decay
    return decayed


def _count_windows(
    run: Run, store: Store, approved: list[StoredRule]
) -> dict[str, list[RuleCounts]]:
    """Return, by rule id, the counts on the newly labelled products of each window.

    No window starts before the run that the rule's reviewer saw.
    """
    run_ids = list_runs_since_restore(store.database, max(WINDOW_RUN_COUNTS))[::-1]
    windows: dict[str, list[RuleCounts]] = {stored.id: [] for stored in approved}
    for run_count in WINDOW_RUN_COUNTS:
        if run_count > len(run_ids):
            break
        *later_run_ids, start_run_id = run_ids[:run_count]
        eligible = [
            stored
            for stored in approved
            if not (stored.baseline and stored.baseline.run_id in later_run_ids)
        ]
        with suppress(WorkspaceError):  # Its files may be pruned or damaged.
            start_run = Workspace.from_run(run).open_run(start_run_id)
            counts = _count_newly_labelled(run, start_run, [stored.rule for stored in eligible])
            for stored, (matches, hits) in zip(eligible, counts.tolist(), strict=True):
                windows[stored.id].append(RuleCounts(matches, hits, 0))
    return windows


def _count_newly_labelled(run: Run, previous_run: Run, rules: list[Rule]) -> np.ndarray:
    """Return (rule_count, 2) matches and hits among products labelled since `previous_run`."""
    counts = np.zeros((len(rules), 2), int)
    if not rules or not previous_run.get_path(artifacts.PRODUCTS).exists():
        return counts
    try:
        previously_labelled = index_labelled_products(previous_run)
    except pa.ArrowInvalid:  # A damaged run must not block the run that replaces it.
        return counts
    matcher, censored = RuleMatcher(rules), CensoredLinks.from_run(run)
    for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS)):
        products = batch.filter(
            get_labelled_mask(batch) & ~previously_labelled.contains(batch["id"])
        )
        if products.num_rows:
            counts += matcher.count_matches(products)[:, :2]
            counts[:, 0] -= censored.count_matches(matcher, products)
    return counts
