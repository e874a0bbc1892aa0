"""Magento's product CSV."""

import re
from collections.abc import Iterable, Iterator

from rulegen.catalogue.readers.platforms.format import (
    NamedCells,
    NormalisedRecord,
    PlatformFormat,
    RecordIteratorFactory,
)
from rulegen.catalogue.source_metadata import Platform

# A value may contain commas, so only a comma that is followed by `name=` ends it.
ATTRIBUTE_PATTERN = re.compile(r'(?s)\b(\w+)=("(?:[^"]|"")*"(?=,|$)|.*?(?=,\s*\w+=|$))')
_VARIANT_SKU_PATTERN = re.compile(r"(?i)(?:^|[|,])\s*sku=([^,|]+)")


def _extract_attributes(record: NormalisedRecord) -> NamedCells:
    """Yield each `name=value` in the column `additional_attributes` of `record`."""
    for name, value in ATTRIBUTE_PATTERN.findall(record.get("additional_attributes", "")):
        yield name, value.replace('"|"', "|").strip('"')


def _find_parent_ids(records: Iterable[NormalisedRecord], id_key: str) -> dict[str, str]:
    """Return the product id for each SKU in a product's `configurable_variations`."""
    parent_ids: dict[str, str] = {}
    for record in records:
        product_id = record[id_key]
        variations = record.get("configurable_variations", "")
        for sku in map(str.strip, _VARIANT_SKU_PATTERN.findall(variations)):
            # A variant of two products takes the smaller id, so that row order has no effect.
            parent_ids[sku] = min(product_id, parent_ids.get(sku, product_id))
    return parent_ids


def _complete_records(
    iter_records: RecordIteratorFactory, id_key: str
) -> Iterator[NormalisedRecord]:
    """Yield the records. A SKU without a default row takes its alphabetically first store view."""
    first_views_by_sku: dict[str, str] = {}
    for record in iter_records():
        sku, view = record["sku"], record.get("store_view_code", "")
        first_views_by_sku[sku] = min(view, first_views_by_sku.get(sku, view))
    for record in iter_records():
        is_first_view = record.get("store_view_code") == first_views_by_sku[record["sku"]]
        yield record | {"store_view_code": ""} if is_first_view else record


MAGENTO = PlatformFormat(
    Platform.MAGENTO,
    signatures=(),
    released_signature=("sku", "attribute_set_code", "product_type"),
    id_patterns=("sku",),
    title_patterns=("name",),
    shipping_column_pattern="weight|ts_dimensions_.*",
    ignored_column_pattern=r"store_view_code|product_(type|websites|online|options_container)"
    r"|tax_class.*"
    r"|visibility|meta_.*|.*_(date|at|image|images|label|labels|skus|position)|map_.*|msrp_.*"
    r"|display_product_options_in|gift_message.*|custom_(design|layout|options).*|page_layout"
    r"|.*qty.*|use_config_.*|.*backorders|.*stock.*|is_decimal_divided|configurable_.*"
    r"|bundle_.*|downloadable_.*|hide_from_product_page|website_id",
    ignored_attribute_pattern=r"(has|required)_options|.*_(image|label|date)|use_config_.*",
    attribute_column_pattern="additional_attributes",
    extract_attributes=_extract_attributes,
    find_parent_ids=_find_parent_ids,
    complete_records=_complete_records,
    list_column_pattern="categories",
)
