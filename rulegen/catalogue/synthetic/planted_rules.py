"""The planted rules: the ground truth from which a synthetic shop's links are generated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np

from rulegen.catalogue.synthetic import words
from rulegen.catalogue.synthetic.properties import (
    MISSING_INDEX,
    PropertyDistribution,
    sample_products,
)
from rulegen.catalogue.synthetic.words import ShopLanguage, localise_term, localise_terms
from rulegen.rules.condition import Condition, build_condition, is_satisfied
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.normalisation import normalise_text


@dataclass(frozen=True)
class PlantedSet:
    """A property has at least `min_count` of `values`. Above 1, it is a threshold."""

    values: tuple[str, ...]
    min_count: int = 1


@dataclass(frozen=True)
class PlantedNegation:
    """An exception: a property does not have `value`, or is missing."""

    value: str


type PlantedValue = str | PlantedSet | PlantedNegation


@dataclass(frozen=True)
class PlantedRule:
    """A ground-truth rule. `body` holds (property, value) tuples in the shop's language."""

    scene: str
    body: tuple[tuple[str, PlantedValue], ...]

    def __str__(self) -> str:
        return " AND ".join(map(str, self.build_conditions())) + f" => {self.scene}"

    def build_conditions(self) -> list[Condition]:
        """Return `body` as conditions, whose pairs have the shop's spelling as display names."""
        return [_build_condition(name, value) for name, value in self.body]

    def to_rule(self) -> Rule:
        """Return the rule as a run would learn it."""
        return Rule(normalise_text(self.scene), tuple(self.build_conditions()), self.scene)


def match_conditions(
    conditions: Iterable[Condition], match_pair: Callable[[Pair], np.ndarray]
) -> np.ndarray:
    """Return the mask of products that satisfy `conditions`. `match_pair` gives a pair's mask."""
    # `is_satisfied` only adds and compares, so it is elementwise on masks.
    masks = [is_satisfied(condition, cast(Any, match_pair)) for condition in conditions]
    return np.all(masks, axis=0)


def _build_condition(name: str, value: PlantedValue) -> Condition:
    def build_pair(text: str) -> Pair:
        return Pair("value", normalise_text(name), normalise_text(text), None, None, name, text)

    match value:
        case PlantedSet():
            return build_condition(map(build_pair, value.values), value.min_count)
        case PlantedNegation():
            return build_condition([build_pair(value.value)], is_negated=True)
    return build_pair(value)


# `A=x|y` is a value set, `A=2 of x|y|z` a threshold, and `A=not x` an exception.
DEFAULT_SCENES = {
    "Camping:露营": [
        "Category=Shelters",
        "Power=Solar, Weight=Lightweight",
        "Category=Cookware, Weight=Lightweight",
        "Category=Drinkware, Material=Titanium",
    ],
    "Office wear:通勤": [
        "Category=Shirts, Fit=Slim",
        "Category=Trousers, Style=Classic",
        "Category=Footwear, Material=Leather, Style=Classic",
        "Material=Wool, Style=Minimal",
    ],
    "Gift for dad:送爸爸": [
        "Audience=Men, Packaging=Gift box",
        "Movement=Automatic, Style=Classic",
        "Category=Audio, Style=Retro",
    ],
    # So frequent that single pairs of its longer rules barely change its probability.
    "Everyday:日常": [
        "Style=Casual, Weight=Midweight",
        "Material=Cotton",
        "Tone=Earthy, Finish=Matte, Weight=Lightweight",
        "Tone=Pastel, Season=Spring, Weight=Lightweight",
        "Tone=Dark, Finish=Textured, Weight=Lightweight, Audience=Unisex",
    ],
    # Each tone and each finish occurs once, so each single pair is independent of the scene.
    "Party:派对": [
        "Tone=Dark, Finish=Metallic",
        "Tone=Bright, Finish=Matte",
        "Tone=Pastel, Finish=Glossy",
        "Tone=Earthy, Finish=Textured",
    ],
    "Gym:健身": [
        "Style=Sporty, Weight=Lightweight",
        "Movement=Digital",
        "Category=Audio, Weight=Lightweight, Protection=Waterproof",
    ],
    "Beach holiday:海滩度假": [
        "Material=Linen",
        "Season=Summer, Protection=Sunproof",
        "Season=Summer, Style=Casual, Protection=Stainproof, Weight=Midweight, Packaging=Carton",
        "Material=Canvas, Season=Summer, Weight=Lightweight",
    ],
    "Ski trip:滑雪": [
        "Season=Winter, Protection=Windproof",
        "Category=Jackets, Weight=Heavyweight",
        "Season=Winter, Material=Wool",
    ],
    "Rainy day:雨天": [
        "Protection=Waterproof, Season=Autumn",
        "Protection=Waterproof, Material=Nylon",
    ],
    "Back to school:开学": [
        "Audience=Kids, Season=Autumn",
        "Category=Bags, Weight=Lightweight, Style=Casual",
    ],
    "Housewarming:乔迁": [
        "Material=Ceramic",
        "Category=Cookware, Material=Steel",
        "Category=Lighting, Style=Minimal",
        "Audience=Family, Packaging=Gift box",
    ],
    "Gift for mum:送妈妈": [
        "Material=Silk",
        "Audience=Women, Packaging=Gift box, Style=Classic",
        "Audience=Women, Season=Summer, Weight=Midweight, Finish=Glossy",
    ],
    "Eco living:绿色生活": [
        "Features=2 of Recycled|Handmade|Repairable",
        "Material=Linen|Canvas|Glass, Tone=Earthy",
        "Power=Rechargeable, Packaging=not Carton",
    ],
    "Travel:旅行": [
        "Features=2 of Durable|Washable|Repairable|Imported, Season=Summer",
        "Category=Audio|Drinkware|Watches, Packaging=Pouch",
        "Category=Bags, Weight=not Heavyweight, Audience=not Kids",
    ],
    "Date night:约会": [
        "Features=2 of Durable|Handmade|Imported, Tone=Dark",
        "Material=Silk|Suede|Ceramic|Titanium",
        "Style=Retro, Finish=Glossy, Season=not Winter",
    ],
}
PROBE_PRODUCT_COUNT = 20_000
"""The size of the product sample on which a random body's support is estimated."""
_MAX_BODY_LENGTH = 5


