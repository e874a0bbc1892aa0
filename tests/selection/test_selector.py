"""Rule selection and its stated metrics, on toy shops with planted rules."""

from dataclasses import replace

import numpy as np
import pytest

from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.rules.history import RuleHistory
from rulegen.rules.rule import Rule
from rulegen.selection.diagnostics import build_target_leakage_warnings
from tests.toy_shop import QUICK, ToyShop, learn, rule

SIZES = {"kind": 12, "fabric": 6, "fit": 4, "colour": 10, "brand": 40, "size": 5}
PRECISE_RULES = {
    rule("office", kind=0): 0.97,
    rule("office", fabric=1, fit=2): 0.97,
    rule("camping", kind=3): 0.97,
    rule("camping", fabric=4, colour=2): 0.97,
}
MARGINAL_RULES = {rule("party", brand=brand): 0.5 + brand / 80 for brand in range(30)}


def build_shop(planted, product_count=3000, seed=0):
    return ToyShop.draw(product_count, seed, **SIZES).plant(planted, seed=seed)


@pytest.fixture(scope="module")
def shop():
    return build_shop(PRECISE_RULES)


@pytest.fixture(scope="module")
def result(shop):
    return learn(shop)


def test_exactly_the_planted_rules_are_selected(result):
    assert result.rules == set(PRECISE_RULES)


def test_intervals_contain_the_planted_confidence(result):
    candidates = sorted(result.selection.candidates, key=lambda candidate: candidate.counts.matches)
    narrowest, *_, widest = candidates
    intervals = [
        widest.expected_confidence,
        result.scene("office").precision,
        result.selection.precision,
    ]

    assert all(0.9 < interval.low < 0.97 < interval.high <= 1 for interval in intervals)
    assert narrowest.expected_confidence.low < 0.9
    assert narrowest.expected_confidence.value < narrowest.counts.confidence


def test_a_scene_without_rules_has_a_reason(result):
    assert result.scene("office").reason is None
    assert all(result.scene(f"other {kind}").reason for kind in range(4))


@pytest.mark.parametrize("target", [0.87, 0.92])
def test_the_target_and_the_stated_precision_hold_on_new_products(target):
    planted = PRECISE_RULES | MARGINAL_RULES
    result = learn(build_shop(planted, 6000), target_precision=target, min_confidence=0.5)

    measured = build_shop(planted, 30_000, seed=1).precision(result.rules)

    assert measured == pytest.approx(target, abs=0.025)
    assert result.selection.precision.low <= measured <= result.selection.precision.high


def test_a_scene_can_override_the_thresholds():
    planted = PRECISE_RULES | MARGINAL_RULES
    overrides = {
        "Party": {"target_precision": 0.6, "min_confidence": 0.5},
        "OFFICE": {"min_hits": 200},
    }

    result = learn(build_shop(planted), target_precision=0.95, scene=overrides)

    party_rules = [selected for selected in result.rules if selected.scene == "party"]
    assert len({pair for selected in party_rules for pair in selected.pairs}) > 15
    assert [selected for selected in result.rules if selected.scene == "office"] == [
        rule("office", kind=0)
    ]


def test_an_unreachable_target_selects_nothing_and_warns():
    result = learn(build_shop({rule("office", kind=0): 0.75}), target_precision=0.95)

    assert not result.rules
    assert "target precision of 95%" in result.selection.warnings[0]
    assert "short of the target" in result.scene("office").reason


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_scenes_give_no_rule_even_where_a_base_rate_passes_the_target(seed):
    shop = build_shop(
        PRECISE_RULES | {rule("casual", size=size): 0.85 for size in range(5)}, 1500, seed
    )
    order = np.random.default_rng(seed).permutation(len(shop))
    shop.links = {scene: linked[order] for scene, linked in shop.links.items()}

    result = learn(shop)

    assert result.selection.candidates == []
    assert "chance" in result.selection.warnings[0]


def test_target_leakage_warns_unless_new_products_have_the_property():
    shop = build_shop(PRECISE_RULES)
    assert build_target_leakage_warnings(shop.sample(), CatalogueSchema()) == []
    shop.values["usage"] = shop.links["office"].astype(int)

    (warning,) = build_target_leakage_warnings(shop.sample(), CatalogueSchema())

    assert '"usage" restates the scene "office"' in warning
    schema = CatalogueSchema(properties={"usage": PropertySchema(is_on_new_products=True)})
    assert build_target_leakage_warnings(shop.sample(), schema) == []


STYLE_PROPERTIES = ("fabric", "fit", "colour", "size")


def build_shop_with_unlabelled(first_style, count=1000):
    """Return a shop with unlabelled products of a later year that match `kind=0`.

    Labelled products of that kind have the values 0 and 1 of each style property, and the
    unlabelled ones have `first_style` and `first_style + 1`.
    """
    shop = build_shop(PRECISE_RULES)
    new = ToyShop.draw(count, 5, **SIZES).values | {"kind": np.zeros(count, int)}
    for name in STYLE_PROPERTIES:
        shop.values[name][shop.values["kind"] == 0] %= 2
        new[name] = new[name] % 2 + first_style
    shop.values["year"], new["year"] = np.arange(len(shop)) % 3, np.full(count, 3)
    return ToyShop(
        {name: np.append(values, new[name]) for name, values in shop.values.items()},
        {scene: np.append(mask, np.zeros(count, bool)) for scene, mask in shop.links.items()},
    )


