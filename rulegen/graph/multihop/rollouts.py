"""The rollouts, rewards and loss that train DRL-MHR's policy."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from rulegen.config.graph import GraphSettings
from rulegen.graph import environment
from rulegen.graph.adjacency import EdgeIndex
from rulegen.graph.environment import GREEDY, GUIDED, RANDOM, SAMPLED, QueryBatch
from rulegen.graph.multihop.policy import KeyValueCache, MultiHopPolicy
from rulegen.training.loop import TrainingMetrics
from rulegen.training.policy_gradient import compute_policy_loss

_FREE_ROLLOUT_WEIGHT = 0.1
"""The loss weight of free rollouts relative to guided ones, whose gradient has less variance."""


class RolloutBatch(NamedTuple):
    """Fields have leading shape (query_count, rollout_count), with the guided rollouts first."""

    log_probability: torch.Tensor
    importance_weight: np.ndarray
    """For a guided rollout, the product over hops of the policy's mass on the allowed actions."""
    last_edge: np.ndarray
    """Source, relation and target."""
    completed_mask: np.ndarray
    """False for a rollout that ran out of valid actions."""


def sample_rollouts(
    policy: MultiHopPolicy,
    edges: EdgeIndex,
    queries: QueryBatch,
    settings: GraphSettings,
    rng: np.random.Generator,
) -> RolloutBatch:
    """Return guided and free rollouts of `policy` for each of `queries`.

    Guided rollouts (`settings.steered_rollouts`) take only actions from which the answer is
    reachable. Rollouts with the same path prefix share one row of the forward pass.
    """
    shape = len(queries.head), settings.steered_rollouts + settings.free_rollouts
    guided_mask = np.tile(np.arange(shape[1]) < settings.steered_rollouts, shape[0])
    context = policy.build_context(queries, rng.random(shape[0]) >= settings.blind_share)
    paths = environment.create_initial_paths(queries)
    cache: KeyValueCache = []
    active, rows = np.arange(len(guided_mask)), np.repeat(np.arange(shape[0]), shape[1])
    log_probability = policy.to_tensor(np.zeros(len(guided_mask), np.float32))
    weight, completed_mask = np.ones(len(guided_mask)), np.ones(len(guided_mask), bool)
    last_edge = np.column_stack(
        [queries.head, np.full(shape[0], edges.self_loop_relation), queries.head]
    )
    last_edge = last_edge[rows]
    for remaining_hops in reversed(range(settings.hops)):
        action_space = environment.build_action_space(
            edges, queries, paths, is_last_hop=not remaining_hops
        )
        action_log_probability, cache = policy(context, paths, action_space, cache)
        reachable_mask = environment.compute_reachability_mask(
            edges, queries, paths, action_space, remaining_hops
        )
        modes = np.where(
            rng.random(len(rows)) < settings.epsilon,
            RANDOM,
            GREEDY if settings.greedy else SAMPLED,
        )
        modes[guided_mask[active]] = GUIDED
        probability = action_log_probability.detach().exp().cpu().numpy()
        actions, mass = environment.select_actions(
            action_space.offsets, probability, reachable_mask, rows, modes, rng.random(len(rows))
        )
        weight[active] *= mass
        completed_mask[active[actions < 0]] = False
        active, rows, actions = (array[actions >= 0] for array in (active, rows, actions))
        epsilon = np.where(guided_mask[active], 0, settings.epsilon)
        hop_log_probability = _mix_in_exploration(
            action_log_probability.index_select(0, policy.to_tensor(actions)),
            epsilon,
            np.diff(action_space.offsets)[rows],
        )
        log_probability = log_probability.index_add(
            0, policy.to_tensor(active), hop_log_probability
        )
        active, rows, actions = (
            array[action_space.relation[actions] != edges.self_loop_relation]
            for array in (active, rows, actions)
        )
        last_edge[active] = np.column_stack(
            [paths.entities[rows, -1], action_space.relation[actions], action_space.target[actions]]
        )
        if not len(actions) or not remaining_hops:
            break
        actions, rows = np.unique(actions, return_inverse=True)
        paths, parents = action_space.extend_paths(paths, actions)
        cache = [layer.index_select(0, policy.to_tensor(parents)) for layer in cache]
    return RolloutBatch(
        log_probability.view(shape),
        weight.reshape(shape),
        last_edge.reshape(*shape, 3),
        completed_mask.reshape(shape),
    )


def _mix_in_exploration(
    action_log_probability: torch.Tensor, epsilon: np.ndarray, action_counts: np.ndarray
) -> torch.Tensor:
    """Return each action's log-probability under the `epsilon` mixture of policy and uniform.

    Without the uniform term, a poor random action would lower its own probability without bound,
    and the network would diverge.
    """
    log_policy_weight, log_uniform = (
        torch.from_numpy(np.stack([1 - epsilon, epsilon / action_counts]))
        .to(action_log_probability)
        .log()
    )
    return torch.logaddexp(action_log_probability + log_policy_weight, log_uniform)


def compute_rewards(
    policy: MultiHopPolicy, queries: QueryBatch, rollouts: RolloutBatch, reward_shaping: bool
) -> np.ndarray:
    """Return (query_count, rollout_count) rewards: 1 for reaching the answer, otherwise 0.

    With `reward_shaping`, a miss earns the cosine similarity of its last edge to the queried edge.
    """
    correct_mask = rollouts.completed_mask & (rollouts.last_edge[..., 2] == queries.answer[:, None])
    if not reward_shaping:
        return correct_mask.astype(np.float32)

    def embed_triples(triples: np.ndarray) -> torch.Tensor:
        head, relation, tail = policy.to_tensor(triples).unbind(-1)
        parts = policy.entities[head], policy.known_relations[relation], policy.entities[tail]
        return torch.cat(parts, -1)

    query_vectors = embed_triples(np.column_stack(queries[:3]))[:, None]
    similarity = (
        functional.cosine_similarity(embed_triples(rollouts.last_edge), query_vectors, -1)
        .cpu()
        .numpy()
    )
    return np.where(correct_mask, 1, similarity * rollouts.completed_mask)


def compute_rollout_loss(
    policy: MultiHopPolicy, queries: QueryBatch, rollouts: RolloutBatch, settings: GraphSettings
) -> tuple[torch.Tensor, TrainingMetrics]:
    """Return the loss of `rollouts`, and the metrics of the free ones.

    Free rollouts use REINFORCE. Guided ones use self-normalised importance sampling to estimate the
    gradient of the log-probability of reaching the answer.
    """
    guided_count = settings.steered_rollouts
    free_rollouts = RolloutBatch(*(field[:, guided_count:] for field in rollouts))  # type: ignore[arg-type]
    rewards = compute_rewards(policy, queries, free_rollouts, settings.reward_shaping)
    loss = compute_policy_loss(
        free_rollouts.log_probability, policy.baseline.compute_advantage(rewards)
    )
    if guided_count:
        weight = rollouts.importance_weight[:, :guided_count]
        normalised_weight = (
            guided_count * weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
        )
        loss = _FREE_ROLLOUT_WEIGHT * loss + compute_policy_loss(
            rollouts.log_probability[:, :guided_count], normalised_weight
        )
    return loss, {"reward": float(rewards.mean()), "reached": float(np.mean(rewards == 1))}
