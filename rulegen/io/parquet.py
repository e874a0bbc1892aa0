"""Reads a directory of Parquet files without a Spark session."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath


def read_parquet_batches(
    directory: UPath | Path, columns: Sequence[str] | None = None, batch_size: int = 16_384
) -> Iterator[pa.RecordBatch]:
    """Yield `columns` of the files in `directory`, sorted by name, in batches of `batch_size`."""
    for path in sorted(UPath(directory).glob("*.parquet"), key=str):
        with path.open("rb") as file:
            yield from pq.ParquetFile(file).iter_batches(batch_size, columns=columns)
