"""Recognises further header rows below a table's header, as in Amazon's and Taobao's files."""

import re
from collections.abc import Sequence

from rulegen.catalogue.columns import ID_COLUMN_NAMES, OTHER_TITLE_COLUMN_NAMES, TITLE_COLUMN_NAMES
from rulegen.catalogue.layouts import SourceRecord
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_column_name

_MAX_EXTRA_ROW_COUNT = 4
_MAX_NAME_LENGTH = 100
_NUMBER_PATTERN = re.compile(r"[-+$€£¥]?\d[\d.,]*")
_KEY_COLUMN_NAMES = set(
    f"{ID_COLUMN_NAMES} {TITLE_COLUMN_NAMES} {OTHER_TITLE_COLUMN_NAMES}".split()
)
_COLUMN_NAME_PATTERN = re.compile(
    r"(?:item|product|seller|contribution|parent|externalproduct|num)(?:sku|id|name|type)(?:type|[#[].*)?"
    r"|(?:brand|colou?r|size|price|category|tags|description|quantity|material|scenes)(?:name)?"
    r"|preis|prix|precio|farbe|couleur|marke|marque|marca|kategorie|catégorie|categoría"
    r"|\w{0,4}(?:价格|类目|分类|品牌|颜色|尺码|材质|数量|属性|编码|描述|场景|标签)|数字id"
)
_ANNOTATION_PATTERN = re.compile(
    r"(?:conditional(?:ly)?)?(?:required|mandatory|optional|recommended)|必填|选填|可选|非必填"
    r"|string|text|integer|int|float|number|decimal|boolean"
)


def count_extra_header_rows(sample: Sequence[SourceRecord]) -> int:
    """Return how many of the first records of `sample` are header rows, and not products."""
    rows = [
        {str(column): format_cell_value(cell).strip() for column, cell in record.items()}
        for record in sample[: _MAX_EXTRA_ROW_COUNT + 20]
    ]
    row_count = 0
    while row_count < min(len(rows), _MAX_EXTRA_ROW_COUNT) and _is_header_row(
        rows[row_count], rows[row_count + 1 :]
    ):
        row_count += 1
    return row_count


def _is_header_row(row: dict[str, str], later_rows: list[dict[str, str]]) -> bool:
    """Return whether `row` names or annotates its columns.

    It has no number. The evidence is its column names, and its text in columns that are numeric
    in `later_rows`.
    """
    cells = {column: cell for column, cell in row.items() if cell}
    if 2 * len(cells) <= len(row) or any(map(_NUMBER_PATTERN.fullmatch, cells.values())):
        return False
    names = {
        column: normalise_column_name(cell[:_MAX_NAME_LENGTH]) for column, cell in cells.items()
    }
    if len(names) > 1 and sum(
        bool(_ANNOTATION_PATTERN.fullmatch(name)) for name in names.values()
    ) > 0.8 * len(names):
        return True
    first_column = next(iter(row))
    if names.get(first_column) == normalise_column_name(first_column):
        return True
    key_count = len(_KEY_COLUMN_NAMES.intersection(names.values()))
    name_count = sum(
        name == normalise_column_name(column)
        or bool(not re.search(r"\d$", name) and _COLUMN_NAME_PATTERN.fullmatch(name))
        for column, name in names.items()
        if name not in _KEY_COLUMN_NAMES
        and not any(later[column] == cells[column] for later in later_rows)
    )
    numeric_count = sum(
        bool(later_rows) and all(_NUMBER_PATTERN.fullmatch(later[column]) for later in later_rows)
        for column in cells
    )
    if key_count:
        return key_count + name_count > 1 or numeric_count > 1
    return name_count > 2 or (name_count > 0 and name_count + numeric_count > 3)
