"""The rows of the overview page: rule counts and metrics per scene."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rulegen.review.metrics import RuleSetMetrics
from rulegen.review.snapshot import ReviewSnapshot
from rulegen.selection.results import SceneResult


@dataclass(frozen=True)
class SceneOverviewRow:
    key: str
    display_name: str
    status_counts: Counter[str]
    """The number of rules by status. The key `decayed` counts a subset of `approved`."""
    expected_metrics: RuleSetMetrics
    """Of the approved rules, estimated for unseen products."""
    potential_metrics: RuleSetMetrics
    """`expected_metrics` if every candidate were approved."""
    prospective_metrics: RuleSetMetrics
    """Of the approved rules, on products labelled after their approval."""
    measured_metrics: RuleSetMetrics
    """Of the approved rules, on the run's products, as `evaluate` counts."""
    no_rule_reason: str | None = None
    """Why the run selected no rule, in English."""

    @property
    def has_rules(self) -> bool:
        return bool(self.status_counts["approved"] or self.status_counts["candidate"])


def build_scene_rows(
    snapshot: ReviewSnapshot, scene_results: Iterable[SceneResult]
) -> list[SceneOverviewRow]:
    """Return a row for each scene of `snapshot`, by descending link count."""
    reasons = {result.scene: result.reason for result in scene_results}
    rows = []
    for key, scene in snapshot.scenes.items():
        status_counts = Counter[str](stored.status for stored in scene.rules)
        status_counts["decayed"] = sum(stored.decay is not None for stored in scene.rules)
        rows.append(
            SceneOverviewRow(
                key=key,
                display_name=snapshot.get_scene_display_name(key),
                status_counts=status_counts,
                expected_metrics=scene.expected_metrics,
                potential_metrics=scene.potential_metrics,
                prospective_metrics=scene.prospective_metrics,
                measured_metrics=scene.measured_metrics,
                no_rule_reason=reasons.get(key),
            )
        )
    return sorted(rows, key=lambda row: (-row.expected_metrics.link_count, row.key))


def build_total_row(rows: list[SceneOverviewRow]) -> SceneOverviewRow:
    """Return the sum of `rows`, whose metrics are therefore micro-averaged."""
    return SceneOverviewRow(
        key="",
        display_name="",
        status_counts=sum((row.status_counts for row in rows), Counter()),
        expected_metrics=sum((row.expected_metrics for row in rows), RuleSetMetrics()),
        potential_metrics=sum((row.potential_metrics for row in rows), RuleSetMetrics()),
        prospective_metrics=sum((row.prospective_metrics for row in rows), RuleSetMetrics()),
        measured_metrics=sum((row.measured_metrics for row in rows), RuleSetMetrics()),
    )
