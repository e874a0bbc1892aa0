"""Detects text that a spreadsheet replaced by question marks, when saving in a legacy encoding."""

import re
from collections.abc import Collection, Sequence

from rulegen.catalogue.layouts import SourceRecord
from rulegen.catalogue.raw_rows import RawRowError
from rulegen.text.normalisation import normalise_text

# Question marks directly after a word are punctuation.
_LOST_WORD_PATTERN = re.compile(r"(?<![^\W\d])(?<![?!])\?{2}")
_NON_LATIN_PATTERN = re.compile(r"[\u0370-\u1dff\u2e80-\ud7ff]")
_MIN_ROW_FRACTION = 0.2


def check_lost_text(
    header: list[str], sample: Sequence[SourceRecord], key_names: Collection[str]
) -> None:
    """Raise RawRowError if `header` or the records of `sample` have words replaced by `??`.

    One column with one such text is a placeholder for unknown values, unless it is among
    `key_names`, the normalised names of the title and scene columns.
    """
    cells_by_column = {
        column: [cell for record in sample if type(cell := record[column]) is str and cell]
        for column in header
    }
    lost_cells_by_column = {}
    for column, cells in cells_by_column.items():
        lost_cells = [cell for cell in cells if "??" in cell and _LOST_WORD_PATTERN.search(cell)]
        if len(lost_cells) >= max(len(cells) / 2, _MIN_ROW_FRACTION * len(sample), 1):
            lost_cells_by_column[column] = lost_cells
    examples = [
        f"the header has '{column}'" for column in header if _LOST_WORD_PATTERN.match(column)
    ]
    has_distinct_texts = (
        len({cell for cells in lost_cells_by_column.values() for cell in cells}) > 1
    )
    examples += [
        f"the column '{column}' has '{cells[0][:40]}'"
        for column, cells in lost_cells_by_column.items()
        if has_distinct_texts or normalise_text(column) in key_names
    ]
    texts = (text for texts in (header, *cells_by_column.values()) for text in texts)
    if examples and not any(map(_NON_LATIN_PATTERN.search, texts)):
        raise RawRowError(
            f"Its text was replaced by question marks: {examples[0]}. A spreadsheet does that when "
            "it saves in an encoding that lacks the characters, and they cannot be recovered. "
            "Export it again, or save the original as 'CSV UTF-8' or XLSX."
        )
