"""Reads and writes files of links."""

import codecs
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from rulegen.catalogue.columns import ID_COLUMN_NAMES, SCENE_COLUMN_NAMES, find_column
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError, SettingsError
from rulegen.io.atomic import open_atomic
from rulegen.io.paths import resolve_location
from rulegen.io.tables import open_table
from rulegen.io.writers import ArrowCsvWriter, unescape_formula

LINK_SCHEMA = pa.schema([(name, pa.string()) for name in ("product_id", "scene", "rule_id")])
# How a spreadsheet is made to keep leading zeros.
_TEXT_FORMULA = re.compile(r'^="(.*)"$')
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".gz", ".zip", ".json")

logger = logging.getLogger(__name__)


@contextmanager
def open_link_file(
    location: str,
    open_file: Callable[[str], AbstractContextManager[IO[bytes]]] = open_atomic,
    schema: pa.Schema = LINK_SCHEMA,
    is_for_spreadsheet: bool = False,
) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table to `location`, which appears whole or not at all.

    The file is CSV, unless its name ends with .tsv, .jsonl or .parquet. If `is_for_spreadsheet`,
    delimited text starts with a byte-order mark, without which Excel uses the system's code page.
    """
    suffix = resolve_location(location).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise SettingsError(f"{location}: end the name with .csv, .tsv, .jsonl or .parquet.")
    with open_file(location) as file:
        if suffix == ".parquet":
            with pq.ParquetWriter(file, schema) as writer:
                yield writer.write_table
        elif suffix == ".jsonl":
            yield lambda links: file.writelines(map(_encode_json_line, links.to_pylist()))
        else:
            if is_for_spreadsheet:
                file.write(codecs.BOM_UTF8)
            csv_writer = ArrowCsvWriter(file, schema.names, "\t" if suffix == ".tsv" else ",")
            yield csv_writer.write_table
            if not is_for_spreadsheet and (escaped_count := csv_writer.escaped_cell_count):
                logger.warning(
                    f"A spreadsheet would run {escaped_count:,} of the ids and scenes as "
                    "formulas, so they begin with ' here. For a shop's import, write a .jsonl or "
                    ".parquet file, which keeps them as they are."
                )


def build_link_table(links: Sequence[Sequence[str]], schema: pa.Schema = LINK_SCHEMA) -> pa.Table:
    """Return `links`, given as rows, as a table with `schema`."""
    return pa.table([[link[index] for link in links] for index in range(len(schema))], schema)


def read_link_records(source: str) -> list[tuple[int, dict[str, Any]]]:
    """Return the number and the cells of each row of `source`, a table with a scene column."""
    path = resolve_location(source)
    if read_table := {".parquet": pq.read_table, ".jsonl": pa.json.read_json}.get(
        path.suffix.lower()
    ):
        try:
            return list(enumerate(read_table(pa.BufferReader(path.read_bytes())).to_pylist(), 1))
        except pa.ArrowInvalid as error:
            raise CatalogueError(f"Cannot read {source}: {error}") from error
    with open_table(
        path,
        CatalogueSettings(),
        is_header=lambda cells: bool(find_column(cells, SCENE_COLUMN_NAMES)),
    ) as table:
        return [
            (row_number, {name: _decode_cell(cell) for name, cell in record.items()})
            for row_number, record in table.iter_records()
        ]


def read_links(source: str) -> list[tuple[str, str]]:
    """Return the product id and scene of each row of `source`, such as an output of `apply`."""
    links = []
    for row_number, (_, record) in enumerate(read_link_records(source), 1):
        product, scene = (
            record.get(find_column(record, names))
            for names in (ID_COLUMN_NAMES, SCENE_COLUMN_NAMES)
        )
        if not product or not scene:
            raise CatalogueError(
                f"{source}: link {row_number} lacks its product_id or its scene. Give the table "
                "those two columns, and fill in both."
            )
        links.append((str(product), str(scene)))
    return links


def _decode_cell(cell: str) -> str:
    return _TEXT_FORMULA.sub(r"\1", unescape_formula(cell))


def _encode_json_line(link: dict[str, str]) -> bytes:
    return (json.dumps(link, ensure_ascii=False) + "\n").encode()
