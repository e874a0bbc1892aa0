"""Splits the list cells of platform exports."""

import re

_COMMA_PATTERN = re.compile(r"(?<!\\),")
_ITEM_PATTERN = re.compile(
    r'\s*+(?:"(?P<quoted>(?:[^"]|""){0,500}+)"\s*+(?=,|\Z)|(?P<plain>(?:\\,|[^,])*+)),?'
)


def split_comma_list(cell: str) -> list[str]:
    """Return the non-empty items of `cell`, split at commas that have no backslash."""
    items = (item.strip().replace("\\,", ",") for item in _COMMA_PATTERN.split(cell))
    return [item for item in items if item]


def split_quoted_comma_list(cell: str) -> list[str]:
    """Return the items of `cell` like `split_comma_list`, but keep an item in quotes whole."""
    if '"' not in cell:
        return split_comma_list(cell)
    items = (
        (match["plain"] or (match["quoted"] or "").replace('""', '"')).strip().replace("\\,", ",")
        for match in _ITEM_PATTERN.finditer(cell)
    )
    return [item for item in items if item]


def split_semicolon_list(cell: str) -> list[str]:
    """Return the non-empty items of `cell`, split at semicolons and line breaks.

    The semicolon of an HTML entity is not a separator.
    """
    items = (item.strip() for item in re.findall(r"(?:&#?\w{1,8};|[^;\n])+", cell))
    return [item for item in items if item]
