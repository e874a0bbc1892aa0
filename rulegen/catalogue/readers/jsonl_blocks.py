"""Reads JSON Lines in blocks, in Arrow and on several threads.

`parse_json_lines` defines the result, and reads each block that is irregular or has an error.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.columns import VALUE_COLUMN_NAMES, find_column
from rulegen.catalogue.layouts import LayoutDetector, RecordLayout
from rulegen.catalogue.raw_rows import RowRole, to_raw_batches
from rulegen.catalogue.readers.arrow import convert_wide_batch, has_serialised_attributes
from rulegen.catalogue.readers.jsonl import parse_json_lines
from rulegen.errors import CatalogueError
from rulegen.io.json_blocks import extend_json_schema, parse_json_block

_MAX_BLOCK_LINE_COUNT = 8192
_MAX_BLOCK_LENGTH = 8_000_000
"""In characters."""
_THREAD_COUNT = 3
_MAX_NET_FAILURE_COUNT = 3


class _Block(NamedTuple):
    first_line_number: int
    lines: list[str]


class _BlockFormat(NamedTuple):
    """The fields of the lines so far, and the layout that they give."""

    schema: pa.Schema
    layout: RecordLayout


class JsonLinesReader:
    """Converts the lines of one file, called `file_name` in errors, to batches of raw rows."""

    def __init__(self, file_name: str, layout_detector: LayoutDetector) -> None:
        self._file_name = file_name
        self._layout_detector = layout_detector
        self._format: _BlockFormat | None = None
        self._net_failure_count = 0
        """The blocks that Arrow could not read, minus those that it could."""

    def read_batches(self, lines: Iterable[str]) -> Iterator[pa.RecordBatch]:
        """Yield at least one batch for `lines`, in their order."""
        pending: deque[tuple[_Block, _BlockFormat | None, Future[pa.RecordBatch | None]]] = deque()
        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            for block in _split_blocks(lines):
                conversion = executor.submit(_convert_block, block, self._format)
                pending.append((block, self._format, conversion))
                if len(pending) > _THREAD_COUNT or not self._format:
                    yield from self._finish_block(*pending.popleft())
            while pending:
                yield from self._finish_block(*pending.popleft())

    def _finish_block(
        self,
        block: _Block,
        submitted_format: _BlockFormat | None,
        conversion: Future[pa.RecordBatch | None],
    ) -> Iterator[pa.RecordBatch]:
        """Yield the raw rows of `block`, whose `conversion` with `submitted_format` may fail."""
        batch = conversion.result()
        if batch is None and submitted_format is not self._format:
            batch = _convert_block(block, self._format)
        # In a small file, inferring the format costs more than it saves.
        is_worth_inferring = (
            block.first_line_number > 1 and self._net_failure_count < _MAX_NET_FAILURE_COUNT
        )
        if batch is None and is_worth_inferring:
            extended_format = self._extend_format(block)
            if (batch := _convert_block(block, extended_format)) is not None:
                self._format = extended_format
        self._net_failure_count += 1 if batch is None else -1
        rows = parse_json_lines(
            self._file_name, block.lines, self._layout_detector, block.first_line_number
        )
        if batch is None:
            yield from to_raw_batches(rows)
        else:
            next(rows)  # The detector checks and records the layout of the first product.
            yield batch

    def _extend_format(self, block: _Block) -> _BlockFormat | None:
        """Return the current format with the fields of `block`, or None if there is none."""
        schema = extend_json_schema(
            self._format.schema if self._format else pa.schema([]), block.lines
        )
        if schema is None or _has_ambiguous_keys(schema):
            return None
        try:
            return _BlockFormat(schema, replace(self._layout_detector).detect_layout(schema.names))
        except CatalogueError:
            return None


def _split_blocks(lines: Iterable[str]) -> Iterator[_Block]:
    """Yield `lines` in blocks of bounded size. The first block may be empty."""
    block, length = _Block(1, []), 0
    for line in lines:
        if len(block.lines) >= _MAX_BLOCK_LINE_COUNT or length >= _MAX_BLOCK_LENGTH:
            yield block
            block, length = _Block(block.first_line_number + len(block.lines), []), 0
        block.lines.append(line)
        length += len(line)
    yield block


def _has_ambiguous_keys(schema: pa.Schema) -> bool:
    """Return whether a key of `schema` is empty, or may hold the value of a named property.

    The meaning of `value` depends on the other keys of its object, and a column does not tell a
    missing key from a null.
    """
    objects = (field.type for field in schema if pa.types.is_struct(field.type))
    return any(
        "" in names or find_column(names, VALUE_COLUMN_NAMES)
        for names in (schema.names, *(object_type.names for object_type in objects))
    )


def _convert_block(block: _Block, block_format: _BlockFormat | None) -> pa.RecordBatch | None:
    """Return the raw rows of `block`, or None unless each line is a product of `block_format`."""
    if block_format is None:
        return None
    schema, layout = block_format
    if (records := parse_json_block(block.lines, schema)) is None:
        return None
    # A line without one of these columns has a layout of its own.
    key_columns = [records[name] for name in (layout.id_column, layout.title_column) if name]
    if any(column.null_count or pa.types.is_nested(column.type) for column in key_columns):
        return None
    if not layout.id_column or has_serialised_attributes(schema, layout):
        return None
    try:
        batch = convert_wide_batch(records, layout)
    except CatalogueError:
        return None
    return batch if pc.all(pc.equal(batch["role"], int(RowRole.PRODUCT))).as_py() else None
