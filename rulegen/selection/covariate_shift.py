"""Detects covariate shift between a body's labelled and unlabelled matches.

A leave-one-out domain classifier scores each match by how much more often its pairs occur among the
labelled matches than among the unlabelled. If a fraction s of the unlabelled matches is separable
and the rest is not, the classifier's AUC is (1 + s) / 2, so s = 2 * AUC - 1.
"""

import numpy as np

from rulegen.jit import inner_kernel, kernel
from rulegen.rules.bitsets import find_set_bits
from rulegen.selection.fold_data import FoldData, count_rows, match_rows, restrict_to_matches
from rulegen.selection.pair_counts import PairIndex

_MAX_COMPARED_PRODUCTS = 64
_MAX_SHIFTED_FRACTION = 0.5
_MIN_Z_SCORE = 2.33
"""Of the Mann-Whitney test, so that a few odd matches do not hold a rule back by chance."""

ProductPairLists = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The CSR `indptr` and `indices` of a products-by-pairs matrix, and the rows to compare."""


def find_shifted_rows(data: FoldData, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `rows` most of whose new links are unlike their labelled matches.

    A rule's new links are its unlabelled matches, and its labelled matches that lack the scene.
    """
    is_shifted = np.zeros(len(rows), bool)
    if not data.unlabelled_index.pair_bits.size:
        return is_shifted
    matches, hits = count_rows(data, rows, data.train_mask).T
    sampled_counts = np.bitwise_count(match_unlabelled(data, rows)).sum(axis=1)
    unlabelled_counts = sampled_counts * data.unlabelled_weight
    max_shifted_counts = _MAX_SHIFTED_FRACTION * (unlabelled_counts + matches - hits)
    tested = np.flatnonzero(unlabelled_counts > max_shifted_counts)
    fractions, standard_errors = estimate_shift(data, rows[tested]).T
    min_shifted_counts = (fractions - standard_errors) * unlabelled_counts[tested]
    is_significant = fractions > _MIN_Z_SCORE * standard_errors
    is_shifted[tested] = is_significant & (min_shifted_counts > max_shifted_counts[tested])
    return is_shifted


def estimate_shift(data: FoldData, rows: np.ndarray) -> np.ndarray:
    """Return (rule_count, 2): the shifted fraction of unlabelled matches, and its error."""
    labelled = match_rows(data, rows) & data.train_mask & data.labelled_mask
    estimates = [
        _compare_domains(
            data.pair_index, source, data.unlabelled_index, target, data.shift_pair_mask
        )
        for source, target in zip(labelled, match_unlabelled(data, rows), strict=True)
    ]
    return np.array(estimates).reshape(-1, 2)


def match_unlabelled(data: FoldData, rows: np.ndarray) -> np.ndarray:
    """Return for each of `rows` the bitset of the unlabelled products that it matches."""
    pair_bits = data.unlabelled_index.pair_bits
    matched = np.full((len(rows), pair_bits.shape[1]), ~np.uint64(0))
    restrict_to_matches(pair_bits, np.ascontiguousarray(rows), matched)
    return matched


@kernel
def _compare_domains(
    source_index: PairIndex,
    source_mask: np.ndarray,
    target_index: PairIndex,
    target_mask: np.ndarray,
    pair_mask: np.ndarray,
) -> tuple[float, float]:
    """Return 2 * AUC - 1 for the bitsets `source_mask` and `target_mask`, and its error."""
    labelled, unlabelled = _subsample_evenly(source_mask), _subsample_evenly(target_mask)
    if min(len(labelled), len(unlabelled)) < 2:
        return 0.0, 1.0
    source = source_index.indptr, source_index.indices, labelled
    target = target_index.indptr, target_index.indices, unlabelled
    source_rates = _compute_pair_frequencies(source, len(pair_mask))
    target_rates = _compute_pair_frequencies(target, len(pair_mask))
    target_scores = _score_domain(target, target_rates, source_rates, pair_mask)
    # Concordant minus discordant comparisons. The tolerance turns floating-point noise into ties.
    concordance = 0
    for source_score in _score_domain(source, source_rates, target_rates, pair_mask):
        for target_score in target_scores:
            difference = source_score + target_score
            concordance += int(difference > 1e-6) - int(difference < -1e-6)
    comparison_count = len(labelled) * len(unlabelled)
    fraction = max(0.0, concordance / comparison_count)
    null_variance = (len(labelled) + len(unlabelled) + 1) / (3 * comparison_count)
    return fraction, np.sqrt(null_variance)


@inner_kernel
def _subsample_evenly(product_mask: np.ndarray) -> np.ndarray:
    products = find_set_bits(product_mask)
    return products[:: len(products) // _MAX_COMPARED_PRODUCTS + 1].copy()


@inner_kernel
def _compute_pair_frequencies(domain: ProductPairLists, pair_count: int) -> np.ndarray:
    """Return the (pair_count,) fractions of the products of `domain` that have each pair."""
    indptr, pairs, products = domain
    frequencies = np.zeros(pair_count)
    for product in products:
        for index in range(indptr[product], indptr[product + 1]):
            frequencies[pairs[index]] += 1 / len(products)
    return frequencies


@inner_kernel
def _score_domain(
    domain: ProductPairLists,
    frequencies: np.ndarray,
    other_frequencies: np.ndarray,
    pair_mask: np.ndarray,
) -> np.ndarray:
    """Return how much more each product resembles the rest of `domain` than the other domain."""
    indptr, pairs, products = domain
    scores = np.zeros(len(products))
    for row, product in enumerate(products):
        for index in range(indptr[product], indptr[product + 1]):
            pair = pairs[index]
            leave_one_out = (frequencies[pair] * len(products) - 1) / (len(products) - 1)
            scores[row] += pair_mask[pair] * (leave_one_out - other_frequencies[pair])
        scores[row] /= np.sqrt(max(indptr[product + 1] - indptr[product], 1))
    return scores
