"""The functions that `baselines.fuzzing` calls with arbitrary bytes. None of them starts Spark."""

import csv
import io
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from baselines import fuzz_seeds as seeds
from rulegen.catalogue.batch_preparation import prepare_batches
from rulegen.catalogue.inference.decimal_mark import infer_decimal_mark
from rulegen.catalogue.inference.inferrer import SchemaInferrer
from rulegen.catalogue.inference.scene_sources import resolve_scene_sources
from rulegen.catalogue.inference.separators import infer_list_format
from rulegen.catalogue.inference.structured_columns import StructureInferrer
from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.quantities import convert_quantity, group_by_decimal_mark, parse_quantity
from rulegen.catalogue.raw_rows import RAW_ROW_SCHEMA, RawRow, RowRole, to_raw_batches
from rulegen.catalogue.readers.records import ReadContext, read_file_batches
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema, SceneSource, TextSchema
from rulegen.catalogue.splitting import escape_list_item, split_cell
from rulegen.catalogue.structures import name_value_lists, paths
from rulegen.catalogue.structures.expansion import expand_batches
from rulegen.catalogue.structures.formats import JsonFormat, NameValueFormat
from rulegen.catalogue.structures.json_cells import expand_json_cell, is_json_cell
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.recommend import EventSettings
from rulegen.errors import RulegenError
from rulegen.io.files import open_input_file
from rulegen.recommend.event_files import read_event_table
from rulegen.recommend.event_log import build_event_log
from rulegen.recommend.timestamps import rank_timestamps
from rulegen.review.condition_parsing import ConditionParser
from rulegen.review.rule_import import read_rule_table
from rulegen.review.vocabulary import RunVocabulary
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import normalise_text
from rulegen.text.plurals import singularise_word
from rulegen.text.prose import split_sentences, tokenise_prose
from rulegen.workspace import artifacts

_SOURCE_NAME = "input"


@dataclass(frozen=True)
class Target:
    """A `parse` function and its `seeds`. It takes bytes if `is_binary`, and otherwise text."""

    parse: Callable
    seeds: list[str]
    is_binary: bool = False

    def get_seed_inputs(self) -> list[bytes]:
        return [seed.encode() for seed in self.seeds]

    def run_input(self, data: bytes) -> None:
        """Parse `data`. A `RulegenError` is a valid result, and other exceptions propagate."""
        with suppress(RulegenError):
            self.parse(data if self.is_binary else data.decode(errors="ignore"))


def parse_lists(text: str) -> None:
    """Infer the separators of the cells on the lines of `text`, and split `text` with them."""
    for is_list in (False, True):
        schema = infer_list_format(dict.fromkeys(text.split("\n"), 2), 0, is_list)
        "".join(split_cell(text, schema)).encode()
    split_cell(escape_list_item(text), PropertySchema())


def parse_quantities(text: str) -> None:
    """Parse `text` with each decimal mark, and convert it to several units."""
    text = normalise_text(text)
    group_by_decimal_mark([text])
    for decimal_mark in ".,":
        if quantity := parse_quantity(text, decimal_mark):
            for unit in ("", "mg", "m", "l", "€"):
                str(convert_quantity(quantity, unit))


def parse_structured_cell(text: str) -> None:
    """Parse `text` as JSON, and as a name:value list in each format."""
    is_json_cell(text)
    for json_format in (JsonFormat(qualified_keys=["a"]), JsonFormat(has_identifier_keys=True)):
        "".join(map("".join, expand_json_cell("specs", text, json_format))).encode()
    for delimiter in name_value_lists.DELIMITERS:
        for field_count in range(3):
            list_format = NameValueFormat(delimiter=delimiter, trailing_field_count=field_count)
            name_value_lists.parse_name_value_list(text, list_format)


def parse_path(text: str) -> None:
    """Split and truncate the path `text` with each delimiter."""
    paths.get_path_column(text)
    for delimiter in paths.DELIMITERS:
        paths.split_path(text, delimiter)
        paths.truncate_path(text, delimiter, 2)


def parse_description(text: str) -> None:
    """Convert the description `text` to singular words."""
    for sentence in split_sentences(text):
        for word, _ in tokenise_prose(sentence):
            singularise_word(word).encode()


def parse_scene_pattern(text: str) -> None:
    """Parse the first line of `text` as a --scenes value, and match the remainder against it."""
    pattern, _, value = text.partition("\n")
    SceneSource.parse(pattern).selects_value(normalise_text(value))


def parse_column(text: str) -> None:
    """Prepare products whose cells are the lines of `text`, as a property and as scenes."""
    for name, scenes in (("Category", []), ("Description", []), ("Tags", ["Tags"])):
        rows = (
            RawRow(str(index), "Tent", [name], [cell])
            for index, cell in enumerate(text.split("\n"))
        )
        _prepare_products(to_raw_batches(rows), CatalogueSettings(scenes=scenes), _create_context())


def parse_rule_text(text: str) -> None:
    """Parse `text` as conditions, and as the only cell of a rule table."""
    with suppress(RulegenError):
        list(map(str, ConditionParser(_build_vocabulary()).parse_conditions(text)))
    buffer = io.StringIO()
    csv.writer(buffer).writerows([["rule"], [text]])
    parse_rule_table(buffer.getvalue().encode(), CatalogueSettings(encoding="utf-8", delimiter=","))


