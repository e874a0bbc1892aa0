"""Scores the current rules on a labelled catalogue."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from rulegen.errors import CatalogueError
from rulegen.links.input import CatalogueInput, prepare_input
from rulegen.links.keys import KeyIndex
from rulegen.links.labels import CensoredLinks, strip_predicted_links
from rulegen.links.outputs import recover_outputs
from rulegen.links.predictions import PredictedLinks
from rulegen.rules.matching import RuleLinker
from rulegen.rules.metrics import LinkMetrics
from rulegen.rules.products import encode_links, get_labelled_mask
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.workspace import Workspace


@dataclass(frozen=True)
class Evaluation:
    rule_count: int
    product_count: int
    labelled_count: int
    scenes: dict[str, LinkMetrics]
    """Against people's labels only. By the shop's spelling, most links first."""
    with_own_links: LinkMetrics | None
    """With every link of the file taken as true. None where that changes nothing."""
    warnings: list[str]

    @property
    def total(self) -> LinkMetrics:
        return sum(self.scenes.values(), LinkMetrics())

    @property
    def without_own_links(self) -> LinkMetrics | None:
        return self.total if self.with_own_links else None

    def to_rows(self) -> list[dict[str, Any]]:
        return [{"scene": scene, **score_to_dict(score)} for scene, score in self.scenes.items()]


def score_to_dict(score: LinkMetrics) -> dict[str, Any]:
    return {
        "precision": score.precision,
        "coverage": score.coverage,
        "links_given": score.predicted_count,
        "right_links": score.true_positive_count,
        "true_links": score.actual_count,
    }


def evaluate_rules(
    workspace: Workspace, source: CatalogueInput, include_candidates: bool = True
) -> Evaluation:
    """Count the rules' hits and misses on `source`, with the labels that a run would give it.

    An exempt link is not predicted, so it is neither a hit nor a miss.
    """
    with Store.open(workspace, create=False) as store:
        recover_outputs(workspace, store)
        run, rules = open_current_run(workspace, store), store.rules.list_active(include_candidates)
        recorded, exempt = (
            PredictedLinks.load(store),
            KeyIndex.from_tuples(store.links.list_exempt()),
        )
        new_scenes = store.new_scenes.get_names()
    censored = CensoredLinks.from_predictions(recorded)
    with prepare_input(run, source, rules) as prepared_input:
        summary = prepared_input.summary
        if not summary.labelled:
            raise CatalogueError(
                f"No product in {summary.source} has a scene, so no link can be called right or "
                "wrong. Give `evaluate` a labelled catalogue, or use `rulegen apply` on this one."
            )
        scene_names = {scene.key: scene.shown for scene in summary.scenes}
        for stored in rules:
            scene_names.setdefault(stored.rule.scene, stored.rule.shown_scene)
        scenes = list(scene_names)
        linker = RuleLinker([stored.rule for stored in rules], scenes)
        counts, raw_counts = np.zeros((2, 3, len(scenes)), np.int64)
        labelled_count = 0
        for products in prepared_input.iter_batches():
            predicted = _drop_cells(linker(products), exempt, products["id"], scenes)
            raw_counts += _count_links(predicted, products, scenes)
            products = strip_predicted_links(products, recorded)
            predicted = _drop_cells(predicted, censored.index, products["id"], scenes)
            counts += _count_links(predicted, products, scenes)
            labelled_count += int(get_labelled_mask(products).sum())
    warnings = list(prepared_input.warnings)
    for column, key in enumerate(scenes):
        if key in new_scenes and counts[2, column]:
            warnings.append(
                f"{new_scenes[key]} is a new scene. Its figures assume that {summary.source} has "
                "all of its links."
            )
        elif key in new_scenes:
            counts[:, column] = raw_counts[:, column] = 0
            warnings.append(
                f"{new_scenes[key]} is a new scene that people gave no product of "
                f"{summary.source}, so it is not measured."
            )
    scores = [LinkMetrics(*column) for column in counts.T.tolist()]
    has_predicted_links = (counts != raw_counts).any()
    return Evaluation(
        rule_count=len(rules),
        product_count=summary.products,
        labelled_count=labelled_count,
        scenes=dict(zip(scene_names.values(), scores, strict=True)),
        with_own_links=LinkMetrics(*raw_counts.sum(axis=1).tolist())
        if has_predicted_links
        else None,
        warnings=warnings,
    )


def _count_links(predicted: csr_array, products: pa.RecordBatch, scenes: list[str]) -> np.ndarray:
    """Return (3, scene_count) predicted, correct and true links, over labelled `products`."""
    true = encode_links(products, scenes)
    matrices = predicted[np.flatnonzero(get_labelled_mask(products))], predicted * true, true
    return np.array([matrix.sum(axis=0) for matrix in matrices])


def _drop_cells(
    matrix: csr_array, links: KeyIndex, product_ids: pa.Array, scenes: list[str]
) -> csr_array:
    """Return the (product_ids, scenes) `matrix` without the cells in `links`."""
    cells = matrix.tocoo()
    keys = product_ids.take(cells.row), pa.array(scenes, pa.string()).take(cells.col)
    kept = ~links.contains(*keys)
    return csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), shape=matrix.shape)
