"""The Products sheet of Matrixify, a Shopify app.

The command UPDATE creates no product, and keeps what the file has no column for. Tags are merged
or deleted individually. Any other cell replaces the whole value.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import split_cell
from rulegen.catalogue.structures.formats import FALSE_FLAG
from rulegen.errors import CatalogueError
from rulegen.export.field_mapping import FIELDS_FILE_HINT, FieldMapping
from rulegen.export.shop_imports.cells import BooleanFlag, DelimitedList, JsonList, format_json_list
from rulegen.export.shop_imports.import_file import ImportFile, SceneField, ShopProduct
from rulegen.export.shop_imports.shop_export import ShopExport
from rulegen.export.shop_imports.shopify import TAGS, ShopifyImportFile
from rulegen.io.parquet import read_parquet_batches
from rulegen.io.writers import TableRows, write_xlsx
from rulegen.links.input import PreparedInput
from rulegen.text.normalisation import normalise_text

SHEET_NAME = "Products"
_COLUMNS_BY_KEY = {
    "tags": TAGS.name,
    "type": "Type",
    "vendor": "Vendor",
    "category": "Category",
    "product category": "Category",
}
_METAFIELD_PATTERN = re.compile(r"(?i)(?:\(product\.metafields\.|^metafield:\s*)([\w.-]+)")
_SCENE_FIELD_HINT = f"Set scene_field to a column of Matrixify {FIELDS_FILE_HINT}."


class MatrixifyImportFile(ImportFile):
    """Takes the current cells from `export`, or from any other catalogue if that is None."""

    instructions = ""
    encoding = "utf-8-sig"

    def __init__(
        self,
        export: ShopExport | None,
        prepared_input: PreparedInput,
        field_mapping: FieldMapping,
        is_workbook: bool,
    ) -> None:
        super().__init__()
        self._id_column = field_mapping.id_field or "Handle"
        self._is_workbook = is_workbook
        self._columns: dict[str, str] = {}
        """Matrixify's column for each field name."""
        if export and _has_scene_column(export, prepared_input, field_mapping):
            self._load_shopify_export(export, prepared_input, field_mapping)
        else:
            self._load_catalogue(prepared_input, field_mapping)
        self.fields = [
            replace(
                field,
                is_incremental=self._columns[field.name] == TAGS.name,
                escapes_formulas=is_workbook,
            )
            for field in self.fields
        ]

    def build_table(self) -> TableRows:
        columns = [self._id_column, "Command"]
        for field in self.fields:
            columns.append(self._columns[field.name])
            if field.is_incremental:
                columns.append("Tags Command")
        rows = [
            [product_id, "UPDATE", *self._iter_cells(product)]
            for product_id, product in sorted(self.products.items())
            if product.edited_cells
        ]
        return TableRows(columns, rows)

    def write_table(self, file: IO[bytes]) -> None:
        if self._is_workbook:
            write_xlsx(self.build_table(), file, SHEET_NAME)
        else:
            super().write_table(file)

    def _iter_cells(self, product: ShopProduct) -> Iterator[str]:
        for field in self.fields:
            cell = product.get_cell(field.name)
            values = field.syntax.parse_values(cell)
            if field.is_incremental:
                old_values = field.syntax.parse_values(product.cells.get(field.name, ""))
                removed_values = [value for value in old_values if value not in values]
                added_values = [value for value in values if value not in old_values]
                yield ", ".join(removed_values or added_values)
                yield "DELETE" if removed_values else "MERGE"
            elif "[list." in self._columns[field.name]:
                yield format_json_list(values)
            else:
                yield "".join(values) if field.max_value_count == 1 else cell

    def _load_shopify_export(
        self, export: ShopExport, prepared_input: PreparedInput, field_mapping: FieldMapping
    ) -> None:
        scene_field = field_mapping.scene_field
        source_column = scene_field and _find_export_column(export, scene_field)
        shopify_file = ShopifyImportFile(
            export, prepared_input, field_mapping.model_copy(update={"scene_field": source_column})
        )
        self.products = shopify_file.products
        for field in shopify_file.fields:
            if scene_field and normalise_text(scene_field).startswith("metafield:"):
                column = scene_field
            else:
                column = _get_matrixify_column(field)
            self._columns[field.name] = column
            if column != TAGS.name:
                shopify_file.require_product_ids()
            if "[list." in column and not field.syntax.is_list:
                field = replace(field, syntax=JsonList())
            self.fields.append(field)

    def _load_catalogue(self, prepared_input: PreparedInput, field_mapping: FieldMapping) -> None:
        """Treat the scene columns of `prepared_input` as the contents of one field."""
        prepared = prepared_input.prepared
        properties = [source.property for source in prepared.schema.scenes]
        column = field_mapping.scene_field
        if not column and prepared.platform == ShopifyImportFile.platform.name:
            column = _COLUMNS_BY_KEY.get(properties[0])
            if not column:
                raise CatalogueError(
                    f"{prepared_input.summary.source} has no column of Shopify for "
                    f"'{properties[0]}'. Export all columns, and pass the file. {_SCENE_FIELD_HINT}"
                )
        column = column or ("Type" if properties == ["type"] else TAGS.name)
        column = _COLUMNS_BY_KEY.get(normalise_text(column), column)
        if column == TAGS.name:
            field = replace(TAGS, syntax=JsonList())
        elif prepared_input.summary.scene_columns and (
            _COLUMNS_BY_KEY.get(properties[0], column) == column
        ):
            field = SceneField(
                column, JsonList(), max_value_count=None if "[list." in column else 1
            )
        else:
            raise CatalogueError(
                f"{prepared_input.summary.source} does not show the current values of '{column}', "
                "which an import would replace. Export the products with that column."
            )
        self.fields, self._columns = [field], {column: column}
        values_by_product = _read_scene_column_values(prepared_input)
        self.products = {
            product_id: ShopProduct({column: format_json_list(values_by_product[product_id])})
            for batch in read_parquet_batches(prepared_input.directory, ["id"])
            for product_id in batch["id"].to_pylist()
        }


