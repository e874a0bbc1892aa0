"""Value sets, thresholds and exceptions, through the whole learner and across runs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack

from rulegen.config import Settings
from rulegen.mining.learner import learn_rules
from rulegen.mining.scene_rules import learn_scene_rules
from rulegen.rules.condition import Negation
from rulegen.rules.history import RuleHistory
from rulegen.rules.pair import Pair
from tests.toy_shop import QUICK, ToyShop, at_least, learn, pair, rule

VALUE_SET = rule("winter", fabric=(0, 1, 2), fit=0)
EXCEPTION = rule("office", Negation(pair("fabric", 5)), kind=0)
THRESHOLD = rule("summer", at_least(2, "note", range(6)))
PLANTED_RULES = {VALUE_SET, EXCEPTION, THRESHOLD}


@pytest.fixture(scope="module")
def shop():
    shop = ToyShop.draw(3000, kind=8, fabric=6, fit=3)
    shop.values["note"] = np.random.default_rng(1).integers(40, size=(len(shop), 6))
    return shop.plant(dict.fromkeys(PLANTED_RULES, 0.95))


def test_learn_rules_returns_the_planted_rules_with_exact_counts(shop):
    result = learn_rules(shop.sample(), Settings(miner=QUICK))

    assert {measured.rule: measured.counts for measured in result.candidates} == {
        planted: shop.counts(planted) for planted in PLANTED_RULES
    }


def test_the_conjunctive_language_has_plain_pairs_only(shop):
    rules = learn(shop, rule_language="conjunctive").rules

    assert {rule("winter", fabric=value, fit=0) for value in range(3)} <= rules
    assert all(isinstance(condition, Pair) for learned in rules for condition in learned.body)
    assert Settings(preset="paper").rule_language == "conjunctive"


def test_a_warm_start_keeps_candidates_and_counts_approved_rules_of_every_kind(shop):
    wide_rule = rule("summer", at_least(4, "note", range(40)), kind=1, fit=(0, 1))
    history = RuleHistory(
        candidates=[VALUE_SET, THRESHOLD], approved=[EXCEPTION], written=[wide_rule]
    )

    result = learn(shop, history, after=learn(shop))

    assert result.rules == {VALUE_SET, THRESHOLD}
    assert all(measured.expected_confidence for measured in result.selection.tracked)


def test_a_refused_rule_does_not_return_inside_a_set():
    shop = ToyShop.draw(3000, brand=20, fit=3).plant({rule("party", brand=range(5)): 0.95})

    result = learn(shop, RuleHistory(refused=[rule("party", brand=0)]))

    assert result.rules == {rule("party", brand=range(1, 5))}


def test_a_value_of_one_product_family_joins_no_set():
    shop = ToyShop.draw(3000, brand=100, fit=3).plant({rule("party", brand=range(5)): 1.0})
    sample = shop.sample()
    groups = np.where(shop.values["brand"] == 0, 0, sample.group)

    rules = learn(shop, sample=replace(sample, group=groups)).rules

    assert rule("party", brand=range(1, 5)) in rules


def test_of_two_equal_rules_the_one_that_names_a_value_is_selected():
    shop = ToyShop.draw(1000, kind=5, fit=3).plant({rule("party", kind=0): 0.95})
    sample = shop.sample()
    has_column = csr_array(shop.values["kind"][:, None] == 0)
    sample = replace(
        sample,
        pairs=[Pair("has", "lining"), *sample.pairs],
        pair_matrix=hstack([has_column, sample.pair_matrix], format="csr"),
        unlabelled=csr_array((0, len(sample.pairs) + 1), dtype=bool),
    )

    result = learn_rules(sample, Settings(miner=QUICK))

    assert [measured.rule for measured in result.candidates] == [rule("party", kind=0)]


def test_one_scene_is_learned_from_its_known_rows_only(shop):
    sample, known_mask = shop.sample(), np.arange(len(shop)) % 3 > 0
    labels = np.where(known_mask, shop.links["winter"], shop.values["kind"] == 3)

    ((learned, counts),) = learn_scene_rules(
        sample.pair_matrix, sample.pairs, labels, known_mask, "Winter"
    )

    assert (learned, learned.shown_scene) == (VALUE_SET, "Winter")
    assert counts.matches == shop.matched(VALUE_SET)[known_mask].sum()
    assert counts.unlabelled_matches == shop.matched(VALUE_SET)[~known_mask].sum()
    assert (
        learn_scene_rules(sample.pair_matrix, sample.pairs, labels & False, known_mask, "x") == []
    )
