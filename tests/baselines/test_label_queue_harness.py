"""The harnesses of label issues and of new scenes, on a small synthetic catalogue."""

import numpy as np
import pytest

from baselines.catalogues import ensure_prepared
from baselines.label_queue import planted_errors, simulated_reviewer


@pytest.fixture(scope="module")
def catalogue(catalogue_directory, tmp_path_factory):
    return ensure_prepared(catalogue_directory, tmp_path_factory.mktemp("label-queue"))


def test_both_rankings_find_planted_errors(catalogue):
    sample = catalogue.sample
    links = sample.links.toarray()
    noisy_links = planted_errors.plant_errors(links, "uniform", seed=0)
    assert (noisy_links > links).sum() == (noisy_links < links).sum() == round(0.03 * links.sum())
    random_precision = (noisy_links != links).mean()
    assert planted_errors.score_rulegen(sample, noisy_links) > 5 * random_precision
    assert planted_errors.score_cleanlab(sample, noisy_links, c=1) > 5 * random_precision


def test_the_reviewer_gives_only_its_answers(catalogue, monkeypatch):
    monkeypatch.setattr(simulated_reviewer, "MIN_LINK_COUNT", 30)
    monkeypatch.setattr(simulated_reviewer, "MAX_SCENE_FRACTION", 1)
    task = simulated_reviewer.list_tasks(catalogue, seed=0, is_validation=True)[0]
    assert not np.isin(task.test_products["id"].to_pylist(), task.pool.product_ids).any()
    learner = simulated_reviewer.simulate_review(task, simulated_reviewer.Method(5), 0, 50)
    assert not learner.linked_mask.any()
    assert len(learner.scene.answers) + len(learner.scene.random_answers) == 55
    assert task.score_rules(learner.learned_rules).f1 > 0.3
