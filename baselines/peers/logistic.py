"""One-vs-rest logistic regression: a reference, without rules, for how predictive the pairs are."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from baselines.peers.cross_fitting import Model, cross_fit
from baselines.task import Prediction, Task
from rulegen.catalogue.sample import Sample

C_VALUES = (0.3, 1.0, 3.0, 0.1, 10.0)
"""The inverse regularisation strengths, in the order in which they are tried."""


def learn_with_logistic_regression(task: Task) -> Prediction:
    return cross_fit(task, {f"C = {c}": partial(_fit_models, c) for c in C_VALUES})


def _fit_models(c: float, sample: Sample, _timeout: float) -> list[Model]:
    features, labels = sample.pair_matrix.astype(np.float64), sample.links.toarray()
    coefficients = np.zeros((features.shape[1], labels.shape[1]))
    intercepts = np.where(labels.all(axis=0), np.inf, -np.inf)
    for scene in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)):
        model = LogisticRegression(alpha=1 / c, solver="newton-cg")
        model.fit(features, labels[:, scene], sample.weight / sample.weight.mean())
        coefficients[:, scene], intercepts[scene] = model.coef_[0], model.intercept_[0]

    def predict_scores(pair_matrix: csr_array) -> np.ndarray:
        return expit(pair_matrix @ coefficients + intercepts)

    return [Model(predict_scores)]
