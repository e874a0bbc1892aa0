"""Calibrates an exhaustive miner's rules to the target precision, by cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulegen.catalogue.sample import FOLD_COUNT, Sample
from rulegen.config.learning import LearningSettings
from rulegen.jit import kernel
from rulegen.rules.bitsets import NO_PAIR, intersect_body
from rulegen.rules.rule import MAX_BODY_LENGTH
from rulegen.selection.encoding import (
    EMPTY_CONJUNCTION_ROWS,
    get_body_length,
    get_body_lengths,
    iter_scene_slices,
)
from rulegen.selection.fold_data import (
    FULL_DATA,
    build_fold_data,
    count_weighted,
    get_scene_parameters,
)

SHRINKAGES = (0.0, 1.0, 3.0, 8.0, 20.0, 50.0)
"""A rule's score is hits / (matches + shrinkage), which penalises rules with few matches."""
SCORE_BIN_COUNT = 200
"""The number of equal-width score bins between 0 and 1."""


class _CountingData(NamedTuple):
    pair_bits: np.ndarray
    scene_bits: np.ndarray
    validation_masks: np.ndarray
    word_weights: np.ndarray
    min_confidence: np.ndarray


class FoldCounter:
    """Recounts mined rule rows on each fold's training set, so that mining runs only once."""

    def __init__(self, sample: Sample, settings: LearningSettings) -> None:
        folds = build_fold_data(sample, settings)
        full_data = folds[FULL_DATA]
        parameters = get_scene_parameters(full_data)
        self.min_hits = parameters.min_hits.copy()
        """By scene: the hits that `min_hits` and `min_head_coverage` require together."""
        self._data = _CountingData(
            full_data.pair_index.pair_bits,
            full_data.scene_bits,
            np.array([fold.validation_mask for fold in folds[:FULL_DATA]]),
            full_data.pair_index.word_weights,
            parameters.min_confidence.copy(),
        )

    def filter_confident_in_any_fold(self, rows: np.ndarray) -> np.ndarray:
        """Return the `rows` that reach `min_confidence` in any fold, padded to full width."""
        padding = ((0, 0), (0, EMPTY_CONJUNCTION_ROWS.shape[1] - rows.shape[1]))
        rows = np.pad(rows.astype(np.int32), padding, constant_values=NO_PAIR)
        return rows[_find_confident_in_any_fold(self._data, rows)]

    def filter_by_thresholds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `rows` that meet the thresholds on all products, with matches and hits."""
        matches, hits = _count_full_data(self._data, rows).T
        scenes = rows[:, 0]
        confident = hits / np.maximum(matches, 1) >= self._data.min_confidence[scenes]
        passes = confident & (hits >= self.min_hits[scenes])
        return rows[passes], matches[passes], hits[passes]

    def count_validation_links(
        self, rows: np.ndarray, support_factor_by_length: Mapping[int, int]
    ) -> np.ndarray:
        """Return the validation links of `rows`, which are sorted by scene.

        The axes are shrinkage, maximum body length - 1, minimum score bin, and then predicted
        links and true positives.
        """
        factors = np.array(
            [support_factor_by_length.get(length + 1, 0) for length in range(MAX_BODY_LENGTH)]
        )
        totals = np.zeros((len(SHRINKAGES), MAX_BODY_LENGTH, SCORE_BIN_COUNT + 1, 2), np.int64)
        for scene, scene_slice in iter_scene_slices(rows):
            _add_validation_counts(
                self._data, rows[scene_slice], factors * self.min_hits[scene], totals
            )
        return totals


@kernel
def compute_score_bin(matches: np.ndarray, hits: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return the bin, from 0 to `SCORE_BIN_COUNT`, of `hits / (matches + shrinkage)`."""
    return SCORE_BIN_COUNT * hits // (matches + shrinkage)


