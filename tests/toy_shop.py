"""Small random catalogues held in arrays, and an in-memory version of the learning stages."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample, Scene
from rulegen.config import Settings
from rulegen.mining.classifier import train_classifier
from rulegen.mining.trainer import RuleTrainer
from rulegen.rules.condition import build_condition
from rulegen.rules.history import RuleHistory
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.encoding import decode_rules
from rulegen.selection.fold_data import FULL_DATA
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.results import SelectionResult
from rulegen.selection.selector import RuleSelector

QUICK = {"max_rounds": 3, "steps_per_round": 8, "links_per_step": 96}


def pair(name, value):
    return Pair("value", name, str(value))


def rule(scene, *conditions, **body):
    """Return a rule of `conditions` and of `body`, where a range or tuple of values is a set."""
    value_lists = {name: np.atleast_1d(values).tolist() for name, values in body.items()}
    return Rule(scene, (*conditions, *(at_least(1, *item) for item in value_lists.items())))


def at_least(min_count, name, values):
    return build_condition([pair(name, value) for value in values], min_count)


def _has_value(column, value):
    return (column.reshape(len(column), -1) == value).any(axis=1)


@dataclass
class ToyShop:
    """A catalogue as (product_count,) arrays: `values` by property, and `links` by scene.

    A property with several values for each product has a second axis.
    """

    values: dict[str, np.ndarray]
    links: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def draw(cls, product_count, seed=0, **value_counts):
        """Return a random catalogue. `value_counts` has the number of values of each property."""
        rng = np.random.default_rng(seed)
        return cls(
            {name: rng.integers(size, size=product_count) for name, size in value_counts.items()}
        )

    def __len__(self):
        return len(next(iter(self.values.values())))

    def matched(self, rule):
        """Return the (product_count,) mask of the products that satisfy the body of `rule`."""
        return np.all([self._satisfies(condition) for condition in rule.body], axis=0)

    def _satisfies(self, condition):
        counts = sum(self._has_pair(tested) for tested in condition.pairs)
        return (counts >= condition.min_count) != condition.is_negated

    def _has_pair(self, tested):
        return _has_value(self.values[tested.property], int(tested.value))

    def plant(self, confidences, noise=0.01, seed=0):
        """Link each rule's matches with its probability in `confidences`, and others with `noise`.

        The products that remain unlinked get one of four filler scenes.
        """
        rng = np.random.default_rng([seed, 1])
        for scene in sorted({rule.scene for rule in confidences}):
            probabilities = [
                self.matched(rule) * confidence
                for rule, confidence in confidences.items()
                if rule.scene == scene
            ]
            self.links[scene] = rng.random(len(self)) < np.maximum(np.max(probabilities, 0), noise)
        unlinked_mask = ~np.any(list(self.links.values()), axis=0)
        # Assigned at random, so that no rule can predict them.
        filler_scenes = rng.integers(4, size=len(self))
        self.links |= {
            f"other {index}": unlinked_mask & (filler_scenes == index) for index in range(4)
        }
        return self

    @property
    def labelled(self):
        return np.any(list(self.links.values()), axis=0)

    def counts(self, rule):
        match_mask, link_mask = self.matched(rule), self.links[rule.scene]
        match_count = (match_mask & self.labelled).sum()
        counts = (
            match_count,
            (match_mask & link_mask).sum(),
            link_mask.sum(),
            match_mask.sum() - match_count,
        )
        return RuleCounts(*map(int, counts))

    def precision(self, rules):
        """Return the precision of the links that `rules` predict."""
        predicted_count = true_positive_count = 0
        for scene in {rule.scene for rule in rules}:
            predicted_mask = np.any(
                [self.matched(rule) for rule in rules if rule.scene == scene], axis=0
            )
            predicted_count, true_positive_count = (
                predicted_count + predicted_mask.sum(),
                true_positive_count + (predicted_mask & self.links[scene]).sum(),
            )
        return true_positive_count / predicted_count

    def sample(self):
        property_values = [
            (name, value) for name, column in self.values.items() for value in np.unique(column)
        ]
        pair_matrix = np.column_stack(
            [_has_value(self.values[name], value) for name, value in property_values]
        )
        labelled = self.labelled
        return Sample(
            pairs=[pair(*property_value) for property_value in property_values],
            scenes=[Scene(scene, scene, int(column.sum())) for scene, column in self.links.items()],
            pair_matrix=csr_array(pair_matrix[labelled]),
            links=csr_array(np.column_stack(list(self.links.values()))[labelled]),
            group=np.flatnonzero(labelled),
            weight=np.ones(labelled.sum(), np.int64),
            unlabelled=csr_array(pair_matrix[~labelled]),
            unlabelled_weight=1.0,
            censored=csr_array((labelled.sum(), len(self.links)), dtype=bool),
        )


@dataclass
class Night:
    """The result of `learn`."""

    training: RuleTrainer
    proposals: bytes
    selection: SelectionResult

    @property
    def rules(self):
        return {measured.rule for measured in self.selection.candidates}

    def scene(self, name):
        return next(
            scene_result for scene_result in self.selection.scenes if scene_result.scene == name
        )


def learn(shop, history=None, after=None, miner=QUICK, sample=None, **settings):
    """Run the classify, mine, measure and select stages on `shop`, without files.

    `after` is a previous result to warm-start from. `miner` and `settings` override the defaults.
    """
    sample, history = sample or shop.sample(), history or RuleHistory()
    settings = Settings.model_validate(settings | {"miner": miner})
    classifier, _ = train_classifier(sample, settings)
    folds = build_folds(sample, settings, history, keep_candidates=bool(after))
    trainer = RuleTrainer(sample, folds, classifier, settings)
    if after:
        policy_weights = after.training.policy.to_bytes()
        trainer.load_warm_start(policy_weights, RuleProposals.from_bytes(after.proposals, sample))
    proposals = RuleProposals(trainer.train_policy(), trainer.precision_thresholds, bool(after), "")
    rules = [*decode_rules(proposals.rows_by_fold[FULL_DATA], sample), *history.tracked_rules]
    counts = {rule: shop.counts(rule) for rule in rules}
    selection = RuleSelector(sample, proposals, counts, history, settings).select_rules()
    return Night(trainer, proposals.to_bytes(sample), selection)
