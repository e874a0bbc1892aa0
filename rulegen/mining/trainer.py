"""Trains the policy by REINFORCE with a group baseline, and collects each fold's candidates."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.console import show_progress
from rulegen.mining.classifier import SceneClassifier
from rulegen.mining.environment import (
    INADMISSIBLE_GAIN,
    EpisodeBatch,
    RoundState,
    RuleReward,
    build_round_state,
)
from rulegen.mining.examples import TrainingBatch, concatenate_batches
from rulegen.mining.fold_search import COLD_START_PLANS, FoldSearch, get_search_plan
from rulegen.mining.metrics import MiningLog, MiningRoundMetrics
from rulegen.mining.policy import RulePolicy
from rulegen.selection.encoding import stack_rows
from rulegen.selection.fold_data import FULL_DATA, get_scene_parameters
from rulegen.selection.folds import Fold, map_in_threads
from rulegen.selection.proposals import RuleProposals
from rulegen.training.policy_gradient import compute_group_advantage, compute_policy_loss

_INITIAL_PRECISION_THRESHOLD = 0.6
_MIN_PRECISION_THRESHOLD = 0.3
_WARM_START_GAIN_FACTOR = 5
"""The next night continues the search, so only a large change in the data needs more rounds."""
_SCENES_PER_ROUND = 100
# The policy converges early. After the warm-up most steps only sample, at a third of the cost.
_WARM_UP_STEPS = 32
_UPDATE_STEPS_PER_ROUND = 4
_DECODING_BATCH_SIZE = 4096


@contextmanager
def _use_one_torch_thread() -> Iterator[None]:
    """Limit torch to one thread: the batches are small, and threaded sums differ by machine."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class _EagerAdam(torch.optim.Adam):
    """Adam without the `torch.compile` decorators, which take over a second to import dynamo.

    `step` must be called with gradients disabled, which its decorator would otherwise do.
    """

    add_param_group = inspect.unwrap(torch.optim.Adam.add_param_group)
    step = inspect.unwrap(torch.optim.Adam.step)


class MiningStepResult(NamedTuple):
    episodes: EpisodeBatch
    mean_reward: float
    mean_entropy: float


