"""The table of products' pairs, on which the exported SQL runs."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulegen.links.apply import PredictedBatch

PAIR_TABLE_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("product_id", "kind", "property", "value")]
    + [("number", pa.float64())]
)


def write_pair_table(
    batches: Iterable[PredictedBatch], vocabulary: pa.Table, file: IO[bytes]
) -> int:
    """Write the pairs, numbers and scenes of `batches` to `file`, and return the row count.

    `vocabulary` has the columns `id`, `kind`, `property` and `value`.
    """
    vocabulary = vocabulary.sort_by("id")
    pair_ids = vocabulary["id"].to_numpy()
    vocabulary_columns = {
        name: vocabulary[name].combine_chunks() for name in ("kind", "property", "value")
    }
    vocabulary_columns = {
        name: pc.if_else(pc.equal(column, ""), None, column)
        for name, column in vocabulary_columns.items()
    }
    row_count = 0
    with pq.ParquetWriter(file, PAIR_TABLE_SCHEMA, compression="zstd") as writer:
        for batch in batches:
            for record_batch in _iter_record_batches(batch, pair_ids, vocabulary_columns):
                writer.write_batch(record_batch)
                row_count += record_batch.num_rows
    return row_count


def _iter_record_batches(
    batch: PredictedBatch, pair_ids: np.ndarray, vocabulary_columns: dict[str, pa.Array]
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `batch` for its pairs, numbers, scenes and removed links.

    `pair_ids` is sorted, and `vocabulary_columns` is aligned with it.
    """
    products = batch.products

    def explode_list_column(list_column: str, **columns: pa.Array | str) -> pa.RecordBatch:
        """Return one row for each element of the products' `list_column`."""
        return build_rows(
            products["id"].take(pc.list_parent_indices(products[list_column])), **columns
        )

    def build_rows(product_ids: pa.Array, **columns: pa.Array | str) -> pa.RecordBatch:
        """Return one row for each of `product_ids`. Scalars repeat, and absent columns are null."""
        values_by_name = {"product_id": product_ids, **columns}
        cells = [
            values_by_name.get(field.name, pa.scalar(None, field.type))
            for field in PAIR_TABLE_SCHEMA
        ]
        arrays = [
            cell if isinstance(cell, pa.Array) else pa.repeat(cell, len(product_ids))
            for cell in cells
        ]
        return pa.record_batch(arrays, PAIR_TABLE_SCHEMA.names).cast(PAIR_TABLE_SCHEMA)

    vocabulary_indices = np.searchsorted(pair_ids, products["pairs"].flatten().to_numpy())
    yield explode_list_column(
        "pairs",
        **{name: column.take(vocabulary_indices) for name, column in vocabulary_columns.items()},
    )
    names, numbers = products["numbers"].flatten().flatten()
    yield explode_list_column("numbers", kind="number", property=names, number=numbers)
    yield explode_list_column("scenes", kind="scene", value=products["scenes"].flatten())
    for links in batch.removed_links.to_batches():
        yield build_rows(links["product_id"], kind="removed", value=links["scene"])
