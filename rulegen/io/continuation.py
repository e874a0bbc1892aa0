"""Completes continuation rows, which omit the cells that they share with the row above.

Odoo, many ERP reports and pivot tables write a parent's cells once, beside its first child.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from rulegen.io.values import format_cell_value


def is_continuation_row(record: Mapping[Any, Any], parent_columns: Collection[Any]) -> bool:
    """Return whether every one of `parent_columns` is empty in `record`."""
    return not any(format_cell_value(record[column]).strip() for column in parent_columns)


def fill_continuation_rows(
    records: Iterable[Mapping[Any, Any]], parent_columns: Collection[Any]
) -> Iterator[tuple[Mapping[Any, Any], bool]]:
    """Yield each of `records`, and whether it continues the previous one.

    A record continues the previous one if all of `parent_columns` are empty, and then inherits
    them. A record that lacks only some, such as a guest's order, is unchanged.
    """
    parent = None
    for record in records:
        if not is_continuation_row(record, parent_columns):
            parent = record
            yield record, False
        elif parent is None:
            yield record, False
        else:
            yield {**record, **{column: parent[column] for column in parent_columns}}, True
