"""Graph convolutional network (GCN) embeddings, which encode the graph's structure."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rulegen.errors import SettingsError
from rulegen.graph.triples import KnowledgeGraph
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import TrainingMetrics, TrainingPlan, fit_model

GCN_DIMENSIONS = 16
_STEP_COUNT = 60
_EDGES_PER_STEP = 20_000


def import_gcn_layer() -> Any:
    """Return the class `GCNConv`, or raise SettingsError if torch-geometric is missing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            from torch_geometric.nn import GCNConv
    except ImportError:
        raise SettingsError(
            "Training DRL-MHR needs torch-geometric. In a clone, run: pip install '.[graph]'"
        ) from None
    return GCNConv


class _GcnEncoder(nn.Module):
    """Two GCN layers (`first`, `second`) over learned inputs (`start`): checkpoint keys."""

    def __init__(self, entity_count: int) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(entity_count, GCN_DIMENSIONS))
        self.first, self.second = (
            import_gcn_layer()(GCN_DIMENSIONS, GCN_DIMENSIONS, cached=True) for _ in range(2)
        )

    def forward(self, edge_index: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(self.start, edge_index).tanh(), edge_index)


def train_gcn_embeddings(
    graph: KnowledgeGraph, seed: int, device: str, checkpoint: Checkpoint
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return unit-length entity and relation embeddings of `graph`, with inverse relations.

    Entities are trained to rank edges above random pairs. A relation is the mean of its tails.
    """
    edges = graph.add_inverse_triples(graph.train_triples)
    edge_index = torch.from_numpy(np.unique(edges[:, [0, 2]], axis=0).T.copy()).to(device)
    torch.manual_seed(seed)
    encoder = _GcnEncoder(len(graph.entities)).to(device)

    def compute_loss(
        rng: np.random.Generator, _progress: float
    ) -> tuple[torch.Tensor, TrainingMetrics]:
        batch_size, vectors = min(_EDGES_PER_STEP, len(edges)), encoder(edge_index)
        sample = edges[rng.integers(len(edges), size=batch_size)][:, [0, 2]].T
        sample = np.vstack([sample, rng.integers(len(graph.entities), size=batch_size)])
        head, tail, negative = functional.embedding(torch.from_numpy(sample).to(device), vectors)
        loss = functional.softplus((head * (negative - tail)).sum(1)).mean()
        return loss, {"loss": loss.item()}

    fit_model(
        encoder,
        compute_loss,
        dict,
        TrainingPlan("GCN", _STEP_COUNT, 0.05, seed, round_count=2),
        checkpoint.get_child("GCN"),
    )
    with torch.no_grad():
        entities = functional.normalize(encoder(edge_index)).cpu()
    relation, tail = torch.from_numpy(edges[:, 1:].T.copy())
    sums = torch.zeros(2 * len(graph.relations), GCN_DIMENSIONS).index_add(
        0, relation, entities[tail]
    )
    return entities, functional.normalize(sums)
