"""Magento's product import, with the behaviour "Add/Update".

It changes only the attributes that a row names, and ignores an empty value. It adds categories
and never removes one. "Replace" would delete each product and create it again.
"""

from collections.abc import Collection

from rulegen.catalogue.readers.platforms.magento import ATTRIBUTE_PATTERN, MAGENTO
from rulegen.export.shop_imports.cells import CellSyntax, DelimitedList
from rulegen.export.shop_imports.import_file import PlatformImportFile, SceneField
from rulegen.export.shop_imports.shop_export import Record
from rulegen.io.writers import TableRows

EMPTY_VALUE = "__EMPTY__VALUE__"
"""The importer's default constant that clears an attribute."""
_ATTRIBUTES_COLUMN = "additional_attributes"
# The importer needs `product_type` to parse `additional_attributes`.
_IDENTIFYING_KEYS = ("sku", "store_view_code", "attribute_set_code", "product_type")


class MagentoImportFile(PlatformImportFile):
    platform = MAGENTO
    instructions = 'Import it with the behaviour "Add/Update", never "Replace".'

    def read_cell(self, record: Record, field_name: str) -> str | None:
        if field_name in record:
            return record[field_name]
        attributes = ATTRIBUTE_PATTERN.findall(record.get(_ATTRIBUTES_COLUMN, ""))
        return next((value for code, value in attributes if code.lower() == field_name), None)

    def describe_field(self, name: str, cells: Collection[str], syntax: CellSyntax) -> SceneField:
        key = self.export.column_keys.get(name)
        if key == "categories":
            return SceneField(
                name,
                DelimitedList(","),
                removal_error="Magento's import cannot remove a category. Remove it in the Admin.",
            )
        if key:
            return SceneField(name, syntax, may_define_variants=not syntax.is_list)
        is_enclosed = all(cell.startswith('"') for cell in cells)
        if is_enclosed:
            self.warnings.append('The export has enclosed values: import with "Fields enclosure".')
        # A text attribute may hold a list with the shop's own separator.
        is_text_list = syntax.is_list and not is_enclosed
        return SceneField(
            name,
            syntax if is_text_list else DelimitedList("|", is_quoted=is_enclosed),
            max_value_count=None if syntax.is_list else 1,
            forbidden_characters="" if is_enclosed else ",",
            escapes_formulas=True,
            may_define_variants=not syntax.is_list,
        )

    def build_table(self) -> TableRows:
        keys = self.export.column_keys
        field_names = {field.name for field in self.fields}
        if field_names - keys.keys():
            field_names.add(_ATTRIBUTES_COLUMN)
        columns = [
            column
            for column, key in keys.items()
            if key in _IDENTIFYING_KEYS or column in field_names
        ]
        rows = []
        for product, record in self.iter_edited_records():
            attributes = []
            for name, cell in product.edited_cells.items():
                if name in keys:
                    record[name] = cell or EMPTY_VALUE
                else:
                    is_enclosed = product.cells.get(name, "").startswith('"')
                    empty_value = f'"{EMPTY_VALUE}"' if is_enclosed else EMPTY_VALUE
                    attributes.append(f"{name}={cell or empty_value}")
            record[_ATTRIBUTES_COLUMN] = ",".join(attributes)
            rows.append([record[column] for column in columns])
        return TableRows(columns, rows)
