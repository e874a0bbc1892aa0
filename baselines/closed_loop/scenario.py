"""The parameters of the simulated shop, and its calendar."""

from dataclasses import dataclass
from typing import NamedTuple

PROPERTY_VALUES = {
    "Fabric": ["Wool", "Linen", "Cotton", "Silk", "Lycra", "Denim"],
    "Lining": ["Fleece", "Mesh", "Satin", "Jersey", "Quilt", "Viscose", "Taffeta"],
    "Finish": ["Waxed", "Brushed", "Washed", "Pleated", "Printed", "Dyed"],
    "Fit": ["Slim", "Regular", "Loose"],
    "Collar": ["Shirt", "Round", "Hood"],
    "Colour": ["Red", "Blue", "Green", "Black", "White", "Sand"],
    "Brand": ["Alder", "Birch", "Cedar", "Damson", "Elm", "Fir", "Gorse"],
}


class PlantedRule(NamedTuple):
    """A product with every condition of `body` belongs to `scene` with `probability`."""

    body: frozenset[str]
    scene: str
    probability: float


BREAKING_RULE = PlantedRule(frozenset({"Fabric=Lycra"}), "Gym", 0.92)
BROKEN_PROBABILITY = 0.1
"""Replaces the probability of `BREAKING_RULE` for products that arrive from `break_night` on."""
PLANTED_RULES = (
    PlantedRule(frozenset({"Fabric=Wool"}), "Winter", 0.95),
    PlantedRule(frozenset({"Lining=Fleece"}), "Winter", 0.9),
    PlantedRule(frozenset({"Fabric=Linen"}), "Beach", 0.88),
    PlantedRule(frozenset({"Fabric=Silk"}), "Evening", 0.85),
    PlantedRule(frozenset({"Finish=Waxed"}), "Hiking", 0.85),
    PlantedRule(frozenset({"Collar=Shirt", "Fit=Slim"}), "Office", 0.9),
    BREAKING_RULE,
)
BACKGROUND_PROBABILITY = 0.01
"""The probability of each planted scene for a product that none of its rules matches."""
DEFAULT_SCENE = "Everyday"
"""The scene of a product that has no other."""

MINER_SETTINGS = {
    "miner.max_rounds": 2,
    "miner.steps_per_round": 4,
    "miner.links_per_step": 48,
    "classifier.epochs": 3,
}


@dataclass(frozen=True)
class Scenario:
    """Nights are numbered from 1. A `*_fraction` is of the eligible items, each day."""

    night_count: int = 30
    initial_product_count: int = 1000
    arrivals_per_night: int = 120
    labelled_on_arrival_fraction: float = 0.25
    labelled_later_fraction: float = 0.02
    changed_fraction: float = 0.01
    discontinued_fraction: float = 0.002
    relabel_probability: float = 0.5
    """That staff update their own labels of a product that has changed."""
    removal_probability: float = 0.5
    """That staff remove a wrong link that the shop imported."""
    removal_delays: tuple[int, ...] = (0, 0, 0, 1, 2, 4)
    """Equally likely numbers of exports that show a wrong link before staff remove it."""
    min_approval_confidence: float = 0.8
    min_approval_hits: int = 20
    review_nights: tuple[int, ...] = (1, 8, 22)
    late_import_nights: tuple[int, ...] = (5, 11, 12, 20)
    """Their files are imported with those of the next night that is not late."""
    repeated_apply_nights: tuple[int, ...] = (3, 11, 18, 27)
    break_night: int | None = 15
    restore_night: int | None = 25
    restored_export_age: int = 4
    """In nights."""
    spot_checks_per_night: int = 0
    """If positive, only spot checks count as detecting the broken rule."""
    breaking_rule_fraction: float | None = None
    """Of the products, that `BREAKING_RULE` matches. By default all values are equally likely."""
    max_detection_delay: int = 3
    """The nights after `break_night` by which the broken rule must be flagged."""


SHORT_SCENARIO = Scenario(
    night_count=6,
    initial_product_count=600,
    arrivals_per_night=60,
    changed_fraction=0.05,
    review_nights=(1,),
    late_import_nights=(2,),
    repeated_apply_nights=(3,),
    break_night=None,
    restore_night=5,
    restored_export_age=2,
)
"""Has every event except the broken rule, whose detection needs more links than this."""
SPOT_CHECK_SCENARIO = Scenario(
    removal_probability=0,
    restore_night=None,
    repeated_apply_nights=(),
    spot_checks_per_night=20,
    breaking_rule_fraction=0.1,
    max_detection_delay=4,
)
"""Staff correct no predicted link, and the rule that breaks gives about a tenth of the links."""
