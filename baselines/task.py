"""The interface of a method of the suite: it maps a `Task` to a `Prediction`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rulegen.benchmark.budget import ResourceBudget
from rulegen.catalogue.sample import Sample
from rulegen.config import Settings
from rulegen.selection.results import IntervalEstimate


@dataclass(frozen=True)
class Task:
    sample: Sample
    test_pair_matrix: csr_array
    """(test product count, pair count). A method never sees the links of the test products."""
    settings: Settings
    budget: ResourceBudget
    run_directory: Path
    """The directory of a run whose prepare stage is complete. Shared, and so read-only."""
    temporary_directory: Path


class RuleSetSize(NamedTuple):
    rules: int
    conditions: int
    values: int


@dataclass(frozen=True)
class RuleSizes:
    """The size and score of each rule, to size the rule set at any score threshold."""

    condition_counts: np.ndarray
    value_counts: np.ndarray
    """The values to read: one for a pair or an exception, and one for each member of a set."""
    scores: np.ndarray
    subsuming_scores: np.ndarray | float = -1.0
    """The best score of a more general rule. At thresholds up to it, the rule is redundant."""

    def compute_totals(self, threshold: float) -> RuleSetSize:
        """Return the size of the rule set at the score `threshold`."""
        mask = (self.scores >= threshold) & (self.subsuming_scores < threshold)
        return RuleSetSize(
            int(mask.sum()),
            int(self.condition_counts[mask].sum()),
            int(self.value_counts[mask].sum()),
        )


@dataclass(frozen=True)
class Prediction:
    scores: np.ndarray
    """(test product count, scene count). A link is predicted if its score reaches `threshold`."""
    threshold: float
    rule_sizes: RuleSizes | None
    note: str = ""
    """How much of its search the method completed, and what calibration chose."""
    stated_precision: IntervalEstimate | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    child_gigabytes: float | None = None
    """The peak memory of the child process, if the method delegates its work to one."""


type Method = Callable[[Task], Prediction]
