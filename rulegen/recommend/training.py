"""Trains the policy: a supervised warm-up, and then supervised and policy-gradient losses."""

from dataclasses import replace

import numpy as np
import torch

from rulegen.recommend.histories import PredictionPoints, ProductLists, PurchaseHistories
from rulegen.recommend.history_features import compute_repeat_features
from rulegen.recommend.policy import MASKED_LOGIT, RecommenderPolicy
from rulegen.recommend.scoring import compute_top_k_metrics, create_policy_scorer
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import StepFunction, TrainingMetrics, TrainingPlan, fit_model
from rulegen.training.policy_gradient import compute_group_advantage, compute_policy_loss
from rulegen.training.sampled_softmax import SampledItems, sample_items

ROLLOUT_LENGTH = 3
_ROLLOUTS_PER_POINT = 3
_TEACHER_FORCING_RATE = 0.2
"""The fraction of actions taken from the true continuation, because rewards are sparse."""
_SAMPLED_PRODUCT_COUNT = 1024
_MIN_STEPS, _MAX_STEPS = 200, 30_000
_ROUND_COUNT, _EARLY_STOPPING_ROUNDS = 6, 2
_ROLLOUT_POINT_COUNT = 16
_MAX_VALIDATION_USERS = 25_000
_FINE_TUNING_FRACTION = 0.1
_EVENT_DROPOUT, _LABEL_SMOOTHING = 0.3, 0.25
"""Regularisers that keep the policy from memorising histories."""

# Keys of the training log, which model files store.
LOSS_METRIC = "loss"
SEQUENCE_REWARD_METRIC = "sequence reward"
KNOWLEDGE_REWARD_METRIC = "knowledge reward"
VALID_NDCG_METRIC = "valid NDCG@10"
VALID_HIT_RATE_METRIC = "valid HR@10"


def compute_rollout_loss(
    policy: RecommenderPolicy,
    histories: PurchaseHistories,
    points: PredictionPoints,
    sample: SampledItems,
    targets: torch.Tensor,
    rng: np.random.Generator,
) -> tuple[torch.Tensor, TrainingMetrics]:
    """Return the REINFORCE loss and mean rewards of rollouts of `policy` from `points`.

    `sample` must contain the true continuations, and `targets` holds its items' vectors.
    """
    settings = policy.settings
    points = points.select_rows(np.repeat(np.arange(len(points.next_basket)), _ROLLOUTS_PER_POINT))
    past_products = histories.get_past_products(points, settings.history)
    repeat_features = compute_repeat_features(histories, points, len(policy.bias))
    future, delays = histories.get_future_products(points, ROLLOUT_LENGTH)
    rows, logit_correction = (
        np.arange(len(points.next_basket)),
        policy.to_tensor(sample.logit_correction),
    )
    logit_mask = logit_correction.new_zeros(len(rows), len(logit_correction))
    log_probability, proposed = logit_correction.new_zeros(len(rows)), []
    for _ in range(ROLLOUT_LENGTH):
        logits = (
            policy(policy.encode_state(past_products), sample.items, targets, repeat_features)
            + logit_correction
            + logit_mask
        )
        action_log_probability = logits.log_softmax(1)
        below_draw_mask = action_log_probability.detach().exp().cumsum(
            1
        ).cpu().numpy() < rng.random((len(rows), 1))
        columns = below_draw_mask.sum(axis=1).clip(max=len(logit_correction) - 1)
        true_actions = future.products[rng.integers(future.offsets[:-1], future.offsets[1:])]
        true_actions = sample.items.searchsorted(true_actions)
        is_available = (logit_mask[rows, true_actions] == 0).cpu().numpy()
        columns = np.where(
            is_available & (rng.random(len(rows)) < _TEACHER_FORCING_RATE), true_actions, columns
        )
        log_probability = log_probability + action_log_probability[rows, columns]
        logit_mask[rows, columns] = MASKED_LOGIT
        proposed.append(sample.items[columns])
        past_products = past_products.append_products(proposed[-1])
    actions = np.column_stack(proposed)
    sequence_reward = compute_sequence_reward(actions, future, delays, settings.discount)
    knowledge_reward = compute_knowledge_reward(actions, future, policy.graph_embeddings)
    rewards = (
        settings.sequence_weight * sequence_reward + settings.knowledge_weight * knowledge_reward
    )
    loss = compute_policy_loss(
        log_probability, compute_group_advantage(rewards.reshape(-1, _ROLLOUTS_PER_POINT))
    )
    return loss, {
        SEQUENCE_REWARD_METRIC: sequence_reward.mean(),
        KNOWLEDGE_REWARD_METRIC: knowledge_reward.mean(),
    }


def compute_sequence_reward(
    actions: np.ndarray, future: ProductLists, delays: np.ndarray, discount: float
) -> np.ndarray:
    """Return the discounted hits of `actions` (rollout_count, length) in the `future` products.

    A hit is multiplied by `discount` for each step of its position and of its entry in `delays`.
    """
    gains = (actions[future.segment_ids] == future.products[:, None]) * discount ** delays[:, None]
    return np.maximum.reduceat(gains, future.offsets[:-1]) @ discount ** np.arange(actions.shape[1])


def compute_knowledge_reward(
    actions: np.ndarray, future: ProductLists, vectors: np.ndarray
) -> np.ndarray:
    """Return the cosine similarity between the mean `vectors` of `actions` and of `future`."""
    proposed = vectors[actions].sum(axis=1)
    actual = np.add.reduceat(vectors[future.products], future.offsets[:-1])
    norms = np.linalg.norm(proposed, axis=1) * np.linalg.norm(actual, axis=1)
    return (proposed * actual).sum(axis=1) / (norms + 1e-9)