@kernel
def _count_training_sets(
    data: _CountingData, row: np.ndarray, matched: np.ndarray, counts: np.ndarray
) -> None:
    """Write the matches of `row` to `matched`, and its matches and hits by fold to `counts`."""
    intersect_body(data.pair_bits, row[1:], matched)
    matches = hits = 0
    for fold in range(FOLD_COUNT):
        fold_matches, fold_hits = count_weighted(
            matched, data.validation_masks[fold], data.scene_bits[row[0]], data.word_weights
        )
        counts[fold, 0], counts[fold, 1] = -fold_matches, -fold_hits
        matches, hits = matches + fold_matches, hits + fold_hits
    counts[FULL_DATA] = 0
    for fold in range(FOLD_COUNT + 1):
        counts[fold, 0] += matches
        counts[fold, 1] += hits


@kernel
def _is_confident(data: _CountingData, scene: int, counts: np.ndarray) -> bool:
    matches, hits = counts
    return hits / max(matches, 1) >= data.min_confidence[scene]


@kernel
def _find_confident_in_any_fold(data: _CountingData, rows: np.ndarray) -> np.ndarray:
    matched = np.empty_like(data.validation_masks[0])
    counts = np.empty((FOLD_COUNT + 1, 2), np.int64)
    is_confident = np.zeros(len(rows), np.bool_)
    for rule, row in enumerate(rows):
        _count_training_sets(data, row, matched, counts)
        for fold in range(FOLD_COUNT + 1):
            is_confident[rule] |= _is_confident(data, row[0], counts[fold])
    return is_confident


@kernel
def _count_full_data(data: _CountingData, rows: np.ndarray) -> np.ndarray:
    """Return the (rule_count, 2) matches and hits of `rows` on all products."""
    matched, counts = np.empty_like(data.validation_masks[0]), np.empty((len(rows), 2), np.int64)
    for rule, row in enumerate(rows):
        intersect_body(data.pair_bits, row[1:], matched)
        counts[rule, 0], counts[rule, 1] = count_weighted(
            matched, matched, data.scene_bits[row[0]], data.word_weights
        )
    return counts


@kernel
def _add_validation_counts(
    data: _CountingData, rows: np.ndarray, min_hits_by_length: np.ndarray, totals: np.ndarray
) -> None:
    """Add one scene's `rows` to `totals`, which has the axes of `count_validation_links`."""
    scene = rows[0, 0]
    matched = np.empty_like(data.validation_masks[0])
    counts = np.empty((FOLD_COUNT + 1, 2), np.int64)
    predicted = np.zeros(
        (len(SHRINKAGES), MAX_BODY_LENGTH, SCORE_BIN_COUNT + 1, len(matched)), np.uint64
    )
    for row in rows:
        _count_training_sets(data, row, matched, counts)
        length_index = get_body_length(row[1:]) - 1
        for fold in range(FOLD_COUNT):
            matches, hits = counts[fold]
            # Below the mined support, a rule was mined only because of its validation hits.
            is_mined = hits >= min_hits_by_length[length_index]
            if is_mined and _is_confident(data, scene, counts[fold]):
                validation_mask = data.validation_masks[fold]
                for shrinkage_index, shrinkage in enumerate(SHRINKAGES):
                    score_bin = int(compute_score_bin(matches, hits, shrinkage))
                    products = predicted[shrinkage_index, length_index, score_bin]
                    for word in range(len(matched)):
                        products[word] |= matched[word] & validation_mask[word]
    # A cumulative union: each entry also gets the links of shorter bodies and higher scores.
    for shrinkage_index in range(len(SHRINKAGES)):
        for length_index in range(MAX_BODY_LENGTH):
            for score_bin in range(SCORE_BIN_COUNT, -1, -1):
                products = predicted[shrinkage_index, length_index, score_bin]
                products |= predicted[shrinkage_index, max(length_index - 1, 0), score_bin]
                products |= predicted[
                    shrinkage_index, length_index, min(score_bin + 1, SCORE_BIN_COUNT)
                ]
                link_count, true_positives = count_weighted(
                    products, products, data.scene_bits[scene], data.word_weights
                )
                totals[shrinkage_index, length_index, score_bin, 0] += link_count
                totals[shrinkage_index, length_index, score_bin, 1] += true_positives


@dataclass(frozen=True)
class RankedRules:
    """Rules in descending order of score."""

    rows: np.ndarray
    scores: np.ndarray
    subsuming_scores: np.ndarray
    """The best score of a subsuming rule: one with the same scene and a subset of the body."""

    def select_rows(self, score_threshold: float) -> np.ndarray:
        """Return the rows at or above `score_threshold` that no other such row subsumes."""
        is_selected = (self.scores >= score_threshold) & (self.subsuming_scores < score_threshold)
        return self.rows[is_selected]


