"""Writes rows as CSV, XLSX, Parquet or JSON.

Fast commands import this module, so pyarrow and XlsxWriter are imported only where they are used.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched, chain
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from rulegen.errors import RulegenError
from rulegen.io.atomic import open_atomic

if TYPE_CHECKING:
    import pyarrow as pa

XLSX_MAX_ROWS = 1_048_576
XLSX_MAX_CELL_LENGTH = 32_767
_XLSX_WIDTH_SAMPLE_ROW_COUNT = 1000
_XLSX_COLUMN_PADDING = 4
_XLSX_MAX_COLUMN_WIDTH = 80
_PARQUET_CHUNK_SIZE = 50_000

# A spreadsheet evaluates even -2+3 and +size, as 1 and #NAME?. The pattern also matches after
# leading apostrophes, so that escaping is reversible.
_FORMULA_PATTERN = re.compile(r"'*\s*(?:[=@＝＠]|[-+＋－](?![0-9.,]*\Z))")


class TableRows(NamedTuple):
    """A table to write. `values` has one sequence for each row, and is iterated once."""

    columns: list[str]
    values: Iterable[Sequence[Any]]


def escape_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if it could be a formula (CSV injection)."""
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_formula` added."""
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell


def save_table(rows: TableRows, path: str, sheet_name: str = "Rows") -> None:
    """Write `rows` to `path` atomically, in the format of the file's extension."""
    output_format = infer_output_format(path, *TABLE_WRITERS)
    with open_atomic(path) as file:
        if output_format == "xlsx":
            write_xlsx(rows, file, sheet_name)
        else:
            TABLE_WRITERS[output_format](rows, file)


def infer_output_format(path: str, *formats: str) -> str:
    """Return the extension of `path`. Raise `RulegenError` if it is not one of `formats`."""
    output_format = PurePath(path).suffix.lower().removeprefix(".")
    if output_format not in formats:
        extensions = " or ".join(f".{name}" for name in formats)
        raise RulegenError(f"The name {path} has no supported extension. End it in {extensions}.")
    return output_format


def write_csv(rows: TableRows, file: IO[bytes]) -> None:
    """Write `rows` to `file` as UTF-8 CSV for a spreadsheet."""
    # Without the byte-order mark, Excel decodes the file with the system's code page.
    with _wrap_text_stream(file, "utf-8-sig") as stream:
        write_csv_text(rows, stream)


def write_csv_text(rows: TableRows, stream: IO[str], line_terminator: str = "\r\n") -> None:
    """Write the header and values of `rows` to `stream` as CSV, with formulas escaped."""
    writer = csv.writer(stream, lineterminator=line_terminator)
    for row in chain([rows.columns], rows.values):
        writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in row])


class ArrowCsvWriter:
    """Appends Arrow tables as text to a binary `file`, as UTF-8 with LF line endings.

    The output equals that of `write_csv_text`, but each distinct value is escaped only once.
    """

    def __init__(self, file: IO[bytes], column_names: list[str], delimiter: str = ",") -> None:
        self._file = file
        self._delimiter = delimiter
        self.escaped_cell_count = 0
        self._write_rows([map(escape_formula, column_names)])

    def write_table(self, table: pa.Table) -> None:
        """Append the rows of `table`, with formulas escaped."""
        import pyarrow as pa
        import pyarrow.csv

        columns = list(map(self._escape_column, table.columns))
        options = pa.csv.WriteOptions(
            include_header=False, delimiter=self._delimiter, quoting_style="none"
        )
        # Arrow quotes all strings or none. It raises if one needs quotes, except a lone empty one.
        if table.num_columns > 1:
            with suppress(pa.ArrowInvalid):
                buffer = io.BytesIO()
                pa.csv.write_csv(pa.table(columns, table.column_names), buffer, options)
                self._file.write(buffer.getvalue())
                return
        self._write_rows(zip(*(column.to_pylist() for column in columns), strict=True))

    def _write_rows(self, rows: Iterable[Iterable[str]]) -> None:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self._delimiter, lineterminator="\n").writerows(rows)
        self._file.write(buffer.getvalue().encode())

    def _escape_column(self, column: pa.ChunkedArray) -> pa.Array:
        """Return the escaped cells of `column`, and add those that changed to the count."""
        import pyarrow as pa
        import pyarrow.compute as pc

        encoded = pc.dictionary_encode(column.cast(pa.string()).fill_null("").combine_chunks())
        escaped = pa.array(list(map(escape_formula, encoded.dictionary.to_pylist())), pa.string())
        changed_mask = pc.not_equal(escaped, encoded.dictionary)
        self.escaped_cell_count += changed_mask.take(encoded.indices).true_count
        return escaped.take(encoded.indices)


def write_json(rows: TableRows, file: IO[bytes]) -> None:
    """Write `rows` to `file` as a UTF-8 JSON array of objects."""
    with _wrap_text_stream(file, "utf-8") as stream:
        write_json_text(rows, stream)


def write_json_text(rows: TableRows, stream: IO[str]) -> None:
    """Write `rows` to `stream` as a JSON array, with one object on each line."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=str)
    stream.write("[")
    for row_index, row in enumerate(rows.values):
        stream.write(",\n " if row_index else "\n ")
        stream.write(encoder.encode(dict(zip(rows.columns, row, strict=True))))
    stream.write("\n]\n")


def write_parquet(rows: TableRows, file: IO[bytes]) -> None:
    """Write `rows` to `file` as Parquet. Raise `RulegenError` if a column mixes types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # A column's type depends on all of its rows, so the chunks are buffered as Arrow tables.
    tables = [pa.table(dict.fromkeys(rows.columns, pa.nulls(0)))]
    try:
        for chunk in batched(rows.values, _PARQUET_CHUNK_SIZE, strict=False):
            columns = [list(column) for column in zip(*chunk, strict=True)]
            tables.append(pa.table(columns, rows.columns))
        pq.write_table(pa.concat_tables(tables, promote_options="permissive"), file)
    except pa.ArrowException as error:
        raise RulegenError(
            f"A Parquet column holds one type, and one here mixes several: {error}. "
            "CAST it to TEXT, or write CSV."
        ) from None


def write_xlsx(rows: TableRows, file: IO[bytes], sheet_name: str = "Rules") -> None:
    """Write `rows` to `file` as one sheet, `sheet_name`, with a frozen header and a filter."""
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet(sheet_name)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for column_index, name in enumerate(rows.columns):
            _write_xlsx_cell(sheet, 0, column_index, name)
        widths = [len(name) for name in rows.columns]
        row_index = 0
        for row_index, row in enumerate(rows.values, 1):
            if row_index >= XLSX_MAX_ROWS:
                raise RulegenError(
                    f"A sheet holds {XLSX_MAX_ROWS:,} rows, and there are more. "
                    "Write CSV or Parquet."
                )
            for column_index, cell in enumerate(row):
                _write_xlsx_cell(sheet, row_index, column_index, cell)
                if row_index <= _XLSX_WIDTH_SAMPLE_ROW_COUNT and isinstance(cell, str):
                    widths[column_index] = max(widths[column_index], _estimate_width(cell))
        for column_index, width in enumerate(widths):
            padded_width = min(width + _XLSX_COLUMN_PADDING, _XLSX_MAX_COLUMN_WIDTH)
            sheet.set_column(column_index, column_index, padded_width)
        sheet.autofilter(0, 0, row_index, len(widths) - 1)


def _estimate_width(text: str) -> int:
    """Return the display width of `text`. A Chinese character has three bytes and width two."""
    return (len(text) + len(text.encode())) // 2


def _write_xlsx_cell(sheet: Any, row_index: int, column_index: int, value: Any) -> None:
    """Write `value` to `sheet` as a number or a literal string, never as a formula or link."""
    if value is None:
        return
    if isinstance(value, int | float):
        sheet.write_number(row_index, column_index, value)
        return
    text = str(value)
    if len(text) > XLSX_MAX_CELL_LENGTH:
        raise RulegenError(
            f"Row {row_index + 1} has a cell of more than {XLSX_MAX_CELL_LENGTH:,} characters, "
            "which a sheet would truncate. Write CSV or Parquet."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would treat this as its rich text markup, and write it unescaped.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)


@contextmanager
def _wrap_text_stream(file: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """Yield a text stream that writes to `file` in `encoding`. `file` stays open on exit."""
    stream = io.TextIOWrapper(file, encoding, newline="")
    try:
        yield stream
    finally:
        stream.detach()


TABLE_WRITERS: dict[str, Callable[[TableRows, IO[bytes]], None]] = {
    "csv": write_csv,
    "xlsx": write_xlsx,
    "parquet": write_parquet,
    "json": write_json,
}
