"""The sample as bitsets with one train/validation split, and the kernels that count on it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from rulegen.catalogue.sample import FOLD_COUNT, Sample
from rulegen.config.learning import LearningSettings
from rulegen.jit import kernel
from rulegen.rules.bitsets import pack_columns, pack_mask, popcount
from rulegen.selection.encoding import match_literals
from rulegen.selection.literal_costs import compute_literal_costs
from rulegen.selection.pair_counts import PairIndex, build_pair_index, get_property_indices
from rulegen.selection.thresholds import get_scene_thresholds

FULL_DATA = FOLD_COUNT
"""The index of the fold with no validation set. Fold k, below it, validates on partition k."""

# The cost of reviewing a rule, in links: the greater of a constant and a fraction of all links.
_MIN_RULE_COST = 1.5
_RULE_COST_FRACTION = 6e-5
_LINKS_PER_COST_FACTOR = 3000
_MAX_MARKER_PROPERTIES = 2


class SceneParameters(NamedTuple):
    """A rule's thresholds and costs: (scene_count,) arrays, or the scalars of one scene."""

    link_count: Any
    base_rate: Any
    sample_weight: Any
    """The mean number of catalogue products that a sampled product of the scene represents."""
    min_confidence: Any
    min_hits: Any
    rule_cost: Any
    cost_factor: Any
    """Multiplies the cost of a body. In a large scene a few links do not justify a longer rule."""


class FoldData(NamedTuple):
    """The arrays of one fold. A mask is a (word_count,) bitset of products unless stated.

    Products are sorted by sample weight and padded, so that all those in a word have one weight.
    """

    pair_index: PairIndex
    unlabelled_index: PairIndex
    scene_bits: np.ndarray
    """(scene_count, word_count)"""
    observed_mask: np.ndarray
    """(scene_count, word_count): the cells that are neither censored nor unknown."""
    labelled_mask: np.ndarray
    """The products that people labelled, as opposed to those that only have feedback."""
    train_mask: np.ndarray
    validation_mask: np.ndarray
    pair_match_counts: np.ndarray
    """(pair_count,): the weighted number of training products that have each pair."""
    unlabelled_weight: float
    """Scaled by the training fraction, so that every fold has the same ratio of unlabelled."""
    shift_pair_mask: np.ndarray
    """Whether each pair counts when labelled and unlabelled matches are compared."""
    product_count: float
    literal_costs: np.ndarray
    """(3, pair_count): see `compute_literal_costs`."""
    scene_parameters: np.ndarray
    """(scene_count, 7), with the fields of `SceneParameters` as columns, in order."""


def get_scene_parameters(data: FoldData) -> SceneParameters:
    """Return the parameters of all scenes of `data`, as arrays."""
    return SceneParameters(*data.scene_parameters.T)


@kernel
def unpack_scene_parameters(row: np.ndarray) -> SceneParameters:
    """Return the scalars in one `row` of `FoldData.scene_parameters`."""
    return SceneParameters(row[0], row[1], row[2], row[3], row[4], row[5], row[6])


