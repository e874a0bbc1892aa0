"""Detects the properties that should not become pairs, such as URLs, dates and codes."""

import re
from collections.abc import Callable, Mapping

from rulegen.catalogue.columns import ROW_NUMBER_PATTERN

MAX_VALUE_LENGTH = 200
URL_PATTERN = re.compile(
    r"^(?:https?://|www\.|//\w|data:image)|\.(?:jpe?g|png|gif|webp|avif|svg|tiff?|pdf|mp4)(?:\?|$)"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = re.compile(
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ t].*)?"
)
_MARKUP_PATTERN = re.compile(r"</?(?:p|br|div|span|ul|li|b|strong|h\d)\b")
_BARCODE_PATTERN = re.compile(r"\d{12,14}")
_CODE_NAME_PATTERN = re.compile(
    r"(?:id|code|number|nummer|\b(?:no|nr|ref|reference)|编号|编码|代码"
    r"|(?:supplier|vendor|article|artikel|item|part|model|style|batch|lot) ?(?:no|nr|num))$"
    r"|^(?:id|code|codigo|código|ref|numéro) "
)
_QUANTITY_NAME_PATTERN = re.compile(r"qty|quantity")
_STOCK_COUNT_NAME_PATTERN = re.compile(
    r"(?:variant )?(?:stock|inventory) (?:qty|quantity|count|level)|stock|库存"
)
_STOCK_VALUE_PATTERN = re.compile(r"[-+<>]? ?[\d.,]+\+?|.*\b(?:stock|available|sold out)")
_NON_CODE_SUFFIX_PATTERN = re.compile(
    r"(?:acid|fluid|liquid|hybrid|grid|\blid|\bkid|\bmid|paid|solid)$"
)
_NAME_PATTERNS_BY_REASON = {
    "stock levels": re.compile(
        r"\b(?:inventory|on hand)\b|库存|^(?!(?:qty|quantity)$)"
        r"(?:in |total |available |variant |units in )?"
        r"(?:stock|qty|quantity)(?: ?(?:levels?|qty|quantity|status|count|available|in stock))?$"
        r"|\b(?:in|of|low) stock\b|^availability$"
    ),
    "descriptions": re.compile(r"description|\bdesc$|\bhtml\b|描述|详情|简介"),
    "images or addresses": re.compile(
        r"\b(?:url|urls|slug)\b|链接|网址|图片|主图|(?:^| )(?:image|img|photo|picture|thumbnail)s?"
        r"(?: ?\d+| (?:src|link|alt|alt text|label|labels|position))?$"
    ),
    "codes": re.compile(
        r"\b(?:sku|ean|upc|gtin|isbn|mpn|asin|barcode|uuid|guid)(?:s|\d*)$|^code$"
        r"|\bids?$|^unnamed \d+$|货号|条码|条形码"
    ),
}


def get_drop_reason_by_name(name: str) -> str | None:
    """Return why the normalised `name` shows that its property should be dropped, or None."""
    words = separate_words(name)
    return next(
        (reason for reason, pattern in _NAME_PATTERNS_BY_REASON.items() if pattern.search(words)),
        None,
    )


def is_stock_count_name(name: str) -> bool:
    """Return whether the normalised `name` is that of a count of stock, and not of a status."""
    return bool(_STOCK_COUNT_NAME_PATTERN.fullmatch(separate_words(name)))


def get_drop_reason_by_values(
    name: str, value_counts: Mapping[str, int], has_stock_column: bool = False
) -> str | None:
    """Return why the values of the property `name` show that it should be dropped, or None.

    `value_counts` has the number of products with each normalised value. `has_stock_column` says
    that another column holds the stock levels.
    """
    total_count = sum(value_counts.values())

    def matches_majority(predicate: Callable[[str], object], min_fraction: float = 0.5) -> bool:
        match_count = sum(count for value, count in value_counts.items() if predicate(value))
        return match_count > min_fraction * total_count

    if matches_majority(URL_PATTERN.search):
        return "images or addresses"
    if matches_majority(
        lambda value: len(value) > MAX_VALUE_LENGTH / 2 or _MARKUP_PATTERN.search(value)
    ):
        return "descriptions"
    if matches_majority(_DATE_PATTERN.fullmatch, 0.9):
        return "dates"
    # A "Quantity" of 200 ml or "Pack of 6" describes the product.
    words = separate_words(name)
    may_be_stock = _QUANTITY_NAME_PATTERN.fullmatch(words) and not has_stock_column
    if may_be_stock and matches_majority(_STOCK_VALUE_PATTERN.fullmatch):
        return "stock levels"
    is_unique = len(value_counts) == total_count
    if ROW_NUMBER_PATTERN.fullmatch(name) and is_unique and matches_majority(str.isdecimal, 0.9):
        return "row numbers"
    has_code_name = name.endswith("#") or (
        _CODE_NAME_PATTERN.search(words) and not _NON_CODE_SUFFIX_PATTERN.search(words)
    )
    if matches_majority(_BARCODE_PATTERN.fullmatch, 0.9) or (
        has_code_name and matches_majority(re.compile(r"\d").search, 0.9)
    ):
        return "codes"
    return None


def separate_words(name: str) -> str:
    """Return the words of `name`, joined by spaces: `supplier_no.` gives `supplier no`."""
    return " ".join(re.findall(r"[^\W_]+", name))
