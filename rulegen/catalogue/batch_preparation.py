"""Converts batches of raw rows to products and feature counts, on a Spark worker.

Python parses each distinct cell once. Everything per row is vectorised in NumPy.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum, auto
from itertools import chain, count
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from rulegen.catalogue.features import PAIR_KINDS, Feature, FeatureExtractor
from rulegen.catalogue.grouping import compute_group_hashes
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.config import limits
from rulegen.rules.products import PRODUCT_SCHEMA
from rulegen.text.normalisation import clean_text

_TEXT_FIELDS = ("kind", "property", "value", "shown_property", "shown_value")
FEATURE_COUNT_SCHEMA = pa.schema(
    [(name, pa.string()) for name in _TEXT_FIELDS]
    + [(name, pa.int64()) for name in ("pair", "uses", "products", "labelled")]
)
"""One row for each spelling of a feature, whose id is `pair`.

`uses` counts the products with this spelling. `products` and `labelled` count a product under only
one spelling of a feature, so that they can be summed over spellings.
"""
_REMOVED_SCENES_FIELD = pa.field("removed_scenes", pa.list_(pa.string()))
WORKER_OUTPUT_SCHEMA = pa.schema(
    [*PRODUCT_SCHEMA, pa.field("key", pa.int64()), _REMOVED_SCENES_FIELD, *FEATURE_COUNT_SCHEMA]
)
"""The union of product rows, whose `kind` is null, and feature count rows.

A worker emits both in one pass, so that the text is parsed only once.
"""
_MAX_FEATURE_COUNT = 200_000
_MAX_CACHED_CELL_LENGTH = 200
_MAX_CACHED_INDEX_COUNT = 5_000_000
_KIND_DTYPE = "U7"
_extractors_by_job: WeakValueDictionary[str, FeatureExtractor] = WeakValueDictionary()


class Total(StrEnum):
    """A catalogue-wide counter. It is the `property` of a feature count row of kind `total`."""

    PRODUCTS = auto()
    LABELLED = auto()
    LABELLED_WITHOUT_SCENES = auto()
    TITLED = auto()
    WITHOUT_PAIRS = auto()
    UNCONFIRMED_LINKS = auto()
    NUMERIC_VALUES = auto()
    """One row for each numeric property, which is the row's `value`."""
    OVERSIZED_PRODUCT_PAIRS = auto()
    """The pair count of a product that exceeds the limit. The row's `value` is the product id."""


def prepare_batches(
    batches: Iterable[pa.RecordBatch], schema: CatalogueSchema, job_id: str
) -> Iterator[pa.RecordBatch]:
    """Yield the products and feature counts of the raw row `batches`, as `WORKER_OUTPUT_SCHEMA`.

    Counts are flushed whenever they exceed `_MAX_FEATURE_COUNT` features, which bounds memory.
    The partitions of one `job_id` in a process share an extractor. Otherwise each would parse
    every distinct cell again, and a wider table has both more cells and more partitions.
    """
    preparer = BatchPreparer(_extractors_by_job.setdefault(job_id, FeatureExtractor(schema)))
    for batch in batches:
        if batch.num_rows:
            products = preparer.prepare_batch(batch).append_column("key", batch["key"])
            yield _pad_to_output_schema(products)
        if len(preparer.feature_indices) > _MAX_FEATURE_COUNT:
            yield _pad_to_output_schema(preparer.build_count_batch())
            preparer = BatchPreparer(preparer.extractor)
    yield _pad_to_output_schema(preparer.build_count_batch())


