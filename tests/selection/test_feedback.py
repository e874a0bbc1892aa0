import pytest

from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import RuleEncoder
from rulegen.selection.feedback import FeedbackReward
from tests.toy_shop import ToyShop, learn, rule


@pytest.fixture(scope="module")
def shop():
    """Each line belongs to one brand, so either could make the rules. Brands need half as many."""
    shop = ToyShop.draw(3000, line=80, fit=4, colour=10)
    shop.values["brand"] = shop.values["line"] // 2
    return shop.plant({rule("party", brand=brand): 0.95 for brand in range(10)})


def compute_rewards(shop, scores, *rules):
    sample = shop.sample()
    return FeedbackReward(scores, sample, weight=0.5)(RuleEncoder(sample)(rules)).tolist()


def test_a_score_adds_its_cubed_distance_from_three(shop):
    rules = [rule("party", brand=0), rule("party", line=1), rule("party", fit=0, colour=1)]
    scores = list(zip(rules, [1, 4.5, 3], strict=True))

    assert compute_rewards(shop, scores, *rules, rule("party", brand=1)) == [-4, 1.6875, 0, 0]


def test_only_the_property_common_to_low_scores_is_penalised(shop):
    low_scored = [
        rule("party", brand=0, fit=1),
        rule("party", brand=1, fit=2),
        rule("party", brand=2),
    ]

    brand, fit = compute_rewards(
        shop, [(scored, 1) for scored in low_scored], rule("party", brand=7), rule("party", fit=1)
    )

    assert (brand, fit) == (-3, 0)


def test_low_scores_for_some_brand_rules_exclude_other_brand_rules(shop):
    def get_brand_rules(result):
        return [
            selected
            for selected in result.rules
            if any(pair.property == "brand" for pair in selected.pairs)
        ]

    scores = [(rule("party", brand=brand), 1) for brand in range(4)]
    before, after = learn(shop), learn(shop, RuleHistory(scores=scores))

    assert get_brand_rules(before) == [rule("party", brand=range(10))]
    assert get_brand_rules(after) == []
    assert after.selection.coverage == pytest.approx(before.selection.coverage, abs=0.02)
