"""Plants wrong and missing links, and compares the ranking of label issues with Cleanlab's."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from baselines.catalogues import PreparedCatalogue
from baselines.page import format_number, format_table
from rulegen.catalogue.sample import FOLD_COUNT, Sample
from rulegen.console import print_status
from rulegen.links.label_queue.issue_ranking import LabelMatrices, rank_label_issues

type Planting = Literal["uniform", "by-size"]
"""Whether a wrong link goes to any scene equally, or to a scene in proportion to its links."""

ERROR_FRACTION = 0.03
MAX_PRODUCT_COUNT = 10_000
"""The peer trains one model for each scene, fold and setting, so larger catalogues are sampled."""
C_VALUES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
CLEANLAB_METHODS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def plant_errors(links: np.ndarray, planting: Planting, seed: int) -> np.ndarray:
    """Return the dense `links` with `ERROR_FRACTION` of them removed, and as many added."""
    rng, error_count = np.random.default_rng(seed), round(ERROR_FRACTION * links.sum())
    noisy_links, empty_cells = links.copy(), np.flatnonzero(~links)
    scene_weights = links.sum(axis=0) if planting == "by-size" else np.ones(links.shape[1])
    weights = scene_weights[empty_cells % links.shape[1]]
    noisy_links.flat[rng.choice(np.flatnonzero(links), error_count, replace=False)] = False
    noisy_links.flat[rng.choice(empty_cells, error_count, False, weights / weights.sum())] = True
    return noisy_links


def score_rulegen(sample: Sample, noisy_links: np.ndarray) -> float:
    """Return the average precision of the label issues. Cells that are not listed tie for last."""
    no_cells = csr_array(noisy_links.shape, dtype=bool)
    issues = rank_label_issues(
        LabelMatrices(sample.pair_matrix, csr_array(noisy_links), no_cells, no_cells, sample.fold)
    )
    scores = np.zeros(noisy_links.shape)
    scores[issues["row"], issues["scene"]] = np.arange(len(issues), 0, -1)
    return _compute_average_precision(sample, noisy_links, scores)


def score_cleanlab(sample: Sample, noisy_links: np.ndarray, c: float) -> float:
    """Return the best average precision of Cleanlab's scores, for the regularisation `c`."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

    probabilities = _predict_out_of_fold(sample, noisy_links, c)
    labels = [np.flatnonzero(row).tolist() for row in noisy_links]
    precisions = []
    for method, is_adjusted in product(CLEANLAB_METHODS, (False, True)):
        if not (is_adjusted and method == "confidence_weighted_entropy"):  # It is not supported.
            qualities = get_label_quality_scores_per_class(
                labels, probabilities, method=method, adjust_pred_probs=is_adjusted
            )
            precisions.append(_compute_average_precision(sample, noisy_links, -qualities))
    return max(precisions)


def measure_label_issues(
    catalogues: Sequence[PreparedCatalogue], seeds: Sequence[int], planting: Planting
) -> str:
    """Return a table of both methods' mean average precision on each of `catalogues`."""
    rows = []
    for catalogue in catalogues:
        sample = catalogue.sample
        stride = -(-len(sample.group) // MAX_PRODUCT_COUNT)
        sample = sample.select_rows(sample.group // FOLD_COUNT % stride == 0)
        plantings = [plant_errors(sample.links.toarray(), planting, seed) for seed in seeds]
        c, first_score = _tune_cleanlab(sample, plantings[0])
        peer_scores = [first_score, *(score_cleanlab(sample, links, c) for links in plantings[1:])]
        scores = [score_rulegen(sample, links) for links in plantings]
        means = [format_number(np.mean(values)) for values in (scores, peer_scores)]
        win_count = np.greater(scores, peer_scores).sum()
        rows.append([catalogue.directory.name, *means, f"{c:g}", f"{win_count} of {len(seeds)}"])
        print_status(" ".join(rows[-1]))
    return format_table(["Catalogue", "rulegen", "Cleanlab", "Its best C", "Seeds won"], rows)


def _tune_cleanlab(sample: Sample, noisy_links: np.ndarray) -> tuple[float, float]:
    """Return the best of `C_VALUES` by hill climbing on the planted errors, and its score."""
    get_score = cache(lambda index: score_cleanlab(sample, noisy_links, C_VALUES[index]))
    best = len(C_VALUES) // 2
    for step in (-1, 1):
        while 0 <= best + step < len(C_VALUES) and get_score(best + step) > get_score(best):
            best += step
    return C_VALUES[best], get_score(best)


def _predict_out_of_fold(sample: Sample, links: np.ndarray, c: float) -> np.ndarray:
    features, probabilities = sample.pair_matrix.astype(np.float32), np.zeros(links.shape)
    model = LogisticRegression(alpha=1 / c, solver="newton-cg", tol=1e-3)
    for fold in np.unique(sample.fold):
        is_train = sample.fold != fold
        train_features, test_features = features[is_train], features[~is_train]
        for scene, labels in enumerate(links[is_train].T):
            if labels.all() or not labels.any():
                probabilities[~is_train, scene] = labels.mean()
                continue
            model.fit(train_features, labels)
            probabilities[~is_train, scene] = model.predict_proba(test_features)[:, 1]
    return probabilities


def _compute_average_precision(
    sample: Sample, noisy_links: np.ndarray, scores: np.ndarray
) -> float:
    return average_precision_score((noisy_links != sample.links.toarray()).ravel(), scores.ravel())
