"""A bounded sample of a run's prepared products, decoded to property values."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from rulegen.catalogue.schema import strip_unit
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.products import PRODUCT_SCHEMA

MAX_PRODUCT_COUNT = 5_000
MAX_PAIR_COUNT = 300_000
_PRODUCT_COLUMNS = ["id", "title", "scenes", "pairs", "numbers"]
_TEXT_COLUMNS = ["id", "kind", "property", "value", "shown_value"]


@dataclass(frozen=True)
class DataProfile:
    """The products whose ids have the lowest hashes, so consecutive runs sample the same ones."""

    rows: pd.DataFrame
    """`id`, `kind`, `property`, `value`, `shown_value` and `number`. The kinds are those of pairs,
    `product` (its value is the title), `scene` and `number` (its value is the unit)."""

    @cached_property
    def product_ids(self) -> pd.Index:
        return pd.Index(self.get_rows("product")["id"])

    @cached_property
    def _row_indices(self) -> dict:
        return self.rows.groupby(["kind", "property"]).indices

    def get_rows(self, kind: str, name: str = "") -> pd.DataFrame:
        """Return the rows of `kind` for the normalised property `name`."""
        return self.rows.iloc[self._row_indices.get((kind, name), [])]

    def select_products(self, product_ids: pd.Index) -> Self:
        """Return the profile of only the products in `product_ids`."""
        is_selected = pc.is_in(pa.array(self.rows["id"]), pa.array(product_ids, pa.large_string()))
        return type(self)(self.rows[np.asarray(is_selected)])

    def to_bytes(self) -> bytes:
        return self.rows.to_parquet(index=False, compression="zstd")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(pd.read_parquet(io.BytesIO(content)))


def build_data_profile(
    products_directory: UPath, vocabulary_directory: UPath, summary: CatalogueSummary
) -> DataProfile:
    """Sample the products of a run. The three arguments are its artifacts."""
    products = _sample_products(products_directory)

    def flatten_column(name: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        lists = products[name]
        return products["id"].take(pc.list_parent_indices(lists)), pc.list_flatten(lists)

    titles = pd.DataFrame(
        {"id": products["id"], "kind": "product", "value": products["title"].to_pandas()}
    )
    product_ids, scene_keys = flatten_column("scenes")
    scenes = pa.table({"id": product_ids, "value": scene_keys}).to_pandas().assign(kind="scene")
    scenes["shown_value"] = scenes["value"].map({item.key: item.shown for item in summary.scenes})

    product_ids, quantities = flatten_column("numbers")
    numbers = pa.table({"id": product_ids, "number": pc.struct_field(quantities, "value")})
    names_with_unit = pc.struct_field(quantities, "property").to_pandas()
    property_keys = {entry.key for entry in summary.properties}
    names = {
        text: text if text in property_keys else strip_unit(text)
        for text in names_with_unit.unique()
    }
    units = {text: text.removeprefix(name)[2:-1] for text, name in names.items()}
    number_rows = numbers.to_pandas().assign(
        kind="number", property=names_with_unit.map(names), value=names_with_unit.map(units)
    )

    pairs = _decode_pairs(*flatten_column("pairs"), vocabulary_directory)
    rows = pd.concat([titles, scenes, number_rows, pairs], ignore_index=True)
    rows[_TEXT_COLUMNS] = rows[_TEXT_COLUMNS].astype("str").fillna("")
    return DataProfile(rows)


def _sample_products(directory: UPath) -> pa.Table:
    """Return the products in `directory` with the lowest id hashes, within both size limits."""
    schema = pa.schema([PRODUCT_SCHEMA.field(name) for name in _PRODUCT_COLUMNS])
    products, hashes = schema.empty_table(), np.zeros(0, np.uint64)
    max_hash = np.iinfo(np.uint64).max
    for batch in read_parquet_batches(directory, _PRODUCT_COLUMNS):
        ids = batch["id"].to_numpy(zero_copy_only=False)
        batch_hashes = pd.util.hash_array(ids, categorize=False)
        is_candidate = batch_hashes <= max_hash
        candidates = pa.table(batch.filter(is_candidate)).cast(schema)
        products = pa.concat_tables([products, candidates])
        hashes = np.concatenate([hashes, batch_hashes[is_candidate]])
        order = np.argsort(hashes)
        pair_counts = pc.list_value_length(products["pairs"]).fill_null(0).to_numpy()[order]
        kept_count = min(MAX_PRODUCT_COUNT, int((pair_counts.cumsum() <= MAX_PAIR_COUNT).sum()))
        if kept_count < len(order):
            max_hash = int(hashes[order[kept_count]]) - 1
        products, hashes = products.take(order[:kept_count]), hashes[order[:kept_count]]
    return products


def _decode_pairs(
    product_ids: pa.ChunkedArray, pair_ids: pa.ChunkedArray, vocabulary_directory: UPath
) -> pd.DataFrame:
    """Return a row for each of `pair_ids`, whose product is at the same index in `product_ids`."""
    distinct_ids = pc.unique(pair_ids)
    batches = [
        batch.filter(pc.is_in(batch["id"], distinct_ids))
        for batch in read_parquet_batches(vocabulary_directory, _TEXT_COLUMNS)
    ]
    if not batches:
        return pd.DataFrame(columns=_TEXT_COLUMNS)
    vocabulary = pa.Table.from_batches(batches)
    rows = vocabulary.take(pc.index_in(pair_ids, vocabulary["id"].combine_chunks()))
    return rows.set_column(0, "id", product_ids).to_pandas()
