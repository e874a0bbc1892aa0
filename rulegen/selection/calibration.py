"""Calibrates each scene's precision threshold on the validation results of the folds.

The precision threshold is the marginal precision that a rule must exceed to be selected. A
`link_counts` array has a last axis of size 2: predicted links, then true positives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from rulegen.catalogue.sample import Scene
from rulegen.config.learning import LearningSettings
from rulegen.selection.fold_data import SceneParameters
from rulegen.selection.thresholds import get_scene_thresholds, has_scene_target_precision

COARSE_THRESHOLD_GRID = np.linspace(0.3, 1, 15)
"""The thresholds at which set cover is solved. No rule passes the last, which disables a scene."""
THRESHOLD_GRID = np.linspace(0.3, 1, 141)
DISABLED_THRESHOLD_INDEX = len(THRESHOLD_GRID) - 1

# A run is tested once. A scene is tested at every threshold, within a run that has passed.
_MIN_RUN_NEGATIVE_LOG_P = 5.5
_MIN_SCENE_NEGATIVE_LOG_P = 2.5
_PRIOR_LINK_COUNT = 4
"""Pseudo-counts at the target precision, so that one miss does not disable a scene."""


@dataclass(frozen=True)
class ThresholdCalibrator:
    scenes: Sequence[Scene]
    scene_parameters: SceneParameters
    settings: LearningSettings

    def find_threshold_indices(
        self,
        fold_link_counts: np.ndarray,
        min_scene_negative_log_p: float = _MIN_SCENE_NEGATIVE_LOG_P,
    ) -> np.ndarray:
        """Return the (scene_count,) indices into `THRESHOLD_GRID` that maximise true positives.

        `fold_link_counts` is (fold_count, threshold_count, scene_count, 2). The scenes without a
        target precision of their own share one threshold and reach the target together. That
        threshold is raised for any scene that is not acceptable at it.
        """
        link_counts = fold_link_counts.sum(axis=0)
        indices = np.full(len(self.scenes), DISABLED_THRESHOLD_INDEX)
        if not self.is_significant(link_counts):
            return indices
        thresholds = [get_scene_thresholds(scene.key, self.settings) for scene in self.scenes]
        targets = np.array([threshold.target_precision for threshold in thresholds])
        is_acceptable = self._get_acceptable_mask(link_counts, targets, min_scene_negative_log_p)
        acceptable_indices = np.where(
            is_acceptable, np.arange(len(THRESHOLD_GRID))[:, None], DISABLED_THRESHOLD_INDEX
        )
        # By threshold and scene, the first acceptable threshold at or above it.
        raised_indices = np.minimum.accumulate(acceptable_indices[::-1])[::-1]
        link_counts = np.take_along_axis(link_counts, raised_indices[..., None], axis=0)
        for group in self._group_scenes_by_target():
            predicted, true_positives = link_counts[:, group].sum(axis=1).T
            # One extra miss is assumed, so that a handful of hits does not reach the target.
            extra_miss = self.scene_parameters.sample_weight[group].min()
            meets_target = true_positives >= targets[group[0]] * (predicted + extra_miss)
            if meets_target.any():
                indices[group] = raised_indices[np.argmax(true_positives * meets_target), group]
        return indices

    def find_threshold_indices_without_fold(
        self, fold_link_counts: np.ndarray, fold_index: int
    ) -> np.ndarray:
        """Return `find_threshold_indices` without the validation results of `fold_index`.

        A scene is disabled here only for missing `min_confidence`, never for having too few links.
        The other folds trained on this fold's products and drop a marginal rule that fails there,
        so a lack of links would leak its result. The counts are scaled to the size of all folds,
        so that the tests of the whole run are as strict as they are for the published rules.
        """
        fold_count = len(fold_link_counts)
        counts = np.delete(fold_link_counts, fold_index, axis=0) * fold_count / (fold_count - 1)
        return self.find_threshold_indices(counts, min_scene_negative_log_p=-np.inf)

    def is_significant(self, link_counts: np.ndarray) -> bool:
        """Return whether the rules beat the base rates, at the middle or the lowest threshold.

        `link_counts` is (threshold_count, scene_count, 2).
        """
        parameters = self.scene_parameters
        for index in (len(THRESHOLD_GRID) // 2, 0):
            predicted, true_positives = (link_counts[index] / parameters.sample_weight[:, None]).T
            negative_log_p = _compute_negative_log_p_values(
                predicted @ parameters.base_rate, predicted.sum(), true_positives.sum()
            )
            if negative_log_p >= _MIN_RUN_NEGATIVE_LOG_P:
                return True
        return False

    def _group_scenes_by_target(self) -> list[np.ndarray]:
        """Return arrays of scene indices: those with the run's target, then each other alone."""
        has_override = np.array(
            [has_scene_target_precision(scene.key, self.settings) for scene in self.scenes]
        )
        groups = [np.flatnonzero(~has_override), *np.flatnonzero(has_override)[:, None]]
        return [group for group in groups if len(group)]

    def _get_acceptable_mask(
        self, link_counts: np.ndarray, targets: np.ndarray, min_negative_log_p: float
    ) -> np.ndarray:
        """Return, by threshold and scene, whether it beats its base rate and `min_confidence`."""
        parameters = self.scene_parameters
        predicted, hits = np.moveaxis(link_counts / parameters.sample_weight[:, None], 2, 0)
        floors = np.minimum(parameters.min_confidence, targets)
        # A shortfall within one standard error is noise, and the final rules train on more data.
        standard_error = np.sqrt(predicted * floors * (1 - floors))
        prior_hits = _PRIOR_LINK_COUNT * targets
        precision = (hits + standard_error + prior_hits) / (predicted + _PRIOR_LINK_COUNT)
        negative_log_p = _compute_negative_log_p_values(
            predicted * parameters.base_rate, predicted, hits
        )
        return (negative_log_p >= min_negative_log_p) & (precision >= floors)


def interpolate_link_counts(coarse_link_counts: np.ndarray) -> np.ndarray:
    """Interpolate axis 1 linearly from `COARSE_THRESHOLD_GRID` to `THRESHOLD_GRID`."""
    basis = np.eye(len(COARSE_THRESHOLD_GRID))
    weights = np.array([np.interp(THRESHOLD_GRID, COARSE_THRESHOLD_GRID, row) for row in basis])
    return np.moveaxis(np.tensordot(weights, coarse_link_counts, axes=(0, 1)), 0, 1)


def _compute_negative_log_p_values(
    expected_hits: np.ndarray, predicted: np.ndarray, hits: np.ndarray
) -> np.ndarray:
    """Return the array form of `gain.compute_negative_log_p_value` (the Chernoff bound)."""
    misses = np.maximum(predicted - hits, 0)
    divergence = rel_entr(hits, expected_hits) + rel_entr(misses, predicted - expected_hits)
    return divergence * (hits > expected_hits)