def parse_rule_table(data: bytes, settings: CatalogueSettings | None = None) -> None:
    """Read the file content `data` as `rulegen import` does, with the format in `settings`."""
    index = SimpleNamespace(vocabulary=_build_vocabulary(), measure_rule=lambda rule: rule.id)
    with _write_temporary_file(data) as path:
        read_rule_table(index, path, settings or CatalogueSettings())


def parse_timestamps(text: str) -> None:
    """Rank the timestamps on the non-blank lines of `text`."""
    if lines := [line.strip() for line in text.split("\n") if line.strip()]:
        rank_timestamps(pd.Series(lines, dtype=pd.StringDtype("pyarrow")), None, str)


def parse_order_log(data: bytes) -> None:
    """Read the file content `data` as an order log."""
    settings = EventSettings()
    with _write_temporary_file(data) as path:
        build_event_log(read_event_table(path, settings, CatalogueSettings()), settings)


def parse_catalogue(data: bytes) -> None:
    """Read the file content `data` as a catalogue in any format, and prepare its products."""
    settings, context = CatalogueSettings(), _create_context()
    with _write_temporary_file(data) as path, open_input_file(path) as file:
        _prepare_products(read_file_batches(file, settings, context), settings, context)


def _create_context() -> ReadContext:
    return ReadContext(_SOURCE_NAME, LayoutDetector(None, None))


def _prepare_products(
    batches: Iterator[pa.RecordBatch], settings: CatalogueSettings, context: ReadContext
) -> None:
    """Infer a schema for the raw row `batches` and apply it, as `prepare_catalogue` does.

    Each row is one product, because merging rows by id requires Spark.
    """
    rows = pa.Table.from_batches(batches, RAW_ROW_SCHEMA).filter(pc.field("role") <= RowRole.PART)
    if not rows.num_rows:
        return
    structure_inferrer = StructureInferrer(settings, None, (), context)
    columns, profile = structure_inferrer.expand_profile(rows["cells"].combine_chunks())
    decimal, _ = infer_decimal_mark(None, None, profile, context)
    scenes = resolve_scene_sources(settings, [], profile, context, columns.flag_columns)
    inferrer = SchemaInferrer(profile, scenes, {}, decimal)
    properties = inferrer.infer_property_schemas(CatalogueSchema(), ())
    schema = CatalogueSchema(
        decimal=decimal, structured_columns=columns, scenes=scenes, properties=properties
    )
    schema = CatalogueSchema.model_validate_json(schema.model_dump_json())
    list(
        prepare_batches(
            expand_batches(rows.to_batches(), columns), schema=schema, job_id=uuid.uuid4().hex
        )
    )


@contextmanager
def _write_temporary_file(data: bytes) -> Iterator[str]:
    """Yield the path of a temporary file with the content `data`."""
    with TemporaryDirectory(prefix="rulegen-fuzz-") as directory:
        path = Path(directory) / _SOURCE_NAME
        path.write_bytes(data)
        yield str(path)


@cache
def _build_vocabulary() -> RunVocabulary:
    """Return the vocabulary of a mock run with a value, a text and two numeric properties."""
    properties = {
        "fabric": PropertySchema(),
        "price": PropertySchema(cuts=[10]),
        "weight": PropertySchema(cuts=[1], unit="kg", common_unit="kg"),
        "description": PropertySchema(text=TextSchema()),
    }
    summary = SimpleNamespace(
        scenes=[SimpleNamespace(key=key, shown=key.title()) for key in ("camping", "office")],
        properties=[
            SimpleNamespace(key=key, shown=key.title(), dropped=False) for key in properties
        ],
    )
    schema = CatalogueSchema(properties=properties, merges_plurals=True)
    pairs = [Pair("value", "fabric", "wool"), Pair("has", "fabric"), Pair("word", "", "coat")]
    fields = ("kind", "property", "value", "shown_property", "shown_value")
    rows = [{"id": pair.id()} | {name: getattr(pair, name) for name in fields} for pair in pairs]
    with TemporaryDirectory(prefix="rulegen-fuzz-") as directory:
        pq.write_table(pa.Table.from_pylist(rows), f"{directory}/pairs.parquet")
        run = SimpleNamespace(
            get_path=lambda _: UPath(directory),
            load={artifacts.SCHEMA: schema, artifacts.SUMMARY: summary}.get,
        )
        return RunVocabulary(run)


TARGETS = {
    "lists": Target(parse_lists, seeds.LISTS),
    "quantities": Target(parse_quantities, seeds.QUANTITIES),
    "structured_cells": Target(parse_structured_cell, seeds.STRUCTURED_CELLS),
    "paths": Target(parse_path, seeds.PATHS),
    "descriptions": Target(parse_description, seeds.DESCRIPTIONS),
    "scene_patterns": Target(parse_scene_pattern, seeds.SCENE_PATTERNS),
    "columns": Target(parse_column, seeds.COLUMNS),
    "rule_text": Target(parse_rule_text, seeds.RULES),
    "rule_tables": Target(parse_rule_table, seeds.RULE_TABLES, is_binary=True),
    "timestamps": Target(parse_timestamps, seeds.TIMESTAMPS),
    "order_logs": Target(parse_order_log, seeds.ORDER_LOGS, is_binary=True),
    "tables": Target(parse_catalogue, seeds.TABLES, is_binary=True),
    "json_files": Target(parse_catalogue, seeds.JSON_FILES, is_binary=True),
    "platform_exports": Target(parse_catalogue, seeds.PLATFORM_EXPORTS, is_binary=True),
    "xml_feeds": Target(parse_catalogue, seeds.XML_FEEDS, is_binary=True),
}
