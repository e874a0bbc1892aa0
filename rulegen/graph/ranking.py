"""Evaluation metrics for graph models: filtered ranks and mean average precision."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from rulegen.graph.triples import KnowledgeGraph

TailScorer = Callable[[np.ndarray], np.ndarray]
"""Maps (head, relation) rows to (query_count, entity_count) scores; -inf means unreached."""

VALID_MRR_METRIC = "valid MRR"
"""A key of the training log, which model files store."""

_MAX_BATCH_CELLS = 4_000_000
_MAX_BATCH_QUERIES = 64
_MAX_VALIDATION_TRIPLES = 1000


class FilteredRanker:
    """Ranks tails in the filtered setting: a query's other true tails are not competitors."""

    def __init__(self, graph: KnowledgeGraph, splits: list[str] | None = None) -> None:
        """Filter the true tails of `splits` (default: every split of `graph`)."""
        self.relation_count = len(graph.relations)
        self.train_entity_count = graph.train_entity_count
        true_triples = np.vstack([graph.splits[name] for name in splits or graph.splits])
        self.query_keys, rows = np.unique(self._encode_queries(true_triples), return_inverse=True)
        shape = len(self.query_keys), len(graph.entities)
        self.true_tail_mask = csr_array(
            (np.ones(len(true_triples), bool), (rows, true_triples[:, 2])), shape=shape
        )

    def compute_ranks(self, triples: np.ndarray, scorer: TailScorer) -> np.ndarray:
        """Return the rank of each tail of `triples` under `scorer`. Ties get their mean rank.

        The rank is infinite if the tail is unreached, or an entity is in no training triple.
        """
        ranks = np.full(len(triples), np.inf)
        rankable = np.flatnonzero(triples[:, [0, 2]].max(axis=1) < self.train_entity_count)
        unique_queries, query_indices = np.unique(
            triples[rankable, :2], axis=0, return_inverse=True
        )
        for start, queries in iter_query_batches(unique_queries, self.true_tail_mask.shape[1]):
            scores = scorer(queries)
            batch_mask = (query_indices >= start) & (query_indices < start + len(queries))
            rows, tails = query_indices[batch_mask] - start, triples[rankable[batch_mask], 2]
            tail_scores = scores[rows, tails]
            mask_rows = np.searchsorted(self.query_keys, self._encode_queries(queries))
            scores[self.true_tail_mask[mask_rows].nonzero()] = -np.inf
            for index, row, value in zip(rankable[batch_mask], rows, tail_scores, strict=True):
                if value > -np.inf:
                    ranks[index] = (
                        1 + ((scores[row] > value).sum() + (scores[row] >= value).sum()) / 2
                    )
        return ranks

    def _encode_queries(self, triples: np.ndarray) -> np.ndarray:
        """Return one integer key for each (head, relation) of `triples`."""
        return triples[:, 0] * self.relation_count + triples[:, 1]


def iter_query_batches(queries: np.ndarray, entity_count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (start index, batch) over `queries`, bounding the size of a batch's score matrix."""
    batch_size = int(np.clip(_MAX_BATCH_CELLS // entity_count, 1, _MAX_BATCH_QUERIES))
    return (
        (start, queries[start : start + batch_size]) for start in range(0, len(queries), batch_size)
    )


def compute_ranking_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Return the mean reciprocal rank and Hits@1, 3 and 10 of `ranks`."""
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), **hits}


def sample_validation_triples(
    triples: np.ndarray, max_count: int = _MAX_VALIDATION_TRIPLES
) -> np.ndarray:
    """Return a deterministic sample of at most `max_count` of `triples`."""
    return triples[np.random.default_rng(0).permutation(len(triples))[:max_count]]


def compute_map_metrics(pairs: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return the mean average precision of `scores` per head (links) and overall (facts).

    `pairs` has rows of (head, tail, label), with label 1 for a true pair.
    """
    rng, true_mask = np.random.default_rng(0), pairs[:, 2] == 1
    head_precisions = [
        compute_average_precision(scores[head_mask], true_mask[head_mask], rng)
        for head_mask in (pairs[:, 0] == head for head in np.unique(pairs[true_mask, 0]))
    ]
    return {
        "link_map": float(np.mean(head_precisions)),
        "fact_map": compute_average_precision(scores, true_mask, rng),
    }


def compute_average_precision(
    scores: np.ndarray, true_mask: np.ndarray, rng: np.random.Generator
) -> float:
    """Return the average precision of `scores` against `true_mask`, breaking ties with `rng`."""
    ranked_mask = true_mask[np.lexsort((rng.random(len(scores)), -scores))]
    return float(np.mean(np.arange(1, ranked_mask.sum() + 1) / (np.flatnonzero(ranked_mask) + 1)))