@dataclass(frozen=True)
class CalibratedRules:
    ranked_rules: RankedRules
    score_threshold: float
    """Infinite where no threshold reaches the target."""
    shrinkage: float
    max_body_length: int

    def describe_threshold(self) -> str:
        if np.isinf(self.score_threshold):
            return "no rule, as no cut reached the target"
        score = f"hits / (matches + {self.shrinkage:g})"
        return f"bodies to {self.max_body_length} with {score} >= {self.score_threshold}"


def filter_minimal_rules(counter: FoldCounter, rows: np.ndarray) -> np.ndarray:
    """Return the `rows` that meet the thresholds and that no shorter such rule subsumes."""
    rows = counter.filter_by_thresholds(rows)[0]
    return _rank_rules(rows, np.ones(len(rows))).rows


def calibrate_score_threshold(
    counter: FoldCounter,
    rows: np.ndarray,
    support_factor_by_length: Mapping[int, int],
    target_precision: float,
) -> CalibratedRules:
    """Return the shrinkage, body length and threshold with most coverage at `target_precision`."""
    predicted, true_positives = np.moveaxis(
        counter.count_validation_links(rows, support_factor_by_length), -1, 0
    )
    covered = np.where(true_positives >= target_precision * predicted, true_positives, 0)
    # Ties go to the highest threshold, which is the one that validation supports.
    shrinkage_index, length_index, bins_from_top = np.unravel_index(
        covered[..., ::-1].argmax(), covered.shape
    )
    threshold = (SCORE_BIN_COUNT - bins_from_top) / SCORE_BIN_COUNT if covered.any() else np.inf
    rows, matches, hits = counter.filter_by_thresholds(
        rows[get_body_lengths(rows) <= length_index + 1]
    )
    ranked = _rank_rules(
        rows, compute_score_bin(matches, hits, SHRINKAGES[shrinkage_index]) / SCORE_BIN_COUNT
    )
    return CalibratedRules(
        ranked, float(threshold), SHRINKAGES[shrinkage_index], int(length_index) + 1
    )


def _rank_rules(rows: np.ndarray, scores: np.ndarray) -> RankedRules:
    """Sort `rows` by `scores`, omitting any that a rule with no lower score subsumes."""
    # Zobrist hashing: a rule's key is the sum of random numbers for its scene and pairs.
    rng = np.random.default_rng(0)
    scene_hashes, pair_hashes = rng.integers(
        2**64, size=(2, rows.max(initial=0) + 1), dtype=np.uint64
    )
    lengths, subsuming_scores = get_body_lengths(rows), np.full(len(rows), -1.0)

    def hash_rules(rules: np.ndarray, positions: tuple[int, ...]) -> np.ndarray:
        return scene_hashes[rows[rules, 0]] + sum(
            pair_hashes[rows[rules, 1 + position]] for position in positions
        )

    for subset_size in range(1, lengths.max(initial=0)):
        shorter = np.flatnonzero((lengths == subset_size) & (scores > subsuming_scores))
        if not len(shorter):
            continue
        shorter = shorter[np.argsort(hash_rules(shorter, tuple(range(subset_size))))]
        shorter_hashes = hash_rules(shorter, tuple(range(subset_size)))
        for positions in combinations(range(lengths.max()), subset_size):
            longer = np.flatnonzero(
                (lengths > max(subset_size, positions[-1])) & (scores > subsuming_scores)
            )
            subset_hashes = hash_rules(longer, positions)
            indices = np.searchsorted(shorter_hashes, subset_hashes) % len(shorter_hashes)
            subset_scores = np.where(
                shorter_hashes[indices] == subset_hashes, scores[shorter[indices]], -1.0
            )
            subsuming_scores[longer] = np.maximum(subsuming_scores[longer], subset_scores)
    non_redundant = np.flatnonzero(scores > subsuming_scores)
    order = non_redundant[np.argsort(-scores[non_redundant], kind="stable")]
    return RankedRules(rows[order], scores[order], subsuming_scores[order])
