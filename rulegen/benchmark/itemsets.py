"""Adapts frequent-itemset miners to rule mining, by running them scene by scene.

Such a miner cannot restrict heads to scenes. Within one scene's products, though, the support of a
body is its hits, so it returns exactly the bodies with enough hits.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample

Itemsets = Iterable[frozenset[int] | tuple[int, ...]]


def mine_with_apriori(
    sample: Sample, min_hits_by_scene: np.ndarray, length: int
) -> Iterator[np.ndarray]:
    """Return `mine_each_scene` with mlxtend's Apriori. This is an `ItemsetMiner`."""
    from mlxtend.frequent_patterns import apriori

    def find_itemsets(pair_matrix: csr_array, min_hits: int) -> Itemsets:
        return apriori(
            *build_mlxtend_arguments(pair_matrix, min_hits), max_len=length, low_memory=True
        )["itemsets"]

    return mine_each_scene(find_itemsets, sample, min_hits_by_scene, length)


def build_mlxtend_arguments(pair_matrix: csr_array, min_hits: int) -> tuple[pd.DataFrame, float]:
    """Return mlxtend's transaction table for `pair_matrix`, and `min_hits` as a support."""
    # Just under the whole number, so that rounding cannot lose a body at the threshold.
    return pd.DataFrame(pair_matrix.toarray()), (min_hits - 0.5) / pair_matrix.shape[0]


def mine_each_scene(
    find_itemsets: Callable[[csr_array, int], Itemsets],
    sample: Sample,
    min_hits_by_scene: np.ndarray,
    length: int,
) -> Iterator[np.ndarray]:
    """Yield each scene's (rule_count, 1 + length) rows of bodies with `length` pairs.

    `find_itemsets` takes the matrix of a scene's products by frequent pairs, and a minimum count.
    """
    links = sample.links.tocsc()
    for scene in range(len(sample.scenes)):
        products = links.indices[links.indptr[scene] : links.indptr[scene + 1]]
        mean_weight = sample.weight[products].mean() if len(products) else 1
        min_hits = int(np.ceil(min_hits_by_scene[scene] / mean_weight))
        pair_matrix = sample.pair_matrix[products]
        hits = pair_matrix.sum(axis=0)
        # Rare pairs first: Apriori copies the products that match each prefix.
        pairs = np.argsort(hits, kind="stable")
        pairs = pairs[hits[pairs] >= min_hits]
        if len(pairs) >= length:
            itemsets = find_itemsets(pair_matrix[:, pairs], min_hits)
            full_length = (itemset for itemset in itemsets if len(itemset) == length)
            bodies = pairs[
                np.fromiter(chain.from_iterable(full_length), np.int32).reshape(-1, length)
            ]
            yield np.column_stack([np.full(len(bodies), scene), bodies])
