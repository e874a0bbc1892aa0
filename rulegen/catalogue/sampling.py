"""Draws the learning sample: stratified sampling with inverse-probability weights.

A labelled product's stratum is its rarest scene. Products are selected by a threshold on the hash
of their id, so the sample is deterministic and independent of the row order.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from scipy.sparse import csr_array
from upath import UPath

from rulegen.catalogue.grouping import merge_groups_by_text, split_oversized_groups
from rulegen.catalogue.preparation import PreparedCatalogue
from rulegen.catalogue.raw_rows import ID_HASH_RANGE
from rulegen.catalogue.sample import Sample, Scene
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.structures.paths import get_path_column
from rulegen.catalogue.vocabulary import read_vocabulary
from rulegen.io.dataframes import RecordBatches, map_batches
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder, ProductBatch, encode_links, get_labelled_mask

_MAX_UNLABELLED_COUNT = 20_000
MIN_PRODUCTS_PER_PAIR = 3
"""A pair of fewer products is omitted from the sample, unless `min_hits` is lower."""
_STRATUM_SCHEMA = pa.schema([("links", pa.int64()), ("products", pa.int64())])


def draw_sample(
    prepared: PreparedCatalogue,
    vocabulary_directory: UPath,
    size: int,
    min_product_count: int,
    stored_pairs: Iterable[Pair],
) -> tuple[Sample, pa.Array]:
    """Return a sample of up to about `size` labelled products, and their ids in row order.

    A pair is kept if at least `min_product_count` sampled labelled products have it, or if it is
    one of `stored_pairs`. The sample's `censored` matrix is empty: the caller fills it.
    """
    summary = prepared.summary
    scenes = [Scene(scene.key, scene.shown, scene.links) for scene in summary.scenes]
    scenes.sort(key=lambda scene: scene.key)
    frame = prepared.keyed_products.drop("title", "image_url", "variant_skus")
    linked_count = summary.labelled - summary.labelled_without_scenes
    # Labelled products with no scene are one stratum, which gets half of the sample if it needs it.
    negative_quota = max(size - linked_count, size // 2)
    negative_weight = int(
        _compute_stratum_weights(np.array(summary.labelled_without_scenes), negative_quota)
    )
    max_linked_count = size - summary.labelled_without_scenes // negative_weight
    quota = summary.links + 1
    if linked_count > max_linked_count:
        quota = _find_quota(frame, scenes, max_linked_count)
    compute_weights = partial(_compute_product_weights, scenes, quota, negative_weight)
    unlabelled_count = summary.products - summary.labelled
    if summary.labelled > size or unlabelled_count > _MAX_UNLABELLED_COUNT:
        # Keys are uniformly distributed, so a threshold on them gives a uniform sample.
        unlabelled_threshold = (
            ID_HASH_RANGE * _MAX_UNLABELLED_COUNT // max(unlabelled_count, _MAX_UNLABELLED_COUNT)
        )
        frame = frame.mapInArrow(
            partial(_sample_batches, compute_weights, unlabelled_threshold), frame.schema
        )
    products = frame.toArrow().sort_by("key").combine_chunks()
    is_labelled = get_labelled_mask(products)
    labelled = products.filter(is_labelled)
    unlabelled = products.filter(~is_labelled).slice(0, _MAX_UNLABELLED_COUNT)

    frequent_pairs = _select_frequent_pairs(
        prepared, vocabulary_directory, labelled, min_product_count
    )
    pairs = list(filter(prepared.schema.is_learnable, frequent_pairs))
    stored_only_pairs = sorted(set(stored_pairs) - set(pairs), key=Pair.key)
    encode_pairs = PairEncoder(pairs + stored_only_pairs)
    sample = Sample(
        pairs=pairs + stored_only_pairs,
        scenes=scenes,
        pair_matrix=encode_pairs(labelled),
        links=encode_links(labelled, [scene.key for scene in scenes]),
        group=group_products(labelled, frequent_pairs, prepared.schema),
        weight=compute_weights(labelled),
        unlabelled=encode_pairs(unlabelled),
        unlabelled_weight=unlabelled_count / unlabelled.num_rows if unlabelled.num_rows else 1.0,
        stored_only_pair_count=len(stored_only_pairs),
        censored=csr_array((labelled.num_rows, len(scenes)), dtype=bool),
    )
    return sample, labelled["id"].combine_chunks()


def _select_frequent_pairs(
    prepared: PreparedCatalogue,
    vocabulary_directory: UPath,
    labelled: ProductBatch,
    min_product_count: int,
) -> list[Pair]:
    """Return the sorted pairs, including ranges, that `min_product_count` of `labelled` have.

    Pairs of pruned properties, and pairs that every product of the catalogue has, are excluded.
    """
    id_counts = pc.value_counts(pc.list_flatten(labelled["pairs"]))
    is_frequent = id_counts.field("counts").to_numpy() >= min_product_count
    frequent_ids = id_counts.field("values").to_numpy()[is_frequent]
    pairs = [
        entry.pair
        for entry in read_vocabulary(vocabulary_directory, frequent_ids).values()
        if entry.product_count < prepared.summary.products
        and not is_pruned(entry.pair, prepared.schema)
    ]
    range_pairs = prepared.build_range_pairs()
    range_counts = PairEncoder(range_pairs)(labelled).sum(axis=0)
    pairs += [
        pair
        for pair, count in zip(range_pairs, range_counts, strict=True)
        if count >= min_product_count
    ]
    return sorted(pairs, key=Pair.key)


def is_pruned(pair: Pair, schema: CatalogueSchema) -> bool:
    """Return whether `schema` prunes the property of `pair`. Pruning does not apply to words.

    The `has` pair of a path's level is always pruned, because it only states the path's depth.
    """
    path_columns = schema.structured_columns.path_columns
    if pair.kind == "has" and get_path_column(pair.property) in path_columns:
        return True
    property_schema = schema.properties.get(pair.property)
    return pair.kind != "word" and bool(property_schema and property_schema.pruned)


def group_products(labelled: pa.Table, pairs: list[Pair], schema: CatalogueSchema) -> np.ndarray:
    """Return the group of each of `labelled`, joined by the description words among `pairs`."""
    pair_ids = labelled["pairs"].combine_chunks()
    groups = split_oversized_groups(
        labelled["group"].to_numpy(), pair_ids, labelled["key"].to_numpy()
    )
    word_ids = [
        pair.id()
        for pair in pairs
        if pair.property in schema.properties and schema.properties[pair.property].has_only_words()
    ]
    return merge_groups_by_text(groups, pair_ids, np.array(word_ids, np.int64))


def _get_rarest_scene_sizes(products: ProductBatch, scenes: list[Scene]) -> np.ndarray:
    """Return the link count of the rarest scene of each of `products`, or 0 if it has none."""
    links = encode_links(products, [scene.key for scene in scenes])
    scene_sizes = np.array([scene.links for scene in scenes], np.int64)
    has_scene = np.diff(links.indptr) > 0
    rarest_sizes = np.zeros(products.num_rows, np.int64)
    rarest_sizes[has_scene] = np.minimum.reduceat(
        scene_sizes[links.indices], links.indptr[:-1][has_scene]
    )
    return rarest_sizes


def _compute_stratum_weights(sizes: np.ndarray, quota: int) -> np.ndarray:
    """Return for each of `sizes` the smallest power of two such that size / weight <= `quota`."""
    return 2 ** np.ceil(np.log2(np.maximum(sizes / quota, 1))).astype(np.int64)


def _compute_product_weights(
    scenes: list[Scene], quota: int, negative_weight: int, products: ProductBatch
) -> np.ndarray:
    """Return the inverse sampling probability of each of the labelled `products`.

    It follows from `quota` and the product's rarest scene, or is `negative_weight` without one.
    """
    scene_sizes = _get_rarest_scene_sizes(products, scenes)
    return np.where(scene_sizes > 0, _compute_stratum_weights(scene_sizes, quota), negative_weight)


def _find_quota(products: DataFrame, scenes: list[Scene], max_product_count: int) -> int:
    """Return the largest quota of links per scene that samples at most `max_product_count`.

    The expected sample size is monotonic in the quota, so this is a binary search.
    """
    strata = map_batches(products.select("scenes"), partial(_count_strata, scenes), _STRATUM_SCHEMA)
    table = strata.where("links > 0").groupBy("links").sum("products").toArrow()
    scene_sizes, product_counts = (column.to_numpy() for column in table.columns)
    low, high = 1, int(scene_sizes.max())
    while low < high:
        quota = (low + high + 1) // 2
        expected_count = (product_counts / _compute_stratum_weights(scene_sizes, quota)).sum()
        if expected_count <= max_product_count:
            low = quota
        else:
            high = quota - 1
    return low


def _count_strata(scenes: list[Scene], batches: RecordBatches) -> Iterator[pa.RecordBatch]:
    """Yield the product counts of each of `batches`, by the size of a product's rarest scene."""
    for batch in batches:
        sizes, counts = np.unique(_get_rarest_scene_sizes(batch, scenes), return_counts=True)
        yield pa.record_batch([sizes, counts], _STRATUM_SCHEMA)


def _sample_batches(
    compute_weights: Callable[[ProductBatch], np.ndarray],
    unlabelled_threshold: int,
    batches: RecordBatches,
) -> Iterator[pa.RecordBatch]:
    """Yield the sampled products of `batches`.

    A labelled product is kept with probability 1 / weight, and an unlabelled one if its key is
    below `unlabelled_threshold`.
    """
    for batch in batches:
        thresholds = np.where(
            get_labelled_mask(batch), ID_HASH_RANGE // compute_weights(batch), unlabelled_threshold
        )
        yield batch.filter(batch["key"].to_numpy() < thresholds)
