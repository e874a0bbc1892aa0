"""A graph's edges in compressed sparse row form, for the numba kernels."""

from typing import NamedTuple

import numpy as np

from rulegen.graph.triples import KnowledgeGraph
from rulegen.training.segments import compute_offsets, select_top_k_per_segment


class Adjacency(NamedTuple):
    """Edges sorted by source, relation and target. `offsets` delimits each source's edges."""

    offsets: np.ndarray
    relation: np.ndarray
    target: np.ndarray


class EdgeIndex(NamedTuple):
    """The adjacency lists that path search needs."""

    full: Adjacency
    """Every edge and its inverse."""
    pruned: Adjacency
    """At most `max_edges` edges per source, which bounds the cost of visiting a hub."""
    pruned_incoming: Adjacency
    """The pruned edges, reversed."""
    self_loop_relation: int
    """The relation of the self-loop, which ends a path."""


def build_edge_index(
    graph: KnowledgeGraph, max_edges: int, triples: np.ndarray | None = None
) -> EdgeIndex:
    """Index `triples` (default: the training triples), pruned to `max_edges` per source."""
    edges = graph.add_inverse_triples(graph.train_triples if triples is None else triples)
    degree = np.bincount(edges[:, 0], minlength=len(graph.entities))
    edges = edges[edges[:, 2] < len(graph.entities) - graph.source_only_count]
    source, relation, target = edges.T
    # Pruning is round-robin over a source's relations, and prefers targets of high degree.
    order = np.lexsort((-degree[target], relation, source))
    group = (source * 2 * len(graph.relations) + relation)[order]
    rank_in_relation = np.arange(len(order)) - np.searchsorted(group, group)
    pruned_edges = edges[
        order[select_top_k_per_segment(source[order], -rank_in_relation, max_edges)]
    ]
    return EdgeIndex(
        full=_build_adjacency(edges, len(graph.entities)),
        pruned=_build_adjacency(pruned_edges, len(graph.entities)),
        pruned_incoming=_build_adjacency(pruned_edges[:, ::-1], len(graph.entities)),
        self_loop_relation=2 * len(graph.relations),
    )


def _build_adjacency(edges: np.ndarray, entity_count: int) -> Adjacency:
    """Return the adjacency lists of `edges`, whose rows are (source, relation, target)."""
    source, relation, target = edges[np.lexsort(edges.T[::-1])].T
    offsets = compute_offsets(np.bincount(source, minlength=entity_count))
    return Adjacency(offsets, relation.astype(np.int32), target.astype(np.int32))
