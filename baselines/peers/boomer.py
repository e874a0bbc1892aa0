"""mlrl-boomer: gradient boosted rules, whose weights add up to the log-odds of a link."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from baselines.peers import mlrl
from baselines.peers.cross_fitting import Model, cross_fit
from baselines.peers.decision_list import count_conditions, match_rules
from baselines.task import Prediction, RuleSizes, Task
from rulegen.catalogue.sample import Sample

CLASSIFIER = "mlrl.boosting:BoomerClassifier"
OPTIONS = {"max_rules": 1000, "head_type": "single", "feature_sampling": "none"}
"""The library's default feature sampling rarely draws a useful one of the sparse pairs."""
SHRINKAGES = (1.0, 0.3)
"""The default is 0.3. Larger steps come first, since the budget often allows few rules."""


def learn_with_boomer(task: Task) -> Prediction:
    learners = {
        f"Shrinkage {shrinkage:g}": partial(_fit_models, task, shrinkage)
        for shrinkage in SHRINKAGES
    }
    return cross_fit(task, learners, mlrl.FIT_FRACTION)


def build_model(rules: Sequence[mlrl.MlrlRule], scene_count: int) -> Model:
    """Return the model that scores a link with the probability that the weighted `rules` give."""

    def predict_scores(pair_matrix: csr_array) -> np.ndarray:
        log_odds = np.zeros((scene_count, pair_matrix.shape[0]))
        for rule, matched in zip(rules, match_rules(rules, pair_matrix), strict=True):
            log_odds[rule.scene, matched] += rule.head_value
        return expit(log_odds.T)

    # The intercepts have no conditions. Every other rule is needed at any threshold.
    condition_counts = count_conditions(rules)
    condition_counts = condition_counts[condition_counts > 0]
    scores = np.full(len(condition_counts), np.inf)
    return Model(predict_scores, RuleSizes(condition_counts, condition_counts, scores))


def _fit_models(task: Task, shrinkage: float, sample: Sample, timeout: float) -> list[Model]:
    options = {
        "shrinkage": shrinkage,
        "rule_induction": f"top-down-greedy{{max_conditions={task.settings.max_body}}}",
        **OPTIONS,
        **mlrl.SINGLE_THREAD_OPTIONS,
    }
    fit = mlrl.fit_classifier(CLASSIFIER, sample, options, timeout, task.temporary_directory)
    return [build_model(fit.rules, len(sample.scenes))]
