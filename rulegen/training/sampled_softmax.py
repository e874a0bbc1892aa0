"""Sampled softmax with the log-Q correction: a step's cost is independent of the item count."""

from typing import NamedTuple

import numpy as np


class SampledItems(NamedTuple):
    """The candidate items of one batch."""

    items: np.ndarray
    """Item indices, in ascending order."""
    logit_correction: np.ndarray
    """Minus the log of each item's inclusion probability, to be added to its logit."""


def sample_items(
    targets: np.ndarray, target_frequencies: np.ndarray, sample_size: int, rng: np.random.Generator
) -> SampledItems:
    """Return the union of the batch's `targets` and `sample_size` uniformly sampled items.

    `target_frequencies` (item_count,) is each item's fraction of all training targets.
    """
    if len(target_frequencies) <= sample_size:
        return SampledItems(
            np.arange(len(target_frequencies)), np.zeros(len(target_frequencies), np.float32)
        )
    items = np.union1d(targets, rng.integers(len(target_frequencies), size=sample_size))
    inclusion_probability = -np.expm1(
        -len(targets) * target_frequencies[items] - sample_size / len(target_frequencies)
    )
    return SampledItems(items, -np.log(inclusion_probability).astype(np.float32))
