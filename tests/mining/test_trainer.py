import subprocess
import sys

import numpy as np
import pytest

from rulegen.rules.history import RuleHistory
from tests.toy_shop import QUICK, ToyShop, learn, rule

SIZES = dict.fromkeys("abcdefghijklmnop", 3)
LONG_RULES = {
    rule("camping", a=0, b=1, c=2, d=0): 1.0,
    rule("office", e=0, f=1, g=2, h=0): 1.0,
    rule("party", i=0, j=1, k=2, l=0, m=1): 1.0,
    rule("gym", a=1, f=0, k=1, n=2, p=0): 1.0,
}


def test_the_trained_agent_finds_planted_rules_that_the_untrained_one_does_not():
    shop = ToyShop.draw(12_000, **SIZES).plant(LONG_RULES, noise=0.003)
    shop.links = {scene: mask for scene, mask in shop.links.items() if scene[-1] not in "123"}
    miner = QUICK | {"edits": False, "min_gain": 0, "links_per_step": 64, "max_rounds": 5}

    trained, untrained = learn(shop, miner=miner), learn(shop, miner=miner | {"learning_rate": 0})

    assert trained.training.log.episodes == untrained.training.log.episodes
    assert trained.rules >= set(LONG_RULES)
    assert len(untrained.rules & set(LONG_RULES)) <= 2


def test_rules_with_individually_weak_pairs_are_mined():
    planted = {rule("party", a=value, b=value): 0.95 for value in range(3)}

    result = learn(ToyShop.draw(3000, **SIZES).plant(planted))

    assert result.rules == set(planted)


def test_no_body_is_longer_than_max_body():
    planted = {rule("party", a=0, b=0): 0.8, rule("office", c=0, d=0, e=0): 1.0}

    result = learn(ToyShop.draw(3000, **SIZES).plant(planted), max_body=2, target_precision=0.7)

    assert result.rules == {rule("party", a=0, b=0)}


def test_training_is_deterministic_for_a_seed():
    shop = ToyShop.draw(1000, **SIZES).plant({rule("party", a=0, b=0): 0.9})

    first, repeated, other = (learn(shop, seed=seed).training.log for seed in (1, 1, 2))

    assert first == repeated != other


def test_an_optimiser_step_does_not_import_dynamo():
    script = """
import sys, torch
from rulegen.mining.trainer import _EagerAdam
weight = torch.ones(1, requires_grad=True)
optimiser = _EagerAdam([weight], 0.5, fused=True)
weight.sum().backward()
with torch.no_grad():
    optimiser.step()
print(round(weight.item(), 3), "torch._dynamo" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert output.split() == ["0.5", "False"]


@pytest.fixture(scope="module")
def initial_shop():
    shop = ToyShop.draw(3000, **SIZES)
    shop.values["twin"] = shop.values["a"].copy()
    shop.values["twin"][np.flatnonzero(shop.values["a"] == 1)[:10]] = 0
    return shop.plant({rule("party", a=0): 0.9, rule("office", b=0, c=1): 0.9})


def test_a_previous_candidate_is_replaced_only_by_a_clearly_better_rule(initial_shop):
    first = learn(initial_shop)
    nearly_as_good, half_as_good = rule("party", twin=0), rule("office", b=0, c=1, d=0)

    second = learn(
        initial_shop, RuleHistory(candidates=[nearly_as_good, half_as_good]), after=first
    )

    assert first.rules == {rule("party", a=0), rule("office", b=0, c=1)}
    assert {nearly_as_good, rule("office", b=0, c=1)} <= second.rules
    assert not {half_as_good, rule("party", a=0)} & second.rules


def test_a_warm_start_maps_weights_by_name_when_pairs_and_scenes_change(initial_shop):
    first = learn(initial_shop)
    values = {name: column for name, column in reversed(initial_shop.values.items()) if name != "c"}
    new = ToyShop.draw(3000, seed=3, new=5).values
    changed_shop = ToyShop(new | values).plant(
        {rule("party", a=0): 0.9, rule("gym", new=1, d=2): 0.9}
    )

    history = RuleHistory(candidates=list(first.rules))
    second = learn(changed_shop, history, after=first, miner=QUICK | {"learning_rate": 0})

    assert second.rules == {rule("party", a=0), rule("gym", new=1, d=2)}

    def get_weights(result):
        policy = result.training.policy
        index = policy.vocabularies["values"].index(rule("party", a=0).body[0].key())
        return np.append(policy.values[index].detach(), policy.decide.weight.detach())

    assert np.array_equal(get_weights(first), get_weights(second))
