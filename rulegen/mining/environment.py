"""The agent's environment: bodies under construction, their observations and their reward."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from rulegen.config.learning import MinerSettings
from rulegen.jit import inner_kernel, kernel
from rulegen.mining.classifier import SceneClassifier
from rulegen.mining.examples import TrainingBatch
from rulegen.rules.bitsets import NO_PAIR
from rulegen.rules.rule import MAX_BODY_LENGTH
from rulegen.selection.feedback import FeedbackReward
from rulegen.selection.fold_data import (
    FoldData,
    SceneParameters,
    count_weighted,
    unpack_scene_parameters,
)
from rulegen.selection.gain import compute_gain, compute_m_estimate, is_admissible
from rulegen.selection.literal_costs import PAIR_COST

STEP_FEATURE_COUNT = 10
# The columns of an observation. Saved weights depend on their order. "Extended" is the body with
# the offered pair. The last four compare it with the current body, and are 0 if that is empty.
(
    _IS_EMPTY,
    _BODY_LENGTH,
    _CONFIDENCE_MARGIN,
    _MEETS_MIN_HITS,
    _MEETS_MIN_CONFIDENCE,
    _LOG_EXTENDED_GAIN,
    _CONFIDENCE_CHANGE,
    _RETAINED_HIT_FRACTION,
    _HAS_POSITIVE_GAIN,
    _GAIN_CHANGE,
) = range(STEP_FEATURE_COUNT)

# The columns of a body's counts.
_COUNT_COLUMNS = _MATCHES, _HITS, _UNCOVERED_MATCHES, _UNCOVERED_HITS = range(4)

INADMISSIBLE_GAIN = -1
"""The gain of an inadmissible body is at most this."""

_EMPTY_BODY_REWARD = -0.5
"""A bad body is only discarded, so its penalty is far smaller than a good body's reward."""
_SHAPING_WEIGHT = 0.5


class RoundState(NamedTuple):
    """The arrays of `FoldData` that a round counts on. The last three are stacked by fold."""

    pair_bits: np.ndarray
    scene_bits: np.ndarray
    observed_mask: np.ndarray
    word_weights: np.ndarray
    train_masks: np.ndarray
    uncovered_masks: np.ndarray
    scene_parameters: np.ndarray


def build_round_state(folds: list[FoldData], uncovered_masks: list[np.ndarray]) -> RoundState:
    """Stack `folds` with their (scene_count, word_count) `uncovered_masks`."""
    return RoundState(
        folds[0].pair_index.pair_bits,
        folds[0].scene_bits,
        folds[0].observed_mask,
        folds[0].pair_index.word_weights,
        np.stack([fold.train_mask for fold in folds]),
        np.stack(uncovered_masks),
        np.stack([fold.scene_parameters for fold in folds]),
    )


