"""DRL-MHR's policy network: a distribution over actions, given the query and the path.

The names of submodules and parameters are state-dict keys in model files.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rulegen.config.graph import GraphSettings
from rulegen.graph.embeddings import ConvE
from rulegen.graph.environment import ActionSpace, PathBatch, QueryBatch
from rulegen.training.policy_gradient import MovingBaseline
from rulegen.training.segments import Segments

LAYER_COUNT = 3
_HEAD_COUNT = 4
_MAX_DENSE_ENTITY_COUNT = 1024
_SHORTCUT_SIZE = 16

KeyValueCache = list[torch.Tensor]
"""Each layer's keys and values, with shape (path_count, hop_count, 2, head_count, head_size)."""


class _TransformerLayer(nn.Module):
    """A pre-norm decoder layer: QKV (`project`), output (`mix`) and feed-forward (`feed`)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, token: torch.Tensor, previous_cache: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the output for `token` (path_count, width), and the extended cache."""
        query, key_value = (
            self.project(token).view(len(token), 1, 3, _HEAD_COUNT, -1).split([1, 2], 2)
        )
        cache = key_value if previous_cache is None else torch.cat([previous_cache, key_value], 1)
        keys, values = cache.unbind(2)
        weights = (keys * query.squeeze(2)).sum(-1, keepdim=True) * keys.shape[-1] ** -0.5
        token = token + self.mix((weights.softmax(1) * values).sum(1).flatten(1))
        return token + self.feed(token), cache


class PathEncoder(nn.Module):
    """A Transformer that encodes a path incrementally, one hop per call."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_TransformerLayer(width) for _ in range(LAYER_COUNT))
        self.norm = nn.LayerNorm(width)

    def forward(
        self, token: torch.Tensor, cache: KeyValueCache
    ) -> tuple[torch.Tensor, KeyValueCache]:
        new_cache = []
        for index, layer in enumerate(self.layers):
            token, layer_cache = layer(token, cache[index] if cache else None)
            new_cache.append(layer_cache)
        return self.norm(token), new_cache


class QueryContext(NamedTuple):
    """The policy's inputs that are constant along a path, with one row per query."""

    relation: torch.Tensor
    query_embedding: torch.Tensor
    """ConvE's query vector, padded to the width of an entity vector."""
    entity_weight: torch.Tensor
    """The multiplier of entity vectors. At 0, the policy sees only relations."""


