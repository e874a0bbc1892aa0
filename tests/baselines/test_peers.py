"""The adapters of the other rule learners, and their calibration."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from baselines.methods import load_method
from baselines.peers import boomer, mlrl, spark
from baselines.peers.decision_list import ListRule, build_models
from baselines.peers.exhaustive import mine_with_fpgrowth, mine_with_pyfim
from baselines.task import Task
from baselines.thresholds import ScoredLinks, find_best_threshold
from rulegen.benchmark.budget import ResourceBudget
from rulegen.benchmark.itemsets import mine_with_apriori
from rulegen.config import Settings

# Pair 2 implies scene 1 in `noisy_sample`, and pair 8 implies nothing.
TEST_PAIR_MATRIX = csr_array(np.eye(9, dtype=bool)[[2, 8]])
EXPECTED_LINKS = [[False, True], [False, False]]


def build_task(sample, directory, seconds):
    budget = ResourceBudget(seconds=seconds)
    return Task(sample, TEST_PAIR_MATRIX, Settings(), budget, directory, directory)


def learn_with_one_spark_step(task):
    """For a child process. The first step already has all 9 pairs."""
    spark.PAIR_COUNTS = spark.PAIR_COUNTS[:1]
    return spark.learn_with_spark(task)


def list_links(prediction):
    return (prediction.scores >= prediction.threshold).tolist()


@pytest.mark.parametrize(
    ("miner", "library"), [(mine_with_fpgrowth, "mlxtend"), (mine_with_pyfim, "fim")]
)
@pytest.mark.parametrize("length", [1, 3])
def test_miners_find_the_same_bodies_as_apriori(noisy_sample, miner, library, length):
    pytest.importorskip(library)

    def collect_bodies(miner):
        rows = np.vstack(list(miner(noisy_sample, np.array([5, 20]), length)))
        return {(scene, frozenset(body)) for scene, *body in rows.tolist()}

    assert collect_bodies(miner) == collect_bodies(mine_with_apriori)


# The miners finish long before their budget, whose limit is only for a slow start-up.
@pytest.mark.parametrize(
    ("peer", "seconds"), [("logistic", 2), ("ripper", 2), ("apriori", 60), ("fpgrowth", 60)]
)
def test_calibrated_peer_learns_the_planted_rules(noisy_sample, tmp_path, peer, seconds):
    if peer == "ripper":
        pytest.importorskip("wittgenstein")
    prediction = load_method(peer)(build_task(noisy_sample, tmp_path, seconds))
    assert list_links(prediction) == EXPECTED_LINKS


def test_spark_peer_learns_the_planted_rules(noisy_sample, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    # A process has one Spark session, and the other tests use the embedded engine.
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        future = pool.submit(learn_with_one_spark_step, build_task(noisy_sample, tmp_path, 120))
        assert list_links(future.result()) == EXPECTED_LINKS


def test_mlrl_peers_rank_linked_products_first(noisy_sample, tmp_path):
    # One test for both peers, so that parallel workers do not install the environment at once.
    mlrl.ensure_environment()
    pair_matrix = noisy_sample.pair_matrix
    task = replace(build_task(noisy_sample, tmp_path, seconds=3), test_pair_matrix=pair_matrix)
    for peer in ("seco", "boomer"):
        # The threshold depends on how many folds fit in the budget, so the ranking is checked.
        scores = load_method(peer)(task).scores[:, 1]
        assert roc_auc_score(noisy_sample.links.toarray()[:, 1], scores) > 0.7, peer


def test_boosted_rules_add_their_weights():
    rules = [
        mlrl.MlrlRule(0, [], [], -1.0),
        mlrl.MlrlRule(0, [2], [], 3.0),
        mlrl.MlrlRule(0, [], [2, 5], -0.5),
    ]
    model = boomer.build_model(rules, scene_count=1)
    assert logit(model.predict_scores(TEST_PAIR_MATRIX)[:, 0]) == pytest.approx([2.0, -1.5])
    assert model.rule_sizes.compute_totals(0.99) == (2, 3, 3)


def test_decision_list_is_evaluated_in_order(noisy_sample):
    rules = [
        ListRule(1, [5], [], is_positive=False),
        ListRule(1, [2], [6]),
        ListRule(0, [7], [], is_positive=False),
    ]
    model = build_models(rules, noisy_sample)[0]
    products = np.zeros((3, 9), bool)
    products[:, 2] = products[1, 5] = products[2, 6] = True
    assert (model.predict_scores(csr_array(products))[:, 1] > 0.7).tolist() == [True, False, False]
    # The last rule excludes a scene that no rule predicts, so it is not counted.
    assert model.rule_sizes.compute_totals(0.7) == (2, 3, 3)


def test_threshold_is_the_lowest_that_reaches_the_target_without_splitting_ties():
    scores, labels = np.array([0.9, 0.8, 0.7, 0.7, 0.5, 0.5]), np.array([0, 1, 1, 1, 1, 0], bool)
    links = ScoredLinks(scores, np.ones(6), labels)
    assert find_best_threshold(links, 0.75) == (0.7, 3)
    assert find_best_threshold(links, 0.8) == (np.inf, 0)
