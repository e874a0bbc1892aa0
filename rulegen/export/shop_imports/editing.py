"""Adds and removes links in the cells of an import file, within its importer's limits."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from rulegen.export.field_mapping import FIELDS_FILE_HINT
from rulegen.export.scene_aliases import SceneAliases, normalise_shop_value
from rulegen.export.shop_imports.cells import BooleanFlag, DelimitedList
from rulegen.export.shop_imports.import_file import ImportFile, SceneField, ShopProduct
from rulegen.io.writers import escape_formula

_RENAME_HINT = f"Rename it under [scenes] {FIELDS_FILE_HINT}."


class UnwritableLinkError(Exception):
    """An import cannot make the change. The message is the reason, for the user."""


class SceneValue(NamedTuple):
    """Where and how the shop stores a scene."""

    field: SceneField
    value: str


class LinkEditor:
    """Edits the products of `import_file`. `scene_values` overrides the shop's value by scene."""

    def __init__(
        self, import_file: ImportFile, scene_values: Mapping[str, str], aliases: SceneAliases
    ) -> None:
        self._fields, self._products = import_file.fields, import_file.products
        self._scene_values, self._aliases = scene_values, aliases
        self._spellings: dict[str, Counter[tuple[int, str]]] = defaultdict(Counter)
        """For each scene, the product count of each field index and value."""
        for index, field in enumerate(self._fields):
            cells = Counter(product.get_cell(field.name) for product in self._products.values())
            for cell, count in cells.items():
                for value in field.syntax.parse_values(cell):
                    self._spellings[aliases.get_scene_key(value)][index, value] += count

    def resolve_scene(self, scene: str, display_name: str) -> SceneValue:
        """Return the field and spelling that most products have for `scene`, or else a new one.

        Raise `UnwritableLinkError` if no field can hold it.
        """
        mapped_value = self._scene_values.get(scene)
        # A field whose sources name the scene precedes one that takes every value.
        indices = sorted(
            range(len(self._fields)),
            key=lambda index: (
                not any(source.values or source.prefixes for source in self._fields[index].sources)
            ),
        )
        keys = [normalise_shop_value(mapped_value), scene] if mapped_value else [scene]
        candidates = [
            *(spelling for key in keys for spelling, _ in self._spellings[key].most_common()),
            *((index, display_name) for index in indices),
        ]
        for index, value in candidates:
            field = self._fields[index]
            if mapped_value and not isinstance(field.syntax, BooleanFlag):
                scene_value = _validate_value(SceneValue(field, mapped_value))
                if not self._aliases.add_alias(mapped_value, display_name):
                    raise UnwritableLinkError(
                        f"[scenes] writes it as {mapped_value}, which is read as another scene. "
                        "Choose another value, or join the two with `scene rename --merge`."
                    )
                return scene_value
            if _selects_scene(field, scene) or self._aliases.is_alias(value):
                return _validate_value(SceneValue(field, value))
        raise UnwritableLinkError(
            f"--scenes does not select this scene in any scene column of the file. {_RENAME_HINT}"
        )

    def add_link(self, product_id: str, scene_value: SceneValue) -> bool:
        """Add `scene_value` to a product, and return False if it already has it."""
        field, value = scene_value
        product = self._get_product(product_id)
        cell = product.get_cell(field.name)
        if self._find_values(field, cell, self._aliases.get_scene_key(value)):
            return False
        _check_variants(field, product)
        values = field.syntax.parse_values(cell)
        if values and (not field.syntax.is_list or field.max_value_count == 1):
            raise UnwritableLinkError(f"{field.name} holds one value, and has {values[0]}.")
        if field.max_value_count and len(values) >= field.max_value_count:
            raise UnwritableLinkError(f"{field.name} is at its limit of {len(values)} values.")
        if field.is_incremental and not set(values).issuperset(
            field.syntax.parse_values(product.cells.get(field.name, ""))
        ):
            raise UnwritableLinkError(
                f"This file removes a value from {field.name}, so the next export adds the link."
            )
        product.edited_cells[field.name] = field.syntax.add_value(cell, value)
        return True

    def remove_link(self, product_id: str, scene: str) -> None:
        """Remove `scene` from every field of a product, or from none."""
        product = self._get_product(product_id)
        edited_cells = {}
        for field in self._fields:
            variant_cells = product.variant_cells.get(field.name, ())
            if any(self._find_values(field, cell, scene) for cell in variant_cells):
                raise UnwritableLinkError(f"A variant's row has the scene in {field.name}.")
            cell = product.get_cell(field.name)
            if values := self._find_values(field, cell, scene):
                _check_variants(field, product)
                if field.removal_error:
                    raise UnwritableLinkError(field.removal_error)
                if field.max_value_count == 1 and len(field.syntax.parse_values(cell)) > 1:
                    raise UnwritableLinkError(
                        f"{field.name} holds one value, and the scene is only part of it."
                    )
                edited_cells[field.name] = field.syntax.remove_values(cell, values)
        if not edited_cells:
            raise UnwritableLinkError(
                "No value of the product equals the scene. It may be part of a longer path."
            )
        product.edited_cells |= edited_cells

    def _find_values(self, field: SceneField, cell: str, scene: str) -> list[str]:
        """Return the values in `cell` of `field` that are read as `scene`."""
        return [
            value
            for value in field.syntax.parse_values(cell)
            if self._aliases.get_scene_key(value) == scene
            and (_selects_scene(field, scene) or self._aliases.is_alias(value))
        ]

    def _get_product(self, product_id: str) -> ShopProduct:
        if product_id not in self._products:
            raise UnwritableLinkError("The file has only the rows of this product's variants.")
        return self._products[product_id]


def _selects_scene(field: SceneField, scene: str) -> bool:
    if isinstance(field.syntax, BooleanFlag):
        return normalise_shop_value(field.syntax.scene) == scene
    return not field.sources or any(source.selects_value(scene) for source in field.sources)


def _check_variants(field: SceneField, product: ShopProduct) -> None:
    if field.may_define_variants and field.name in product.variant_cells:
        raise UnwritableLinkError(f"The product's variants have their own {field.name}.")


def _validate_value(scene_value: SceneValue) -> SceneValue:
    """Return `scene_value`, or raise `UnwritableLinkError` if its importer would alter it."""
    field, value = scene_value
    forbidden_characters = field.forbidden_characters
    if isinstance(field.syntax, DelimitedList) and not field.syntax.escapes_separator:
        forbidden_characters += field.syntax.separator
    if character := next((text for text in forbidden_characters if text in value), None):
        name = "comma" if character == "," else repr(character)
        reason = f"A value of {field.name} has no {name}."
    elif field.max_value_length and len(value) > field.max_value_length:
        reason = f"A value of {field.name} has at most {field.max_value_length} characters."
    elif not field.escapes_formulas and escape_formula(value) != value:
        reason = "In a CSV file this value would run as a formula."
    else:
        return scene_value
    raise UnwritableLinkError(f"{reason} {_RENAME_HINT}")
