"""Greedy weighted set cover, with passes that drop or replace rules. Scenes are independent."""

from typing import NamedTuple

import numpy as np

from rulegen.jit import inner_kernel, kernel
from rulegen.rules.bitsets import popcount
from rulegen.selection.encoding import iter_scene_slices
from rulegen.selection.fold_data import (
    FoldData,
    SceneParameters,
    match_rows,
)
from rulegen.selection.gain import compute_gain
from rulegen.selection.literal_costs import compute_body_costs

_MAX_PASSES = 3
_INITIAL_THRESHOLD_OFFSET = 0.2
_NO_RULE = -1


class CoverageState(NamedTuple):
    """Each rule's counts on the products that the selected rules do not cover, in one scene."""

    match_bits: np.ndarray
    """(word_count, rule_count), so that a changed word is recounted for all rules at once."""
    scene_mask: np.ndarray
    word_weights: np.ndarray
    coverable_mask: np.ndarray
    uncovered_mask: np.ndarray
    match_counts: np.ndarray
    hit_counts: np.ndarray


def solve_set_cover(
    data: FoldData,
    rows: np.ndarray,
    precision_thresholds: np.ndarray,
    covered: np.ndarray,
    bonuses: np.ndarray,
    initial_mask: np.ndarray,
) -> np.ndarray:
    """Return a (solution_count, rule_count) mask of the selected `rows`, which are sorted by scene.

    `precision_thresholds` is (solution_count, scene_count). `covered` is the (scene_count,
    word_count) bitset of products that already have their link. A rule's entry in `bonuses` is
    added to log(1 + gain), as in the agent's reward. The search starts from `initial_mask`.
    """
    selected_masks = np.tile(initial_mask, (len(precision_thresholds), 1))
    gain_factors, body_costs = np.exp(bonuses), compute_body_costs(data.literal_costs, rows)
    for scene, scene_slice in iter_scene_slices(rows):
        match_bits = np.ascontiguousarray(match_rows(data, rows[scene_slice]).T)
        word_count, rule_count = match_bits.shape
        coverage = CoverageState(
            match_bits=match_bits,
            scene_mask=data.scene_bits[scene],
            word_weights=data.pair_index.word_weights,
            coverable_mask=data.train_mask & ~covered[scene],
            uncovered_mask=np.zeros(word_count, np.uint64),
            match_counts=np.zeros(rule_count, np.int64),
            hit_counts=np.zeros(rule_count, np.int64),
        )
        parameters = SceneParameters(*data.scene_parameters[scene].tolist())
        arguments = parameters, body_costs[scene_slice], gain_factors[scene_slice]
        is_cold = not initial_mask[scene_slice].any()
        for selected_mask, threshold in zip(
            selected_masks[:, scene_slice], precision_thresholds[:, scene].tolist(), strict=True
        ):
            # Otherwise a wide, imprecise rule is selected first and excludes precise ones in it.
            if is_cold:
                stricter = threshold + _INITIAL_THRESHOLD_OFFSET
                _improve_selection(coverage, selected_mask, *arguments, stricter)
            _improve_selection(coverage, selected_mask, *arguments, threshold)
    return selected_masks


@kernel
def _improve_selection(
    coverage: CoverageState,
    selected_mask: np.ndarray,
    parameters: SceneParameters,
    body_costs: np.ndarray,
    gain_factors: np.ndarray,
    precision_threshold: float,
) -> None:
    """Drop or replace each rule of `selected_mask`, then add rules greedily while one gains."""
    arguments = coverage, selected_mask, parameters, body_costs, gain_factors, precision_threshold
    for _ in range(_MAX_PASSES):
        has_changed = False
        for rule in _find_selected_rules(selected_mask):
            selected_mask[rule] = False
            has_changed |= _select_best_rule(*arguments) != rule
        while _select_best_rule(*arguments) != _NO_RULE:
            has_changed = True
        if not has_changed:
            break


@inner_kernel
def _select_best_rule(
    coverage: CoverageState,
    selected_mask: np.ndarray,
    parameters: SceneParameters,
    body_costs: np.ndarray,
    gain_factors: np.ndarray,
    precision_threshold: float,
) -> int:
    """Add the rule with the highest gain to `selected_mask`. Return its index, or `_NO_RULE`."""
    _update_coverage(coverage, _find_selected_rules(selected_mask))
    matches, hits = coverage.match_counts, coverage.hit_counts
    best_rule, best_score = _NO_RULE, 1.0
    for rule in range(len(selected_mask)):
        if hits[rule] > 0:
            gain = compute_gain(
                parameters, matches[rule], hits[rule], body_costs[rule], precision_threshold
            )
            score = gain_factors[rule] * (1 + gain)
            if score > best_score:
                best_rule, best_score = rule, score
    if best_rule != _NO_RULE:
        selected_mask[best_rule] = True
    return best_rule


@inner_kernel
def _find_selected_rules(selected_mask: np.ndarray) -> np.ndarray:
    """Return `np.flatnonzero(selected_mask)`, which takes numba much longer to compile."""
    rules, rule_count = np.empty(len(selected_mask), np.int64), 0
    for rule in range(len(selected_mask)):
        rules[rule_count] = rule
        rule_count += selected_mask[rule]
    return rules[:rule_count]


@inner_kernel
def _update_coverage(coverage: CoverageState, selected_rules: np.ndarray) -> None:
    """Update `coverage` for the indices `selected_rules`, recounting only the changed words."""
    bits, matches, hits = coverage.match_bits, coverage.match_counts, coverage.hit_counts
    for word in range(len(bits)):
        uncovered, previous = coverage.coverable_mask[word], coverage.uncovered_mask[word]
        for rule in selected_rules:
            uncovered &= ~bits[word, rule]
        coverage.uncovered_mask[word] = uncovered
        weight = coverage.word_weights[word]
        for changed, delta in ((uncovered & ~previous, weight), (previous & ~uncovered, -weight)):
            if changed:
                linked = changed & coverage.scene_mask[word]
                for rule in range(len(matches)):
                    matches[rule] += delta * popcount(bits[word, rule] & changed)
                    hits[rule] += delta * popcount(bits[word, rule] & linked)
