"""The candidate pool: the rules that one fold may select from."""

import numpy as np

from rulegen.jit import inner_kernel, kernel
from rulegen.rules.bitsets import NO_PAIR
from rulegen.selection.covariate_shift import find_shifted_rows
from rulegen.selection.encoding import (
    EMPTY_RULE_ROWS,
    EXCEPTION_TAG,
    PAIR_MASK,
    SLOT_UNIT,
    compute_row_keys,
    deduplicate_rows,
    match_literals,
)
from rulegen.selection.fold_data import (
    FoldData,
    count_weighted,
    match_rows,
    unpack_scene_parameters,
)
from rulegen.selection.gain import is_admissible

_MIN_DUPLICATE_SIMILARITY = 0.5
"""The Jaccard similarity of two rules' matches from which one is a near-duplicate of the other."""


class CandidatePool:
    """The admissible rules of one fold, without near-duplicates of `refused_rows`."""

    def __init__(self, data: FoldData, refused_rows: np.ndarray = EMPTY_RULE_ROWS) -> None:
        self.fold_data, self.refused_rows = data, refused_rows
        self.rows = EMPTY_RULE_ROWS
        """Distinct, and sorted by scene."""
        self.shifted_rows = EMPTY_RULE_ROWS
        """The rules that are kept out of `rows` only by covariate shift."""
        self._seen_keys: set[int] = set()
        self._is_shifted_by_key: dict[int, bool] = {}

    def add_rows(self, rows: np.ndarray, *, prune: bool = True) -> None:
        """Add those of `rows` that are admissible.

        With `prune` they lose the plain pairs and exceptions that do not raise their confidence,
        unless the shorter rule is shifted.
        """
        if prune:
            rows = deduplicate_rows(rows)
            pruned_rows = rows.copy()
            is_valid = self._check_rows(pruned_rows, prune=True)
            rows, pruned_rows = rows[is_valid], pruned_rows[is_valid]
            self.add_rows(pruned_rows, prune=False)
            is_shifted = np.isin(compute_row_keys(pruned_rows), compute_row_keys(self.shifted_rows))
            rows = rows[is_shifted]
        rows = deduplicate_rows(rows)
        keys = compute_row_keys(rows).tolist()
        rows = rows[np.array([key not in self._seen_keys for key in keys], bool)]
        self._seen_keys.update(keys)
        if not len(rows):
            return
        rows = rows[self._check_rows(rows, prune=False)]
        rows = rows[~self.find_near_duplicates(rows)]
        is_shifted = find_shifted_rows(self.fold_data, rows)
        self.rows = deduplicate_rows(self.rows, rows[~is_shifted])
        self.shifted_rows = deduplicate_rows(self.shifted_rows, rows[is_shifted])

    def is_shifted(self, row: np.ndarray) -> bool:
        """Return `find_shifted_rows` for one `row`. Local search asks for the same rows often."""
        key = int(compute_row_keys(row[None])[0])
        if key not in self._is_shifted_by_key:
            self._is_shifted_by_key[key] = find_shifted_rows(self.fold_data, row[None])[0]
        return self._is_shifted_by_key[key]

    def find_near_duplicates(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` that nearly duplicate a refused rule of their scene.

        A near-duplicate requires or accepts all that rule's values, or has mostly the same matches.
        """
        is_duplicate = np.zeros(len(rows), bool)
        for scene in np.intersect1d(self.refused_rows[:, 0], rows[:, 0]):
            indices = np.flatnonzero(rows[:, 0] == scene)
            refused_rows = self.refused_rows[self.refused_rows[:, 0] == scene]
            matched, pairs = (
                match_rows(self.fold_data, rows[indices]),
                _get_signed_pairs(rows[indices]),
            )
            for refused_pairs, refused_matched in zip(
                _get_signed_pairs(refused_rows),
                match_rows(self.fold_data, refused_rows),
                strict=True,
            ):
                intersections = np.bitwise_count(matched & refused_matched).sum(axis=1)
                unions = np.bitwise_count(matched | refused_matched).sum(axis=1)
                required = refused_pairs[refused_pairs != NO_PAIR]
                has_all_pairs = np.isin(pairs, required).sum(axis=1) >= len(required)
                is_similar = intersections >= _MIN_DUPLICATE_SIMILARITY * unions
                is_duplicate[indices] |= has_all_pairs | is_similar
        return is_duplicate

    def _check_rows(self, rows: np.ndarray, *, prune: bool) -> np.ndarray:
        data, is_valid = self.fold_data, np.zeros(len(rows), bool)
        _prune_and_check_rows(
            data.pair_index.pair_bits,
            data.pair_index.word_weights,
            data.observed_mask & data.train_mask,
            data.scene_bits,
            data.scene_parameters,
            rows,
            prune,
            is_valid,
        )
        return is_valid


def _get_signed_pairs(rows: np.ndarray) -> np.ndarray:
    """Return the bodies of `rows`, with the values of sets as plain pairs."""
    bodies = rows[:, 1:]
    return np.where((bodies >= SLOT_UNIT) & (bodies < EXCEPTION_TAG), bodies & PAIR_MASK, bodies)


@kernel
def _prune_and_check_rows(
    pair_bits: np.ndarray,
    word_weights: np.ndarray,
    train_masks: np.ndarray,
    scene_bits: np.ndarray,
    scene_parameters: np.ndarray,
    rows: np.ndarray,
    prune: bool,
    is_valid: np.ndarray,
) -> None:
    """Write to `is_valid` whether each of `rows` is admissible, after pruning it if `prune`."""
    for rule in range(len(rows)):
        scene, body = rows[rule, 0], rows[rule, 1:]
        positive_count = 0
        for literal in body:
            positive_count += 0 <= literal < EXCEPTION_TAG
        arrays = pair_bits, word_weights, train_masks[scene], scene_bits[scene]
        matches, hits = _count_body(body, *arrays)
        index = 0
        while prune and index < len(body):
            literal = body[index]
            is_plain = 0 <= literal < SLOT_UNIT
            index += 1
            if literal >= EXCEPTION_TAG or (is_plain and positive_count > 1):
                body[index - 1] = NO_PAIR
                pruned_matches, pruned_hits = _count_body(body, *arrays)
                if pruned_hits * matches >= hits * pruned_matches:
                    matches, hits, index = pruned_matches, pruned_hits, 0
                    positive_count -= is_plain
                else:
                    body[index - 1] = literal
        parameters = unpack_scene_parameters(scene_parameters[scene])
        is_valid[rule] = positive_count > 0 and is_admissible(parameters, matches, hits)


@inner_kernel
def _count_body(
    body: np.ndarray,
    pair_bits: np.ndarray,
    word_weights: np.ndarray,
    product_mask: np.ndarray,
    linked: np.ndarray,
) -> tuple[int, int]:
    matched = product_mask.copy()
    match_literals(pair_bits, body, matched)
    return count_weighted(matched, matched, linked, word_weights)
