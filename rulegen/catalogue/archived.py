"""Recognises the cells that mark a product as archived. A draft is not archived."""

from functools import lru_cache

from rulegen.text.normalisation import normalise_column_name, normalise_text

_ARCHIVED_STATUSES = ("archived", "archiviert", "archivado", "archivé", "已归档", "归档")
_TRUE_VALUES = ("true", "yes", "1")
_ARCHIVED_VALUES_BY_COLUMN = dict.fromkeys(
    ("status", "productstatus", "estado", "statut", "状态", "商品状态"), _ARCHIVED_STATUSES
) | dict.fromkeys(("archived", "isarchived"), _TRUE_VALUES)


@lru_cache(20_000)
def is_status_column(name: str) -> bool:
    """Return whether a cell of the column `name` can mark its product as archived."""
    return normalise_column_name(name) in _ARCHIVED_VALUES_BY_COLUMN


@lru_cache(1000)
def is_archived_cell(name: str, cell: str) -> bool:
    """Return whether `cell`, of the column `name`, marks its product as archived."""
    return normalise_text(cell) in _ARCHIVED_VALUES_BY_COLUMN.get(normalise_column_name(name), ())
