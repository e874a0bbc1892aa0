"""Converts a single product to pairs with a run's schema, without Spark."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rulegen.catalogue.archived import is_archived_cell, is_status_column
from rulegen.catalogue.features import PAIR_KINDS, Feature, FeatureExtractor, parse_canonical_items
from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import RawRow
from rulegen.catalogue.reference_profile import TITLE_KEY
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.catalogue.schema_drift import adapt_profile, check_renamed_columns, check_value_formats
from rulegen.catalogue.structures.expansion import CellExpander
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import clean_text, normalise_text

_CACHE_SIZE = 100_000
_SOURCE_NAME = "The product"
_get_pair_id = lru_cache(_CACHE_SIZE)(Pair.id)
_normalise_name = lru_cache(_CACHE_SIZE)(normalise_text)


@dataclass(frozen=True)
class PreparedProduct:
    """A product in the form that rules are matched against."""

    id: str
    title: str
    scenes: frozenset[str]
    """Normalised."""
    pair_ids: frozenset[int]
    """`Pair.id` of every value, word and "has" pair."""
    numbers: frozenset[tuple[str, float]]
    """Each is a property with its unit appended, and a number."""
    has_other_tags: bool = False
    """Whether a tag that is not a scene makes the product labelled."""

    def has_pair(self, pair: Pair) -> bool:
        """Return whether the product satisfies `pair`. A range is half-open: [low, high)."""
        if pair.kind != "range":
            return _get_pair_id(pair) in self.pair_ids
        return any(
            name == pair.property
            and (pair.low is None or number >= pair.low)
            and (pair.high is None or number < pair.high)
            for name, number in self.numbers
        )


class ProductPreparer:
    """Prepares products that are in the native form, or flat with a key for each property."""

    def __init__(self, schema: CatalogueSchema) -> None:
        self._extractor = FeatureExtractor(schema)
        self._schema = schema
        self._expander = CellExpander(schema.structured_columns)
        self._scene_columns = {source.property for source in schema.scenes}
        self._value_profile_names = {
            name
            for name in schema.profiles
            if not schema.properties.get(name, PropertySchema()).has_only_words()
        }
        self._layout_detector = LayoutDetector(
            schema.id_column,
            schema.title_column,
            requires_named_columns=False,
            requires_id=False,
            is_id_column_from_run=True,
            is_released=schema.reader_version == 1,
        )
        self._extract_profiled_cell_cached = lru_cache(_CACHE_SIZE)(self._extract_profiled_cell)

    def prepare_product(self, product: Mapping[str, Any]) -> PreparedProduct:
        """Return `product` as pairs. An archived product has none, so it matches no rule.

        Raise CatalogueError if it renames a property that the schema profiles, or writes one in a
        format with no conversion.
        """
        row = self._layout_detector.parse_record(product)
        if not self._layout_detector.is_released and any(
            is_status_column(name) and is_archived_cell(name, value)
            for name, value in zip(row.properties, row.values, strict=True)
        ):
            return PreparedProduct(
                row.id, clean_text(row.title), frozenset(), frozenset(), frozenset()
            )
        row = self._expander.expand_row(row)
        self._check_property_names(product, row)
        features = [
            feature
            for token in row.title.split()
            for feature in self._extractor.extract_word_features(token)
        ]
        for name, value in zip(row.properties, row.values, strict=True):
            is_profiled = _normalise_name(name) in self._value_profile_names
            features += (
                self._extract_profiled_cell_cached(name, value)
                if is_profiled
                else self._extractor.extract_cell_features(name, value)
            )
        return PreparedProduct(
            id=row.id,
            title=clean_text(row.title),
            scenes=frozenset(feature.value for feature in features if feature.kind == "scene"),
            pair_ids=frozenset(feature.id for feature in features if feature.kind in PAIR_KINDS),
            numbers=frozenset(feature.number for feature in features if feature.number),
            has_other_tags=any(map(self._extractor.is_labelling_tag, features)),
        )

    def _check_property_names(self, product: Mapping[str, Any], row: RawRow) -> None:
        """Raise CatalogueError if `product`, parsed as `row`, renames a profiled property."""
        names = [_normalise_name(name) for name in row.properties]
        if not self._schema.profiles or all(name in self._schema.properties for name in names):
            return
        cells = zip(names, row.properties, row.values, strict=True)
        columns = {name: (display_name, {value: 1}) for name, display_name, value in cells}
        present_names = self._list_present_names(product, row)
        check_renamed_columns(columns, present_names, self._schema, _SOURCE_NAME)

    def list_property_names(self, product: Mapping[str, Any]) -> set[str]:
        """Return the normalised properties that `product` has a value or an empty key for."""
        row = self._expander.expand_row(self._layout_detector.parse_record(product))
        return self._list_present_names(product, row)

    def _list_present_names(self, product: Mapping[str, Any], row: RawRow) -> set[str]:
        nested_keys = (key for cell in product.values() if isinstance(cell, dict) for key in cell)
        names = {_normalise_name(str(key)) for key in (*row.properties, *product, *nested_keys)}
        if (
            row.title
            or "title" in names
            or normalise_text(self._schema.title_column or "") in names
        ):
            names.add(TITLE_KEY)
        return names

    def _extract_profiled_cell(self, display_name: str, cell: str) -> tuple[Feature, ...]:
        """Return the features of `cell`, after the checks that a file of one product gets."""
        name, decimal = _normalise_name(display_name), self._schema.decimal
        if not name or name in self._scene_columns:
            return self._extractor.extract_cell_features(display_name, cell)
        property_schema = self._schema.properties.get(name, PropertySchema())
        cell_counts = {cell: 1}
        profile = adapt_profile(
            cell_counts,
            property_schema,
            self._schema.profiles[name],
            decimal,
            is_decimal_explicit=False,
            source_name=_SOURCE_NAME,
        )
        check_value_formats(cell_counts, property_schema, profile, decimal, _SOURCE_NAME)
        if profile.file_decimal in (None, decimal):
            return self._extractor.extract_cell_features(display_name, cell)
        items = parse_canonical_items(cell, property_schema, profile, decimal)
        return self._extractor.extract_item_features(display_name, items)