def _has_scene_column(
    export: ShopExport, prepared_input: PreparedInput, field_mapping: FieldMapping
) -> bool:
    if field_mapping.scene_field:
        return bool(_find_export_column(export, field_mapping.scene_field))
    sources = prepared_input.prepared.schema.scenes
    return any(source.property in export.property_columns for source in sources)


def _find_export_column(export: ShopExport, name: str) -> str | None:
    """Return the column of `export` that is the field `name`, in Shopify's or Matrixify's terms."""

    def get_field_key(column: str) -> str:
        key = normalise_text(column)
        match = _METAFIELD_PATTERN.search(key)
        return match[1] if match else _COLUMNS_BY_KEY.get(key, key)

    columns = (
        column
        for property_name, column in export.property_columns.items()
        if get_field_key(name) in (get_field_key(column), property_name)
    )
    return next(columns, None)


def _get_matrixify_column(field: SceneField) -> str:
    """Return Matrixify's name for `field`, a column of a Shopify or a Matrixify export."""
    key = normalise_text(field.name)
    if key in _COLUMNS_BY_KEY or key.startswith("metafield:"):
        return _COLUMNS_BY_KEY.get(key, field.name)
    match = _METAFIELD_PATTERN.search(field.name)
    if not match or match[1].startswith("shopify."):
        raise CatalogueError(
            f"Matrixify cannot import the text of the column '{field.name}'. Use `rulegen export "
            f"shopify-csv`, or pass Matrixify's own export. {_SCENE_FIELD_HINT}"
        )
    if isinstance(field.syntax, BooleanFlag):
        return f"Metafield: {match[1]} [boolean]"
    # A cell with any other separator is one text in Shopify, though rulegen splits it.
    is_list = field.syntax.is_list and (
        not isinstance(field.syntax, DelimitedList) or field.syntax.separator in (";", "\n")
    )
    prefix = "list." if is_list else ""
    return f"Metafield: {match[1]} [{prefix}single_line_text_field]"


def _read_scene_column_values(prepared_input: PreparedInput) -> dict[str, list[str]]:
    """Return each product's values in the scene columns as written, whether scenes or not."""
    schema = prepared_input.prepared.schema
    cells = prepared_input.prepared.raw_rows.selectExpr("id", "explode(cells) AS cell").selectExpr(
        "id", "cell.property AS name", "cell.value AS text"
    )
    properties = {source.property for source in schema.scenes}
    names = cells.select("name").distinct().toArrow()["name"].to_pylist()
    names = [name for name in names if normalise_text(name) in properties]
    values_by_product: dict[str, list[str]] = defaultdict(list)
    for row in cells.where(cells["name"].isin(names)).toArrow().to_pylist() if names else ():
        name = normalise_text(row["name"])
        if name not in schema.structured_columns.flag_columns or row["text"] != FALSE_FLAG:
            items = split_cell(row["text"], schema.properties.get(name, PropertySchema()))
            values_by_product[row["id"]] += filter(None, items)
    return values_by_product
