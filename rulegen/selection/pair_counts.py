"""Counts the matches and hits of every pair within a set of products."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rulegen.jit import kernel
from rulegen.rules.bitsets import pack_columns, popcount
from rulegen.rules.pair import Pair

ANY_PROPERTY: Any = np.int32(-2)
"""It has the type of `pair_properties`, so that `count_pairs` is compiled once."""
NO_PROPERTY = -1
"""The property index of a pair that cannot be in a value set."""

_WORDS_PER_ENTRY = 2
"""The number of bitset words that can be counted in the time of one entry of an index list."""


class PairIndex(NamedTuple):
    """The sample's products by pair, as bitsets, and its pairs by product, as index lists."""

    pair_bits: np.ndarray
    """(pair_count, word_count)"""
    word_weights: np.ndarray
    """(word_count,): the sample weight of the products in each word."""
    indptr: np.ndarray
    indices: np.ndarray
    """With `indptr`, the CSR matrix of products by learnable pairs."""
    pair_properties: np.ndarray
    """(pair_count,): an index that the pairs which can form a set share, or `NO_PROPERTY`."""
    property_count: int


def get_property_indices(pairs: Sequence[Pair]) -> np.ndarray:
    """Return `PairIndex.pair_properties` for `pairs`."""
    indices: dict[tuple[str, str], int] = {}
    return np.array(
        [
            indices.setdefault((pair.kind, pair.property), len(indices))
            if pair.kind in ("value", "word")
            else NO_PROPERTY
            for pair in pairs
        ],
        np.int32,
    )


def build_pair_index(
    pair_matrix: csr_array, weights: np.ndarray, pair_properties: np.ndarray, learnable_count: int
) -> PairIndex:
    """Index `pair_matrix`, whose first `learnable_count` pairs may be added to a body.

    `weights` is by row, and constant within each run of 64 rows except for empty rows at its end.
    """
    learnable = pair_matrix[:, :learnable_count]
    return PairIndex(
        pair_bits=pack_columns(pair_matrix),
        word_weights=weights[::64].copy(),
        indptr=learnable.indptr.astype(np.int64),
        indices=learnable.indices.astype(np.int32),
        pair_properties=pair_properties,
        property_count=int(pair_properties.max(initial=0)) + 1,
    )


@kernel
def count_pairs(
    index: PairIndex, products: np.ndarray, linked: np.ndarray, property_index: int, min_hits: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs of `property_index` with `min_hits` in `products`, their matches and hits.

    Hits are counted from the index lists of the `linked` products. Misses are counted from index
    lists or from bitsets, whichever is faster. Counts are weighted.
    """
    pair_count, word_count = len(index.pair_bits), len(products)
    counts = np.zeros((3, pair_count), np.int32)
    pairs, matches, hits = counts[0], counts[1], counts[2]
    hit_mask, miss_mask = np.empty(word_count, np.uint64), np.empty(word_count, np.uint64)
    miss_count = 0
    for word in range(word_count):
        hit_mask[word] = products[word] & linked[word]
        miss_mask[word] = products[word] & ~linked[word]
        miss_count += popcount(miss_mask[word])
    add_pair_counts(index, hit_mask, hits)
    candidate_count, is_any = 0, property_index == ANY_PROPERTY
    for pair in range(pair_count):
        if hits[pair] >= min_hits and (is_any or index.pair_properties[pair] == property_index):
            pairs[candidate_count] = pair
            candidate_count += 1
    entry_count = miss_count * len(index.indices) / (len(index.indptr) - 1)
    uses_lists = min_hits == 0 or entry_count * _WORDS_PER_ENTRY < candidate_count * word_count
    if uses_lists:
        add_pair_counts(index, miss_mask, matches)
    # Compacts the counts in place: `pair` is never below `result_count`.
    result_count = 0
    for item in range(candidate_count):
        pair = pairs[item]
        misses = matches[pair]
        if not uses_lists:
            bits = index.pair_bits[pair]
            for word in range(word_count):
                misses += index.word_weights[word] * popcount(bits[word] & miss_mask[word])
        if misses + hits[pair] > 0:
            pairs[result_count], matches[result_count] = pair, misses + hits[pair]
            hits[result_count] = hits[pair]
            result_count += 1
    return pairs[:result_count], matches[:result_count], hits[:result_count]


@kernel
def add_pair_counts(index: PairIndex, products: np.ndarray, totals: np.ndarray) -> None:
    """Add to the (pair_count,) `totals` the weighted counts of pairs in the bitset `products`."""
    indptr, pairs = index.indptr, index.indices
    for word in range(len(products)):
        remaining, weight = products[word], index.word_weights[word]
        while remaining:
            lower_bits = remaining - np.uint64(1)
            product = word * 64 + popcount(~remaining & lower_bits)
            remaining &= lower_bits
            # Unsigned indices spare numba's check for negative ones.
            for entry in range(np.uint64(indptr[product]), np.uint64(indptr[product + 1])):
                totals[np.uint32(pairs[entry])] += weight
