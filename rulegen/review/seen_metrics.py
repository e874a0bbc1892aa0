"""The metrics of a rule that a reviewer saw, and how they differ from the current ones."""

from typing import Literal

from pydantic import BaseModel, Field

from rulegen.review.snapshot import ReviewSnapshot
from rulegen.store import StoredRule

# Nearly every count moves a little each night. Smaller changes than these refuse no action.
CONFIDENCE_TOLERANCE = 0.02
MATCH_COUNT_TOLERANCE = 0.25


class SeenMetrics(BaseModel):
    confidence: float = Field(ge=0, le=1)
    match_count: int = Field(ge=0)
    """The products that the rule matches, labelled or not."""
    flag: Literal["decayed", "dropped"] | None = None
    """`dropped` if the current run holds the rule back or no longer proposes it."""

    def differs_from(self, seen: SeenMetrics) -> bool:
        """Return whether a reviewer who saw `seen` must look at the rule again."""
        return (
            self.flag not in (None, seen.flag)
            or abs(self.confidence - seen.confidence) > CONFIDENCE_TOLERANCE
            or abs(self.match_count - seen.match_count) > MATCH_COUNT_TOLERANCE * seen.match_count
        )


def get_seen_metrics(snapshot: ReviewSnapshot, stored: StoredRule) -> SeenMetrics:
    """Return the metrics that the pages of `snapshot` display for `stored`."""
    counts = snapshot.get_rule_effect(stored).counts
    return SeenMetrics(
        confidence=round(counts.confidence, 4),
        match_count=counts.matches + counts.unlabelled_matches,
        flag="decayed" if stored.decay else None if stored.id in snapshot.rules else "dropped",
    )
