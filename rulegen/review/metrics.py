"""Live metrics of a rule and of a scene's rule set, computed on the product index."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from operator import itemgetter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.errors import WorkspaceError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.labels import LABEL_COLUMNS
from rulegen.review.product_index import ProductIndex, RowIndices
from rulegen.rules.products import get_labelled_mask
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.estimates import compute_wilson_interval
from rulegen.selection.results import IntervalEstimate
from rulegen.store import RunRecord, StoredRule
from rulegen.workspace import Workspace, artifacts

MAX_DISPLAYED_OVERLAPS = 6

MatchKind = Literal["right", "wrong", "new"]
"""True positives, false positives and new links, as URLs and CSS classes name them."""


@dataclass(frozen=True)
class RuleEffect:
    counts: RuleCounts
    marginal_match_count: int
    """Products that the rule matches and no other approved rule of the scene does."""
    new_link_count: int
    """Those of them that do not have the scene yet."""


@dataclass(frozen=True)
class RuleEffectDetail:
    effect: RuleEffect
    true_positive_rows: RowIndices
    false_positive_rows: RowIndices
    new_link_rows: RowIndices
    """Unlabelled products first, since the labelled ones are also false positives."""
    overlaps: list[tuple[StoredRule, float]]
    """Other rules of the scene, with the fraction of this rule's products that they match."""

    def get_rows(self, kind: MatchKind) -> RowIndices:
        return {
            "right": self.true_positive_rows,
            "wrong": self.false_positive_rows,
            "new": self.new_link_rows,
        }[kind]


class SceneRuleCoverage:
    """The labels of one scene and the match counts of its approved rules, per product.

    Every mask is a (product_count,) boolean array.
    """

    def __init__(
        self, index: ProductIndex, scene: str, rules: Sequence[StoredRule], exempt_rows: RowIndices
    ) -> None:
        self.index = index
        self.rules = rules
        self.linked_mask = index.build_mask(index.get_linked_rows(scene))
        self.has_scene_mask = self.linked_mask | index.build_mask(
            index.get_returned_link_rows(scene)
        )
        self.censored_rows = index.get_censored_rows(scene)
        self.evaluable_mask = index.build_evaluable_mask(scene)
        self.exempt_mask = index.build_mask(exempt_rows)
        self.blocked_mask = self.exempt_mask | index.build_mask(index.get_removed_link_rows(scene))
        self.approved_match_counts = np.zeros(index.product_count, np.int16)
        self._matching_rows: dict[Rule, RowIndices] = {}
        self._approved_rules = {stored.rule for stored in rules if stored.status == "approved"}
        for rule in self._approved_rules:
            self.approved_match_counts[self._get_matching_rows(rule)] += 1

    def compute_match_mask(self, rules: Sequence[StoredRule]) -> np.ndarray:
        """Return the mask of the products that any of `rules` matches."""
        mask = np.zeros(self.index.product_count, bool)
        for stored in rules:
            mask[self._get_matching_rows(stored.rule)] = True
        return mask

    def compute_effect(self, rule: Rule) -> RuleEffect:
        """Return the counts of `rule`, and what it adds to the other approved rules."""
        rows = self._get_matching_rows(rule)
        return self._build_effect(rows, self._find_marginal_rows(rule, rows))

    def compute_effect_detail(self, rule: Rule) -> RuleEffectDetail:
        """Return the effect of `rule`, with the product rows behind it and its overlaps."""
        rows = self._get_matching_rows(rule)
        marginal_rows = self._find_marginal_rows(rule, rows)
        evaluable_mask, linked_mask = self.evaluable_mask, self.linked_mask
        new_rows = marginal_rows[~self.has_scene_mask[marginal_rows]]
        return RuleEffectDetail(
            effect=self._build_effect(rows, marginal_rows),
            true_positive_rows=rows[linked_mask[rows]],
            false_positive_rows=rows[evaluable_mask[rows] & ~linked_mask[rows]],
            new_link_rows=np.concatenate(
                [new_rows[~evaluable_mask[new_rows]], new_rows[evaluable_mask[new_rows]]]
            ),
            overlaps=self._find_overlaps(rule, rows),
        )

    def _get_matching_rows(self, rule: Rule) -> RowIndices:
        if rule not in self._matching_rows:
            self._matching_rows[rule] = self.index.find_matching_rows(rule.body)
        return self._matching_rows[rule]

    def _find_marginal_rows(self, rule: Rule, rows: RowIndices) -> RowIndices:
        """Return the unblocked `rows` of `rule` that no other approved rule matches."""
        self_match_count = 1 if rule in self._approved_rules else 0
        is_uncovered = self.approved_match_counts[rows] == self_match_count
        return rows[is_uncovered & ~self.blocked_mask[rows]]

    def _build_effect(self, rows: RowIndices, marginal_rows: RowIndices) -> RuleEffect:
        new_link_count = len(marginal_rows) - int(
            np.count_nonzero(self.has_scene_mask[marginal_rows])
        )
        return RuleEffect(
            self.index.count_matches(rows, self.linked_mask, self.evaluable_mask),
            len(marginal_rows),
            new_link_count,
        )

    def _find_overlaps(self, rule: Rule, rows: RowIndices) -> list[tuple[StoredRule, float]]:
        """Return the other rules that match the most `rows` of `rule`, each with its fraction."""
        rule_mask = self.index.build_mask(rows)
        overlaps = [
            (other, int(np.count_nonzero(rule_mask[self._get_matching_rows(other.rule)])))
            for other in self.rules
            if other.rule != rule
        ]
        overlaps.sort(key=itemgetter(1), reverse=True)
        return [
            (other, count / len(rows))
            for other, count in overlaps[:MAX_DISPLAYED_OVERLAPS]
            if count
        ]


