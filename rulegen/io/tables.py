"""Finds the header of a delimited text file or a sheet, and reads its rows as records."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from upath import UPath

from rulegen.config import limits
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError, FileFormatError
from rulegen.io.files import InputFile, open_input_file
from rulegen.io.grids import CellGrid, read_delimited_grid
from rulegen.io.workbooks import iter_sheets
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name

HeaderPredicate = Callable[[list[str]], object]
"""Returns a truthy value if a row's cells include the columns that the caller expects."""

_HEADER_SEARCH_ROW_COUNT = 50
_MAX_SUFFIX_SPACE_COUNT = 16
_SEPARATOR_CHARACTERS = " -:=_`~\x1a"
"""The characters of Markdown rules and code fences, and the DOS end-of-file marker."""


class TableSkipReason(Enum):
    """Why `InputTable.iter_records` skipped a row or, for `MISSING_CELLS`, padded it."""

    EMPTY = auto()
    ABOVE_HEADER = auto()
    ABOVE_HEADER_FULL_WIDTH = auto()
    REPEATED_HEADER = auto()
    SEPARATOR_LINE = auto()
    MISSING_CELLS = auto()


class InputTable:
    """The `grid` of the file `name`, with a header row that is found with `is_header`."""

    def __init__(self, name: str, grid: CellGrid, is_header: HeaderPredicate) -> None:
        self.name = name
        self.grid = grid
        self._is_header = is_header
        self._header_row_number, self._header_cells = _find_header_row(grid, is_header)
        if (name_count := _count_non_empty(self._header_cells)) > limits.MAX_COLUMN_COUNT:
            raise CatalogueError(
                f"{self._format_location(self._header_row_number)}: there are "
                f"{name_count:,} columns, and the limit is "
                f"{limits.MAX_COLUMN_COUNT:,}. Remove the columns that are not needed."
            )
        self.header = deduplicate_column_names(self._header_cells)
        self.has_expected_header = bool(is_header(self._header_cells))
        self.skipped_row_counts: Counter[TableSkipReason] = Counter()
        """The rows that the last complete pass of `iter_records` skipped or padded."""

    def iter_records(
        self, allows_second_header: bool = False
    ) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each data row's 1-based number, and its cells by column name.

        Raise `CatalogueError` for a row with too many cells, or for a second, different header.
        If `allows_second_header`, such a header is yielded if no data row precedes it.
        """
        counts: Counter[TableSkipReason] = Counter()
        column_count = len(self.header)
        first_column_name = self._header_cells[0].strip().lower() if self._header_cells else ""
        for row_number, cells in self.grid.iter_rows():
            if row_number == self._header_row_number:
                continue
            if not any(map(str.strip, cells)):
                counts[TableSkipReason.EMPTY] += 1
            elif row_number < self._header_row_number:
                if _count_non_empty(cells) >= column_count:
                    counts[TableSkipReason.ABOVE_HEADER_FULL_WIDTH] += 1
                else:
                    counts[TableSkipReason.ABOVE_HEADER] += 1
            elif cells == self._header_cells or (
                first_column_name
                and cells[0].strip().lower() == first_column_name
                and self._is_repeated_header(row_number, cells, allows_second_header)
            ):
                counts[TableSkipReason.REPEATED_HEADER] += 1
            elif _is_separator_line(cells):
                counts[TableSkipReason.SEPARATOR_LINE] += 1
            elif _count_non_empty(cells[column_count:]):
                raise FileFormatError(
                    f"{self._format_location(row_number)}: it has {len(cells)} cells, and the "
                    f"header has {column_count}. Quote any cell that holds "
                    f"{self.grid.delimiter!r}, or set another delimiter with --delimiter.",
                    "row",
                    row_number,
                )
            else:
                if len(cells) < column_count:
                    counts[TableSkipReason.MISSING_CELLS] += 1
                    cells = cells + [""] * (column_count - len(cells))
                allows_second_header = False
                yield row_number, dict(zip(self.header, cells, strict=False))
        self.skipped_row_counts = counts

    def _is_repeated_header(self, row_number: int, cells: list[str], allows_other: bool) -> bool:
        """Return whether `cells` repeats the header, as in concatenated exports.

        Raise `CatalogueError` if `cells` is a header with other columns, unless `allows_other`.
        """
        if _build_header_key(cells) == _build_header_key(self._header_cells):
            return True
        if not allows_other and self._is_header(cells):
            raise CatalogueError(
                f"{self._format_location(row_number)}: a second header begins here, with other "
                "columns than the first. Give the whole file one header, or remove this row if no "
                "table follows."
            )
        return False

    def _format_location(self, row_number: int) -> str:
        return f"{self.name}, {self.grid.row_label} {row_number}"


@contextmanager
def open_table(
    path: str | Path | UPath, settings: CatalogueSettings, is_header: HeaderPredicate
) -> Iterator[InputTable]:
    """Open the file at `path`, and yield the result of `read_table` for it."""
    with open_input_file(path) as file:
        yield read_table(file, settings, is_header)


def read_table(
    file: InputFile,
    settings: CatalogueSettings,
    is_header: HeaderPredicate,
    is_verbatim: bool = False,
) -> InputTable:
    """Return the table in `file`. In a workbook, a sheet that satisfies `is_header` is preferred.

    `is_verbatim` is as in `read_delimited_grid`. Raise `CatalogueError` if a workbook has no
    candidate sheet, or several.
    """
    if not file.is_workbook():
        return InputTable(file.name, read_delimited_grid(file, settings, is_verbatim), is_header)
    tables_by_sheet = {
        name: table
        for name, grid in iter_sheets(file, settings.sheet)
        if (table := InputTable(file.name, grid, is_header)).header
    }
    if not tables_by_sheet:
        raise FileFormatError(f"{file.name} is empty. Export the products again.", "empty")
    matching_sheets = [name for name, table in tables_by_sheet.items() if table.has_expected_header]
    candidate_sheets = matching_sheets or list(tables_by_sheet)
    if len(candidate_sheets) > 1:
        raise FileFormatError(
            f"{file.name} has several candidate sheets: {format_name_list(candidate_sheets)}. "
            "Choose one with --sheet.",
            "sheets",
            sheet_names=candidate_sheets,
        )
    return tables_by_sheet[candidate_sheets[0]]


def check_same_columns(table: InputTable, first_table: InputTable) -> None:
    """Raise `CatalogueError` unless `table` has the columns of `first_table`, in any order."""
    for has_more, has_fewer in ((first_table, table), (table, first_table)):
        if missing_columns := sorted(set(has_more.header) - set(has_fewer.header)):
            raise CatalogueError(
                f"{has_fewer.name} lacks {format_name_list(missing_columns)} of the header of "
                f"{has_more.name}. The files of one export must have the same columns. Remove "
                "the other files, or export them with one header."
            )


def deduplicate_column_names(cells: list[str]) -> list[str]:
    """Return the header `cells` as unique keys. An empty cell is named as pandas would name it.

    A repeated name gets trailing whitespace, so its columns still normalise to one property.
    """
    occurrence_counts: Counter[str] = Counter()
    names = []
    for index, cell in enumerate(cells):
        name = cell.strip() or f"Unnamed: {index}"
        names.append(name + encode_as_whitespace(occurrence_counts[name]))
        occurrence_counts[name] += 1
    return names


def encode_as_whitespace(number: int) -> str:
    """Return whitespace that is unique to `number`, and at most logarithmic in length."""
    if number <= _MAX_SUFFIX_SPACE_COUNT:
        return " " * number
    return f"{number:b}".replace("0", " ").replace("1", "\t")


def _find_header_row(grid: CellGrid, is_header: HeaderPredicate) -> tuple[int, list[str]]:
    """Return the number and cells of the header row of `grid`, or (0, []) if it is empty.

    A row is wide if it has more than half as many non-empty cells as the widest. The header is
    the first wide row that satisfies `is_header`, or else the first wide row.
    """
    non_empty_rows = (
        (number, cells) for number, cells in grid.iter_rows() if _count_non_empty(cells)
    )
    rows = list(islice(non_empty_rows, _HEADER_SEARCH_ROW_COUNT))
    if not rows:
        return 0, []
    max_width = max(_count_non_empty(cells) for _, cells in rows)
    wide_rows = [
        (number, cells) for number, cells in rows if 2 * _count_non_empty(cells) > max_width
    ]
    for number, cells in wide_rows:
        if is_header(cells):
            return number, cells
    # A minority of rows with stray cells can be twice as wide as the header.
    if 2 * len(wide_rows) <= len(rows):
        number, cells = next(
            (number, cells) for number, cells in rows if _count_non_empty(cells) > 1
        )
        if is_header(cells):
            return number, cells
    return wide_rows[0]


def _is_separator_line(cells: list[str]) -> bool:
    # Testing the first cell alone is a fast path for data rows.
    if cells[0].strip(_SEPARATOR_CHARACTERS):
        return False
    return not "".join(cells).strip(_SEPARATOR_CHARACTERS)


def _build_header_key(cells: list[str]) -> str:
    """Return a key that is equal for headers with the same normalised column names."""
    return "\t".join(map(normalise_column_name, cells)).rstrip()


def _count_non_empty(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
