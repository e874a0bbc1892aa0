"""A catalogue whose true scenes are known, and the staff who maintain its links."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from baselines.closed_loop.scenario import (
    BACKGROUND_PROBABILITY,
    BREAKING_RULE,
    BROKEN_PROBABILITY,
    DEFAULT_SCENE,
    PLANTED_RULES,
    PROPERTY_VALUES,
    Scenario,
)

type Link = tuple[str, str]
"""A product id and a scene."""


@dataclass
class Product:
    attributes: dict[str, str]
    scene_draws: dict[str, float]
    """One uniform number a scene, so that an edit changes only the scenes that depend on it."""
    arrived_after_break: bool
    scenes: set[str] = field(default_factory=set)
    manual_scenes: set[str] = field(default_factory=set)

    @property
    def conditions(self) -> frozenset[str]:
        return frozenset(f"{name}={value}" for name, value in self.attributes.items())

    @property
    def true_scenes(self) -> set[str]:
        probabilities = dict.fromkeys(self.scene_draws, BACKGROUND_PROBABILITY)
        conditions = self.conditions
        for rule in PLANTED_RULES:
            if rule.body <= conditions:
                is_broken = rule is BREAKING_RULE and self.arrived_after_break
                probability = BROKEN_PROBABILITY if is_broken else rule.probability
                probabilities[rule.scene] = max(probabilities[rule.scene], probability)
        scenes = {scene for scene, draw in self.scene_draws.items() if draw < probabilities[scene]}
        return scenes or {DEFAULT_SCENE}


@dataclass(frozen=True)
class Export:
    """An export file, and its content: the conditions by product id, and the links."""

    path: Path
    conditions: dict[str, frozenset[str]]
    links: frozenset[Link]


class Shop:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._scenario, self._rng = scenario, random.Random(seed)
        self._products: dict[str, Product] = {}
        self._created_count = 0
        self._removals_by_night: dict[int, list[Link]] = defaultdict(list)
        for _ in range(scenario.initial_product_count):
            self._label_product(self._create_product(arrived_after_break=False))

    def simulate_day(self, night: int) -> None:
        """Make the changes of the day that ends with the export of `night`."""
        scenario = self._scenario
        self.remove_links(self._removals_by_night.pop(night, []))
        for product_id in self._sample_ids(scenario.discontinued_fraction):
            del self._products[product_id]
        for product_id in self._sample_ids(scenario.changed_fraction):
            self._change_product(self._products[product_id])
        for product_id in self._sample_ids(scenario.labelled_later_fraction):
            if not self._products[product_id].manual_scenes:
                self._label_product(self._products[product_id])
        is_after_break = scenario.break_night is not None and night >= scenario.break_night
        for _ in range(scenario.arrivals_per_night):
            product = self._create_product(is_after_break)
            if self._rng.random() < scenario.labelled_on_arrival_fraction:
                self._label_product(product)

    def write_export(self, path: Path) -> Export:
        conditions = {}
        links: set[Link] = set()
        with path.open("w", encoding="utf-8") as file:
            for product_id, product in self._products.items():
                row = {"id": product_id, "title": "Jacket", "attributes": product.attributes}
                print(json.dumps(row | {"scenes": sorted(product.scenes)}), file=file)
                conditions[product_id] = product.conditions
                links.update((product_id, scene) for scene in product.scenes)
        return Export(path, conditions, frozenset(links))

    def import_links(self, links: Iterable[Link], night: int) -> None:
        """Add `links` after the export of `night`, and schedule the removal of some false ones."""
        for product_id, scene in sorted(links):
            product = self._products.get(product_id)
            if product is None or scene in product.scenes:
                continue
            product.scenes.add(scene)
            is_false_positive = scene not in product.true_scenes
            if is_false_positive and self._rng.random() < self._scenario.removal_probability:
                delay = self._rng.choice(self._scenario.removal_delays)
                self._removals_by_night[night + 1 + delay].append((product_id, scene))

    def remove_links(self, links: Iterable[Link]) -> None:
        for product_id, scene in links:
            if product := self._products.get(product_id):
                product.scenes.discard(scene)
                product.manual_scenes.discard(scene)

    def is_correct(self, link: Link) -> bool:
        product_id, scene = link
        return scene in self._products[product_id].true_scenes

    def _sample_ids(self, fraction: float) -> list[str]:
        return [product_id for product_id in self._products if self._rng.random() < fraction]

    def _create_product(self, arrived_after_break: bool) -> Product:
        attributes = {name: self._rng.choice(values) for name, values in PROPERTY_VALUES.items()}
        if (fraction := self._scenario.breaking_rule_fraction) is not None:
            name, value = min(BREAKING_RULE.body).split("=")
            other_values = [other for other in PROPERTY_VALUES[name] if other != value]
            is_match = self._rng.random() < fraction
            attributes[name] = value if is_match else self._rng.choice(other_values)
        scene_draws = {rule.scene: self._rng.random() for rule in PLANTED_RULES}
        product = Product(attributes, scene_draws, arrived_after_break)
        self._created_count += 1
        self._products[f"p{self._created_count:05}"] = product
        return product

    def _change_product(self, product: Product) -> None:
        name = self._rng.choice(list(PROPERTY_VALUES))
        other_values = [
            value for value in PROPERTY_VALUES[name] if value != product.attributes[name]
        ]
        product.attributes[name] = self._rng.choice(other_values)
        if product.manual_scenes and self._rng.random() < self._scenario.relabel_probability:
            self._label_product(product)

    @staticmethod
    def _label_product(product: Product) -> None:
        """Replace the manual scenes of `product` with its true ones. Imported links stay."""
        product.scenes -= product.manual_scenes
        product.manual_scenes = product.true_scenes
        product.scenes |= product.manual_scenes
