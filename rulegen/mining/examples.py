"""Samples the links that the agent trains on, and the pairs that it is offered for each."""

from typing import NamedTuple

import numpy as np

from rulegen.jit import kernel
from rulegen.mining.hill_climbing import pop_best
from rulegen.rules.bitsets import NO_PAIR, find_set_bits
from rulegen.selection.encoding import iter_scene_slices
from rulegen.selection.fold_data import FoldData, SceneParameters, get_scene_parameters
from rulegen.selection.gain import compute_m_estimate, compute_negative_log_p_value
from rulegen.selection.pair_counts import PairIndex, add_pair_counts

PAIR_FEATURE_COUNT = 6
# The columns of a pair's features for a scene. Saved weights depend on their order.
(
    _CONFIDENCE,
    _HEAD_COVERAGE,
    _LOG_LIFT,
    _UNCOVERED_CONFIDENCE,
    _LOG_UNCOVERED_HITS,
    _IS_PRESENT,
) = range(PAIR_FEATURE_COUNT)

_COVERED_LINK_WEIGHT = 0.1
_GUMBEL_NOISE_SIZE = 4096
_SCENE_BALANCING_EXPONENT = 0.25


class TrainingBatch(NamedTuple):
    """One training example, a link, in each row."""

    fold_indices: np.ndarray
    scene_indices: np.ndarray
    pair_indices: np.ndarray
    """(link_count, slot_count): pairs of the link's product, padded with `NO_PAIR`."""
    pair_features: np.ndarray
    """(link_count, slot_count, PAIR_FEATURE_COUNT)"""

    def select_rows(self, rows: np.ndarray | slice) -> TrainingBatch:
        return TrainingBatch(*(column[rows] for column in self))


def concatenate_batches(batches: list[TrainingBatch]) -> TrainingBatch:
    return TrainingBatch(*map(np.concatenate, zip(*batches, strict=True)))


