"""The root settings model.

Field names are keys in users' TOML files and in each run's manifest, so renaming one needs a
migration.
"""

from typing import Literal

from rulegen.config.catalogue import CatalogueSettings, GuardSettings, SparkSettings
from rulegen.config.graph import GraphSettings
from rulegen.config.learning import LearningSettings
from rulegen.config.recommend import EventSettings, RecommendSettings


class Settings(LearningSettings):
    """All settings: the top-level keys of `LearningSettings`, and one field for each table."""

    report_language: Literal["en", "zh"] = "en"
    """The language of `report.html`: `en`, or `zh` for Simplified Chinese."""
    catalogue: CatalogueSettings = CatalogueSettings()
    spark: SparkSettings = SparkSettings()
    guard: GuardSettings = GuardSettings()
    graph: GraphSettings = GraphSettings()
    events: EventSettings = EventSettings()
    recommend: RecommendSettings = RecommendSettings()
