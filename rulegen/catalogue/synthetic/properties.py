"""The synthetic shop's properties: a mixture of categorical distributions over their values."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from rulegen.catalogue.synthetic import words
from rulegen.catalogue.synthetic.words import (
    CATEGORIES,
    PropertySpec,
    ShopLanguage,
    localise_term,
    localise_terms,
)

MISSING_INDEX = -1
"""The value index of a product that lacks the property."""
LATENT_CLASS_COUNT = 3
PRODUCT_TYPE_COUNT = len(CATEGORIES) * LATENT_CLASS_COUNT
"""A product type is a category and a latent class. Values depend on it, and so are correlated."""
FILL_RATE = 0.92
"""The probability that a product has a property that applies to its category."""
TITLE_WORD_COUNT = 5
BRAND_COUNT = 150


@dataclass(frozen=True, eq=False)
class PropertyDistribution:
    """One property, and the distribution of its values for each product type."""

    name: str
    values: list[Any]
    """Strings, numbers or lists of strings."""
    probabilities: np.ndarray
    """Shape (PRODUCT_TYPE_COUNT, len(values)). 1 - a row's sum is the probability of no value."""

    def sample_value_indices(
        self, product_types: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return an index into `values`, or `MISSING_INDEX`, for each of sorted `product_types`.

        The method is inverse transform sampling.
        """
        type_offsets = np.searchsorted(product_types, np.arange(1, PRODUCT_TYPE_COUNT))
        draws_by_type = np.split(rng.random(len(product_types)), type_offsets)
        cumulative_probabilities = self.probabilities.cumsum(axis=1)
        indices_by_type = map(np.searchsorted, cumulative_probabilities, draws_by_type, strict=True)
        indices = np.concatenate(list(indices_by_type), dtype=np.int32)
        indices[indices == len(self.values)] = MISSING_INDEX
        return indices

    @property
    def mean_pair_count(self) -> float:
        """The expected number of pairs that the property adds to a product, with its "has" pair."""
        pair_counts = [len(value) + 1 if isinstance(value, list) else 2 for value in self.values]
        return float(self.probabilities.mean(axis=0) @ pair_counts)


def sample_products(
    properties: list[PropertyDistribution], product_count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return, by name of each of `properties`, a (product_count,) array of value indices."""
    product_types = np.sort(rng.integers(PRODUCT_TYPE_COUNT, size=product_count))
    order = rng.permutation(product_count)
    return {
        distribution.name: distribution.sample_value_indices(product_types, rng)[order]
        for distribution in properties
    }


def build_properties(
    language: ShopLanguage, mean_pair_count: int, tail_value_count: int, seed: int
) -> list[PropertyDistribution]:
    """Return properties that give a product about `mean_pair_count` pairs.

    One long-tailed property has `tail_value_count` values. `seed` affects only generated names.
    """
    # The probabilities ignore `seed`, so that the default rules have the same support in all shops.
    rng = np.random.default_rng(0)
    names = generate_names(language, BRAND_COUNT + tail_value_count, np.random.default_rng(seed))
    required = [
        _build_category_property(language),
        _build_long_tail_property(localise_term(words.BRAND, language), names[:BRAND_COUNT], rng),
        _build_price_property(language),
    ]
    core = [
        _build_categorical_property(
            [spec for spec in words.CORE_PROPERTIES if spec.name == name], language, rng
        )
        for name in dict.fromkeys(spec.name for spec in words.CORE_PROPERTIES)
    ]
    if tail_value_count:
        collection_name = localise_term(words.COLLECTION, language)
        core.append(_build_long_tail_property(collection_name, names[BRAND_COUNT:], rng))

    pair_budget = mean_pair_count - TITLE_WORD_COUNT - _sum_pair_counts(required)
    fill_scale = min(1.0, pair_budget / _sum_pair_counts(core))
    selected = [
        replace(distribution, probabilities=distribution.probabilities * fill_scale)
        for distribution in core
    ]
    for distribution in _build_optional_properties(language, rng):
        if _sum_pair_counts(selected) + distribution.mean_pair_count / 2 > pair_budget:
            break
        selected.append(distribution)
    return required + selected


def generate_names(language: ShopLanguage, name_count: int, rng: np.random.Generator) -> list[str]:
    """Return `name_count` distinct names. After all syllable combinations, they get a suffix."""
    syllable_lists = map(str.split, words.SYLLABLES[language])
    stems = ["".join(syllables) for syllables in product(*syllable_lists)]
    stems = [stems[index] for index in rng.permutation(len(stems))]
    names = []
    for name_index in range(name_count):
        edition, stem_index = divmod(name_index, len(stems))
        names.append(f"{stems[stem_index]} Mk{edition + 1}" if edition else stems[stem_index])
    return names


def _sum_pair_counts(properties: list[PropertyDistribution]) -> float:
    return sum(distribution.mean_pair_count for distribution in properties)


def _build_optional_properties(
    language: ShopLanguage, rng: np.random.Generator
) -> list[PropertyDistribution]:
    """Return the properties that fill the remaining pair budget, in order of priority."""
    colour, *other_properties = (
        _build_categorical_property([spec], language, rng) for spec in words.OPTIONAL_PROPERTIES
    )
    feature_names = localise_terms(words.FEATURES.values, language)
    feature_lists = [
        list(subset) for size in (1, 2, 3) for subset in combinations(feature_names, size)
    ]
    features = PropertyDistribution(
        localise_term(words.FEATURES.name, language),
        feature_lists,
        _sample_zipf_probabilities(len(feature_lists), 0.6, rng),
    )
    part_properties = []
    for aspect, part in product(words.ASPECTS, words.PARTS.split(", ")):
        english, chinese = zip(part.split(":"), aspect.name.split(":"), strict=True)
        spec = aspect._replace(name=f"{' '.join(english)}:{''.join(chinese)}")
        part_properties.append(_build_categorical_property([spec], language, rng))
    return [colour, features, *other_properties, *part_properties]


def _build_categorical_property(
    specs: list[PropertySpec], language: ShopLanguage, rng: np.random.Generator
) -> PropertyDistribution:
    """Return the property that `specs` define. They have one name and different departments."""
    term = specs[0].name
    values = list(
        dict.fromkeys(value for spec in specs for value in localise_terms(spec.values, language))
    )
    probabilities = np.zeros((PRODUCT_TYPE_COUNT, len(values)))
    is_uniform = localise_term(term, "en") in words.UNIFORM_PROPERTIES
    for spec in specs:
        category_mask = [
            not spec.departments or category.department in spec.departments
            for category in CATEGORIES
        ]
        product_types = np.flatnonzero(np.repeat(category_mask, LATENT_CLASS_COUNT))
        value_indices = [values.index(value) for value in localise_terms(spec.values, language)]
        block = np.ix_(product_types, value_indices)
        if is_uniform:
            probabilities[block] = FILL_RATE / len(value_indices)
        else:
            zipf_probabilities = _sample_zipf_probabilities(len(value_indices), 0.65, rng)
            probabilities[block] = zipf_probabilities[product_types]
    return PropertyDistribution(localise_term(term, language), values, probabilities)


def _build_long_tail_property(
    name: str, values: list[str], rng: np.random.Generator
) -> PropertyDistribution:
    """Return the property `name`, whose `values` follow Zipf's law."""
    probabilities = _sample_zipf_probabilities(len(values), 1.0, rng, noise_sigma=1.0)
    return PropertyDistribution(name, values, probabilities)


def _sample_zipf_probabilities(
    value_count: int, exponent: float, rng: np.random.Generator, noise_sigma: float = 0.35
) -> np.ndarray:
    """Return (PRODUCT_TYPE_COUNT, value_count) probabilities whose rows sum to `FILL_RATE`.

    Each is proportional to rank ** -`exponent`, times log-normal noise of `noise_sigma`.
    """
    noise = rng.lognormal(0, noise_sigma, (PRODUCT_TYPE_COUNT, value_count))
    weights = np.arange(1, value_count + 1) ** -exponent * noise
    return FILL_RATE * weights / weights.sum(axis=1, keepdims=True)


def _build_category_property(language: ShopLanguage) -> PropertyDistribution:
    """Return the category property, which the product type determines."""
    names = [localise_term(category.name, language) for category in CATEGORIES]
    probabilities = np.repeat(np.eye(len(CATEGORIES)), LATENT_CLASS_COUNT, axis=0)
    return PropertyDistribution(localise_term(words.CATEGORY, language), names, probabilities)


def _build_price_property(language: ShopLanguage) -> PropertyDistribution:
    """Return the price property: a discretised Gaussian in log price for each product type."""
    price_grid = np.unique(np.geomspace(4, 900, 300).round())
    typical_prices = np.outer(
        [category.price for category in CATEGORIES], np.geomspace(0.7, 1.5, LATENT_CLASS_COUNT)
    )
    log_ratios = np.log(price_grid / typical_prices.reshape(-1, 1))
    weights = np.exp(-((log_ratios / 0.6) ** 2)) * np.gradient(price_grid)
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    prices = price_grid * 7 if language == "zh" else (price_grid - 0.01).round(2)
    name = localise_term(words.PRICE, language)
    return PropertyDistribution(name, prices.tolist(), probabilities)