class ExampleSampler:
    """Samples one fold's training links, of the scenes that have at least `min_hits`."""

    def __init__(self, fold_index: int, data: FoldData) -> None:
        self.fold_index, self.fold_data = fold_index, data
        parameters = get_scene_parameters(data)
        is_learnable = parameters.link_count >= parameters.min_hits
        products_by_scene = [
            find_set_bits(bits & data.train_mask) if is_learnable[scene] else np.empty(0, np.int32)
            for scene, bits in enumerate(data.scene_bits)
        ]
        sizes = np.array([len(products) for products in products_by_scene])
        self.product_indices = np.concatenate(products_by_scene)
        self.scene_indices = np.repeat(np.arange(len(sizes)), sizes)
        # A scene's fraction of the examples grows sublinearly with its size.
        self.sampling_weights = (
            sizes[self.scene_indices].astype(float) ** -_SCENE_BALANCING_EXPONENT
        )

    def __len__(self) -> int:
        return len(self.product_indices)

    def is_in_training_set(self, products: np.ndarray) -> np.ndarray:
        return _is_bit_set(self.fold_data.train_mask[products >> 6], products)

    def sample_prioritised_batch(
        self, link_count: int, uncovered: np.ndarray, slot_count: int, rng: np.random.Generator
    ) -> TrainingBatch:
        """Sample links, mostly from the (scene_count, word_count) bitset `uncovered`.

        Each gets the `slot_count` pairs of its product that are most associated with its scene.
        """
        words = uncovered[self.scene_indices, self.product_indices >> 6]
        is_uncovered = _is_bit_set(words, self.product_indices)
        weights = self.sampling_weights * np.where(is_uncovered, 1, _COVERED_LINK_WEIGHT)
        links = np.sort(rng.choice(len(self), link_count, p=weights / weights.sum()))
        scenes, products = self.scene_indices[links], self.product_indices[links]
        noise = rng.gumbel(size=_GUMBEL_NOISE_SIZE)
        pairs = np.full((link_count, slot_count), NO_PAIR, np.int32)
        features = np.zeros((link_count, slot_count, PAIR_FEATURE_COUNT), np.float32)
        data = self.fold_data
        for scene, links_of_scene in iter_scene_slices(scenes[:, None]):
            _sample_top_pairs(
                data.pair_index,
                SceneParameters(*data.scene_parameters[scene].tolist()),
                *self._count_pairs(scene, uncovered[scene]),
                products[links_of_scene],
                np.roll(noise, links_of_scene.start * slot_count),
                pairs[links_of_scene],
                features[links_of_scene],
            )
        return TrainingBatch(np.full(link_count, self.fold_index), scenes, pairs, features)

    def _count_pairs(self, scene: int, uncovered: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the counts of each pair for `scene`, and the base rate among `uncovered`.

        The (4, pair_count) counts are matches and hits, then those among `uncovered`.
        """
        data, linked = self.fold_data, self.fold_data.scene_bits[scene]
        covered, unobserved = (
            data.train_mask & ~uncovered,
            data.train_mask & ~data.observed_mask[scene],
        )
        counts = np.zeros((4, len(data.pair_match_counts)), np.int32)
        masks = unobserved, covered & linked, covered, uncovered & linked
        for totals, mask in zip(counts, masks, strict=True):
            add_pair_counts(data.pair_index, mask, totals)
        counts[::2] = data.pair_match_counts - counts[::2]
        counts[1] += counts[3]
        product_count, link_count = (
            np.bitwise_count([uncovered, uncovered & linked]) @ data.pair_index.word_weights
        )
        return counts, (link_count + 1) / (product_count + 2)

    def build_unranked_batch(self, links: np.ndarray, slot_count: int) -> TrainingBatch:
        """Return the paper's input for the indices `links`: unranked pairs and zero features."""
        indptr, products = self.fold_data.pair_index.indptr, self.product_indices[links]
        starts, pair_counts = indptr[products, None], np.diff(indptr)[products, None]
        # A product with more pairs than slots contributes evenly spaced ones.
        offsets = np.arange(slot_count) * np.maximum(pair_counts, slot_count) // slot_count
        indices = np.where(offsets < pair_counts, starts + offsets, -1)
        pairs = np.append(self.fold_data.pair_index.indices, np.int32(NO_PAIR))[indices]
        features = np.zeros((*pairs.shape, PAIR_FEATURE_COUNT), np.float32)
        return TrainingBatch(
            np.full(len(links), self.fold_index), self.scene_indices[links], pairs, features
        )


def _is_bit_set(words: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return whether the bit of each of `products` is set in its entry of `words`."""
    return (words >> (products & 63).astype(np.uint64)) & np.uint64(1) == 1


@kernel
def _sample_top_pairs(
    index: PairIndex,
    parameters: SceneParameters,
    counts: np.ndarray,
    uncovered_base_rate: float,
    products: np.ndarray,
    noise: np.ndarray,
    pairs: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `pairs` and `features` of a `TrainingBatch` for one scene's links to `products`.

    Pairs are drawn by Gumbel top-k sampling on their association with the scene among uncovered
    products, so that pairs which are weak individually also appear together.
    """
    matches, hits, uncovered_matches, uncovered_hits = counts[0], counts[1], counts[2], counts[3]
    weight, noise_index = parameters.sample_weight, 0
    for link in range(len(products)):
        start, stop = index.indptr[products[link]], index.indptr[products[link] + 1]
        scores = np.empty(stop - start)
        for item in range(len(scores)):
            pair, scores[item] = index.indices[start + item], -np.inf
            if hits[pair] >= parameters.min_hits:
                association = compute_negative_log_p_value(
                    uncovered_base_rate, uncovered_matches[pair], uncovered_hits[pair]
                )
                noise_index = (noise_index + 1) % len(noise)
                scores[item] = np.log(association / weight + 0.5) + noise[noise_index]
        for slot in range(pairs.shape[1]):
            item = pop_best(scores, -np.inf)
            if item < 0:
                break
            pair = pairs[link, slot] = index.indices[start + item]
            confidence = compute_m_estimate(parameters, matches[pair], hits[pair])
            row = features[link, slot]
            row[_CONFIDENCE] = confidence
            row[_HEAD_COVERAGE] = hits[pair] / parameters.link_count
            row[_LOG_LIFT] = np.log(confidence / parameters.base_rate) / 2
            row[_UNCOVERED_CONFIDENCE] = compute_m_estimate(
                parameters, uncovered_matches[pair], uncovered_hits[pair]
            )
            row[_LOG_UNCOVERED_HITS] = np.log(1 + uncovered_hits[pair] / weight) / 4
            row[_IS_PRESENT] = 1
