"""Holds out a quarter of the products, for a catalogue that has no test file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rulegen.catalogue.grouping import hash_all_pairs
from rulegen.catalogue.raw_rows import hash_product_id
from rulegen.catalogue.sample import FOLD_COUNT, Sample
from rulegen.rules.products import get_labelled_mask


def is_held_out(group: np.ndarray) -> np.ndarray:
    """Return a mask of the `group` hashes that are held out: a quarter of each fold."""
    return group % (4 * FOLD_COUNT) < FOLD_COUNT


def find_test_keys(batches: Iterable[pa.RecordBatch], sample_groups: np.ndarray) -> np.ndarray:
    """Return the `hash_product_id` of each labelled product in `batches` that is held out.

    A sampled product is on the side of its group in `sample_groups`. That group is not the one in
    its `group` column where sampling broke a large group up, by all pairs or by id.
    """
    groups, exact_hashes, keys = np.hstack([*map(_hash_products, filter_labelled(batches))])
    has_exact_group = np.isin(exact_hashes, sample_groups)
    has_finer_group = has_exact_group | np.isin(keys, sample_groups)
    is_broken_up = np.isin(groups, groups[has_finer_group]) & ~np.isin(groups, sample_groups)
    groups = np.where(is_broken_up, np.where(has_exact_group, exact_hashes, keys), groups)
    return keys[is_held_out(groups)]


def filter_labelled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the labelled products of `batches`."""
    for batch in batches:
        yield batch.filter(get_labelled_mask(batch))


def filter_by_keys(
    keys: np.ndarray, batches: Iterable[pa.RecordBatch], *, invert: bool = False
) -> Iterator[pa.RecordBatch]:
    """Yield the products of `batches` whose hashed id is in `keys`, or with `invert` the others."""
    for batch in batches:
        yield batch.filter(np.isin(_compute_keys(batch), keys, invert=invert))


def _hash_products(batch: pa.RecordBatch) -> np.ndarray:
    """Return a (3, product_count) array of groups, hashes of all pairs, and keys."""
    groups = batch["group"].to_numpy()
    return np.array([groups, hash_all_pairs(batch["pairs"]), _compute_keys(batch)])


def _compute_keys(batch: pa.RecordBatch) -> np.ndarray:
    return np.array(
        [hash_product_id(product_id) for product_id in batch["id"].to_pylist()], np.int64
    )


def subset_sample(sample: Sample, row_mask: np.ndarray) -> Sample:
    """Return the rows `row_mask` of `sample`, with each scene's link count recomputed."""
    sample = sample.select_rows(row_mask)
    links = sample.weight @ sample.links
    scenes = [
        replace(scene, links=int(count)) for scene, count in zip(sample.scenes, links, strict=True)
    ]
    return replace(sample, scenes=scenes)
