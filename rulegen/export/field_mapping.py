"""The --fields file, which maps properties, scenes and products to a shop system's names."""

from typing import Literal

from pydantic import Field, ValidationError, field_validator

from rulegen.config.loading import read_toml
from rulegen.config.section import SettingsSection
from rulegen.errors import SettingsError
from rulegen.text.normalisation import normalise_text

FIELDS_FILE_HINT = "in the file of --fields"

FieldType = Literal["text", "list", "number", "boolean"]


class PropertyMapping(SettingsSection):
    """How the target system stores one property."""

    field: str | None = None
    """The target's name for the property."""
    type: FieldType | None = None
    """The type of that field."""
    ids: dict[str, str] = Field(default_factory=dict)
    """Shopify's id for each value: a taxonomy category or a metaobject."""

    @field_validator("ids")
    @classmethod
    def _normalise_values(cls, ids: dict[str, str]) -> dict[str, str]:
        return {normalise_text(value): shopify_id for value, shopify_id in ids.items()}


class FieldMapping(SettingsSection):
    """The contents of a --fields file. The attribute names are its documented keys."""

    id_field: str | None = None
    """The target's field for product ids."""
    title_field: str | None = None
    """The target's field for titles."""
    scene_field: str | None = None
    """The field that scenes are written to, in Akeneo or in a shop's import file."""
    scene_action: Literal["add", "set"] | None = None
    """Akeneo's action on that field: `set` for a simple select."""
    currency: str | None = Field(None, pattern="^[A-Z]{3}$")
    """The ISO 4217 currency of Shopify's prices."""
    properties: dict[str, PropertyMapping] = Field(default_factory=dict)
    scenes: dict[str, str] = Field(default_factory=dict)
    """Each scene's collection title, category code or tag."""
    products: dict[str, str] = Field(default_factory=dict)
    """Shopify's own ids, for products that are exempt from a scene."""

    @field_validator("properties", "scenes")
    @classmethod
    def _normalise_keys(cls, table: dict) -> dict:
        return {normalise_text(name): value for name, value in table.items()}

    def get_property_mapping(self, name: str) -> PropertyMapping:
        return self.properties.get(name, PropertyMapping())


def load_field_mapping(path: str | None) -> FieldMapping:
    """Read the TOML file `path`, or return the default mapping if `path` is None."""
    try:
        return FieldMapping.model_validate(read_toml(path) if path else {})
    except ValidationError as error:
        details = [
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}." for detail in error.errors()
        ]
        raise SettingsError(
            f"{path}: {' '.join(details)} It may hold {', '.join(FieldMapping.model_fields)}, "
            "and each property a field, a type and ids."
        ) from None
