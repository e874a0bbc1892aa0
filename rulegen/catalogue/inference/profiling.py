"""Profiles a bounded sample of a catalogue's cells, from which its schema is inferred."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from rulegen.catalogue.features import CellItem, parse_cell_items
from rulegen.catalogue.raw_rows import ID_HASH_RANGE
from rulegen.catalogue.schema import PropertySchema
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.text.normalisation import clean_text, normalise_text

PROFILE_SIZE = 20_000


@dataclass(frozen=True)
class ColumnProfile:
    """The sampled cells of one property, dictionary-encoded and deduplicated per product."""

    display_name: str
    row_indices: np.ndarray
    """(cell_count,): the product of each cell."""
    text_indices: np.ndarray
    """(cell_count,): the index of each cell in `texts`."""
    texts: list[str]

    @cached_property
    def cell_counts(self) -> Counter[str]:
        """The number of products with each of `texts`, in the order of `texts`."""
        return Counter(dict(zip(self.texts, np.bincount(self.text_indices).tolist(), strict=True)))

    @cached_property
    def cell_counts_per_product(self) -> np.ndarray:
        """The number of cells of each product that has the property."""
        return np.unique(self.row_indices, return_counts=True)[1]


@dataclass(frozen=True)
class ParsedColumn:
    """A column whose cells are parsed into items with `schema` and the mark `decimal`."""

    raw_column: ColumnProfile
    schema: PropertySchema
    decimal: str

    @cached_property
    def item_counts(self) -> Counter[CellItem]:
        """The number of occurrences of each item, in each of its spellings."""
        counts: Counter[CellItem] = Counter()
        cell_counts = self.raw_column.cell_counts.values()
        for items, count in zip(self._items_by_text, cell_counts, strict=True):
            for item in items:
                counts[item] += count
        return counts

    @cached_property
    def value_counts(self) -> Counter[str]:
        """The number of occurrences of each normalised value."""
        counts: Counter[str] = Counter()
        for item, count in self.item_counts.items():
            counts[item.value] += count
        return counts

    def group_values_by_product(self) -> dict[int, frozenset[str]]:
        """Return the normalised values of each product that has any, by row index."""
        values_by_row: dict[int, set[str]] = defaultdict(set)
        values_by_text = [{item.value for item in items} for items in self._items_by_text]
        for row_index, text_index in zip(
            self.raw_column.row_indices.tolist(), self.raw_column.text_indices.tolist(), strict=True
        ):
            if values_by_text[text_index]:
                values_by_row[row_index] |= values_by_text[text_index]
        return {row_index: frozenset(values) for row_index, values in values_by_row.items()}

    @cached_property
    def _items_by_text(self) -> list[list[CellItem]]:
        return [parse_cell_items(text, self.schema, self.decimal) for text in self.raw_column.texts]


@dataclass(frozen=True)
class CatalogueProfile:
    """The columns of a sample of the file that is being read."""

    product_count: int
    """The size of the sample."""
    columns: dict[str, ColumnProfile]
    """By normalised name."""


def check_property_count(property_count: int, source_name: str) -> None:
    """Raise CatalogueError if `property_count` exceeds `MAX_COLUMN_COUNT`."""
    if property_count > limits.MAX_COLUMN_COUNT:
        raise CatalogueError(
            f"{source_name} has more than {limits.MAX_COLUMN_COUNT:,} properties, which is the "
            "limit. Check that no values are used as property names."
        )


def sample_cell_lists(raw_rows: DataFrame, product_count: int) -> pa.ListArray:
    """Return the cells of about `PROFILE_SIZE` of the `product_count` products in `raw_rows`.

    Products are sampled by the hash of their id, so the sample is independent of the row order.
    """
    if product_count > PROFILE_SIZE:
        raw_rows = raw_rows.where(raw_rows["key"] < ID_HASH_RANGE * PROFILE_SIZE // product_count)
    return raw_rows.select("cells").toArrow()["cells"].combine_chunks()


def profile_cell_lists(cell_lists: pa.ListArray, source_name: str) -> CatalogueProfile:
    """Return the profile of `cell_lists`, the cells of each sampled product of `source_name`."""
    row_indices, cells = pc.list_parent_indices(cell_lists).to_numpy(), cell_lists.flatten()
    raw_names = cells.field("property").dictionary_encode()
    values = cells.field("value").dictionary_encode()
    spellings = raw_names.dictionary.to_pylist()
    names = pa.array(map(normalise_text, spellings), pa.string()).dictionary_encode()
    check_property_count(len(names.dictionary), source_name)
    display_names = {
        normalise_text(spelling): clean_text(spelling)
        for spelling in sorted(spellings, reverse=True)
    }

    column_indices = names.indices.to_numpy()[raw_names.indices.to_numpy()]
    order = np.argsort(column_indices, kind="stable")
    offsets = np.searchsorted(column_indices[order], np.arange(len(display_names) + 1))
    # A cell's code holds its row index in the high 32 bits, and its value's index in the low 32.
    cell_codes = (row_indices.astype(np.int64) << 32 | values.indices.to_numpy())[order]
    columns = {}
    for index, name in enumerate(names.dictionary.to_pylist()):
        codes = np.sort(cell_codes[offsets[index] : offsets[index + 1]])
        codes = codes[np.diff(codes, prepend=-1) > 0]
        value_indices, text_indices = np.unique(codes & 0xFFFFFFFF, return_inverse=True)
        texts = values.dictionary.take(value_indices).to_pylist()
        columns[name] = ColumnProfile(display_names[name], codes >> 32, text_indices, texts)
    return CatalogueProfile(len(cell_lists), dict(sorted(columns.items())))
