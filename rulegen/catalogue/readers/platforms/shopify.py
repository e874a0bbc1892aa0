"""Shopify's product CSV, with the older header (`Handle`) or the newer one (`URL handle`)."""

import re
from collections.abc import Callable, Iterator

from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
    RecordIteratorFactory,
)
from rulegen.catalogue.readers.platforms.lists import split_semicolon_list
from rulegen.catalogue.source_metadata import Platform
from rulegen.catalogue.splitting import escape_list_item
from rulegen.text.normalisation import normalise_text

_OPTION_NUMBERS = (1, 2, 3)
_OLDER_COLUMN_NAMES = {
    "url handle": "handle",
    "description": "body (html)",
    "sku": "variant sku",
    "price": "variant price",
    "weight value (grams)": "variant grams",
}


def _extract_options(record: NormalisedRecord) -> NamedCells:
    """Yield the name and value of each variant option in `record`."""
    for number in _OPTION_NUMBERS:
        name = record.get(f"option{number} name", "")
        # A product without options has a placeholder option called Title.
        if normalise_text(name) != "title":
            yield name, escape_list_item(record.get(f"option{number} value", ""))


def _complete_records(
    iter_records: RecordIteratorFactory, id_key: str
) -> Iterator[NormalisedRecord]:
    """Return the records with their option names, which only one row of each product has."""
    name_keys = [f"option{number} name" for number in _OPTION_NUMBERS]
    names_by_product = {
        record[id_key]: {key: record.get(key, "") for key in name_keys}
        for record in iter_records()
        if record.get(name_keys[0])
    }
    return (record | names_by_product.get(record[id_key], {}) for record in iter_records())


def _get_property_name(column: str) -> str:
    """Return `column` without the prefix or suffix that marks a metafield."""
    return re.sub(
        r"(?i)(?<!\s)\s*\(product\.metafields\.[^()]*\)$|^metafield:\s*|(?<!\s)\s*\[\w[\w.]*\]$",
        "",
        column,
    )


def _get_list_splitter(key: str) -> Callable[[str], list[str]] | None:
    """Return the function that splits the metafield column `key`, or None for another column."""
    if "(product.metafields.shopify" in key:
        return _split_list_metafield
    return _split_custom_metafield if "(product.metafields." in key else None


def _split_list_metafield(cell: str) -> list[str]:
    """Return the items of `cell`, which is a list of one of Shopify's standard metafields."""
    return [cell] if cell.startswith(("[", "{")) else split_semicolon_list(cell)


def _split_custom_metafield(cell: str) -> list[str]:
    """Return the items of `cell` if each is one word. The header does not mark custom lists."""
    items = _split_list_metafield(cell)
    return [cell] if any(" " in item for item in items) else items


SHOPIFY = PlatformFormat(
    Platform.SHOPIFY,
    signatures=(
        ("url handle", "title"),
        ("handle", "title", r"option1 name|variant (sku|price)|body \(?html\)?|image src"),
    ),
    released_signature=("(url )?handle", "title", r"option1 name|variant sku|body \(?html\)?"),
    translate_column=lambda name: _OLDER_COLUMN_NAMES.get(name, name),
    id_patterns=("handle",),
    title_patterns=("title",),
    sku_key="variant sku",
    fallback_id_key="",
    variants_share_id=True,
    complete_records=_complete_records,
    ignored_column_pattern=r"id|command|published.*|status|seo .*|image .*"
    r"|included / .*|cost per item"
    r"|variant (?!price|grams).*|(compare.at )?price / .*|compare.at price|charge tax|tax code"
    r"|continue selling.*|weight unit.*|requires shipping|fulfillment.*|option\d linked to"
    r"|google shopping / (mpn|custom product)|unit price .*",
    attribute_column_pattern=r"option\d (name|value)",
    extract_attributes=_extract_options,
    get_property_name=_get_property_name,
    list_column_pattern="tags",
    get_list_splitter=_get_list_splitter,
    split_scene_list=_split_list_metafield,
)
