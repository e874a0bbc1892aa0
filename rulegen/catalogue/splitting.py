"""Splits a cell into its items."""

import json
import re
from functools import cache, lru_cache

from rulegen.catalogue.schema import DEFAULT_SEPARATORS, PropertySchema
from rulegen.text.normalisation import unescape_html

_SEPARATOR_PATTERNS = {",": "[,，]", ";": "[;；]", "|": "[|｜]", "\n": r"\r\n?|\n"}
_QUOTED = r""""(?:[^"\\]|\\.){0,500}"|'(?:[^'\\]|\\.){0,500}'"""
_UNBOUNDED_QUOTED = _QUOTED.replace("{0,500}", "*+")
# NumPy prints only a space between quoted items.
_LITERAL_ITEM_PATTERN = re.compile(
    rf"""\s*+({_UNBOUNDED_QUOTED}|[^,\[\]]*+)\s*+(?:,|\Z|(?<=\s)(?=['"]))""", re.DOTALL
)
# Braces with a colon are an object, and parentheses without quotes are a remark: neither is a list.
_LIST_LITERAL_PATTERN = re.compile(r"""\[.*\]|\{[^:{}]*\}|\((['"]).*\1,?\)""", re.DOTALL)
_ESCAPE_PATTERN = re.compile(
    r"(?:\\u[0-9a-fA-F]{4})+|\\x(?P<hex>[0-9a-f]{2})|\\(?P<character>.)", re.DOTALL
)
_SPLITTABLE_PATTERN = re.compile(r"""[,，;；|｜、/\r\n]|^\s*(?:["'\[{]|\(["'])""")

# Protected spans, inside which a separator does not split.
_PARENTHESISED = r"\([^()]{0,200}\)|（[^（）]{0,200}）"
_QUOTED_ITEM = rf"(?:^|(?<=[\s,;|、，；]))(?:{_QUOTED})(?=\s*+(?:[,;|、，；/]|$))"
_PROTECTED_IN_NUMBER_LISTS = rf"{_QUOTED_ITEM}|{_PARENTHESISED}|(?<=\d)/(?=\d)"
_PROTECTED = rf"{_PROTECTED_IN_NUMBER_LISTS}|(?<=\d),(?=\d)"
# Every protected span contains a match of this much faster pattern.
_PROTECTION_HINT_PATTERN = re.compile(r"""["'(（,/](?:(?<![,/])|(?<=\d.)\d)""")


def split_cell(cell: str, schema: PropertySchema) -> list[str]:
    """Return the items of `cell`, which is a list literal or is split at `schema.separators`.

    The default separators are applied first, so that `a|b` gives the same items as two cells.
    """
    cell = unescape_html(cell).strip()
    if not _SPLITTABLE_PATTERN.search(cell) and not any(
        separator in cell for separator in schema.separators
    ):
        return [cell]
    if (items := _parse_list_literal(cell)) is not None:
        return items
    primary = tuple(separator for separator in schema.separators if separator in DEFAULT_SEPARATORS)
    secondary = tuple(separator for separator in schema.separators if separator not in primary)
    protected_pattern = _PROTECTED_IN_NUMBER_LISTS if schema.number_lists else _PROTECTED
    items = []
    for part in _split_text(cell, primary, _QUOTED_ITEM):
        if (literal_items := _parse_list_literal(part)) is not None:
            items += literal_items
        else:
            items += map(unquote_item, _split_text(part, secondary, protected_pattern))
    return items


@lru_cache(10_000)
def escape_list_item(item: str) -> str:
    """Return a cell from which `split_cell` recovers the single `item`."""
    return json.dumps([item], ensure_ascii=False) if _SPLITTABLE_PATTERN.search(item) else item


def _split_text(text: str, separators: tuple[str, ...], protected_pattern: str) -> list[str]:
    """Return the stripped parts of `text` between `separators` outside `protected_pattern`."""
    if not separators:
        return [text.strip()]
    separator_pattern = _compile_separator_pattern(separators)
    if not _PROTECTION_HINT_PATTERN.search(text):
        return [part.strip() for part in separator_pattern.split(text)]
    parts, start = [], 0
    for match in _compile_split_pattern(separators, protected_pattern).finditer(text):
        if match.lastgroup == "separator":
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


@cache
def _compile_split_pattern(separators: tuple[str, ...], protected_pattern: str) -> re.Pattern[str]:
    """Return a pattern that matches a protected span, or a separator as the group `separator`."""
    alternatives = _compile_separator_pattern(separators).pattern
    return re.compile(f"{protected_pattern}|(?P<separator>{alternatives})")


@cache
def _compile_separator_pattern(separators: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern that matches the longest of `separators`."""
    return re.compile(
        "|".join(
            _SEPARATOR_PATTERNS.get(separator, re.escape(separator))
            for separator in sorted(separators, key=len, reverse=True)
        )
    )


def _parse_list_literal(cell: str) -> list[str] | None:
    """Return the items of `cell` if it is a JSON, Python, NumPy or PostgreSQL list, else None."""
    if not _LIST_LITERAL_PATTERN.fullmatch(cell):
        return None
    items, position, end = [], 1, len(cell) - 1
    while position < end:
        if not (match := _LITERAL_ITEM_PATTERN.match(cell, position, end)):
            return None
        if match[1] != "None":
            items.append(unquote_item(match[1].strip()))
        position = match.end()
    return items


def unquote_item(item: str) -> str:
    """Return `item` without its enclosing quotes and escapes, or unchanged if it is not quoted."""
    if not item.startswith(("'", '"')) or not re.fullmatch(_UNBOUNDED_QUOTED, item, re.DOTALL):
        return item
    return _ESCAPE_PATTERN.sub(_decode_escape, item[1:-1])


def _decode_escape(match: re.Match[str]) -> str:
    """Return the text of the escape sequence in `match`. Escaped whitespace becomes a space."""
    if match["hex"]:
        return chr(int(match["hex"], 16))
    if character := match["character"]:
        return " " if character in "nrt" else character
    return json.loads(f'"{match[0]}"').encode(errors="replace").decode()
