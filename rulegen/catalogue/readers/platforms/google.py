"""Google Merchant's product feed, as a table. `item_group_id` joins the variants."""

import re

from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
)
from rulegen.catalogue.source_metadata import Platform

_DETAIL_COLUMN_PATTERN = r"product_detail(\(.*)?"
_DETAIL_TOKEN_PATTERN = re.compile(r'\s*+(?:"((?:[^"]|""){0,1000}+)"\s*+|([^:,]*+))([:,]|\Z)')


def parse_product_details(cell: str) -> NamedCells:
    """Yield each name and value in `cell`, a comma-separated list of `section:name:value`.

    A part may be quoted. Text without a colon continues the previous value.
    """
    details: list[list[str]] = []
    parts = []
    for match in _DETAIL_TOKEN_PATTERN.finditer(cell):
        parts.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        if match[3] == ":":
            continue
        if len(parts) > 2:
            details.append([parts[1], ":".join(parts[2:])])
        elif len(parts) == 2:
            details.append(parts)
        elif details and parts[0]:
            details[-1].append(parts[0])
        parts = []
    for name, *values in details:
        yield name.strip(), ", ".join(values).strip()


def format_product_detail(section: str, name: str, value: str) -> str:
    """Return one list item for `parse_product_details`."""
    return ":".join('"' + part.replace('"', '""') + '"' for part in (section, name, value))


def _extract_details(record: NormalisedRecord) -> NamedCells:
    """Yield the attributes in the `product_detail` columns of `record`."""
    for key, cell in record.items():
        if cell and key.rstrip().partition("(")[0] == "product_detail":
            yield from parse_product_details(cell)


def _remove_prefix(column: str) -> str:
    """Return `column` without the XML namespace prefix, which some tables keep."""
    return column.removeprefix("g:")


GOOGLE_MERCHANT = PlatformFormat(
    Platform.GOOGLE_MERCHANT,
    signatures=(
        ("id", "title", "item_group_id"),
        (
            "id",
            "title",
            "image_link|google_product_category|custom_label_0",
            f"availability|{_DETAIL_COLUMN_PATTERN}",
        ),
    ),
    translate_column=lambda name: _remove_prefix(name).replace(" ", "_"),
    has_translations=True,
    id_patterns=("id",),
    title_patterns=("title",),
    sku_key="id",
    fallback_id_key="id",
    parent_key="item_group_id",
    ignored_column_pattern=r"id|item_group_id|(.*_)?link|ads_redirect|availability|.*_date|gtin|mpn"
    r"|identifier_exists|(shipping|tax)([.(].*|_label|_category)?|.*_destination|.*_handling_time"
    r"|cost_of_goods_sold|promotion_id|pause|updated|published|pubdate|guid",
    attribute_column_pattern=_DETAIL_COLUMN_PATTERN,
    extract_attributes=_extract_details,
    get_property_name=_remove_prefix,
)
