"""The precision of predicted links, as spot checks measure it."""

from typing import Any

from pydantic import BaseModel

from rulegen.selection.results import IntervalEstimate


class LiveEstimate(BaseModel):
    """The estimate for all predicted links, for those of one scene, or for those of one rule."""

    scene: str | None = None
    """The display name."""
    precision: IntervalEstimate | None = None
    """None if it is not measured."""
    link_count: int = 0
    checked_count: int = 0
    yes_count: int = 0
    skipped_count: int = 0
    """Questions that are open although a later one of their draw was answered."""
    unsampled_count: int = 0
    """Links that no answered draw could have selected."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, with `precision` as three numbers."""
        precision = self.precision
        return {
            "scene": self.scene,
            "precision": precision and precision.value,
            "precision_low": precision and precision.low,
            "precision_high": precision and precision.high,
        } | {name: value for name, value in vars(self).items() if name.endswith("_count")}


class LivePrecision(BaseModel):
    overall: LiveEstimate = LiveEstimate()
    scenes: dict[str, LiveEstimate] = {}
    """By scene key."""
    rules: dict[str, LiveEstimate] = {}
    """By rule id. A link that several rules predicted counts for each of them."""
