"""Hashes duplicates and variants to one group, so that cross-validation keeps them in one fold.

The hash is a bottom-k sketch (MinHash) of a product's pair ids. Folds depend on its exact value.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_MIN_PAIR_COUNT = 6
_SKETCH_SIZE = 12
_MAX_VARIANT_COUNT = 40
_MIN_TEXT_WORD_COUNT = 4
_MAX_PRODUCTS_PER_TEXT = 8
_SIGN_MASK = np.iinfo(np.int64).max


def compute_group_hashes(
    shared_ids: pa.ListArray, word_ids: pa.ListArray, echo_ids: pa.ListArray, keys: np.ndarray
) -> np.ndarray:
    """Return a (product_count,) array of group hashes, each independent of the other products.

    Each list holds one product's ids in ascending order. `shared_ids` are the pairs that variants
    share: no colours, sizes or numbers. If a product has fewer than `_MIN_PAIR_COUNT`, its title's
    `word_ids` are added, except the words of its colour or size, whose bitwise complements are in
    `echo_ids`. A product that still has too few gets its entry of `keys`, a group of its own.
    """
    product_count = len(keys)
    rows, ids = _flatten_lists(shared_ids)
    pair_counts = np.bincount(rows, minlength=product_count)
    # Only the lowest ids count, so long lists that differ in one pair usually hash equally.
    is_in_sketch = np.arange(len(rows)) - shared_ids.offsets.to_numpy()[rows] < _SKETCH_SIZE
    hashes = np.zeros(product_count, np.int64)
    np.add.at(hashes, rows[is_in_sketch], ids[is_in_sketch])

    rows, ids = _flatten_lists(word_ids)
    echo_rows, complemented_ids = _flatten_lists(echo_ids)
    is_echo = _is_in(rows + ids, echo_rows + ~complemented_ids)
    is_included = (pair_counts[rows] < _MIN_PAIR_COUNT) & ~is_echo
    np.add.at(hashes, rows[is_included], ids[is_included])
    pair_counts += np.bincount(rows[is_included], minlength=product_count)
    return np.where(pair_counts < _MIN_PAIR_COUNT, keys, hashes & _SIGN_MASK)


def split_oversized_groups(groups: np.ndarray, pairs: pa.ListArray, keys: np.ndarray) -> np.ndarray:
    """Return `groups` with each group that is too large to be one product's variants split.

    Such a group would leave the folds unbalanced or empty. Its products are regrouped by all their
    `pairs`, and if that is still too coarse, by `keys`. All arguments have one entry per product.
    """
    max_group_size = _get_max_group_size(len(groups))
    for finer_groups in (hash_all_pairs(pairs), keys):
        _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
        groups = np.where(group_sizes[group_indices] > max_group_size, finer_groups, groups)
    return groups


def merge_groups_by_text(
    groups: np.ndarray, pairs: pa.ListArray, word_ids: np.ndarray
) -> np.ndarray:
    """Return `groups` with those merged whose products have the same description.

    Otherwise a word of one description would seem to generalise from a product to its variants.
    A description is the subset of a product's `pairs` in `word_ids`. Nothing is merged if the
    descriptions are a few templates, nor into a group that would be oversized.
    """
    if not len(word_ids):
        return groups
    product_count = len(groups)
    rows, ids = _flatten_lists(pairs)
    is_word = _is_in(ids, word_ids)
    hashes = np.zeros(product_count, np.int64)
    np.add.at(hashes, rows[is_word], ids[is_word])
    word_counts = np.bincount(rows[is_word], minlength=product_count)
    described_rows = np.flatnonzero(word_counts >= _MIN_TEXT_WORD_COUNT)
    texts, text_indices = np.unique(hashes[described_rows], return_inverse=True)
    if len(described_rows) >= _MAX_PRODUCTS_PER_TEXT * len(texts):
        return groups
    # Connected components of the bipartite graph of groups and texts.
    group_hashes, group_indices = np.unique(groups, return_inverse=True)
    node_count = len(group_hashes) + len(texts)
    edges = group_indices[described_rows], len(group_hashes) + text_indices
    graph = coo_array((np.ones(len(described_rows), bool), edges), (node_count, node_count))
    components = connected_components(graph, directed=False)[1][group_indices]
    merged_hashes = np.full(node_count, _SIGN_MASK)
    np.minimum.at(merged_hashes, components, groups)
    is_oversized = np.bincount(components)[components] > _get_max_group_size(product_count)
    return np.where(is_oversized, groups, merged_hashes[components])


def _get_max_group_size(product_count: int) -> int:
    """Return the size above which a group would unbalance the folds of `product_count` products."""
    return min(max(_MAX_VARIANT_COUNT, product_count // 50), product_count // 5)


def hash_all_pairs(pairs: pa.ListArray) -> np.ndarray:
    """Return a hash of each list in `pairs`, which only exact duplicates share."""
    hashes = np.zeros(len(pairs), np.int64)
    np.add.at(hashes, *_flatten_lists(pairs))
    return hashes & _SIGN_MASK


def _is_in(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return `np.isin`, computed with a hash table instead of a sort."""
    return pc.is_in(values, pa.array(members)).to_numpy(zero_copy_only=False)


def _flatten_lists(lists: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row index and the value of each element of `lists`."""
    return pc.list_parent_indices(lists).to_numpy(), lists.flatten().to_numpy()
