"""BigCommerce's product CSV, modern or legacy. Variant, rule and image rows follow a product."""

import re
from collections.abc import Iterator

from rulegen.catalogue.raw_rows import RawRowError
from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
    RecordIteratorFactory,
    build_translator,
)
from rulegen.catalogue.readers.platforms.lists import split_semicolon_list
from rulegen.catalogue.source_metadata import Platform
from rulegen.catalogue.splitting import escape_list_item
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text

_PATTERNS_BY_KEY = {
    "item": "item type",
    "id": "product id",
    "name": "product name",
    "sku": "product code/sku|code|product sku",
    "categories": "category",
    "description": "product description",
    "brand": "brand name",
    "custom fields": "product custom fields",
    r"\1": "product (type|weight|width|height|depth|condition)",
}
_VARIANT_ROW_TYPES = ("sku", "variant")
_ROW_TYPES = ("product", *_VARIANT_ROW_TYPES, "rule", "image", "video")
# Modern options have no separator: `Type=Swatch|Name=Colour|Value=Red[#f00]Type=Rectangle|...`.
_MODERN_OPTION_PATTERN = re.compile(
    r"Name=([^|]{0,255}+)\|Value=((?:(?!Type=[^|=]{0,30}\|Name=)[^|])*+)"
)
_LEGACY_OPTION_SEPARATOR = re.compile(r"(?:^|,)\[[A-Z]{1,2}\]")
_SWATCH_PATTERN = re.compile(r"(?s)[:\[](?:#[0-9a-fA-F]{3}|https?:|[\w-]{1,99}\.(?:png|jpe?g)).*")


def parse_options(cell: str) -> NamedCells:
    """Yield each option name and value in `cell`, in the modern or the legacy syntax."""
    options = _MODERN_OPTION_PATTERN.findall(cell) or [
        option.partition("=")[::2] for option in _LEGACY_OPTION_SEPARATOR.split(cell)[1:]
    ]
    for name, value in options:
        yield name.strip(), _SWATCH_PATTERN.sub("", value).strip(" ,;\n")


def _extract_attributes(record: NormalisedRecord) -> NamedCells:
    """Yield the options of the variant `record`."""
    for name, value in parse_options(record.get("options", "")):
        yield name, escape_list_item(value)


def _complete_records(
    iter_records: RecordIteratorFactory, id_key: str
) -> Iterator[NormalisedRecord]:
    """Yield the records. Each child row gets the id of the product above it, and has no name."""
    product_id = ""
    for record in iter_records():
        row_type = normalise_text(record["item"])
        if row_type not in ("", *_ROW_TYPES):
            raise RawRowError(
                f"A row after the product '{product_id}' has the unknown item type "
                f"'{record['item'][:40]}'. Write one of {format_name_list(_ROW_TYPES)}."
            )
        if row_type in ("product", ""):
            product_id = record[id_key] or record.get("sku", "")
            yield record
            continue
        if row_type in _VARIANT_ROW_TYPES:
            child = record | {"options": record.get("options") or record["name"]}
        else:
            # The cells of rules and videos do not describe the product.
            child = dict.fromkeys(record, "")
            if record.get("image is thumbnail", "").lower() != "false":
                child |= {key: cell for key, cell in record.items() if "image" in key}
        yield child | {id_key: product_id, "name": ""}


BIGCOMMERCE = PlatformFormat(
    Platform.BIGCOMMERCE,
    signatures=(),
    partial_signature=("item", "id|sku", "name"),
    row_type_pattern="|".join(_ROW_TYPES),
    translate_column=build_translator(_PATTERNS_BY_KEY),
    has_translations=True,
    id_patterns=("id", "sku"),
    title_patterns=("name",),
    shipping_column_pattern="weight|width|height|depth",
    ignored_column_pattern=r"item|id|sku|type|.*\b(images?|video|inventory|stock|tax"
    r"|sort order)\b.*"
    r"|bin picking.*|cost price|fixed shipping.*|allow purchases.*|(is|product) visible.*|channels"
    r"|page title|meta .*|product (file|url|availability).*|redirect .*|option set.*|gps enabled"
    r"|show product condition|event date.*|myob .*|stop processing rules|m..imum purchase.*"
    r"|.*upc/ean|global trade.*|.*manufacturer part number",
    attribute_column_pattern="options",
    extract_attributes=_extract_attributes,
    complete_records=_complete_records,
    get_list_splitter=lambda key: split_semicolon_list if key == "categories" else None,
    list_column_pattern="search keywords",
)
