"""Splits typed rule text at its operators, and recognises negation, in English and Chinese.

This is syntax only. `condition_parsing` decides, with the vocabulary, which reading applies.
"""

import re
from collections.abc import Callable

_QUOTED = r'"(?:[^"]|"")*+"'
_OPAQUE_PATTERN = re.compile(
    rf"(?:(?<=\b(?i:in) )|(?<=\b(?i:in))|(?<=属于 )|(?<=属于))[(（](?:{_QUOTED}|[^()（）\"])*+[)）]"
    rf"|(?<![^=:\s(（,，、|]){_QUOTED}(?![^\s)）,，、|;])|“[^“”]*+”"
)
"""A list of values, or quoted text. An inch mark opens no quotation."""

_EXCEPTION_SEPARATOR = (
    r"(?:[,，] ?| )(?i:but (?:not|no)|(?:but )?(?:except(?: for| if)?|excluding|without)|unless"
    r"|n?or if|nor) |[,，] ?(?i:not) "
    r"|[,，]? ?(?:但是?(?:不是|不要|不包括|不含|排除|非)|也排除|不包括)|[,， ] ?(?:排除|除了)"
)
EXCEPTION_SEPARATOR = re.compile(_EXCEPTION_SEPARATOR)
CLAUSE_SEPARATOR = re.compile(rf"\s(?:AND|and|And|&&?)\s|&&|[;；\n]|并?且 ?|{_EXCEPTION_SEPARATOR}")
OR_SEPARATOR = re.compile(r"(?i),? or |\|\|?|或者?|、")
COMMA_SEPARATOR = re.compile(r"[,，、]")
LIST_SEPARATOR = re.compile(rf"{OR_SEPARATOR.pattern}|[,，]")

# Each pattern is replaced to give the text of the condition that is negated.
_NEGATIONS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"^(?:(?:but )?not |except |excluding |without |排除|不是|不要)", ""),
        (r"^(?:has no |没有)", "has "),
        (r" not in(?= ?_)|不属于", " IN"),
        (r" (?:does not|doesn't) (?:have|contain|include) | (?:has|contains) not? ", " has "),
        (r"不包?含有?", "含"),
        (r"=? ?(?:!=|<>|≠)| is not | isn't |不为|不是|不等于", "="),
    )
]
NEGATED_VALUE_PATTERN = re.compile(
    r"(?i)(?P<name>.+?) ?[=＝:：] ?(?:(?:not?|non|without|except|excluding) |[!非])(?P<value>.+)"
)
"""Such a value, as in `Finish=No Iron`, is a negation only if the remainder is a known value."""

_OPERATOR = r"(?: ?= ?| )in ?| ?属于 ?"
_LIST = r"[(（](?P<values>.*)[)）]"
SET_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"at least (?P<count>\d{{1,3}}) of (?P<name>.+?)(?:{_OPERATOR}){_LIST}",
        rf"(?P<name>.+?) ?至少 ?(?P<count>\d{{1,3}}) ?个(?:{_OPERATOR}){_LIST}",
        rf"(?P<name>.+?)(?:{_OPERATOR}){_LIST}",
        r"(?:(?P<name>.+?)(?: has | ?= ?))?at least (?P<count>\d{1,3}) of (?P<values>.+)",
        r"(?P<name>.+?)(?: is | has | ?= ?)(?:one|any) of (?P<values>.+)",
        r"(?P<name>.+?) ?在 ?(?P<values>.+?) ?中至少有? ?(?P<count>\d{1,3}) ?个",
    )
]

_MAX_MERGED_PARTS = 8


def mask_literals(text: str) -> str:
    """Return `text` with the same length, and no operator inside its lists and quotations."""
    return _OPAQUE_PATTERN.sub(lambda match: "_" * len(match[0]), text)


def split_at_operators(
    text: str,
    separator: re.Pattern[str],
    max_count: int,
    is_atomic: Callable[[str, str], object] | None = None,
) -> list[tuple[str, str]]:
    """Return the (preceding separator, part) tuples of `text`, split at most `max_count` times.

    Adjacent parts stay joined where `is_atomic` accepts their separator and their joint text.
    """
    matches = zip(range(max_count), separator.finditer(mask_literals(text)), strict=False)
    spans = [(0, 0), *(match.span() for _, match in matches), (len(text), len(text))]
    parts, first = [], 0
    while first < len(spans) - 1:
        operator, start = text[slice(*spans[first])], spans[first][1]
        ends = range(min(first + _MAX_MERGED_PARTS, len(spans) - 1), first + 1, -1)
        first = next(
            (end for end in ends if is_atomic and is_atomic(operator, text[start : spans[end][0]])),
            first + 1,
        )
        if part := text[start : spans[first][0]].strip():
            parts.append((operator, part))
    return parts


def strip_negation(text: str) -> str | None:
    """Return the condition that `text` negates with an operator, or None if it has none."""
    masked_text = mask_literals(text)
    for pattern, replacement in _NEGATIONS:
        if match := pattern.search(masked_text):
            return (text[: match.start()] + replacement + text[match.end() :]).strip()
    return None


def strip_quotes(text: str) -> str | None:
    """Return the content of `text` if it is one quotation, and else None."""
    if re.fullmatch(_QUOTED, text):
        return text[1:-1].replace('""', '"') or None
    match = re.fullmatch(r"“([^“”]+)”|'([^']+)'|‘([^‘’]+)’|「([^「」]+)」", text)
    return match and match[match.lastindex or 0]
