"""A linear model over one relation's chains.

Its features are the path-constrained random-walk probabilities of the path ranking algorithm (Lao
and Cohen, 2010).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from rulegen.config.graph import GraphSettings
from rulegen.errors import RulegenError
from rulegen.graph.adjacency import Adjacency, EdgeIndex, build_edge_index
from rulegen.graph.chains.agent import ChainAgent, RelationPath
from rulegen.graph.chains.tasks import RelationTask
from rulegen.graph.embeddings import TransE
from rulegen.graph.ranking import compute_map_metrics
from rulegen.graph.triples import TEST, TRAIN, VALID, KnowledgeGraph
from rulegen.jit import kernel
from rulegen.selection.feedback import compute_score_reward
from rulegen.store.chains import Chain, MinedChain
from rulegen.training.loop import TrainingMetrics

_MAX_FRONTIER_SIZE = 1000
"""The maximum number of entities expanded per hop, which bounds the cost of hubs."""
_NEUTRAL_SCORE = 3
"""The reviewer score, on the scale of 1 to 5, of a chain that nobody has scored."""


def follow_chain(
    edges: Adjacency, heads: np.ndarray, query_relation: int, chain: tuple[int, ...]
) -> csr_array:
    """Return the (head_count, entity_count) end probabilities of random walks along `chain`.

    A walk never returns to its head, or uses the head's edges of `query_relation`.
    """
    csr_parts = _propagate_walks(edges, heads.astype(np.int64), np.array(chain), query_relation)
    return csr_array(csr_parts, shape=(len(heads), len(edges.offsets) - 1))


@kernel
def _propagate_walks(
    edges: Adjacency, heads: np.ndarray, chain: np.ndarray, query_relation: int
) -> tuple:
    """Return the (data, indices, indptr) of the matrix of `follow_chain`."""
    sums, touched = np.zeros(len(edges.offsets)), np.empty(len(edges.offsets), np.int64)
    offsets, frontiers, probabilities = np.zeros(len(heads) + 1, np.int64), [], []
    for row, head in enumerate(heads):
        frontier, probability = (
            np.full(int(head >= 0 and chain[0] != query_relation), head),
            np.ones(1),
        )
        for relation in chain:
            if len(frontier) > _MAX_FRONTIER_SIZE:
                top_indices = np.argsort(-probability)[:_MAX_FRONTIER_SIZE]
                frontier, probability = frontier[top_indices], probability[top_indices]
            size = 0
            for index, entity in enumerate(frontier):
                relations = edges.relation[edges.offsets[entity] : edges.offsets[entity + 1]]
                start, end = (
                    np.searchsorted(relations, relation),
                    np.searchsorted(relations, relation + 1),
                )
                for target in edges.target[
                    edges.offsets[entity] + start : edges.offsets[entity] + end
                ]:
                    if target != head:
                        touched[size] = target
                        size += sums[target] == 0
                        sums[target] += max(probability[index] / (end - start), 1e-300)
            frontier = np.sort(touched[:size])
            probability = sums[frontier]
            sums[frontier] = 0
        frontiers.append(frontier)
        probabilities.append(probability)
        offsets[row + 1] = offsets[row] + len(frontier)
    columns, values = np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
    for row in range(len(heads)):
        columns[offsets[row] : offsets[row + 1]] = frontiers[row]
        values[offsets[row] : offsets[row + 1]] = probabilities[row]
    return values, columns, offsets


@dataclass
class ChainModel:
    """The weighted chains that predict `relation`. `test_pairs` is set for a benchmark task."""

    graph: KnowledgeGraph
    relation: int
    max_edges: int
    test_pairs: np.ndarray | None
    chains: list[RelationPath]
    weights: np.ndarray
    """Shape (chain_count, 2): the coefficients of the features of `_encode_probabilities`."""

    @cached_property
    def edges(self) -> EdgeIndex:
        """The edges to walk. A task uses every split's triples, except those of `relation`."""
        if self.test_pairs is None:
            return build_edge_index(self.graph, self.max_edges)
        splits = [
            self.graph.splits[name] for name in (TRAIN, VALID, TEST) if name in self.graph.splits
        ]
        triples = np.unique(np.vstack(splits), axis=0)
        return build_edge_index(self.graph, self.max_edges, triples[triples[:, 1] != self.relation])

    def compute_features(self, pairs: np.ndarray) -> np.ndarray:
        """Return the (pair_count, chain_count, 2) features of the (head, tail) rows of `pairs`."""
        heads, rows = np.unique(pairs[:, 0], return_inverse=True)
        tails, probabilities = pairs[:, 1], np.zeros((len(pairs), len(self.chains)))
        for index, chain in enumerate(self.chains):
            reached = follow_chain(self.edges.full, heads, self.relation, chain)
            probabilities[:, index] = reached[rows, tails] * (tails >= 0)
        return _encode_probabilities(probabilities)

    def score_tails(self, queries: np.ndarray) -> np.ndarray:
        """Return (query_count, entity_count) scores for `queries`; -inf means unreached."""
        scores = np.zeros((len(queries), len(self.graph.entities)))
        reached_mask = np.zeros(scores.shape, bool)
        for chain, weights in zip(self.chains, self.weights, strict=True):
            probabilities = follow_chain(
                self.edges.full, queries[:, 0], self.relation, chain
            ).tocoo()
            scores[probabilities.coords] += _encode_probabilities(probabilities.data) @ weights
            reached_mask[probabilities.coords] = True
        return np.where(reached_mask, scores, -np.inf)

    def get_best_chains(self, head: int, tails: np.ndarray) -> list[RelationPath]:
        """Return the chain that contributes most to each of `tails`, all reachable from `head`."""
        if not len(tails):
            return []
        features = self.compute_features(np.column_stack([np.full(len(tails), head), tails]))
        contributions = np.where(
            features[..., 0] > 0, (features * self.weights).sum(axis=2), -np.inf
        )
        return [self.chains[row.argmax()] for row in contributions]

    def evaluate_test_pairs(self) -> TrainingMetrics:
        """Return the mean average precisions on `test_pairs`, or {} if there are none."""
        if self.test_pairs is None:
            return {}
        scores = (self.compute_features(self.test_pairs) * self.weights).sum(axis=(1, 2))
        return compute_map_metrics(self.test_pairs, scores)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the model file format."""
        arrays = (self.test_pairs, self.weights)
        pairs, weights = (None if array is None else torch.from_numpy(array) for array in arrays)
        return {
            "max_edges": self.max_edges,
            "pairs": pairs,
            "chains": self.chains,
            "weights": weights,
        }

    @classmethod
    def from_dict(cls, graph: KnowledgeGraph, relation: int, data: dict[str, Any]) -> ChainModel:
        pairs = None if data["pairs"] is None else data["pairs"].numpy()
        weights = data["weights"].numpy()
        return cls(graph, relation, data["max_edges"], pairs, data["chains"], weights)


def train_chains(
    graph_name: str,
    graph: KnowledgeGraph,
    relation: int,
    task: RelationTask,
    transe: TransE,
    settings: GraphSettings,
    seed: int,
    reviewer_scores: Mapping[str, float],
) -> tuple[ChainModel, list[MinedChain], list[TrainingMetrics]]:
    """Mine and weight chains for `relation`. Return the model, its chains and the training log.

    `reviewer_scores` maps a chain id to its mean score.
    """
    from sklearn.linear_model import LogisticRegression

    def to_stored_chain(chain: RelationPath) -> Chain:
        return Chain(
            graph_name, graph.relations[relation], tuple(map(graph.format_relation, chain))
        )

    def compute_feedback_reward(chain: RelationPath) -> float:
        score = (
            reviewer_scores.get(to_stored_chain(chain).id, _NEUTRAL_SCORE)
            if reviewer_scores
            else _NEUTRAL_SCORE
        )
        return compute_score_reward(score, settings.chains.score_weight)

    pairs = task.train_pairs[task.train_pairs.min(axis=1) >= 0]
    true_mask = pairs[:, 2] == 1
    if not true_mask.any():
        raise RulegenError(f"{graph.relations[relation]} has no training pair to learn from.")
    model = ChainModel(graph, relation, settings.max_edges, task.test_pairs, [], np.zeros((0, 2)))
    triples = np.insert(pairs[true_mask, :2], 1, relation, axis=1)
    agent = ChainAgent(transe, model.edges, settings.chains, seed)
    agent.pretrain_policy(triples)
    agent.explore_chains(triples, compute_feedback_reward)
    model.chains = [
        chain for chain in agent.select_chains(compute_feedback_reward) if chain[0] != relation
    ]
    features = model.compute_features(pairs)
    model.weights = np.ones((len(model.chains), 2))
    if model.chains and not true_mask.all():
        regression = LogisticRegression(max_iter=500).fit(
            features.reshape(len(pairs), -1), true_mask
        )
        model.weights = regression.coef_.reshape(-1, 2)
    mined_chains = [
        MinedChain(
            chain=to_stored_chain(chain),
            walks=agent.walk_counts[chain],
            matches=int(match_mask.sum()),
            hits=int(match_mask[true_mask].sum()),
            example=" → ".join(map(graph.format_entity, agent.example_paths[chain])),
        )
        for chain, match_mask in zip(model.chains, features[..., 0].T, strict=True)
    ]
    return model, mined_chains, agent.training_log


def _encode_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return, on a new last axis, whether each probability is positive, and its square root."""
    return np.stack([probabilities > 0, np.sqrt(probabilities)], -1)
