"""Converts Arrow batches of any schema to raw rows, with vectorised column operations."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.layouts import LayoutDetector, RecordLayout, flatten_to_text
from rulegen.catalogue.raw_rows import (
    PROPERTY_NAME_KEYS,
    RowRole,
    build_nesting_error,
    build_raw_batch,
    to_raw_batches,
)
from rulegen.catalogue.schema import SCENES_PROPERTY
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.catalogue.splitting import escape_list_item
from rulegen.config import limits
from rulegen.io.values import format_cell_value

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
type _Names = pa.Array | pa.Scalar
"""The property name of each element of an array, or one that all elements share."""


class _CellArrays(NamedTuple):
    """Cells as three arrays of equal length."""

    row_indices: np.ndarray
    properties: pa.Array
    values: pa.Array


def convert_arrow_batches(
    batches: Iterable[pa.RecordBatch], layout_detector: LayoutDetector
) -> Iterator[pa.RecordBatch]:
    """Yield `batches` as batches of `RAW_ROW_SCHEMA`. The layout is detected on the first batch."""
    layout = None
    for batch in batches:
        layout = layout or layout_detector.detect_layout(batch.schema.names, _iter_records(batch))
        if layout.property_column or has_serialised_attributes(batch.schema, layout):
            yield from to_raw_batches(
                layout.parse_record(record).validate_id() for record in _iter_records(batch)
            )
        else:
            yield convert_wide_batch(batch, layout)


def has_serialised_attributes(schema: pa.Schema, layout: RecordLayout) -> bool:
    """Return whether a column of `schema` holds all attributes as a string, which needs parsing."""
    return any(
        schema.field(column).type in _STRING_TYPES
        for column, property_name in layout.other_columns.items()
        if not property_name
    )


def _iter_records(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """Yield the rows of `batch`. As a generator, this converts nothing until it is iterated."""
    yield from batch.to_pylist()


def convert_wide_batch(batch: pa.RecordBatch, layout: RecordLayout) -> pa.RecordBatch:
    """Return `batch`, which has one product in each row, as a batch of `RAW_ROW_SCHEMA`."""
    cells = _collect_cells(batch, layout)
    offsets = np.searchsorted(cells.row_indices, np.arange(batch.num_rows + 1))
    ids = [flatten_to_text(value).strip() for value in batch[layout.id_column].to_pylist()]
    title_values = (
        batch[layout.title_column].to_pylist() if layout.title_column else [""] * len(ids)
    )
    # The title of a skipped row holds its `SkipReason`.
    titles = list(map(flatten_to_text, title_values))
    for index, product_id in enumerate(ids):
        if not product_id:
            is_empty = not titles[index] and offsets[index] == offsets[index + 1]
            titles[index] = (SkipReason.EMPTY if is_empty else SkipReason.MISSING_ID).value
    roles = [int(RowRole.PRODUCT if product_id else RowRole.SKIPPED) for product_id in ids]
    return build_raw_batch(ids, titles, roles, offsets, cells.properties, cells.values)


def _collect_cells(batch: pa.RecordBatch, layout: RecordLayout) -> _CellArrays:
    """Return the non-empty cells of the property columns of `batch`, sorted by row index."""
    all_row_indices = np.arange(batch.num_rows)
    no_strings = pa.array([], pa.string())
    chunks = [_CellArrays(all_row_indices[:0], no_strings, no_strings)]
    for column, property_name in layout.other_columns.items():
        for cells in _flatten_cells(all_row_indices, pa.scalar(property_name), batch[column]):
            if property_name == SCENES_PROPERTY and _is_list_type(batch[column].type):
                cells = cells._replace(values=_map_distinct_values(cells.values, escape_list_item))
            chunks.append(cells)
    row_indices = np.concatenate([chunk.row_indices for chunk in chunks])
    values = pa.concat_arrays([chunk.values for chunk in chunks])
    filled_indices = np.flatnonzero(pc.binary_length(values).fill_null(0).to_numpy())
    order = filled_indices[np.argsort(row_indices[filled_indices], kind="stable")]
    return _CellArrays(
        row_indices[order],
        pa.concat_arrays([chunk.properties for chunk in chunks]).take(order),
        values.take(order),
    )


def _flatten_cells(
    row_indices: np.ndarray, names: _Names, values: pa.Array, depth: int = 0
) -> Iterator[_CellArrays]:
    """Yield the leaves of the nested `values` as strings: a vectorised `RawRow.add_cells`.

    `row_indices` and `names` hold the row and the property name of each element of `values`.
    """
    value_type = values.type
    if depth > limits.MAX_NESTING_DEPTH and len(values):
        raise build_nesting_error(_repeat_names(names, 1)[0].as_py())
    if pa.types.is_map(value_type):
        entry_type = pa.struct([("key", value_type.key_type), ("value", value_type.item_type)])
        # A map is one level of nesting, but becomes two: a list of structs.
        yield from _flatten_cells(row_indices, names, values.cast(pa.list_(entry_type)), depth - 1)
    elif _is_list_type(value_type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        parent_indices = np.repeat(np.arange(len(values)), lengths)
        yield from _flatten_cells(
            row_indices[parent_indices],
            _take_names(names, parent_indices),
            values.flatten(),
            depth + 1,
        )
    elif pa.types.is_struct(value_type):
        fields = dict(zip(value_type.names, values.flatten(), strict=True))
        if (
            len(fields) == 2
            and "value" in fields
            and (keys := PROPERTY_NAME_KEYS & fields.keys())
            and not pa.types.is_nested((entry_names := fields[keys.pop()]).type)
        ):
            nested_names = _join_names(names, _convert_to_strings(entry_names).fill_null(""))
            yield from _flatten_cells(row_indices, nested_names, fields["value"], depth + 1)
        else:
            for field_name, field in fields.items():
                # A struct has a field for every property of the catalogue, and most are null.
                indices = np.flatnonzero(field.is_valid().to_numpy(zero_copy_only=False))
                nested_names = _join_names(_take_names(names, indices), pa.scalar(field_name))
                yield from _flatten_cells(
                    row_indices[indices], nested_names, field.take(indices), depth + 1
                )
    else:
        properties = pc.if_else(pc.equal(names, ""), "attributes", names)
        yield _CellArrays(
            row_indices, _repeat_names(properties, len(values)), _convert_to_strings(values)
        )


def _take_names(names: _Names, indices: np.ndarray) -> _Names:
    return names if isinstance(names, pa.Scalar) else names.take(indices)


def _repeat_names(names: _Names, count: int) -> pa.Array:
    """Return `names` as an array. A shared name is repeated `count` times."""
    return pa.repeat(names, count) if isinstance(names, pa.Scalar) else names


def _join_names(parent_names: _Names, child_names: _Names) -> _Names:
    """Return `parent.child` for each element, or `child` where the parent name is empty."""
    dotted_names = pc.binary_join_element_wise(parent_names, child_names, ".")
    return pc.if_else(pc.equal(parent_names, ""), child_names, dotted_names)


def _is_list_type(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _convert_to_strings(values: pa.Array) -> pa.Array:
    """Return the scalar `values` as `format_cell_value` formats them. Nulls stay null."""
    if pa.types.is_float32(values.type):
        # Convert through a string, because widening the float32 0.1 does not give the float64 0.1.
        values = values.cast(pa.string()).cast(pa.float64())
    if values.type in (*_STRING_TYPES, pa.null()):
        return values.cast(pa.string())
    return _map_distinct_values(values, format_cell_value)


def _map_distinct_values(values: pa.Array, function: Callable[[Any], str]) -> pa.Array:
    """Return `function` of each of `values`, calling it once for each distinct value."""
    encoded = values.dictionary_encode()
    results = pa.array(map(function, encoded.dictionary.to_pylist()), pa.string())
    return results.take(encoded.indices)
