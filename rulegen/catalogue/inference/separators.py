"""Infers which separators delimit the items of a property."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from rulegen.catalogue.quantities import parse_quantity
from rulegen.catalogue.schema import DEFAULT_SEPARATORS, PropertySchema
from rulegen.catalogue.splitting import split_cell
from rulegen.text.normalisation import normalise_text

_CANDIDATE_SEPARATORS = ("\n", ";", ",", "/")
_CANDIDATE_SEPARATOR_PATTERN = re.compile("[,，;；/\r\n]")
_NUMBER_LIST_PATTERN = re.compile(r",?[0-9.]+(?:,[0-9.]+)+,?")
_TERMINATED_LIST_PATTERN = re.compile(r",?(?:[0-9]+,)+")
_INTEGER_PATTERN = re.compile(r"[0-9]+(?:[.]0)?")
_INTEGER_LIST_PATTERN = re.compile(r"[0-9]+(?:,[0-9]+)+")


def infer_list_format(
    cell_counts: Mapping[str, int], multi_cell_count: int, is_list: bool
) -> PropertySchema:
    """Return a schema with the `separators` and `number_lists` of a property.

    `cell_counts` counts the property's cells, and `multi_cell_count` the products with several.
    A candidate such as the comma is a separator if its parts recur in other combinations, or if
    `is_list` says that the property is a list. It is not if most lists are already delimited by
    other means.
    """
    item_counts: Counter[str] = Counter()
    default_schema = PropertySchema()
    list_count = multi_cell_count
    for cell, count in cell_counts.items():
        items = split_cell(cell, default_schema)
        if len(items) > 1:
            list_count += count
        if not cell.lstrip().startswith(("[", "{", "('", '("')):
            for item in items:
                item_counts[item] += count
    ambiguous_items = [item for item in item_counts if _CANDIDATE_SEPARATOR_PATTERN.search(item)]
    number_lists = _has_number_lists(item_counts, is_list)
    separators = []
    for separator in _CANDIDATE_SEPARATORS:
        candidate_schema = PropertySchema(separators=[separator], number_lists=number_lists)
        parts_by_item = {
            item: parts
            for item in ambiguous_items
            if len(parts := split_cell(item, candidate_schema)) > 1
        }
        split_count = sum(item_counts[item] for item in parts_by_item)
        if 2 * list_count < split_count and _is_separator(
            separator, parts_by_item, item_counts, is_list
        ):
            separators.append(separator)
            list_count += split_count
    if is_list and not list_count:
        separators.append(",")  # A later file may give a product a second item.
    return PropertySchema(
        separators=DEFAULT_SEPARATORS + separators, number_lists=number_lists and "," in separators
    )


def has_decimal_labels(cells: Iterable[str], schema: PropertySchema) -> bool:
    """Return whether `cells`, split by `schema`, hold a label such as `5.20` or `1,000`.

    Parsing it as a number could merge it with another label. Integers, which data frames also
    write as `12.0`, do not count.
    """
    return any(
        not _INTEGER_PATTERN.fullmatch(item)
        and (quantity := parse_quantity(normalise_text(item)))
        and not quantity.unit
        for cell in cells
        for item in split_cell(cell, schema)
    )


def _has_number_lists(items: Collection[str], is_list: bool) -> bool:
    """Return whether a comma between digits in `items` is a separator, as in lists of sizes."""
    candidates = [item for item in items if "," in item and re.search(r"\d,\d", item)]
    if not candidates:
        return False
    # No number ends in a comma, or has two decimal marks.
    if any(
        _NUMBER_LIST_PATTERN.fullmatch(item)
        and (is_list or item.count(",") > 1)
        and not parse_quantity(item)
        for item in candidates
    ):
        return True
    integer_lists = [
        item.split(",") for item in candidates if _INTEGER_LIST_PATTERN.fullmatch(item)
    ]
    if not is_list:
        # 38,40 and 40,42 are lists if 38 and 42 also occur alone. Cents of prices have any order.
        parts = {part for integers in integer_lists for part in integers}
        is_ascending = all(
            len(left) == len(right) > 1 and left < right
            for integers in integer_lists
            for left, right in pairwise(integers)
        )
        standalone_count = sum(part in items for part in parts)
        return (
            len(integer_lists) == len(candidates) > 1
            and is_ascending
            and standalone_count >= 0.8 * len(parts)
        )
    known_tags = _split_at_commas(items, number_lists=False)
    # "SS21,4th of July" splits into known tags. "1,5 kg" does not.
    known_count = sum(
        _split_at_commas([item], number_lists=True) <= known_tags for item in candidates
    )
    return 2 * len(integer_lists) > len(candidates) or 2 * known_count >= len(candidates)


def _split_at_commas(texts: Collection[str], number_lists: bool) -> set[str]:
    """Return the normalised parts of `texts`. If `number_lists`, also split between digits."""
    schema = PropertySchema(separators=[","], number_lists=number_lists)
    return {normalise_text(part) for text in texts for part in split_cell(text, schema)}


def _is_separator(
    candidate: str, parts_by_item: dict[str, list[str]], items: Collection[str], is_list: bool
) -> bool:
    """Return whether `candidate`, which splits some `items` into `parts_by_item`, delimits lists.

    The evidence is that the parts also occur alone, or in several distinct lists.
    """
    if is_list and candidate != "/":
        return True
    if candidate == "," and all(map(_TERMINATED_LIST_PATTERN.fullmatch, parts_by_item)):
        return True
    standalone_items = {normalise_text(item) for item in items if item not in parts_by_item}
    distinct_lists = {
        frozenset(map(normalise_text, parts)) - {""} for parts in parts_by_item.values()
    }
    part_counts = Counter(part for parts in distinct_lists for part in parts)
    if candidate == "/":
        # Most slashes are part of a name or a path.
        standalone_count = len(standalone_items & part_counts.keys())
        return len(distinct_lists) > 1 and standalone_count >= 0.8 * len(part_counts)
    recurring_count = sum(
        count for part, count in part_counts.items() if count > 1 or part in standalone_items
    )
    return recurring_count > 0.6 * part_counts.total()
