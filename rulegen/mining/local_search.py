"""Local search on a scene's rule set: each rule climbs on what the other rules leave uncovered."""

import numpy as np

from rulegen.config.learning import LearningSettings
from rulegen.mining.hill_climbing import (
    STATE_SIZE,
    ClimbingLimits,
    ClimbingTask,
    climb_body,
    count_conditions,
)
from rulegen.rules.bitsets import NO_PAIR
from rulegen.rules.rule import MAX_EXCEPTION_COUNT
from rulegen.selection.covariate_shift import match_unlabelled
from rulegen.selection.encoding import EMPTY_RULE_ROWS, match_literals, stack_rows
from rulegen.selection.fold_data import SceneParameters
from rulegen.selection.pair_counts import ANY_PROPERTY, count_pairs
from rulegen.selection.pool import CandidatePool

MAX_LEARNED_SET_SIZE = 20
_MIN_VALUE_HITS = 2.0
_MAX_NARROWED_BODIES = 4


def build_climbing_limits(settings: LearningSettings) -> ClimbingLimits:
    """Return the limits for the `rule_language` and `max_body` of `settings`."""
    is_conjunctive = settings.rule_language == "conjunctive"
    return ClimbingLimits(
        max_condition_count=settings.max_body,
        max_exception_count=0 if is_conjunctive else MAX_EXCEPTION_COUNT,
        max_set_size=1 if is_conjunctive else MAX_LEARNED_SET_SIZE,
        min_value_hits=_MIN_VALUE_HITS,
    )


class SceneSearch:
    """Improves the rules of `scene` on the training products of `pool` outside `covered`."""

    def __init__(
        self,
        pool: CandidatePool,
        scene: int,
        covered: np.ndarray,
        precision_threshold: float,
        limits: ClimbingLimits,
        literal_costs: np.ndarray,
    ) -> None:
        data = self.data = pool.fold_data
        self.pool, self.scene = pool, scene
        self._has_refused_rules = scene in pool.refused_rows[:, 0]
        train_mask = data.train_mask & data.observed_mask[scene]
        self.coverable_mask = train_mask & ~covered
        self.task = ClimbingTask(
            pair_index=data.pair_index,
            literal_costs=literal_costs,
            linked_mask=data.scene_bits[scene],
            train_mask=train_mask,
            uncovered_mask=self.coverable_mask.copy(),
            parameters=SceneParameters(*data.scene_parameters[scene].tolist()),
            precision_threshold=float(precision_threshold),
            limits=limits,
            state=np.zeros(STATE_SIZE),
        )
        self.rule_set: list[tuple[np.ndarray, np.ndarray]] = []
        """Each rule's row and the bitset of its matches."""
        self.visited_rows: list[np.ndarray] = []
        """Arrays of the local optima with a positive score, as candidates for set cover."""

    def keep_rules(self, rows: np.ndarray) -> None:
        """Add `rows` to the rule set as they are."""
        self.rule_set += [(row, self._match_row(row)) for row in rows]

    def cover_from_seeds(self, seed_rows: np.ndarray) -> None:
        """Climb from each of `seed_rows` in turn, as sequential covering does."""
        for row in stack_rows(EMPTY_RULE_ROWS, seed_rows):
            self._climb_and_add(row)

    def cover_from_empty_body(self, max_rule_count: int) -> bool:
        """Add rules that start from the best pair or set. Return False once one does not gain."""
        for _ in range(max_rule_count):
            row = np.full(EMPTY_RULE_ROWS.shape[1], NO_PAIR, np.int32)
            row[0] = self.scene
            if not self._climb_and_add(row):
                return False
        return True

    def refine_rules(self) -> None:
        """Climb from each rule of the set given all the others, and drop it if it does not gain."""
        # The latest local optimum was found given all the others.
        for _ in range(len(self.rule_set) - bool(self.visited_rows)):
            self._climb_and_add(self.rule_set.pop(0)[0].copy())

    def _climb_and_add(self, row: np.ndarray) -> bool:
        """Climb from `row` in place. Add it to the rule set, and return True, if it gains."""
        uncovered = self.task.uncovered_mask
        uncovered[:] = self.coverable_mask
        if self.rule_set:
            uncovered &= ~np.bitwise_or.reduce([matched for _, matched in self.rule_set])
        if climb_body(self.task, row[1:]) <= 0:
            return False
        if self._has_refused_rules and self.pool.find_near_duplicates(row[None])[0]:
            return False
        self.visited_rows.append(row[None])
        if self.pool.is_shifted(row):
            self.visited_rows.append(self._narrow_shifted_row(row))
            return False
        self.rule_set.append((row, self._match_row(row)))
        return True

    def _narrow_shifted_row(self, row: np.ndarray) -> np.ndarray:
        """Return `row` with each of the few best pairs that remove its unlabelled matches."""
        task, unlabelled_index = self.task, self.data.unlabelled_index
        free_columns = np.flatnonzero(row == NO_PAIR)
        if not len(free_columns) or count_conditions(row[1:]) >= task.limits.max_condition_count:
            return EMPTY_RULE_ROWS
        matched = self._match_row(row) & task.uncovered_mask
        pairs, matches, hits = count_pairs(
            task.pair_index, matched, task.linked_mask, ANY_PROPERTY, _MIN_VALUE_HITS
        )
        unlabelled = match_unlabelled(self.data, row[None])
        remaining = np.bitwise_count(unlabelled_index.pair_bits[pairs] & unlabelled).sum(axis=1)
        retained_fractions = remaining / np.bitwise_count(unlabelled).sum()
        is_narrower = retained_fractions < matches / matches.max(initial=1) / 2
        order = np.argsort(task.precision_threshold * matches - hits, kind="stable")
        best_pairs = pairs[order[is_narrower[order]][:_MAX_NARROWED_BODIES]]
        rows = np.tile(row, (len(best_pairs), 1))
        rows[:, free_columns[0]] = best_pairs
        return rows

    def _match_row(self, row: np.ndarray) -> np.ndarray:
        matched = self.task.train_mask.copy()
        match_literals(self.task.pair_index.pair_bits, row[1:], matched)
        return matched
