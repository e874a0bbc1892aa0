"""The reward term for reviewers' scores, of the scored rules and of similar ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.selection.encoding import RuleEncoder, compute_row_keys, get_pair_indices

_MIN_SCORE_COUNT = 2
_PRIOR_SCORE_COUNT = 1
"""Neutral pseudo-scores in a feature's mean, so that a penalty grows with its number of scores."""

RuleFeature = Pair | str
"""A pair, or a property by its name. Title words share the property with no name."""


def compute_score_reward(score: float, weight: float) -> float:
    """Return the reward for a `score` from 1 to 5, of which 3 is neutral."""
    return weight * (score - 3) ** 3


class FeedbackReward:
    """A scored rule gets `compute_score_reward`. Any other gets its features' worst penalty, or 0.

    Only low scores generalise: a well-scored property is no reason to publish a weak rule.
    """

    def __init__(self, scores: Sequence[tuple[Rule, float]], sample: Sample, weight: float) -> None:
        rewards = {rule: compute_score_reward(score, weight) for rule, score in scores}
        penalties = compute_feature_penalties(rewards)
        pair_penalties = [
            min(penalties.get(pair.property, 0), penalties.get(pair, 0)) for pair in sample.pairs
        ]
        # NO_PAIR indexes the last entry.
        self.pair_penalties = np.array([*pair_penalties, 0.0])
        encoder = RuleEncoder(sample)
        scored_rules = list(filter(encoder.can_encode, rewards))
        keys = compute_row_keys(encoder(scored_rules))
        self.scored_row_keys = np.sort(keys)
        self.score_rewards = np.array([rewards[rule] for rule in scored_rules])[keys.argsort()]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return the (rule_count,) rewards of `rows`."""
        penalties = self.pair_penalties[get_pair_indices(rows)].min(axis=1)
        if not len(self.scored_row_keys):
            return penalties
        keys = compute_row_keys(rows)
        indices = np.searchsorted(self.scored_row_keys, keys) % len(self.scored_row_keys)
        return np.where(
            self.scored_row_keys[indices] == keys, self.score_rewards[indices], penalties
        )


def compute_feature_penalties(rewards: dict[Rule, float]) -> dict[RuleFeature, float]:
    """Return a negative reward for each feature that explains low `rewards`.

    The worst feature is taken greedily and its rules are removed, so that a feature which only
    co-occurs with it is not penalised.
    """
    rules_by_feature: dict[RuleFeature, set[Rule]] = defaultdict(set)
    for rule in rewards:
        for pair in rule.pairs:
            for feature in (pair.property, pair):
                rules_by_feature[feature].add(rule)

    def compute_penalty(feature: RuleFeature) -> float:
        return sum(sorted(rewards[rule] for rule in rules_by_feature[feature])) / (
            len(rules_by_feature[feature]) + _PRIOR_SCORE_COUNT
        )

    penalties = {}
    while candidates := [
        feature
        for feature, rules in rules_by_feature.items()
        if len(rules) >= _MIN_SCORE_COUNT and compute_penalty(feature) < 0
    ]:
        worst_feature = min(candidates, key=compute_penalty)
        penalties[worst_feature] = compute_penalty(worst_feature)
        explained_rules = rules_by_feature.pop(worst_feature)
        rules_by_feature = {
            feature: rules - explained_rules for feature, rules in rules_by_feature.items()
        }
    return penalties
