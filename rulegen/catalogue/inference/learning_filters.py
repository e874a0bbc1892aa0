"""Detects the pairs that are extracted, but that a merchandiser would not accept in a rule."""

import re
from collections.abc import Callable

import numpy as np

from rulegen.catalogue.inference.exclusion import separate_words
from rulegen.catalogue.inference.inferrer import SchemaInferrer
from rulegen.catalogue.inference.profiling import ColumnProfile, ParsedColumn
from rulegen.catalogue.readers.platforms.detection import PLATFORMS
from rulegen.catalogue.schema import CatalogueSchema, LearningFilter, is_exact_amount
from rulegen.catalogue.source_metadata import Platform
from rulegen.config.catalogue import CatalogueSettings, PropertySettings

# The name patterns apply to the result of `separate_words`. Their languages are English, German,
# French, Spanish, Italian, Dutch and Chinese.
_MEASURE = r"(?:weight|length|width|height|depth|dimensions?|dims|volume)"
_LOGISTICS_PATTERN = re.compile(
    r"shipping|shipment|\bships? (?:from|to|in|weight)|freight|postage|fulfil|dropship|warehouse"
    r"|back ?order|restock|reorder|lead ?time|handling (?:time|fee)|dispatch|hazmat|dangerous goods"
    r"|(?:^|free |express |day )delivery$|delivery ?(?:time|day|cost|fee|charge|option|class|est)"
    rf"|(?:package|packaging|parcel|carton|pallet|gross|volumetric) ?{_MEASURE}|variant ?grams"
    r"|weight (?:unit|value grams)|\bbin (?:location|number)|stock (?:location|message|level)"
    r"|versand|liefer(?:zeit|status|bar)|lager(?:bestand|platz|ort|status|menge)|\bbestand\b"
    r"|vorrätig|verfügbarkeit|(?:brutto|paket|verpackungs) ?(?:gewicht|mass|länge|breite|höhe)"
    r"|livraison|expédition|\bcolis\b|poids brut|entrepôt|(?:en|de) stock|disponibilité"
    r"|code barres?|\benv[ií]os?\b|peso bruto|del paquete|almacén|existencias|inventario"
    r"|disponibilidad|código de barras|spedizion|giacenza|verzend|voorraad|levertijd"
    r"|运费|物流|配送|发货|快递|包邮|仓库|毛重|(?:包装|包裹|外箱)(?:重量|尺寸|体积|长|宽|高)"
)
_TAX_PATTERN = re.compile(
    r"\b(?:tax|taxes|taxable|gst|tariff|customs|mwst|tva|iva|impuestos?|btw|hs ?code)\b"
    r"|^vat(?: rate| class| code)?$|steuer(?:klasse|satz|status)|zolltarif|税率|税类|税状态|税码"
)
_PRICE_PATTERN = re.compile(
    r"price|\b(?:cost|msrp|rrp|mrp|uvp|prix|tarif|precio|pvp|prezzo|preço)\b|preis\b|prijs\b"
    r"|价格|[售单原现定标市场牌销]价"
)
_PRICE_BAND_PATTERN = re.compile(
    r"price (?:range|tier|band|level|segment|class|group)|价格[区带段]"
)
_DISCOUNT_PATTERN = re.compile(r"sale|special|compare|discount|offer|promo|angebot|rebaj|促销")
_WEIGHT_PATTERN = re.compile(
    r"(?:(?:item|product|variant) )?(?:weight|gewicht|poids|peso|(?:商品)?重量)"
    r"(?: (?:in )?(?:k?g|grams?|lbs?|oz))?"
)
_MASS_VALUE_PATTERN = re.compile(r"[\d.]+(?: (?:k?gs?|\w*grams?|lbs?|pounds?|oz|[千公]?[克斤]))?")
_SIZE_PATTERN = re.compile(
    r"(?:sizes?|gr(?:ö|oe)ssen?|tailles?|tallas?|tamaños?|tagli[ae]|maat|尺寸|规格|大小)"
    r"(?: (?:name|eu|us|uk|cm|in|available))?$"
)
_GARMENT_SIZE_PATTERN = re.compile(
    r"\b(?:shoes?|footwear|clothing|apparel|dress|bra|available) sizes?\b"
    r"|(?:schuh|konfektions)gr|pointure|尺码|鞋码"
)
_FIT_DIMENSION_PATTERN = re.compile(r"(?:waist|inseam|inside leg|leg length|chest|length|width)")
_COMPATIBILITY_PATTERN = re.compile(r"compatib|support|\bfits?\b|\bmax|\bmin")
_LETTER_SIZE_PATTERN = re.compile(r"\d?x*[sl]|m")
_MIN_MULTI_VALUE_FRACTION = 0.25
_MIN_CATEGORY_FILL_RATE = 0.9
_MAX_CATEGORY_COLUMNS = 20
_MAX_REPLACEMENT_VALUES = 3
_MIN_PRESENCE_JACCARD = 0.95