@dataclass(frozen=True)
class RuleSetMetrics:
    """Link counts of a rule set. They are fractional where they are estimates."""

    predicted_count: float = 0
    true_positive_count: float = 0
    link_count: int = 0

    def __add__(self, other: RuleSetMetrics) -> RuleSetMetrics:
        return RuleSetMetrics(
            self.predicted_count + other.predicted_count,
            self.true_positive_count + other.true_positive_count,
            self.link_count + other.link_count,
        )

    @property
    def precision(self) -> IntervalEstimate | None:
        if not self.predicted_count:
            return None
        precision = self.true_positive_count / self.predicted_count
        return compute_wilson_interval(precision, self.predicted_count)

    @property
    def coverage(self) -> float:
        return self.true_positive_count / max(self.link_count, 1)


class LabelArrivals:
    """Finds the products of the index that were labelled after a previous run."""

    def __init__(
        self, workspace: Workspace, index: ProductIndex, runs: Iterable[RunRecord]
    ) -> None:
        self._workspace = workspace
        self._index = index
        self._runs = sorted(runs, key=lambda run: run.started_at)
        self._masks_by_run_id: dict[str, np.ndarray | None] = {index.run.id: None}

    def get_newly_labelled_mask(self, stored: StoredRule) -> np.ndarray | None:
        """Return the mask of the products labelled since the rule `stored` was approved.

        Neither the run that proposed it nor its reviewer saw these labels. Return None if the
        baseline run is the current one, or is unknown.
        """
        baseline_run_id = stored.baseline and stored.baseline.run_id
        later_runs = dropwhile(lambda run: run.id != baseline_run_id, self._runs)
        # A later run replaces a pruned one: that selects fewer products, and still no known one.
        run_id = next((run.id for run in later_runs if not run.pruned_at), None)
        if run_id and run_id not in self._masks_by_run_id:
            self._masks_by_run_id[run_id] = self._build_newly_labelled_mask(run_id)
        return self._masks_by_run_id[run_id] if run_id else None

    def _build_newly_labelled_mask(self, run_id: str) -> np.ndarray | None:
        """Return the mask of the products labelled since `run_id`, or None if it is unreadable."""
        try:
            directory = self._workspace.open_run(run_id).get_path(artifacts.PRODUCTS)
            previous_products = pa.Table.from_batches(
                read_parquet_batches(directory, [*LABEL_COLUMNS, "group"])
            )
        except WorkspaceError, ValueError:  # Its files are deleted or corrupt.
            return None
        previous_products, products = (
            previous_products.filter(get_labelled_mask(previous_products)),
            self._index.products,
        )
        # A variant of a known product is not independent evidence, and nor is an edited product.
        is_known = pc.or_(
            pc.is_in(products["group"], previous_products["group"]),
            pc.is_in(products["id"], previous_products["id"]),
        )
        return self._index.labelled_mask & ~is_known.to_numpy()


def estimate_expected_metrics(
    coverage: SceneRuleCoverage, rules: Sequence[StoredRule]
) -> RuleSetMetrics:
    """Estimate the metrics of `rules` on unseen products.

    The in-sample true positives are scaled by the rules' ratio of cross-fitted to in-sample hits.
    """
    in_sample = _count_links(
        coverage, coverage.compute_match_mask(rules), coverage.index.labelled_mask
    )
    measurements = [stored.measurement for stored in rules if stored.measurement]
    hits = sum(measurement.counts.hits for measurement in measurements)
    expected_hits = sum(
        measurement.expected_confidence.value * measurement.counts.matches
        if measurement.expected_confidence
        else measurement.counts.hits
        for measurement in measurements
    )
    return RuleSetMetrics(
        in_sample.predicted_count,
        in_sample.true_positive_count * (expected_hits / hits if hits else 1),
        in_sample.link_count,
    )


def compute_prospective_metrics(
    coverage: SceneRuleCoverage, approved: Sequence[StoredRule], label_arrivals: LabelArrivals
) -> RuleSetMetrics:
    """Return the metrics of the `approved` rules, each on products labelled after its approval.

    So approving another rule of the scene removes no evidence on the earlier ones.
    """
    match_mask, product_mask = np.zeros((2, coverage.index.product_count), bool)
    for stored in approved:
        if (newly_labelled_mask := label_arrivals.get_newly_labelled_mask(stored)) is not None:
            match_mask |= coverage.compute_match_mask([stored]) & newly_labelled_mask
            product_mask |= newly_labelled_mask
    return _count_links(coverage, match_mask & ~coverage.exempt_mask, product_mask)


def compute_measured_metrics(
    coverage: SceneRuleCoverage, rules: Sequence[StoredRule], product_mask: np.ndarray
) -> RuleSetMetrics:
    """Return the metrics of `rules` within `product_mask`, without exempt links, as `evaluate`."""
    return _count_links(
        coverage, coverage.compute_match_mask(rules) & ~coverage.exempt_mask, product_mask
    )


def _count_links(
    coverage: SceneRuleCoverage, match_mask: np.ndarray, product_mask: np.ndarray
) -> RuleSetMetrics:
    """Count the links that `match_mask` predicts within `product_mask`, except censored ones."""
    predicted_mask, linked_mask = product_mask & match_mask, product_mask & coverage.linked_mask
    predicted_mask[coverage.censored_rows] = False
    return RuleSetMetrics(
        predicted_count=int(np.count_nonzero(predicted_mask)),
        true_positive_count=int(np.count_nonzero(predicted_mask & linked_mask)),
        link_count=int(np.count_nonzero(linked_mask)),
    )