class EpisodeBatch:
    """Parallel episodes, each building one body by keeping or skipping the pair in each slot."""

    def __init__(
        self,
        batch: TrainingBatch,
        episodes_per_link: int,
        max_body_length: int,
        round_state: RoundState | None,
        precision_thresholds: np.ndarray,
    ) -> None:
        """`precision_thresholds` is by fold. Without `round_state`, observations are all 0."""
        self.round_state, self.precision_thresholds = round_state, precision_thresholds
        self.max_body_length = max_body_length
        self.fold_indices = np.repeat(batch.fold_indices, episodes_per_link)
        self.pair_indices = np.repeat(batch.pair_indices, episodes_per_link, axis=0)
        episode_count = len(self.fold_indices)
        self.rows = np.full((episode_count, 1 + MAX_BODY_LENGTH), NO_PAIR, np.int32)
        self.rows[:, 0] = np.repeat(batch.scene_indices, episodes_per_link)
        self.body_lengths = np.zeros(episode_count, np.int64)
        self.gains = np.zeros(episode_count)
        self.shaping_rewards = np.zeros(episode_count)
        """Confidence on uncovered products, on a log scale from the base rate (0) to 1."""
        self._counts = np.zeros((episode_count, len(_COUNT_COLUMNS)))
        self._extended_counts = np.zeros_like(self._counts)
        self._extended_gains = np.zeros_like(self.gains)
        self._extended_shaping_rewards = np.zeros_like(self.gains)

    @property
    def uncovered_counts(self) -> np.ndarray:
        """The (episode_count, 2) matches and hits on uncovered products."""
        return self._counts[:, _UNCOVERED_MATCHES:]

    def get_action_mask(self, slot: int) -> np.ndarray:
        """Return a mask of the episodes that may keep their pair in `slot`."""
        return (self.pair_indices[:, slot] != NO_PAIR) & (self.body_lengths < self.max_body_length)

    def observe_slot(self, slot: int) -> np.ndarray:
        """Return the (episode_count, STEP_FEATURE_COUNT) observations for the pairs in `slot`."""
        features = np.zeros((len(self.fold_indices), STEP_FEATURE_COUNT), np.float32)
        if self.round_state is not None:
            offered = np.where(self.get_action_mask(slot), self.pair_indices[:, slot], NO_PAIR)
            _count_extended_bodies(
                self.round_state,
                self.fold_indices,
                self.rows,
                self.body_lengths,
                offered,
                self._extended_counts,
            )
            _compute_observations(
                self.round_state.scene_parameters,
                self.fold_indices,
                self.rows[:, 0].copy(),
                self.body_lengths,
                self._counts,
                self._extended_counts,
                self.precision_thresholds,
                self._extended_gains,
                self._extended_shaping_rewards,
                features,
            )
        return features

    def apply_actions(self, slot: int, keep_mask: np.ndarray) -> None:
        """Add the pair in `slot` to the bodies in `keep_mask`. Call `observe_slot` first."""
        episodes = np.flatnonzero(keep_mask)
        self.body_lengths[episodes] += 1
        self.rows[episodes, self.body_lengths[episodes]] = self.pair_indices[episodes, slot]
        self._counts[episodes] = self._extended_counts[episodes]
        self.gains[episodes] = self._extended_gains[episodes]
        self.shaping_rewards[episodes] = self._extended_shaping_rewards[episodes]


@kernel
def _count_extended_bodies(
    state: RoundState,
    fold_indices: np.ndarray,
    rows: np.ndarray,
    body_lengths: np.ndarray,
    offered_pairs: np.ndarray,
    extended_counts: np.ndarray,
) -> None:
    """Write to `extended_counts` the counts of each of `rows` with its offered pair, if any."""
    matched = np.empty(len(state.word_weights), np.uint64)
    for episode in range(len(rows)):
        if offered_pairs[episode] == NO_PAIR:
            continue
        fold, scene = fold_indices[episode], rows[episode, 0]
        bits, observed = state.pair_bits[offered_pairs[episode]], state.observed_mask[scene]
        for word in range(len(matched)):
            matched[word] = bits[word] & observed[word]
        for column in range(1, body_lengths[episode] + 1):
            bits = state.pair_bits[rows[episode, column]]
            for word in range(len(matched)):
                matched[word] &= bits[word]
        linked, counts = state.scene_bits[scene], extended_counts[episode]
        counts[_MATCHES], counts[_HITS] = count_weighted(
            matched, state.train_masks[fold], linked, state.word_weights
        )
        counts[_UNCOVERED_MATCHES], counts[_UNCOVERED_HITS] = count_weighted(
            matched, state.uncovered_masks[fold, scene], linked, state.word_weights
        )