def set_learning_filters(
    schema: CatalogueSchema,
    inferrer: SchemaInferrer,
    platform: Platform | None,
    settings: CatalogueSettings,
) -> None:
    """Set `learning_filter` and `presence_source` in `schema`, which `inferrer` inferred.

    `platform` exported the file. `settings.learn_from` and a property's `keep` disable a filter.
    """
    columns = {
        name: column
        for name, column in inferrer.parsed_columns.items()
        if not inferrer.property_settings.get(name, PropertySettings()).keep
        and not schema.properties[name].dropped
        and name not in inferrer.scene_properties
    }
    for name, column in columns.items():
        learning_filter = _infer_filter(name, column, platform)
        if learning_filter and learning_filter.setting_value not in settings.learn_from:
            schema.properties[name].learning_filter = learning_filter

    categories = _list_category_columns(inferrer)
    for column in columns.values():
        if column.schema.has_only_words() or column.schema.learning_filter:
            continue
        row_indices = np.unique(column.raw_column.row_indices)
        if len(row_indices) >= _MIN_CATEGORY_FILL_RATE * inferrer.profile.product_count:
            continue
        sources = (category for category in categories if _marks_products(category, row_indices))
        if source := next(sources, None):
            column.schema.presence_source = source.display_name
            if len(column.value_counts) == 1:
                [column.schema.only_value] = column.value_counts


def _list_category_columns(inferrer: SchemaInferrer) -> list[ColumnProfile]:
    """Return the learnable columns that give nearly every product one of a few values.

    Standard fields come first, and the length is bounded, which bounds the comparisons.
    """
    categories = []
    for name, column in inferrer.parsed_columns.items():
        cells, schema = column.raw_column, column.schema
        is_omitted = schema.dropped or schema.pruned or schema.learning_filter or schema.text
        if is_omitted or schema.cuts or name in inferrer.scene_properties:
            continue
        filled_count = len(cells.cell_counts_per_product)
        is_filled = filled_count >= _MIN_CATEGORY_FILL_RATE * inferrer.profile.product_count
        has_repeated_values = len(cells.texts) <= filled_count / 5
        if is_filled and has_repeated_values and len(cells.row_indices) == filled_count:
            categories.append((not inferrer.leakage_detector.is_standard_field(name), name, cells))
    return [cells for *_, cells in sorted(categories)[:_MAX_CATEGORY_COLUMNS]]


def _marks_products(category: ColumnProfile, row_indices: np.ndarray) -> bool:
    """Return whether a few values of `category` have nearly exactly the products `row_indices`."""
    # `category.row_indices` is sorted, so the cost does not depend on its length.
    cell_indices = np.searchsorted(category.row_indices[:-1], row_indices)
    cell_indices = cell_indices[category.row_indices[cell_indices] == row_indices]
    shared_counts = np.bincount(category.text_indices[cell_indices], minlength=len(category.texts))
    total_counts = np.fromiter(category.cell_counts.values(), int)
    values = np.argsort(-shared_counts, kind="stable")[:_MAX_REPLACEMENT_VALUES]
    values = values[2 * shared_counts[values] > total_counts[values]]
    shared_count = shared_counts[values].sum()
    union_count = total_counts[values].sum() + len(row_indices) - shared_count
    return bool(shared_count >= _MIN_PRESENCE_JACCARD * union_count)


def _infer_filter(
    name: str, column: ParsedColumn, platform: Platform | None
) -> LearningFilter | None:
    """Return the filter for the `column` of the property `name` in an export of `platform`."""
    words = separate_words(name)
    if _LOGISTICS_PATTERN.search(words) or _is_shipping_column(name, column, platform):
        return LearningFilter.LOGISTICS
    if _PRICE_PATTERN.search(words) and not _PRICE_BAND_PATTERN.search(words):
        if not _matches_majority(column, is_exact_amount):
            return None
        is_discount = _DISCOUNT_PATTERN.search(words)
        return LearningFilter.SALE_PRICES if is_discount else LearningFilter.PRICES
    # After prices, because of names such as "Price (tax excl.)".
    if _TAX_PATTERN.search(words):
        return LearningFilter.LOGISTICS
    # Outside a shipping column, a weight's ranges may describe the product, as a tent's do.
    is_binned_weight = _WEIGHT_PATTERN.fullmatch(words) and column.schema.cuts
    if is_binned_weight and _matches_majority(column, _MASS_VALUE_PATTERN.fullmatch):
        return LearningFilter.WEIGHTS
    return LearningFilter.SIZES if _is_size_option(words, column) else None


def _is_shipping_column(name: str, column: ParsedColumn, platform: Platform | None) -> bool:
    """Return whether `platform` computes shipping from the numeric `column` called `name`."""
    return any(
        re.fullmatch(platform_format.shipping_column_pattern, platform_format.get_column_key(name))
        for platform_format in PLATFORMS
        if platform_format.name == platform
    ) and _matches_majority(column, is_exact_amount)


def _is_size_option(words: str, column: ParsedColumn) -> bool:
    """Return whether `column`, with the name `words`, lists the sizes that products come in."""
    if _GARMENT_SIZE_PATTERN.search(words):
        return True
    if _SIZE_PATTERN.search(words) and not _COMPATIBILITY_PATTERN.search(words):
        return _matches_majority(column, _LETTER_SIZE_PATTERN.fullmatch) or _is_multi_valued(column)
    return bool(
        _FIT_DIMENSION_PATTERN.fullmatch(words)
        and _matches_majority(column, is_exact_amount)
        and _is_multi_valued(column)
    )


def _is_multi_valued(column: ParsedColumn) -> bool:
    value_sets = column.group_values_by_product().values()
    multi_value_count = sum(len(values) > 1 for values in value_sets)
    return multi_value_count >= _MIN_MULTI_VALUE_FRACTION * len(value_sets) > 0


def _matches_majority(column: ParsedColumn, predicate: Callable[[str], object]) -> bool:
    match_count = sum(count for value, count in column.value_counts.items() if predicate(value))
    return 2 * match_count > column.value_counts.total()