def train_policy(
    policy: RecommenderPolicy, histories: PurchaseHistories, seed: int, checkpoint: Checkpoint
) -> list[TrainingMetrics]:
    """Train `policy` on all but each user's last two baskets, and return the training log.

    The second-to-last basket is the validation set.
    """
    validation_points = histories.get_held_out_points("valid")
    validation_points = validation_points.select_rows(
        np.random.default_rng(0).permutation(len(validation_points.next_basket))[
            :_MAX_VALIDATION_USERS
        ]
    )

    def compute_validation_metrics() -> TrainingMetrics:
        metrics = compute_top_k_metrics(
            create_policy_scorer(policy, histories),
            histories,
            validation_points,
            policy.allow_repeats,
        )
        return {
            VALID_NDCG_METRIC: metrics["ndcg_at_10"],
            VALID_HIT_RATE_METRIC: metrics["hr_at_10"],
        }

    compute_loss, plan = (
        _create_loss_function(policy, histories, hold_out=True),
        _build_plan(policy, histories, seed),
    )
    return fit_model(
        policy, compute_loss, compute_validation_metrics, plan, checkpoint.get_child("policy")
    )


def fine_tune_policy(
    policy: RecommenderPolicy, histories: PurchaseHistories, seed: int, checkpoint: Checkpoint
) -> None:
    """Train `policy` briefly on every event, because the held-out ones are the most recent."""
    compute_loss, plan = (
        _create_loss_function(policy, histories, hold_out=False),
        _build_plan(policy, histories, seed),
    )
    step_count, learning_rate = (
        round(_FINE_TUNING_FRACTION * plan.step_count),
        plan.learning_rate / 2,
    )
    plan = replace(
        plan,
        title="On every event",
        step_count=step_count,
        learning_rate=learning_rate,
        round_count=1,
    )
    fit_model(
        policy, lambda rng, _: compute_loss(rng, 1), dict, plan, checkpoint.get_child("finished")
    )


def _compute_batch_size(histories: PurchaseHistories) -> int:
    """Return 1% of the number of training points, clipped to [32, 512]."""
    point_count = len(histories.get_training_points(hold_out=True).next_basket)
    return int(np.clip(point_count // 100, 32, 512))


def _build_plan(policy: RecommenderPolicy, histories: PurchaseHistories, seed: int) -> TrainingPlan:
    """Return the plan for `policy.settings.epochs` passes over `histories`."""
    point_count = len(histories.get_training_points(hold_out=True).next_basket)
    step_count = policy.settings.epochs * point_count // _compute_batch_size(histories)
    return TrainingPlan(
        title="Policy",
        step_count=int(np.clip(step_count, _MIN_STEPS, _MAX_STEPS)),
        learning_rate=policy.settings.learning_rate,
        seed=seed,
        round_count=_ROUND_COUNT,
        early_stopping_rounds=_EARLY_STOPPING_ROUNDS,
        weight_decay=0.1,
        selection_metric=VALID_NDCG_METRIC,
    )


def _create_loss_function(
    policy: RecommenderPolicy, histories: PurchaseHistories, hold_out: bool
) -> StepFunction:
    """Return the step function: sampled softmax, plus policy gradient after the warm-up."""
    settings, batch_size = policy.settings, _compute_batch_size(histories)
    training_points = histories.get_training_points(hold_out)
    frequencies = histories.count_product_baskets(hold_out) / len(histories.event_products)

    def compute_loss(
        rng: np.random.Generator, progress: float
    ) -> tuple[torch.Tensor, TrainingMetrics]:
        points = training_points.select_rows(
            rng.integers(len(training_points.next_basket), size=batch_size)
        )
        future, delays = histories.get_future_products(points, ROLLOUT_LENGTH)
        sample = sample_items(future.products, frequencies, _SAMPLED_PRODUCT_COUNT, rng)
        targets = policy.embed_targets(sample.items)
        past_products = histories.get_past_products(points, settings.history)
        keep_mask = rng.random(len(past_products.products)) >= _EVENT_DROPOUT
        keep_mask[past_products.offsets[1:] - 1] = True
        state = policy.encode_state(past_products.filter_products(keep_mask))
        logits = policy(
            state,
            sample.items,
            targets,
            compute_repeat_features(histories, points, len(frequencies)),
        )
        log_probability = (logits + policy.to_tensor(sample.logit_correction)).log_softmax(1)
        cells = future.segment_ids * len(sample.items) + sample.items.searchsorted(future.products)
        weights = settings.discount**delays
        weights = weights / np.bincount(future.segment_ids, weights)[future.segment_ids]
        target_log_probability = log_probability.flatten().index_select(0, policy.to_tensor(cells))
        loss = -target_log_probability @ policy.to_tensor(weights.astype(np.float32)) / batch_size
        metrics = {LOSS_METRIC: loss.item()}
        loss = loss - _LABEL_SMOOTHING * log_probability.clamp_min(MASKED_LOGIT / 2).mean()
        if progress < settings.warm_up or not settings.policy_weight:
            return loss, metrics
        rollout_points = points.select_rows(
            slice(_ROLLOUT_POINT_COUNT if settings.supervised_weight else batch_size // 4)
        )
        policy_loss, rewards = compute_rollout_loss(
            policy, histories, rollout_points, sample, targets, rng
        )
        loss = settings.supervised_weight * loss + settings.policy_weight * policy_loss
        return loss, metrics | rewards

    return compute_loss
