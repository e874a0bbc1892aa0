"""Learns rules with Apriori, with and without calibration."""

from typing import NamedTuple

import numpy as np

from rulegen.benchmark import itemsets
from rulegen.benchmark.budget import ResourceBudget, get_cpu_seconds
from rulegen.benchmark.calibration import (
    FoldCounter,
    calibrate_score_threshold,
    filter_minimal_rules,
)
from rulegen.benchmark.support_schedule import mine_within_budget
from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings


class LearnedRuleSet(NamedTuple):
    method: str
    rows: np.ndarray
    cpu_seconds: float
    search_description: str


def learn_with_apriori(
    sample: Sample, settings: LearningSettings, budget: ResourceBudget
) -> list[LearnedRuleSet]:
    """Return Apriori's minimal rules, then its rules calibrated to the target precision."""
    mined = mine_within_budget(budget, f"{itemsets.__name__}:mine_with_apriori", sample, settings)
    counter, mining_seconds = FoldCounter(sample, settings), mined.usage.cpu_seconds
    minimal_rows = filter_minimal_rules(counter, mined.rows)
    start_seconds = get_cpu_seconds()
    calibrated = calibrate_score_threshold(
        counter, mined.rows, mined.support_factor_by_length, settings.target_precision
    )
    calibrated_rows = calibrated.ranked_rules.select_rows(calibrated.score_threshold)
    total_seconds = mining_seconds + get_cpu_seconds() - start_seconds
    description = f"kept {calibrated.describe_threshold()}"
    return [
        LearnedRuleSet("Apriori", minimal_rows, mining_seconds, mined.describe_search(settings)),
        LearnedRuleSet("Apriori, calibrated", calibrated_rows, total_seconds, description),
    ]
