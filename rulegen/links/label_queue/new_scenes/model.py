"""Scores every product of the pool for one scene, from a few answers and from keywords."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from scipy.optimize import minimize
from scipy.special import expit

from rulegen.links.label_queue.new_scenes.pool import ProductPool
from rulegen.text.normalisation import normalise_text, tokenise_title
from rulegen.text.plurals import singularise_word

# The prior standard deviations of the weights
PAIR_DEVIATION = 2.8
TOPIC_DEVIATION = 1.4
SEED_DEVIATION = 1.0
_INTERCEPT_DEVIATION = 5.0
BACKGROUND_COUNT = 500
BACKGROUND_WEIGHT = 10.0
"""The total weight, in answers, of the random products that count as weak negatives."""
KEYWORD_WEIGHT = 1.0
"""The prior log-odds ratio of a product that has every word of a keyword."""
RULE_WEIGHT = 3.0
"""The same for a product that matches a hand-written rule."""
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")


def find_keyword_columns(pool: ProductPool, keyword: str) -> list[np.ndarray]:
    """Return, for each word of `keyword` that the pool has, the pairs whose value contains it."""
    words = [word for word, _ in tokenise_title(keyword)] or [normalise_text(keyword)]
    column_lists = []
    for word in dict.fromkeys(filter(None, words)):
        if _UNSPACED_SCRIPT.search(word):
            is_match = pc.match_substring(pool.pair_values, word)
        else:
            forms = "|".join(re.escape(form) for form in (word, singularise_word(word)))
            pattern = rf"(^|[^\pL\pN])({forms})(e?s)?($|[^\pL\pN])"
            is_match = pc.match_substring_regex(pool.pair_values, pattern)
        if len(columns := np.flatnonzero(is_match.to_numpy(zero_copy_only=False))):
            column_lists.append(columns)
    return column_lists


def score_keyword(pool: ProductPool, keyword: str) -> np.ndarray:
    """Return the fraction of the words of `keyword` that each product has, weighted by IDF."""
    scores, total_weight = np.zeros(pool.products.num_rows), 0.0
    for columns in find_keyword_columns(pool, keyword):
        has_word = pool.pair_postings[:, columns].sum(axis=1) > 0
        weight = np.log((len(has_word) + 2) / (has_word.sum() + 1))
        scores += weight * has_word
        total_weight += weight
    return scores / (total_weight or 1)


class SceneClassifier:
    """Logistic regression on pairs, topics and seeds, with a Gaussian prior on its weights."""

    def __init__(self, pool: ProductPool, seeds: Sequence[tuple[np.ndarray, float]]) -> None:
        """Each of `seeds` is a score from 0 to 1 for every product, and its prior mean weight."""
        self._sparse_features = pool.pair_features
        self._dense_features = np.column_stack(
            [
                TOPIC_DEVIATION * pool.topic_features,
                *(SEED_DEVIATION * scores for scores, _ in seeds),
                np.full(pool.products.num_rows, _INTERCEPT_DEVIATION),
            ]
        )
        self._offsets = np.zeros(pool.products.num_rows)
        for scores, weight in seeds:
            self._offsets += weight * scores
        sample_rows = pool.shuffled_rows[pool.shuffled_rows < pool.sample_size]
        self._background_rows = sample_rows[:BACKGROUND_COUNT]

    def predict_logits(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Train on the boolean `labels` of `rows`, and return the log-odds of every product."""
        train_rows = np.concatenate([rows, np.setdiff1d(self._background_rows, rows)])
        targets = np.pad(labels, (0, len(train_rows) - len(rows)))
        weights = np.full(len(train_rows), BACKGROUND_WEIGHT / len(self._background_rows))
        weights = np.where(np.arange(len(train_rows)) < len(rows), 1, weights)
        sparse, dense = self._sparse_features[train_rows], self._dense_features[train_rows]
        columns = np.unique(sparse.indices)
        sparse = PAIR_DEVIATION * sparse[:, columns].astype(np.float64)
        transposed, offsets = sparse.T, self._offsets[train_rows]

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            sparse_weights, dense_weights = np.split(parameters, [len(columns)])
            logits = sparse @ sparse_weights + dense @ dense_weights + offsets
            errors = weights * (expit(logits) - targets)
            loss = weights @ (np.logaddexp(0, logits) - targets * logits)
            gradient = np.concatenate([transposed @ errors, errors @ dense])
            return loss + parameters @ parameters / 2, gradient + parameters

        start = np.zeros(len(columns) + dense.shape[1])
        parameters = minimize(compute_loss, start, jac=True, method="L-BFGS-B", tol=1e-5).x
        pair_weights = np.zeros(self._sparse_features.shape[1], np.float32)
        pair_weights[columns] = PAIR_DEVIATION * parameters[: len(columns)]
        dense_logits = self._dense_features @ parameters[len(columns) :]
        return self._sparse_features @ pair_weights + dense_logits + self._offsets
