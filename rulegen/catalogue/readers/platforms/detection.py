"""Detects the platform that wrote a table, and refuses variant rows that cannot be merged."""

import re
from collections.abc import Iterable, Sequence

from rulegen.catalogue.layouts import SourceRecord
from rulegen.catalogue.raw_rows import RawRowError
from rulegen.catalogue.readers.platforms.akeneo import AKENEO, AKENEO_PRODUCT_MODELS
from rulegen.catalogue.readers.platforms.amazon import AMAZON
from rulegen.catalogue.readers.platforms.bigcommerce import BIGCOMMERCE
from rulegen.catalogue.readers.platforms.format import (
    PlatformFormat,
    Signature,
    find_first_match,
)
from rulegen.catalogue.readers.platforms.google import GOOGLE_MERCHANT
from rulegen.catalogue.readers.platforms.magento import MAGENTO
from rulegen.catalogue.readers.platforms.odoo import ODOO
from rulegen.catalogue.readers.platforms.prestashop import PRESTASHOP, PRESTASHOP_COMBINATIONS
from rulegen.catalogue.readers.platforms.shopify import SHOPIFY
from rulegen.catalogue.readers.platforms.woocommerce import (
    PRODUCT_TYPE_PATTERN,
    VARIATION_TYPE_PATTERN,
    WOOCOMMERCE,
)
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_text

PLATFORMS = (
    SHOPIFY,
    WOOCOMMERCE,
    MAGENTO,
    AKENEO,
    AKENEO_PRODUCT_MODELS,
    BIGCOMMERCE,
    PRESTASHOP_COMBINATIONS,
    PRESTASHOP,
    GOOGLE_MERCHANT,
    AMAZON,
    ODOO,
)


def detect_released_platform(header: list[str]) -> PlatformFormat | None:
    """Return the platform that reader version 1 detects in `header`, or None."""
    names = [normalise_text(column) for column in header]
    matches = (
        platform for platform in PLATFORMS if _has_signature(names, platform.released_signature)
    )
    return next(matches, None)


def detect_platform(
    header: list[str], sample: Sequence[SourceRecord] = ()
) -> PlatformFormat | None:
    """Return the first of `PLATFORMS` that `header` and the `sample` of its records match."""
    if platform := detect_released_platform(header):
        return platform
    names = [normalise_text(column) for column in header]
    for platform in PLATFORMS:
        keys = list(map(platform.translate_column, names)) if platform.has_translations else names
        if any(_has_signature(keys, signature) for signature in platform.signatures):
            return platform
        if _has_signature(keys, platform.partial_signature):
            type_column = header[keys.index(find_first_match(keys, platform.partial_signature[0]))]
            if _is_row_type_column(type_column, sample, platform.row_type_pattern):
                return platform
    return None


def check_variation_rows(
    header: list[str],
    sample: Sequence[SourceRecord],
    records: Iterable[SourceRecord],
    platform: PlatformFormat | None,
) -> None:
    """Raise RawRowError if `records` has WooCommerce variations and no known parent column.

    `records` is iterated only if `sample` shows a column of WooCommerce's product types.
    """
    if platform and (
        platform is not WOOCOMMERCE or "parent" in map(platform.get_column_key, header)
    ):
        return
    columns = (
        column for column in header if _is_row_type_column(column, sample, PRODUCT_TYPE_PATTERN)
    )
    if (column := next(columns, None)) and any(
        re.fullmatch(VARIATION_TYPE_PATTERN, format_cell_value(record[column]).strip().lower())
        for record in records
    ):
        raise RawRowError(
            f"It has WooCommerce variant rows ('variation' in the column '{column}'), which cannot "
            "be merged into their products: the header lacks the column Parent, or is in an "
            "unsupported language. Export all columns, with your WordPress profile's language "
            "set to English, Chinese, German, Spanish or French."
        )


def _has_signature(names: list[str], signature: Signature) -> bool:
    return all(find_first_match(names, pattern) for pattern in signature)


def _is_row_type_column(column: str, sample: Sequence[SourceRecord], pattern: str) -> bool:
    """Return whether `pattern` matches most non-empty cells of `column` in `sample`."""
    cells = [format_cell_value(record[column]).strip().lower() for record in sample]
    is_type = re.compile(pattern).fullmatch
    return 2 * sum(map(bool, map(is_type, cells))) > sum(map(bool, cells))
