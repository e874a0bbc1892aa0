"""Prepared products, and the one definition of which pairs such a product has."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, csr_array

from rulegen.rules.pair import Pair

PRODUCT_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("title", pa.string()),
        # The same for duplicates and variants, and stable across runs.
        ("group", pa.int64()),
        # Normalised. Empty for an unlabelled product, and for one labelled by other tags only.
        ("scenes", pa.list_(pa.string())),
        # `Pair.id` of every value, word and "has" pair, whatever learning prunes.
        ("pairs", pa.list_(pa.int64())),
        # Kept as numbers, so that a rule's range means the same whatever a run's bin edges are.
        ("numbers", pa.list_(pa.struct([("property", pa.string()), ("value", pa.float64())]))),
        # Whether a tag that is not a scene makes the product labelled. Released runs lack it.
        ("has_other_tags", pa.bool_()),
        # Null if the product has no image. Released runs lack it.
        ("image_url", pa.string()),
        # The SKUs of the product and its variants, sorted and as written. Released runs lack it.
        ("variant_skus", pa.list_(pa.string())),
    ]
)

_COLUMN_DEFAULTS: dict[str, object] = {
    "has_other_tags": False,
    "image_url": None,
    "variant_skus": [],
}

MATCHING_COLUMNS = ("scenes", "pairs", "numbers", "has_other_tags")
"""The columns that matching and counting rules read."""

type ProductBatch = pa.RecordBatch | pa.Table
type _Cells = tuple[np.ndarray, np.ndarray]
"""The row indices and column indices of matrix entries."""


class PairEncoder:
    """Encodes prepared products as a sparse matrix, with a column for each of distinct `pairs`."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pair_ids = pa.array([pair.id() for pair in pairs], pa.int64())
        self.range_columns = [
            (column, pair) for column, pair in enumerate(pairs) if pair.kind == "range"
        ]

    def __call__(self, products: ProductBatch) -> csr_array:
        """Return the boolean (product_count, pair_count) matrix of `products`."""
        cells = [_find_cells(products["pairs"], self.pair_ids)]
        if self.range_columns:
            cells += self._find_range_cells(products["numbers"])
        return _build_matrix(cells, (products.num_rows, len(self.pair_ids)))

    def _find_range_cells(self, number_lists: pa.Array) -> list[_Cells]:
        """Return, for each range pair, the cells of the products with a number in its range."""
        product_indices = pc.list_parent_indices(number_lists).to_numpy()
        numbers = pc.list_flatten(number_lists)
        values = pc.struct_field(numbers, "value").to_numpy()
        properties = pc.struct_field(numbers, "property")
        indices_by_property = {
            name: np.flatnonzero(pc.equal(properties, name).to_numpy(zero_copy_only=False))
            for name in {pair.property for _, pair in self.range_columns}
        }
        cells = []
        for column, pair in self.range_columns:
            indices = indices_by_property[pair.property]
            low = -np.inf if pair.low is None else pair.low
            high = np.inf if pair.high is None else pair.high
            rows = product_indices[indices[(values[indices] >= low) & (values[indices] < high)]]
            cells.append((rows, np.full(len(rows), column)))
        return cells


def encode_links(products: ProductBatch, scenes: Sequence[str]) -> csr_array:
    """Return the (product_count, scene_count) link matrix, for distinct normalised `scenes`."""
    cells = _find_cells(products["scenes"], pa.array(scenes, pa.string()))
    return _build_matrix([cells], (products.num_rows, len(scenes)))


def get_labelled_mask(products: ProductBatch) -> np.ndarray:
    """Return a mask of the `products` that have a scene or `has_other_tags`."""
    has_scenes = pc.list_value_length(products["scenes"]).fill_null(0).to_numpy() > 0
    if "has_other_tags" not in products.schema.names:
        return has_scenes
    return has_scenes | products["has_other_tags"].fill_null(False).to_numpy(zero_copy_only=False)


def to_product_table(products: ProductBatch) -> pa.Table:
    """Return `products` in `PRODUCT_SCHEMA`, also those of a run that lacks the newer columns."""
    table = pa.table(products)
    for name, default in _COLUMN_DEFAULTS.items():
        if name not in table.schema.names:
            value = pa.scalar(default, PRODUCT_SCHEMA.field(name).type)
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table.select(PRODUCT_SCHEMA.names).cast(PRODUCT_SCHEMA)


def _find_cells(lists: pa.Array, column_values: pa.Array) -> _Cells:
    """Return a cell for each item of `lists` that is one of `column_values`."""
    items = pc.list_flatten(lists)
    columns = pc.index_in(items, value_set=column_values.cast(items.type)).fill_null(-1).to_numpy()
    is_known = columns >= 0
    return pc.list_parent_indices(lists).to_numpy()[is_known], columns[is_known]


def _build_matrix(cells: list[_Cells], shape: tuple[int, int]) -> csr_array:
    rows, columns = (np.concatenate(part).astype(np.int32) for part in zip(*cells, strict=True))
    # The columns of a CSC matrix come out sorted, and converting it sorts the rows in linear time.
    return csc_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape).tocsr()
