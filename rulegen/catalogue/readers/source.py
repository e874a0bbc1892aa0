"""Reads any catalogue source into a Spark frame of raw rows.

Spark's workers read directories, Spark tables and Spark frames. The driver reads single files and
pandas frames.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from upath import UPath

from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import (
    ID_HASH_RANGE,
    RAW_ROW_SCHEMA,
    RawRow,
    RawRowError,
    RowRole,
    to_raw_batches,
)
from rulegen.catalogue.readers.arrow import convert_arrow_batches
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.jsonl import parse_json_lines
from rulegen.catalogue.readers.jsonl_blocks import JsonLinesReader
from rulegen.catalogue.readers.links import read_link_batches
from rulegen.catalogue.readers.records import read_export_batches
from rulegen.catalogue.readers.tables import RecordTable, read_table_rows, skip_extra_header_rows
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError
from rulegen.io.dataframes import RecordBatches, map_batches, materialise_frame
from rulegen.io.files import open_input_file, parse_input_path
from rulegen.io.multipart import list_data_files, open_export_files, select_table_files
from rulegen.io.spark import to_spark_path
from rulegen.io.tables import deduplicate_column_names
from rulegen.text.formatting import format_name_list

type ReaderSource = str | Path | UPath | pd.DataFrame | DataFrame
type _BatchConverter = Callable[[RecordBatches, LayoutDetector], RecordBatches]

_JSON_SUFFIXES = {".jsonl", ".json", ".ndjson"}
_TABLE_PREFIX = "table:"
_BATCHES_PER_FILE = 8
_LOW_KEY_LIMIT = ID_HASH_RANGE // 16
_PANDAS_CHUNK_SIZE = 10_000
_PANDAS_FIRST_CHUNK_SIZE = 100


def get_source_name(source: ReaderSource) -> str:
    """Return the name of `source` for messages. Raise `CatalogueError` for an unsupported type."""
    if isinstance(source, pd.DataFrame | DataFrame):
        return "the data frame"
    if not isinstance(source, str | Path | UPath):
        raise CatalogueError(
            "A catalogue is a path, a URL, table:NAME, or a pandas or Spark data frame, not "
            f"{type(source).__name__}. pandas.DataFrame(products) makes a frame of a list."
        )
    return redact_secrets(str(source))


def read_raw_rows(
    spark: SparkSession,
    source: ReaderSource,
    settings: CatalogueSettings,
    context: ReadContext,
    output_directory: UPath,
) -> DataFrame:
    """Return `source` and `settings.links` as one frame of `RAW_ROW_SCHEMA`.

    The rows are materialised in the new `output_directory`, so that `source` is read only once.
    """
    output_directory.mkdir(parents=True)
    if isinstance(source, pd.DataFrame):
        batches = _read_pandas_batches(source, settings, context)
        _write_batches(batches, output_directory / "frame", context.source_name)
    elif (
        isinstance(source, DataFrame)
        or str(source).startswith(_TABLE_PREFIX)
        or _is_spark_directory(parse_input_path(source))
    ):
        try:
            materialise_frame(_read_distributed_rows(spark, source, context), output_directory)
        except PySparkException as error:
            cause = _describe_spark_error(error)
            raise CatalogueError(f"Spark cannot read {context.source_name}: {cause}") from error
    else:
        with open_export_files(source) as (files, ignored_names):
            _warn_of_ignored_files(ignored_names, context)
            batches = read_export_batches(files, settings, context)
            _write_batches(batches, output_directory / "file", context.source_name)
    if settings.links:
        batches = read_link_batches(settings, context)
        _write_batches(batches, output_directory / "links", get_source_name(settings.links))
    reader = spark.read.schema(from_arrow_schema(RAW_ROW_SCHEMA))
    return reader.parquet(to_spark_path(output_directory, spark) + "/")


def validate_json_lines(directory: str, layout_detector: LayoutDetector) -> None:
    """Raise `CatalogueError` for the first invalid line of the JSON Lines files in `directory`.

    Spark's workers have no file names or line numbers, so the driver parses the files again.
    """
    for path in filter(_is_json_file, list_data_files(parse_input_path(directory))):
        with open_input_file(path) as file:
            for _ in parse_json_lines(file.name, file.iter_lines("utf-8"), layout_detector):
                pass


def _read_distributed_rows(spark: SparkSession, source: Any, context: ReadContext) -> DataFrame:
    """Return the raw rows of `source`: a Spark frame, `table:NAME` or a directory."""
    if isinstance(source, DataFrame):
        context.format_description = "Spark frame"
        return _read_frame_rows(source, context)
    if str(source).startswith(_TABLE_PREFIX):
        context.format_description = "Spark table"
        return _read_frame_rows(spark.table(str(source).removeprefix(_TABLE_PREFIX)), context)
    return _read_directory_rows(spark, parse_input_path(source), context)


def _read_frame_rows(frame: DataFrame, context: ReadContext) -> DataFrame:
    """Return the raw rows of `frame`, after validating its columns on the driver."""
    context.columns = frame.columns
    try:
        context.layout_detector.detect_layout(frame.columns)
    except CatalogueError as error:
        raise CatalogueError(f"{context.source_name}: {error}") from None
    return map_batches(
        frame, _build_worker_function(convert_arrow_batches, context), RAW_ROW_SCHEMA
    )


def _read_directory_rows(spark: SparkSession, directory: UPath, context: ReadContext) -> DataFrame:
    """Return the raw rows of `directory`, which must hold either Parquet or JSON Lines files."""
    paths = list_data_files(directory)
    json_paths = [path for path in paths if _is_json_file(path)]
    parquet_paths = [path for path in paths if path.suffix == ".parquet"]
    if bool(json_paths) == bool(parquet_paths):
        contents = format_name_list([path.name for path in paths]) if paths else "no files"
        raise CatalogueError(
            f"{context.source_name} holds {contents}. A directory must hold either JSON Lines or "
            "Parquet files, or tables with one header. Pass a file of another format by its path."
        )
    ignored_paths = set(paths) - set(json_paths or parquet_paths)
    _warn_of_ignored_files(sorted(path.name for path in ignored_paths), context)
    if json_paths:
        return _read_json_lines_rows(spark, json_paths, context)
    context.format_description = "directory of Parquet"
    reader = spark.read.option("mergeSchema", "true").option("pathGlobFilter", "*.parquet")
    return _read_frame_rows(reader.parquet(to_spark_path(directory, spark) + "/"), context)


def _read_json_lines_rows(
    spark: SparkSession, paths: list[UPath], context: ReadContext
) -> DataFrame:
    """Return the raw rows of the JSON Lines files at `paths`."""
    context.format_description = "directory of JSON Lines"
    context.is_json_lines_directory = True
    # The embedded engine supports only one compression format in each read.
    frames = [
        spark.read.text([to_spark_path(path, spark) for path in paths if path.suffix == suffix])
        for suffix in sorted({path.suffix for path in paths})
    ]
    lines = reduce(lambda left, right: left.unionAll(right), frames)
    worker_function = _build_worker_function(_parse_line_batches, context)
    # Parse the first product on the driver, so that `context` has a detected layout.
    with open_input_file(paths[0]) as file:
        rows = parse_json_lines(file.name, file.iter_lines("utf-8"), context.layout_detector)
        next((row for row in rows if row.id), None)
    return map_batches(lines, worker_function, RAW_ROW_SCHEMA)


def _is_spark_directory(path: UPath) -> bool:
    """Return whether `path` is a directory, other than one of tables that the driver reads."""
    if not path.is_dir():
        return False
    paths = list_data_files(path)
    has_spark_files = any(_is_json_file(path) or path.suffix == ".parquet" for path in paths)
    return has_spark_files or not select_table_files([path.name for path in paths])


def _warn_of_ignored_files(names: list[str], context: ReadContext) -> None:
    if names:
        context.warnings.append(f"These files were not read: {format_name_list(names)}.")


def _is_json_file(path: UPath) -> bool:
    return not _JSON_SUFFIXES.isdisjoint(path.suffixes)


def _build_worker_function(
    convert_batches: _BatchConverter, context: ReadContext
) -> Callable[[RecordBatches], Iterator[pa.RecordBatch]]:
    """Return `convert_batches` for a Spark worker, with a new copy of the detector of `context`."""
    detector = context.layout_detector
    worker_detector = LayoutDetector(
        detector.id_column,
        detector.title_column,
        detector.requires_named_columns,
        is_id_column_from_run=detector.is_id_column_from_run,
        is_released=detector.is_released,
    )
    return partial(_convert_capturing_errors, convert_batches, context.source_name, worker_detector)


def _convert_capturing_errors(
    convert_batches: _BatchConverter,
    source_name: str,
    layout_detector: LayoutDetector,
    batches: RecordBatches,
) -> Iterator[pa.RecordBatch]:
    """Yield `convert_batches` of `batches`, and a `CatalogueError` as a row with the role `ERROR`.

    The error is not raised, because each engine wraps a worker's exception differently.
    """
    try:
        yield from convert_batches(batches, layout_detector)
    except CatalogueError as error:
        yield from to_raw_batches([RawRow.from_message(RowRole.ERROR, f"{source_name}: {error}")])


def _parse_line_batches(
    batches: RecordBatches, layout_detector: LayoutDetector
) -> Iterator[pa.RecordBatch]:
    """Return batches of raw rows for `batches`, whose only column holds lines of JSON."""
    lines = (line.lstrip("\ufeff") for batch in batches for line in batch[0].to_pylist() if line)
    return JsonLinesReader("a file", layout_detector).read_batches(lines)


def _describe_spark_error(error: PySparkException) -> str:
    """Return the first line of `error`, or advice if it concerns a dictionary-encoded column."""
    first_line = str(error).strip().partition("\n")[0][:300]
    if "Dictionary(" in first_line:
        return "a column is saved as categories. Save it as text, or pass a single file."
    return first_line


def _read_pandas_batches(
    frame: pd.DataFrame, settings: CatalogueSettings, context: ReadContext
) -> Iterator[pa.RecordBatch]:
    """Return `frame` as batches of raw rows. Named index levels count as columns."""
    if index_levels := [name for name in frame.index.names if name not in (None, *frame.columns)]:
        frame = frame.reset_index(index_levels)
    header = deduplicate_column_names([str(column) for column in frame.columns])

    def iter_records() -> Iterator[dict[str, Any]]:
        # The first chunk is small, because format detection reads only a few records.
        offsets = [0, *range(_PANDAS_FIRST_CHUNK_SIZE, len(frame), _PANDAS_CHUNK_SIZE), len(frame)]
        for start, end in pairwise(offsets):
            chunk = frame.iloc[start:end]
            columns = [convert_to_list(chunk.iloc[:, index]) for index in range(len(header))]
            for cells in zip(*columns, strict=True):
                yield dict(zip(header, cells, strict=True))

    table = skip_extra_header_rows(RecordTable(header, iter_records, "data frame"), context)
    return to_raw_batches(read_table_rows(table, settings, context))


def convert_to_list(column: pd.Series) -> list[Any]:
    """Return `column` as Python objects, with None for missing values."""
    if column.dtype == "float32":
        # Convert through a string, because widening the float32 0.1 does not give the float64 0.1.
        column = column.astype(str).astype(float)
    return column.astype(object).where(column.notna(), None).tolist()


def _write_batches(batches: Iterator[pa.RecordBatch], path_prefix: UPath, source_name: str) -> None:
    """Write `batches` to numbered Parquet files at `path_prefix`, for parallel reads."""
    try:
        for file_index, first_batch in enumerate(batches):
            path = path_prefix.with_name(f"{path_prefix.name}-{file_index:05}.parquet")
            with (
                path.open("wb") as file,
                pq.ParquetWriter(file, RAW_ROW_SCHEMA, write_statistics=["role", "key"]) as writer,
            ):
                _write_row_groups(
                    writer, chain([first_batch], islice(batches, _BATCHES_PER_FILE - 1))
                )
    except RawRowError as error:
        raise CatalogueError(f"{source_name}: {error}") from None


def _write_row_groups(writer: pq.ParquetWriter, batches: RecordBatches) -> None:
    """Write `batches`, with the rows whose key is below `_LOW_KEY_LIMIT` in one last row group.

    To sample a large catalogue by key, Spark then reads only that row group.
    """
    low_key_batches = []
    for batch in batches:
        has_low_key = batch["key"].to_numpy() < _LOW_KEY_LIMIT
        low_key_batches.append(batch.filter(has_low_key))
        writer.write_batch(batch.filter(~has_low_key))
    writer.write_table(pa.Table.from_batches(low_key_batches))