class BatchPreparer:
    """Assigns an index to each distinct feature, and counts the feature's products.

    Every array attribute has the shape (feature_count,). A batch is held as a sparse matrix in
    coordinate form: the arrays `row_indices` and `feature_indices`, of shape (entry_count,).
    """

    def __init__(self, extractor: FeatureExtractor) -> None:
        self.extractor = extractor
        self.feature_indices: dict[Feature, int] = defaultdict(count().__next__)
        self.feature_indices_by_cell: dict[tuple[str | None, str | bytes], list[int]] = {}
        self.cached_index_count = 0
        self.feature_ids = np.zeros(0, np.int64)
        self.feature_kinds = np.zeros(0, _KIND_DTYPE)
        self.is_shared_by_variants = np.zeros(0, bool)
        self.is_other_tag = np.zeros(0, bool)
        self.is_text_word = np.zeros(0, bool)
        self.feature_values = pa.array([], pa.string())
        self.feature_numbers = pa.array([], PRODUCT_SCHEMA.field("numbers").type.value_type)
        self.spelling_counts = np.zeros(0, np.int64)
        self.product_counts = np.zeros(0, np.int64)
        self.labelled_counts = np.zeros(0, np.int64)
        self.totals: Counter[tuple[Total, str]] = Counter()

    def prepare_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the raw rows of `batch` as products, and add their features to the counts.

        If `batch` has the column `unconfirmed_scenes`, those links are moved from each product's
        `scenes` to an additional column, `removed_scenes`.
        """
        row_count = batch.num_rows
        row_indices, feature_indices = self._extract_features(batch)
        removed_scenes = None
        if "unconfirmed_scenes" in batch.schema.names:
            row_indices, feature_indices, removed_scenes = self._remove_unconfirmed_links(
                row_indices, feature_indices, batch["unconfirmed_scenes"]
            )
        feature_count = len(self.feature_ids)
        self.spelling_counts += np.bincount(feature_indices, minlength=feature_count)
        # A row's entries are sorted by feature id, so two spellings of one feature are adjacent.
        entry_ids = self.feature_ids[feature_indices]
        is_first = np.ones(len(feature_indices), bool)
        is_first[1:] = (entry_ids[1:] != entry_ids[:-1]) | (row_indices[1:] != row_indices[:-1])
        if not is_first.all():
            row_indices, feature_indices = row_indices[is_first], feature_indices[is_first]

        row_offsets = np.searchsorted(row_indices, np.arange(row_count + 1))

        def gather_lists(feature_mask: np.ndarray, items: pa.Array) -> pa.ListArray:
            """Return for each row the `items` of its features that `feature_mask` selects."""
            entries = np.flatnonzero(feature_mask.take(feature_indices))
            offsets = np.searchsorted(entries, row_offsets).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, items.take(feature_indices[entries]))

        feature_ids = pa.array(self.feature_ids)
        is_number = self.feature_numbers.is_valid().to_numpy(zero_copy_only=False)
        scenes = gather_lists(self.feature_kinds == "scene", self.feature_values)
        pairs = gather_lists(np.isin(self.feature_kinds, PAIR_KINDS), feature_ids)
        numbers = gather_lists(is_number, self.feature_numbers)
        groups = compute_group_hashes(
            gather_lists(self.is_shared_by_variants, feature_ids),
            gather_lists(self.feature_kinds == "token", pa.array(self.feature_ids ^ 1)),
            gather_lists(self.feature_kinds == "echo", feature_ids),
            batch["key"].to_numpy(),
        )
        has_scenes = np.diff(scenes.offsets) > 0
        other_tag_rows = row_indices[self.is_other_tag[feature_indices]]
        has_other_tags = np.bincount(other_tag_rows, minlength=row_count) > 0
        is_labelled = has_scenes | has_other_tags
        titles = [clean_text(title) for title in batch["title"].to_pylist()]

        labelled_features = feature_indices[is_labelled[row_indices]]
        self.product_counts += np.bincount(feature_indices, minlength=feature_count)
        self.labelled_counts += np.bincount(labelled_features, minlength=feature_count)
        self.totals[Total.PRODUCTS, ""] += row_count
        self.totals[Total.LABELLED, ""] += int(is_labelled.sum())
        self.totals[Total.LABELLED_WITHOUT_SCENES, ""] += int((is_labelled & ~has_scenes).sum())
        self.totals[Total.TITLED, ""] += sum(map(bool, titles))
        text_word_rows = row_indices[self.is_text_word[feature_indices]]
        self._update_pair_totals(
            batch["id"], np.diff(pairs.offsets), np.bincount(text_word_rows, minlength=row_count)
        )

        references = batch.select(["image_url", "variant_skus"]).columns
        products = pa.record_batch(
            [batch["id"], titles, groups, scenes, pairs, numbers, has_other_tags, *references],
            PRODUCT_SCHEMA,
        )
        if removed_scenes is None:
            return products
        return products.append_column(_REMOVED_SCENES_FIELD, removed_scenes)

    def build_count_batch(self) -> pa.RecordBatch:
        """Return the feature counts and the totals so far, as `FEATURE_COUNT_SCHEMA`."""
        features = list(self.feature_indices)
        features += [Feature("total", total, value, "", "", 0) for total, value in self.totals]
        feature_columns = [
            [getattr(feature, name) for feature in features] for name in (*_TEXT_FIELDS, "id")
        ]
        totals = np.array(list(self.totals.values()), np.int64)
        count_columns = [
            np.concatenate([counts, totals])
            for counts in (self.spelling_counts, self.product_counts, self.labelled_counts)
        ]
        return pa.record_batch(feature_columns + count_columns, FEATURE_COUNT_SCHEMA)

    def _extract_features(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct (row index, feature index) entries of `batch`.

        They are sorted by row, and then by feature id.
        """
        cells = batch["cells"].flatten()
        names = cells.field("property").dictionary_encode()
        values = cells.field("value").dictionary_encode()
        # A cell's code holds its name's index in the high 32 bits, and its value's in the low 32.
        cell_codes = names.indices.to_numpy().astype(np.int64) << 32 | values.indices.to_numpy()
        encoded_cells = pa.array(cell_codes).dictionary_encode()
        name_list, value_list = names.dictionary.to_pylist(), values.dictionary.to_pylist()
        cell_features = [
            self._get_feature_indices(name_list[code >> 32], value_list[code & 0xFFFFFFFF])
            for code in encoded_cells.dictionary.to_numpy().tolist()
        ]
        title_tokens = pc.ascii_split_whitespace(batch["title"])
        encoded_tokens = title_tokens.flatten().dictionary_encode()
        token_features = [
            self._get_feature_indices(None, token)
            for token in encoded_tokens.dictionary.to_pylist()
        ]
        self._append_new_features()

        id_order = np.argsort(self.feature_ids, kind="stable")
        id_ranks = np.argsort(id_order).astype(np.int32)
        matrix = _build_feature_matrix(batch["cells"], encoded_cells, cell_features, id_ranks)
        matrix += _build_feature_matrix(title_tokens, encoded_tokens, token_features, id_ranks)
        matrix = matrix.tocsc().tocsr()  # A counting sort, which is faster than `sort_indices`.
        row_indices = np.repeat(np.arange(batch.num_rows), np.diff(matrix.indptr))
        return row_indices, id_order.take(matrix.indices)

    def _get_feature_indices(self, name: str | None, text: str) -> list[int]:
        """Return the feature indices of a cell of the property `name`, assigning any new ones.

        If `name` is None, `text` is a token of a title.
        """
        is_short = len(text) < _MAX_CACHED_CELL_LENGTH
        key = name, text if is_short else hashlib.blake2b(text.encode(), digest_size=16).digest()
        if (indices := self.feature_indices_by_cell.get(key)) is not None:
            return indices
        features = (
            self.extractor.extract_word_features(text)
            if name is None
            else self.extractor.extract_cell_features(name, text)
        )
        indices = list(map(self.feature_indices.__getitem__, features))
        is_cache_full = len(self.feature_indices_by_cell) >= _MAX_FEATURE_COUNT
        if not is_cache_full and self.cached_index_count < _MAX_CACHED_INDEX_COUNT:
            self.feature_indices_by_cell[key] = indices
            self.cached_index_count += len(indices)
        return indices

    def _append_new_features(self) -> None:
        """Extend the per-feature arrays with the features indexed since the last call."""
        features = list(self.feature_indices)[len(self.feature_ids) :]
        ids = np.array([feature.id for feature in features], np.int64)
        kinds = np.array([feature.kind for feature in features], _KIND_DTYPE)
        is_shared = np.array([feature.is_shared_by_variants for feature in features], bool)
        is_other_tag = np.array(list(map(self.extractor.is_labelling_tag, features)), bool)
        has_property = np.array([bool(feature.property) for feature in features], bool)
        values = pa.array([feature.value for feature in features], pa.string())
        numbers = pa.array([feature.number for feature in features], self.feature_numbers.type)

        self.feature_ids = np.append(self.feature_ids, ids)
        self.feature_kinds = np.append(self.feature_kinds, kinds)
        self.is_shared_by_variants = np.append(self.is_shared_by_variants, is_shared)
        self.is_other_tag = np.append(self.is_other_tag, is_other_tag)
        self.is_text_word = np.append(self.is_text_word, (kinds == "word") & has_property)
        self.feature_values = pa.concat_arrays([self.feature_values, values])
        self.feature_numbers = pa.concat_arrays([self.feature_numbers, numbers])
        self.spelling_counts = np.pad(self.spelling_counts, (0, len(features)))
        self.product_counts = np.pad(self.product_counts, (0, len(features)))
        self.labelled_counts = np.pad(self.labelled_counts, (0, len(features)))
        for feature in features:
            if feature.number:
                numeric_property, _ = feature.number
                self.totals[Total.NUMERIC_VALUES, numeric_property] += 1

    def _remove_unconfirmed_links(
        self, row_indices: np.ndarray, feature_indices: np.ndarray, unconfirmed_scenes: pa.ListArray
    ) -> tuple[np.ndarray, np.ndarray, pa.ListArray]:
        """Return the entries without each row's `unconfirmed_scenes`, and the scenes removed."""
        unconfirmed_rows = pc.list_parent_indices(unconfirmed_scenes).to_numpy()
        unconfirmed_links = set(
            zip(unconfirmed_rows.tolist(), unconfirmed_scenes.flatten().to_pylist(), strict=True)
        )
        is_scene = (self.feature_kinds == "scene")[feature_indices]
        scene_entries = np.flatnonzero(is_scene & np.isin(row_indices, unconfirmed_rows))
        scenes = self.feature_values.take(feature_indices[scene_entries]).to_pylist()
        links = list(zip(row_indices[scene_entries].tolist(), scenes, strict=True))
        self.totals[Total.UNCONFIRMED_LINKS, ""] += len(unconfirmed_links.intersection(links))

        removed = scene_entries[np.array([link in unconfirmed_links for link in links], bool)]
        offsets = np.searchsorted(row_indices[removed], np.arange(len(unconfirmed_scenes) + 1))
        removed_scenes = pa.ListArray.from_arrays(
            offsets.astype(np.int32), self.feature_values.take(feature_indices[removed])
        )
        return np.delete(row_indices, removed), np.delete(feature_indices, removed), removed_scenes

    def _update_pair_totals(
        self, product_ids: pa.Array, pair_counts: np.ndarray, text_word_counts: np.ndarray
    ) -> None:
        """Count the products without pairs, and record the largest if it exceeds the limit.

        The `text_word_counts` among the `pair_counts` are exempt: the cell limit bounds them.
        """
        self.totals[Total.WITHOUT_PAIRS, ""] += int((pair_counts == 0).sum())
        pair_counts = pair_counts - text_word_counts
        if pair_counts.max(initial=0) > limits.MAX_PAIRS_PER_PRODUCT:
            product_id = product_ids[pair_counts.argmax()].as_py()
            self.totals[Total.OVERSIZED_PRODUCT_PAIRS, product_id] += int(pair_counts.max())