def test_a_rule_with_covariate_shift_is_held_back():
    unshifted, shifted = learn(build_shop_with_unlabelled(0)), learn(build_shop_with_unlabelled(2))

    assert rule("office", kind=0) in unshifted.rules
    (held_back,) = [
        selected
        for selected in shifted.selection.held_back
        if selected.rule == rule("office", kind=0)
    ]
    assert held_back.rule not in shifted.rules
    assert held_back.unlike_share > 0.9
    assert "1,000 unlabelled" in held_back.reason
    narrower = [
        selected
        for selected in shifted.selection.candidates
        if held_back.rule.body[0] in selected.rule.body
    ]
    assert narrower
    assert all(selected.counts.unlabelled_matches == 0 for selected in narrower)


def test_a_rule_is_held_back_by_its_new_links_however_many_labelled_matches_it_has():
    shop, shifted = build_shop_with_unlabelled(2, count=40), rule("office", kind=0)

    result = learn(shop)

    assert shop.counts(shifted).matches > 5 * shop.counts(shifted).unlabelled_matches
    assert shifted in [held_back.rule for held_back in result.selection.held_back]
    assert shifted not in result.rules


def test_approved_rules_count_as_selected(shop):
    approved = [rule("office", kind=0), rule("camping", kind=3)]

    result = learn(shop, RuleHistory(approved=approved))

    assert result.rules == set(PRECISE_RULES) - set(approved)
    assert [selected.counts for selected in result.selection.tracked] == [
        *map(shop.counts, approved)
    ]
    office = result.scene("office")
    assert office.coverage > 0.85
    assert office.precision.low < 0.97 < office.precision.high


def test_an_imprecise_approved_rule_lowers_the_stated_precision(shop):
    result = learn(shop, RuleHistory(approved=[rule("office", fit=0)]))

    measured = build_shop(PRECISE_RULES, 30_000, seed=1).precision(
        {rule("office", fit=0), *result.rules}
    )
    assert result.selection.precision.value == pytest.approx(measured, abs=0.03)
    assert "below the target" in result.selection.warnings[0]


def test_refused_rules_and_their_near_duplicates_are_excluded():
    shop = build_shop(PRECISE_RULES)
    shop.values["twin"] = np.where(np.arange(len(shop)) % 10, shop.values["kind"], 99)
    refused = rule("office", kind=0)

    result = learn(shop, RuleHistory(refused=[refused]))

    assert rule("office", fabric=1, fit=2) in result.rules
    assert rule("office", twin=0) not in result.rules
    assert not any(
        refused.body[0] in selected.body for selected in result.rules if selected.scene == "office"
    )


def test_a_scene_whose_rules_were_all_refused_has_that_reason(shop):
    result = learn(
        shop,
        RuleHistory(refused=[planted for planted in PRECISE_RULES if planted.scene == "office"]),
    )

    assert "Reviewers rejected or retired 2 of its rules" in result.scene("office").reason
    assert "Reviewers" not in result.scene("other 0").reason


def test_the_preset_paper_keeps_every_greedy_rule_that_passes_the_thresholds(shop):
    result = learn(shop, preset="paper", miner=QUICK)

    assert {selected.scene for selected in result.rules} == {"office", "camping"}
    assert result.selection.precision_threshold is None
    assert all(selected.counts.confidence >= 0.7 for selected in result.selection.candidates)


def test_a_weighted_sample_represents_the_catalogue():
    """Unweighted, the sample would show `size=0` as right on 85% of its matches, not 27%."""
    shop = build_shop(PRECISE_RULES | {rule("gym", size=0): 0.27}, 24_000)
    is_rare = shop.links["gym"]
    rows = np.flatnonzero(is_rare | (np.arange(len(shop)) % 16 == 0))
    full_sample = shop.sample()
    sample = replace(
        full_sample,
        pair_matrix=full_sample.pair_matrix[rows],
        links=full_sample.links[rows],
        censored=full_sample.censored[rows],
        group=rows,
        weight=np.where(is_rare[rows], 1, 16),
    )

    result = learn(shop, sample=sample)

    assert result.rules == set(PRECISE_RULES)
    measured = shop.precision(result.rules)
    assert result.selection.precision.low < measured < result.selection.precision.high


def test_no_selected_rule_has_a_redundant_pair():
    shop = build_shop(PRECISE_RULES | MARGINAL_RULES)
    longer = [selected for selected in learn(shop).rules if len(selected.body) > 1]

    assert longer
    for selected in longer:
        for dropped in selected.body:
            body = tuple(set(selected.body) - {dropped})
            if not all(condition.is_negated for condition in body):
                shorter = Rule(selected.scene, body)
                assert shop.counts(shorter).confidence < shop.counts(selected).confidence