@kernel
def _compute_observations(
    scene_parameters: np.ndarray,
    fold_indices: np.ndarray,
    scene_indices: np.ndarray,
    body_lengths: np.ndarray,
    counts: np.ndarray,
    extended_counts: np.ndarray,
    precision_thresholds: np.ndarray,
    extended_gains: np.ndarray,
    extended_shaping_rewards: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `extended_gains`, `extended_shaping_rewards` and `features` from the counts."""
    for episode in range(len(fold_indices)):
        fold, length, row = fold_indices[episode], body_lengths[episode], features[episode]
        parameters = unpack_scene_parameters(scene_parameters[fold, scene_indices[episode]])
        threshold = precision_thresholds[fold]
        matches, hits, uncovered_matches, uncovered_hits = extended_counts[episode]
        gain = _compute_body_gain(parameters, extended_counts[episode], length + 1, threshold)
        confidence = compute_m_estimate(parameters, uncovered_matches, uncovered_hits)
        shaping_reward = max(1 - np.log(confidence) / np.log(parameters.base_rate), 0)
        extended_gains[episode] = gain
        extended_shaping_rewards[episode] = shaping_reward if hits >= parameters.min_hits else 0
        row[_IS_EMPTY] = length == 0
        row[_BODY_LENGTH] = length / MAX_BODY_LENGTH
        row[_CONFIDENCE_MARGIN] = 2 * (confidence - threshold)
        row[_MEETS_MIN_HITS] = hits >= parameters.min_hits
        row[_MEETS_MIN_CONFIDENCE] = hits >= parameters.min_confidence * matches
        row[_LOG_EXTENDED_GAIN] = np.log(1 + max(gain, 0)) / 2
        if length > 0:
            current = counts[episode]
            current_gain = _compute_body_gain(parameters, current, length, threshold)
            current_confidence = compute_m_estimate(
                parameters, current[_UNCOVERED_MATCHES], current[_UNCOVERED_HITS]
            )
            row[_CONFIDENCE_CHANGE] = np.tanh(8 * (confidence - current_confidence))
            row[_RETAINED_HIT_FRACTION] = uncovered_hits / max(current[_UNCOVERED_HITS], 1)
            row[_HAS_POSITIVE_GAIN] = current_gain > 0
            row[_GAIN_CHANGE] = np.tanh(max(gain, 0) - max(current_gain, 0))


@inner_kernel
def _compute_body_gain(
    parameters: SceneParameters, counts: np.ndarray, body_length: int, threshold: float
) -> float:
    """Return the gain of a body with `counts`, at most `INADMISSIBLE_GAIN` if inadmissible."""
    cost = PAIR_COST * (body_length - 1)
    gain = compute_gain(
        parameters, counts[_UNCOVERED_MATCHES], counts[_UNCOVERED_HITS], cost, threshold
    )
    if is_admissible(parameters, counts[_MATCHES], counts[_HITS]):
        return gain
    return min(gain, 0) + INADMISSIBLE_GAIN


class BatchedFastText(nn.Module):
    """fastText's forward pass on rule rows, treating each body as a product."""

    def __init__(self, classifier: SceneClassifier) -> None:
        super().__init__()
        # NO_PAIR indexes the last row, which is zero.
        self.pair_vectors = torch.from_numpy(np.pad(classifier.pair_vectors, ((0, 1), (0, 0))))
        self.known_pairs = torch.from_numpy(np.append(classifier.known_pairs, False))
        self.end_vector = torch.from_numpy(classifier.end_vector)
        self.scene_vectors = torch.from_numpy(classifier.scene_vectors)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the (rule_count,) probability of each row's scene, given its body."""
        scenes, bodies = rows[:, 0], rows[:, 1:]
        token_counts = self.known_pairs[bodies].sum(1, keepdim=True) + 1
        mean = (self.pair_vectors[bodies].sum(1) + self.end_vector) / token_counts
        return (mean * self.scene_vectors[scenes]).sum(1).sigmoid()

    def predicts_scene(self, rows: np.ndarray) -> np.ndarray:
        return (self(torch.from_numpy(rows)) > 0.5).numpy()


class RuleReward:
    """The terminal reward: gain, shaping, classifier and feedback terms, less a length penalty."""

    def __init__(
        self, classifier: SceneClassifier, feedback_reward: FeedbackReward, settings: MinerSettings
    ) -> None:
        self.classifier = BatchedFastText(classifier)
        self.feedback_reward, self.settings = feedback_reward, settings

    def __call__(self, episodes: EpisodeBatch) -> np.ndarray:
        """Return the (episode_count,) rewards of the finished `episodes`."""
        # On a log scale, or the largest scenes would dominate.
        rewards = (
            np.log1p(np.maximum(episodes.gains, 0)) + _SHAPING_WEIGHT * episodes.shaping_rewards
        )
        rewards += self.settings.classifier_weight * self.classifier.predicts_scene(episodes.rows)
        rewards += self.feedback_reward(episodes.rows)
        rewards -= self.settings.length_weight * episodes.body_lengths
        return np.where(episodes.body_lengths > 0, rewards, _EMPTY_BODY_REWARD)
