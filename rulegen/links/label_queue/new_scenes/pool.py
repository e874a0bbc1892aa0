"""The bounded set of a run's products that a new scene is learned on, cached in the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, csr_array, vstack

from rulegen.catalogue.vocabulary import read_vocabulary
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.label_queue.cache import load_cached_table
from rulegen.rules.condition import is_satisfied
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.pair import Pair
from rulegen.rules.products import PRODUCT_SCHEMA, PairEncoder, encode_links
from rulegen.rules.rule import Rule
from rulegen.workspace import Run, artifacts

MAX_SAMPLE_SIZE = 20_000
_MAX_ADDED_COUNT = 1_000
_MIN_PRODUCTS_PER_PAIR = 3
_TOPIC_COUNT = 47
_TOPIC_SCHEMA = pa.schema([("loadings", pa.list_(pa.float32()))])
_POOL_SCHEMA = pa.schema(
    [
        *map(PRODUCT_SCHEMA.field, ("id", "title", "group", "scenes", "pairs", "numbers")),
        ("random_key", pa.uint64()),
    ]
)
_PAIR_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("kind", "property", "value")),
        *((name, pa.float64()) for name in ("low", "high")),
        *((name, pa.string()) for name in ("shown_property", "shown_value")),
    ]
)
_sample_pools: dict[object, ProductPool] = {}
"""The last result of `get_sample_pool`."""


@dataclass(frozen=True)
class ProductPool:
    """A uniform sample of products in random order, followed by products added for one scene.

    The order is that of a hash of the product id, so it is the same in every run.
    """

    products: pa.Table
    pairs: list[Pair]
    pair_matrix: csr_array
    """(product_count, pair_count), boolean."""
    topic_loadings: np.ndarray
    """(pair_count, topic_count): the latent semantic analysis of the sample."""
    sample_size: int
    catalogue_size: int
    extensions: dict[str, ProductPool] = field(default_factory=dict)
    """The last pool that was derived from this one, by the cache key of its added products."""

    @cached_property
    def product_ids(self) -> pd.Index:
        return pd.Index(self.products["id"].to_pylist(), dtype=object)

    @cached_property
    def shuffled_rows(self) -> np.ndarray:
        """The rows in a second random order, independent of the first."""
        return np.argsort(pd.util.hash_array(self.products["random_key"].to_numpy()))

    @cached_property
    def pair_features(self) -> csr_array:
        return _normalise_rows(self.pair_matrix)

    @cached_property
    def topic_features(self) -> np.ndarray:
        """(product_count, topic_count) unit vectors. Products with related pairs are close."""
        vectors = self.pair_features @ self.topic_loadings
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)

    @cached_property
    def pair_values(self) -> pa.Array:
        return pa.array([pair.value for pair in self.pairs], pa.string())

    def find_rows(self, product_ids: Sequence[str]) -> np.ndarray:
        """Return the row of each of `product_ids`, or -1."""
        return self.product_ids.get_indexer(pd.Index(product_ids, dtype=object))

    def match_rules(self, rules: Sequence[Rule]) -> np.ndarray:
        """Return the (rule_count, product_count) mask of the products that match `rules`."""
        masks = np.ones((len(rules), self.products.num_rows), bool)
        for rule, mask in zip(rules, masks, strict=True):
            for condition in rule.body:
                mask &= is_satisfied(condition, self._build_pair_mask)
        return masks

    @cached_property
    def pair_postings(self) -> csc_array:
        """`pair_matrix`, for reading by column."""
        return self.pair_matrix.tocsc()

    @cached_property
    def _pair_columns(self) -> dict[Pair, int]:
        return {pair: column for column, pair in enumerate(self.pairs)}

    def _build_pair_mask(self, pair: Pair) -> np.ndarray:
        if (column := self._pair_columns.get(pair)) is None:
            return PairEncoder([pair])(self.products).toarray()[:, 0]
        start, end = self.pair_postings.indptr[column : column + 2]
        mask = np.zeros(self.products.num_rows, bool)
        mask[self.pair_postings.indices[start:end]] = True
        return mask

    def add_products(self, products: pa.Table) -> ProductPool:
        """Return the pool with those of `products` that it lacks."""
        products = products.filter(self.find_rows(products["id"].to_pylist()) < 0)
        if not products.num_rows:
            return replace(self, extensions={})
        return ProductPool(
            pa.concat_tables([self.products, products]).combine_chunks(),
            self.pairs,
            vstack([self.pair_matrix, PairEncoder(self.pairs)(products)], format="csr"),
            self.topic_loadings,
            self.sample_size,
            self.catalogue_size,
        )


def get_sample_pool(run: Run) -> ProductPool:
    """Return `load_sample_pool(run)`, which this process keeps until it needs another."""
    # A rename changes the run's products, and the manifest's record of them or the scene keys.
    scene_keys = tuple(item.key for item in run.load(artifacts.SUMMARY).scenes)
    cache_key = str(run.directory), run.manifest.started_at, scene_keys
    if (pool := _sample_pools.get(cache_key)) is None:
        run.require_intact_outputs([artifacts.PRODUCTS, artifacts.VOCABULARY])
        pool = load_sample_pool(run)
        _sample_pools.clear()
        _sample_pools[cache_key] = pool
    return pool


def load_sample_pool(run: Run) -> ProductPool:
    """Return the uniform sample of the products of `run`."""
    products = load_cached_table(run, "sample", _POOL_SCHEMA, partial(_scan_products, run))
    pair_table = load_cached_table(run, "pairs", _PAIR_SCHEMA, partial(_list_pairs, run))
    pairs = [Pair(*fields) for fields in zip(*pair_table.to_pydict().values(), strict=True)]
    pair_matrix = PairEncoder(pairs)(products)
    fit_topics = partial(_fit_topics, pair_matrix)
    topics = load_cached_table(run, "topics", _TOPIC_SCHEMA, fit_topics)
    loadings = pc.list_flatten(topics["loadings"]).to_numpy().reshape(topics.num_rows, len(pairs))
    catalogue_size = run.load(artifacts.SUMMARY).products
    return ProductPool(
        products, pairs, pair_matrix, loadings.T.copy(), products.num_rows, catalogue_size
    )


def extend_pool(
    pool: ProductPool, run: Run, scene: str, seed_rules: Sequence[Rule], product_ids: Sequence[str]
) -> ProductPool:
    """Return `pool` with the products of `run` that a large catalogue's sample can miss.

    They are `product_ids`, and a sample of those that have `scene` or match one of `seed_rules`.
    """
    if pool.sample_size == pool.catalogue_size:
        return pool

    def has_seed(products: pa.RecordBatch) -> np.ndarray:
        is_linked = encode_links(products, [scene]).sum(axis=1) > 0
        return is_linked | _match_rules(seed_rules, products).any(axis=0)

    name = f"matches {scene} {sorted(rule.id for rule in seed_rules)}"
    scan_matches = partial(_scan_products, run, has_seed, _MAX_ADDED_COUNT)
    pool = _add_cached_products(pool, run, name, scan_matches)
    rows = pool.find_rows(product_ids)
    if missing_ids := sorted(np.array(product_ids, object)[rows < 0]):
        value_set = pa.array(missing_ids, pa.string())
        scan_ids = partial(
            _scan_products, run, lambda batch: pc.is_in(batch["id"].cast(pa.string()), value_set)
        )
        pool = _add_cached_products(pool, run, f"products {missing_ids}", scan_ids)
    return pool


def _add_cached_products(
    pool: ProductPool, run: Run, key: str, scan_products: Callable[[], pa.Table]
) -> ProductPool:
    """Return `pool` with the result of `scan_products`, which is cached under `key`."""
    if (extended := pool.extensions.get(key)) is None:
        extended = pool.add_products(load_cached_table(run, key, _POOL_SCHEMA, scan_products))
        pool.extensions.clear()
        pool.extensions[key] = extended
    return extended


def _normalise_rows(pair_matrix: csr_array) -> csr_array:
    """Return `pair_matrix` with rows of unit length, so that a long description weighs no more."""
    counts = np.diff(pair_matrix.indptr)
    values = np.repeat(1 / np.sqrt(np.maximum(counts, 1), dtype=np.float32), counts)
    return csr_array((values, pair_matrix.indices, pair_matrix.indptr), shape=pair_matrix.shape)


def _fit_topics(pair_matrix: csr_array) -> pa.Table:
    """Return a row for each singular vector of `pair_matrix`, except the first: its mean."""
    from sklearn.utils.extmath import randomized_svd

    if (vector_count := min(_TOPIC_COUNT + 1, *pair_matrix.shape)) < 2:
        return _TOPIC_SCHEMA.empty_table()
    *_, vectors = randomized_svd(
        _normalise_rows(pair_matrix), vector_count, n_iter=3, random_state=0
    )
    return pa.table({"loadings": list(vectors[1:])}, _TOPIC_SCHEMA)


def _match_rules(rules: Sequence[Rule], products: pa.Table | pa.RecordBatch) -> np.ndarray:
    if not rules:
        return np.zeros((0, products.num_rows), bool)
    return RuleMatcher(rules).match_products(products).toarray()


def _scan_products(
    run: Run,
    build_mask: Callable[[pa.RecordBatch], np.ndarray | pa.Array] | None = None,
    max_count: int | None = None,
) -> pa.Table:
    """Return the first `max_count` products of `run` in `build_mask`, in their random order."""
    products, max_count = _POOL_SCHEMA.empty_table(), max_count or MAX_SAMPLE_SIZE
    for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS), _POOL_SCHEMA.names[:-1]):
        if build_mask:
            batch = batch.filter(build_mask(batch))
        keys = pd.util.hash_array(batch["id"].to_numpy(zero_copy_only=False), categorize=False)
        table = pa.table(batch.append_column("random_key", pa.array(keys))).cast(_POOL_SCHEMA)
        products = pa.concat_tables([products, table])
        products = products.take(pc.sort_indices(products["random_key"])[:max_count])
    return products.combine_chunks()


def _list_pairs(run: Run) -> pa.Table:
    """Return the learnable pairs of `run`, also those that only unlabelled products have."""
    from rulegen.catalogue.sampling import is_pruned  # It loads Spark's client.

    schema, summary = run.load(artifacts.SCHEMA), run.load(artifacts.SUMMARY)
    min_count = max(_MIN_PRODUCTS_PER_PAIR, summary.products // MAX_SAMPLE_SIZE)
    entries = read_vocabulary(run.get_path(artifacts.VOCABULARY), min_products=min_count)
    pairs = [
        entry.pair
        for entry in entries.values()
        if entry.product_count < summary.products and not is_pruned(entry.pair, schema)
    ]
    for entry in summary.properties:
        if not entry.dropped:
            pairs += schema.build_range_pairs(entry.key, entry.shown)
    pairs = sorted(filter(schema.is_learnable, pairs), key=Pair.key)
    return pa.Table.from_pylist(list(map(vars, pairs)), _PAIR_SCHEMA)
