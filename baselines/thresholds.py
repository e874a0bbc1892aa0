"""Finds the score threshold at which predicted links reach a target precision."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rulegen.benchmark.scoring import NO_SCORE


class ScoredLinks(NamedTuple):
    """Parallel arrays, with one element for each (product, scene) that has a score."""

    scores: np.ndarray
    weights: np.ndarray
    labels: np.ndarray


class ThresholdChoice(NamedTuple):
    threshold: float
    true_positives: float


def collect_scored_links(
    scores: np.ndarray, labels: np.ndarray, product_weights: np.ndarray
) -> ScoredLinks:
    """Return the scored cells of `scores` and `labels`, both (product count, scene count)."""
    products, scenes = np.nonzero(scores > NO_SCORE)
    return ScoredLinks(
        scores[products, scenes], product_weights[products], labels[products, scenes]
    )


def concatenate_scored_links(parts: Iterable[ScoredLinks]) -> ScoredLinks:
    return ScoredLinks(*map(np.concatenate, zip(*parts, strict=True)))


def find_best_threshold(links: ScoredLinks, target_precision: float) -> ThresholdChoice:
    """Return the threshold that maximises the weighted true positives at `target_precision`.

    The threshold is infinite if none reaches `target_precision`.
    """
    negated_scores, ranks = np.unique(-links.scores, return_inverse=True)
    predicted = np.bincount(ranks, links.weights).cumsum()
    true_positives = np.bincount(ranks, links.weights * links.labels).cumsum()
    feasible = np.where(true_positives >= target_precision * predicted, true_positives, 0)
    if not feasible.any():
        return ThresholdChoice(np.inf, 0)
    return ThresholdChoice(float(-negated_scores[feasible.argmax()]), feasible.max())
