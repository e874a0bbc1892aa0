"""The Apriori baseline and its calibration, compared with brute-force enumeration."""

from itertools import combinations

import numpy as np
import pytest

from rulegen.benchmark.calibration import (
    SCORE_BIN_COUNT,
    SHRINKAGES,
    FoldCounter,
    calibrate_score_threshold,
    filter_minimal_rules,
)
from rulegen.benchmark.itemsets import mine_with_apriori
from rulegen.benchmark.scoring import compute_max_scores
from rulegen.benchmark.split import is_held_out, subset_sample
from rulegen.benchmark.support_schedule import run_support_schedule
from rulegen.catalogue.sample import FOLD_COUNT
from rulegen.config import Settings

SETTINGS = Settings(max_body=3)
SUPPORT_FACTOR_BY_LENGTH = {1: 1, 2: 1, 3: 1}


def enumerate_rules(sample):
    """Return all_rules rule that passes the thresholds, with its matches and hits."""
    pair_matrix, links, rules = sample.pair_matrix.toarray(), sample.links.toarray(), {}
    for length in SUPPORT_FACTOR_BY_LENGTH:
        for body in combinations(range(pair_matrix.shape[1]), length):
            matched = pair_matrix[:, body].all(axis=1)
            for scene, hits in enumerate(links[matched].sum(axis=0)):
                if hits >= 5 and hits / matched.sum() >= 0.7:
                    rules[scene, frozenset(body)] = matched.sum(), hits
    return rules


def predict_links(rules, sample):
    predicted = np.zeros(sample.links.shape, bool)
    for scene, body in rules:
        predicted[:, scene] |= sample.pair_matrix.toarray()[:, list(body)].all(axis=1)
    return predicted


def decode_rows(rows):
    return {(scene, frozenset(body) - {-1}) for scene, *body in rows.tolist()}


@pytest.fixture(scope="module")
def mined(noisy_sample):
    counter = FoldCounter(noisy_sample, SETTINGS)
    mined_rows = (
        rows
        for length in SUPPORT_FACTOR_BY_LENGTH
        for rows in mine_with_apriori(noisy_sample, counter.min_hits, length)
    )
    rows = np.vstack(list(map(counter.filter_confident_in_any_fold, mined_rows)))
    return counter, rows[np.argsort(rows[:, 0], kind="stable")]


def test_apriori_returns_exactly_the_minimal_rules(noisy_sample, mined):
    all_rules = enumerate_rules(noisy_sample)
    minimal_rules = {
        (scene, body)
        for scene, body in all_rules
        if not any(
            other_scene == scene and other_body < body for other_scene, other_body in all_rules
        )
    }
    assert len(all_rules) > len(minimal_rules) > 2
    assert decode_rows(mined[0].filter_by_thresholds(mined[1])[0]) == set(all_rules)
    assert decode_rows(filter_minimal_rules(*mined)) == minimal_rules


@pytest.mark.parametrize(
    ("shrinkage_index", "max_length", "score_bin"), [(0, 3, 0), (2, 2, 160), (3, 3, 150)]
)
def test_recounting_equals_mining_again_without_each_fold(
    noisy_sample, mined, shrinkage_index, max_length, score_bin
):
    expected = np.zeros(2, int)
    for fold in range(FOLD_COUNT):
        validation_mask = noisy_sample.fold == fold
        rules = [
            rule
            for rule, (matches, hits) in enumerate_rules(
                subset_sample(noisy_sample, ~validation_mask)
            ).items()
            if len(rule[1]) <= max_length
            and SCORE_BIN_COUNT * hits // (matches + SHRINKAGES[shrinkage_index]) >= score_bin
        ]
        predicted = predict_links(rules, noisy_sample)[validation_mask]
        expected += (
            predicted.sum(),
            (predicted & noisy_sample.links.toarray()[validation_mask]).sum(),
        )
    assert expected.all()
    counter, rows = mined
    assert (
        counter.count_validation_links(rows, SUPPORT_FACTOR_BY_LENGTH)[
            shrinkage_index, max_length - 1, score_bin
        ].tolist()
        == expected.tolist()
    )


def test_calibration_keeps_rules_only_for_a_reachable_target(noisy_sample, mined):
    calibrated = calibrate_score_threshold(*mined, SUPPORT_FACTOR_BY_LENGTH, target_precision=0.8)
    ranked = calibrated.ranked_rules
    predicted = (
        compute_max_scores(noisy_sample.pair_matrix, ranked.rows, ranked.scores, 2)
        >= calibrated.score_threshold
    )
    assert (
        predicted
        == predict_links(decode_rows(ranked.select_rows(calibrated.score_threshold)), noisy_sample)
    ).all()
    assert noisy_sample.links.toarray()[predicted].mean() >= 0.8

    unreachable = calibrate_score_threshold(*mined, SUPPORT_FACTOR_BY_LENGTH, target_precision=1.01)
    assert len(unreachable.ranked_rules.select_rows(unreachable.score_threshold)) == 0
    assert "no cut reached" in unreachable.describe_threshold()


@pytest.mark.parametrize(("seconds", "expected_factors"), [(1e9, {5: 1}), (60, {2: 1, 3: 4})])
def test_the_schedule_lowers_support_within_the_time_budget(seconds, expected_factors):
    step_seconds, factors = [], {}

    def run_step(length, factor):
        step_seconds.append(0.002 * (40 / factor) ** length)
        factors[length] = factor

    run_support_schedule(run_step, 5, lambda: seconds - sum(step_seconds))
    assert sum(step_seconds) <= seconds
    assert all(factors[length] <= factor for length, factor in expected_factors.items())


def test_a_quarter_of_every_fold_is_held_out():
    groups = np.arange(-200, 200)
    assert np.bincount(groups[is_held_out(groups)] % FOLD_COUNT).tolist() == [20] * FOLD_COUNT
