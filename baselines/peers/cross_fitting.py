"""Cross-fitting: calibrates a learner that must be fitted again for each held-out fold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from baselines.task import Prediction, RuleSizes, Task
from baselines.thresholds import (
    ScoredLinks,
    collect_scored_links,
    concatenate_scored_links,
    find_best_threshold,
)
from rulegen.benchmark.budget import get_cpu_seconds
from rulegen.benchmark.split import subset_sample
from rulegen.catalogue.sample import FOLD_COUNT, Sample

REFIT_COST = FOLD_COUNT / (FOLD_COUNT - 1)
"""The time of a fit on all folds, relative to a fit that holds one out."""


@dataclass(frozen=True)
class Model:
    predict_scores: Callable[[csr_array], np.ndarray]
    """Maps a (product count, pair count) matrix to (product count, scene count) scores."""
    rule_sizes: RuleSizes | None = None
    note: str = ""


type Learner = Callable[[Sample, float], list[Model]]
"""Fits a sample once, in about the given CPU seconds. Returns a model per scoring function."""


class _FoldFit(NamedTuple):
    models: list[Model]
    validation_links: list[ScoredLinks]
    """For each of `models`, its scores on the held-out fold."""
    cpu_seconds: float


class _Calibration(NamedTuple):
    """Ordered by `true_positives` first."""

    true_positives: float
    threshold: float
    model_index: int


def cross_fit(
    task: Task, learners: Mapping[str, Learner], fit_fraction: float = 0.42
) -> Prediction:
    """Choose among `learners` on one fold, calibrate the best on all folds, and refit it.

    One fit may take `fit_fraction` of the budget, and steps that the budget does not allow are
    skipped. Without time to refit, the model of the first fold makes the prediction.
    """
    sample, target_precision = task.sample, task.settings.target_precision
    deadline = get_cpu_seconds() + task.budget.seconds

    def has_time(fit_count: float, reference: _FoldFit) -> bool:
        return get_cpu_seconds() + fit_count * reference.cpu_seconds < deadline

    def fit_without_fold(fold: int, learner: Learner) -> _FoldFit:
        start_time = get_cpu_seconds()
        timeout = min(fit_fraction * task.budget.seconds, deadline - start_time)
        models = learner(subset_sample(sample, sample.fold != fold), timeout)
        held_out = subset_sample(sample, sample.fold == fold)
        labels = held_out.links.toarray()
        links = [
            collect_scored_links(
                model.predict_scores(held_out.pair_matrix), labels, held_out.weight
            )
            for model in models
        ]
        return _FoldFit(models, links, get_cpu_seconds() - start_time)

    first_fits: dict[str, _FoldFit] = {}
    for name, learner in learners.items():
        if all(has_time(1 + REFIT_COST, fit) for fit in first_fits.values()):
            first_fits[name] = fit_without_fold(0, learner)
    best_name = max(
        first_fits, key=lambda name: _calibrate_fits([first_fits[name]], target_precision)
    )
    best_learner, first_fit = learners[best_name], first_fits[best_name]
    fits = [first_fit]
    while len(fits) < FOLD_COUNT and has_time(1 + REFIT_COST, first_fit):
        fits.append(fit_without_fold(len(fits), best_learner))
    calibration = _calibrate_fits(fits, target_precision)
    if has_time(1, first_fit):
        models = best_learner(sample, REFIT_COST * fit_fraction * task.budget.seconds)
        refit_note = "then refitted on all"
    else:
        models, refit_note = first_fit.models, "with no time to refit"
    model = models[calibration.model_index]
    note = (
        f"{best_name}, best of {len(first_fits)} tried. Threshold {calibration.threshold:.2f} "
        f"from {len(fits)} of {FOLD_COUNT} folds, {refit_note}. {model.note}"
    )
    scores = model.predict_scores(task.test_pair_matrix)
    return Prediction(scores, calibration.threshold, model.rule_sizes, note.strip())


def _calibrate_fits(fits: list[_FoldFit], target_precision: float) -> _Calibration:
    """Return the model and threshold with the most true positives, pooled over `fits`."""
    calibrations = []
    for index, parts in enumerate(zip(*(fit.validation_links for fit in fits), strict=True)):
        choice = find_best_threshold(concatenate_scored_links(parts), target_precision)
        calibrations.append(_Calibration(choice.true_positives, choice.threshold, index))
    return max(calibrations)
