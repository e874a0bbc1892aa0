"""Extracts the features of one cell, or of one token of a title."""

import re
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from rulegen.catalogue.canonicalisation import canonicalise_item
from rulegen.catalogue.inference.exclusion import (
    MAX_VALUE_LENGTH,
    URL_PATTERN,
    get_drop_reason_by_name,
)
from rulegen.catalogue.quantities import Quantity, convert_if_compatible, parse_quantity
from rulegen.catalogue.reference_profile import TITLE_KEY, ReferenceProfile
from rulegen.catalogue.schema import (
    CatalogueSchema,
    PropertySchema,
    SceneSource,
    TextSchema,
    append_unit,
)
from rulegen.catalogue.splitting import split_cell
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import clean_text, normalise_text, tokenise_title
from rulegen.text.prose import split_sentences, tokenise_prose

PAIR_KINDS = ("value", "word", "has")
_MARKER_KINDS = ("has", "dropped", "skipped", "split", "other", "text")
_NULL_PATTERN = re.compile(r"-{0,2}|#?n/a|<na>|nan|null|\\n|#(?:div/0|value|ref|num|null)!|#name\?")
_VARIANT_PROPERTY_PATTERN = re.compile(
    r"colo|size|shade|price|farbe|grösse|couleur|taille|talla|颜色|色泽|尺码|尺寸|价格|规格"
)
_CACHE_SIZE = 150_000


class Feature(NamedTuple):
    """A pair, a scene or a marker of a product, in one spelling.

    The kinds are:
    - `value`, `word` and `has`: pairs.
    - `scene`: a link.
    - `token`: a title word as written, plural or not, which `grouping` hashes. Its id is that of
      the word's pair with the lowest bit inverted.
    - `echo`: a word of a variant property such as colour, which `grouping` ignores in the title.
    - `other`: the product has a value of a scene column that is not a scene.
    - `dropped`, `skipped`, `split` and `text`: the property was dropped, had a URL or an overlong
      value, had a list, or had free text. Only the summary uses them.
    """

    kind: str
    property: str
    value: str
    shown_property: str
    shown_value: str
    id: int
    """`Pair.id`, or the same hash function for the other kinds."""
    number: tuple[str, float] | None = None
    """Of a numeric value: the property with its unit appended, and the number."""
    is_shared_by_variants: bool = False
    """Whether a product's variants are expected to share it."""


class CellItem(NamedTuple):
    """One item of a cell, which may hold a list."""

    value: str
    """Normalised."""
    display_value: str
    quantity: Quantity | None


class _ResolvedProperty(NamedTuple):
    name: str
    """Normalised."""
    schema: PropertySchema
    scene_sources: list[SceneSource]
    markers: dict[str, Feature]
    """The property's features that have no value, by kind."""
    boilerplate: frozenset[str]
    common_words: frozenset[str]


def parse_cell_items(cell: str, schema: PropertySchema, decimal: str) -> list[CellItem]:
    """Return the non-null items of `cell`, split by `schema`, with the decimal mark `decimal`."""
    return _parse_items(split_cell(cell, schema), decimal, schema.preserves_numerals)


def parse_canonical_items(
    cell: str, schema: PropertySchema, profile: ReferenceProfile, decimal: str
) -> list[CellItem]:
    """Return the items of a later file's `cell`, in the spelling of the run's `profile`."""
    decimal = profile.file_decimal or decimal
    texts = [
        canonical_text
        for text in split_cell(cell, schema)
        for canonical_text in canonicalise_item(
            text, profile, decimal, may_split=bool(schema.separators)
        )
    ]
    return _parse_items(texts, decimal, schema.preserves_numerals)


def _parse_items(texts: list[str], decimal: str, preserves_numerals: bool) -> list[CellItem]:
    items = (
        _parse_item_cached(text, decimal, preserves_numerals)
        if len(text) <= MAX_VALUE_LENGTH
        else _parse_item(text, decimal, preserves_numerals)
        for text in texts
    )
    return [item for item in items if item]


