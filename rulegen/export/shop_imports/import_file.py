"""What the import formats share: the fields that hold scenes, and each product's cells in them."""

import csv
import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, ClassVar

from rulegen.catalogue.readers.platforms.format import PlatformFormat
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema, SceneSource
from rulegen.errors import CatalogueError
from rulegen.export.field_mapping import FIELDS_FILE_HINT, FieldMapping
from rulegen.export.shop_imports.cells import (
    BooleanFlag,
    CellSyntax,
    DelimitedList,
    SingleValue,
    infer_syntax,
)
from rulegen.export.shop_imports.shop_export import Record, ShopExport
from rulegen.io.writers import TableRows, escape_formula
from rulegen.links.input import PreparedInput
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text


@dataclass(frozen=True)
class SceneField:
    """A column or an attribute of the shop that holds scenes, and its importer's limits."""

    name: str
    syntax: CellSyntax
    sources: tuple[SceneSource, ...] = ()
    """Select the values that are scenes. Empty if the field takes every scene."""
    max_value_count: int | None = None
    """Of a list."""
    max_value_length: int | None = None
    forbidden_characters: str = ""
    escapes_formulas: bool = False
    """Whether the file can hold a value that starts like a formula as text."""
    removal_error: str = ""
    """Why an import cannot remove a value. Empty if it can."""
    is_incremental: bool = False
    """Whether a row lists either values to add or values to remove, instead of the whole cell."""
    may_define_variants: bool = False
    """Whether the field must stay unchanged in a product whose variants have values in it."""


@dataclass(slots=True)
class ShopProduct:
    """The cells of one product by field name: as exported, on its variants, and as edited."""

    cells: dict[str, str] = field(default_factory=dict)
    variant_cells: dict[str, set[str]] = field(default_factory=dict)
    edited_cells: dict[str, str] = field(default_factory=dict)

    def get_cell(self, field_name: str) -> str:
        return self.edited_cells.get(field_name, self.cells.get(field_name, ""))


class ImportFile(ABC):
    """A file that writes the edited cells of `products` to the shop."""

    instructions: ClassVar[str]
    """The importer's options that the file needs."""
    encoding: ClassVar[str] = "utf-8"

    def __init__(self) -> None:
        self.fields: list[SceneField] = []
        self.products: dict[str, ShopProduct] = {}
        """The products that have a row of their own, by id."""
        self.warnings: list[str] = []

    @abstractmethod
    def build_table(self) -> TableRows:
        """Return the rows of the products that have edited cells."""

    def write_table(self, file: IO[bytes]) -> None:
        """Write `build_table` to `file` as CSV. An importer would store a formula's escape."""
        table, buffer = self.build_table(), io.StringIO()
        rows = list(table.values)
        csv.writer(buffer, lineterminator="\n").writerows([table.columns, *rows])
        self._write_content(buffer.getvalue().encode(self.encoding), file)
        if formula_count := sum(
            not cell.startswith("'") and escape_formula(cell) != cell
            for row in rows
            for cell in row
        ):
            self.warnings.append(
                f"A spreadsheet would run {formula_count:,} of the shop's own cells in this file "
                "as formulas. Import it without opening it in one."
            )

    def _write_content(self, content: bytes, file: IO[bytes]) -> None:
        file.write(content)


class PlatformImportFile(ImportFile):
    """An import file whose cells are copied from `export`, an export of `platform`."""

    platform: ClassVar[PlatformFormat]
    list_syntax: ClassVar[DelimitedList] = DelimitedList("|")
    """The platform's syntax for a custom field that is a list."""
    other_list_separators: ClassVar[tuple[str, ...]] = ()
    """The separators that its exports also use for such a field."""

    def __init__(
        self, export: ShopExport, prepared_input: PreparedInput, field_mapping: FieldMapping
    ) -> None:
        super().__init__()
        self.export = export
        self._schema: CatalogueSchema = prepared_input.prepared.schema
        self._field_mapping = field_mapping
        sources_by_property: dict[str, list[SceneSource]] = defaultdict(list)
        for source in self._schema.scenes:
            sources_by_property[source.property].append(source)
        if field_mapping.scene_field:
            property_name = self._resolve_scene_field(field_mapping.scene_field)
            sources_by_property = {property_name: sources_by_property[property_name]}
        names = {name: export.property_columns.get(name, name) for name in sources_by_property}
        cells_by_name = self._read_products(names.values())
        self.fields = [
            replace(self._resolve_field(key, name, cells), sources=tuple(sources_by_property[key]))
            for key, name in names.items()
            if (cells := cells_by_name.get(name))
        ]
        if not self.fields:
            raise CatalogueError(
                f"{prepared_input.summary.source} has no column or attribute "
                f"{format_name_list(list(names.values()))} that {self.platform.name} can import "
                "scenes into, and an import would replace values that are not in the file. Export "
                f"all products with all columns, or set scene_field {FIELDS_FILE_HINT}."
            )

    @abstractmethod
    def describe_field(self, name: str, cells: Collection[str], syntax: CellSyntax) -> SceneField:
        """Return the field `name`. `syntax` is inferred from its `cells`, for an unknown field."""

    def read_cell(self, record: Record, field_name: str) -> str | None:
        """Return the cell of `field_name` in `record`, or None if it has no such field."""
        return record.get(field_name)

    def iter_edited_records(self) -> Iterator[tuple[ShopProduct, Record]]:
        """Yield each product that has edited cells, with its first own row."""
        pending_ids = {key for key, product in self.products.items() if product.edited_cells}
        for product_id, is_variant, record in self.export.iter_rows() if pending_ids else ():
            if product_id in pending_ids and not is_variant:
                pending_ids.remove(product_id)
                yield self.products[product_id], record

    def _resolve_scene_field(self, scene_field: str) -> str:
        """Return the property whose column is `scene_field`, or else its normalised name."""
        key = self.platform.get_column_key(scene_field)
        properties = (
            name
            for name, column in self.export.property_columns.items()
            if self.export.column_keys[column] == key
        )
        return next(properties, normalise_text(scene_field))

    def _read_products(self, field_names: Collection[str]) -> dict[str, set[str]]:
        """Fill `products`, and return the distinct cells of each of `field_names` that exists."""
        cells_by_name: dict[str, set[str]] = defaultdict(set)
        products: dict[str, ShopProduct] = defaultdict(ShopProduct)
        for product_id, is_variant, record in self.export.iter_rows():
            product = products[product_id]
            if not is_variant:
                self.products[product_id] = product
            for name in field_names:
                if (cell := self.read_cell(record, name)) is None:
                    continue
                cells_by_name[name].add(cell)
                if not is_variant and not product.cells.get(name):
                    product.cells[name] = cell
                elif cell.strip() and (is_variant or cell != product.cells[name]):
                    product.variant_cells.setdefault(name, set()).add(cell)
        return cells_by_name

    def _resolve_field(self, property_name: str, name: str, cells: set[str]) -> SceneField:
        """Return the field `name`, which rulegen reads as `property_name`."""
        if scene := self._schema.structured_columns.flag_columns.get(property_name):
            return SceneField(name, BooleanFlag.from_cells(scene, sorted(cells)))
        separators = self._schema.properties.get(property_name, PropertySchema()).separators
        syntax = infer_syntax(
            cells, [self.list_syntax.separator, *self.other_list_separators, *separators]
        )
        field_type = self._field_mapping.get_property_mapping(property_name).type
        if field_type == "list" and not syntax.is_list:
            syntax = self.list_syntax
        elif field_type == "text":
            syntax = SingleValue()
        return self.describe_field(name, cells, syntax)
