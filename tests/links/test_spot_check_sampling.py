"""The sampling design and the estimator of spot checks, on simulated answers."""

from dataclasses import replace

import numpy as np
import pytest

from rulegen.links.label_queue import sampling


def simulate_nights(rng, is_correct, times, rules, checks_per_night):
    """Return the draws and the answers, with more checks for a rule after each of its errors."""
    draws, answers = [], np.full(len(times), np.nan)
    for night in np.unique(times).tolist():
        rows = np.flatnonzero(np.isnan(answers) & (times <= night))
        factors = np.array(
            [
                sampling.compute_suspicion_factor(answers[(rules == rule) & (answers >= 0)] == 1)
                for rule in range(rules.max() + 1)
            ]
        )
        design = sampling.DrawDesign.create(times[rows], night, night - 1, sampling.ANY_SCENE)
        draw = sampling.draw_links(design, times[rows], factors[rules[rows]], checks_per_night, rng)
        draws.append(replace(draw, rows=rows[draw.rows]))
        answers[draws[-1].rows] = is_correct[draws[-1].rows]
    return draws, answers


def estimate_uniform_draw(link_count, selected_answers):
    times, rng = np.ones(link_count, int), np.random.default_rng(0)
    design = sampling.DrawDesign(1, 1, 1.0)
    draw = sampling.draw_links(design, times, np.ones(link_count), len(selected_answers), rng)
    answers = np.full(link_count, np.nan)
    answers[draw.rows] = selected_answers
    return sampling.estimate_precision(*sampling.compute_weights([draw], times, times), answers)


def test_adaptive_draws_on_several_nights_give_an_unbiased_estimate_and_a_valid_interval():
    rng = np.random.default_rng(0)
    times = np.repeat([1, 2, 3, 4, 5], [300, 50, 50, 50, 50])
    rules = rng.integers(4, size=len(times))
    is_correct = rng.random(len(times)) < np.where((rules == 0) & (times > 1), 0.1, 0.9)
    estimates, weighted_totals, unweighted_means = [], [], []
    for _ in range(500):
        draws, answers = simulate_nights(rng, is_correct, times, rules, 20)
        weights, probabilities = sampling.compute_weights(draws, times, np.zeros_like(times))
        estimates.append(sampling.estimate_precision(weights, probabilities, answers))
        weighted_totals.append(weights @ ~is_correct)
        unweighted_means.append(np.nanmean(answers))
    precision = is_correct.mean()
    assert np.mean(weighted_totals) == pytest.approx((~is_correct).sum(), rel=0.04)
    assert np.mean([item.value for item in estimates]) == pytest.approx(precision, abs=0.007)
    assert np.mean([item.low <= precision <= item.high for item in estimates]) >= 0.95
    assert np.mean(unweighted_means) < precision - 0.1


def test_checking_every_link_gives_the_exact_precision_whatever_the_weights():
    rng = np.random.default_rng(1)
    times, rules = np.repeat([1, 2, 3], [50, 5, 5]), np.arange(60) % 3
    is_correct = rules > 0
    draws, answers = simulate_nights(rng, is_correct, times, rules, 20)
    weights, probabilities = sampling.compute_weights(draws, times, np.zeros_like(times))
    estimate = sampling.estimate_precision(weights, probabilities, answers)
    assert [estimate.low, estimate.value, estimate.high] == pytest.approx([2 / 3] * 3)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([1], (0.025, 1, 1)),
        ([1] * 20, (0.832, 1, 1)),
        ([0] * 20, (0, 0, 0.168)),
        ([1] * 15 + [0] * 5, (0.509, 0.75, 0.913)),
        # Skipped questions count as no for the lower bound, and as yes for the upper one.
        ([np.nan] * 5 + [1] * 15, (0.509, 1, 1)),
        ([np.nan] * 15 + [0] * 5, (0, 0, 0.913)),
    ],
)
def test_a_uniform_draw_has_the_exact_binomial_interval(answers, expected):
    estimate = estimate_uniform_draw(10_000, answers)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx(expected, abs=0.001)


def test_old_correct_links_do_not_hide_recent_errors():
    times = np.arange(105)
    assert sampling.find_failing_window(times, times >= 101, 0.7) is None
    assert sampling.find_failing_window(times, times >= 100, 0.7).sum() == 5


def test_groups_are_estimated_independently():
    rng = np.random.default_rng(0)
    probabilities = rng.choice([0, 0.1, 0.5], 300)
    weights = (rng.random(300) < probabilities) / np.maximum(probabilities, 0.1)
    answers, groups = rng.choice([0, 1, np.nan], 300), rng.integers(30, size=300)
    estimates = sampling.estimate_group_precisions(weights, probabilities, answers, groups)
    assert 0 < estimates.count(None) < 25
    assert estimates == [
        sampling.estimate_precision(weights[mask], probabilities[mask], answers[mask])
        for mask in groups == np.arange(30)[:, None]
    ]
