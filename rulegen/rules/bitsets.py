"""Sets of products as arrays of 64-bit words: matching is an AND, and counting a popcount.

Product i is bit i % 64 of word i // 64. Shapes call the number of words `word_count`.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from scipy.sparse import csr_array

from rulegen.jit import kernel

NO_PAIR = -1
"""The pair index that pads a body to its fixed width."""


def _define_popcount(_typing_context: Any, _word: Any) -> Any:
    """Return the signature and code generator of an intrinsic for LLVM's `ctpop`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate_code


popcount: Any = intrinsic(_define_popcount)


def pack_columns(matrix: csr_array) -> np.ndarray:
    """Return a (column_count, word_count) array: for each column, the bitset of its rows."""
    row_count, column_count = matrix.shape
    bits = np.zeros((column_count, (row_count + 63) // 64), np.uint64)
    _set_bits(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), bits)
    return bits


def pack_mask(mask: np.ndarray) -> np.ndarray:
    """Return the (word_count,) bitset of the boolean `mask`."""
    return np.packbits(np.pad(mask, (0, -len(mask) % 64)), bitorder="little").view(np.uint64)


def unpack_bitset(bits: np.ndarray) -> np.ndarray:
    """Return `bits` as booleans, with 64 for each word of the last axis."""
    return np.unpackbits(bits.view(np.uint8), axis=-1, bitorder="little").view(bool)


@kernel
def _set_bits(indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray) -> None:
    """Set a bit in `bits` for each entry of the CSR matrix (`indptr`, `indices`)."""
    for row in range(len(indptr) - 1):
        bit = np.uint64(1) << np.uint64(row & 63)
        for column in indices[indptr[row] : indptr[row + 1]]:
            bits[column, row >> 6] |= bit


@kernel
def intersect_body(pair_bits: np.ndarray, body: np.ndarray, matched: np.ndarray) -> None:
    """Write to the bitset `matched` the products that have every pair of `body`.

    `pair_bits` is (pair_count, word_count). `body` holds pair indices and `NO_PAIR`.
    """
    matched[:] = ~np.uint64(0)
    for pair in body:
        if pair != NO_PAIR:
            bits = pair_bits[pair]
            for word in range(len(matched)):
                matched[word] &= bits[word]


@kernel
def match_at_least(
    pair_bits: np.ndarray, pairs: np.ndarray, min_count: int, matched: np.ndarray
) -> None:
    """Write to the bitset `matched` the products that have at least `min_count` of `pairs`.

    `pair_bits` is (pair_count, word_count), and `pairs` holds distinct indices into it.
    """
    # Row k has the products with more than k of the pairs so far.
    levels = np.zeros((min_count, len(matched)), np.uint64)
    for pair in pairs:
        bits = pair_bits[pair]
        for level in range(min_count - 1, 0, -1):
            for word in range(len(matched)):
                levels[level, word] |= levels[level - 1, word] & bits[word]
        for word in range(len(matched)):
            levels[0, word] |= bits[word]
    for word in range(len(matched)):
        matched[word] = levels[min_count - 1, word]


@kernel
def count_intersection(first: np.ndarray, second: np.ndarray) -> int:
    """Return the number of bits that are set in both `first` and `second`."""
    total = 0
    for word in range(len(first)):
        total += popcount(first[word] & second[word])
    return total


@kernel
def find_set_bits(bits: np.ndarray) -> np.ndarray:
    """Return the indices of the set bits of `bits`, in ascending order."""
    indices = np.empty(count_intersection(bits, bits), np.int32)
    index_count = 0
    for word in range(len(bits)):
        remaining = bits[word]
        while remaining:
            lower_bits = remaining - np.uint64(1)
            indices[index_count] = word * 64 + popcount(~remaining & lower_bits)
            index_count += 1
            remaining &= lower_bits
    return indices