class RuleTrainer:
    """Trains one policy for all folds. Rule ids for a seed depend on the order of `rng` draws."""

    def __init__(
        self,
        sample: Sample,
        folds: list[Fold],
        classifier: SceneClassifier,
        settings: LearningSettings,
    ) -> None:
        miner = settings.miner
        self.settings, self.miner_settings = settings, miner
        self.rng = np.random.default_rng(settings.seed)
        torch.manual_seed(settings.seed)
        keep_probability = min(0.5, 2 / miner.pairs_shown)
        self.policy = RulePolicy(sample, miner.hidden_size, keep_probability).to(settings.device)
        self.optimiser = _EagerAdam(self.policy.parameters(), miner.learning_rate, fused=True)
        self.reward_function = RuleReward(classifier, folds[FULL_DATA].feedback_reward, miner)
        self.fold_searches = [FoldSearch(index, fold, settings) for index, fold in enumerate(folds)]
        self.active_searches = [
            search for search in self.fold_searches if len(search.example_sampler)
        ]
        self.steps_per_round = round(
            miner.steps_per_round * max(1, len(sample.scenes) / _SCENES_PER_ROUND) ** 0.5
        )
        self.precision_thresholds = np.full(len(folds), _INITIAL_PRECISION_THRESHOLD)
        self.log = MiningLog()

    def load_warm_start(self, checkpoint: bytes, proposals: RuleProposals) -> None:
        """Start from a previous run's policy `checkpoint` and `proposals`.

        Each fold takes only its own proposals, which are independent of its validation set.
        """
        self.policy.load_weights(checkpoint)
        self.precision_thresholds, self.log.warm_start = proposals.precision_thresholds, True
        for search, rows, threshold in zip(
            self.fold_searches, proposals.rows_by_fold, self.precision_thresholds, strict=True
        ):
            search.pool.add_rows(stack_rows(rows, search.fold.previous_candidates), prune=False)
            search.select_rules(threshold)

    @_use_one_torch_thread()
    def train_policy(self) -> list[np.ndarray]:
        """Train with early stopping, and return the rule rows that each fold proposes."""
        improvements: list[float] = []
        with show_progress("Training the agent", self.miner_settings.max_rounds) as advance:
            while self.active_searches and not self._should_stop(improvements):
                improvements.append(self._run_round())
                advance(1)
        if not self.miner_settings.use_counts:
            self._decode_all_links()
            return [search.pool.rows for search in self.fold_searches]
        return map_in_threads(FoldSearch.build_shortlist, self.fold_searches)

    def _should_stop(self, improvements: list[float]) -> bool:
        """Return whether `max_rounds` is reached or recent `improvements` are below `min_gain`."""
        if len(improvements) >= self.miner_settings.max_rounds:
            return True
        min_rounds = 1 if self.log.warm_start else len(COLD_START_PLANS) + 1
        if not self.miner_settings.min_gain or len(improvements) < min_rounds:
            return False
        factor = _WARM_START_GAIN_FACTOR if self.log.warm_start else 1
        return improvements[-1] < factor * self.miner_settings.min_gain

    def _run_round(self) -> float:
        """Sample links, train on them and select rules. Return the relative improvement."""
        batch, state = self._sample_round()
        order = self.rng.permutation(len(batch.fold_indices))
        minibatches = list(map(batch.select_rows, np.array_split(order, self.steps_per_round)))
        steps = []
        for index, minibatch in enumerate(minibatches):
            with torch.set_grad_enabled(self._should_update_policy(index)):
                steps.append(self._run_step(minibatch, state))
        previous_objective = self._compute_objective()
        if state:
            greedy_episodes = self._decode_greedily(minibatches[0], state)
            self._collect_candidates([greedy_episodes, *(step.episodes for step in steps)])
        objective = self._compute_objective()
        self._log_round(steps)
        self._update_precision_thresholds()
        return (objective - previous_objective) / max(objective, 1)

    def _should_update_policy(self, step_index: int) -> bool:
        total_steps = len(self.log.rounds) * self.steps_per_round + step_index
        is_warm_up = total_steps < _WARM_UP_STEPS and not self.log.warm_start
        return (
            is_warm_up or step_index < _UPDATE_STEPS_PER_ROUND or not self.miner_settings.use_counts
        )

    def _sample_round(self) -> tuple[TrainingBatch, RoundState | None]:
        """Return a round's examples, and its state unless `use_counts` is off."""
        link_count = self.miner_settings.links_per_step * self.steps_per_round
        slot_count = self.miner_settings.pairs_shown
        if not self.miner_settings.use_counts:
            sampler = self.active_searches[-1].example_sampler
            links = self.rng.integers(len(sampler), size=link_count)
            return sampler.build_unranked_batch(links, slot_count), None
        uncovered = [search.sample_uncovered_products(self.rng) for search in self.fold_searches]
        samplers = [search.example_sampler for search in self.active_searches]
        links_per_fold = math.ceil(link_count / len(samplers))
        batches = [
            sampler.sample_prioritised_batch(
                links_per_fold, uncovered[sampler.fold_index], slot_count, self.rng
            )
            for sampler in samplers
        ]
        state = build_round_state([search.fold_data for search in self.fold_searches], uncovered)
        return concatenate_batches(batches), state

    def _run_step(self, batch: TrainingBatch, state: RoundState | None) -> MiningStepResult:
        """Sample episodes for `batch` and, if gradients are enabled, take one REINFORCE step."""
        group_size = self.miner_settings.bodies_per_link
        episodes = EpisodeBatch(
            batch, group_size, self.settings.max_body, state, self.precision_thresholds
        )
        rollout = self.policy.run_episodes(batch, episodes, self.rng)
        rewards = self.reward_function(episodes).reshape(-1, group_size)
        entropy_bonus = self.miner_settings.entropy_weight * rollout.entropy
        loss = compute_policy_loss(
            rollout.log_probability, compute_group_advantage(rewards), entropy_bonus
        )
        if loss.requires_grad:
            self.policy.zero_grad()
            loss.backward()
            with torch.no_grad():
                self.optimiser.step()
        return MiningStepResult(episodes, rewards.mean(), rollout.entropy.mean().item())

    @torch.no_grad()
    def _decode_greedily(self, batch: TrainingBatch, state: RoundState | None) -> EpisodeBatch:
        episodes = EpisodeBatch(batch, 1, self.settings.max_body, state, self.precision_thresholds)
        self.policy.run_episodes(batch, episodes, None)
        return episodes

    def _collect_candidates(self, batches: list[EpisodeBatch]) -> None:
        """Add the admissible bodies of `batches` to their folds' pools, then run local search."""
        rows = np.concatenate([batch.rows for batch in batches])
        fold_indices = np.concatenate([batch.fold_indices for batch in batches])
        uncovered_counts = np.concatenate([batch.uncovered_counts for batch in batches])
        is_admissible = np.concatenate([batch.gains for batch in batches]) > INADMISSIBLE_GAIN
        plan = get_search_plan(len(self.log.rounds), is_warm_start=self.log.warm_start)

        def update_search(search: FoldSearch) -> None:
            fold_index = search.example_sampler.fold_index
            in_fold, threshold = fold_indices == fold_index, self.precision_thresholds[fold_index]
            search.pool.add_rows(rows[in_fold & is_admissible])
            if self.miner_settings.edits:
                rejected = in_fold & ~is_admissible
                near_misses = search.find_near_misses(rows[rejected], uncovered_counts[rejected])
                search.run_local_search(threshold, plan, near_misses)
            search.select_rules(threshold)

        map_in_threads(update_search, self.active_searches)

    def _decode_all_links(self) -> None:
        """Add the paper's raw rules: each link's greedy body, if fastText predicts its scene."""
        sampler = self.fold_searches[FULL_DATA].example_sampler
        for start in range(0, len(sampler), _DECODING_BATCH_SIZE):
            links = np.arange(start, min(start + _DECODING_BATCH_SIZE, len(sampler)))
            batch = sampler.build_unranked_batch(links, self.miner_settings.pairs_shown)
            rows = self._decode_greedily(batch, None).rows
            is_predicted = self.reward_function.classifier.predicts_scene(rows)
            for search in self.fold_searches:
                in_fold = search.example_sampler.is_in_training_set(sampler.product_indices[links])
                search.pool.add_rows(rows[is_predicted & in_fold])

    def _compute_objective(self) -> float:
        """Return the training true positives beyond the precision thresholds, over all folds."""
        predicted, true_positives = np.transpose(
            [search.count_total_links(search.fold_data.train_mask) for search in self.fold_searches]
        )
        return true_positives.sum() - self.precision_thresholds @ predicted

    def _update_precision_thresholds(self) -> None:
        """Move each fold's threshold towards the one that calibration will set.

        It follows the validation results of the other folds and never its own, which must not
        influence the rules that they measure.
        """
        validation_counts = np.array(
            [
                search.fold.count_evaluation_links(
                    search.selected_rows, search.fold_data.validation_mask
                ).sum(axis=0)
                for search in self.fold_searches
            ]
        )
        predicted, true_positives = (validation_counts.sum(axis=0) - validation_counts).T
        target = self.settings.target_precision
        # A proportional controller on the precision, smoothed by 10 pseudo-links at the target.
        shortfall = target - (true_positives + 10 * target) / (predicted + 10)
        self.precision_thresholds = np.clip(
            self.precision_thresholds + np.clip(2 * shortfall, -0.1, 0.1),
            _MIN_PRECISION_THRESHOLD,
            target,
        )

    def _log_round(self, steps: list[MiningStepResult]) -> None:
        search = self.fold_searches[FULL_DATA]
        _, true_positives = search.count_total_links(search.fold_data.train_mask)
        self.log.episodes += sum(len(step.episodes.rows) for step in steps)
        self.log.rounds.append(
            MiningRoundMetrics(
                step=(len(self.log.rounds) + 1) * len(steps),
                reward=np.mean([step.mean_reward for step in steps]),
                entropy=np.mean([step.mean_entropy for step in steps]),
                body_length=np.mean([step.episodes.body_lengths.mean() for step in steps]),
                bodies=len(search.pool.rows),
                coverage=true_positives / get_scene_parameters(search.fold_data).link_count.sum(),
            )
        )
