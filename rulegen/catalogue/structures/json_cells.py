"""Parses a cell that holds JSON, or a Python, Ruby or hstore literal, into plain cells."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

from rulegen.catalogue.splitting import unquote_item
from rulegen.catalogue.structures.formats import JsonFormat
from rulegen.config import limits
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_column_name, normalise_text, unescape_html

_QUOTED_KEY = r"""u?\\?["'][^"'\n]{1,200}+(?<=[^\s])["']\s*+(?::|=>)"""
_HSTORE_PATTERN = re.compile(r'"[^"\n]{1,200}+"\s*+=>')
# These prefixes are neither text nor a complete flat list, which `split_cell` parses.
_PREFIX_PATTERN = re.compile(
    rf"""["']?\[\s*+\{{|\[\s*+[\[(]\s*+u?["']|{_HSTORE_PATTERN.pattern}"""
    r"""|\{\s*+(?::\w++\s*+=>|\w[\w ]{0,60}+:)"""
    r"""|\{\s*+["'][^{}]*+\Z|\[\s*+["'][^\[\]]*+\Z"""
    r"""|a:\d++:\{"""  # PHP's serialize(), which is recognised only to be omitted.
)
_OBJECT_PATTERN = re.compile(rf"\{{\s*+{_QUOTED_KEY}")
_MARKUP_PATTERN = re.compile(r"</[a-zA-Z]{1,10}>")
_TOKEN_PATTERN = re.compile(
    r"""u?(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"""|(?P<unclosed>["'].*+)"""
    r"""|(?P<punctuation>=>|[\[\]{}(),]|:(?![a-zA-Z_]\w*+\s*+=>))"""
    r"""|:?(?P<word>[^\s\[\]{}(),:"'](?:[^\[\]{},:"'=)]|=(?!>))*+)""",
    re.DOTALL,
)
_JSON_PUNCTUATION = {"=>": ":", "(": "[", ")": "]"}
_CLOSING_BRACKETS = {"[": "]", "{": "}"}
_NULL_WORDS = frozenset({"null", "none", "nil", "nan"})

# In order of preference, and in the form of `normalise_column_name`.
_NAME_KEYS = (
    *("attributename", "attrname", "propertyname", "specname", "featurename", "属性名"),
    *("name", "key", "property", "attribute", "label", "title", "attributecode", "traittype"),
    *("code", "k", "名称", "属性"),
)
_VALUE_KEYS = (
    *("valuename", "value", "values", "attributevalue", "attrvalue", "propertyvalue"),
    *("specvalue", "featurevalue", "options", "option", "val", "v", "属性值", "值"),
)
_LABEL_KEYS = ("name", "label", "title", "displayname", "value", "text", "名称")
_UNIT_KEYS = ("unit", "units", "unittext", "uom")
_GENERIC_KEY_PATTERN = re.compile(
    r"id|url|link|slug|code|amount|currency|units?|min|max|count|\d+"
    r"|(?:en|de|fr|es|it|nl|pt|zh|ja|ko|ru|pl|ar)(?:[-_][a-z]{2})?"
)

PlainCell = tuple[str, str]
"""A property name and a value."""


class ParsedLiteral(NamedTuple):
    """The result of `parse_literal`."""

    value: Any
    """None if nothing could be parsed."""
    is_complete: bool


def is_json_cell(cell: str) -> bool:
    """Return whether `cell` is or contains an object, a nested list, or the start of either."""
    if "{" not in cell and "[" not in cell and "=>" not in cell:
        return False
    text = unescape_html(cell).strip()
    if _PREFIX_PATTERN.match(text) or _OBJECT_PATTERN.match(text):
        return True
    return bool(_OBJECT_PATTERN.search(text)) and not _MARKUP_PATTERN.search(text)


def parse_literal(cell: str) -> ParsedLiteral:
    """Return the value of `cell`. If `cell` is truncated, the value has its complete entries."""
    text = cell.strip()
    if (value := _load_json(text)) is not None:
        return ParsedLiteral(value, True)
    if "&quot;" in text or "&#" in text:
        text = unescape_html(text)
    if text.startswith(('{\\"', '[{\\"')):
        text = text.replace('\\"', '"')
    if _HSTORE_PATTERN.match(text):
        text = f"{{{text}}}"
    if not text.startswith(("[", "{")):
        return ParsedLiteral(None, False)
    json_text, is_complete = _convert_to_json(text)
    # The brackets also accept several objects that are separated by commas.
    values = _load_json(f"[{json_text}]")
    if not values:
        return ParsedLiteral(None, False)
    return ParsedLiteral(values[0] if len(values) == 1 else values, is_complete)


def expand_json_cell(column: str, cell: str, json_format: JsonFormat) -> list[PlainCell]:
    """Return the plain cells in the literal `cell` of `column`.

    The entries of a name/value list and the keys of an object become properties under their own
    names. Generic keys, those that `json_format` qualifies and those of records are prefixed with
    `column`.
    """
    value = parse_literal(cell).value
    if json_format.has_identifier_keys and isinstance(value, dict):
        value = list(value.values())
    return list(_flatten_value(column, value, json_format.qualified_keys, 0, is_root=True))


def format_key_name(column: str, key: str, qualified_keys: Collection[str]) -> str:
    """Return the property of the top-level `key` of `column`, with a prefix if it is ambiguous."""
    normalised_key = normalise_text(key)
    if normalised_key in _LABEL_KEYS:
        return column
    is_ambiguous = normalised_key in qualified_keys or _GENERIC_KEY_PATTERN.fullmatch(
        normalised_key
    )
    return f"{column}.{key.strip()}" if is_ambiguous else key.strip()


def _load_json(text: str) -> Any:
    """Return the value of the JSON `text`, or None if it is invalid."""
    try:
        return from_json(text.encode(errors="replace"))
    except ValueError:
        return None


def _convert_to_json(text: str) -> tuple[str, bool]:
    """Return the literal `text` in JSON syntax, and whether all its brackets were closed.

    Truncated text is cut after its last complete entry. An entry of an inner object is not
    complete on its own, because `{"name": "Colour"` is meaningless without its value.
    """
    tokens: list[str] = []
    closers: list[str] = []
    complete_token_count, complete_closers = 0, ""
    for match in _TOKEN_PATTERN.finditer(text):
        if match["unclosed"] or len(closers) > 2 * limits.MAX_NESTING_DEPTH:
            break
        if match["string"]:
            tokens.append(json.dumps(unquote_item(match["string"])))
            continue
        if match["word"]:
            word = match["word"].strip()
            if closers or word not in ("|", ";"):
                tokens.append("null" if word.lower() in _NULL_WORDS else json.dumps(word))
            else:
                tokens.append(",")
            continue
        token = _JSON_PUNCTUATION.get(match[0], match[0])
        is_closer = token in ("]", "}")
        if is_closer and tokens[-1:] == [","]:
            tokens.pop()
        if token in _CLOSING_BRACKETS:
            closers.append(_CLOSING_BRACKETS[token])
        elif is_closer and closers:
            closers.pop()
        if (is_closer or token == ",") and "}" not in closers[1:]:
            complete_token_count = len(tokens) + is_closer
            complete_closers = "".join(reversed(closers))
        tokens.append(token)
    if closers:
        return " ".join(tokens[:complete_token_count]) + complete_closers, False
    return " ".join(tokens), True


def _flatten_value(
    name: str, value: Any, qualified_keys: Collection[str], depth: int, is_root: bool = False
) -> Iterator[PlainCell]:
    """Yield a cell for each scalar in `value`, which belongs to the property `name`.

    `is_root` says that `name` is the column, whose keys need no prefix. Values below
    `MAX_NESTING_DEPTH`, or with a name above `MAX_PROPERTY_NAME_LENGTH`, are omitted.
    """
    if depth > limits.MAX_NESTING_DEPTH or len(name) > limits.MAX_PROPERTY_NAME_LENGTH:
        return
    if isinstance(value, list):
        # [{"Fabric": "Wool"}, {"Fit": "Slim"}] is one object, whereas records repeat their keys.
        is_root &= len(value) == 1 or all(type(item) is dict and len(item) == 1 for item in value)
        for item in value:
            is_entry = is_root and not (isinstance(item, dict) and len(item) > 1)
            yield from _flatten_value(name, item, qualified_keys, depth + 1, is_entry)
    elif isinstance(value, dict):
        yield from _flatten_object(name, value, qualified_keys, depth, is_root)
    elif isinstance(value, str) and is_json_cell(value):
        inner_value = parse_literal(value).value
        yield from _flatten_value(name, inner_value, qualified_keys, depth + 1, is_root)
    elif value is not None and (text := format_cell_value(value).strip()):
        yield name, text


def _flatten_object(
    name: str, mapping: dict[str, Any], qualified_keys: Collection[str], depth: int, is_root: bool
) -> Iterator[PlainCell]:
    """Yield the cells of `mapping`. The other parameters are those of `_flatten_value`."""
    keys = {normalise_column_name(key): key for key in mapping}
    name_key, value_key, label_key, unit_key = (
        next((keys[key] for key in candidates if key in keys), None)
        for candidates in (_NAME_KEYS, _VALUE_KEYS, _LABEL_KEYS, _UNIT_KEYS)
    )
    if value_key and (name_key or unit_key):
        entry_name = mapping[name_key] if name_key else name
        if isinstance(entry_name, str | int) and (entry_name := str(entry_name).strip(" :：")):
            value = mapping[value_key]
            if unit_key and mapping[unit_key] and isinstance(value, str | int | float):
                value = f"{format_cell_value(value)} {mapping[unit_key]}"
            if not is_json_cell(entry_name):
                yield from _flatten_value(entry_name, value, qualified_keys, depth + 1)
            return
    for key, value in mapping.items():
        if key == label_key or not key.strip():
            child_name = name
        elif is_root and normalise_column_name(key) not in _LABEL_KEYS:
            child_name = format_key_name(name, key, qualified_keys)
        else:
            child_name = f"{name}.{key.strip()}"
        yield from _flatten_value(child_name, value, qualified_keys, depth + 1)
