"""The search of one fold: its candidate pool, its selected rules, and local search on them."""

from typing import NamedTuple

import numpy as np

from rulegen.config.learning import LearningSettings
from rulegen.mining.examples import ExampleSampler
from rulegen.mining.local_search import SceneSearch, build_climbing_limits
from rulegen.selection.calibration import COARSE_THRESHOLD_GRID
from rulegen.selection.encoding import EMPTY_RULE_ROWS, deduplicate_rows, is_row_in, stack_rows
from rulegen.selection.fold_data import compute_coverage, count_rows, get_scene_parameters
from rulegen.selection.folds import Fold
from rulegen.selection.literal_costs import PROHIBITIVE_COST

RULE_DROPOUT = 0.2
_NEAR_MISSES_PER_SCENE = 3
_MIN_NEAR_MISS_Z_SCORE = 2
_MAX_FITTED_RULES = 3
_ORDER_NOISE = 0.5


class SearchPlan(NamedTuple):
    """The parameters of one pass of large neighbourhood search."""

    strictness: float
    """From the precision threshold (0) to 1. Calibration also needs stricter rules."""
    rebuilt_fraction: float
    """The fraction of the selected rules that is removed and climbed again, so that they merge."""
    starts_from_empty_body: bool
    """Whether the best set or threshold covers its products before the selected rules do."""
    includes_empty_scenes: bool = False
    """Whether scenes with no rule in the pool are searched. Most of them have none to find."""


COLD_START_PLANS = (
    SearchPlan(0.3, rebuilt_fraction=1, starts_from_empty_body=True),
    SearchPlan(0.15, rebuilt_fraction=1, starts_from_empty_body=False),
    SearchPlan(0.0, rebuilt_fraction=1, starts_from_empty_body=True, includes_empty_scenes=True),
)
_REFINEMENT_PLAN = SearchPlan(0.05, rebuilt_fraction=0.5, starts_from_empty_body=False)
_WARM_START_PLAN = SearchPlan(0.05, rebuilt_fraction=0.2, starts_from_empty_body=False)


def get_search_plan(round_index: int, *, is_warm_start: bool) -> SearchPlan:
    """Return the plan of the round `round_index`. A warm start only refines."""
    if is_warm_start:
        return _WARM_START_PLAN._replace(includes_empty_scenes=round_index == 0)
    if round_index >= len(COLD_START_PLANS):
        return _REFINEMENT_PLAN
    return COLD_START_PLANS[round_index]


