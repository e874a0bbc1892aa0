"""An in-memory inverted index of a run's products, which matches a body in about 1 ms."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, csr_array

from rulegen.io.parquet import read_parquet_batches
from rulegen.review.vocabulary import RunVocabulary, read_run_table
from rulegen.rules.condition import Condition, is_satisfied
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder, encode_links, get_labelled_mask
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.workspace import Run, artifacts

RowIndices = np.ndarray
"""Row numbers of products in the index, in ascending order."""

EMPTY_ROW_INDICES = np.empty(0, np.int32)
_MIN_DESCRIPTIVE_TITLE_LENGTH = 12
_MAX_RARE_PAIRS = 8
_MAX_RARE_VALUES = 4
# Binary search is faster than a mask where one posting list is this many times longer.
_BINARY_SEARCH_RATIO = 20


class ProductIndex:
    """Posting lists of product rows by pair and by scene. Masks have the shape (product_count,)."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.vocabulary = RunVocabulary(run)
        table = read_run_table(run, artifacts.PRODUCTS)
        self.product_count = table.num_rows
        self.pair_matrix = _build_pair_matrix(table["pairs"], self.vocabulary.pair_ids)
        """A (product_count, pair_count) CSR matrix, whose columns are the vocabulary's codes."""
        self._pair_postings = self.pair_matrix.tocsc()
        self.pair_product_counts: np.ndarray = np.diff(self._pair_postings.indptr)
        table = table.drop_columns("pairs").combine_chunks()
        empty_pairs = pa.repeat(pa.scalar([], pa.list_(pa.int64())), self.product_count)
        self.products = table.append_column("pairs", empty_pairs)
        """The prepared products with empty `pairs`: `pair_matrix` holds them in half the memory."""
        self.labelled_mask = get_labelled_mask(self.products)
        self._scene_columns = {
            scene: column for column, scene in enumerate(self.vocabulary.scene_names)
        }
        self._scene_postings = encode_links(self.products, list(self._scene_columns)).tocsc()
        history = run.load_optional(artifacts.HISTORY)
        self._new_scenes = {scene.key for scene in history.new_scenes} if history else set()
        self._returned_rows = self._read_link_rows(artifacts.RETURNED_LINKS)
        self._censored_rows = self._read_link_rows(artifacts.CENSORED_LINKS)
        self._removed_rows = self._read_link_rows(artifacts.REMOVED_LINKS)
        self._find_range_rows = lru_cache(256)(_RangeFinder(self.products))

    def get_pair_rows(self, pair: Pair) -> RowIndices:
        """Return the rows of the products that have `pair`."""
        if pair.kind == "range":
            return self._find_range_rows(pair)
        return _get_column_rows(self._pair_postings, self.vocabulary.get_pair_code(pair))

    def find_matching_rows(self, body: Sequence[Condition]) -> RowIndices:
        """Return the rows of the products, labelled or not, that satisfy all of `body`."""
        postings = {pair: self.get_pair_rows(pair) for item in body for pair in item.pairs}
        conditions = sorted(
            body,
            key=lambda item: (item.is_negated, sum(len(postings[pair]) for pair in item.pairs)),
        )
        if conditions and isinstance(first := conditions[0], Pair):
            rows, conditions = postings[first], conditions[1:]
        elif conditions and not first.is_negated:
            member_rows = np.concatenate([postings[pair] for pair in first.pairs])
            rows = np.flatnonzero(self.build_mask(member_rows)).astype(np.int32)
        else:
            rows = np.arange(self.product_count, dtype=np.int32)

        def has_pair(pair: Pair) -> np.ndarray:
            pair_rows = postings[pair]
            if _BINARY_SEARCH_RATIO * len(rows) < len(pair_rows):
                return pair_rows.take(pair_rows.searchsorted(rows), mode="clip") == rows
            return self.build_mask(pair_rows)[rows]

        for condition in conditions:
            rows = rows[is_satisfied(condition, has_pair)]
        return rows

    def get_linked_rows(self, scene: str) -> RowIndices:
        """Return the rows of the products that people linked to `scene`."""
        return _get_column_rows(self._scene_postings, self._scene_columns.get(scene))

    def get_returned_link_rows(self, scene: str) -> RowIndices:
        """Return the rows of the products that have `scene` only because a rule predicted it."""
        return self._returned_rows.get(scene, EMPTY_ROW_INDICES)

    def get_censored_rows(self, scene: str) -> RowIndices:
        """Return the rows whose link to `scene` is censored, and so neither a hit nor a miss."""
        return self._censored_rows.get(scene, EMPTY_ROW_INDICES)

    def get_removed_link_rows(self, scene: str) -> RowIndices:
        """Return the rows of the products from which staff removed a predicted link to `scene`."""
        return self._removed_rows.get(scene, EMPTY_ROW_INDICES)

    def build_mask(self, rows: RowIndices) -> np.ndarray:
        mask = np.zeros(self.product_count, bool)
        mask[rows] = True
        return mask

    def build_evaluable_mask(self, scene: str) -> np.ndarray:
        """Return the mask of the products that are positives or negatives for `scene`.

        No product is, for a new scene or for one that the catalogue does not have.
        """
        if scene not in self._scene_columns or scene in self._new_scenes:
            return self.build_mask(EMPTY_ROW_INDICES)
        return self.labelled_mask & ~self.build_mask(self.get_censored_rows(scene))

    def count_matches(
        self, rows: RowIndices, linked_mask: np.ndarray, evaluable_mask: np.ndarray
    ) -> RuleCounts:
        """Return the counts of a rule that matches `rows`, given the two masks of its scene."""
        matches = int(np.count_nonzero(evaluable_mask[rows]))
        hits, link_count = (
            int(np.count_nonzero(linked_mask[rows])),
            int(np.count_nonzero(linked_mask)),
        )
        return RuleCounts(matches, hits, link_count, len(rows) - matches)

    def measure_rule(self, rule: Rule) -> RuleCounts:
        """Return the counts of `rule` on all products of the run."""
        linked_mask = self.build_mask(self.get_linked_rows(rule.scene))
        return self.count_matches(
            self.find_matching_rows(rule.body), linked_mask, self.build_evaluable_mask(rule.scene)
        )

    def find_rows_by_id(self, product_ids: list[str]) -> RowIndices:
        """Return the rows of those `product_ids` that the run has."""
        if not product_ids:
            return EMPTY_ROW_INDICES
        return _find_true_rows(pc.is_in(self.products["id"], pa.array(product_ids, pa.string())))

    def list_products(self, rows: RowIndices) -> list[dict]:
        """Return the `id`, `title` and `scenes` of `rows`, and `rare_values` for short titles."""
        products = self.products.select(["id", "title", "scenes"]).take(rows).to_pylist()
        for row, product in zip(rows, products, strict=True):
            product["scenes"] = [
                self.vocabulary.scene_names.get(key, key) for key in product["scenes"]
            ]
            has_short_title = len(product["title"]) < _MIN_DESCRIPTIVE_TITLE_LENGTH
            product["rare_values"] = self._list_rarest_values(row) if has_short_title else []
        return products

    def list_value_pairs(self, row: int) -> list[Pair]:
        """Return the pairs of the kind `value` that the product at `row` has."""
        codes = self._get_pair_codes(row)
        pairs = self.vocabulary.get_pairs(codes[~self.vocabulary.text_word_mask[codes]])
        return [pair for pair in pairs if pair.kind == "value"]

    def get_prepared_product(self, row: int) -> dict:
        """Return the product at `row` as the run stored it, with its pair ids."""
        pairs = self.vocabulary.pair_ids[self._get_pair_codes(row)].tolist()
        return self.products.slice(row, 1).to_pylist()[0] | {"pairs": pairs}

    def _read_link_rows(self, artifact_name: str) -> dict[str, RowIndices]:
        """Return the product rows, by scene, of the link table `artifact_name`."""
        if not (batches := list(read_parquet_batches(self.run.get_path(artifact_name)))):
            return {}
        link_table = pa.Table.from_batches(batches)
        rows = pc.index_in(link_table["product_id"], value_set=self.products["id"].combine_chunks())
        grouped = (
            link_table.append_column("row", rows).group_by("scene").aggregate([("row", "list")])
        )
        return {
            scene.as_py(): np.unique(scene_rows.values.to_numpy())
            for scene, scene_rows in zip(grouped["scene"], grouped["row_list"], strict=True)
        }

    def _get_pair_codes(self, row: int) -> np.ndarray:
        start, end = self.pair_matrix.indptr[row : row + 2]
        return self.pair_matrix.indices[start:end]

    def _list_rarest_values(self, row: int) -> list[str]:
        """Return the least frequent property values of the product at `row`."""
        codes = self._get_pair_codes(row)
        codes = codes[~self.vocabulary.text_word_mask[codes]]
        rarest_pairs = self.vocabulary.get_pairs(
            codes[np.argsort(self.pair_product_counts[codes])[:_MAX_RARE_PAIRS]]
        )
        return [pair.shown_value for pair in rarest_pairs if pair.kind == "value"][
            :_MAX_RARE_VALUES
        ]


