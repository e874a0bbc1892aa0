"""Reads a run's vocabulary: every pair of the catalogue, with its display form and counts."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.pair import Pair

VOCABULARY_COLUMNS = (
    "id",
    "kind",
    "property",
    "value",
    "shown_property",
    "shown_value",
    "products",
    "labelled",
)


class VocabularyEntry(NamedTuple):
    """A pair, and the numbers of products and of labelled products that have it."""

    pair: Pair
    product_count: int
    labelled_count: int


def read_vocabulary(
    directory: UPath | Path, ids: Iterable[int] | None = None, min_products: int = 1
) -> dict[int, VocabularyEntry]:
    """Return the entries of the vocabulary in `directory`, by `Pair.id`.

    Only pairs that are among `ids`, unless that is None, and that at least `min_products` products
    have are loaded. Either filter bounds the memory use.
    """
    requested_ids = None if ids is None else pa.array(ids, pa.int64())
    entries = {}
    for batch in read_parquet_batches(directory, VOCABULARY_COLUMNS):
        batch = batch.filter(pc.greater_equal(batch["products"], min_products))
        if requested_ids is not None:
            batch = batch.filter(pc.is_in(batch["id"], requested_ids))
        rows = zip(*(batch[name].to_pylist() for name in VOCABULARY_COLUMNS), strict=True)
        for pair_id, kind, name, value, *display_texts, product_count, labelled_count in rows:
            pair = Pair(kind, name, value, None, None, *display_texts)
            entries[pair_id] = VocabularyEntry(pair, product_count, labelled_count)
    return entries
