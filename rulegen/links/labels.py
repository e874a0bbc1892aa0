"""Decides what each (product, scene) counts as.

| Label | When | Counts as |
| positive | People made the link before any rule predicted it | a hit |
| negative | People labelled the product, without this scene, before a rule predicted it | a miss |
| censored | A rule predicted it before people labelled the product | neither |
| unknown | People have not labelled the product | neither |

Preparation strips every predicted link from a catalogue, which leaves the positives and decides
which products are labelled. `CensoredLinks` masks the censored cells among the rest.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from rulegen.io.parquet import read_parquet_batches
from rulegen.links.keys import KeyIndex, list_links
from rulegen.links.predictions import PredictedLinks
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import ProductBatch, get_labelled_mask
from rulegen.workspace import Run, artifacts

LABEL_COLUMNS = ["id", "scenes", "has_other_tags"]
"""The columns of prepared products that labels depend on."""


def strip_predicted_links(products: pa.RecordBatch, links: PredictedLinks) -> pa.RecordBatch:
    """Return `products` with only the scenes that people gave them."""
    if not len(links):
        return products
    product_ids, scenes = list_links(products)
    is_kept = ~links.index.contains(product_ids, scenes)
    kept_owners = products["scenes"].value_parent_indices().to_numpy()[is_kept]
    offsets = np.searchsorted(kept_owners, np.arange(products.num_rows + 1)).astype(np.int32)
    kept_scenes = pa.ListArray.from_arrays(offsets, scenes.filter(is_kept))
    return products.set_column(products.schema.get_field_index("scenes"), "scenes", kept_scenes)


def index_labelled_products(run: Run) -> KeyIndex:
    """Return the ids of the products that were labelled in `run`."""
    batches = read_parquet_batches(run.get_path(artifacts.PRODUCTS), LABEL_COLUMNS)
    return KeyIndex([batch["id"].filter(get_labelled_mask(batch))] for batch in batches)


def encode_cells(links: pa.Table, product_ids: pa.Array, scenes: Sequence[str]) -> csr_array:
    """Return the (product_ids, scenes) matrix of `links`, without those outside it."""
    rows, columns = (
        pc.index_in(links[name], keys.cast(links[name].type)).fill_null(-1).to_numpy()
        for name, keys in (("product_id", product_ids), ("scene", pa.array(scenes, pa.string())))
    )
    is_inside = (rows >= 0) & (columns >= 0)
    cells = np.ones(is_inside.sum(), bool), (rows[is_inside], columns[is_inside])
    return csr_array(cells, shape=(len(product_ids), len(scenes)))


class CensoredLinks:
    """The links that a rule predicted before people labelled their product."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Index `batches`, which have the columns `product_id` and `scene`."""
        keys = [(batch["product_id"], batch["scene"]) for batch in batches]
        self.index = KeyIndex(keys)
        self._product_index = KeyIndex([product_ids] for product_ids, _ in keys)

    @classmethod
    def from_run(cls, run: Run) -> CensoredLinks:
        return cls(read_parquet_batches(run.get_path(artifacts.CENSORED_LINKS)))

    @classmethod
    def from_predictions(cls, links: PredictedLinks) -> CensoredLinks:
        return cls(links.table.filter(links.table["is_censored"]).to_batches())

    def count_matches(self, matcher: RuleMatcher, products: ProductBatch) -> np.ndarray:
        """Count, for each rule of `matcher`, its labelled matches whose link is censored."""
        is_affected = get_labelled_mask(products) & self._product_index.contains(products["id"])
        if not is_affected.any():
            return np.zeros(len(matcher.scene_indices), int)
        products = products.filter(is_affected)
        matches = matcher.match_products(products).tocoo()
        scenes = pa.array(matcher.scenes).take(matcher.scene_indices[matches.row])
        is_censored = self.index.contains(products["id"].take(matches.col), scenes)
        return np.bincount(matches.row[is_censored], minlength=len(matcher.scene_indices))
