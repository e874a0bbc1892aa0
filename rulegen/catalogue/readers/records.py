"""Detects the format of a single file or table, and streams it as raw rows on the driver."""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from rulegen.catalogue.columns import find_column, is_product_header
from rulegen.catalogue.layouts import SourceRecord
from rulegen.catalogue.raw_rows import RawRow, to_raw_batches
from rulegen.catalogue.readers.arrow import convert_arrow_batches
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.jsonl import parse_json_list
from rulegen.catalogue.readers.jsonl_blocks import JsonLinesReader
from rulegen.catalogue.readers.platforms.detection import detect_platform
from rulegen.catalogue.readers.platforms.google import GOOGLE_MERCHANT
from rulegen.catalogue.readers.tables import RecordTable, read_table_rows, skip_extra_header_rows
from rulegen.catalogue.readers.xml_feed import open_feed
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.io.files import InputFile
from rulegen.io.tables import InputTable, check_same_columns, read_table
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name

_PARQUET_MAGIC = b"PAR1"
_PARQUET_BATCH_SIZE = 8192
_JSON_LIST_PREFIX = re.compile(r'(\{\s*"products"\s*:\s*)?\[\s*[{\]]')
_XML_PREFIX = re.compile(r"<(?:\?xml|!DOCTYPE|!--|rss\b|feed\b|rdf:RDF)")


def read_file_batches(
    file: InputFile, settings: CatalogueSettings, context: ReadContext
) -> Iterator[pa.RecordBatch]:
    """Return `file` as batches of raw rows. Its format is detected, and recorded in `context`."""
    layout_detector = context.layout_detector
    if file.read_head(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC:
        context.format_description = "Parquet"
        return _iter_parquet_batches(file, context)
    if not file.is_workbook():
        encoding = file.detect_encoding(settings.encoding)
        head = file.read_head(4096).decode(encoding, "replace").lstrip("\ufeff \t\r\n")
        if _XML_PREFIX.match(head):
            return to_raw_batches(_iter_feed_rows(file, settings, context))
        _warn_of_guessed_encoding(file, settings, context)
        if _JSON_LIST_PREFIX.match(head):
            context.format_description = f"JSON list in {encoding}"
            return to_raw_batches(parse_json_list(file, encoding, layout_detector))
        if head.startswith("{") or file.name.endswith((".jsonl", ".ndjson")):
            context.format_description = f"JSON Lines in {encoding}"
            lines = file.iter_lines(encoding)
            return JsonLinesReader(file.name, layout_detector).read_batches(lines)
        settings = settings.model_copy(update={"encoding": encoding})
    return to_raw_batches(_iter_file_table_rows([file], settings, context))


def read_export_batches(
    files: list[InputFile], settings: CatalogueSettings, context: ReadContext
) -> Iterator[pa.RecordBatch]:
    """Return `files`, which are one file or the parts of one table, as batches of raw rows."""
    if len(files) == 1:
        return read_file_batches(files[0], settings, context)
    for file in files:
        if not file.is_workbook():
            _warn_of_guessed_encoding(file, settings, context)
    return to_raw_batches(_iter_file_table_rows(files, settings, context))


def _iter_file_table_rows(
    files: list[InputFile], settings: CatalogueSettings, context: ReadContext
) -> Iterator[RawRow]:
    """Yield the raw rows of the tables in `files`, concatenated, and count the skipped rows."""
    concatenated, tables = open_record_table(files, settings, context)
    yield from read_table_rows(concatenated, settings, context)
    for table in tables:
        for reason, row_count in table.skipped_row_counts.items():
            context.skipped_row_counts[SkipReason[reason.name]] += row_count


def open_record_table(
    files: list[InputFile],
    settings: CatalogueSettings,
    context: ReadContext,
    is_verbatim: bool = False,
) -> tuple[RecordTable, list[InputTable]]:
    """Return the concatenated records of `files`, and each file's table from `read_table`."""
    id_column_key = normalise_column_name(context.layout_detector.id_column or "")

    def is_header(cells: list[str]) -> object:
        return (
            find_column(cells, id_column_key) or is_product_header(cells) or detect_platform(cells)
        )

    tables = [read_table(file, settings, is_header, is_verbatim) for file in files]
    for table in tables:
        check_same_columns(table, tables[0])
    parts = [skip_extra_header_rows(_to_record_table(table), context) for table in tables]
    context.delimiter = tables[0].grid.delimiter
    prefix = f"{len(files)} files of " if len(files) > 1 else ""
    concatenated = RecordTable(
        parts[0].header,
        lambda: chain.from_iterable(part.iter_records() for part in parts),
        prefix + parts[0].description,
    )
    return concatenated, tables


def _to_record_table(table: InputTable) -> RecordTable:
    """Return the records of `table`, including any header row that directly follows its header."""

    def iter_records() -> Iterator[SourceRecord]:
        return (record for _, record in table.iter_records(allows_second_header=True))

    return RecordTable(table.header, iter_records, table.grid.description)


def _iter_feed_rows(
    file: InputFile, settings: CatalogueSettings, context: ReadContext
) -> Iterator[RawRow]:
    """Yield the raw rows of the Google Merchant feed in `file`."""
    with open_feed(file) as table:
        yield from read_table_rows(table, settings, context, GOOGLE_MERCHANT)


def _warn_of_guessed_encoding(
    file: InputFile, settings: CatalogueSettings, context: ReadContext
) -> None:
    """Add a warning to `context` if the encoding of `file` is a non-Unicode guess."""
    encoding = file.detect_encoding(settings.encoding)
    if not settings.encoding and not encoding.startswith("utf"):
        sample_words = file.encoding_sample.decode(encoding, "replace").split()[:3]
        context.warnings.append(
            f"{file.name} was read as {encoding}, which gives {format_name_list(sample_words)}. "
            "If that is incorrect, set its encoding with --encoding."
        )


def _iter_parquet_batches(file: InputFile, context: ReadContext) -> Iterator[pa.RecordBatch]:
    """Yield the Parquet `file` as batches of raw rows."""
    try:
        parquet_file = pq.ParquetFile(file.path)
        context.columns = parquet_file.schema_arrow.names
        batches = parquet_file.iter_batches(_PARQUET_BATCH_SIZE)
        yield from convert_arrow_batches(batches, context.layout_detector)
    except (pa.ArrowException, OSError) as error:
        raise CatalogueError(
            f"{file.name} cannot be read as Parquet: {error} Copy or export it again."
        ) from error
    except CatalogueError as error:
        raise CatalogueError(f"{file.name}: {error}") from None
