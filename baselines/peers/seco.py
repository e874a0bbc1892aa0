"""mlrl-seco: a separate-and-conquer learner of one decision list for all scenes."""

from functools import partial
from typing import Any

from baselines.peers import mlrl
from baselines.peers.cross_fitting import Model, cross_fit
from baselines.peers.decision_list import ListRule, build_models
from baselines.task import Prediction, Task
from rulegen.catalogue.sample import Sample

CLASSIFIER = "mlrl.seco:SeCoClassifier"
_UNPRUNED = {"rule_pruning": "none", "instance_sampling": "none"}
CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "m-estimate, unpruned": {"heuristic": "m-estimate", **_UNPRUNED},
    # This one can learn the same rule repeatedly, until its limit on the number of rules.
    "F-measure, unpruned": {"max_rules": 500, **_UNPRUNED},
    "Defaults": {},
}
"""Usually the best is first, because a large catalogue leaves time for only one."""


def learn_with_seco(task: Task) -> Prediction:
    learners = {
        name: partial(_fit_models, task, options) for name, options in CONFIGURATIONS.items()
    }
    return cross_fit(task, learners, mlrl.FIT_FRACTION)


def _fit_models(
    task: Task, overrides: dict[str, Any], sample: Sample, timeout: float
) -> list[Model]:
    limits = f"max_conditions={task.settings.max_body},min_coverage={task.settings.min_hits}"
    options = {
        "rule_induction": f"top-down-greedy{{{limits}}}",
        "random_state": task.settings.seed + 1,
        **mlrl.SINGLE_THREAD_OPTIONS,
    }
    fit = mlrl.fit_classifier(
        CLASSIFIER, sample, options | overrides, timeout, task.temporary_directory
    )
    rules = [
        ListRule(rule.scene, rule.required_pairs, rule.negated_pairs, rule.head_value > 0)
        for rule in fit.rules
    ]
    return build_models(rules, sample)
