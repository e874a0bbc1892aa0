"""The raw row, which every reader produces: an id, a title and text cells."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.archived import is_archived_cell, is_status_column
from rulegen.catalogue.columns import ID_COLUMN_NAMES, TITLE_COLUMN_NAMES
from rulegen.catalogue.references import CellFinder, collect_references
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_column_name

CELL_TYPE = pa.struct([("property", pa.string()), ("value", pa.string())])
RAW_ROW_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("title", pa.string()),
        ("role", pa.int32()),
        # A hash of the id, by which products are sampled and ordered.
        ("key", pa.int64()),
        ("cells", pa.list_(CELL_TYPE)),
        ("image_url", pa.string()),
        ("variant_skus", pa.list_(pa.string())),
        ("is_archived", pa.bool_()),
    ]
)
ID_HASH_RANGE = 2**62
PROPERTY_NAME_KEYS = {"name", "key", "property", "attribute"}
"""The keys that name the property in an object such as `{"name": "Fit", "value": "Slim"}`."""

_MAX_BATCH_SIZE = 16_000_000
"""In characters, including the overhead of each cell and row."""
_CELL_OVERHEAD = 50
_ROW_OVERHEAD = 200
_ROUNDED_ID_PATTERN = r"^\d[.,]\d+[eE]\+\d\d$"
_FOOTER_PATTERN = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|合计|总计)\W*")
_NOTE_PATTERN = re.compile(rf"{_FOOTER_PATTERN.pattern}|.* .*")
_ID_HEADERS = {header for name in ID_COLUMN_NAMES.split() for header in (name, name.upper())}
_LIST_TYPES = (list, tuple, set, np.ndarray)


class RawRowError(CatalogueError):
    """An error whose message does not name the source yet."""


class RowRole(IntEnum):
    """How `merge_rows` treats a raw row."""

    PRODUCT = 0
    """A whole product. Another such row with its id must be the same product."""
    PART = 1
    """A variant, or a row of a long table. It is merged into the product with its id."""
    LINK = 2
    """Merged like a part, but it does not create a product."""
    TITLE = 3
    """The title of a product that has variants and no row of its own."""
    SKIPPED = 4
    """Not a product. Its title is a `SkipReason`."""
    ERROR = 5
    """Its title is the message of an error that was raised on a Spark worker."""


class RawRow(NamedTuple):
    """One row of a source. `properties` and `values` are parallel lists, one entry per cell."""

    id: str
    title: str
    properties: list[str]
    values: list[str]
    role: RowRole = RowRole.PRODUCT
    image_url: str = ""
    """If empty, it is searched for in the cells."""
    sku: str = ""
    """If empty, SKUs are searched for in the cells."""
    is_archived: bool = False
    """If false, a status is searched for in the cells."""

    @classmethod
    def from_message(cls, role: RowRole, text: str) -> RawRow:
        """Return a skipped row or an error row, according to `role`, with the title `text`."""
        return cls("", text, [], [], role)

    def validate_id(self) -> RawRow:
        """Return this table row, or a skipped row if its id shows that it is not a product."""
        if not self.id:
            reason = SkipReason.MISSING_ID if self.title or self.values else SkipReason.EMPTY
            return RawRow.from_message(RowRole.SKIPPED, reason)
        pattern = _FOOTER_PATTERN if self.values else _NOTE_PATTERN
        if not self.title and pattern.fullmatch(self.id):
            return RawRow.from_message(RowRole.SKIPPED, SkipReason.NOTE_OR_TOTAL)
        if (
            self.id in _ID_HEADERS
            and normalise_column_name(self.title) in TITLE_COLUMN_NAMES.split()
        ):
            return RawRow.from_message(RowRole.SKIPPED, SkipReason.REPEATED_HEADER)
        # Exports write ="007" to stop a spreadsheet from dropping leading zeros.
        if self.id.startswith('="') and self.id.endswith('"'):
            return self._replace(id=self.id[2:-1]).validate_id()
        return self

    def has_total_label(self) -> bool:
        """Return whether a cell, such as `Subtotal`, marks this row as a sum of other rows."""
        return any(map(_FOOTER_PATTERN.fullmatch, self.values))

    def add_cells(self, name: str, value: Any, depth: int = 0) -> None:
        """Append a cell of the property `name` for each scalar in `value`.

        Nested property names are joined by a dot. Raise RawRowError if `depth` exceeds the limit.
        """
        if depth > limits.MAX_NESTING_DEPTH:
            raise build_nesting_error(name)
        _check_name_length(name)
        if isinstance(value, _LIST_TYPES):
            for item in value:
                if type(item) is str and item and name:
                    self.properties.append(name)
                    self.values.append(item)
                else:
                    self.add_cells(name, item, depth + 1)
        elif hasattr(value, "items"):
            self._add_mapping(name, value, depth)
        elif text := format_cell_value(value):
            self.properties.append(name or "attributes")
            self.values.append(text)

    def _add_mapping(self, name: str, mapping: Mapping[Any, Any], depth: int) -> None:
        """Append the cells of `mapping`, prefixing its keys with `name` unless that is empty."""
        if (
            len(mapping) == 2
            and "value" in mapping
            and (name_keys := PROPERTY_NAME_KEYS & mapping.keys())
            and not isinstance(entry_name := mapping[name_keys.pop()], (*_LIST_TYPES, Mapping))
        ):
            mapping = {entry_name: mapping["value"]}
        properties, values = self.properties, self.values
        for key, value in mapping.items():
            if name or type(key) is not str:
                key = f"{name}.{key}" if name else str(key)
            # Fast path without recursion: nearly every value is a string or a list of one string.
            if type(value) is list and len(value) == 1:
                value = value[0]
            if type(value) is str:
                if value:
                    properties.append(key)
                    values.append(value)
            elif value is not None:
                self.add_cells(key, value, depth + 1)


def build_nesting_error(name: str) -> CatalogueError:
    """Return the error for the property `name`, which exceeds the nesting limit."""
    return RawRowError(
        f"'{name[:80]}' is nested more than {limits.MAX_NESTING_DEPTH} deep. Flatten it."
    )


def _check_name_length(name: str) -> None:
    """Raise RawRowError if the property `name` exceeds `MAX_PROPERTY_NAME_LENGTH`."""
    if len(name) > limits.MAX_PROPERTY_NAME_LENGTH:
        raise RawRowError(
            f"The property name that begins '{name[:40]}' has more than "
            f"{limits.MAX_PROPERTY_NAME_LENGTH:,} characters. Shorten it or remove the property."
        )


def hash_product_id(product_id: str) -> int:
    """Return a stable hash of `product_id` in [0, ID_HASH_RANGE). Sampling depends on its value."""
    digest = hashlib.blake2b(product_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest) % ID_HASH_RANGE


def to_raw_batches(rows: Iterable[RawRow]) -> Iterator[pa.RecordBatch]:
    """Yield `rows` in batches: at least one, so that an empty source still has a schema."""
    row_iterator, is_exhausted = iter(rows), False
    while not is_exhausted:
        ids: list[str] = []
        titles, roles, offsets = [], [], [0]
        properties: list[str] = []
        values: list[str] = []
        image_urls: dict[int, str] = {}
        skus: dict[int, list[str]] = {}
        archived_rows = []
        batch_size = 0
        for row in row_iterator:
            if row.image_url:
                image_urls[len(ids)] = row.image_url
            if row.sku:
                skus[len(ids)] = [row.sku]
            if row.is_archived:
                archived_rows.append(len(ids))
            ids.append(row.id)
            titles.append(row.title)
            roles.append(int(row.role))
            properties += row.properties
            values += row.values
            offsets.append(len(values))
            batch_size += len("".join(row.values)) + len(row.title)
            batch_size += _CELL_OVERHEAD * len(row.values) + _ROW_OVERHEAD
            if batch_size >= _MAX_BATCH_SIZE:
                break
        else:
            is_exhausted = True
        yield build_raw_batch(
            ids, titles, roles, offsets, properties, values, image_urls, skus, archived_rows
        )


def build_raw_batch(
    ids: list[str],
    titles: Any,
    roles: Any,
    offsets: Any,
    properties: Any,
    values: Any,
    image_urls: dict[int, str] | None = None,
    skus: dict[int, list[str]] | None = None,
    archived_rows: Iterable[int] = (),
) -> pa.RecordBatch:
    """Return a batch of `RAW_ROW_SCHEMA` from its columns, as lists or arrays.

    Row i has the cells `offsets[i]:offsets[i + 1]` of `properties` and `values`. `image_urls`,
    `skus` and `archived_rows` are by row index. Raise RawRowError if a name or a cell is too long,
    or if an id is in scientific notation.
    """
    cells = pa.StructArray.from_arrays(
        [pa.array(properties, pa.string()), pa.array(values, pa.string())], fields=list(CELL_TYPE)
    )
    cell_lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), cells)
    cell_finder = CellFinder(cell_lists)
    for name in cell_finder.names:
        _check_name_length(name)
    references = collect_references(cell_finder, image_urls or {}, skus or {})
    is_archived = np.zeros(len(ids), bool)
    is_archived[list(archived_rows)] = True
    for row_index, name, cell in cell_finder.find_cells(is_status_column):
        is_archived[row_index] |= is_archived_cell(name, cell)
    batch = pa.record_batch(
        [ids, titles, roles, list(map(hash_product_id, ids)), cell_lists, *references, is_archived],
        RAW_ROW_SCHEMA,
    )
    _check_cell_lengths(batch)
    rounded_ids = batch["id"].filter(pc.match_substring_regex(batch["id"], _ROUNDED_ID_PATTERN))
    if len(rounded_ids):
        raise RawRowError(
            f"The id '{rounded_ids[0]}' was rounded by a spreadsheet or as a float, and has lost "
            "digits. Export the file again, and keep the column of ids as text."
        )
    return batch


def _check_cell_lengths(batch: pa.RecordBatch) -> None:
    """Raise RawRowError if a string in `batch` has more than `MAX_CELL_LENGTH` characters."""
    cells = batch["cells"].flatten()
    for texts in (batch["id"], batch["title"], cells.field("property"), cells.field("value")):
        # The byte length is a cheap upper bound on the character count.
        if (pc.max(pc.binary_length(texts)).as_py() or 0) > limits.MAX_CELL_LENGTH:
            lengths = pc.utf8_length(texts).to_numpy()
            if lengths.max() > limits.MAX_CELL_LENGTH:
                raise RawRowError(
                    f"The cell that begins '{texts[lengths.argmax()].as_py()[:40]}' has more than "
                    f"{limits.MAX_CELL_LENGTH:,} characters. Shorten it or remove its column."
                )