def _build_feature_matrix(
    item_lists: pa.ListArray,
    encoded_items: pa.DictionaryArray,
    item_features: list[list[int]],
    column_indices: np.ndarray,
) -> csr_array:
    """Return the boolean (row_count, feature_count) matrix of the features of each row's items.

    `item_lists` has the items of each row, and `encoded_items` is its flattened dictionary
    encoding. `item_features` has the feature indices of each distinct item, and `column_indices`
    maps a feature index to its column.
    """
    feature_indices = np.fromiter(chain.from_iterable(item_features), np.int64)
    item_feature_matrix = _build_boolean_matrix(
        column_indices[feature_indices],
        np.array(list(map(len, item_features))),
        len(column_indices),
    )
    row_item_matrix = _build_boolean_matrix(
        encoded_items.indices.to_numpy().copy(),
        pc.list_value_length(item_lists).fill_null(0).to_numpy(),
        len(item_features),
    )
    return row_item_matrix @ item_feature_matrix


def _build_boolean_matrix(
    column_indices: np.ndarray, row_lengths: np.ndarray, column_count: int
) -> csr_array:
    """Return the matrix whose row i is true at the next `row_lengths[i]` of `column_indices`."""
    offsets = np.concatenate([[0], np.cumsum(row_lengths)]).astype(np.int32)
    entries = np.ones(len(column_indices), bool)
    return csr_array((entries, column_indices, offsets), (len(row_lengths), column_count))


def _pad_to_output_schema(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return `batch` with a null column for each field of `WORKER_OUTPUT_SCHEMA` that it lacks."""
    column_names = set(batch.schema.names)
    columns = [
        batch[field.name] if field.name in column_names else pa.nulls(batch.num_rows, field.type)
        for field in WORKER_OUTPUT_SCHEMA
    ]
    return pa.record_batch(columns, WORKER_OUTPUT_SCHEMA)
