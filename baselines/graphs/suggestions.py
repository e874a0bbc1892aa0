"""Measures suggestions for the test products that no rule matches, with all candidates approved."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import rulegen
from baselines.catalogues import TEST_FILE, TRAIN_FILE
from baselines.measurements import save_measurement
from baselines.page import format_number, format_table
from baselines.quality.experiment import Products, open_experiment, read_products
from rulegen.config import Settings
from rulegen.graph.service.suggestions import select_calibration_products, train_suggester
from rulegen.graph.service.training import build_run_graph
from rulegen.graph.suggestions import FASTTEXT_FEATURE_INDEX, PATH_FEATURE_INDEX
from rulegen.rules.products import get_labelled_mask
from rulegen.store import Store
from rulegen.text.normalisation import normalise_text

_TOP_COUNT = 100
_COUNTS_TEMPLATE = "{products:,} products, {links:,} links, {given:,} suggestions"


def measure_catalogue(catalogue: Path, output_directory: Path) -> None:
    """Add the test products of `catalogue` without labels, and save each ranking's metrics."""
    test_products, settings = read_products(catalogue / TEST_FILE), Settings()
    true_scenes = {
        product["id"]: set(map(normalise_text, product["scenes"])) for product in test_products
    }
    unlabelled: Products = [product | {"scenes": []} for product in test_products]
    with open_experiment() as experiment:
        workspace = experiment.workspace
        experiment.run_pipeline(read_products(catalogue / TRAIN_FILE) + unlabelled)
        project = rulegen.Project(workspace.location)
        project.approve(project.rules())
        start_time = time.process_time()
        with Store.open(workspace) as store:
            graph = build_run_graph(workspace, store, settings.graph.suggestions.max_products)
        suggester = train_suggester(workspace, graph, settings)
    is_test_product = np.isin(graph.products["id"].to_pylist(), list(true_scenes))
    product_indices = np.flatnonzero(is_test_product & ~get_labelled_mask(graph.products))
    product_ids = graph.products["id"].take(product_indices).to_pylist()
    scene_keys = [scene.key for scene in graph.catalogue_graph.scenes]
    labels = np.array(
        [[key in true_scenes[product_id] for key in scene_keys] for product_id in product_ids]
    )

    # The ablation: the suggester's calibration without the path features.
    examples = [
        (batch.features[:, FASTTEXT_FEATURE_INDEX:], suggester.is_true_link(batch))
        for batch in suggester.iter_candidates(select_calibration_products(graph))
    ]
    fasttext_model = LogisticRegression().fit(*map(np.concatenate, zip(*examples, strict=True)))
    combined_scores, path_scores, calibrated_scores = np.zeros((3, *labels.shape))
    for batch in suggester.iter_candidates(product_indices):
        cells = product_indices.searchsorted(batch.product_index), batch.scene_index
        combined_scores[cells] = suggester.score_candidates(batch)
        path_scores[cells] = np.exp(batch.features[:, PATH_FEATURE_INDEX])
        fasttext_features = batch.features[:, FASTTEXT_FEATURE_INDEX:]
        calibrated_scores[cells] = fasttext_model.predict_proba(fasttext_features)[:, 1]
    seconds = time.process_time() - start_time

    pair_matrix = graph.catalogue_graph.pair_matrix[product_indices]
    rankings = {
        "fastText and paths": combined_scores,
        "fastText alone": suggester.classifier.predict_probabilities(pair_matrix),
        "fastText, calibrated alike": calibrated_scores,
        "Paths alone": path_scores,
    }
    is_suggested = combined_scores >= settings.graph.suggestions.min_score
    suggestion_count = int(is_suggested.sum())
    link_count = sum(len(true_scenes[product_id]) for product_id in product_ids)
    measurement = {
        "products": len(product_ids),
        "links": link_count,
        "given": suggestion_count,
        "seconds": seconds,
        "stated": combined_scores[is_suggested].mean(),
        "rows": {
            name: _evaluate_ranking(scores, labels, suggestion_count, link_count)
            for name, scores in rankings.items()
        },
    }
    save_measurement(output_directory, catalogue.name, measurement)


def _evaluate_ranking(
    scores: np.ndarray, labels: np.ndarray, suggestion_count: int, link_count: int
) -> list[float]:
    """Return the precision at `_TOP_COUNT` and at `suggestion_count`, and the average precision.

    `scores` and `labels` are (product count, scene count). `link_count` includes unknown scenes.
    """
    ranked_labels = labels.ravel()[np.argsort(-scores.ravel(), kind="stable")]
    precisions = ranked_labels.cumsum() / np.arange(1, len(ranked_labels) + 1)
    average_precision = precisions @ ranked_labels / link_count
    return [precisions[_TOP_COUNT - 1], precisions[suggestion_count - 1], average_precision]


def format_results(measurements: dict[str, Any]) -> str:
    """Return a table with a row for each catalogue and ranking."""
    rows = []
    for name, measurement in measurements.items():
        description = f"{name}: {_COUNTS_TEMPLATE.format(**measurement)}"
        mean_score = format_number(measurement["stated"])
        for title, metrics in measurement["rows"].items():
            rows.append([description, title, *map(format_number, metrics), mean_score])
            description = mean_score = ""
    header = ["Catalogue", "Ranked by", f"Precision of the first {_TOP_COUNT}"]
    header += ["Precision of as many as suggested", "Average precision", "Mean score"]
    return format_table(header, rows)
