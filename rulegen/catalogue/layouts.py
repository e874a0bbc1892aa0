"""Detects which columns of a record hold the id, the title and the properties."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from pydantic_core import from_json

from rulegen.catalogue.columns import (
    ID_COLUMN_NAMES,
    OTHER_TITLE_COLUMN_NAMES,
    PRODUCT_ID_COLUMN_NAMES,
    PROPERTY_COLUMN_NAMES,
    VALUE_COLUMN_NAMES,
    describe_unknown_column,
    find_column,
    find_id_column,
    find_title_column,
)
from rulegen.catalogue.raw_rows import RawRow, RowRole
from rulegen.catalogue.schema import SCENES_PROPERTY
from rulegen.catalogue.splitting import escape_list_item
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.values import format_cell_value
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name

SourceRecord = Mapping[Any, Any]
_CONTAINER_COLUMN_NAMES = ("attributes", "properties", "属性")
_MAX_LONG_TABLE_COLUMN_COUNT = 8
_MAX_TITLE_SEARCH_RECORDS = 10_000
_MAX_CACHED_LAYOUTS = 1000


@dataclass(frozen=True)
class RecordLayout:
    """The role of each column.

    A wide record has a column for each property. A long record holds one property, whose name is
    in `property_column` and whose value is in `value_column`.
    """

    id_column: Any
    title_column: Any
    property_column: Any
    value_column: Any
    other_columns: dict[Any, str]
    """The property name of each other column. It is empty for a container of properties."""
    title_property: str | None = None
    """The property that holds the title, in a long table without a title column."""

    def parse_record(self, record: SourceRecord) -> RawRow:
        """Return `record`, which has this layout's columns, as a raw row."""
        product_id = flatten_to_text(record.get(self.id_column)).strip()
        title = flatten_to_text(record.get(self.title_column))
        role = RowRole.PART if self.property_column else RowRole.PRODUCT
        row = RawRow(product_id, title, [], [], role)
        for column, name in self.other_columns.items():
            value = record[column]
            if type(value) is str:
                if not name and (attributes := _parse_json_object(value)) is not None:
                    row.add_cells(name, attributes)
                elif value:
                    row.properties.append(name or str(column))
                    row.values.append(value)
            elif name == SCENES_PROPERTY and isinstance(value, list):
                row.add_cells(
                    name, [escape_list_item(item) if type(item) is str else item for item in value]
                )
            elif value is not None:
                row.add_cells(name, value)
        if self.property_column:
            name, value = format_cell_value(record[self.property_column]), record[self.value_column]
            if self.title_property and (
                normalise_column_name(name) == normalise_column_name(self.title_property)
            ):
                return row._replace(title=flatten_to_text(value))
            row.add_cells(name.strip() or "(no name)", value)
        return row


