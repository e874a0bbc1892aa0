"""Cross-fitting: selects rules on each fold's training set, and scores them on the rest."""

from dataclasses import dataclass

import numpy as np

from rulegen.selection.calibration import (
    COARSE_THRESHOLD_GRID,
    THRESHOLD_GRID,
    ThresholdCalibrator,
    interpolate_link_counts,
)
from rulegen.selection.folds import Fold, map_in_threads
from rulegen.selection.results import CalibrationPoint


@dataclass(frozen=True)
class CrossFitResult:
    """The counts are (scene_count, 2) arrays of predicted links and true positives."""

    precision_thresholds: np.ndarray | None
    """By scene. None where every admissible rule is kept."""
    selected_rows: list[np.ndarray]
    """By fold, its rules at thresholds calibrated on the other folds only."""
    validation_counts: np.ndarray
    """Of `selected_rows`, including the scenes that `precision_thresholds` disables."""
    best_validation_counts: np.ndarray
    """At each scene's most precise threshold, to explain a scene with no rules."""
    is_significant: bool
    calibration_curve: list[CalibrationPoint]


def cross_fit_calibrated(folds: list[Fold], calibrator: ThresholdCalibrator) -> CrossFitResult:
    """Calibrate the precision thresholds on `folds`, and validate them by nested cross-fitting."""
    rule_sets_by_fold = map_in_threads(
        lambda fold: fold.select_rules(COARSE_THRESHOLD_GRID[:, None]), folds
    )
    # (fold_count, threshold_count, scene_count, 2)
    coarse_counts = np.array(
        [
            [fold.count_evaluation_links(rows, fold.data.validation_mask) for rows in rule_sets]
            for fold, rule_sets in zip(folds, rule_sets_by_fold, strict=True)
        ]
    )
    fine_counts, total_counts = interpolate_link_counts(coarse_counts), coarse_counts.sum(axis=0)
    selected_rows = [
        fold.select_rules_in_enabled_scenes(
            THRESHOLD_GRID[calibrator.find_threshold_indices_without_fold(fine_counts, index)]
        )
        for index, fold in enumerate(folds)
    ]
    parameters = calibrator.scene_parameters
    predicted, true_positives = np.moveaxis(total_counts, -1, 0)
    best_indices = np.argmax(true_positives / (predicted + 2 * parameters.sample_weight), axis=0)
    return CrossFitResult(
        precision_thresholds=THRESHOLD_GRID[calibrator.find_threshold_indices(fine_counts)],
        selected_rows=selected_rows,
        validation_counts=_count_validation_links(folds, selected_rows),
        best_validation_counts=total_counts[best_indices, np.arange(len(best_indices))],
        is_significant=calibrator.is_significant(fine_counts.sum(axis=0)),
        calibration_curve=_build_calibration_curve(
            rule_sets_by_fold, total_counts.sum(axis=1), parameters.link_count.sum()
        ),
    )


def cross_fit_uncalibrated(folds: list[Fold]) -> CrossFitResult:
    """Validate each fold's whole candidate pool, as the preset `paper` selects it."""
    selected_rows = [fold.pool.rows for fold in folds]
    counts = _count_validation_links(folds, selected_rows)
    return CrossFitResult(None, selected_rows, counts, counts, True, [])


def _count_validation_links(folds: list[Fold], selected_rows: list[np.ndarray]) -> np.ndarray:
    counts = [
        fold.count_evaluation_links(rows, fold.data.validation_mask)
        for fold, rows in zip(folds, selected_rows, strict=True)
    ]
    return np.sum(counts, axis=0)


def _build_calibration_curve(
    rule_sets_by_fold: list[list[np.ndarray]], link_counts: np.ndarray, actual_count: float
) -> list[CalibrationPoint]:
    """Return a point for each row of the (threshold_count, 2) `link_counts` that has links."""
    rule_counts = np.mean([list(map(len, rule_sets)) for rule_sets in rule_sets_by_fold], axis=0)
    return [
        CalibrationPoint(
            precision_threshold=threshold,
            precision=true_positives / predicted,
            coverage=true_positives / actual_count,
            rules=rule_count,
        )
        for threshold, (predicted, true_positives), rule_count in zip(
            COARSE_THRESHOLD_GRID, link_counts, rule_counts, strict=True
        )
        if predicted
    ]
