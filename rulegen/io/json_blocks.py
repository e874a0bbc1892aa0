"""Parses blocks of JSON Lines in Arrow, where that gives the same values as Python's parser.

Arrow's own type inference is not used. It converts strings to timestamps, and allocates a column
for every distinct key, which takes quadratic memory if values are used as keys.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pydantic_core import from_json

_MAX_FIELD_COUNT = 300
"""Above this, a column for each field costs more than it saves."""
_MAX_EXACT_INTEGER = 2**53
_SCALAR_TYPES = {
    frozenset[type](): pa.null(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


def extend_json_schema(schema: pa.Schema, lines: list[str]) -> pa.Schema | None:
    """Return `schema` with the fields of the objects on `lines`, or None if they have no schema.

    Each field must have one type: a scalar, a list of scalars, or an object of those.
    """
    try:
        records = [from_json(line) for line in lines if line.strip()]
        record_type = _infer_type(records, max_object_depth=2)
        if not pa.types.is_struct(record_type):
            return None
        schema = pa.unify_schemas([schema, pa.schema(record_type)], promote_options="permissive")
    except ValueError, TypeError:
        return None
    field_count = sum(max(field.type.num_fields, 1) for field in schema)
    return schema if field_count <= _MAX_FIELD_COUNT else None


def parse_json_block(lines: list[str], schema: pa.Schema) -> pa.RecordBatch | None:
    """Return a row for each non-blank one of `lines`, or None unless all fit `schema` exactly."""
    content = "\n".join(lines).encode()
    try:
        [batch] = pa.json.read_json(
            pa.BufferReader(content),
            pa.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        ).to_batches()
        batch.validate(full=True)  # An escaped lone surrogate gives invalid UTF-8.
    except ValueError, pa.ArrowException:
        return None
    # Arrow also accepts several objects on a line, and an object on several lines.
    if batch.num_rows != len(lines) - lines.count("") - sum(map(str.isspace, lines)):
        return None
    may_be_rounded = any(
        (pc.max(pc.abs(values)).as_py() or 0) >= _MAX_EXACT_INTEGER
        for values in _iter_leaves(batch.to_struct_array())
        if pa.types.is_floating(values.type)
    )
    return None if may_be_rounded else batch


def _infer_type(values: list[Any], max_object_depth: int, allows_list: bool = True) -> pa.DataType:
    """Return the one type of `values`, or raise TypeError if they are mixed or nested too deep."""
    python_types = frozenset(map(type, values)) - {NoneType}
    if python_types in _SCALAR_TYPES:
        return _SCALAR_TYPES[python_types]
    if python_types == {list} and allows_list:
        items = list(chain.from_iterable(filter(None, values)))
        return pa.list_(_infer_type(items, max_object_depth=0, allows_list=False))
    if python_types == {dict} and max_object_depth:
        values_by_key = defaultdict(list)
        for key, value in chain.from_iterable(map(dict.items, filter(None, values))):
            values_by_key[key].append(value)
        if len(values_by_key) <= _MAX_FIELD_COUNT:
            return pa.struct(
                (key, _infer_type(items, max_object_depth - 1))
                for key, items in values_by_key.items()
            )
    raise TypeError("The values have no single supported type.")


def _iter_leaves(values: pa.Array) -> Iterator[pa.Array]:
    """Yield the arrays of scalars in the nested `values`."""
    if pa.types.is_struct(values.type):
        for index in range(values.type.num_fields):
            yield from _iter_leaves(values.field(index))
    elif pa.types.is_list(values.type):
        yield values.values
    else:
        yield values
