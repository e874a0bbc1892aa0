"""Scores the decision list of a covering learner, so that calibration can drop its weak rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from baselines.peers.cross_fitting import Model
from baselines.peers.mlrl import MlrlRule
from baselines.task import RuleSizes
from rulegen.benchmark.calibration import SHRINKAGES
from rulegen.benchmark.scoring import NO_SCORE
from rulegen.catalogue.sample import Sample


class ListRule(NamedTuple):
    scene: int
    required_pairs: list[int]
    negated_pairs: list[int]
    is_positive: bool = True
    """If False, later rules do not predict `scene` for the products that this rule matches."""


def build_models(rules: Sequence[ListRule], sample: Sample, note: str = "") -> list[Model]:
    """Return a model of `rules` for each of `SHRINKAGES`.

    A rule's score is its shrunk confidence on the products of `sample` that no previous rule for
    its scene matches.
    """
    labels = sample.links.toarray()
    uncovered = np.ones_like(labels)
    matches, hits = np.zeros((2, len(rules)))
    match_masks = match_rules(rules, sample.pair_matrix)
    for index, (rule, matched) in enumerate(zip(rules, match_masks, strict=True)):
        weights = sample.weight * (matched & uncovered[:, rule.scene])
        uncovered[:, rule.scene] &= ~matched
        matches[index], hits[index] = weights.sum(), weights @ labels[:, rule.scene]
    is_positive = [rule.is_positive for rule in rules]
    return [
        _build_model(
            rules,
            np.where(is_positive, hits / np.maximum(matches + shrinkage, 1), NO_SCORE),
            len(sample.scenes),
            f"Score: hits / (matches + {shrinkage:g}). {note}",
        )
        for shrinkage in SHRINKAGES
    ]


def _build_model(
    rules: Sequence[ListRule], rule_scores: np.ndarray, scene_count: int, note: str
) -> Model:
    """Return the model that scores a link with the maximum of the applicable `rule_scores`."""

    def predict_scores(pair_matrix: csr_array) -> np.ndarray:
        scores = np.full((pair_matrix.shape[0], scene_count), NO_SCORE)
        allowed = np.ones(scores.shape, dtype=bool)
        match_masks = match_rules(rules, pair_matrix)
        for rule, matched, score in zip(rules, match_masks, rule_scores, strict=True):
            if rule.is_positive:
                mask = matched & allowed[:, rule.scene]
                scores[mask, rule.scene] = np.maximum(scores[mask, rule.scene], score)
            else:
                allowed[matched, rule.scene] = False
        return scores

    # A negative rule stays in the set as long as a later rule predicts its scene.
    effective_scores, max_later_scores = rule_scores.copy(), np.full(scene_count, NO_SCORE)
    for index, rule in reversed(list(enumerate(rules))):
        max_later_scores[rule.scene] = max(max_later_scores[rule.scene], rule_scores[index])
        if not rule.is_positive:
            effective_scores[index] = max_later_scores[rule.scene]
    counts = count_conditions(rules)
    return Model(predict_scores, RuleSizes(counts, counts, effective_scores), note)


def count_conditions(rules: Sequence[ListRule | MlrlRule]) -> np.ndarray:
    """Return the number of conditions in each of `rules`. Each condition has one value."""
    return np.array([len(rule.required_pairs) + len(rule.negated_pairs) for rule in rules], int)


def match_rules(rules: Sequence[ListRule | MlrlRule], pair_matrix: csr_array) -> list[np.ndarray]:
    """Return, for each of `rules`, a mask of the rows of `pair_matrix` that satisfy its body."""
    pairs = sorted({pair for rule in rules for pair in rule.required_pairs + rule.negated_pairs})
    columns = dict(zip(pairs, pair_matrix[:, pairs].T.toarray(), strict=True))
    masks = []
    for rule in rules:
        mask = np.ones(pair_matrix.shape[0], dtype=bool)
        for pair in rule.required_pairs:
            mask &= columns[pair]
        for pair in rule.negated_pairs:
            mask &= ~columns[pair]
        masks.append(mask)
    return masks
