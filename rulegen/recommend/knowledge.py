"""The catalogue's features of the event log's products, and their graph embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from torch.nn import functional

from rulegen.graph.embeddings import train_transe
from rulegen.graph.triples import TRAIN, KnowledgeGraph
from rulegen.training.checkpoints import Checkpoint

GRAPH_EMBEDDING_DIMENSIONS = 48
_MAX_STEPS = 400


@dataclass(frozen=True)
class ProductKnowledge:
    """Catalogue data for each product, in the order of `EventLog.products`."""

    feature_matrix: csr_array
    """Shape (product_count, feature_count). The features are scenes and then pairs."""
    feature_relations: np.ndarray
    """The relation index of each feature."""
    titles: list[str]
    in_catalogue_mask: np.ndarray
    """Whether the catalogue has the product."""
    scene_columns: dict[str, int]
    """Columns of `feature_matrix`, by scene display name."""


def create_empty_knowledge(product_count: int) -> ProductKnowledge:
    """Return knowledge with no features for `product_count` products."""
    empty_matrix = csr_array((product_count, 0), dtype=bool)
    return ProductKnowledge(
        empty_matrix, np.zeros(0, np.int64), [""] * product_count, np.ones(product_count, bool), {}
    )


def train_product_embeddings(
    knowledge: ProductKnowledge, seed: int, device: str, checkpoint: Checkpoint
) -> np.ndarray:
    """Return centred, unit-length TransE vectors, with zeros for products without features."""
    product_count, feature_count = knowledge.feature_matrix.shape
    if not knowledge.feature_matrix.nnz:
        return np.zeros((product_count, GRAPH_EMBEDDING_DIMENSIONS), np.float32)
    heads, tails = knowledge.feature_matrix.nonzero()
    triples = np.column_stack([heads, knowledge.feature_relations[tails], product_count + tails])
    names = [""] * (product_count + feature_count), [""] * (knowledge.feature_relations.max() + 1)
    graph = KnowledgeGraph(*names, {TRAIN: triples.astype(np.int64)})
    vectors = train_transe(
        graph, GRAPH_EMBEDDING_DIMENSIONS, _MAX_STEPS, seed, device, checkpoint
    ).entities[:product_count]
    has_features = np.diff(knowledge.feature_matrix.indptr)[:, None] > 0
    return functional.normalize(vectors - vectors[heads].mean(0)).numpy() * has_features
