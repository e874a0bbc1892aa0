"""Estimates precision on new products, with intervals, from the folds' validation results."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, expit, logit, softmax

from rulegen.catalogue.sample import FOLD_COUNT
from rulegen.rules.bitsets import unpack_bitset
from rulegen.selection.encoding import get_body_lengths
from rulegen.selection.fold_data import (
    FoldData,
    count_predicted_links,
    count_rows,
    get_scene_parameters,
)
from rulegen.selection.results import IntervalEstimate

_Z_SCORE = 1.96
_TAIL_PROBABILITY = 0.025
_BATCH_SIZE_FRACTION = 1 / 7
"""The size of the batch that a run's interval predicts, as a fraction of the labelled products."""
_PRIOR_COEFFICIENTS = np.array([0.5, 0, 0])
"""The ridge penalty holds the optimism of a run with few rules near half a standard error."""
_RIDGE_PENALTY = 4
_NEWTON_STEP_COUNT = 20


def compute_wilson_interval(fraction: float, trial_count: float) -> IntervalEstimate:
    """Return `fraction` with its 95% Wilson score interval for `trial_count` trials."""
    fraction, spread = float(np.clip(fraction, 0, 1)), _Z_SCORE**2 / trial_count
    centre = (fraction + spread / 2) / (1 + spread)
    half_width = np.sqrt(spread * fraction * (1 - fraction) + spread**2 / 4) / (1 + spread)
    low, high = np.clip([centre - half_width, centre + half_width], [0, fraction], [fraction, 1])
    return IntervalEstimate(value=fraction, low=low, high=high)


def estimate_rule_set_variance(data: FoldData, predicted: Sequence[np.ndarray]) -> float:
    """Return the variance of the gap in precision between the published set and the folds' sets.

    No fold tests the published set itself, and one wide rule more or less moves a set's precision.
    `predicted` has the links of each fold's set, by scene. All are scored on the same products,
    those of `data`, so that they differ only by their rules.
    """
    counts = [count_predicted_links(data, bits, data.train_mask).sum(axis=0) for bits in predicted]
    precisions = [
        true_positives / link_count for link_count, true_positives in counts if link_count
    ]
    if len(precisions) < 2:
        return 0.0
    return float(np.var(precisions, ddof=1) * (1 + 1 / len(precisions)))


def estimate_learning_curve_variance(train_precision: float, validation_precision: float) -> float:
    """Return the squared change in precision to allow for, from a fold's training set to all data.

    The folds' optimism, `train_precision - validation_precision`, is taken to fall with the square
    root of the training size. The change is too variable to add to the estimate as a correction.
    """
    optimism = max(train_precision - validation_precision, 0)
    return float(optimism * (1 - np.sqrt(1 - 1 / FOLD_COUNT))) ** 2


def estimate_batch_precision(
    precision: float, trial_count: float, rule_set_variance: float
) -> IntervalEstimate:
    """Return `precision` with a 95% prediction interval for a batch of new products.

    The batch's true positives are beta-binomial. The beta distribution is Jeffreys' posterior from
    `trial_count` independent links, widened by `rule_set_variance`. Wilson's interval does not
    serve here: it is for a rate, and leans towards 0.5 further than a batch's precision does.
    """
    precision = float(np.clip(precision, 0, 1))
    batch_size = max(round(trial_count * _BATCH_SIZE_FRACTION), 1)
    mean = (precision * trial_count + 0.5) / (trial_count + 1)
    concentration = 1 / (1 / (trial_count + 1) + rule_set_variance / (mean * (1 - mean)))
    hits = np.arange(batch_size + 1)
    misses = batch_size - hits
    log_masses = betaln(hits + mean * concentration, misses + (1 - mean) * concentration)
    cumulative = np.cumsum(softmax(log_masses - betaln(hits + 1, misses + 1)))
    low, high = np.searchsorted(cumulative, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]) / batch_size
    return IntervalEstimate(value=precision, low=min(low, precision), high=max(high, precision))


