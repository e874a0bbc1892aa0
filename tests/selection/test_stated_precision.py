"""The stated precision is held out from every decision, and its interval holds."""

import numpy as np
import pytest

from rulegen.catalogue.sample import FOLD_COUNT
from rulegen.config import Settings
from rulegen.mining.classifier import train_classifier
from rulegen.mining.trainer import RuleTrainer
from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import RuleEncoder
from rulegen.selection.estimates import estimate_batch_precision, estimate_learning_curve_variance
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.selector import RuleSelector
from tests.toy_shop import ToyShop, rule


def select_from(shop, rules, settings):
    sample = shop.sample()
    rows = [RuleEncoder(sample)(rules)] * (FOLD_COUNT + 1)
    proposals = RuleProposals(rows, np.full(len(rows), 0.6), False, "")
    counts = {proposed: shop.counts(proposed) for proposed in rules}
    return RuleSelector(sample, proposals, counts, RuleHistory(), settings).select_rules()


def test_selection_bias_of_marginal_scenes_does_not_raise_the_stated_precision():
    """Every marginal rule has a confidence of 0.65, and passes the floor only by chance."""
    marginal = {rule(f"scene {brand}", brand=brand): 0.65 for brand in range(40)}
    planted = marginal | {rule("office", kind=0): 1.0}
    test_shop = ToyShop.draw(50_000, 99, brand=40, kind=4).plant(planted, noise=0, seed=99)
    errors = []
    for seed in range(20):
        shop = ToyShop.draw(1200, seed, brand=40, kind=4).plant(planted, noise=0, seed=seed)
        selection = select_from(shop, list(planted), Settings())
        measured = test_shop.precision([candidate.rule for candidate in selection.candidates])
        errors.append(selection.precision.value - measured)

    assert np.mean(errors) < 0.005
    assert np.mean(errors) > -0.02


def test_a_validation_set_does_not_affect_the_threshold_of_its_fold():
    office = rule("office", kind=0)
    shop = ToyShop.draw(3000, kind=3, fit=4).plant({office: 0.85})

    def update_thresholds_once():
        sample, settings = shop.sample(), Settings()
        folds = build_folds(sample, settings, RuleHistory(), keep_candidates=False)
        trainer = RuleTrainer(sample, folds, train_classifier(sample, settings)[0], settings)
        for search in trainer.fold_searches:
            search.pool.add_rows(RuleEncoder(sample)([office]))
            search.select_rules(0.6)
        trainer._update_precision_thresholds()
        return trainer.precision_thresholds

    before = update_thresholds_once()
    half_of_fold_zero = np.arange(len(shop)) % (2 * FOLD_COUNT) == 0
    shop.links["office"] &= ~half_of_fold_zero
    shop.links["other 0"] |= half_of_fold_zero
    after = update_thresholds_once()

    assert after[0] == before[0]
    assert (after[1:] > before[1:]).all()


@pytest.mark.parametrize("precision", [0.8, 0.97])
@pytest.mark.parametrize("link_count", [210, 7000])
def test_the_interval_covers_95_percent_of_new_batches(precision, link_count):
    rng, batch_size = np.random.default_rng(0), link_count // 7
    stated = rng.binomial(link_count, precision, 1000) / link_count
    measured = rng.binomial(batch_size, precision, 1000) / batch_size

    intervals = [estimate_batch_precision(value, link_count, 0) for value in stated]

    low, high = np.transpose([(interval.low, interval.high) for interval in intervals])
    assert 0.935 < np.mean((low <= measured) & (measured <= high)) < 0.995


def test_the_interval_allows_for_the_variance_between_rule_sets():
    interval = estimate_batch_precision(0.8, 1_000_000, rule_set_variance=0.01**2)

    assert (interval.low, interval.high) == pytest.approx((0.78, 0.82), abs=0.001)


def test_the_learning_curve_allowance_is_a_tenth_of_the_optimism():
    assert estimate_learning_curve_variance(0.95, 0.8) ** 0.5 == pytest.approx(0.016, abs=0.001)
    assert estimate_learning_curve_variance(0.78, 0.8) == 0
