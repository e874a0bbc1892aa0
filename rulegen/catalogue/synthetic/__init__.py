"""A synthetic shop whose links come from known, planted rules.

The same arguments must give the same bytes, so the order of random draws must not change.
"""

from rulegen.catalogue.synthetic.planted_rules import PlantedNegation, PlantedRule, PlantedSet
from rulegen.catalogue.synthetic.shop import Shop
from rulegen.catalogue.synthetic.writers import write_catalogue, write_planted_rules

__all__ = [
    "PlantedNegation",
    "PlantedRule",
    "PlantedSet",
    "Shop",
    "write_catalogue",
    "write_planted_rules",
]