class _RangeFinder:
    """Finds the rows in a range. Unlike a cached method, it makes no reference cycle."""

    def __init__(self, products: pa.Table) -> None:
        self.products = products

    def __call__(self, pair: Pair) -> RowIndices:
        return PairEncoder([pair])(self.products).tocsc().indices


def _build_pair_matrix(pairs: pa.ChunkedArray, pair_ids: np.ndarray) -> csr_array:
    """Return the lists in `pairs` as a (product_count, len(pair_ids)) boolean matrix."""
    codes = pc.index_in(pc.list_flatten(pairs), value_set=pa.array(pair_ids)).to_numpy()
    indptr = np.zeros(len(pairs) + 1, np.int32)
    np.cumsum(pc.list_value_length(pairs).fill_null(0).to_numpy(), out=indptr[1:])
    return csr_array((np.ones(len(codes), bool), codes, indptr), shape=(len(pairs), len(pair_ids)))


def _get_column_rows(matrix: csc_array, column: int | None) -> RowIndices:
    if column is None:
        return EMPTY_ROW_INDICES
    return matrix.indices[matrix.indptr[column] : matrix.indptr[column + 1]]


def _find_true_rows(mask: pa.ChunkedArray) -> RowIndices:
    return np.flatnonzero(mask.fill_null(False).to_numpy())
