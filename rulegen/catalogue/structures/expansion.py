"""Replaces the cells of structured columns with plain cells.

The matcher imports this module, so it must not import pyspark, pandas or scipy.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa

from rulegen.catalogue.raw_rows import RawRow
from rulegen.catalogue.reference_profile import parse_boolean
from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import escape_list_item, split_cell
from rulegen.catalogue.structures.formats import FALSE_FLAG, PathFormat, StructuredColumns
from rulegen.catalogue.structures.json_cells import (
    PlainCell,
    expand_json_cell,
    format_key_name,
    is_json_cell,
)
from rulegen.catalogue.structures.name_value_lists import parse_name_value_list
from rulegen.catalogue.structures.paths import format_level_name, split_path, truncate_path
from rulegen.text.normalisation import normalise_text

_CHECK_MARKS = frozenset("x×✓✔√")
_CACHE_SIZE = 20_000
_normalise_name = lru_cache(_CACHE_SIZE)(normalise_text)


def parse_flag(cell: str) -> bool | None:
    """Return the boolean in `cell` of a yes/no column, or None. A check mark is true."""
    value = normalise_text(cell).removesuffix(".0")
    return True if value in _CHECK_MARKS else parse_boolean(value)


class CellExpander:
    """Expands cells according to `columns`. The cells of other columns are unchanged."""

    def __init__(self, columns: StructuredColumns) -> None:
        self._columns = columns
        self._column_names = columns.get_column_names()
        self._expand_value_cached = lru_cache(_CACHE_SIZE)(self._expand_value)

    def expand_cell(self, raw_name: str, cell: str) -> list[PlainCell]:
        """Return the plain cells of one `cell` of the column `raw_name`."""
        cells: list[PlainCell] = []
        for name, value in self._expand_container(raw_name, cell):
            key = _normalise_name(name)
            if key in self._columns.path_columns or key in self._columns.flag_columns:
                cells += self._expand_value_cached(name, value)
            elif value:
                cells.append((name, value))
        return cells

    def expand_row(self, row: RawRow) -> RawRow:
        """Return `row` with plain cells."""
        if not self._column_names:
            return row
        expansions = map(self.expand_cell, row.properties, row.values, strict=True)
        cells = list(chain.from_iterable(expansions))
        return row._replace(
            properties=[name for name, _ in cells], values=[value for _, value in cells]
        )

    def expand_cell_lists(self, cell_lists: pa.ListArray) -> pa.ListArray:
        """Return `cell_lists`, the cells of each raw row, expanding each distinct cell once."""
        cells = cell_lists.flatten()
        names = cells.field("property").dictionary_encode()
        name_list, name_indices = names.dictionary.to_pylist(), names.indices.to_numpy()
        is_structured = np.array(list(map(self._is_structured, name_list)), bool)[name_indices]
        if not is_structured.any():
            return cell_lists
        values = cells.field("value").filter(is_structured).dictionary_encode()
        value_list = values.dictionary.to_pylist()
        # A cell's code holds its name's index in the high 32 bits, and its value's in the low 32.
        codes = name_indices[is_structured].astype(np.int64) << 32 | values.indices.to_numpy()
        distinct_codes, expansion_indices = np.unique(codes, return_inverse=True)
        expansions = [
            self.expand_cell(name_list[code >> 32], value_list[code & 0xFFFFFFFF])
            for code in distinct_codes.tolist()
        ]
        new_cells = pa.array(chain.from_iterable(expansions), cells.type)

        # Each input cell becomes a range of the concatenation of `cells` and `new_cells`.
        expansion_lengths = np.array(list(map(len, expansions)), np.int64)
        expansion_starts = len(cells) + np.cumsum(expansion_lengths) - expansion_lengths
        starts, lengths = np.arange(len(cells)), np.ones(len(cells), np.int64)
        starts[is_structured] = expansion_starts[expansion_indices]
        lengths[is_structured] = expansion_lengths[expansion_indices]
        output_offsets = np.concatenate([[0], np.cumsum(lengths)])
        indices = np.repeat(starts - output_offsets[:-1], lengths) + np.arange(output_offsets[-1])
        input_offsets = cell_lists.offsets.to_numpy()
        return pa.ListArray.from_arrays(
            output_offsets[input_offsets - input_offsets[0]].astype(np.int32),
            pa.concat_arrays([cells, new_cells]).take(indices),
            type=cell_lists.type,
        )

    def _is_structured(self, raw_name: str) -> bool:
        name = _normalise_name(raw_name)
        return name in self._column_names or name.partition(".")[0] in self._columns.json_columns

    def _expand_container(self, raw_name: str, cell: str) -> list[PlainCell]:
        """Return the entries of a JSON or name:value `cell`, or else the cell itself."""
        name, columns = _normalise_name(raw_name), self._columns
        entries = None
        if name in columns.json_columns and is_json_cell(cell):
            entries = expand_json_cell(raw_name, cell, columns.json_columns[name])
        elif name in columns.name_value_columns:
            entries = parse_name_value_list(cell, columns.name_value_columns[name])
        elif name not in columns.json_columns and "." in raw_name:
            return [(self._rename_nested_property(raw_name), cell)]
        if entries is None:
            return [(raw_name, cell)]
        entries = [(self._qualify_scene_name(raw_name, key), value) for key, value in entries]
        return [*entries, (raw_name, cell)] if name in columns.retained_columns else entries

    def _qualify_scene_name(self, column: str, key: str) -> str:
        """Return the `key` of an entry of `column`, prefixed if it names another scene column."""
        is_ambiguous = key != column and _normalise_name(key) in self._columns.scene_columns
        return f"{column}.{key}" if is_ambiguous else key

    def _rename_nested_property(self, raw_name: str) -> str:
        """Return the name that `raw_name`, such as `specs.Fabric`, has when `specs` is JSON text.

        The readers join nested names with a dot, and a later file may nest what the run had as
        text.
        """
        column, _, key = raw_name.partition(".")
        if json_format := self._columns.json_columns.get(_normalise_name(column)):
            key = format_key_name(column, key, json_format.qualified_keys)
            return self._qualify_scene_name(column, key)
        return raw_name

    def _expand_value(self, raw_name: str, cell: str) -> list[PlainCell]:
        """Return the plain cells of one `cell` of the path or flag column `raw_name`."""
        name = _normalise_name(raw_name)
        if path_format := self._columns.path_columns.get(name):
            return _expand_paths(raw_name, cell, path_format)
        flag = parse_flag(cell)
        if flag is None:
            return [(raw_name, cell)]
        scene = escape_list_item(self._columns.flag_columns[name])
        return [(raw_name, scene if flag else FALSE_FLAG)]


def expand_batches(
    batches: Iterable[pa.RecordBatch], columns: StructuredColumns
) -> Iterator[pa.RecordBatch]:
    """Yield the raw row `batches` with the structured `columns` expanded."""
    expander = CellExpander(columns)
    for batch in batches:
        index = batch.schema.get_field_index("cells")
        cell_lists = expander.expand_cell_lists(batch["cells"])
        yield batch.set_column(index, batch.schema.field(index), cell_lists)


def _expand_paths(raw_name: str, cell: str, path_format: PathFormat) -> list[PlainCell]:
    """Return the paths in `cell` of the column `raw_name`, and a cell for each of their levels."""
    paths = split_cell(cell, PropertySchema(separators=path_format.separators))
    cells = [(raw_name, cell)]
    if depth := path_format.depth:
        cells = [
            (raw_name, escape_list_item(truncate_path(path, path_format.delimiter, depth)))
            for path in paths
            if path
        ]
    if path_format.has_level_properties:
        cells += [
            (format_level_name(raw_name, level), escape_list_item(text))
            for path in paths
            for level, text in enumerate(split_path(path, path_format.delimiter), 1)
        ]
    return cells
