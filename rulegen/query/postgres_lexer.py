"""Finds the names that a PostgreSQL query may call as functions."""

import re
from collections.abc import Iterator
from itertools import pairwise

from rulegen.query.rows import build_query_error

# https://www.postgresql.org/docs/current/sql-syntax-lexical.html, with
# standard_conforming_strings on. A string continues after a line break, as the same kind.
_LETTER = r"A-Za-z_\x80-\U0010ffff"
_CONTINUATION = r"'(?:[ \t\f]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+'"
_TOKEN = re.compile(
    rf"""
      (?P<ignored>[ \t\n\r\f\v]+|--[^\n\r]*)
    | (?P<comment>/\*)
    | [eE]'(?:[^'\\]|\\.|''|{_CONTINUATION})*+'
    | '[^']*+'
    | (?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?P=tag)
    | (?P<escaped>[uU]&")
    | "(?P<quoted>(?:[^"]|"")*+)"
    | (?P<name>[{_LETTER}][{_LETTER}0-9$]*+)
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_DELIMITER = re.compile(r"/\*|\*/")


def find_function_names(query: str) -> list[str]:
    """Return the identifiers of `query` that precede `(` or follow `.`, outside strings.

    The second case is field notation: `(argument).function` calls `function(argument)`.
    """
    identifiers = []
    for left, right in pairwise(_read_tokens(query)):
        if right[0] == "(":
            identifiers.append(left)
        if left[0] == ".":
            identifiers.append(right)
    return [
        token["quoted"] or token["name"].lower()
        for token in identifiers
        if token["quoted"] or token["name"]
    ]


def _read_tokens(query: str) -> Iterator[re.Match[str]]:
    """Yield the tokens of `query`, without whitespace and comments."""
    offset = 0
    while token := _TOKEN.match(query, offset):
        offset = token.end()
        if token["escaped"]:
            raise build_query_error('Write the identifier after U&" without Unicode escapes.')
        if token["comment"]:
            offset = _find_comment_end(query, offset)
        elif not token["ignored"]:
            yield token


def _find_comment_end(query: str, offset: int) -> int:
    """Return the offset after the nestable block comment whose content starts at `offset`."""
    depth = 1
    for delimiter in _COMMENT_DELIMITER.finditer(query, offset):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    return len(query)
