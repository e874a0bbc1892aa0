"""Precision and coverage (recall) of a rule set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LinkMetrics:
    """Counts of links, over labelled products."""

    predicted_count: int = 0
    true_positive_count: int = 0
    actual_count: int = 0

    @property
    def precision(self) -> float | None:
        return self.true_positive_count / self.predicted_count if self.predicted_count else None

    @property
    def coverage(self) -> float:
        return self.true_positive_count / max(self.actual_count, 1)

    def __add__(self, other: LinkMetrics) -> LinkMetrics:
        return LinkMetrics(
            self.predicted_count + other.predicted_count,
            self.true_positive_count + other.true_positive_count,
            self.actual_count + other.actual_count,
        )
