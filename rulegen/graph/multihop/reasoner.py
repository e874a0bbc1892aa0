"""DRL-MHR: trains ConvE, the GCN and the policy in sequence, and answers queries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from rulegen.config.graph import GraphSettings
from rulegen.errors import RulegenError
from rulegen.graph.adjacency import build_edge_index
from rulegen.graph.embeddings import ConvE, train_embedding
from rulegen.graph.environment import build_queries
from rulegen.graph.multihop.beam_search import BeamSearchResult, run_beam_search
from rulegen.graph.multihop.gcn import import_gcn_layer, train_gcn_embeddings
from rulegen.graph.multihop.policy import MultiHopPolicy
from rulegen.graph.multihop.rollouts import compute_rollout_loss, sample_rollouts
from rulegen.graph.ranking import (
    VALID_MRR_METRIC,
    FilteredRanker,
    TailScorer,
    compute_ranking_metrics,
    sample_validation_triples,
)
from rulegen.graph.triples import TRAIN, VALID, KnowledgeGraph
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import TrainingMetrics, TrainingPlan, fit_model

_QUERIES_PER_STEP = 256
_MAX_EPOCHS = 30
_ENTITY_WEIGHT_GRID = (0, 0.25, 0.5, 0.75, 1)
_VALIDATION_BEAM_WIDTH = 32
_ENTITY_WEIGHT_METRIC = "trust"
"""A key of the training log, which model files store."""


@dataclass
class MultiHopReasoner:
    """A DRL-MHR model with its graph."""

    graph: KnowledgeGraph
    settings: GraphSettings
    conve: ConvE
    gcn_embeddings: tuple[torch.Tensor, torch.Tensor]
    relations: list[int]
    """The relations that the agent was trained on. Empty means all."""
    entity_weight: float = 1
    """The multiplier of entity vectors, chosen on validation. They were fitted to the training
    triples, so they are less reliable on other queries than the policy learns to expect."""
    training_log: list[TrainingMetrics] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.conve.eval().requires_grad_(False)
        self.edges = build_edge_index(self.graph, self.settings.max_edges)
        self.policy = MultiHopPolicy(self.conve, self.gcn_embeddings, self.settings).to(
            self.conve.bias.device
        )

    def filter_trained_relations(self, triples: np.ndarray) -> np.ndarray:
        """Return the rows of `triples` whose relation the agent was trained on."""
        return triples[np.isin(triples[:, 1], self.relations)] if self.relations else triples

    def search_answers(
        self, queries: np.ndarray, entity_weight: float | None = None, beam_width: int | None = None
    ) -> BeamSearchResult:
        """Run beam search for the (head, relation) `queries`. None selects the model's value."""
        entity_weight = self.entity_weight if entity_weight is None else entity_weight
        return run_beam_search(
            self.policy, self.edges, queries, beam_width or self.settings.beam, entity_weight
        )

    def score_tails(
        self, queries: np.ndarray, entity_weight: float | None = None, beam_width: int | None = None
    ) -> np.ndarray:
        """Return the (query_count, entity_count) log-probabilities of `search_answers`."""
        result = self.search_answers(queries, entity_weight, beam_width)
        with np.errstate(divide="ignore"):
            return np.log(result.compute_probabilities(self.settings.sum_paths))

    def get_scorers(self) -> dict[str, TailScorer]:
        """Return the agent's scorer and its ablations, keyed by the output field `ranked_by`."""

        def rerank_by_conve(queries: np.ndarray) -> np.ndarray:
            return np.where(
                self.score_tails(queries) > -np.inf, self.conve.score_tails(queries), -np.inf
            )

        return {
            "agent": self.score_tails,
            "agent, entity vectors hidden": partial(self.score_tails, entity_weight=0),
            "agent's answers, re-ranked by ConvE": rerank_by_conve,
            "ConvE alone": self.conve.score_tails,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the model file format."""
        return {
            "graph": self.graph.to_dict(),
            "settings": self.settings.model_dump(),
            "conve": self.conve.state_dict(),
            "gcn": self.gcn_embeddings,
            "policy": self.policy.state_dict(),
            "relations": self.relations,
            "trust": self.entity_weight,
            "log": self.training_log,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> MultiHopReasoner:
        graph = KnowledgeGraph.from_dict(data["graph"])
        settings = GraphSettings(**data["settings"])
        conve = ConvE(graph, settings.dimensions, settings.embedding_dropout)
        conve.load_state_dict(data["conve"])
        reasoner = cls(
            graph, settings, conve, data["gcn"], data["relations"], data["trust"], data["log"]
        )
        reasoner.policy.load_state_dict(data["policy"])
        return reasoner


def train_reasoner(
    graph: KnowledgeGraph,
    settings: GraphSettings,
    seed: int,
    device: str,
    checkpoint: Checkpoint,
    relations: Sequence[int] = (),
) -> MultiHopReasoner:
    """Return a reasoner trained on `graph`, for queries of `relations` (default: all)."""
    import_gcn_layer()
    torch.manual_seed(seed)
    conve = ConvE(graph, settings.dimensions, settings.embedding_dropout).to(device)
    train_embedding(conve, graph, settings.embedding_steps, seed, checkpoint)
    gcn = train_gcn_embeddings(graph, seed, device, checkpoint)
    torch.manual_seed(seed)
    reasoner = MultiHopReasoner(graph, settings, conve, gcn, list(relations))
    _train_agent(reasoner, seed, checkpoint)
    return reasoner


def _train_agent(reasoner: MultiHopReasoner, seed: int, checkpoint: Checkpoint) -> None:
    """Train `reasoner.policy`, and choose `reasoner.entity_weight` by validation MRR."""
    graph, settings, policy = reasoner.graph, reasoner.settings, reasoner.policy
    train_triples = reasoner.filter_trained_relations(graph.train_triples)
    validation_triples = sample_validation_triples(
        reasoner.filter_trained_relations(graph.splits[VALID])
    )
    if not len(train_triples):
        raise RulegenError("No training triple has that relation, so there is nothing to learn.")
    ranker = FilteredRanker(graph, [TRAIN, VALID])
    cumulative_weights = _compute_sampling_weights(train_triples, validation_triples).cumsum()
    hiding_rate = _compute_edge_hiding_rate(graph) if settings.hints else 0
    entity_weights = (
        _ENTITY_WEIGHT_GRID if settings.blind_share and len(validation_triples) else (1,)
    )

    def compute_loss(
        rng: np.random.Generator, _progress: float
    ) -> tuple[torch.Tensor, TrainingMetrics]:
        batch = train_triples[
            cumulative_weights.searchsorted(cumulative_weights[-1] * rng.random(_QUERIES_PER_STEP))
        ]
        queries = build_queries(batch, rng.random(len(batch)) < hiding_rate)
        rollouts = sample_rollouts(policy, reasoner.edges, queries, settings, rng)
        return compute_rollout_loss(policy, queries, rollouts, settings)

    def compute_validation_mrr(entity_weight: float) -> float:
        scorer = partial(
            reasoner.score_tails,
            entity_weight=entity_weight,
            beam_width=min(settings.beam, _VALIDATION_BEAM_WIDTH),
        )
        return compute_ranking_metrics(ranker.compute_ranks(validation_triples, scorer))["mrr"]

    def compute_validation_metrics() -> TrainingMetrics:
        if not len(validation_triples):
            return {}
        mrr, entity_weight = max(
            (compute_validation_mrr(entity_weight), entity_weight)
            for entity_weight in entity_weights
        )
        return {VALID_MRR_METRIC: mrr, _ENTITY_WEIGHT_METRIC: entity_weight}

    step_count = min(
        settings.agent_steps, max(_MAX_EPOCHS * len(train_triples) // _QUERIES_PER_STEP, 100)
    )
    plan = TrainingPlan(
        "Agent",
        step_count,
        settings.learning_rate,
        seed,
        round_count=8,
        weight_decay=0.05,
        selection_metric=VALID_MRR_METRIC,
    )
    reasoner.training_log = fit_model(
        policy, compute_loss, compute_validation_metrics, plan, checkpoint.get_child("agent")
    )
    best_metrics = max(
        reversed(reasoner.training_log), key=lambda metrics: metrics.get(VALID_MRR_METRIC, 0)
    )
    reasoner.entity_weight = best_metrics.get(_ENTITY_WEIGHT_METRIC, 1)


def _compute_sampling_weights(
    train_triples: np.ndarray, validation_triples: np.ndarray
) -> np.ndarray:
    """Return a sampling weight for each of `train_triples`.

    Half of the mass is uniform. Half follows the relation frequencies of `validation_triples`,
    which approximate those of future queries.
    """
    relation = train_triples[:, 1]
    validation_fraction = np.bincount(validation_triples[:, 1], minlength=relation.max() + 1)[
        relation
    ] / max(len(validation_triples), 1)
    return 1 / len(train_triples) + validation_fraction / np.bincount(relation)[relation]


def _compute_edge_hiding_rate(graph: KnowledgeGraph) -> float:
    """Return the probability of hiding every direct edge between a head and its answer.

    It is set so that training queries have such an edge no more often than validation queries.
    """
    entity_count, validation_triples = len(graph.entities), graph.splits[VALID]
    edges = graph.add_inverse_triples(graph.train_triples)
    pairs, counts = np.unique(edges[:, 0] * entity_count + edges[:, 2], return_counts=True)
    parallel_edge_fraction = counts[counts > 1].sum() / len(edges)
    if not len(validation_triples) or not parallel_edge_fraction:
        return 0
    return max(
        1
        - np.isin(validation_triples[:, 0] * entity_count + validation_triples[:, 2], pairs).mean()
        / parallel_edge_fraction,
        0,
    )
