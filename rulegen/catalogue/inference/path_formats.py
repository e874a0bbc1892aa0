"""Infers whether a column holds category paths, and their delimiter."""

import re
from collections.abc import Callable, Collection

from rulegen.catalogue.inference.exclusion import URL_PATTERN
from rulegen.catalogue.quantities import parse_quantity
from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import split_cell
from rulegen.catalogue.structures.formats import PathFormat
from rulegen.catalogue.structures.paths import split_path
from rulegen.text.normalisation import normalise_text

_CATEGORY_NAME_PATTERN = re.compile(
    r"[ck]at[eé]g|taxonom|breadcrumb|hierarch|\bpath\b|_path|tree$|product.?type$|department"
    r"|warengruppe|分类|类目|类别|品类"
)
_CANDIDATE_PATTERNS = {">": re.compile("[>›»→＞]|&gt;"), "/": re.compile("/")}
# Of the distinct items. A slash is also common in names such as "T-shirts/Tops".
_MIN_PATH_FRACTIONS = {">": 0.2, "/": 0.5}
_MIN_VALID_FRACTION = 0.9
_MAX_LEVEL_LENGTH = 100


def infer_path_format(
    name: str,
    cells: Collection[str],
    infer_list_schema: Callable[[], PropertySchema],
    is_requested: bool,
) -> PathFormat | None:
    """Return the format of the paths in the distinct `cells` of the column `name`, or None.

    `infer_list_schema` returns how a cell splits into paths. If `is_requested`, the settings give
    a depth, so one path is sufficient evidence.
    """
    has_category_name = bool(_CATEGORY_NAME_PATTERN.search(name))
    for delimiter, pattern in _CANDIDATE_PATTERNS.items():
        min_fraction = 0 if is_requested else _MIN_PATH_FRACTIONS[delimiter]
        candidate_count = sum(1 for cell in cells if pattern.search(cell) and "</" not in cell)
        if candidate_count <= min_fraction * len(cells):
            continue
        schema = infer_list_schema()
        if is_requested:
            schema.separators = [text for text in schema.separators if text != delimiter]
        items = {normalise_text(item) for cell in cells for item in split_cell(cell, schema)}
        levels_by_item = {item: split_path(item, delimiter) for item in items}
        candidates = {item: levels for item, levels in levels_by_item.items() if len(levels) > 1}
        paths = [levels for item, levels in candidates.items() if _is_path(item, levels)]
        if len(paths) <= min_fraction * len(items):
            continue
        if is_requested or (
            len(paths) >= _MIN_VALID_FRACTION * len(candidates)
            and (has_category_name or _is_tree(paths, delimiter))
        ):
            return PathFormat(delimiter=delimiter, separators=schema.separators)
    return None


def _is_path(item: str, levels: list[str]) -> bool:
    """Return whether `item` with these `levels` is no URL, markup, date, size or comparison."""
    return (
        "<" not in item
        and not URL_PATTERN.search(item)
        and all(len(level) <= _MAX_LEVEL_LENGTH for level in levels)
        and all(len(level) > 1 and not parse_quantity(level) for level in levels[:2])
        and any(map(str.isalpha, levels[0]))
    )


def _is_tree(paths: list[list[str]], delimiter: str) -> bool:
    """Return whether `paths` share their roots, and no root also occurs below another.

    With the `delimiter` `/`, they must also be three levels deep, unlike `Black/White`.
    """
    roots = {levels[0] for levels in paths}
    descendants = {level for levels in paths for level in levels[1:]}
    if delimiter == "/":
        deep_count = sum(len(levels) > 2 for levels in paths)
        return 2 * len(roots) <= len(paths) <= 2 * deep_count and roots.isdisjoint(descendants)
    return 2 * len(roots & descendants) < len(roots)
