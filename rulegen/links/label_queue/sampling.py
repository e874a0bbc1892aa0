"""The sampling design of spot checks, and its estimator, on NumPy arrays.

A draw selects links one at a time, without replacement, in proportion to a weight. So every prefix
of a draw is a random sample. The weight is a *base weight*, which favours recent links, times a
factor for the link's rules, which depends on earlier answers.

The estimator gives each selection an unbiased estimate of its own (Des Raj, 1956), and averages
them with coefficients that depend on the base weights only, so that answers can steer later draws
without bias. With equal base weights, it is LURE (Farquhar, Gal and Rainforth, 2021).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, betaincinv

from rulegen.links.keys import NOT_FOUND
from rulegen.rules.decay import SIGNIFICANCE_LEVEL
from rulegen.selection.results import IntervalEstimate

RECENT_FRACTION = 0.8
"""The base weights' share for the links that were predicted since the last answered draw."""
MAX_SUSPICION_FACTOR = 10.0
# The precisions of a working and of a broken rule, which the CUSUM statistic tells apart.
_WORKING_PRECISION, _BROKEN_PRECISION = 0.85, 0.3
_MAX_PROBABILITY = 1 - 1e-12
ANY_SCENE = -1
NO_ROW = NOT_FOUND


@dataclass(frozen=True)
class DrawDesign:
    """The base weights of one draw. Times are those of a link's prediction, in microseconds."""

    end_time: int
    """Later links did not exist."""
    recent_time: int
    """Later links have the base weight `recent_weight`, and the others 1."""
    recent_weight: float
    scene: int = ANY_SCENE
    """The index of the only scene that it drew from."""

    @classmethod
    def create(cls, times: np.ndarray, end_time: int, recent_time: int, scene: int) -> DrawDesign:
        """Return the design for a draw from the links that were predicted at `times`."""
        recent_count = int((times > recent_time).sum())
        odds = RECENT_FRACTION / (1 - RECENT_FRACTION)
        recent_weight = odds * (len(times) - recent_count) / max(recent_count, 1)
        return cls(end_time, recent_time, max(recent_weight, 1.0), scene)

    def get_base_weights(self, times: np.ndarray) -> np.ndarray:
        return np.where(times > self.recent_time, self.recent_weight, 1.0)


@dataclass(frozen=True)
class Draw:
    """The selections of one draw, in order. Each array has the shape (selection_count,)."""

    design: DrawDesign
    rows: np.ndarray
    """Indices into the links. `NO_ROW` for a link that has left the population."""
    probabilities: np.ndarray
    """That the link was selected, given the earlier selections."""
    base_totals: np.ndarray
    """The sum of the base weights of the links that could be selected."""


