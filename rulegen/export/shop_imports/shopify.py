"""Shopify's product CSV import, with "Overwrite products with matching handles".

A column that the file lacks keeps its value, and a blank cell erases it. The exceptions are a
missing Status, which activates drafts, and missing options, which can replace all variants with a
default one. So the file has those columns and every variant's row, but no price or inventory.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import IO

from rulegen.catalogue.readers.platforms.shopify import SHOPIFY
from rulegen.errors import CatalogueError
from rulegen.export.field_mapping import FIELDS_FILE_HINT
from rulegen.export.shop_imports.cells import CellSyntax, DelimitedList, SingleValue
from rulegen.export.shop_imports.import_file import PlatformImportFile, SceneField
from rulegen.export.shop_imports.shop_export import Record
from rulegen.io.writers import TableRows

MAX_FILE_BYTES = 15_000_000
TAGS = SceneField(
    "Tags",
    DelimitedList(",", " "),
    max_value_count=250,
    max_value_length=255,
    forbidden_characters=",",
)
_SINGLE_VALUE_KEYS = ("type", "vendor", "product category", "category")
_METAFIELD_KEY_PATTERN = re.compile(r"\(product\.metafields\.|^metafield:|^google shopping")
_REQUIRED_KEY_PATTERN = re.compile(
    r"handle|title|status|published.*|option\d (name|value|linked to)"
)


class ShopifyImportFile(PlatformImportFile):
    platform = SHOPIFY
    instructions = 'Import it with "Overwrite products with matching handles".'
    list_syntax = DelimitedList(";", " ")
    other_list_separators = ("\n",)

    def require_product_ids(self) -> None:
        """Raise `CatalogueError` unless the id column of the export identifies whole products."""
        id_column = self.export.id_column
        if self.platform.get_column_key(id_column) not in ("handle", "id"):
            raise CatalogueError(
                f"The id column '{id_column}' identifies variants, and an import of one variant's "
                "row would erase its product's scenes or other variants. Run rulegen with the "
                "handle as --id-column."
            )

    def describe_field(self, name: str, cells: Collection[str], syntax: CellSyntax) -> SceneField:
        key = self.export.column_keys[name]
        if key == "tags":
            return replace(TAGS, name=name)
        if key in _SINGLE_VALUE_KEYS:
            return SceneField(name, SingleValue())
        if not _METAFIELD_KEY_PATTERN.search(key):
            raise CatalogueError(
                f"Shopify imports no product field from the column '{name}'. Set scene_field to "
                f"Tags, Type or a metafield's column {FIELDS_FILE_HINT}."
            )
        is_list = "(product.metafields.shopify" in key or "[list." in key
        return SceneField(name, self.list_syntax if is_list and not syntax.is_list else syntax)

    def build_table(self) -> TableRows:
        keys = self.export.column_keys
        option_columns = [column for column, key in keys.items() if key == "option1 value"]
        if not option_columns:
            self.warnings.append(
                "The export has no column Option1 Value, so the import can replace each product's "
                "variants with a default one. Export the products with all columns."
            )
        records_by_product: dict[str, list[Record]] = defaultdict(list)
        for product_id, _, record in self.export.iter_rows():
            product = self.products[product_id]
            if not product.edited_cells:
                continue
            if product_id not in records_by_product:
                cells = {field.name: product.get_cell(field.name) for field in self.fields}
                records_by_product[product_id].append(record | cells)
            elif any(record[column] for column in option_columns):
                # Only a product's first row sets its fields. A row without options is an image's.
                cells = {field.name: "" for field in self.fields}
                records_by_product[product_id].append(record | cells)
        records = [record for records in records_by_product.values() for record in records]
        columns = self._select_columns(records)
        return TableRows(columns, [[record[column] for column in columns] for record in records])

    def _select_columns(self, records: list[Record]) -> list[str]:
        """Return the required and scene columns, and those that the options of `records` need."""
        keys = self.export.column_keys
        linked_metafields = {
            f"({record[column].strip().lower()})"
            for column, key in keys.items()
            if key.endswith(" linked to")
            for record in records
        }
        selected = {field.name for field in self.fields} | {
            column
            for column, key in keys.items()
            if _REQUIRED_KEY_PATTERN.fullmatch(key) or key.endswith(tuple(linked_metafields))
        }
        # A category metafield is valid only for its product category.
        needs_category = any("(product.metafields.shopify" in keys[column] for column in selected)
        return [
            column
            for column, key in keys.items()
            if column in selected or (needs_category and key == "product category")
        ]

    def _write_content(self, content: bytes, file: IO[bytes]) -> None:
        if len(content) > MAX_FILE_BYTES:
            self.warnings.append(
                f"The file has {len(content) / 1e6:.0f} MB, and Shopify imports at most 15 MB. "
                "Split it between two products, and give each part the header."
            )
        file.write(content)
