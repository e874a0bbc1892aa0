"""Infers whether a column holds lists such as `Fabric:Wool, Fit:Slim`, and in which format."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from heapq import nsmallest
from zlib import crc32

from rulegen.catalogue.structures.formats import NameValueFormat
from rulegen.catalogue.structures.json_cells import PlainCell
from rulegen.catalogue.structures.name_value_lists import DELIMITERS, parse_name_value_list
from rulegen.text.normalisation import normalise_text

_MAX_SAMPLE_SIZE = 500
_MIN_CANDIDATE_FRACTION = 0.6
_MIN_LIST_FRACTION = 0.8
_MIN_MULTI_ENTRY_FRACTION = 0.2
_MIN_RECURRING_FRACTION = 0.5
_MIN_CELLS_FOR_RECURRENCE = 3
_MAX_MEAN_VALUE_LENGTH = 80
_FORMAT_HEADER_PATTERN = re.compile(r"\w ?: ?(?:value|valeur|valor|wert)\b")
_POSITION_PATTERN = re.compile(r":\d{1,4}(?P<flag>:[01]?)?\Z")


def infer_name_value_format(
    name: str, cell_counts: Mapping[str, int], requested_names: Collection[str], is_tag_column: bool
) -> NameValueFormat | None:
    """Return the format of the column `name` with `cell_counts`, or None if it has no such lists.

    Most cells must begin with a name. Further evidence is required unless the header states
    the format, or an entry has one of `requested_names`, the scene properties that no column
    holds. If `is_tag_column`, prefixes such as `colour:red` are part of its tags.
    """
    for delimiter in DELIMITERS:
        cells = [cell for cell in cell_counts if delimiter in cell or "：" in cell]
        if not cells or len(cells) < _MIN_CANDIDATE_FRACTION * len(cell_counts):
            continue
        # A sample that is independent of the row order.
        cells = nsmallest(_MAX_SAMPLE_SIZE, cells, key=lambda cell: crc32(cell.encode()))
        list_format = NameValueFormat(delimiter=delimiter)
        lists = [entries for cell in cells if (entries := parse_name_value_list(cell, list_format))]
        if len(lists) < _MIN_LIST_FRACTION * len(cells):
            continue
        name_sets = [{normalise_text(name) for name, _ in entries} for entries in lists]
        has_format_header = bool(_FORMAT_HEADER_PATTERN.search(name))
        is_requested = any(not names.isdisjoint(requested_names) for names in name_sets)
        if (
            has_format_header
            or is_requested
            or (not is_tag_column and _has_lists(lists, name_sets))
        ):
            list_format.trailing_field_count = _count_trailing_fields(lists, has_format_header)
            return list_format
    return None


def _has_lists(lists: list[list[PlainCell]], name_sets: list[set[str]]) -> bool:
    """Return whether `lists`, whose normalised names are `name_sets`, describe properties.

    That excludes tags with one prefix, `scene:*` tags, titles with a subtitle, prose and ratios.
    """
    name_counts = Counter(name for names in name_sets for name in names)
    values = [value for entries in lists for _, value in entries]
    if (
        not name_counts.keys().isdisjoint(("scene", "scenes"))
        or sum(len(names) > 1 for names in name_sets) < _MIN_MULTI_ENTRY_FRACTION * len(lists)
        or sum(map(len, values)) > _MAX_MEAN_VALUE_LENGTH * len(values)
        or (all(map(str.isdigit, name_counts)) and all(len(value) < 2 for value in values))
    ):
        return False
    recurring_count = sum(count for count in name_counts.values() if count > 1)
    return (
        len(lists) < _MIN_CELLS_FOR_RECURRENCE
        or recurring_count >= _MIN_RECURRING_FRACTION * name_counts.total()
    )


def _count_trailing_fields(lists: list[list[PlainCell]], has_format_header: bool) -> int:
    """Return the number of integer fields after the values of `lists`: 0, 1 or 2.

    Values that all resemble `9:00` are times or ratios, unless `has_format_header`.
    """
    values = [value for entries in lists for _, value in entries]
    matches = [match for value in values if (match := _POSITION_PATTERN.search(value))]
    has_text = any(not match.string[: match.start()][-1:].isdigit() for match in matches)
    if not (has_text or has_format_header) or len(matches) < _MIN_CANDIDATE_FRACTION * len(values):
        return 0
    # An earlier entry may have been split at a comma in its value.
    last_matches = [_POSITION_PATTERN.search(entries[-1][1]) for entries in lists]
    return 2 if all(match and match["flag"] for match in last_matches) else 1