def build_fold_data(
    sample: Sample, settings: LearningSettings, *, use_feedback: bool = False
) -> list[FoldData]:
    """Return the data of each fold, with `FULL_DATA` last. They share their large arrays.

    With `use_feedback` the labels are those for training, which include confirmations and
    exemptions. Without it they are those for evaluation. Both have the same bit layout.
    """
    row_indices = _get_row_indices_by_bit(sample)
    pair_matrix = _reorder_rows(sample.pair_matrix, row_indices)
    links = _reorder_rows(sample.training_links if use_feedback else sample.links, row_indices)
    labelled = np.append(sample.labelled_mask, False)[row_indices]
    weights = np.append(sample.weight, 0).astype(np.int64)[row_indices]
    partitions = np.append(sample.fold, -1)[row_indices]
    learnable_count = len(sample.pairs) - sample.stored_only_pair_count
    property_indices = get_property_indices(sample.pairs)
    pair_index = build_pair_index(pair_matrix, weights, property_indices, learnable_count)
    unlabelled_weights = np.ones(sample.unlabelled.shape[0], np.int64)
    unlabelled_index = build_pair_index(
        sample.unlabelled, unlabelled_weights, property_indices, learnable_count
    )
    scene_bits, literal_costs = pack_columns(links), compute_literal_costs(sample)
    observed = pack_mask(labelled) & ~pack_columns(_reorder_rows(sample.censored, row_indices))
    if use_feedback:
        observed |= pack_columns(_reorder_rows(sample.feedback_cells, row_indices))
    thresholds = [get_scene_thresholds(scene.key, settings) for scene in sample.scenes]
    min_confidence = np.array([threshold.min_confidence for threshold in thresholds])
    min_hits = np.array(
        [
            max(threshold.min_hits, threshold.min_head_coverage * scene.links)
            for threshold, scene in zip(thresholds, sample.scenes, strict=True)
        ]
    )
    scene_weights = np.maximum(weights @ links / np.maximum(links.sum(axis=0), 1), 1)
    shift_pair_mask = _build_shift_pair_mask(sample.drop_feedback())

    def build_fold(fold_index: int) -> FoldData:
        train_weights = weights * (partitions != fold_index)
        train_mask = pack_mask(train_weights > 0)
        product_count = float(max(train_weights @ labelled, 1))
        train_fraction = product_count / max(weights @ labelled, 1)
        observed_counts = np.maximum(np.bitwise_count(observed & train_mask) @ weights[::64], 1)
        link_counts = (train_weights @ links).astype(float)
        parameters = SceneParameters(
            link_count=link_counts,
            base_rate=np.clip(link_counts / observed_counts, 1e-9, 1 - 1e-9),
            sample_weight=scene_weights,
            min_confidence=min_confidence,
            # A fold trains on fewer products, so it requires fewer hits.
            min_hits=min_hits if fold_index == FULL_DATA else np.round(min_hits * train_fraction),
            rule_cost=np.maximum(
                _MIN_RULE_COST, _RULE_COST_FRACTION * link_counts.sum() / scene_weights
            ),
            cost_factor=np.maximum(link_counts / scene_weights / _LINKS_PER_COST_FACTOR, 1),
        )
        return FoldData(
            pair_index=pair_index,
            unlabelled_index=unlabelled_index,
            scene_bits=scene_bits,
            observed_mask=observed,
            labelled_mask=pack_mask(labelled),
            train_mask=train_mask,
            validation_mask=pack_mask(partitions == fold_index),
            pair_match_counts=(train_weights @ pair_matrix).astype(float),
            unlabelled_weight=sample.unlabelled_weight * train_fraction,
            shift_pair_mask=shift_pair_mask,
            product_count=product_count,
            literal_costs=literal_costs,
            scene_parameters=np.column_stack(parameters),
        )

    return [build_fold(fold_index) for fold_index in range(FOLD_COUNT + 1)]


def _build_shift_pair_mask(sample: Sample) -> np.ndarray:
    """Return a mask of the pairs to test for covariate shift: all but those of marker properties.

    A marker, such as a status or a launch year, separates unlabelled from labelled products, and
    would make every rule look shifted. Products of another type differ in more properties.
    """
    labelled_rates = sample.weight @ sample.pair_matrix / sample.weight.sum()
    gaps = np.zeros_like(labelled_rates)
    if unlabelled_count := sample.unlabelled.shape[0]:
        gaps = np.abs(labelled_rates - sample.unlabelled.sum(axis=0) / unlabelled_count)
    marker_pairs = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > 0.5)]
    names = [pair.property or pair.value for pair in sample.pairs]
    markers = list(dict.fromkeys(names[index] for index in marker_pairs))[:_MAX_MARKER_PROPERTIES]
    return np.array([name not in markers for name in names], bool)


