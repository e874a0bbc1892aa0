"""Odoo's product export, in which each further tag or attribute value has a continuation row."""

from collections.abc import Iterator

from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
    RecordIteratorFactory,
    build_translator,
)
from rulegen.catalogue.source_metadata import Platform
from rulegen.io.continuation import fill_continuation_rows

_PATTERNS_BY_KEY = {
    "id": "external id",
    "attribute": "(?:attribute_line_ids|product attributes)/attribute(?:_id)?(?:/(?:name"
    "|attribute))?",
    "values": "(?:attribute_line_ids|product attributes)/value(?:_ids|s)(?:/(?:name|value))?",
    "default_code": "internal reference",
}


def _complete_records(
    iter_records: RecordIteratorFactory, id_key: str
) -> Iterator[NormalisedRecord]:
    """Yield the records with the id and the attribute name that continuation rows omit."""
    attribute = ""
    for record, is_continuation in fill_continuation_rows(iter_records(), (id_key, "name")):
        attribute = record.get("attribute") or (attribute if is_continuation else "")
        is_archived = record.get("active", "").lower() in ("false", "0")
        yield {
            **record,
            "name": "" if is_continuation else record["name"],
            "attribute": attribute,
            "status": "archived" if is_archived else record.get("status", ""),
        }


def _extract_attribute(record: NormalisedRecord) -> NamedCells:
    """Yield the attribute of `record`. A value's display name begins with the attribute's."""
    name = record["attribute"]
    yield name, record.get("values", "").replace(f"{name}: ", "")


ODOO = PlatformFormat(
    Platform.ODOO,
    signatures=(
        (
            "id|external id|default_code|internal reference",
            "name",
            "(attribute_line_ids|product attributes)/value.*",
        ),
        ("id|default_code", "name", "list_price", r"\w+_ids?/\w+"),
    ),
    translate_column=build_translator(_PATTERNS_BY_KEY),
    id_patterns=("id", "default_code"),
    title_patterns=("name",),
    sku_key="default_code",
    fallback_id_key="default_code",
    shipping_column_pattern="weight|volume",
    ignored_column_pattern="active|default_code|standard_price|.*_available",
    attribute_column_pattern="attribute|values",
    extract_attributes=_extract_attribute,
    complete_records=_complete_records,
)
