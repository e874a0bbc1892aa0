"""Infers from a catalogue profile how each property is split, binned or dropped."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np

from rulegen.catalogue.inference.binning import choose_bin_edges
from rulegen.catalogue.inference.equivalence import infer_booleans, infer_common_unit
from rulegen.catalogue.inference.exclusion import (
    get_drop_reason_by_name,
    get_drop_reason_by_values,
    is_stock_count_name,
)
from rulegen.catalogue.inference.free_text import (
    has_informative_words,
    infer_text_schema,
    is_description_name,
)
from rulegen.catalogue.inference.leakage import LEAKAGE_REASON, LabelLeakageDetector
from rulegen.catalogue.inference.profiling import CatalogueProfile, ParsedColumn
from rulegen.catalogue.inference.separators import has_decimal_labels, infer_list_format
from rulegen.catalogue.quantities import convert_if_compatible
from rulegen.catalogue.schema import (
    SCENES_PROPERTY,
    CatalogueSchema,
    PropertySchema,
    SceneSource,
    TextSchema,
    is_tag_list,
    strip_unit,
)
from rulegen.config.catalogue import PropertySettings
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import normalise_text

LIST_COLUMN_PATTERN = re.compile(
    r"\b(?:tags|categories|collections|keywords|labels|ingredients)\b|标签"
)
# The numbers of a taxonomy, such as Google's, identify categories and have no order.
_CATEGORY_CODE_PATTERN = re.compile(r"(?i)(?:product.?category|^categories|^category)$")
_PROPERTY_ID_PATTERN = re.compile(r"\d{5,}")
"""Taobao names properties by id. Their values are ids too, which have no order."""
_MIN_PRODUCTS_FOR_UNIQUENESS = 30
_DESCRIPTION_REASON = "descriptions"
_DISABLED_REASON = "switched off in the settings"


class SchemaInferrer:
    """Infers property schemas from `profile`. Explicit `property_settings` take precedence."""

    def __init__(
        self,
        profile: CatalogueProfile,
        scene_sources: list[SceneSource],
        property_settings: dict[str, PropertySettings],
        decimal: str,
    ) -> None:
        self.profile = profile
        self.scene_sources = scene_sources
        self.decimal = decimal
        self.property_settings = {
            normalise_text(name): settings for name, settings in property_settings.items()
        }
        self.scene_properties = {source.property for source in scene_sources}
        self._has_stock_column = any(
            is_stock_count_name(name) and any(map(str.isdigit, column.texts))
            for name, column in profile.columns.items()
        )

    @cached_property
    def parsed_columns(self) -> dict[str, ParsedColumn]:
        """The profile's columns, split at their inferred separators, by normalised name."""
        return {
            name: ParsedColumn(column, self._infer_list_schema(name), self.decimal)
            for name, column in self.profile.columns.items()
        }

    @cached_property
    def leakage_detector(self) -> LabelLeakageDetector:
        return LabelLeakageDetector(
            self.scene_sources, self.parsed_columns, self.profile.product_count
        )

    def infer_property_schemas(
        self,
        previous_schema: CatalogueSchema,
        required_properties: Collection[str],
        stored_pairs: Collection[Pair] = (),
    ) -> dict[str, PropertySchema]:
        """Return the schema of each property that is in the profile or in the settings.

        The bin edges of `previous_schema` are reused while they fit. `required_properties`, which
        approved rules use, are pruned instead of dropped, unless the settings drop them.
        `stored_pairs`, those of the rules that people decided or wrote, keep their meaning.
        """
        pairs_by_property = _group_pairs_by_property(stored_pairs)
        # A column that is missing from one export must not reset what stored rules depend on.
        schemas = {
            name: previous_schema.properties[name]
            for name in sorted(pairs_by_property.keys() & previous_schema.properties.keys())
        }
        for name in sorted({*self.parsed_columns, *self.property_settings}):
            settings = self.property_settings.get(name, PropertySettings())
            column = self.parsed_columns.get(name)
            schema = schemas[name] = column.schema if column else self._infer_list_schema(name)
            if name in self.scene_properties:
                schema.pruned = self._get_other_tags_prune_reason(name, settings.keep)
                continue
            previous, pairs = previous_schema.properties.get(name), pairs_by_property.get(name, [])
            if settings.keep is False:
                schema.dropped = _DISABLED_REASON
            elif column:
                schema.is_on_new_products = self._infer_presence(name, previous_schema)
                self._infer_usage(name, name in required_properties, previous, pairs)
                if not (schema.dropped or schema.has_only_words()):
                    _infer_value_formats(column, previous, pairs)
            elif previous and pairs:
                schema = schemas[name] = previous.model_copy()
            if _PROPERTY_ID_PATTERN.fullmatch(name):
                schema.cuts = []
            if settings.cuts is not None:
                schema.cuts = sorted(set(settings.cuts))
        return schemas

    def extend_schema(self, run_schema: CatalogueSchema) -> CatalogueSchema:
        """Return `run_schema` with this file's scene sources and decimal mark.

        A property schema is inferred only for a scene column that the run did not have.
        """
        new_names = self.scene_properties - {source.property for source in run_schema.scenes}
        properties = run_schema.properties | {
            name: self._infer_list_schema(name) for name in new_names
        }
        return run_schema.model_copy(
            update={"scenes": self.scene_sources, "properties": properties, "decimal": self.decimal}
        )

    def infer_separators(self, name: str) -> list[str]:
        """Return the separators of the property `name`, inferred from this file alone."""
        return self._infer_list_schema(name).separators

    def _infer_presence(self, name: str, previous_schema: CatalogueSchema) -> bool | None:
        """Return whether new products have the property `name`, or None if that is unknown.

        The unlabelled products decide, then `previous_schema`, then the name. An export may have
        no unlabelled products left once predicted links return.
        """
        presence = self.leakage_detector.is_on_new_products(self.parsed_columns[name])
        has_same_scenes = previous_schema.scenes == self.scene_sources
        if presence is None and has_same_scenes and name in previous_schema.properties:
            presence = previous_schema.properties[name].is_on_new_products
        if presence is None and self.leakage_detector.is_standard_field(name):
            return True
        return presence

    def _infer_usage(
        self,
        name: str,
        is_required: bool,
        previous_schema: PropertySchema | None,
        stored_pairs: list[Pair],
    ) -> None:
        """Set `dropped`, `pruned` and `text` in the schema of the parsed column `name`.

        If `is_required`, an approved rule uses its values. `previous_schema` and `stored_pairs`
        are those of the property.
        """
        column = self.parsed_columns[name]
        schema, settings = column.schema, self.property_settings.get(name, PropertySettings())
        reason = None if settings.keep else self._get_drop_reason(name)
        is_description = reason == _DESCRIPTION_REASON or is_description_name(name)
        if reason is None and is_description and not settings.keep:
            reason = _DESCRIPTION_REASON
        is_configured = settings.separators is not None or settings.cuts is not None
        if reason and (is_description or is_configured):
            if self.leakage_detector.is_label_copy(name, column):
                reason = LEAKAGE_REASON
            elif is_configured:
                reason = None
        if reason and not is_required:
            schema.dropped = reason
        elif not settings.keep:
            schema.pruned = reason or self._get_prune_reason(column)

        required_words = {pair.value for pair in stored_pairs if pair.kind == "word"}
        has_words = settings.words
        if has_words is None:
            has_words = bool(required_words) or (
                reason in (None, _DESCRIPTION_REASON)
                and (is_description or has_informative_words(name, column.raw_column))
            )
        if not has_words:
            return
        schema.text = infer_text_schema(
            column.raw_column,
            self.leakage_detector.label_columns[0],
            (previous_schema and previous_schema.text) or TextSchema(),
            required_words,
        )
        if schema.text:
            has_stored_values = any(pair.kind != "word" for pair in stored_pairs)
            schema.text.has_values = not schema.dropped and (
                not schema.pruned or has_stored_values or is_required
            )
            schema.dropped = None
            if not schema.text.has_values:
                schema.pruned = None

    def _infer_list_schema(self, name: str) -> PropertySchema:
        """Return a new schema for the property `name`, with only its list format set."""
        settings = self.property_settings.get(name, PropertySettings())
        column = self.profile.columns.get(name)
        is_scene_property = name in self.scene_properties
        schema = PropertySchema()
        if column and (is_scene_property or settings.keep or not get_drop_reason_by_name(name)):
            multi_cell_count = int((column.cell_counts_per_product > 1).sum())
            is_list = is_scene_property or bool(LIST_COLUMN_PATTERN.search(name))
            schema = infer_list_format(column.cell_counts, multi_cell_count, is_list)
        if settings.separators is not None:
            schema.separators = settings.separators
        if column and is_scene_property:
            schema.preserves_numerals = has_decimal_labels(column.texts, schema)
        return schema

    def _get_other_tags_prune_reason(self, name: str, keep: bool | None) -> str | None:
        """Return why learning omits the other tags of the scene column `name`, or None.

        They are pruned and not dropped, so that approved rules that use them still match.
        """
        if keep is False:
            return _DISABLED_REASON
        if keep is None and is_tag_list(name, self.scene_sources):
            return "tags that are not scenes, which new products lack"
        return None

    def _get_drop_reason(self, name: str) -> str | None:
        """Return why the property `name` should not become pairs, or None."""
        if name == SCENES_PROPERTY:
            return "other scenes than those asked for"
        column = self.parsed_columns[name]
        if reason := (
            get_drop_reason_by_name(name)
            or get_drop_reason_by_values(name, column.value_counts, self._has_stock_column)
        ):
            return reason
        return LEAKAGE_REASON if self.leakage_detector.is_label_copy(name, column) else None

    def _get_prune_reason(self, column: ParsedColumn) -> str | None:
        """Return why learning omits `column`, which is constant or unique per product, or None."""
        value_counts, product_count = column.value_counts, self.profile.product_count
        if len(column.raw_column.cell_counts_per_product) < product_count:
            return None
        if len(value_counts) == 1 and value_counts.total() >= product_count > 1:
            return "the same on every product"
        is_text = not any(item.quantity for item in column.item_counts)
        is_unique = len(value_counts) == value_counts.total() > 0
        if is_text and is_unique and product_count >= _MIN_PRODUCTS_FOR_UNIQUENESS:
            return "different on every product"
        return None