def _parse_item(text: str, decimal: str, preserves_numerals: bool) -> CellItem | None:
    """Return `text` as an item, or None if it denotes null.

    A number gets a canonical spelling, so that `12,0` in one file equals `12` in another. If
    `preserves_numerals`, its display value, which is the name of a scene, stays as written.
    """
    value, display_value = normalise_text(text), clean_text(text)
    if quantity := parse_quantity(value, decimal):
        is_verbatim = quantity.unit or preserves_numerals
        return CellItem(str(quantity), display_value if is_verbatim else str(quantity), quantity)
    return None if _NULL_PATTERN.fullmatch(value) else CellItem(value, display_value, None)


_parse_item_cached = lru_cache(_CACHE_SIZE // 3)(_parse_item)


class FeatureExtractor:
    """Extracts features under one schema, with LRU caches.

    Texts longer than `MAX_VALUE_LENGTH` bypass the caches: they rarely repeat, and would use too
    much memory. A `raw_name` parameter is a property's name as the source wrote it.
    """

    def __init__(self, schema: CatalogueSchema) -> None:
        self.schema = schema
        self._labelling_properties = schema.get_labelling_properties()
        self.extract_word_features = lru_cache(_CACHE_SIZE)(self._extract_title_words)
        self._extract_text_words_cached = lru_cache(_CACHE_SIZE)(self._extract_text_words)
        self._create_word_feature_cached = lru_cache(_CACHE_SIZE)(_create_word_feature)
        self._extract_cell_cached = lru_cache(_CACHE_SIZE)(self._extract_cell)
        self._extract_item_cached = lru_cache(_CACHE_SIZE)(self._extract_item)
        self._resolve_property_cached = lru_cache(_CACHE_SIZE)(self._resolve_property)

    def extract_cell_features(self, raw_name: str, cell: str) -> tuple[Feature, ...]:
        """Return the features of one `cell` of the property `raw_name`."""
        if len(cell) <= MAX_VALUE_LENGTH:
            return self._extract_cell_cached(raw_name, cell)
        return self._extract_cell(raw_name, cell)

    def extract_item_features(self, raw_name: str, items: list[CellItem]) -> tuple[Feature, ...]:
        """Return the features of the `items` of one cell of the property `raw_name`."""
        features = []
        if len(items) > 1:
            features.append(self._resolve_property_cached(raw_name).markers["split"])
        for item in items:
            if len(item.value) <= MAX_VALUE_LENGTH:
                features += self._extract_item_cached(raw_name, item)
            else:
                features += self._extract_item(raw_name, item)
        return tuple(features)

    def is_labelling_tag(self, feature: Feature) -> bool:
        """Return whether `feature` is a tag that labels its product without being a scene."""
        return feature.kind == "other" and feature.property in self._labelling_properties

    def _resolve_property(self, raw_name: str) -> _ResolvedProperty:
        """Look up `raw_name` in the schema. An unknown property gets the default schema."""
        name = normalise_text(raw_name)
        property_schema = self.schema.properties.get(name) or PropertySchema(
            dropped=get_drop_reason_by_name(name)
        )
        scene_sources = [source for source in self.schema.scenes if source.property == name]
        markers = {
            kind: _create_feature(kind, name, "", clean_text(raw_name), "")
            for kind in _MARKER_KINDS
        }
        text = property_schema.text or TextSchema()
        return _ResolvedProperty(
            name,
            property_schema,
            scene_sources,
            markers,
            frozenset(text.boilerplate),
            frozenset(text.common_words),
        )

    def _extract_cell(self, raw_name: str, cell: str) -> tuple[Feature, ...]:
        """Compute `extract_cell_features` without the cell cache."""
        name, property_schema, scene_sources, markers, *_ = self._resolve_property_cached(raw_name)
        if property_schema.dropped and not scene_sources:
            return (markers["dropped"],) if cell.strip() else ()
        words = self._extract_text(raw_name, cell) if property_schema.text else ()
        if property_schema.has_only_words():
            return words
        if name and (profile := self.schema.profiles.get(name)):
            items = parse_canonical_items(cell, property_schema, profile, self.schema.decimal)
        else:
            items = parse_cell_items(cell, property_schema, self.schema.decimal)
        return self.extract_item_features(raw_name, items) + words

    def _extract_text(self, raw_name: str, cell: str) -> tuple[Feature, ...]:
        """Return the `word` features of the free text `cell`, and its `text` marker."""
        resolved = self._resolve_property_cached(raw_name)
        if _NULL_PATTERN.fullmatch(cell.strip().lower()):
            return ()
        sentences = [
            sentence
            for sentence in split_sentences(cell)
            if sentence.lower() not in resolved.boilerplate
        ]
        tokens = dict.fromkeys(" ".join(sentences).split())
        is_cacheable = max(map(len, tokens), default=0) <= MAX_VALUE_LENGTH
        extract_words = (
            self._extract_text_words_cached if is_cacheable else self._extract_text_words
        )
        words = chain.from_iterable(map(partial(extract_words, raw_name), tokens))
        return (resolved.markers["text"], *words)

    def _extract_text_words(self, raw_name: str, token: str) -> tuple[Feature, ...]:
        """Return the `word` features of one `token` in the free text of the property `raw_name`."""
        resolved = self._resolve_property_cached(raw_name)
        name, display_name = resolved.name, resolved.markers["text"].shown_property
        return tuple(
            self._create_word_feature_cached(name, word, display_name, display_word)
            for word, display_word in tokenise_prose(token)
            if word not in resolved.common_words
        )

    def _extract_item(self, raw_name: str, item: CellItem) -> list[Feature]:
        """Return the features of one `item` of the property `raw_name`."""
        name, property_schema, scene_sources, markers, *_ = self._resolve_property_cached(raw_name)
        if scene_sources:
            scene = normalise_text(item.display_value)
            if scene_name := self.schema.scene_aliases.get(scene):
                return [_create_feature("scene", "", normalise_text(scene_name), "", scene_name)]
            if any(source.selects_value(scene) for source in scene_sources):
                return [_create_feature("scene", "", scene, "", item.display_value)]
        if len(item.value) > MAX_VALUE_LENGTH or URL_PATTERN.search(item.value):
            return [markers["skipped"]]
        value, quantity = property_schema.canonicalise_boolean(item.value), item.quantity
        if value != item.value:
            quantity = parse_quantity(value)
        quantity = quantity and convert_if_compatible(quantity, property_schema.common_unit)
        is_variant_property = bool(_VARIANT_PROPERTY_PATTERN.search(name))
        value_feature = _create_feature(
            "value", name, value, markers["has"].shown_property, item.display_value
        )._replace(
            number=quantity and (append_unit(name, quantity.unit), quantity.number),
            is_shared_by_variants=not (is_variant_property or quantity),
        )
        words = tokenise_title(item.display_value) if is_variant_property else ()
        echoes = [Feature("echo", "", "", "", "", ~self._hash_word(word)) for word, _ in words]
        # A scene column has no `has` pair, which would depend on which of its tags are scenes.
        return [value_feature, markers["other" if scene_sources else "has"], *echoes]

    def _extract_title_words(self, text: str) -> tuple[Feature, ...]:
        """Return a `word` and a `token` feature for each word of `text`, a part of a title."""
        features = []
        for word, display_word in tokenise_title(text):
            value = self.schema.canonicalise_word(TITLE_KEY, word)
            features.append(self._create_word_feature_cached(TITLE_KEY, value, "", display_word))
            features.append(Feature("token", "", "", "", "", self._hash_word(word) ^ 1))
        return tuple(features)

    def _hash_word(self, word: str) -> int:
        """Return the id of the title pair whose value is exactly `word`."""
        return self._create_word_feature_cached(TITLE_KEY, word, "", word).id


def _create_word_feature(name: str, word: str, display_name: str, display_word: str) -> Feature:
    return _create_feature("word", name, word, display_name, display_word)


def _create_feature(
    kind: str, name: str, value: str, display_name: str, display_value: str
) -> Feature:
    pair = Pair(kind, name, value)  # type: ignore[arg-type]
    return Feature(kind, name, value, display_name, display_value, pair.id())
