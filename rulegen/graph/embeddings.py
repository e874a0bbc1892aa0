"""The knowledge graph embeddings ConvE and TransE, trained with sampled softmax.

Class names are checkpoint file names, and parameter names are state-dict keys.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rulegen.graph.ranking import (
    VALID_MRR_METRIC,
    FilteredRanker,
    compute_ranking_metrics,
    sample_validation_triples,
)
from rulegen.graph.triples import TRAIN, VALID, KnowledgeGraph
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import TrainingMetrics, TrainingPlan, fit_model
from rulegen.training.sampled_softmax import sample_items

_CHANNEL_COUNT = 16
_IMAGE_WIDTH = 8
_SAMPLED_ENTITY_COUNT = 512
_MAX_EPOCHS = 100


class GraphEmbedding(nn.Module):
    """A model that scores tails for (head, relation) queries. Inverse relations are included."""

    learning_rate: float
    weight_decay: float

    def __init__(self, graph: KnowledgeGraph, dimensions: int) -> None:
        super().__init__()
        self.entities = nn.Parameter(0.05 * torch.randn(len(graph.entities), dimensions))
        self.bias = nn.Parameter(torch.zeros(len(graph.entities)))

    def encode_queries(self, heads: torch.Tensor, relations: torch.Tensor) -> torch.Tensor:
        """Return (query_count, dimensions) vectors from head vectors and relation indices."""
        raise NotImplementedError

    def compute_logits(
        self, query_vectors: torch.Tensor, tails: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        """Return the (query_count, tail_count) logits of the vectors `tails`, with `bias`."""
        raise NotImplementedError

    @torch.no_grad()
    def score_tails(self, queries: np.ndarray) -> np.ndarray:
        """Return (query_count, entity_count) logits for the (head, relation) rows of `queries`."""
        heads, relations = torch.from_numpy(queries).to(self.bias.device).T
        query_vectors = self.encode_queries(self.entities[heads], relations)
        return self.compute_logits(query_vectors, self.entities, self.bias).cpu().numpy()


class ConvE(GraphEmbedding):
    """A 2D convolution over the head and relation vectors (Dettmers et al., 2018)."""

    learning_rate, weight_decay = 0.01, 0.1

    def __init__(self, graph: KnowledgeGraph, dimensions: int, dropout: float) -> None:
        super().__init__(graph, dimensions)
        self.relations = nn.Parameter(0.05 * torch.randn(2 * len(graph.relations), dimensions))
        cell_count = (2 * dimensions // _IMAGE_WIDTH - 2) * (_IMAGE_WIDTH - 2)
        self.network = nn.Sequential(
            *(nn.BatchNorm2d(1), nn.Dropout(dropout), nn.Conv2d(1, _CHANNEL_COUNT, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(_CHANNEL_COUNT * cell_count, dimensions)),
            *(nn.Dropout(dropout), nn.BatchNorm1d(dimensions)),
        )

    def encode_queries(self, heads: torch.Tensor, relations: torch.Tensor) -> torch.Tensor:
        # Rows alternate, so that every filter sees both the head and the relation.
        parts = (heads, self.relations.index_select(0, relations))
        image = torch.stack([part.view(len(heads), -1, _IMAGE_WIDTH) for part in parts], 2)
        return self.network(image.view(len(heads), 1, -1, _IMAGE_WIDTH))

    def compute_logits(
        self, query_vectors: torch.Tensor, tails: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        return torch.addmm(bias, query_vectors, tails.T)


class TransE(GraphEmbedding):
    """A relation is a translation from head to tail (Bordes et al., 2013)."""

    learning_rate, weight_decay = 0.02, 0.05

    def __init__(self, graph: KnowledgeGraph, dimensions: int) -> None:
        super().__init__(graph, dimensions)
        self.forwards = nn.Parameter(0.05 * torch.randn(len(graph.relations), dimensions))

    @property
    def relations(self) -> torch.Tensor:
        """The vectors of the forward relations (`forwards`), followed by their inverses."""
        return torch.cat([self.forwards, -self.forwards])

    def encode_queries(self, heads: torch.Tensor, relations: torch.Tensor) -> torch.Tensor:
        return heads + self.relations.index_select(0, relations)

    def compute_logits(
        self, query_vectors: torch.Tensor, tails: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        """Return minus the squared distance between each query and each tail."""
        squared_norms = query_vectors.square().sum(1, keepdim=True) + tails.square().sum(1)
        return torch.addmm(squared_norms, query_vectors, tails.T, beta=-1, alpha=2)


def train_embedding(
    model: GraphEmbedding, graph: KnowledgeGraph, max_steps: int, seed: int, checkpoint: Checkpoint
) -> None:
    """Train `model` in place on `graph` for at most `max_steps`, selecting by validation MRR."""
    edges, device = graph.add_inverse_triples(graph.train_triples), model.bias.device
    tail_frequencies = np.bincount(edges[:, 2], minlength=len(graph.entities)) / len(edges)
    batch_size = int(np.clip(len(edges) // 40, 64, 1024))
    validation_triples = sample_validation_triples(graph.splits.get(VALID, edges[:0]))
    ranker = FilteredRanker(graph, [TRAIN, VALID]) if len(validation_triples) else None

    def compute_loss(
        rng: np.random.Generator, _progress: float
    ) -> tuple[torch.Tensor, TrainingMetrics]:
        heads, relations, tails = edges[rng.integers(len(edges), size=batch_size)].T
        sample = sample_items(tails, tail_frequencies, _SAMPLED_ENTITY_COUNT, rng)
        arrays = np.append(heads, sample.items), relations, sample.items.searchsorted(tails)
        entity_indices, relation_indices, columns = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        # One lookup, because each makes a gradient as large as the table.
        vectors = model.entities.index_select(0, entity_indices)
        bias = model.bias.index_select(0, entity_indices[batch_size:])
        logits = model.compute_logits(
            model.encode_queries(vectors[:batch_size], relation_indices), vectors[batch_size:], bias
        )
        logits = logits + torch.from_numpy(sample.logit_correction).to(device)
        loss = functional.cross_entropy(logits, columns)
        return loss, {"loss": loss.item()}

    def compute_validation_metrics() -> TrainingMetrics:
        if ranker is None:
            return {}
        ranks = ranker.compute_ranks(validation_triples, model.score_tails)
        return {VALID_MRR_METRIC: compute_ranking_metrics(ranks)["mrr"]}

    step_count = min(max_steps, _MAX_EPOCHS * -(-len(edges) // batch_size))
    plan = TrainingPlan(
        type(model).__name__,
        step_count,
        model.learning_rate,
        seed,
        weight_decay=model.weight_decay,
        selection_metric=VALID_MRR_METRIC,
    )
    fit_model(
        model, compute_loss, compute_validation_metrics, plan, checkpoint.get_child(plan.title)
    )


def train_transe(
    graph: KnowledgeGraph,
    dimensions: int,
    max_steps: int,
    seed: int,
    device: str,
    checkpoint: Checkpoint,
) -> TransE:
    """Return a frozen TransE model on the CPU, trained on `graph` for at most `max_steps`."""
    torch.manual_seed(seed)
    model = TransE(graph, dimensions).to(device)
    train_embedding(model, graph, max_steps, seed, checkpoint)
    return model.cpu().requires_grad_(False)
