"""Finds the cells of a rule table whose value a spreadsheet failed to compute."""

import re
import warnings
import zipfile
from contextlib import closing

from rulegen.io.files import InputFile
from rulegen.io.grids import CellGrid

# Excel's and Google Sheets' error values, with the German, French, Spanish and Dutch #N/A.
ERROR_VALUE_PATTERN = re.compile(
    r"(?i)#(?:N/[ADB]\b|NV\b|NAME\?|NOM\?|DIV/0!|GETTING_DATA"
    r"|¡?(?:REF|VALUE|NUM|NULL|SPILL|CALC|ERROR|WERT|BEZUG|VALEUR|VALOR)!)"
)


def find_workbook_errors(file: InputFile, grid: CellGrid, max_row: int) -> dict[int, str]:
    """Return, by row number up to `max_row`, an error value or uncomputed formula of that row.

    The workbook reader returns both as empty cells, which would drop a condition. `grid` is the
    sheet of `file` that holds the rules. The result is empty unless `file` is XLSX.
    """
    if not file.is_workbook() or not zipfile.is_zipfile(file.path):
        return {}
    with zipfile.ZipFile(file.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
    values = _read_cells(file, grid, max_row, data_only=True)
    errors = {}
    for location, (data_type, content) in _read_cells(file, grid, max_row, data_only=False).items():
        value_type, value = values[location]
        if value_type == "e":
            errors[location[0]] = str(value)
        # A formula whose result is empty text has the type "str", not the default "n".
        elif data_type == "f" and value is None and value_type == "n":
            errors[location[0]] = str(getattr(content, "text", content))
    return errors


def _read_cells(
    file: InputFile, grid: CellGrid, max_row: int, data_only: bool
) -> dict[tuple[int, int], tuple[str, object]]:
    """Return each cell's type and content by (row, column). `data_only` replaces formulas."""
    import openpyxl

    with (
        file.path.open("rb") as content,
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(content, read_only=True, data_only=data_only)) as workbook,
    ):
        sheet = workbook[grid.sheet_name]
        sheet.reset_dimensions()  # Some programs store a range that is too small.
        return {
            (row_number, column_index): (cell.data_type, cell.value)
            for row_number, cells in enumerate(sheet.iter_rows(max_row=max_row), 1)
            for column_index, cell in enumerate(cells)
        }
