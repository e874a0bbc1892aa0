"""Looks up products and links by their ids."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

type Column = pa.Array | pa.ChunkedArray
NOT_FOUND = -1
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_HASH_RANGE = 2**64


class KeyIndex:
    """Maps keys to their row numbers. It holds 8-byte hashes, since ids could fill the memory."""

    def __init__(self, batches: Iterable[Sequence[Column]]) -> None:
        """Index the rows of `batches`. Each batch holds the columns that make up a key."""
        hashes = np.concatenate([np.zeros(0, np.uint64), *map(_hash_rows, batches)])
        self._rows = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._rows]

    @classmethod
    def from_tuples(cls, keys: Iterable[tuple[str, ...]]) -> KeyIndex:
        columns = [pa.array(column, pa.string()) for column in zip(*keys, strict=True)]
        return cls([columns] if columns else [])

    def find_rows(self, *columns: Column) -> np.ndarray:
        """Return the row number of each key in `columns`, or `NOT_FOUND`."""
        if not len(self._hashes):
            return np.full(len(columns[0]), NOT_FOUND)
        hashes = _hash_rows(columns)
        # Searching in ascending order avoids most cache misses.
        order, positions = np.argsort(hashes), np.empty(len(hashes), np.int64)
        positions[order] = np.searchsorted(self._hashes[:-1], hashes[order])
        return np.where(self._hashes[positions] == hashes, self._rows[positions], NOT_FOUND)

    def __contains__(self, key: tuple[str, ...]) -> bool:
        key_hash = np.uint64(reduce(_combine_hashes, map(hash, key)) % _HASH_RANGE)
        position = self._hashes.searchsorted(key_hash)
        return bool(position < len(self._hashes) and self._hashes[position] == key_hash)

    def contains(self, *columns: Column) -> np.ndarray:
        return self.find_rows(*columns) != NOT_FOUND


def list_links(products: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
    """Return the product id and the scene key of each link of `products`."""
    scenes = products["scenes"]
    return products["id"].take(scenes.value_parent_indices()), scenes.flatten()


def _hash_rows(columns: Sequence[Column]) -> np.ndarray:
    return reduce(_combine_hashes, map(_hash_column, columns))


def _hash_column(column: Column) -> np.ndarray:
    """Return the unsigned hash of each value of `column`, computed once for each distinct value."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    encoded = array.dictionary_encode(null_encoding="encode")
    # Python's hash differs between processes, so an index is never stored or sent.
    hashes = np.fromiter(map(hash, encoded.dictionary.to_pylist()), np.int64)
    return hashes.view(np.uint64)[encoded.indices.to_numpy()]


def _combine_hashes(left: Any, right: Any) -> Any:
    """Combine two integers or arrays. The result is meant modulo `_HASH_RANGE`."""
    return left * _HASH_MULTIPLIER + right
