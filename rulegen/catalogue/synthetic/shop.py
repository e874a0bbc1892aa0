"""A synthetic shop: fixed properties and rules, from which products are sampled."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.synthetic import words
from rulegen.catalogue.synthetic.planted_rules import DEFAULT_SCENES, match_conditions, plant_rules
from rulegen.catalogue.synthetic.properties import MISSING_INDEX, build_properties, sample_products
from rulegen.catalogue.synthetic.words import ShopLanguage, localise_term, localise_terms
from rulegen.errors import SettingsError
from rulegen.rules.pair import Pair

CHUNK_SIZE = 25_000
TITLE_MENTION_PROBABILITY = 0.4
"""The probability that a title names a value. At 1, the word and the pair would be equivalent."""
_BRAND_MENTION_PROBABILITY = 0.85
_COLLECTION_MENTION_PROBABILITY = 0.7
_SALES_WORD_PROBABILITY = 0.7


@dataclass(frozen=True)
class ProductChunk:
    """Up to `CHUNK_SIZE` products, by column."""

    ids: pa.Array
    titles: pa.Array
    value_indices: dict[str, np.ndarray]
    """By property name, each product's index into the property's values, or `MISSING_INDEX`."""
    scenes: pa.ListArray


class Shop:
    """A generator of products whose links follow `rules`.

    Edit `rules` to add or remove a planted rule: only the links change, not the products.

    `scenes` is the number of scenes. `pairs` is the mean pair count of a product, including title
    words and "has" pairs. `noise` is the probability that a true link is moved to a product that
    should not have it, so that fraction of the true links is missing and the same fraction of the
    observed links is false. `unlabelled` is the fraction of products whose links are then hidden.
    `tail` is the number of values of one long-tailed property.
    """

    def __init__(
        self,
        language: ShopLanguage = "en",
        seed: int = 0,
        scenes: int = len(DEFAULT_SCENES),
        pairs: int = 38,
        noise: float = 0.1,
        unlabelled: float = 0.1,
        tail: int = 500,
    ) -> None:
        if language not in words.SYLLABLES:
            raise SettingsError(f"language must be en or zh, not {language!r}.")
        _check_range("seed", seed, 0, 2**31 - 1)
        _check_range("scenes", scenes, 1, 1000)
        _check_range("pairs", pairs, 20, 200)
        _check_range("noise", noise, 0, 0.5)
        _check_range("unlabelled", unlabelled, 0, 1)
        _check_range("tail", tail, 0, 200_000)
        self.language = language
        self.seed = seed
        self.noise = noise
        self.unlabelled = unlabelled
        properties = build_properties(language, pairs, tail, seed)
        self.properties = {distribution.name: distribution for distribution in properties}
        self.rules = plant_rules(scenes, properties, language, seed)

    def generate_chunks(self, product_count: int, batch: int = 0) -> Iterator[ProductChunk]:
        """Yield `product_count` products. Each `batch` is an independent sample with unique ids."""
        _check_range("products", product_count, 1, 10**9)
        _check_range("batch", batch, 0, 10**6)
        for start in range(0, product_count, CHUNK_SIZE):
            rng = np.random.default_rng([self.seed, batch, start])
            chunk_size = min(CHUNK_SIZE, product_count - start)
            value_indices = sample_products(list(self.properties.values()), chunk_size, rng)
            numbers = pa.array(np.arange(start, start + chunk_size) + 1).cast(pa.string())
            ids = pc.binary_join_element_wise(f"p{batch}", pc.utf8_lpad(numbers, 7, "0"), "-")
            titles = self._sample_titles(value_indices, chunk_size, rng)
            scenes = self._sample_scenes(value_indices, chunk_size, rng)
            yield ProductChunk(ids, titles, value_indices, scenes)

    def _sample_titles(
        self, value_indices: dict[str, np.ndarray], product_count: int, rng: np.random.Generator
    ) -> pa.Array:
        """Return a title for each product: some of its values, a sales word and a noun."""
        language = self.language
        title_parts = []

        def add_words(vocabulary: list[str], indices: np.ndarray, probability: float) -> None:
            omitted_mask = (indices == MISSING_INDEX) | (rng.random(product_count) >= probability)
            title_parts.append(pa.array(vocabulary).take(pa.array(indices, mask=omitted_mask)))

        def add_property_values(name: str, probability: float) -> None:
            if name in value_indices:
                add_words(self.properties[name].values, value_indices[name], probability)

        nouns = [
            noun
            for category in words.CATEGORIES
            for noun in localise_terms(category.nouns, language)
        ]
        nouns_per_category = len(nouns) // len(words.CATEGORIES)
        category_indices = value_indices[localise_term(words.CATEGORY, language)]
        noun_offsets = rng.integers(nouns_per_category, size=product_count)

        add_property_values(localise_term(words.BRAND, language), _BRAND_MENTION_PROBABILITY)
        add_property_values(
            localise_term(words.COLLECTION, language), _COLLECTION_MENTION_PROBABILITY
        )
        sales_words = localise_terms(words.SALES_WORDS, language)
        sales_word_indices = rng.integers(len(sales_words), size=product_count)
        add_words(sales_words, sales_word_indices, _SALES_WORD_PROBABILITY)
        translations = words.build_translations(language)
        for name in words.TITLE_PROPERTIES:
            add_property_values(translations[name], TITLE_MENTION_PROBABILITY)
        noun_indices = category_indices * nouns_per_category + noun_offsets
        title_parts.append(pa.array(nouns).take(noun_indices))
        separator = words.get_word_separator(language)
        return pc.binary_join_element_wise(*title_parts, separator, null_handling="skip")

    def _sample_scenes(
        self, value_indices: dict[str, np.ndarray], product_count: int, rng: np.random.Generator
    ) -> pa.ListArray:
        """Return each product's observed scenes: its true scenes after `noise` and `unlabelled`."""
        scene_names = list(dict.fromkeys(rule.scene for rule in self.rules))
        true_links = self._compute_true_links(scene_names, value_indices, product_count)
        links = self._add_label_noise(true_links, rng)
        links &= rng.random(product_count) >= self.unlabelled

        scene_indices, product_indices = np.divmod(np.flatnonzero(links), product_count)
        order = np.argsort(product_indices, kind="stable")
        offsets = np.searchsorted(product_indices[order], np.arange(product_count + 1))
        link_scenes = pa.array(scene_names, pa.string()).take(scene_indices[order])
        return pa.ListArray.from_arrays(offsets.astype(np.int32), link_scenes)

    def _compute_true_links(
        self, scene_names: list[str], value_indices: dict[str, np.ndarray], product_count: int
    ) -> np.ndarray:
        """Return a (len(scene_names), product_count) mask of the links that `rules` predict."""
        scene_indices = {name: index for index, name in enumerate(scene_names)}

        @cache
        def match_pair(pair: Pair) -> np.ndarray:
            return self._get_value_mask(pair)[value_indices[pair.shown_property]]

        links = np.zeros((len(scene_names), product_count), dtype=bool)
        for rule in self.rules:
            match_mask = match_conditions(rule.build_conditions(), match_pair)
            links[scene_indices[rule.scene]] |= match_mask
        return links

    def _add_label_noise(self, true_links: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `true_links` with a fraction `noise` of each row's links moved to negatives."""
        links = true_links.copy()
        for scene_index, positive_mask in enumerate(true_links):
            positives = np.flatnonzero(positive_mask)
            negatives = np.flatnonzero(~positive_mask)
            moved = positives[rng.random(len(positives)) < self.noise][: len(negatives)]
            links[scene_index, moved] = False
            links[scene_index, rng.choice(negatives, len(moved), replace=False)] = True
        return links

    def _get_value_mask(self, pair: Pair) -> np.ndarray:
        """Return which value indices of its property give `pair`, or raise `SettingsError`.

        The last element, which `MISSING_INDEX` selects, is False.
        """
        distribution = self.properties.get(pair.shown_property)
        mask = [
            pair.shown_value in (value if isinstance(value, list) else [value])
            for value in (distribution.values if distribution else [])
        ]
        if not any(mask):
            raise SettingsError(
                f"A planted rule uses {pair}, which this shop does not have. "
                "See shop.properties for its properties and values."
            )
        return np.array([*mask, False])


def _check_range(name: str, value: float, min_value: float, max_value: float) -> None:
    """Raise `SettingsError` unless the argument `name` has a `value` in the inclusive range."""
    if not min_value <= value <= max_value:
        raise SettingsError(f"{name} must be from {min_value:,} to {max_value:,}, not {value}.")
