"""Estimates live precision from spot checks, and decides whether a person should be alerted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.population import RowGroups, SpotCheckSample
from rulegen.links.label_queue.spot_checks import find_spot_check_decay, load_sample
from rulegen.rules.decay import SIGNIFICANCE_LEVEL
from rulegen.selection.live_precision import LiveEstimate, LivePrecision
from rulegen.store import StoredRule

WINDOW_DRAW_COUNTS = (1, 3, 7)
"""A fall is tested on the links that were new in this many of the last answered draws."""


@dataclass(frozen=True)
class MonitorResult:
    live_precision: LivePrecision
    rules: dict[str, StoredRule]
    """The current rules, by id."""
    decay_reasons: dict[str, str]
    """By the id of each approved rule that has decayed."""
    fall_reason: str | None
    """Why live precision counts as fallen."""

    @property
    def alerts(self) -> list[str]:
        """A sentence for each finding that fails `monitor --check`."""
        alerts = [
            f"The rule {rule_id} ({self.rules[rule_id].rule}) has decayed. {reason}"
            for rule_id, reason in self.decay_reasons.items()
        ]
        return [self.fall_reason, *alerts] if self.fall_reason else alerts

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `monitor`."""
        overall = self.live_precision.overall.to_dict()
        del overall["scene"]
        return overall | {
            "scenes": [estimate.to_dict() for estimate in self.live_precision.scenes.values()],
            "rules": [
                {"id": rule_id, **estimate.to_dict(), "decay": self.decay_reasons.get(rule_id)}
                for rule_id, estimate in self.live_precision.rules.items()
            ],
            "alerts": self.alerts,
        }


def monitor_links(context: QueueContext) -> MonitorResult:
    """Estimate live precision, store it for the SQL view, and test it and each approved rule."""
    sample, store, settings = load_sample(context), context.store, context.run.settings
    live_precision = estimate_live_precision(sample, context.scene_names)
    store.live_precision.save(live_precision)
    rules = {stored.id: stored for stored in context.current_rules}
    decay_reasons = {}
    for stored in rules.values():
        if stored.status == "approved":
            # The run's verdict on the spot checks lacks the answers that came after it.
            run_decay = (
                stored.decay if stored.decay and stored.decay.kind != "spot_checks" else None
            )
            if decay := find_spot_check_decay(sample, stored, settings) or run_decay:
                decay_reasons[stored.id] = decay.reason
    expected_precision = store.runs.get(context.run.id).precision
    min_precision = min(
        settings.target_precision, expected_precision.low if expected_precision else 1
    )
    return MonitorResult(live_precision, rules, decay_reasons, _find_fall(sample, min_precision))


def estimate_live_precision(sample: SpotCheckSample, scene_names: dict[str, str]) -> LivePrecision:
    """Return the estimates from `sample`. `scene_names` has the display names, by key."""
    is_checked = ~np.isnan(sample.answers)
    masks = {
        "link_count": np.ones(len(sample.links), bool),
        "checked_count": is_checked,
        "yes_count": sample.answers == 1,
        "skipped_count": sample.is_selected & ~is_checked,
        "unsampled_count": ~sample.is_sampled,
    }

    def estimate_groups(groups: RowGroups) -> dict[str, LiveEstimate]:
        first_rows = np.array([rows[0] for rows in groups.values()], int)
        scenes = sample.links.table["scene"].take(first_rows).to_pylist()
        columns: dict[str, list] = {
            "scene": [scene_names.get(scene, scene) for scene in scenes],
            "precision": sample.estimate_group_precisions(groups),
            **{name: groups.count_rows(mask) for name, mask in masks.items()},
        }
        return {
            key: LiveEstimate.model_validate(dict(zip(columns, values, strict=True)))
            for key, *values in zip(groups, *columns.values(), strict=True)
        }

    overall = {name: int(mask.sum()) for name, mask in masks.items()}
    precision = sample.estimate_precision(np.arange(len(sample.links)))
    return LivePrecision(
        overall=LiveEstimate.model_validate(overall | {"precision": precision}),
        scenes=estimate_groups(sample.rows_by_scene),
        rules=estimate_groups(sample.rows_by_rule),
    )


def _find_fall(sample: SpotCheckSample, min_precision: float) -> str | None:
    """Describe how all or recent links fall short of `min_precision` or of older links."""
    has_censored_answer = (sample.is_censored & ~np.isnan(sample.answers)).any()
    rows = np.flatnonzero(sample.is_sampled & (sample.is_censored | ~has_censored_answer))
    end_times = sorted({draw.design.end_time for draw in sample.draws}, reverse=True)
    start_times = [0, *(end_times[count] for count in WINDOW_DRAW_COUNTS if count < len(end_times))]
    for start_time in start_times:
        is_recent = sample.times[rows] > start_time
        recent = sample.estimate_precision(rows[is_recent])
        strict_recent = sample.estimate_precision(rows[is_recent], SIGNIFICANCE_LEVEL)
        if not recent or not strict_recent:
            continue
        summary = (
            f"Live precision of the last {is_recent.sum():,} predicted links is "
            f"{recent.value:.0%} ({recent.low:.0%} to {recent.high:.0%})"
        )
        if strict_recent.high < min_precision:
            return f"{summary}, below the expected minimum of {min_precision:.0%}."
        earlier = sample.estimate_precision(rows[~is_recent])
        if earlier and recent.high < earlier.low:
            return f"{summary}, down from {earlier.value:.0%} for the earlier ones."
    return None