def estimate_effective_sample_size(
    data: FoldData, validation_links: np.ndarray, group_indices: np.ndarray
) -> float:
    """Return the number of independent links that has the variance of the validation precision.

    `validation_links` is the (scene_count, word_count) bitset of out-of-fold predictions. The
    links of a product and its duplicates are correlated, so the variance is cluster-robust, with
    `group_indices` giving the cluster of the product at each bit.
    """
    weights = np.repeat(data.pair_index.word_weights, 64)
    predicted, true_positives = (
        np.bincount(
            group_indices, weights * sum(unpack_bitset(row).astype(np.int32) for row in bits)
        )
        for bits in (validation_links, validation_links & data.scene_bits)
    )
    link_count = np.bitwise_count(validation_links).sum()
    precision = (true_positives.sum() + 0.5) / (predicted.sum() + 1)
    variance = np.sum((true_positives - precision * predicted) ** 2) / max(predicted.sum(), 1) ** 2
    trial_count = min(link_count, precision * (1 - precision) / max(variance, 1e-12))
    return max(trial_count, 1)


class OptimismCorrection:
    """Corrects a selected rule's confidence for the winner's curse, by ridge logistic regression.

    On the logit scale the optimism is a multiple of the standard error, so it fades as matches
    grow. The multiple depends on the body length and on the odds ratio to the base rate.
    """

    def __init__(self, folds: Sequence[FoldData], selected_rows: Sequence[np.ndarray]) -> None:
        """Fit on `selected_rows`, the rules that each of `folds` selected."""
        examples = []
        for data, rows in zip(folds, selected_rows, strict=True):
            parameters = get_scene_parameters(data)
            masks = data.train_mask, data.validation_mask
            counts = np.hstack([count_rows(data, rows, mask) for mask in masks])
            counts /= parameters.sample_weight[rows[:, :1]]
            train_matches, train_hits, validation_matches, validation_hits = counts.T
            logits, features = _build_optimism_features(
                train_matches, train_hits, get_body_lengths(rows), parameters.base_rate[rows[:, 0]]
            )
            examples.append((logits, features, validation_matches, validation_hits))
        self.coefficients = _fit_coefficients(*map(np.concatenate, zip(*examples, strict=True)))

    def estimate_confidence(
        self, matches: int, hits: int, body_length: int, base_rate: float
    ) -> IntervalEstimate | None:
        """Return a rule's expected confidence on new products, or None if `matches` is 0."""
        if not matches:
            return None
        logits, features = _build_optimism_features(
            *np.array([[matches], [hits], [body_length], [base_rate]])
        )
        expected = expit(logits - np.maximum(features @ self.coefficients, 0))[0]
        return compute_wilson_interval(min(expected, hits / matches), matches)


def _fit_coefficients(
    train_logits: np.ndarray, features: np.ndarray, matches: np.ndarray, hits: np.ndarray
) -> np.ndarray:
    """Fit the validation `matches` and `hits` by Newton's method with clipped steps."""
    coefficients = _PRIOR_COEFFICIENTS.copy()
    for _ in range(_NEWTON_STEP_COUNT):
        confidence = expit(train_logits - features @ coefficients)
        gradient = features.T @ (hits - matches * confidence)
        gradient += _RIDGE_PENALTY * (coefficients - _PRIOR_COEFFICIENTS)
        hessian = (features.T * matches * confidence * (1 - confidence)) @ features
        hessian += _RIDGE_PENALTY * np.eye(len(coefficients))
        coefficients -= np.clip(np.linalg.solve(hessian, gradient), -0.5, 0.5)
    return coefficients


def _build_optimism_features(
    matches: np.ndarray, hits: np.ndarray, body_lengths: np.ndarray, base_rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits of the rules' training confidence, and (rule_count, 3) features."""
    hits, misses = hits + 0.5, matches - hits + 0.5
    logits, standard_errors = np.log(hits / misses), np.sqrt(1 / hits + 1 / misses)
    intercept, log_odds_ratio = np.ones(len(logits)), logits - logit(base_rates)
    features = np.column_stack([intercept, np.log2(body_lengths), log_odds_ratio / 4])
    return logits, features * standard_errors[:, None]
