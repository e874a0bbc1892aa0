"""Amazon's inventory file templates and category listing reports, by label or by field name."""

from rulegen.catalogue.readers.platforms.format import (
    PlatformFormat,
    build_translator,
)
from rulegen.catalogue.source_metadata import Platform

_PATTERNS_BY_KEY = {
    "sku": "seller[ -]sku|item_sku|contribution_sku.*",
    "name": r"product name|item[ _-]name(?:\[.*)?|title",
    "parent sku": "parent_sku|child_parent_sku_relationship.*parent_sku",
    "parentage": r"parent_child|parentage[ _]level.*",
    "product id": "external[ _]product[ _]id|product-id",
    "product id type": "external[ _]product[ _]id[ _]type|product-id-type",
    "product type": "feed_product_type",
    "brand name": "brand_name",
    "colour": "colou?r_name|color",
}

AMAZON = PlatformFormat(
    Platform.AMAZON,
    signatures=(("sku", "name", "parentage|product id type"),),
    translate_column=build_translator(_PATTERNS_BY_KEY),
    has_translations=True,
    id_patterns=("sku",),
    title_patterns=("name",),
    parent_key="parent sku",
    ignored_column_pattern=r"product id( type)?|parentage|parent sku|relationship[ _]type"
    r"|variation[ _]theme.*|update[ _]delete|(listing|record)[ _]action|.*image.*|quantity"
    r"|fulfil+ment.*|merchant[ _]shipping.*|handling time",
)
