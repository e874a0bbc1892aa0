"""Scores one body from its weighted counts: its admissibility, and its gain to a rule set."""

import numpy as np

from rulegen.jit import kernel
from rulegen.selection.fold_data import SceneParameters

_PRIOR_MATCHES = 2.5
"""The m of the m-estimate: pseudo-matches at the base rate, which penalise small bodies."""
_MIN_NEGATIVE_LOG_P = 4.0


@kernel
def compute_m_estimate(parameters: SceneParameters, matches: float, hits: float) -> float:
    """Return the confidence `hits / matches`, shrunk towards the scene's base rate."""
    prior = _PRIOR_MATCHES * parameters.sample_weight
    return (hits + prior * parameters.base_rate) / (matches + prior)


@kernel
def compute_gain(
    parameters: SceneParameters,
    matches: float,
    hits: float,
    body_cost: float,
    precision_threshold: float,
) -> float:
    """Return the expected hits beyond `precision_threshold`, less the cost of the rule.

    `matches` and `hits` count uncovered products only. The result is in sampled products.
    """
    surplus = (
        matches
        / parameters.sample_weight
        * (compute_m_estimate(parameters, matches, hits) - precision_threshold)
    )
    # A low threshold would admit hundreds of small rules, so it raises the cost of a rule.
    slack = max(1 - precision_threshold, 0)
    return (
        surplus - parameters.cost_factor * body_cost - parameters.rule_cost * slack * np.sqrt(slack)
    )


@kernel
def compute_negative_log_p_value(base_rate: float, matches: float, hits: float) -> float:
    """Return -log of the Chernoff bound on `hits` or more of `matches` at `base_rate`."""
    if hits <= base_rate * matches:
        return 0.0
    misses = matches - hits
    total = hits * np.log(hits / (matches * base_rate))
    return total + (misses * np.log(misses / (matches * (1 - base_rate))) if misses > 0 else 0.0)


@kernel
def is_admissible(parameters: SceneParameters, matches: float, hits: float) -> bool:
    """Return whether the counts meet the thresholds and significantly exceed the base rate."""
    return (
        hits >= max(parameters.min_hits, 1)
        and hits / matches >= parameters.min_confidence
        and compute_negative_log_p_value(parameters.base_rate, matches, hits)
        >= _MIN_NEGATIVE_LOG_P * parameters.sample_weight
    )
