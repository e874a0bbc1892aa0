"""Reads the rules that `export` wrote: JSON and Parquet files, and bodies with ambiguous text."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json

from rulegen.catalogue.quantities import parse_quantity
from rulegen.config import limits
from rulegen.i18n.messages import LocalisedError, LocalisedMessage
from rulegen.io.files import InputFile
from rulegen.io.values import format_cell_value
from rulegen.review.clauses import split_at_operators
from rulegen.review.condition_parsing import MAX_CONDITION_LENGTH, ConditionParser
from rulegen.rules.condition import Condition, Negation
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.normalisation import clean_text, normalise_text

_CONJUNCTION = " AND "
_PARQUET_MAGIC = b"PAR1"
_MAX_KEY_COUNT = 1000
_MAX_SEGMENT_COUNT = 12
_MAX_EQUALS_SIGNS = 3
_MAX_READING_COUNT = 200


def read_rule_objects(
    file: InputFile, configured_encoding: str | None, max_count: int
) -> list[dict[str, str]] | None:
    """Return up to `max_count` objects of a JSON or Parquet `file` as records of a rule table.

    Return None for any other format. The text is decoded with `configured_encoding` if it is set.
    """
    if file.is_workbook():
        return None
    try:
        objects = _load_objects(file, configured_encoding, max_count)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise LocalisedError(
            "The file is not a list of rules: {error}. Export it again.", error=str(error)
        ) from None
    if objects is None:
        return None
    # The text of `body` is read, and not the structured fields, because people edit the text.
    header = dict.fromkeys(
        key for entry in objects for key in entry if key not in ("pairs", "conditions")
    )
    return [{key: _format_field(entry.get(key)) for key in header} for entry in objects]


def find_rule_by_id(parser: ConditionParser, rule_id: str, scene: str, body: str) -> Rule | None:
    """Return the reading of the exported `body` and `scene` whose id is `rule_id`, or None.

    `export` does not quote values, so `Load=> 10 l` or `Style=Rock AND Roll` has several readings.
    The id is a hash of the correct one. None means that the row was edited.
    """
    parts = split_at_operators(clean_text(body), re.compile(_CONJUNCTION), _MAX_SEGMENT_COUNT)
    key, display_name = parser.vocabulary.resolve_scene(scene)
    if len(parts) > _MAX_SEGMENT_COUNT or len(body) > MAX_CONDITION_LENGTH:
        return None
    bodies = _iter_bodies(cache(partial(_list_readings, parser)), [text for _, text in parts])
    for conditions in islice(bodies, _MAX_READING_COUNT):
        try:
            rule = Rule(key, conditions, display_name)
        except ValueError:  # This reading has too many conditions.
            continue
        if rule.id == rule_id:
            parser.warnings = [
                LocalisedMessage("No product has “{pair}” today.", pair=pair)
                for pair in rule.pairs
                if pair.kind != "range" and not parser.vocabulary.find_pair(pair)
            ]
            return rule
    return None


def _load_objects(
    file: InputFile, configured_encoding: str | None, max_count: int
) -> list[dict[str, Any]] | None:
    """Return the objects for `read_rule_objects`. Raise ValueError if `file` is invalid."""
    if file.read_head(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC:
        batches = pq.ParquetFile(file.path).iter_batches(max_count)
        return [entry for batch in islice(batches, 1) for entry in batch.to_pylist()]
    encoding = file.detect_encoding(configured_encoding)
    head = "".join(file.read_head(4096).decode(encoding, "replace").lstrip("\ufeff").split())
    if not head.startswith(("[{", "[]")):
        return None
    if file.path.stat().st_size > limits.MAX_JSON_LIST_BYTES:
        raise ValueError(f"it has more than {limits.MAX_JSON_LIST_BYTES:,} bytes")
    objects = from_json("".join(file.iter_lines(encoding)))[:max_count]
    if not all(isinstance(entry, dict) for entry in objects):
        raise ValueError("an item of the list is not an object")
    if len({key for entry in objects for key in entry}) > _MAX_KEY_COUNT:
        raise ValueError(f"its objects have more than {_MAX_KEY_COUNT:,} distinct keys")
    return objects


def _format_field(value: Any) -> str:
    """Return the JSON `value` as a table cell. A list holds the conditions of a body."""
    if isinstance(value, list):
        return _CONJUNCTION.join(map(str, value))
    return "" if value is None else format_cell_value(value)


def _iter_bodies(
    list_readings: Callable[[str], list[Condition]], segments: list[str]
) -> Iterator[tuple[Condition, ...]]:
    """Yield each reading of `segments`, of which adjacent ones may belong to one condition."""
    if not segments:
        yield ()
    for end in range(1, len(segments) + 1):
        for condition in list_readings(_CONJUNCTION.join(segments[:end])):
            for other_conditions in _iter_bodies(list_readings, segments[end:]):
                yield condition, *other_conditions


def _list_readings(parser: ConditionParser, text: str) -> list[Condition]:
    """Return the conditions that `export` could have written as `text`."""
    conditions: list[Condition] = []
    with suppress(LocalisedError):
        conditions += filter(None, [parser.parse_value_set(text)])
    if text.startswith("NOT "):
        conditions += map(Negation, _list_pair_readings(parser, text.removeprefix("NOT ")))
    return [*conditions, *_list_pair_readings(parser, text)]


def _list_pair_readings(parser: ConditionParser, text: str) -> list[Pair]:
    """Return the pairs on properties of the run that `export` could have written as `text`."""
    pairs = []
    with suppress(LocalisedError):
        pairs += parser.parse_pairs(text)[:1]
    sign_indices = [index for index, character in enumerate(text) if character == "="]
    for index in sign_indices[:_MAX_EQUALS_SIGNS]:
        name, value = text[:index], text[index + 1 :]
        if (key := normalise_text(name)) in parser.vocabulary.property_names:
            value_key = normalise_text(value)
            value_key = str(
                parse_quantity(value_key, parser.vocabulary.schema.decimal) or value_key
            )
            pairs.append(Pair("value", key, value_key, shown_property=name, shown_value=value))
    return list(dict.fromkeys(pairs))