def plant_rules(
    scene_count: int, properties: list[PropertyDistribution], language: ShopLanguage, seed: int
) -> list[PlantedRule]:
    """Return the rules of `scene_count` scenes: `DEFAULT_SCENES` first, then random ones.

    A rule over a property that is not among `properties` is omitted.
    """
    property_names = {distribution.name for distribution in properties}
    translations = words.build_translations(language)
    rules = []
    for scene, body_texts in list(DEFAULT_SCENES.items())[:scene_count]:
        for body_text in body_texts:
            pairs = (pair_text.split("=") for pair_text in body_text.split(", "))
            body = tuple(
                (translations[name], _parse_value(text, translations)) for name, text in pairs
            )
            if all(name in property_names for name, _ in body):
                rules.append(PlantedRule(localise_term(scene, language), body))
    random_scene_count = scene_count - len(DEFAULT_SCENES)
    if random_scene_count > 0:
        # Random bodies use single-valued properties, and no logistics field.
        rule_names = {*translations.values()} - {translations["Features"], translations["Delivery"]}
        rule_properties = [
            distribution for distribution in properties if distribution.name in rule_names
        ]
        rules += _sample_rules(random_scene_count, rule_properties, language, seed)
    return rules


def _parse_value(text: str, translations: dict[str, str]) -> PlantedValue:
    """Return the translated value `text` of a condition in `DEFAULT_SCENES`."""
    if text.startswith("not "):
        return PlantedNegation(translations[text.removeprefix("not ")])
    min_count, _, value_list = text.rpartition(" of ")
    values = tuple(translations[value] for value in value_list.split("|"))
    return PlantedSet(values, int(min_count or 1)) if len(values) > 1 else values[0]


def _sample_rules(
    scene_count: int, properties: list[PropertyDistribution], language: ShopLanguage, seed: int
) -> list[PlantedRule]:
    """Return one to three random rules over `properties` for each of `scene_count` new scenes."""
    rng = np.random.default_rng(seed)
    probe_products = sample_products(properties, PROBE_PRODUCT_COUNT, rng)
    name_parts = product(
        localise_terms(words.QUALIFIERS, language), localise_terms(words.OCCASIONS, language)
    )
    separator = words.get_word_separator(language)
    all_scene_names = [separator.join(parts) for parts in name_parts]
    scene_names = rng.permutation(all_scene_names)[:scene_count].tolist()
    # Support falls as `scene_count` grows, which bounds the mean number of links per product.
    median_support = min(0.02, 1.5 / scene_count)
    rules = []
    for scene in scene_names:
        rule_count = rng.integers(1, 4)
        for target_support in median_support * rng.lognormal(0, 0.7, rule_count):
            body = _sample_body(properties, probe_products, target_support, rng)
            rules.append(PlantedRule(scene, body))
    return list(dict.fromkeys(rules))


def _sample_body(
    properties: list[PropertyDistribution],
    probe_products: dict[str, np.ndarray],
    target_support: float,
    rng: np.random.Generator,
) -> tuple[tuple[str, str], ...]:
    """Return pairs of one random product that match about `target_support` of `probe_products`.

    Each added pair at least halves the matches. `probe_products` is from `sample_products`.
    """
    example_index = rng.integers(PROBE_PRODUCT_COUNT)
    max_match_count = 2 * target_support * PROBE_PRODUCT_COUNT
    matches = np.arange(PROBE_PRODUCT_COUNT)
    body = []
    for property_index in rng.permutation(len(properties)):
        distribution = properties[property_index]
        value_indices = probe_products[distribution.name]
        value_index = value_indices[example_index]
        narrowed_matches = matches[value_indices[matches] == value_index]
        if value_index != MISSING_INDEX and len(narrowed_matches) <= len(matches) / 2:
            body.append((distribution.name, distribution.values[value_index]))
            matches = narrowed_matches
            if len(body) == _MAX_BODY_LENGTH or len(matches) <= max_match_count:
                break
    return tuple(sorted(body))
