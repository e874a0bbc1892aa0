"""Operations on Spark data frames that work on both the embedded engine and Apache Spark."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from upath import UPath

from rulegen.io.spark import is_spark_connect, to_spark_path

RecordBatches = Iterable[pa.RecordBatch]


def get_sql_functions(frame: DataFrame) -> Any:
    """Return the `functions` module for the engine of `frame`.

    `pyspark.sql.functions` dispatches to only one engine per process.
    """
    return import_module(
        "pyspark.sql.connect.functions" if is_spark_connect(frame) else "pyspark.sql.functions"
    )


def map_batches(
    frame: DataFrame,
    function: Callable[[RecordBatches], Iterator[pa.RecordBatch]],
    schema: pa.Schema,
) -> DataFrame:
    """Return a frame of `schema`, made by applying `function` to the Arrow batches of `frame`."""
    return frame.mapInArrow(function, from_arrow_schema(schema))


def materialise_frame(frame: DataFrame, directory: UPath) -> DataFrame:
    """Append `frame` to the Parquet files in `directory`, and return a frame that reads them.

    This replaces `DataFrame.cache`, which only one of the two engines supports.
    """
    # Without the trailing slash, an engine may treat the directory as a file.
    path = to_spark_path(directory, frame.sparkSession) + "/"
    frame.write.mode("append").option("compression", "snappy").parquet(path)
    return frame.sparkSession.read.schema(frame.schema).parquet(path)


@contextmanager
def create_scratch_directory(parent: UPath | None = None) -> Iterator[UPath]:
    """Yield a unique directory path in `parent` or the temporary directory; remove it on exit."""
    directory = parent / uuid.uuid4().hex if parent else UPath(tempfile.mkdtemp(prefix="rulegen-"))
    try:
        yield directory
    finally:
        remove_directory(directory)


def remove_directory(directory: UPath) -> None:
    """Remove `directory` recursively, if it exists."""
    if directory.exists():
        directory.fs.rm(directory.path, recursive=True)
