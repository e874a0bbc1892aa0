"""Reads the sheets of a workbook, with cells formatted as a spreadsheet displays them."""

import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.files import InputFile
from rulegen.io.grids import CellGrid, NumberedRows
from rulegen.io.values import format_cell_value
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text

# Zero-padded and percentage formats change what a number means: 00123 or 50%, not 123 or 0.5.
_SIGNIFICANT_FORMAT = re.compile(r"00+|0[.0]*%")
_SIGNIFICANT_FORMAT_XML = re.compile(rb'formatCode="(?:00+|0[.0]*%)"|<xf [^>]*numFmtId="(?:9|10)"')
_NON_EMPTY_CELL_XML = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_STYLES_MEMBER = "xl/styles.xml"
_FORMAT_SAMPLE_ROW_COUNT = 100
_BLOCK_SIZE = 2**22


def iter_sheets(file: InputFile, requested_sheet: str | None) -> Iterator[tuple[str, CellGrid]]:
    """Yield the name and grid of `requested_sheet`, or of each visible sheet if it is None."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        has_number_formats = False
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                _check_size_limits(file.name, archive)
                has_number_formats = _has_significant_formats(archive)
        with file.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet_names = _select_sheet_names(file.name, workbook, requested_sheet)
        formats_by_sheet = _read_number_formats(file) if has_number_formats else {}
        # Calamine cannot read the merged cells of OpenDocument files.
        supports_merged_cells = b"opendocument" not in file.read_head(100)
        for name in sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells)
            iter_rows = partial(_iter_sheet_rows, sheet, formats_by_sheet.get(name, {}))
            yield name, CellGrid(iter_rows, "row", f"workbook, sheet '{name}'", sheet_name=name)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise CatalogueError(
            f"{file.name} cannot be read as a workbook: {error}. "
            "Save it again, with no password, or as CSV."
        ) from error


def _select_sheet_names(file_name: str, workbook: Any, requested_sheet: str | None) -> list[str]:
    """Return the sheets of `workbook` named `requested_sheet`, or the visible ones for None."""
    from python_calamine import SheetVisibleEnum

    if not requested_sheet:
        return [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
    requested_key = normalise_text(requested_sheet)
    names = [name for name in workbook.sheet_names if normalise_text(name) == requested_key]
    if not names:
        raise CatalogueError(
            f"{file_name} has no sheet '{requested_sheet}'. "
            f"It has {format_name_list(workbook.sheet_names)}."
        )
    return names


def _iter_sheet_rows(sheet: Any, formats_by_column: dict[int, str]) -> NumberedRows:
    """Yield the rows of `sheet` as text. A vertically merged cell is repeated in all its rows."""
    if sheet.start is None:
        return
    # Calamine yields rows from the top of the sheet, but cells from its first non-empty column.
    first_column = sheet.start[1]
    merges_by_first_row = defaultdict(list)
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges or []:
        merges_by_first_row[first_row].append((column - first_column, last_row))
    open_merges: dict[int, tuple[str, int]] = {}  # The text and the last row, by cell index.
    for row_index, values in enumerate(sheet.iter_rows()):
        cells = [
            value if type(value) is str else _format_cell(value, formats_by_column.get(column, ""))
            for column, value in enumerate(values, first_column)
        ]
        open_merges = {
            index: (text, last_row)
            for index, (text, last_row) in open_merges.items()
            if last_row >= row_index
        }
        for index, (text, _) in open_merges.items():
            cells[index] = text
        for index, last_row in merges_by_first_row[row_index]:
            if 0 <= index < len(cells):
                open_merges[index] = (cells[index], last_row)
        yield row_index + 1, cells


def _format_cell(value: Any, number_format: str) -> str:
    """Return `value` as text, applying `number_format`: zero-padded, percentage or empty."""
    if type(value) in (int, float) and number_format:
        if number_format.endswith("%"):
            return format_cell_value(value * 100) + "%"
        if value == int(value):
            return str(int(value)).zfill(len(number_format))
    return format_cell_value(value)


def _has_significant_formats(archive: zipfile.ZipFile) -> bool:
    """Return whether the XLSX `archive` defines a zero-padded or percentage number format."""
    if _STYLES_MEMBER not in archive.namelist():
        return False
    return bool(_SIGNIFICANT_FORMAT_XML.search(archive.read(_STYLES_MEMBER)))


def _read_number_formats(file: InputFile) -> dict[str, dict[int, str]]:
    """Return the zero-padded and percentage formats of `file`, by sheet name and column index.

    Calamine does not expose number formats, so the slower openpyxl reads the first rows.
    """
    import openpyxl

    with file.path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        return {
            sheet.title: {
                column: cell.number_format
                for row in sheet.iter_rows(min_row=1, max_row=_FORMAT_SAMPLE_ROW_COUNT, min_col=1)
                for column, cell in enumerate(row)
                if cell.value is not None and _SIGNIFICANT_FORMAT.fullmatch(cell.number_format)
            }
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True)
        }


def _check_size_limits(file_name: str, archive: zipfile.ZipFile) -> None:
    """Raise `CatalogueError` if the workbook `archive` is too large to load into memory."""
    if sum(member.file_size for member in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
        raise CatalogueError(
            f"{file_name} decompresses to more than {limits.MAX_WORKBOOK_BYTES // 2**20:,} MB, "
            "the limit for a workbook. Save it as CSV."
        )
    for member_name in archive.namelist():
        if (
            member_name.startswith("xl/worksheets/")
            and _count_spanned_cells(archive, member_name) > limits.MAX_SHEET_CELL_COUNT
        ):
            raise CatalogueError(
                f"A sheet of {file_name} spans more than {limits.MAX_SHEET_CELL_COUNT:,} cells, "
                "which is the limit. Clear any stray cell far from the table, or save it as CSV."
            )


def _count_spanned_cells(archive: zipfile.ZipFile, member_name: str) -> int:
    """Return the cell count from A1 to the last non-empty row and column of sheet `member_name`.

    Calamine allocates all of these cells, including the empty ones.
    """
    column_names = {b""}
    row_count = 0
    with archive.open(member_name) as stream:
        while block := stream.read(_BLOCK_SIZE):
            if references := _NON_EMPTY_CELL_XML.findall(block):
                column_names.update(column_name for column_name, _ in references)
                _, last_row_number = references[-1]
                row_count = max(row_count, int(last_row_number))
    return row_count * max(map(_parse_column_number, column_names))


def _parse_column_number(column_name: bytes) -> int:
    """Return the 1-based number of the column `column_name`, such as 27 for AA."""
    number = 0
    for letter in column_name:
        number = 26 * number + letter - ord("A") + 1
    return number
