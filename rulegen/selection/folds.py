"""A fold: one train/validation split, with its candidate pool and its rule selection."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import EMPTY_RULE_ROWS, RuleEncoder, is_row_in
from rulegen.selection.feedback import FeedbackReward
from rulegen.selection.fold_data import (
    FULL_DATA,
    FoldData,
    build_fold_data,
    compute_coverage,
    count_predicted_links,
)
from rulegen.selection.pool import CandidatePool
from rulegen.selection.set_cover import solve_set_cover

# Hysteresis: a previous candidate stays selected unless a new rule is clearly better.
_PREVIOUS_CANDIDATE_BONUS = 0.5
_NEW_CANDIDATE_BONUS = -0.2


class Fold:
    """Selects rules from `pool` on the training products of `data`, given the approved rules."""

    def __init__(
        self,
        data: FoldData,
        evaluation_data: FoldData,
        feedback_reward: FeedbackReward,
        refused_rows: np.ndarray,
        approved_rows: np.ndarray = EMPTY_RULE_ROWS,
        previous_candidates: np.ndarray = EMPTY_RULE_ROWS,
    ) -> None:
        self.data, self.feedback_reward = data, feedback_reward
        self.evaluation_data = evaluation_data
        """`data` without confirmations and exemptions. Every stated metric comes from it."""
        self.pool = CandidatePool(data, refused_rows)
        self.approved_rows = approved_rows
        self.approved_coverage = compute_coverage(data, approved_rows)
        self.previous_candidates = previous_candidates

    def select_rules(
        self, precision_thresholds: np.ndarray | float, rows: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return the selected `rows`, by default of the pool, for each row of thresholds.

        `precision_thresholds` broadcasts to (solution_count, scene_count).
        """
        rows = self.pool.rows if rows is None else rows
        thresholds = np.atleast_2d(precision_thresholds)
        thresholds = np.broadcast_to(thresholds, (len(thresholds), len(self.approved_coverage)))
        is_previous, bonuses = is_row_in(rows, self.previous_candidates), self.feedback_reward(rows)
        if is_previous.any():
            bonuses += np.where(is_previous, _PREVIOUS_CANDIDATE_BONUS, _NEW_CANDIDATE_BONUS)
        selected_masks = solve_set_cover(
            self.data, rows, thresholds, self.approved_coverage, bonuses, is_previous
        )
        return [rows[mask] for mask in selected_masks]

    def select_rules_in_enabled_scenes(
        self, precision_thresholds: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Select at (scene_count,) thresholds. One of 1 disables its scene, whatever the bonus."""
        rows = self.pool.rows if rows is None else rows
        is_enabled = precision_thresholds[rows[:, 0]] < 1
        return self.select_rules(precision_thresholds, rows[is_enabled])[0]

    def compute_covered_products(self, rows: np.ndarray) -> np.ndarray:
        """Return the (scene_count, word_count) links of `rows` and the approved rules."""
        return self.approved_coverage | compute_coverage(self.data, rows)

    def count_training_links(self, rows: np.ndarray, product_mask: np.ndarray) -> np.ndarray:
        """Return the (scene_count, 2) predicted links and true positives in `product_mask`.

        The links are those of `rows` and the approved rules, and the labels those for training.
        """
        return count_predicted_links(self.data, self.compute_covered_products(rows), product_mask)

    def count_evaluation_links(self, rows: np.ndarray, product_mask: np.ndarray) -> np.ndarray:
        """Return `count_training_links` with the labels for evaluation."""
        return count_predicted_links(
            self.evaluation_data,
            self.compute_covered_products(rows) & self.evaluation_data.observed_mask,
            product_mask,
        )


def build_folds(
    sample: Sample, settings: LearningSettings, history: RuleHistory, keep_candidates: bool
) -> list[Fold]:
    """Return the folds of `sample`, with `FULL_DATA` last.

    Only that one gets the approved rules and, with `keep_candidates`, the previous candidates.
    They were selected on all products, so they would leak into any validation set.
    """
    encoder = RuleEncoder(sample)
    feedback_reward = FeedbackReward(history.scores, sample, settings.miner.score_weight)
    refused_rows = encoder(history.refused)
    data = evaluation_data = build_fold_data(sample, settings)
    if sample.feedback_cells.nnz:
        data = build_fold_data(sample, settings, use_feedback=True)
    previous_candidates = encoder(history.candidates if keep_candidates else [])
    return [
        *(
            Fold(data[fold], evaluation_data[fold], feedback_reward, refused_rows)
            for fold in range(FULL_DATA)
        ),
        Fold(
            data[FULL_DATA],
            evaluation_data[FULL_DATA],
            feedback_reward,
            refused_rows,
            encoder(history.approved),
            previous_candidates,
        ),
    ]


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map `function` over `items` in threads. Folds are independent, and kernels free the GIL."""
    with ThreadPoolExecutor(cpu_count()) as threads:
        return list(threads.map(function, items))