@dataclass
class LayoutDetector:
    """Parses records whose columns may vary, detecting a layout for each set of columns."""

    id_column: str | None = None
    title_column: str | None = None
    requires_named_columns: bool = True
    """Whether `id_column` and `title_column` must exist. A previous run's columns need not."""
    requires_id: bool = True
    is_link_file: bool = False
    is_id_column_from_run: bool = False
    """Whether `id_column` is a run's. Only the `id` of the native form may then replace it."""
    is_released: bool = False
    """Whether the records are read for a run whose schema has reader version 1."""
    detected_layout: RecordLayout | None = None
    """The latest layout that has a title column, or else the first layout."""
    _layout_cache: dict[tuple[Any, ...], RecordLayout] = field(default_factory=dict)

    def parse_record(self, record: SourceRecord) -> RawRow:
        """Return `record` as a raw row, using the cached layout of its columns."""
        columns = tuple(record)
        if columns not in self._layout_cache:
            if len(self._layout_cache) > _MAX_CACHED_LAYOUTS:
                self._layout_cache.clear()
            self._layout_cache[columns] = self.detect_layout(columns)
        return self._layout_cache[columns].parse_record(record)

    def detect_layout(
        self, columns: Collection[Any], records: Iterable[SourceRecord] = ()
    ) -> RecordLayout:
        """Return the layout of `columns`, or raise CatalogueError if a required one is missing.

        `records` is read only for a long table, to find the property that holds titles.
        """
        if len(columns) > limits.MAX_COLUMN_COUNT:
            raise CatalogueError(
                f"There are {len(columns):,} columns, and the limit is "
                f"{limits.MAX_COLUMN_COUNT:,}. Remove the columns that do not describe products."
            )
        property_column, value_column = _find_long_table_columns(columns)
        id_column = self._resolve_id_column(
            columns, is_row_a_product=not (property_column or self.is_link_file)
        )
        remaining_columns = [
            column for column in columns if column not in (id_column, property_column, value_column)
        ]
        title_column = find_column(
            remaining_columns, normalise_column_name(self.title_column or "")
        )
        if not (title_column or (property_column and self.title_column) or self.is_link_file):
            self._check_title_is_optional(remaining_columns)
            title_column = find_title_column(remaining_columns, id_column)
            if not (title_column or self.is_released):
                title_column = find_column(remaining_columns, OTHER_TITLE_COLUMN_NAMES)
        other_columns = {
            column: "" if _is_container(column) else str(column)
            for column in remaining_columns
            if column != title_column
        }
        layout = RecordLayout(id_column, title_column, property_column, value_column, other_columns)
        if property_column and not title_column:
            property_names = {
                format_cell_value(record[property_column])
                for record in islice(records, _MAX_TITLE_SEARCH_RECORDS)
            }
            title_property = (
                self.title_column or find_title_column(sorted(property_names), id_column) or "title"
            )
            layout = replace(layout, title_property=title_property)
        if self.detected_layout is None or title_column:
            self.detected_layout = layout
        return layout

    def _resolve_id_column(self, columns: Collection[Any], is_row_a_product: bool) -> Any:
        """Return the product id column among `columns`, or None if it is absent and optional."""
        id_column = find_column(columns, normalise_column_name(self.id_column or ""))
        if self.id_column and not id_column and self.is_id_column_from_run:
            return self._resolve_native_id_column(columns)
        if self.id_column and not id_column and self.requires_named_columns:
            raise CatalogueError(f"--id-column: {describe_unknown_column(self.id_column, columns)}")
        # If a link file or a long table has both `product_id` and `id`, `id` identifies the row.
        if not is_row_a_product and (self.is_link_file or not id_column):
            id_column = find_column(columns, PRODUCT_ID_COLUMN_NAMES) or id_column
        id_column = id_column or find_id_column(columns)
        if not id_column and self.is_link_file:
            id_column = find_column(columns, "product")
        if not id_column and self.requires_id:
            hint = "Call it product_id." if self.is_link_file else "Name it with --id-column."
            raise CatalogueError(
                f"No column of product ids was found among {format_name_list(columns)}. {hint}"
            )
        return id_column or None

    def _resolve_native_id_column(self, columns: Collection[Any]) -> Any:
        """Return `id` for a record in the native form that lacks the run's id column, or raise.

        A single product, which needs no id, may also be flat with `id`, or have no id.
        """
        has_container = any(map(_is_container, columns))
        is_native = has_container or set(columns) <= {"id", "title", SCENES_PROPERTY}
        if "id" in columns and (is_native or not self.requires_id):
            return "id"
        if self.requires_id:
            other_column = find_id_column(columns)
            hint = ", or name the column with the same ids with --id-column"
        else:
            other_column, hint = find_column(columns, ID_COLUMN_NAMES), ""
            if not other_column:
                return None
        detail = (
            f", and '{other_column}' may hold other ids"
            if other_column
            else f" among {format_name_list(columns)}"
        )
        raise CatalogueError(
            f"The run's column of product ids '{self.id_column}' is missing{detail}. "
            f"Give the ids as '{self.id_column}'{hint}."
        )

    def _check_title_is_optional(self, columns: Collection[Any]) -> None:
        """Raise CatalogueError if `title_column`, which `columns` lacks, is required.

        It is required of the first record only: a later record may omit its title.
        """
        if self.title_column and self.requires_named_columns and self.detected_layout is None:
            raise CatalogueError(
                f"--title-column: {describe_unknown_column(self.title_column, columns)}"
            )


def flatten_to_text(value: Any) -> str:
    """Return the scalars of an id or title `value`, joined by spaces.

    `value` may be nested, such as a title in several languages.
    """
    if type(value) is str:
        return value
    row = RawRow("", "", [], [])
    row.add_cells("title", value)
    return " ".join(row.values)


def _is_container(column: Any) -> bool:
    """Return whether `column` is named as one that holds a mapping of properties."""
    return normalise_column_name(column) in _CONTAINER_COLUMN_NAMES


def _parse_json_object(cell: str) -> dict[str, Any] | None:
    """Return the JSON object in `cell`, or None. Databases export attributes in this form."""
    try:
        return from_json(cell) if cell.lstrip().startswith("{") else None
    except ValueError:
        return None


def _find_long_table_columns(columns: Collection[Any]) -> tuple[Any, Any]:
    """Return the property column and the value column among `columns`, or (None, None)."""
    # With more than three columns, `name` is more likely to be the title.
    names = f"{PROPERTY_COLUMN_NAMES} name" if len(columns) == 3 else PROPERTY_COLUMN_NAMES
    property_column = find_column(columns, names)
    value_column = find_column(columns, VALUE_COLUMN_NAMES)
    if property_column and value_column and len(columns) <= _MAX_LONG_TABLE_COLUMN_COUNT:
        return property_column, value_column
    return None, None
