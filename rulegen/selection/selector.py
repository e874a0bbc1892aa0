"""Selects a run's candidates from its proposals, and estimates their metrics."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.rules.history import RuleHistory
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.calibration import ThresholdCalibrator
from rulegen.selection.covariate_shift import estimate_shift
from rulegen.selection.cross_fitting import cross_fit_calibrated, cross_fit_uncalibrated
from rulegen.selection.diagnostics import (
    build_run_warnings,
    explain_held_back_rule,
    explain_missing_rules,
)
from rulegen.selection.encoding import (
    RuleEncoder,
    decode_rules,
    deduplicate_rows,
    is_row_in,
    stack_rows,
)
from rulegen.selection.estimates import (
    OptimismCorrection,
    compute_wilson_interval,
    estimate_batch_precision,
    estimate_effective_sample_size,
    estimate_learning_curve_variance,
    estimate_rule_set_variance,
)
from rulegen.selection.fold_data import FULL_DATA, get_group_indices_by_bit, get_scene_parameters
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.results import (
    HeldBackRule,
    IntervalEstimate,
    MeasuredRule,
    SceneResult,
    SelectionResult,
)
from rulegen.selection.thresholds import get_scene_thresholds, meets_thresholds


class RuleSelector:
    def __init__(
        self,
        sample: Sample,
        proposals: RuleProposals,
        counts: Mapping[Rule, RuleCounts],
        history: RuleHistory,
        settings: LearningSettings,
    ) -> None:
        """Cross-fit `proposals`. `counts` are exact, over the whole catalogue."""
        self.sample, self.rule_counts = sample, counts
        self.history, self.settings = history, settings
        self.rule_encoder = RuleEncoder(sample)
        self.thresholds = [get_scene_thresholds(scene.key, settings) for scene in sample.scenes]
        folds = build_folds(sample, settings, history, proposals.is_warm_start)
        for fold, rows in zip(folds, proposals.rows_by_fold, strict=True):
            fold.pool.add_rows(rows, prune=False)
        self.folds, self.full_data_fold = folds[:FULL_DATA], folds[FULL_DATA]
        self.scene_parameters = get_scene_parameters(self.full_data_fold.evaluation_data)
        if settings.miner.use_counts:
            calibrator = ThresholdCalibrator(sample.scenes, self.scene_parameters, settings)
            self.cross_fit = cross_fit_calibrated(self.folds, calibrator)
        else:
            self.cross_fit = cross_fit_uncalibrated(self.folds)
        self.optimism_correction = OptimismCorrection(
            [fold.evaluation_data for fold in self.folds], self.cross_fit.selected_rows
        )

    def select_rules(self) -> SelectionResult:
        """Select rules on all products at the calibrated thresholds, and estimate their metrics."""
        eligible_rows = self._filter_eligible(self.full_data_fold.pool.rows)
        selected_rows = self._select_rows(eligible_rows)
        link_counts = self._estimate_link_counts(selected_rows)
        predicted, true_positives = link_counts.sum(axis=0)
        precision = self._estimate_precision(true_positives / predicted) if predicted else None
        thresholds = self.cross_fit.precision_thresholds
        min_threshold = 1 if thresholds is None else thresholds.min()
        return SelectionResult(
            candidates=list(map(self._measure_rule, decode_rules(selected_rows, self.sample))),
            tracked=list(map(self._measure_rule, self.history.tracked_rules)),
            held_back=self._find_held_back_rules(eligible_rows),
            scenes=self._build_scene_results(selected_rows, link_counts),
            precision=precision,
            coverage=true_positives / self.scene_parameters.link_count.sum(),
            precision_threshold=min_threshold if min_threshold < 1 else None,
            calibration=self.cross_fit.calibration_curve,
            warnings=build_run_warnings(self.cross_fit, precision, self.settings.target_precision),
        )

    def _filter_eligible(self, rows: np.ndarray) -> np.ndarray:
        """Return the `rows` that are not approved and meet the thresholds on their exact counts."""
        exact_counts = [self.rule_counts.get(rule) for rule in decode_rules(rows, self.sample)]
        passes = [
            counts is not None and meets_thresholds(counts, self.thresholds[scene])
            for counts, scene in zip(exact_counts, rows[:, 0], strict=True)
        ]
        return rows[np.array(passes, bool) & ~is_row_in(rows, self.full_data_fold.approved_rows)]

    def _select_rows(self, rows: np.ndarray) -> np.ndarray:
        thresholds = self.cross_fit.precision_thresholds
        if thresholds is None:
            return rows
        return self.full_data_fold.select_rules_in_enabled_scenes(thresholds, rows)

    def _find_held_back_rules(self, eligible_rows: np.ndarray) -> list[HeldBackRule]:
        """Return the rules that would be selected beside `eligible_rows` but for their shift."""
        shifted_rows = self.full_data_fold.pool.shifted_rows
        rows = deduplicate_rows(eligible_rows, self._filter_eligible(shifted_rows))
        rows = self._select_rows(rows)
        rules = decode_rules(rows[is_row_in(rows, shifted_rows)], self.sample)
        return [
            HeldBackRule(**dict(measured), reason=explain_held_back_rule(measured))
            for measured in map(self._measure_rule, rules)
        ]

    def _measure_rule(self, rule: Rule) -> MeasuredRule:
        """Return `rule` with its exact counts and, if the sample can encode it, its estimates."""
        counts, confidence, shifted_fraction = self.rule_counts[rule], None, None
        if self.rule_encoder.can_encode(rule):
            row = self.rule_encoder([rule])[0]
            confidence = self.optimism_correction.estimate_confidence(
                counts.matches,
                counts.hits,
                len(rule.pairs),
                self.scene_parameters.base_rate[row[0]],
            )
            if counts.unlabelled_matches:
                shifted_fraction = estimate_shift(self.full_data_fold.data, row[None])[0, 0]
        return MeasuredRule(
            rule=rule, counts=counts, expected_confidence=confidence, unlike_share=shifted_fraction
        )

    def _estimate_link_counts(self, selected_rows: np.ndarray) -> np.ndarray:
        """Return the (scene_count, 2) predicted links and true positives to expect on new data."""
        full_fold, validation_counts = self.full_data_fold, self.cross_fit.validation_counts
        # A scene that got no rules is included: it was disabled for its validation results, so
        # excluding it would bias the estimate upwards.
        counts = (
            validation_counts.copy() if len(selected_rows) else np.zeros_like(validation_counts)
        )
        # No fold validates the approved rules, so their scenes take the training counts, scaled by
        # the folds' ratio of validation counts to training counts.
        train_counts = self._count_fold_training_links()
        ratios = np.minimum((validation_counts + 1) / (train_counts + 1), [np.inf, 1])
        # The scaling must not raise the precision.
        ratios[:, 1] = ratios.min(axis=1)
        full_counts = full_fold.count_evaluation_links(selected_rows, full_fold.data.train_mask)
        approved_scenes = np.unique(full_fold.approved_rows[:, 0])
        counts[approved_scenes] = (full_counts * ratios)[approved_scenes]
        return counts

    def _count_fold_training_links(self) -> np.ndarray:
        """Return the folds' (scene_count, 2) training counts, scaled to the size of the sample."""
        counts = [
            fold.count_evaluation_links(rows, fold.data.train_mask)
            for fold, rows in zip(self.folds, self.cross_fit.selected_rows, strict=True)
        ]
        return np.sum(counts, axis=0) / (len(self.folds) - 1)

    def _estimate_precision(self, precision: float) -> IntervalEstimate:
        """Return the run's `precision` with its interval."""
        data = self.full_data_fold.evaluation_data
        predicted = [
            (fold.compute_covered_products(rows) | self.full_data_fold.approved_coverage)
            & data.observed_mask
            for fold, rows in zip(self.folds, self.cross_fit.selected_rows, strict=True)
        ]
        validation_links = np.bitwise_or.reduce(
            [
                bits & fold.data.validation_mask
                for fold, bits in zip(self.folds, predicted, strict=True)
            ]
        )
        group_indices = get_group_indices_by_bit(self.sample)
        train_precision, validation_precision = (
            counts[:, 1].sum() / max(counts[:, 0].sum(), 1)
            for counts in (self._count_fold_training_links(), self.cross_fit.validation_counts)
        )
        return estimate_batch_precision(
            precision,
            estimate_effective_sample_size(data, validation_links, group_indices),
            estimate_rule_set_variance(data, predicted)
            + estimate_learning_curve_variance(train_precision, validation_precision),
        )

    def _build_scene_results(
        self, selected_rows: np.ndarray, link_counts: np.ndarray
    ) -> list[SceneResult]:
        """Return each scene's metrics from `link_counts`, or the reason why it has no rules."""
        parameters, pool = self.scene_parameters, self.full_data_fold.pool
        rows = stack_rows(selected_rows, self.full_data_fold.approved_rows)
        rule_counts = np.bincount(rows[:, 0], minlength=len(self.sample.scenes))
        refused_counts = Counter(rule.scene for rule in self.history.refused)
        results = []
        for index, scene in enumerate(self.sample.scenes):
            rule_count, weight = rule_counts[index], parameters.sample_weight[index]
            result = SceneResult(
                scene=scene.key, shown_scene=scene.shown, links=scene.links, rules=rule_count
            )
            predicted, hits = link_counts[index]
            if not rule_count:
                result.coded_reason = explain_missing_rules(
                    scene,
                    self.thresholds[index],
                    base_rate=parameters.base_rate[index],
                    has_proposals=index in pool.rows[:, 0],
                    has_held_back_rules=index in pool.shifted_rows[:, 0],
                    refused_count=refused_counts[scene.key],
                    best_validation_counts=self.cross_fit.best_validation_counts[index] / weight,
                )
                result.reason = result.coded_reason.format_text()
            elif predicted:
                result.precision = compute_wilson_interval(hits / predicted, predicted / weight)
                result.coverage = hits / max(parameters.link_count[index], 1)
            results.append(result)
        return results
