"""Counts rules on a sample in memory, as the measure stage does on a whole catalogue."""

from collections.abc import Sequence

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.covariate_shift import match_unlabelled
from rulegen.selection.encoding import RuleEncoder
from rulegen.selection.fold_data import FULL_DATA, build_fold_data, count_rows


def count_rules_in_sample(
    rules: Sequence[Rule], sample: Sample, settings: LearningSettings
) -> dict[Rule, RuleCounts]:
    """Return the weighted counts of `rules`, all of whose pairs and scenes `sample` must have."""
    data, rows = build_fold_data(sample, settings)[FULL_DATA], RuleEncoder(sample)(rules)
    counts = count_rows(data, rows, data.train_mask).astype(int).tolist()
    unlabelled_counts = np.bitwise_count(match_unlabelled(data, rows)).sum(axis=1).tolist()
    return {
        rule: RuleCounts(
            matches, hits, sample.scenes[scene].links, round(unlabelled * sample.unlabelled_weight)
        )
        for rule, scene, (matches, hits), unlabelled in zip(
            rules, rows[:, 0], counts, unlabelled_counts, strict=True
        )
    }
