"""A catalogue as a graph of products, pairs and scenes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from rulegen.catalogue.sample import FOLD_COUNT, Scene
from rulegen.graph.triples import TRAIN, VALID, KnowledgeGraph
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder, encode_links, get_labelled_mask

SCENE_RELATION = 0
"""The relation from a product to its scene."""

PathDescription = list[tuple[str, str]]
"""For each hop of a path: a verb, and the display name of the target entity."""


@dataclass(frozen=True)
class CatalogueGraph:
    """A catalogue's knowledge graph. Entities are ordered: scenes, pairs, products."""

    triples: KnowledgeGraph
    scenes: list[Scene]
    pair_matrix: csr_array
    """Shape (product_count, pair_count), over all of the run's pairs."""
    link_matrix: csr_array
    """Shape (product_count, scene_count)."""
    train_mask: np.ndarray
    """Whether each product's links are in the graph."""

    @property
    def first_product_index(self) -> int:
        return len(self.triples.entities) - len(self.train_mask)

    def describe_path(self, path: list[tuple[int, int]]) -> PathDescription:
        """Return a verb and an entity name for each (relation, entity) hop of `path`.

        The verbs are stored with suggestions, and the review app translates them.
        """
        description = []
        for relation, entity in path:
            is_inverse, base_relation = divmod(relation, len(self.triples.relations))
            if base_relation == SCENE_RELATION:
                verb = "as is" if is_inverse else "is in"
            else:
                verb = "as does" if is_inverse else "has"
            is_scene = entity < len(self.scenes)
            name = self.scenes[entity].shown if is_scene else self.triples.format_entity(entity)
            description.append((verb, name))
        return description


def format_path_description(description: PathDescription) -> str:
    """Return a sentence such as "It has Fabric=Wool, as does p7, which is in Office"."""
    parts = [f"{verb} {name}" for verb, name in description]
    return "It " + ", ".join(
        f"which {part}" if index and index % 2 == 0 else part for index, part in enumerate(parts)
    )


def get_relation_name(pair: Pair) -> str:
    """Return the name of the relation from a product to `pair`. `Chain.id` hashes this name."""
    name = pair.shown_property or pair.property
    return {"word": f"{name or 'title'} word", "range": f"{name} range"}.get(pair.kind, name)


def is_graph_entity(pair: Pair) -> bool:
    """Return whether `pair` is a value, a word or a bounded range.

    Sharing a property or an open range is too weak a signal that two products are similar.
    """
    return pair.kind in ("value", "word") or None not in (pair.low, pair.high)


def build_catalogue_graph(
    products: pa.Table, pairs: list[Pair], scenes: list[Scene]
) -> tuple[CatalogueGraph, pa.Table]:
    """Return the graph of `products`, and `products` sorted into the graph's entity order.

    The links of fold 0 are the validation triples.
    """
    train_mask = get_labelled_mask(products) & (products["group"].to_numpy() % FOLD_COUNT != 0)
    order = np.argsort(~train_mask, kind="stable")
    products, train_mask = products.take(order), train_mask[order]
    pair_matrix, link_matrix = (
        PairEncoder(pairs)(products),
        encode_links(products, [scene.key for scene in scenes]),
    )
    columns = np.flatnonzero([is_graph_entity(pair) for pair in pairs])
    relations: dict[str, int] = {}
    pair_relations = [
        relations.setdefault(get_relation_name(pairs[index]), len(relations) + 1)
        for index in columns
    ]
    first_product_index = len(scenes) + len(columns)
    product_rows, pair_columns = pair_matrix[:, columns].nonzero()
    pair_triples = np.column_stack(
        [
            first_product_index + product_rows,
            np.array(pair_relations, int)[pair_columns],
            len(scenes) + pair_columns,
        ]
    )
    product_rows, scene_columns = link_matrix.nonzero()
    link_triples = np.column_stack(
        [
            first_product_index + product_rows,
            np.full(len(product_rows), SCENE_RELATION),
            scene_columns,
        ]
    ).astype(np.int64)
    names = [f"scene={scene.shown}" for scene in scenes] + [str(pairs[index]) for index in columns]
    triples = KnowledgeGraph(
        entities=names + products["id"].to_pylist(),
        relations=["scene", *relations],
        splits={
            TRAIN: np.vstack([pair_triples, link_triples[train_mask[product_rows]]]),
            VALID: link_triples[~train_mask[product_rows]],
        },
        titles={
            index: title
            for index, title in enumerate(products["title"].to_pylist(), first_product_index)
            if title
        },
        source_only_count=int((~train_mask).sum()),
    )
    return CatalogueGraph(triples, scenes, pair_matrix, link_matrix, train_mask), products