def _group_pairs_by_property(pairs: Collection[Pair]) -> dict[str, list[Pair]]:
    """Return `pairs` by property. A range is listed both with and without its unit suffix."""
    pairs_by_property = defaultdict(list)
    for pair in pairs:
        pairs_by_property[pair.property].append(pair)
        if pair.kind == "range":
            pairs_by_property[strip_unit(pair.property)].append(pair)
    return pairs_by_property


def _infer_value_formats(
    column: ParsedColumn, previous_schema: PropertySchema | None, stored_pairs: list[Pair]
) -> None:
    """Set the booleans, units and bin edges of `column.schema`, pinned by `stored_pairs`."""
    schema, previous = column.schema, previous_schema or PropertySchema()
    schema.booleans = infer_booleans(column.value_counts, previous, stored_pairs)
    schema.common_unit = infer_common_unit(column.item_counts, previous, stored_pairs)
    if not _CATEGORY_CODE_PATTERN.search(column.raw_column.display_name):
        schema.unit, schema.cuts = _infer_bins(column, previous_schema)


def _infer_bins(
    column: ParsedColumn, previous_schema: PropertySchema | None
) -> tuple[str, list[float]]:
    """Return the unit and bin edges of `column`, preferring the edges of `previous_schema`.

    Both are empty unless at least half of the values are numbers in one unit, after conversion.
    """
    quantity_counts = [
        (convert_if_compatible(item.quantity, column.schema.common_unit), count)
        for item, count in column.item_counts.items()
        if item.quantity
    ]
    unit_counts: Counter[str] = Counter()
    for quantity, count in sorted(quantity_counts):
        unit_counts[quantity.unit] += count
    if not unit_counts or 2 * max(unit_counts.values()) < column.value_counts.total():
        return "", []
    [(unit, _)] = unit_counts.most_common(1)
    numbers = [quantity.number for quantity, _ in quantity_counts if quantity.unit == unit]
    counts = [count for quantity, count in quantity_counts if quantity.unit == unit]
    previous_edges = (
        previous_schema.cuts if previous_schema and previous_schema.unit == unit else []
    )
    return unit, choose_bin_edges(np.repeat(numbers, counts), previous_edges)
