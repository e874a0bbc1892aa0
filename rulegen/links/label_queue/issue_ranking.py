"""Ranks the links that out-of-fold evidence contradicts, and those that it expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from rulegen.links.label_queue.out_of_fold import SceneModel
from rulegen.rules.pair import Pair

MAX_ISSUE_COUNT = 50_000
_PRIOR_ERROR_RATE = 0.03
"""The assumed fraction of links that are wrong, and also that are missing. Only the ratio of the
two affects the order."""
_MAX_PRIOR_WRONG_FRACTION = 0.25
"""Of one scene's links. Otherwise every link of a small scene would be an issue."""
_MIN_EXPECTED_LINK_COUNT = 0.3
"""In all products. The catalogue cannot show a lower rate, whatever the model extrapolates."""
_MIN_ERROR_ODDS = 0.01
_CHUNK_CELL_COUNT = 4_000_000
_PSEUDO_COUNT = 1
# In log-odds: a value is easier to check than a word of a description, or "has this property".
_PROSE_PENALTY = 0.5
_PRESENCE_PENALTY = 3.0


@dataclass(frozen=True)
class LabelMatrices:
    """Labelled products. The sparse matrices are boolean, with a row for each product."""

    pair_matrix: csr_array
    links: csr_array
    unknown: csr_array
    """The cells of `links` that are no evidence, because a rule predicted them."""
    settled: csr_array
    """The cells of `links` that cannot be issues. They include `unknown`."""
    folds: np.ndarray


def rank_label_issues(labels: LabelMatrices) -> pd.DataFrame:
    """Return at most `MAX_ISSUE_COUNT` cells of `labels.links`, the most likely error first.

    The columns are `row`, `scene` (a column index), `is_linked`, `probability` (of the link, out of
    fold) and `error_log_odds`. By Bayes' rule, the odds of an error are the prior rate of that
    kind of error times the model's odds against the label.
    """
    wrong_log_rates = np.log(_compute_prior_wrong_rates(labels.links), dtype=np.float32)
    chunk_size = max(_CHUNK_CELL_COUNT // max(labels.links.shape[1], 1), 1)
    issues = _build_issue_frame(*np.zeros((2, 0), int), np.zeros(0, bool), *np.zeros((2, 0)))
    min_log_odds = np.log(_MIN_ERROR_ODDS)
    min_logit = np.log(_MIN_EXPECTED_LINK_COUNT / (len(labels.folds) + 1))
    folds = np.unique(labels.folds)
    for fold in folds if len(folds) > 1 and labels.links.nnz else ():
        train_rows = np.flatnonzero(labels.folds != fold)
        model = SceneModel(labels.pair_matrix, labels.links, labels.unknown, train_rows)
        fold_rows = np.flatnonzero(labels.folds == fold)
        for rows in np.split(fold_rows, range(chunk_size, len(fold_rows), chunk_size)):
            logits = model.predict_logits(labels.pair_matrix[rows])
            is_linked = labels.links[rows].toarray()
            log_odds = logits + float(np.log(_PRIOR_ERROR_RATE))
            cells = is_linked.nonzero()
            log_odds[cells] = wrong_log_rates[cells[1]] - np.logaddexp(logits[cells], min_logit)
            log_odds[labels.settled[rows].nonzero()] = -np.inf
            cells = np.nonzero(log_odds > min_log_odds)
            chunk_issues = _build_issue_frame(
                rows[cells[0]], cells[1], is_linked[cells], expit(logits[cells]), log_odds[cells]
            )
            issues = pd.concat([issues, chunk_issues], ignore_index=True)
            issues = issues.sort_values("error_log_odds", ascending=False, kind="stable")
            issues = issues.head(MAX_ISSUE_COUNT)
            if len(issues) == MAX_ISSUE_COUNT:
                min_log_odds = issues["error_log_odds"].iloc[-1]
    return issues.reset_index(drop=True)


def find_evidence(
    labels: LabelMatrices, issues: pd.DataFrame, pairs: Sequence[Pair]
) -> pd.DataFrame:
    """Return, for each of `issues`, the product's pair that speaks most against its label.

    The columns are `pair` (a column index, or -1 if no other product shares a pair), and
    `product_count` and `link_count`: the other products with that pair, and those of them with the
    scene. `pairs` are the columns of `labels.pair_matrix`.
    """
    features = labels.pair_matrix.astype(np.int32)
    pair_counts, penalties = features.sum(axis=0), np.array(list(map(_get_penalty, pairs)))
    link_counts, unknown_counts = (
        (cells.T.tocsr() @ features).tocsr() for cells in (labels.links, labels.unknown)
    )
    evidence = np.zeros((len(issues), 3), np.int64)
    evidence[:, 0] = -1
    for scene, indices in issues.groupby("scene").indices.items():
        scene_issues = issues.iloc[indices]
        owners, columns = features[scene_issues["row"].to_numpy()].nonzero()
        is_linked = scene_issues["is_linked"].to_numpy()[owners]
        totals = (pair_counts - unknown_counts[[scene]].toarray()[0])[columns] - 1
        hits = link_counts[[scene]].toarray()[0][columns] - is_linked
        # The smoothed log-odds against the label, less one standard error.
        supporting = np.where(is_linked, totals - hits, hits) + _PSEUDO_COUNT
        opposing = totals + 2 * _PSEUDO_COUNT - supporting
        scores = np.log(supporting / opposing) - np.sqrt(1 / supporting + 1 / opposing)
        scores -= penalties[columns]
        order = np.lexsort((-scores, owners))
        order = order[totals[order] > 0]
        best = order[np.diff(owners[order], prepend=-1) > 0]
        evidence[indices[owners[best]]] = np.column_stack([columns[best], totals[best], hits[best]])
    return pd.DataFrame(evidence, issues.index, ["pair", "product_count", "link_count"])


def _get_penalty(pair: Pair) -> float:
    if pair.kind == "has":
        return _PRESENCE_PENALTY
    return _PROSE_PENALTY if pair.kind == "word" and pair.property else 0


def _compute_prior_wrong_rates(links: csr_array) -> np.ndarray:
    """Return, by scene, the prior probability that a product outside it is linked to it.

    Half of the wrong links are assumed to fall on all scenes equally, and half by their sizes.
    """
    product_count, link_counts = links.shape[0], links.sum(axis=0) + 0.5
    outside_counts = product_count + 1 - link_counts
    rates = sum(
        _PRIOR_ERROR_RATE / 2 * link_counts.sum() * weights / (weights @ outside_counts)
        for weights in (link_counts, np.ones_like(link_counts))
    )
    return np.minimum(rates, _MAX_PRIOR_WRONG_FRACTION * link_counts / outside_counts)


def _build_issue_frame(*columns: np.ndarray) -> pd.DataFrame:
    names = ("row", "scene", "is_linked", "probability", "error_log_odds")
    return pd.DataFrame(dict(zip(names, columns, strict=True)))
