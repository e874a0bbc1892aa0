"""Enums that describe how a source was read: its platform, and why rows were skipped."""

from enum import StrEnum


class Platform(StrEnum):
    """A shop platform whose export format is recognised. Each value is the display name."""

    SHOPIFY = "Shopify"
    WOOCOMMERCE = "WooCommerce"
    MAGENTO = "Magento"
    AKENEO = "Akeneo"
    BIGCOMMERCE = "BigCommerce"
    PRESTASHOP = "PrestaShop"
    GOOGLE_MERCHANT = "Google Merchant"
    AMAZON = "Amazon"
    ODOO = "Odoo"


class SkipReason(StrEnum):
    """Why a row was skipped, merged or padded.

    Each value completes the phrase "3 rows ...", and is stored in `summary.json`.
    """

    # One for each member of `rulegen.io.tables.TableSkipReason`, with the same name.
    EMPTY = "were empty"
    ABOVE_HEADER = "stood above the header"
    ABOVE_HEADER_FULL_WIDTH = "stood above the header, and were as wide"
    REPEATED_HEADER = "repeated the header"
    SEPARATOR_LINE = "held only a drawn line or fence"
    MISSING_CELLS = "had fewer cells than the header; the rest count as empty"

    MISSING_ID = "had no id, and were left out"
    NOTE_OR_TOTAL = "held a note or a total"
    EXTRA_HEADER = "held a further header"
    ARCHIVED = "were archived, and were left out"
    STORE_VIEW = "were for one store view only"
    DUPLICATE = "repeated an earlier row"
    MERGED = "were folded into the product that they belong to"
    UNKNOWN_PRODUCT = "of the links named no product of the catalogue"

    @property
    def is_data_loss(self) -> bool:
        """Whether such rows may have held product data, which warrants a warning."""
        return self in (
            SkipReason.ABOVE_HEADER_FULL_WIDTH,
            SkipReason.MISSING_CELLS,
            SkipReason.MISSING_ID,
            SkipReason.UNKNOWN_PRODUCT,
        )
