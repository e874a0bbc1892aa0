"""RIPPER, from the wittgenstein library, which learns one scene at a time."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_selection import chi2
from wittgenstein import RIPPER

from baselines.peers.cross_fitting import Model, cross_fit
from baselines.peers.decision_list import ListRule, build_models
from baselines.task import Prediction, Task
from rulegen.catalogue.sample import Sample
from rulegen.config import Settings

PAIR_COUNTS = (12, 40, 150)
"""RIPPER is too slow for all pairs, so it gets increasing numbers of each scene's best ones."""


def learn_with_ripper(task: Task) -> Prediction:
    learners = {
        f"Best {count} pairs": partial(_fit_models, task.settings, count) for count in PAIR_COUNTS
    }
    return cross_fit(task, learners, fit_fraction=0.95)


def _fit_models(settings: Settings, pair_count: int, sample: Sample, timeout: float) -> list[Model]:
    """Fit the scenes of `sample`, largest first, until `timeout` CPU seconds have passed."""
    labels = sample.links.toarray()
    link_counts = labels.sum(axis=0)
    scenes = [
        scene
        for scene in np.argsort(-link_counts, kind="stable")
        if settings.min_hits <= link_counts[scene] < len(labels)
    ]
    rules_by_scene: list[list[ListRule]] = []
    with _limit_cpu_time(timeout):
        for scene in scenes:
            rules_by_scene.append(_fit_scene(settings, sample, labels[:, scene], scene, pair_count))
    note = f"Finished the largest {len(rules_by_scene)} of {len(scenes)} scenes."
    return build_models([rule for rules in rules_by_scene for rule in rules], sample, note)


def _fit_scene(
    settings: Settings, sample: Sample, labels: np.ndarray, scene: int, pair_count: int
) -> list[ListRule]:
    """Return the rules for `scene`, from the `pair_count` pairs with the highest chi-squared."""
    statistics = np.nan_to_num(chi2(sample.pair_matrix.astype(np.float32), labels)[0])
    pairs = np.argsort(-statistics, kind="stable")[:pair_count]
    frame = pd.DataFrame(sample.pair_matrix[:, pairs].toarray(), columns=pairs.astype(str))
    model = RIPPER(k=1, max_rule_conds=settings.max_body, random_state=settings.seed)
    model.fit(frame, labels, pos_class=True)
    return [
        ListRule(
            scene,
            required_pairs=[int(condition.feature) for condition in rule.conds if condition.val],
            negated_pairs=[int(condition.feature) for condition in rule.conds if not condition.val],
        )
        for rule in model.ruleset_.rules
    ]


class _CpuTimeout(BaseException):
    """Not an `Exception`, so that the library does not catch it."""


@contextmanager
def _limit_cpu_time(timeout: float) -> Iterator[None]:
    """Leave the block, without an error, after `timeout` CPU seconds."""

    def raise_timeout(*_: object) -> None:
        raise _CpuTimeout

    previous_handler = signal.signal(signal.SIGPROF, raise_timeout)
    # The timer repeats, because wittgenstein has bare `except` clauses that can catch the timeout.
    signal.setitimer(signal.ITIMER_PROF, timeout, 0.2)
    try:
        with suppress(_CpuTimeout):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