class FoldSearch:
    """One fold's search state: its training examples, candidate pool and selected rules."""

    def __init__(self, fold_index: int, fold: Fold, settings: LearningSettings) -> None:
        self.fold, self.fold_data, self.pool = fold, fold.data, fold.pool
        self.example_sampler = ExampleSampler(fold_index, fold.data)
        self.selected_rows = EMPTY_RULE_ROWS
        self._limits = build_climbing_limits(settings)
        self._rng = np.random.default_rng([settings.seed, fold_index])
        is_penalised = fold.feedback_reward.pair_penalties[:-1] < 0
        self._literal_costs = fold.data.literal_costs + PROHIBITIVE_COST * is_penalised
        self._refused_coverage = compute_coverage(fold.data, fold.pool.refused_rows)

    def sample_uncovered_products(self, rng: np.random.Generator) -> np.ndarray:
        """Return a (scene_count, word_count) bitset of the products that no selected rule covers.

        Each rule is ignored with probability `RULE_DROPOUT`, so that the agent also proposes
        replacements.
        """
        rows = self.selected_rows[rng.random(len(self.selected_rows)) >= RULE_DROPOUT]
        covered = self.fold.compute_covered_products(rows)
        return self.fold_data.train_mask & self.fold_data.observed_mask & ~covered

    def select_rules(self, precision_threshold: float) -> None:
        """Select from the pool again at `precision_threshold`."""
        self.selected_rows = self.fold.select_rules(precision_threshold)[0]

    def run_local_search(
        self, precision_threshold: float, plan: SearchPlan, seed_rows: np.ndarray
    ) -> None:
        """Add to the pool the local optima from the rules that it selects, and from `seed_rows`."""
        data = self.fold_data
        threshold = precision_threshold + plan.strictness * (1 - precision_threshold)
        rows = self.fold.select_rules(threshold)[0]
        matches, hits = count_rows(data, rows, data.train_mask).T
        noise = self._rng.lognormal(sigma=_ORDER_NOISE, size=len(rows))
        rows = rows[np.argsort((threshold * matches - hits) * noise, kind="stable")]
        is_rebuilt = self._rng.random(len(rows)) < plan.rebuilt_fraction
        visited_rows = [EMPTY_RULE_ROWS]
        scenes = np.union1d(self.pool.rows[:, 0], self.pool.shifted_rows[:, 0])
        if plan.includes_empty_scenes:
            scenes = np.unique(self.example_sampler.scene_indices)
        for scene in scenes.tolist():
            in_scene = rows[:, 0] == scene
            seeds = stack_rows(rows[in_scene & is_rebuilt], seed_rows[seed_rows[:, 0] == scene])
            for covered in self._list_covered_masks(scene):
                search = SceneSearch(
                    self.pool, scene, covered, threshold, self._limits, self._literal_costs
                )
                search.keep_rules(rows[in_scene & ~is_rebuilt])
                may_gain = search.cover_from_empty_body(int(plan.starts_from_empty_body))
                search.cover_from_seeds(seeds)
                if may_gain or search.rule_set:
                    search.cover_from_empty_body(_MAX_FITTED_RULES)
                search.refine_rules()
                visited_rows += search.visited_rows
        self.pool.add_rows(stack_rows(*visited_rows), prune=False)

    def _list_covered_masks(self, scene: int) -> list[np.ndarray]:
        """Return the products to leave out, for each search of `scene`.

        A second search also leaves out the matches of refused rules, or every set would widen to
        include a refused value and be excluded with it.
        """
        approved, refused = self.fold.approved_coverage[scene], self._refused_coverage[scene]
        return [approved, approved | refused] if refused.any() else [approved]

    def find_near_misses(self, rows: np.ndarray, uncovered_counts: np.ndarray) -> np.ndarray:
        """Return each scene's few `rows` whose hits most exceed the uncovered base rate."""
        data, scenes = self.fold_data, rows[:, 0]
        parameters = get_scene_parameters(data)
        predicted, true_positives = self.fold.count_training_links(
            self.selected_rows, data.train_mask
        ).T
        rates = (parameters.link_count - true_positives + 1) / (data.product_count - predicted + 2)
        matches, hits = uncovered_counts.T
        expected = rates[scenes] * matches
        z_scores = (hits - expected) / np.sqrt(expected + parameters.sample_weight[scenes])
        z_scores[hits < parameters.min_hits[scenes]] = 0
        order = np.lexsort((-z_scores, scenes))
        order = order[z_scores[order] > _MIN_NEAR_MISS_Z_SCORE]
        ranks_in_scene = np.arange(len(order)) - np.searchsorted(scenes[order], scenes[order])
        return rows[order[ranks_in_scene < _NEAR_MISSES_PER_SCENE]]

    def count_total_links(self, product_mask: np.ndarray) -> np.ndarray:
        """Return the predicted links and true positives of the selected rules in `product_mask`."""
        return self.fold.count_training_links(self.selected_rows, product_mask).sum(axis=0)

    def build_shortlist(self) -> np.ndarray:
        """Return the previous candidates and the rules, shifted too, selected at any threshold."""
        rows, thresholds = self.pool.rows, COARSE_THRESHOLD_GRID[:, None]
        return deduplicate_rows(
            self.selected_rows,
            rows[is_row_in(rows, self.fold.previous_candidates)],
            *self.fold.select_rules(thresholds),
            *self.fold.select_rules(thresholds, self.pool.shifted_rows),
        )
