"""Splits a category path, such as `Men > Shoes > Boots`, into its levels."""

import re

from rulegen.config import limits

_DELIMITER_PATTERNS = {
    ">": re.compile(r"(?<![=<>-])(?:-?>{1,3}+(?!=)|[›»→＞])"),
    # The slash in "3/4 sleeve" and in "w/ hood" is part of a level.
    "/": re.compile(r"(?<!\b[wW])(?!(?<=\d)/\d)/{1,3}"),
}
DELIMITERS = tuple(_DELIMITER_PATTERNS)
_LEVEL_NAME_PATTERN = re.compile(r"(.+) level \d+")


def split_path(path: str, delimiter: str) -> list[str]:
    """Return the non-empty levels of `path`, up to `MAX_NESTING_DEPTH`, split at `delimiter`."""
    levels = filter(None, map(str.strip, _DELIMITER_PATTERNS[delimiter].split(path)))
    return list(levels)[: limits.MAX_NESTING_DEPTH]


def truncate_path(path: str, delimiter: str, depth: int) -> str:
    """Return the first `depth` levels of `path`, with `delimiter` spelled as in `path`."""
    level_count = level_start = 0
    for match in _DELIMITER_PATTERNS[delimiter].finditer(path):
        level_count += bool(path[level_start : match.start()].strip())
        if level_count == depth:
            return path[: match.start()].strip()
        level_start = match.end()
    return path


def format_level_name(column: str, level: int) -> str:
    """Return the name of the property that holds the 1-based `level` of the paths in `column`."""
    return f"{column} level {level}"


def get_path_column(name: str) -> str | None:
    """Return the column for which `format_level_name` would give `name`, or None."""
    match = _LEVEL_NAME_PATTERN.fullmatch(name)
    return match and match[1]
