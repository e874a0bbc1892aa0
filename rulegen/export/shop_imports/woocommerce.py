"""WooCommerce's product CSV importer, with "Update existing products".

It sets only the columns that the file has, and each cell replaces the whole value. The attribute
columns are one value: a row that has any of them replaces all of its product's attributes.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from rulegen.catalogue.readers.platforms.woocommerce import WOOCOMMERCE
from rulegen.export.shop_imports.cells import CellSyntax, DelimitedList
from rulegen.export.shop_imports.import_file import PlatformImportFile, SceneField
from rulegen.export.shop_imports.shop_export import Record
from rulegen.io.writers import TableRows
from rulegen.text.normalisation import normalise_text

_TERM_LIST = DelimitedList(",", " ", escapes_separator=True)
_TAXONOMY_KEYS = ("tags", "categories", "brands")
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class _AttributeColumns(NamedTuple):
    """The columns of one numbered attribute."""

    name: str
    value: str
    options: tuple[str, ...]
    """Whether it is visible, whether it is global, and its default value."""

    def list_columns(self) -> list[str]:
        return [self.name, self.value, *self.options]

    def renumber_columns(self, number: int) -> _AttributeColumns:
        name, value, *options = (
            re.sub(r"\d+", str(number), column, count=1) for column in self.list_columns()
        )
        return _AttributeColumns(name, value, tuple(options))


class WooCommerceImportFile(PlatformImportFile):
    platform = WOOCOMMERCE
    instructions = 'Import it with "Update existing products".'

    def read_cell(self, record: Record, field_name: str) -> str | None:
        if field_name in record:
            cell = record[field_name]
        elif attribute := self._find_attribute(record, field_name):
            cell = record[attribute.value]
        else:
            return None
        # The exporter puts an apostrophe before a cell that starts like a formula.
        return cell[1:] if cell[:1] == "'" and cell[1:2] in _FORMULA_PREFIXES else cell

    def describe_field(self, name: str, cells: Collection[str], syntax: CellSyntax) -> SceneField:
        key = self.export.column_keys.get(name)
        if key is None:
            return SceneField(name, _TERM_LIST, escapes_formulas=True, may_define_variants=True)
        # The importer removes the apostrophe from tags and attributes, but not from other columns.
        return SceneField(
            name, _TERM_LIST if key in _TAXONOMY_KEYS else syntax, escapes_formulas=key == "tags"
        )

    def build_table(self) -> TableRows:
        keys = self.export.column_keys
        field_names = {field.name for field in self.fields}
        # Without Type and Name, no row can convert or rename its product.
        columns = [
            column for column, key in keys.items() if key in ("id", "sku") or column in field_names
        ]
        attributes = dict(self._attributes) if field_names - keys.keys() else {}
        records = []
        for product, record in self.iter_edited_records():
            for field in self.fields:
                cell = product.get_cell(field.name)
                if field.escapes_formulas and cell.startswith(_FORMULA_PREFIXES):
                    cell = f"'{cell}"
                if field.name in keys:
                    record[field.name] = cell
                elif field.name in product.edited_cells:
                    attribute = self._find_attribute(record, field.name) or self._add_attribute(
                        record, field.name, attributes
                    )
                    record[attribute.value] = cell
            records.append(record)
        columns += [column for group in attributes.values() for column in group.list_columns()]
        rows = [[record.get(column, "") for column in columns] for record in records]
        return TableRows(columns, rows)

    @cached_property
    def _attributes(self) -> dict[int, _AttributeColumns]:
        """The attribute columns of the export, by number."""
        keys = self.export.column_keys
        columns_by_key = {key: column for column, key in keys.items()}
        options: dict[int, list[str]] = defaultdict(list)
        for column, key in keys.items():
            if match := re.fullmatch(r"attribute (\d+) (?:visible|global|default)", key):
                options[int(match[1])].append(column)
        return {
            int(match[1]): _AttributeColumns(column, value_column, tuple(options[int(match[1])]))
            for column, key in keys.items()
            if (match := re.fullmatch(r"attribute (\d+) name", key))
            and (value_column := columns_by_key.get(f"attribute {match[1]} value(s)"))
        }

    @cached_property
    def _attribute_templates(self) -> dict[str, tuple[_AttributeColumns, Record]]:
        """The columns and the row of the first product with each normalised attribute name."""
        templates: dict[str, tuple[_AttributeColumns, Record]] = {}
        for row in self.export.iter_rows():
            for attribute in self._attributes.values():
                name = normalise_text(row.record[attribute.name])
                templates.setdefault(name, (attribute, row.record))
        return templates

    def _find_attribute(self, record: Record, name: str) -> _AttributeColumns | None:
        """Return the columns in which `record` has the attribute with the normalised `name`."""
        attributes = self._attributes.values()
        return next(
            (group for group in attributes if normalise_text(record[group.name]) == name), None
        )

    def _add_attribute(
        self, record: Record, name: str, attributes: dict[int, _AttributeColumns]
    ) -> _AttributeColumns:
        """Give `record` the attribute `name`, in unused columns of `attributes` or in new ones.

        Its spelling, and whether it is visible and global, are copied from another product.
        """
        template, template_record = self._attribute_templates[name]
        unused = (group for group in attributes.values() if not record.get(group.name))
        if (attribute := next(unused, None)) is None:
            number = max(attributes) + 1
            attribute = attributes[number] = template.renumber_columns(number)
        record[attribute.name] = template_record[template.name]
        flags = {
            re.sub(r"\d+", "", column): template_record[column]
            for column in template.options
            if template_record[column] in ("0", "1")
        }
        for column in attribute.options:
            record[column] = flags.get(re.sub(r"\d+", "", column), "")
        return attribute
