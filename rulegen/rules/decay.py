"""Detects decay: an approved rule performing significantly worse than when it was approved."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from rulegen.rules.reasons import CodedReason
from rulegen.rules.rule import RuleCounts

# Every approved rule is tested every night, so a looser level would raise false alarms weekly.
SIGNIFICANCE_LEVEL = 0.005
# A smaller drop is not worth a reviewer's time, however significant it is.
MIN_CONFIDENCE_DROP = 0.05
MIN_MATCH_FRACTION = 0.1
"""A rule is `gone` if it matches less than this fraction of what it matched when approved."""


@dataclass(frozen=True)
class RuleDecay:
    kind: Literal["gone", "below_floor", "fallen", "new_products", "removed_links", "spot_checks"]
    reason: str
    coded_reason: CodedReason | None = field(default=None, compare=False)
    """`reason` for translation. Only run files store it, for the last two kinds."""


def detect_decay(
    current: RuleCounts, baseline: RuleCounts | None, recent: RuleCounts, min_confidence: float
) -> RuleDecay | None:
    """Return how a rule has decayed, by one-sided binomial tests, or None if it has not.

    `current` counts the whole catalogue and `baseline` the catalogue at approval. `recent` counts
    only the products labelled since the last run, because old products can mask for months that a
    rule is wrong on every new one. A rule approved below `min_confidence` is compared only with
    its baseline.
    """
    match_count = current.matches + current.unlabelled_matches
    baseline_match_count = baseline.matches + baseline.unlabelled_matches if baseline else 0
    if match_count < MIN_MATCH_FRACTION * baseline_match_count:
        return RuleDecay(
            "gone",
            f"It matches {match_count:,} products, and matched {baseline_match_count:,} "
            "when approved.",
        )

    expected = baseline.confidence if baseline and baseline.matches else min_confidence
    summary = (
        f"It is right on {current.hits:,} of {current.matches:,} products "
        f"({current.confidence:.0%})"
    )
    if expected >= min_confidence and _is_below(current, min_confidence):
        return RuleDecay("below_floor", f"{summary}, below the floor of {min_confidence:.0%}.")
    if baseline and baseline.matches:
        # Laplace smoothing, because 10 hits of 10 do not imply a confidence of 1.
        expected = min(expected, (baseline.hits + 1) / (baseline.matches + 2))
        has_dropped = current.confidence <= expected - MIN_CONFIDENCE_DROP
        # The baseline is a sample too, so it must also be unlikely at the current confidence.
        if has_dropped and _is_below(current, expected) and _is_above(baseline, current.confidence):
            return RuleDecay(
                "fallen", f"{summary}, down from {baseline.confidence:.0%} when approved."
            )
    if _is_below(recent, min(min_confidence, expected)):
        return RuleDecay(
            "new_products",
            f"It was right on {recent.hits:,} of {recent.matches:,} newly labelled products.",
        )
    return None


def _is_above(counts: RuleCounts, confidence: float) -> bool:
    """Return whether `confidence` lies under the exact 95% interval of `counts`."""
    from scipy.special import bdtrc

    return bdtrc(counts.hits - 1, counts.matches, confidence) < 0.025


def _is_below(counts: RuleCounts, confidence: float) -> bool:
    """Return whether `counts` fall short of `confidence` at `SIGNIFICANCE_LEVEL`."""
    from scipy.special import bdtr  # The store imports this module, and must start fast.

    return counts.matches > 0 and bdtr(counts.hits, counts.matches, confidence) < SIGNIFICANCE_LEVEL


@dataclass(frozen=True)
class RemovalCounts:
    """The number of predicted links in the delivery states `returned` and `removed`."""

    returned_links: int = 0
    removed_links: int = 0

    @property
    def link_count(self) -> int:
        return self.returned_links + self.removed_links

    @property
    def removal_rate(self) -> float | None:
        return self.removed_links / self.link_count if self.link_count else None


class RemovalStatistics(BaseModel):
    """Removal counts as of one run. A link that several rules predicted counts for each of them."""

    total: RemovalCounts = RemovalCounts()
    by_scene: dict[str, RemovalCounts] = {}
    by_rule: dict[str, RemovalCounts] = {}

    def get_scene_counts(self, scene: str) -> RemovalCounts:
        return self.by_scene.get(scene, RemovalCounts())

    def get_rule_counts(self, rule_id: str) -> RemovalCounts:
        return self.by_rule.get(rule_id, RemovalCounts())
