"""The data classes that the repositories accept and return, and their column conversions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from rulegen.rules.decay import RemovalCounts, RuleDecay
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import IntervalEstimate

Status = Literal["candidate", "approved", "rejected", "retired"]
Verdict = Literal["confirmed", "exempt", "open"]
Label = Literal["yes", "no"]


class LinkState(StrEnum):
    """The delivery state of a predicted link whose output was committed."""

    WRITTEN = "written"
    """No export has had it yet, so `apply` writes it again."""
    RETURNED = "returned"
    REMOVED = "removed"
    """Staff removed it, before or after an export had it. `apply` does not write it again."""
    STALE = "stale"
    """The shop has it, and no approved rule supports it any more."""
    WITHDRAWN = "withdrawn"
    """It vanished after it was listed for removal, and may be predicted again."""


@dataclass(frozen=True)
class Measurement:
    """The counts and estimates of one rule in one run."""

    run_id: str
    role: Literal["candidate", "tracked", "held"]
    counts: RuleCounts
    expected_confidence: IntervalEstimate | None = None
    unlike_share: float | None = None
    held_reason: str | None = None
    decay: RuleDecay | None = None
    removals: RemovalCounts = field(default_factory=RemovalCounts)
    mapping: str | None = None


@dataclass(frozen=True)
class StoredRule:
    """A rule with its review state and its measurement."""

    id: str
    rule: Rule
    status: Status
    revision: int
    """The number of decisions on it. Pass it to `decide` for optimistic locking."""
    measurement: Measurement | None
    """The measurement of the current run, or else the latest one."""
    baseline: Measurement | None = None
    """The measurement that the reviewer saw at the last decision."""
    author: str | None = None
    score: float | None = None
    """The mean of the reviewers' latest scores."""
    decided_at: datetime | None = None

    @property
    def counts(self) -> RuleCounts:
        return self.measurement.counts if self.measurement else RuleCounts(0, 0, 0)

    @property
    def mapping(self) -> str | None:
        """Return the display name of the property whose mapping to scenes the rule is part of."""
        return self.measurement.mapping if self.measurement else None

    @property
    def decay(self) -> RuleDecay | None:
        """Return the decay of an approved rule, unless it was approved on that measurement."""
        if self.status != "approved" or self.measurement in (None, self.baseline):
            return None
        return self.measurement.decay if self.measurement else None


@dataclass(frozen=True)
class RunRecord:
    """The row of one published run. `products`, `labelled` and `candidates` are counts."""

    id: str
    started_at: datetime
    published_at: datetime
    catalogue: str
    catalogue_hash: str
    seed: int
    version: str
    demo: bool
    products: int
    labelled: int
    candidates: int
    precision: IntervalEstimate | None
    coverage: float
    pruned_at: datetime | None = None
    warnings: list[str] = field(default_factory=list)
    removals: RemovalCounts = field(default_factory=RemovalCounts)


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def build_audit_columns(reviewer: str, comment: str) -> dict[str, Any]:
    """Return the `reviewer`, `made_at` and `comment` values for a row that is written now."""
    return {"reviewer": reviewer, "made_at": get_utc_now(), "comment": comment}


def estimate_to_columns(name: str, estimate: IntervalEstimate | None) -> dict[str, float | None]:
    """Return `estimate` as the columns `name`, `name_low` and `name_high`."""
    values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def removals_to_columns(counts: RemovalCounts) -> dict[str, float | None]:
    return {**vars(counts), "removal_rate": counts.removal_rate}


def read_estimate(name: str, row: Mapping[Any, Any]) -> IntervalEstimate | None:
    """Return the estimate `name` in `row`. It is the inverse of `estimate_to_columns`."""
    if row[name] is None:
        return None
    return IntervalEstimate(value=row[name], low=row[f"{name}_low"], high=row[f"{name}_high"])
