"""HAI's agent, which selects the next relation from the current and the target entity."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from rulegen.config.graph import ChainSettings
from rulegen.console import show_progress
from rulegen.graph import environment
from rulegen.graph.adjacency import EdgeIndex
from rulegen.graph.embeddings import TransE
from rulegen.graph.environment import GUIDED, ActionSpace, PathBatch, QueryBatch
from rulegen.training.loop import TrainingMetrics
from rulegen.training.policy_gradient import MovingBaseline, compute_policy_loss
from rulegen.training.segments import get_segment_ids

RelationPath = tuple[int, ...]

_SuccessfulWalk = tuple[int, RelationPath, list[int]]
"""The query index, the chain and the visited entities of a walk that reached its answer."""

# The reward weights of the HAI paper.
_ACCURACY_WEIGHT, _LENGTH_WEIGHT, _DIVERSITY_WEIGHT = 0.05, 0.45, 0.1
_HIDDEN_SIZE = 128
_WALKS_PER_STEP = 256
_SEARCHES_PER_PAIR = 4
_MIN_SUPPORT = 2
_LOG_INTERVAL = 10


class ChainAgent(nn.Module):
    """A policy over relations, with statistics of the chains that it has discovered."""

    def __init__(
        self, transe: TransE, edges: EdgeIndex, settings: ChainSettings, seed: int
    ) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.rng, self.edges, self.settings = np.random.default_rng(seed), edges, settings
        self.entity_embeddings = nn.functional.normalize(transe.entities)
        self.relation_embeddings = transe.relations.numpy()
        self.network = nn.Sequential(
            *(nn.Linear(2 * self.entity_embeddings.shape[1], _HIDDEN_SIZE), nn.ReLU()),
            *(nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE), nn.ReLU()),
            nn.Linear(_HIDDEN_SIZE, edges.self_loop_relation),
        )
        self.optimiser = torch.optim.Adam(self.parameters(), 0.003, fused=True)
        self.baseline = MovingBaseline()
        self.walk_counts: Counter[RelationPath] = Counter()
        self.entity_pairs: dict[RelationPath, set[tuple[int, int]]] = defaultdict(set)
        self.example_paths: dict[RelationPath, list[int]] = {}
        self.training_log: list[TrainingMetrics] = []

    def forward(self, entity: np.ndarray, answer: np.ndarray) -> torch.Tensor:
        """Return (walk_count, relation_count) logits from the indices `entity` and `answer`."""
        return self.network(
            torch.cat([self.entity_embeddings[entity], self.entity_embeddings[answer]], 1)
        )

    def pretrain_policy(self, triples: np.ndarray) -> None:
        """Train by imitation learning on random paths whose chain joins several of `triples`."""
        queries = environment.build_queries(np.repeat(triples, _SEARCHES_PER_PAIR, axis=0))
        walks = [
            walk
            for length in range(1, self.settings.max_length + 1)
            for walk in self._sample_walks(
                queries, length, lambda _, action_space: 1 / action_space.fan_out, guided=True
            )
        ]
        pairs_by_chain = defaultdict(set)
        for _, chain, entities in walks:
            pairs_by_chain[chain].add((entities[0], entities[-1]))
        examples, supports = [], []
        for _, chain, entities in walks:
            if (support := len(pairs_by_chain[chain])) >= _MIN_SUPPORT:
                for entity, relation in zip(entities, chain, strict=False):
                    examples.append((entity, entities[-1], relation))
                    supports.append(support)
        if not examples:
            return
        example_array, weights = np.array(examples), np.sqrt(supports)
        for _ in range(self.settings.steps):
            batch = self.rng.choice(example_array, _WALKS_PER_STEP, p=weights / weights.sum())
            sources, answers, relations = batch.T
            loss = nn.functional.cross_entropy(self(sources, answers), torch.tensor(relations))
            self._apply_gradient_step(loss)

    def explore_chains(
        self, triples: np.ndarray, feedback_reward: Callable[[RelationPath], float]
    ) -> None:
        """Train with REINFORCE on `triples`, recording every chain that reaches an answer.

        `feedback_reward` returns the reward that reviewers' scores add to a chain.
        """
        rewards, chain_vector_sum = [], np.zeros(self.relation_embeddings.shape[1])
        with show_progress("Finding chains", self.settings.steps) as advance:
            for step in range(1, self.settings.steps + 1):
                queries = environment.build_queries(self.rng.choice(triples, _WALKS_PER_STEP))
                log_probability, walks = self._sample_policy_walks(queries)
                rewards.append(np.full(_WALKS_PER_STEP, -_ACCURACY_WEIGHT))
                mean_chain_vector = chain_vector_sum / max(len(self.walk_counts), 1)
                for walk_index, chain, entities in walks:
                    vector = self.relation_embeddings[list(chain)].sum(axis=0)
                    vector /= np.linalg.norm(vector) + 1e-9
                    rewards[-1][walk_index] = (
                        _compute_chain_reward(chain, feedback_reward)
                        - _DIVERSITY_WEIGHT * vector @ mean_chain_vector
                    )
                    if chain not in self.walk_counts:
                        chain_vector_sum += vector
                    self.walk_counts[chain] += 1
                    self.entity_pairs[chain].add((entities[0], entities[-1]))
                    self.example_paths.setdefault(chain, entities)
                self._apply_gradient_step(
                    compute_policy_loss(
                        log_probability, self.baseline.compute_advantage(rewards[-1])
                    )
                )
                if step % _LOG_INTERVAL == 0 or step == self.settings.steps:
                    reward = float(np.mean(rewards[-_LOG_INTERVAL:]))
                    self.training_log.append(
                        {"step": step, "reward": reward, "chains": len(self.walk_counts)}
                    )
                advance(1)

    def select_chains(self, feedback_reward: Callable[[RelationPath], float]) -> list[RelationPath]:
        """Return the best-supported chains whose `feedback_reward` is not negative."""
        chains = [
            chain
            for chain, pairs in self.entity_pairs.items()
            if len(pairs) >= _MIN_SUPPORT and feedback_reward(chain) >= 0
        ]
        chains.sort(key=lambda chain: -len(self.entity_pairs[chain]))
        return chains[: self.settings.max_chains]

    def _sample_policy_walks(
        self, queries: QueryBatch
    ) -> tuple[torch.Tensor, list[_SuccessfulWalk]]:
        """Return each query's log-probability under the policy, and the successful walks."""
        log_probability = torch.zeros(len(queries.head))

        def sample_relation(paths: PathBatch, action_space: ActionSpace) -> np.ndarray:
            nonlocal log_probability
            path_index, answer = (
                get_segment_ids(action_space.offsets),
                queries.answer[paths.query_index],
            )
            logit_mask = torch.full((len(answer), self.edges.self_loop_relation + 1), -40.0)
            logit_mask[path_index, action_space.relation] = 0
            relation_log_probability = (
                self(paths.entities[:, -1], answer) + logit_mask[:, :-1]
            ).log_softmax(1)
            chosen = torch.multinomial(relation_log_probability.detach().exp(), 1)
            walk_indices, hop_log_probability = (
                torch.from_numpy(paths.query_index),
                relation_log_probability.gather(1, chosen)[:, 0],
            )
            log_probability = log_probability.index_add(0, walk_indices, hop_log_probability)
            # A chain covers every edge of a relation, so it reaches the answer if any edge does.
            at_answer_mask = action_space.target == answer[path_index]
            return (action_space.relation == chosen.numpy()[path_index, 0]) * (
                1 + 1e9 * at_answer_mask
            )

        walks = self._sample_walks(queries, self.settings.max_length, sample_relation, guided=False)
        return log_probability, walks

    def _sample_walks(
        self,
        queries: QueryBatch,
        max_hops: int,
        weigh_actions: Callable[[PathBatch, ActionSpace], np.ndarray],
        guided: bool,
    ) -> list[_SuccessfulWalk]:
        """Sample one walk per query, and return those that reach the answer within `max_hops`.

        `weigh_actions` returns unnormalised action probabilities. If `guided` is set, only actions
        from which the answer is reachable are taken.
        """
        paths = environment.create_initial_paths(queries)
        walks: list[_SuccessfulWalk] = []
        for remaining_hops in reversed(range(max_hops)):
            action_space = environment.build_action_space(
                self.edges, queries, paths, is_last_hop=False
            )
            weights = weigh_actions(paths, action_space) * (
                action_space.relation != self.edges.self_loop_relation
            )
            allowed_mask = weights > 0
            if guided:
                allowed_mask &= environment.compute_reachability_mask(
                    self.edges, queries, paths, action_space, remaining_hops
                )
            rows = np.arange(len(paths.query_index))
            modes, draws = np.full(len(rows), GUIDED), self.rng.random(len(rows))
            actions, _ = environment.select_actions(
                action_space.offsets, weights.astype(np.float32), allowed_mask, rows, modes, draws
            )
            paths, _ = action_space.extend_paths(paths, actions[actions >= 0])
            at_answer_mask = paths.entities[:, -1] == queries.answer[paths.query_index]
            walk_indices, entities, relations = (
                field.tolist() for field in paths.select_rows(at_answer_mask)
            )
            walks += zip(walk_indices, map(tuple, relations), entities, strict=True)
            paths = paths.select_rows(~at_answer_mask)
            if not len(paths.query_index):
                break
        return walks

    def _apply_gradient_step(self, loss: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()


def _compute_chain_reward(
    chain: RelationPath, feedback_reward: Callable[[RelationPath], float]
) -> float:
    """Return the accuracy, length and feedback rewards of a successful `chain`, summed."""
    return _ACCURACY_WEIGHT + _LENGTH_WEIGHT / len(chain) + feedback_reward(chain)
