"""Exhaustive itemset miners, with the support schedule and calibration of `rulegen benchmark`."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy.sparse import csr_array

from baselines.task import Prediction, RuleSizes, Task
from rulegen.benchmark.calibration import FoldCounter, calibrate_score_threshold
from rulegen.benchmark.itemsets import (
    Itemsets,
    build_mlxtend_arguments,
    mine_each_scene,
    mine_with_apriori,
)
from rulegen.benchmark.scoring import compute_max_scores
from rulegen.benchmark.support_schedule import ItemsetMiner, mine_within_budget
from rulegen.catalogue.sample import Sample
from rulegen.selection.encoding import get_body_lengths

MINING_FRACTION = 0.9
"""The fraction of the time budget for mining. The rest is for calibration."""


def learn_with_apriori(task: Task) -> Prediction:
    return _learn_with_miner(task, mine_with_apriori)


def learn_with_fpgrowth(task: Task) -> Prediction:
    return _learn_with_miner(task, mine_with_fpgrowth)


def learn_with_pyfim(task: Task) -> Prediction:
    return _learn_with_miner(task, mine_with_pyfim)


def _learn_with_miner(task: Task, miner: ItemsetMiner) -> Prediction:
    """Run `miner` in a child process, which imports it by name, and calibrate its rules."""
    budget = replace(task.budget, seconds=MINING_FRACTION * task.budget.seconds)
    entry_point = f"{miner.__module__}:{miner.__name__}"
    mined = mine_within_budget(budget, entry_point, task.sample, task.settings)
    prediction = calibrate_rules(
        task, mined.rows, mined.support_factor_by_length, mined.describe_search(task.settings)
    )
    return replace(prediction, child_gigabytes=mined.usage.peak_gigabytes)


def calibrate_rules(
    task: Task, rows: np.ndarray, support_factor_by_length: dict[int, int], description: str
) -> Prediction:
    """Calibrate a score threshold for the mined rule `rows`, and score the test products.

    `support_factor_by_length` and `description` say which part of the search was completed.
    """
    counter = FoldCounter(task.sample, task.settings)
    calibration = calibrate_score_threshold(
        counter, rows, support_factor_by_length, task.settings.target_precision
    )
    rules, scene_count = calibration.ranked_rules, len(task.sample.scenes)
    lengths = get_body_lengths(rules.rows)
    return Prediction(
        scores=compute_max_scores(task.test_pair_matrix, rules.rows, rules.scores, scene_count),
        threshold=calibration.score_threshold,
        rule_sizes=RuleSizes(lengths, lengths, rules.scores, rules.subsuming_scores),
        note=f"Mined: {description}. Kept: {calibration.describe_threshold()}.",
    )


def mine_with_fpgrowth(sample: Sample, min_hits: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """Yield the frequent bodies of `length` pairs, by mlxtend. `min_hits` is by scene."""
    from mlxtend.frequent_patterns import fpgrowth

    def mine_scene(pair_matrix: csr_array, min_count: int) -> Itemsets:
        frame, min_support = build_mlxtend_arguments(pair_matrix, min_count)
        return fpgrowth(frame, min_support, max_len=length)["itemsets"]

    return mine_each_scene(mine_scene, sample, min_hits, length)


def mine_with_pyfim(sample: Sample, min_hits: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """Yield the frequent bodies of `length` pairs, by PyFIM's Eclat. `min_hits` is by scene."""
    import fim

    def mine_scene(pair_matrix: csr_array, min_count: int) -> Itemsets:
        # Without an empty transaction, PyFIM omits an itemset that every transaction contains.
        transactions = [*build_transactions(pair_matrix), []]
        itemsets = fim.eclat(transactions, supp=-min_count, zmin=length, zmax=length, report="")
        return map(itemgetter(0), itemsets)

    return mine_each_scene(mine_scene, sample, min_hits, length)


def build_transactions(matrix: csr_array) -> list[list[int]]:
    """Return the column indices of each row of `matrix`."""
    # One int object per column, shared by all of its occurrences, saves memory.
    items = np.arange(matrix.shape[1]).astype(object)[matrix.indices]
    return [row.tolist() for row in np.split(items, matrix.indptr[1:-1])]
