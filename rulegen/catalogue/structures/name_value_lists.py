"""Parses a cell such as `Fabric:Wool, Fit:Slim` into plain cells."""

import re
from functools import cache

from rulegen.catalogue.structures.formats import NameValueFormat
from rulegen.catalogue.structures.json_cells import PlainCell
from rulegen.text.normalisation import unescape_html

_SEPARATORS = ",，;；|｜\r\n"
_DELIMITER_PATTERNS = {":": "[:：]", "=": "="}
DELIMITERS = tuple(_DELIMITER_PATTERNS)
# By `trailing_field_count`. PrestaShop's last field, the "customized" flag, is optional.
_TRAILING_FIELD_PATTERNS = {
    1: re.compile(r"(?<=\D):\d{1,4}:[01]?\Z|:\d{1,4}\Z"),
    2: re.compile(r":\d{1,4}(?::[01]?)?\Z"),
}


def parse_name_value_list(cell: str, list_format: NameValueFormat) -> list[PlainCell] | None:
    """Return the entries of `cell` in `list_format`, or None if it does not begin with a name.

    An entry ends only where another name follows, so a value may contain separators.
    """
    text = unescape_html(cell).strip(f" {_SEPARATORS}")
    matches = list(_compile_name_pattern(list_format.delimiter).finditer(text))
    if not matches or matches[0].start():
        return None
    trailing_pattern = _TRAILING_FIELD_PATTERNS.get(list_format.trailing_field_count)
    if trailing_pattern:
        # In "Fabric:Cotton, Linen:1", the text after the comma is not a name.
        matches = matches[:1] + [
            match
            for match in matches[1:]
            if trailing_pattern.search(text[max(0, match.start() - 8) : match.start()].rstrip())
        ]
    entries = []
    ends = [*(match.start() for match in matches[1:]), len(text)]
    for match, end in zip(matches, ends, strict=True):
        value = text[match.end() : end].strip(f" {_SEPARATORS}")
        if trailing_pattern:
            value = trailing_pattern.sub("", value)
        entries.append((match["name"].strip(), value.strip()))
    return entries


@cache
def _compile_name_pattern(delimiter: str) -> re.Pattern[str]:
    """Return a pattern that matches a separator, the group `name` and `delimiter`.

    A name has a letter, or is an id of five or more digits as in Taobao's `20000:101`. URL schemes
    and the first numbers of times and ratios do not match.
    """
    delimiter_pattern = _DELIMITER_PATTERNS[delimiter]
    name_character = rf"""[^{_SEPARATORS}:：=?<>{{}}\[\]"]"""
    text_name = (
        rf"(?={name_character}{{0,59}}[^\W\d_]){name_character}{{1,60}}+"
        r"(?!(?<=\d):\d\d?(?!\d)|://)"
    )
    # Taobao's `20000:101:Brand:Acme` has the ids before the names.
    return re.compile(
        rf"(?:\A|[{_SEPARATORS}]) {{0,8}}+(?:\d{{1,12}}:-?\d{{1,20}}:)?"
        rf"(?P<name>{text_name}|\d{{5,12}}+){delimiter_pattern}"
    )