def get_group_indices_by_bit(sample: Sample) -> np.ndarray:
    """Return, for the product at each bit, the index of its group of duplicates."""
    return np.append(np.unique(sample.group, return_inverse=True)[1], 0)[
        _get_row_indices_by_bit(sample)
    ]


def _get_row_indices_by_bit(sample: Sample) -> np.ndarray:
    """Return the sample's row at each bit, or its row count for padding.

    Rows of one weight are sorted by their first scene, so that a rule's matches share few words.
    """
    weights, links = sample.weight, sample.links
    order = np.argsort(np.append(links.indices, 0)[links.indptr[:-1]], kind="stable")
    blocks = [order[weights[order] == weight] for weight in np.unique(weights)]
    return np.concatenate(
        [np.pad(block, (0, -len(block) % 64), constant_values=len(weights)) for block in blocks]
    )


def _reorder_rows(matrix: csr_array, row_indices: np.ndarray) -> csr_array:
    """Return the rows `row_indices` of `matrix`, with an empty row for the padding index."""
    return vstack([matrix, csr_array((1, matrix.shape[1]), dtype=bool)], format="csr")[row_indices]


def match_rows(data: FoldData, rows: np.ndarray) -> np.ndarray:
    """Return (rule_count, word_count) bitsets of the matches of `rows` with an observed label."""
    matched = data.observed_mask[rows[:, 0]]
    restrict_to_matches(data.pair_index.pair_bits, np.ascontiguousarray(rows), matched)
    return matched


@kernel
def restrict_to_matches(pair_bits: np.ndarray, rows: np.ndarray, matched: np.ndarray) -> None:
    """Remove from each bitset of `matched` the products that do not satisfy its row of `rows`."""
    for rule in range(len(rows)):
        match_literals(pair_bits, rows[rule, 1:], matched[rule])


@kernel
def count_weighted(
    matched: np.ndarray, product_mask: np.ndarray, linked: np.ndarray, word_weights: np.ndarray
) -> tuple[int, int]:
    """Return the weighted matches and hits of `matched` in `product_mask`. Hits are in `linked`."""
    matches = hits = 0
    for word in range(len(matched)):
        counted = matched[word] & product_mask[word]
        matches += word_weights[word] * popcount(counted)
        hits += word_weights[word] * popcount(counted & linked[word])
    return matches, hits


def compute_coverage(data: FoldData, rows: np.ndarray) -> np.ndarray:
    """Return the (scene_count, word_count) links of `rows`, validation products included."""
    covered = np.zeros_like(data.scene_bits)
    scenes, matched = rows[:, 0], match_rows(data, rows)
    order = np.argsort(scenes, kind="stable")
    distinct_scenes, starts = np.unique(scenes[order], return_index=True)
    covered[distinct_scenes] = np.bitwise_or.reduceat(matched[order], starts)
    return covered


def count_predicted_links(
    data: FoldData, covered: np.ndarray, product_mask: np.ndarray
) -> np.ndarray:
    """Return (scene_count, 2) predicted links and true positives of `covered` in `product_mask`."""
    return count_bitsets(covered, product_mask, data.scene_bits, data.pair_index.word_weights)


def count_rows(data: FoldData, rows: np.ndarray, product_mask: np.ndarray) -> np.ndarray:
    """Return the (rule_count, 2) weighted matches and hits of `rows` in `product_mask`."""
    matched, linked = match_rows(data, rows), data.scene_bits[rows[:, 0]]
    return count_bitsets(matched, product_mask, linked, data.pair_index.word_weights)


@kernel
def count_bitsets(
    matched: np.ndarray, product_mask: np.ndarray, linked: np.ndarray, word_weights: np.ndarray
) -> np.ndarray:
    """Return `count_weighted` of each row of `matched` and `linked`, as a (row_count, 2) array."""
    counts = np.empty((len(matched), 2))
    for row in range(len(matched)):
        matches, hits = count_weighted(matched[row], product_mask, linked[row], word_weights)
        counts[row, 0], counts[row, 1] = matches, hits
    return counts
