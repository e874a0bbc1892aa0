"""A grid of text cells with numbered rows, and its reader for delimited text."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from rulegen.config import limits
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import FileFormatError
from rulegen.io.files import InputFile

NumberedRows = Iterator[tuple[int, list[str]]]
"""Each row's 1-based line or row number, and its cells."""

_DELIMITERS = ",;\t|"
_SAMPLE_LINE_COUNT = 200
_SAMPLE_LENGTH = 20_000
# The time of CleverCSV's URL search is cubic in the length of a run of these characters.
_LONG_WORD_PATTERN = re.compile(r"([\w.-]{48})[\w.-]+")


@dataclass(frozen=True)
class CellGrid:
    """The rows of a delimited text file or of a sheet, before a header is identified."""

    iter_rows: Callable[[], NumberedRows]
    """Starts a new pass over the rows."""
    row_label: str
    """The noun for a row in messages: "line" or "row"."""
    description: str
    """The format, for messages."""
    delimiter: str = ""
    """Empty for a sheet."""
    sheet_name: str | None = None
    """None for delimited text."""


def read_delimited_grid(
    file: InputFile, settings: CatalogueSettings, is_verbatim: bool = False
) -> CellGrid:
    """Return the grid of `file`. Detect the encoding and delimiter unless `settings` has them.

    If `is_verbatim`, spaces next to a delimiter are part of a cell, and not padding.
    """
    encoding = file.detect_encoding(settings.encoding)
    delimiter = settings.delimiter or _detect_delimiter(file, encoding)
    return CellGrid(
        partial(_iter_delimited_rows, file, encoding, delimiter, is_verbatim),
        row_label="line",
        description=f"text in {encoding}, delimiter {delimiter!r}",
        delimiter=delimiter,
    )


def _detect_delimiter(file: InputFile, encoding: str) -> str:
    """Return the delimiter that CleverCSV detects in the head of `file`, or else a comma."""
    import clevercsv

    head = "".join(islice(file.iter_lines(encoding), _SAMPLE_LINE_COUNT))
    sample = _LONG_WORD_PATTERN.sub(r"\1", head[:_SAMPLE_LENGTH].replace("\0", ""))
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_DELIMITERS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _iter_delimited_rows(
    file: InputFile, encoding: str, delimiter: str, is_verbatim: bool
) -> NumberedRows:
    """Yield each row of `file` with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
    padded_closing_quote = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    lines = (
        padded_closing_quote.sub('"', line) if not is_verbatim and '" ' in line else line
        for line in file.iter_lines(encoding)
    )
    # Without `strict`, an unclosed quote would merge all later rows into one cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not is_verbatim, strict=True)
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        # The csv module has one exception type, so only its message identifies the cause.
        if "field limit" in str(error):
            cause = (
                f"a cell has more than {limits.MAX_CELL_LENGTH:,} characters. "
                "Shorten it, or close its quote"
            )
        else:
            cause = "a quote is not closed where its cell ends. Write a quote inside a cell twice"
        raise FileFormatError(
            f"{file.name}, line {line_number}: {cause}.", "row", line_number
        ) from None
