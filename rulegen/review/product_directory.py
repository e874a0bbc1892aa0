"""Looks up the products of a run, and those that `apply` has linked since."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.links.linked_products import LINKED_PRODUCT_SCHEMA, read_linked_products
from rulegen.review.product_index import ProductIndex
from rulegen.review.search import TitleSearch
from rulegen.workspace import artifacts

_HTTP_URL_PATTERN = "(?i)^(?:https?:)?//[^/]"


class ProductDirectory:
    """The id, title and image of each product: those absent from `index`, then its rows."""

    def __init__(self, index: ProductIndex) -> None:
        self._index = index
        run_products = index.products
        if "image_url" not in run_products.column_names:  # As in runs of release 0.1.0.
            urls = pa.nulls(index.product_count, pa.string())
            run_products = run_products.append_column("image_url", urls)
        run_products = run_products.select(LINKED_PRODUCT_SCHEMA.names).cast(LINKED_PRODUCT_SCHEMA)
        linked = read_linked_products(index.run)
        if linked.num_rows:
            is_in_run = pc.is_in(linked["id"], run_products["id"].combine_chunks())
            linked = linked.filter(pc.invert(is_in_run))
        self._new_product_count = linked.num_rows
        self._products = pa.concat_tables([linked, run_products])

    def search_titles(self, text: str) -> np.ndarray:
        """Return the rows of the products whose title contains every word of `text`."""
        return self._title_search.find_rows(text) if text else np.arange(self._products.num_rows)

    def search_run_titles(self, text: str) -> np.ndarray:
        """Return what `search_titles` finds among the run's products, as rows of the index."""
        rows = self.search_titles(text) - self._new_product_count
        return rows[rows >= 0]

    def list_products(self, rows: np.ndarray) -> list[dict]:
        """Return ascending `rows` as `ProductIndex.list_products` does, with `is_new` if so."""
        is_new = rows < self._new_product_count
        new_products = [
            product | {"scenes": [], "rare_values": [], "is_new": True}
            for product in self._products.take(rows[is_new]).to_pylist()
        ]
        return new_products + self._index.list_products(rows[~is_new] - self._new_product_count)

    def find_products(self, product_ids: list[str]) -> dict[str, dict]:
        """Return the `title` and `image_url`, by id, of those `product_ids` that are known."""
        is_requested = pc.is_in(self._products["id"], pa.array(product_ids, pa.string()))
        return {row["id"]: row for row in self._products.filter(is_requested).to_pylist()}

    def find_picture_urls(self, product_ids: list[str]) -> dict[str, str]:
        """Return the HTTP URL of the image of each of `product_ids`, or "" if it has none.

        The result is empty if no product at all has such a URL.
        """
        if not self._has_pictures:
            return {}
        urls = dict.fromkeys(product_ids, "")
        for product_id, product in self.find_products(product_ids).items():
            if re.match(_HTTP_URL_PATTERN, url := product["image_url"] or ""):
                urls[product_id] = f"https:{url}" if url.startswith("//") else url
        return urls

    @cached_property
    def _has_pictures(self) -> bool:
        is_http_url = pc.match_substring_regex(self._products["image_url"], _HTTP_URL_PATTERN)
        return bool(pc.any(is_http_url).as_py())

    @cached_property
    def _title_search(self) -> TitleSearch:
        return TitleSearch(self._products["title"])


def get_linked_products_version(index: ProductIndex) -> tuple[float, int] | None:
    """Return a value that changes whenever `apply` adds linked products to the run of `index`."""
    try:
        status = index.run.get_path(artifacts.LINKED_PRODUCTS).stat()
    except FileNotFoundError:
        return None
    return status.st_mtime, status.st_size