def draw_links(
    design: DrawDesign,
    times: np.ndarray,
    factors: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Draw:
    """Select at most `count` links, each in proportion to its base weight times its `factors`."""
    base_weights = design.get_base_weights(times)
    weights = base_weights * factors
    # Sorting by exponential keys is sequential weighted sampling (Efraimidis and Spirakis, 2006).
    order = np.argsort(rng.exponential(size=len(times)) / weights)
    totals, base_totals = (
        np.cumsum(values[order][::-1])[::-1][:count] for values in (weights, base_weights)
    )
    return Draw(design, order[:count], weights[order[:count]] / totals, base_totals)


def compute_suspicion_factor(is_correct: np.ndarray) -> float:
    """Return the weight factor of a rule with the answers `is_correct`, oldest link first.

    It grows with the CUSUM statistic (Page, 1954) of a change to a broken rule.
    """
    log_ratios = np.where(
        is_correct,
        np.log(_BROKEN_PRECISION / _WORKING_PRECISION),
        np.log((1 - _BROKEN_PRECISION) / (1 - _WORKING_PRECISION)),
    )
    statistic = np.cumsum(log_ratios[::-1]).max(initial=0)
    return float(np.exp(min(statistic, np.log(MAX_SUSPICION_FACTOR))))


def compute_weights(
    draws: Sequence[Draw], times: np.ndarray, scenes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each link's weight in an estimate, and its inclusion probability under base weights.

    `draws` are in chronological order. `times` and `scenes` describe the links. The weight of a
    link that was not selected is 0. Without factors, the others' is 1 / inclusion probability.
    """
    boundaries = np.unique([(draw.design.recent_time, draw.design.end_time) for draw in draws])
    # The links of one stratum had the same base weight in every draw.
    keys = np.searchsorted(boundaries, times) * (scenes.max(initial=0) + 1) + scenes
    _, first_rows, strata = np.unique(keys, return_index=True, return_inverse=True)
    stratum_times, stratum_scenes = times[first_rows], scenes[first_rows]
    # The log probability that no selection from the current one onwards takes a stratum's link.
    log_survivals = np.zeros(len(first_rows))
    weights = np.zeros(len(times))
    for draw in reversed(draws):
        design = draw.design
        base_probabilities = np.outer([1, design.recent_weight], 1 / draw.base_totals)
        base_probabilities = base_probabilities.clip(max=_MAX_PROBABILITY)
        log_suffixes = np.cumsum(np.log1p(-base_probabilities)[:, ::-1], axis=1)[:, ::-1]
        log_suffixes = np.pad(log_suffixes, ((0, 0), (0, 1)))

        positions = np.flatnonzero(draw.rows != NO_ROW)
        rows = draw.rows[positions]
        is_recent = (times[rows] > design.recent_time).astype(int)
        survivals = np.exp(log_survivals[strata[rows]] + log_suffixes[is_recent, positions + 1])
        ratios = base_probabilities[is_recent, positions] / draw.probabilities[positions]
        weights[rows] = 1 + survivals * (ratios - 1)

        is_eligible = stratum_times <= design.end_time
        if design.scene != ANY_SCENE:
            is_eligible &= stratum_scenes == design.scene
        is_recent_stratum = (stratum_times > design.recent_time).astype(int)
        log_survivals += is_eligible * log_suffixes[is_recent_stratum, 0]
    inclusion_probabilities = -np.expm1(log_survivals)[strata]
    weights /= np.where(inclusion_probabilities > 0, inclusion_probabilities, np.inf)
    return weights, inclusion_probabilities


def estimate_precision(
    weights: np.ndarray,
    inclusion_probabilities: np.ndarray,
    answers: np.ndarray,
    tail_probability: float = 0.025,
) -> IntervalEstimate | None:
    """Return the fraction of correct links among those that the arrays describe, if it is known.

    The first two arrays are from `compute_weights`. `answers` is 1, 0, or NaN for no answer. The
    interval is Clopper and Pearson's at the effective sample size (Korn and Graubard, 1998). Its
    lower bound counts skipped and unsampled links as incorrect, and its upper bound as correct.
    It has no finite population correction, but it never contradicts the answers themselves.
    """
    groups = np.zeros(len(weights), int)
    estimates = estimate_group_precisions(
        weights, inclusion_probabilities, answers, groups, tail_probability
    )
    return estimates[0] if estimates else None


def estimate_group_precisions(
    weights: np.ndarray,
    inclusion_probabilities: np.ndarray,
    answers: np.ndarray,
    groups: np.ndarray,
    tail_probability: float = 0.025,
) -> list[IntervalEstimate | None]:
    """Return `estimate_precision` for each group. `groups` has the group index of each link."""
    group_sizes = np.bincount(groups)
    is_selected, is_sampled = weights > 0, inclusion_probabilities > 0
    is_yes, is_no = is_selected & (answers == 1), is_selected & (answers == 0)
    checked_groups = np.unique(groups[is_yes | is_no])
    is_sampled &= np.isin(groups, checked_groups, kind="table")  # The others need no sums.

    def sum_by_group(mask: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Return, for each of `checked_groups`, the count in `mask` or the sum of `values`."""
        masked_values = None if values is None else values[mask]
        return np.bincount(groups[mask], masked_values, len(group_sizes))[checked_groups]

    total_weights, link_counts = sum_by_group(is_selected, weights), sum_by_group(is_sampled)
    unselected_counts = link_counts - sum_by_group(is_selected)
    inverse_probabilities = 1 / np.where(is_sampled, inclusion_probabilities, 1)
    # The second term covers links so unlikely to be selected that the sample has none of them.
    effective_counts = np.minimum(
        total_weights**2 / sum_by_group(is_selected, weights**2),
        link_counts**2 / sum_by_group(is_sampled, inverse_probabilities),
    )

    def compute_lower_bounds(has_answer: np.ndarray) -> np.ndarray:
        """Return the lower bound on the fraction of all links that have one answer."""
        counts = sum_by_group(has_answer)
        successes = effective_counts * sum_by_group(has_answer, weights) / total_weights
        quantiles = betaincinv(successes, effective_counts - successes + 1, tail_probability)
        bounds = np.maximum(counts / link_counts, np.where(counts > 0, quantiles, 0))
        # Even if every other link has this answer, the bound cannot exceed their fraction.
        bounds = np.minimum(bounds, (unselected_counts + counts) / link_counts)
        return bounds * (link_counts / group_sizes[checked_groups])

    yes_weights, no_weights = sum_by_group(is_yes, weights), sum_by_group(is_no, weights)
    values = (yes_weights / (yes_weights + no_weights)).clip(
        sum_by_group(is_yes) / link_counts, 1 - sum_by_group(is_no) / link_counts
    )
    lows = np.minimum(compute_lower_bounds(is_yes), values)
    highs = np.maximum(1 - compute_lower_bounds(is_no), values)
    estimates: list[IntervalEstimate | None] = [None] * len(group_sizes)
    for group, value, low, high in zip(checked_groups, values, lows, highs, strict=True):
        estimates[group] = IntervalEstimate(value=value, low=low, high=high)
    return estimates


def find_failing_window(
    times: np.ndarray, is_wrong: np.ndarray, min_precision: float
) -> np.ndarray | None:
    """Return the mask of the newest links whose errors most contradict `min_precision`, if any do.

    Each window runs from one of `times` to the latest, so that months of correct links cannot
    hide a rule that broke last week. The test is one-sided and binomial.
    """
    if not len(times):
        return None
    start_times, time_indices = np.unique(times, return_inverse=True)
    link_counts, wrong_counts = (
        np.cumsum(np.bincount(time_indices, flags)[::-1])[::-1].astype(np.int64)
        for flags in (None, is_wrong)
    )
    p_values = bdtr(link_counts - wrong_counts, link_counts, min_precision)
    if p_values.min() >= SIGNIFICANCE_LEVEL:
        return None
    return times >= start_times[p_values.argmin()]
