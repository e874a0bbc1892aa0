"""Evaluates the rule rows of every method alike. Apriori's are too many for `Rule` objects."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample
from rulegen.jit import kernel
from rulegen.rules.bitsets import find_set_bits, pack_columns, pack_mask
from rulegen.rules.metrics import LinkMetrics
from rulegen.rules.products import PairEncoder, ProductBatch, encode_links
from rulegen.selection.encoding import match_literals

NO_SCORE = -1.0


def evaluate_rule_sets(
    rule_sets: Sequence[np.ndarray], sample: Sample, labelled_batches: Iterable[ProductBatch]
) -> list[LinkMetrics]:
    """Return the metrics on `labelled_batches` of each of `rule_sets`, encoded for `sample`."""
    encoder, scenes = PairEncoder(sample.pairs), [scene.key for scene in sample.scenes]
    totals = [LinkMetrics()] * len(rule_sets)
    for products in labelled_batches:
        pair_matrix, actual = encoder(products), encode_links(products, scenes).toarray()
        # Links to scenes that training never saw count as missed.
        actual_count = len(pc.list_flatten(products["scenes"]))
        for index, rows in enumerate(rule_sets):
            predicted = (
                compute_max_scores(pair_matrix, rows, np.ones(len(rows)), len(scenes)) > NO_SCORE
            )
            totals[index] += LinkMetrics(
                int(predicted.sum()), int((predicted & actual).sum()), actual_count
            )
    return totals


def compute_max_scores(
    pair_matrix: csr_array, rows: np.ndarray, scores: np.ndarray, scene_count: int
) -> np.ndarray:
    """Return the (product_count, scene_count) highest score of a matching rule, or `NO_SCORE`."""
    max_scores = np.full((scene_count, pair_matrix.shape[0]), NO_SCORE)
    products = pack_mask(np.ones(pair_matrix.shape[0], bool))
    _update_max_scores(pack_columns(pair_matrix), products, rows, scores, max_scores)
    return max_scores.T


@kernel
def _update_max_scores(
    pair_bits: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    max_scores: np.ndarray,
) -> None:
    for rule, row in enumerate(rows):
        matched = products.copy()
        match_literals(pair_bits, row[1:], matched)
        for product in find_set_bits(matched):
            max_scores[row[0], product] = max(max_scores[row[0], product], scores[rule])