class MultiHopPolicy(nn.Module):
    """Scores each action by its relation, its target and, optionally, structural hints."""

    entities: torch.Tensor
    known_relations: torch.Tensor

    def __init__(
        self, conve: ConvE, gcn: tuple[torch.Tensor, torch.Tensor], settings: GraphSettings
    ) -> None:
        """Concatenate the `conve` and `gcn` embeddings into frozen entity and relation tables."""
        super().__init__()
        self.encode_queries = conve.encode_queries
        self.use_hints = settings.hints
        self.conve_dimensions = settings.dimensions
        # Scale ConvE's part to about unit norm, like the GCN's. `build_context` compensates.
        self.conve_scale = conve.entities.norm(dim=1).mean().item()
        semantic = torch.column_stack([conve.entities, conve.bias]).cpu() / self.conve_scale
        relations = torch.cat([functional.normalize(conve.relations).cpu(), gcn[1]], 1)
        self.register_buffer("entities", torch.cat([semantic, gcn[0]], 1), persistent=False)
        self.register_buffer("known_relations", functional.pad(relations, (0, 0, 0, 1)), False)

        width, entity_size, relation_count = (
            settings.hidden_size,
            self.entities.shape[1],
            len(relations) + 1,
        )
        # `read_relation` and `read_entity` project the frozen embeddings to the hidden width.
        self.read_relation = nn.Linear(relations.shape[1], width)
        self.own_relations = nn.Parameter(0.5 * torch.randn(3, relation_count, width))
        """Learned offsets to a relation's projection: as query, as past hop and as action."""
        self.read_entity = nn.Linear(entity_size, width, bias=False)
        # Positional embeddings.
        self.hops = nn.Parameter(0.5 * torch.randn(settings.hops, width))
        self.encoder = PathEncoder(width)
        self.output_sizes = [width, entity_size, _SHORTCUT_SIZE, 1, 1]
        # The output head, whose result is split by `output_sizes`.
        self.decide = nn.Sequential(
            nn.Linear(3 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, sum(self.output_sizes))
        )
        # Embeddings of `ActionSpace.shortcut_relation`.
        self.shortcuts = nn.Parameter(0.1 * torch.randn(relation_count, _SHORTCUT_SIZE))
        self.baseline = MovingBaseline()

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.entities.device)

    @torch.no_grad()
    def build_context(self, queries: QueryBatch, entity_weight: np.ndarray) -> QueryContext:
        """Return the context of `queries`. `entity_weight` has shape (query_count,)."""
        relation = self.to_tensor(queries.relation)
        heads = (
            self.entities[self.to_tensor(queries.head), : self.conve_dimensions] * self.conve_scale
        )
        embedding = (
            functional.pad(self.encode_queries(heads, relation), (0, 1), value=1) * self.conve_scale
        )
        embedding = functional.pad(embedding, (0, self.entities.shape[1] - embedding.shape[1]))
        return QueryContext(
            relation, embedding, self.to_tensor(entity_weight.astype(np.float32))[:, None]
        )

    def forward(
        self,
        context: QueryContext,
        paths: PathBatch,
        action_space: ActionSpace,
        cache: KeyValueCache,
    ) -> tuple[torch.Tensor, KeyValueCache]:
        """Return each action's log-probability, and `cache` (one row per path) with this hop."""
        query_index, hop = self.to_tensor(paths.query_index), paths.relations.shape[1]
        relation, query_embedding, entity_weight = (field[query_index] for field in context)
        query_relations, path_relations, action_relations = (
            self.read_relation(self.known_relations) + self.own_relations
        )
        query_relation = query_relations.index_select(0, relation)
        current_entity = self.read_entity(
            self.entities[self.to_tensor(paths.entities[:, -1])] * entity_weight
        )
        token = query_relation + current_entity + self.hops[hop]
        if hop:
            token = token + path_relations.index_select(0, self.to_tensor(paths.relations[:, -1]))
        history, cache = self.encoder(token, cache)
        outputs = self.decide(torch.cat([history, current_entity, query_relation], 1))
        relation_query, entity_query, shortcut_query, gate, fan_out_exponent = outputs.split(
            self.output_sizes, 1
        )

        segments = Segments(action_space.offsets, self.entities.device)
        logits = _gather_action_logits(
            relation_query @ action_relations.T / 2, segments, self.to_tensor(action_space.relation)
        )
        if self.use_hints:
            entity_query = entity_query + gate * query_embedding
            logits = logits + _gather_action_logits(
                shortcut_query @ self.shortcuts.T,
                segments,
                self.to_tensor(action_space.shortcut_relation),
            )
            logits = (
                logits
                + segments.broadcast_to_items(fan_out_exponent[:, 0] - 1)
                * self.to_tensor(action_space.fan_out).log()
            )
        if entity_weight.any():
            logits = logits + self._score_targets(
                entity_query * entity_weight, segments, self.to_tensor(action_space.target)
            )
        return segments.log_softmax(logits), cache

    def _score_targets(
        self, entity_query: torch.Tensor, segments: Segments, targets: torch.Tensor
    ) -> torch.Tensor:
        """Return the dot product of each action's target with its path's `entity_query` row."""
        if len(self.entities) <= _MAX_DENSE_ENTITY_COUNT:
            return _gather_action_logits(entity_query @ self.entities.T, segments, targets)
        return _SparseDotProduct.apply(entity_query, self.entities, segments.offsets, targets)


def _gather_action_logits(
    table: torch.Tensor, segments: Segments, columns: torch.Tensor
) -> torch.Tensor:
    """Return `table[path, columns[action]]` for each action."""
    return table.flatten().index_select(0, segments.segment_ids * table.shape[1] + columns)


class _SparseDotProduct(torch.autograd.Function):
    """Multiplies each query row by its targets' vectors without gathering those vectors."""

    @staticmethod
    def forward(context: Any, *inputs: torch.Tensor) -> torch.Tensor:
        entity_query, entities, offsets, targets = inputs
        context.save_for_backward(entities, offsets, targets)
        shape, zeros = (len(entity_query), len(entities)), entity_query.new_zeros(len(targets))
        with warnings.catch_warnings(action="ignore"):  # torch warns that CSR is in beta.
            pattern = torch.sparse_csr_tensor(
                offsets, targets, zeros, shape, check_invariants=False
            )
            return torch.sparse.sampled_addmm(
                pattern, entity_query.contiguous(), entities.T
            ).values()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        entities, offsets, targets = context.saved_tensors
        query_gradient = functional.embedding_bag(
            targets,
            entities,
            offsets[:-1],
            mode="sum",
            per_sample_weights=gradients[0].contiguous(),
        )
        return query_gradient, None, None, None
