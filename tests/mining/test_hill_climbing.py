"""Rule rows, counts by pair and hill climbing, against brute force on random shops."""

import numpy as np
import pytest

from rulegen.config import Settings
from rulegen.mining.local_search import SceneSearch, build_climbing_limits
from rulegen.rules.bitsets import NO_PAIR, unpack_bitset
from rulegen.rules.condition import Negation
from rulegen.rules.rule import Rule
from rulegen.selection.encoding import RuleEncoder, compute_row_keys, decode_rules, stack_rows
from rulegen.selection.fold_data import FULL_DATA, build_fold_data, count_rows, match_rows
from rulegen.selection.pair_counts import ANY_PROPERTY, count_pairs
from rulegen.selection.pool import CandidatePool
from tests.toy_shop import ToyShop, at_least, pair, rule

SIZES = {"kind": 8, "fabric": 6, "fit": 3, "note": 40}
VALUE_SET = rule("winter", fabric=(0, 1, 2), fit=0)
EXCEPTION = rule("office", Negation(pair("fabric", 5)), kind=0)
THRESHOLD = rule("summer", at_least(2, "note", range(6)))


@pytest.fixture(scope="module")
def shop():
    shop = ToyShop.draw(3000, **SIZES)
    shop.values["note"] = np.random.default_rng(1).integers(SIZES["note"], size=(len(shop), 6))
    return shop.plant({VALUE_SET: 0.95, EXCEPTION: 0.95, THRESHOLD: 0.95})


@pytest.fixture(scope="module")
def sample(shop):
    return shop.sample()


@pytest.fixture(scope="module")
def data(sample):
    return build_fold_data(sample, Settings())[FULL_DATA]


def draw_rules(rule_count):
    """Return random rules of every kind, some with two sets of one property."""
    rng, rules = np.random.default_rng(0), []
    for _ in range(rule_count):
        body = []
        for name in rng.choice([*SIZES, "note"], rng.integers(1, 5), replace=False).tolist():
            size = rng.integers(1, SIZES[name] + 1)
            values = rng.choice(SIZES[name], size, replace=False).tolist()
            min_count = int(rng.integers(1, min(size, 4) + 1)) if name == "note" else 1
            body.append(at_least(min_count, name, values))
        body += [Negation(pair("note", value)) for value in rng.integers(40, size=rng.integers(3))]
        rules.append(Rule("winter", tuple(body)))
    return rules


def test_rows_decode_to_their_rules_and_count_as_brute_force_does(shop, sample, data):
    rules = draw_rules(100)

    rows = RuleEncoder(sample)(rules)

    assert decode_rules(rows, sample) == rules
    expected = [[counts.matches, counts.hits] for counts in map(shop.counts, rules)]
    assert count_rows(data, rows, data.train_mask).tolist() == expected


def test_row_keys_are_equal_exactly_for_equal_rules(sample):
    rules = [*draw_rules(100), rule("winter", fit=0), rule("office", fit=0)]
    rules += [rule("winter", kind=0, fit=0), rule("winter", Negation(pair("kind", 0)), fit=0)]
    rows = RuleEncoder(sample)(rules)
    reordered = np.column_stack([rows[:, 0], np.full(len(rows), NO_PAIR), rows[:, :0:-1]])

    keys = compute_row_keys(rows)

    assert np.array_equal(keys, compute_row_keys(reordered))
    assert len(set(keys.tolist())) == len(set(rules))


@pytest.mark.parametrize("counted", [VALUE_SET, rule("office", fit=(0, 1, 2))], ids=str)
@pytest.mark.parametrize("min_hits", [0.0, 20.0])
def test_counts_by_pair_equal_brute_force(shop, sample, data, counted, min_hits):
    rows = RuleEncoder(sample)([counted])
    (matched,) = match_rows(data, rows)

    columns = count_pairs(
        data.pair_index, matched, data.scene_bits[rows[0, 0]], ANY_PROPERTY, min_hits
    )

    extended = [shop.counts(Rule(counted.scene, (*counted.body, item))) for item in sample.pairs]
    assert unpack_bitset(matched).sum() == shop.counts(counted).matches
    assert np.transpose(columns).tolist() == [
        [index, counts.matches, counts.hits]
        for index, counts in enumerate(extended)
        if counts.matches and counts.hits >= min_hits
    ]


def climb_from(seed_rule, sample, data, **settings):
    rows, limits = RuleEncoder(sample)([seed_rule]), build_climbing_limits(Settings(**settings))
    nothing_covered = np.zeros_like(data.train_mask)
    search = SceneSearch(
        CandidatePool(data), rows[0, 0], nothing_covered, 0.6, limits, data.literal_costs
    )
    search.cover_from_seeds(rows)
    return decode_rules(stack_rows(*search.visited_rows), sample)


@pytest.mark.parametrize(
    ("seed_rule", "expected"),
    [
        (rule("winter", fabric=1, fit=0), VALUE_SET),
        (rule("winter", fit=0), VALUE_SET),
        (rule("winter", fabric=range(5), fit=0, kind=3), VALUE_SET),
        (rule("office", kind=0), EXCEPTION),
        (rule("summer", at_least(2, "note", (0, 1, 2, 30))), THRESHOLD),
        (rule("summer", at_least(3, "note", range(6))), THRESHOLD),
    ],
    ids=str,
)
def test_climbing_reaches_the_planted_rule(sample, data, seed_rule, expected):
    assert climb_from(seed_rule, sample, data) == [expected]


def test_the_conjunctive_language_climbs_to_plain_pairs_only(sample, data):
    (climbed,) = climb_from(rule("winter", fit=0), sample, data, rule_language="conjunctive")

    assert climbed in [rule("winter", fabric=value, fit=0) for value in range(3)]
