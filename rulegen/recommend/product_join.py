"""Joins the products that an event log names to the catalogue's, by id, variant SKU or title."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.text.formatting import format_name_list

logger = logging.getLogger(__name__)

_KEY_COLUMNS = ("id", "variant_skus", "title")
_BRACKETED_SKU_PATTERN = re.compile(r"\[([^\]]+)\] ")
_VARIANT_SEPARATOR = " - "
_MAX_VARIANT_SEPARATOR_COUNT = 3


class ProductJoin:
    """Resolves the log's product `references`, without holding the whole catalogue in memory."""

    def __init__(self, references: Collection[str]) -> None:
        self._keys_by_reference = dict(zip(references, _build_key_lists(references), strict=True))
        keys = {key for key_list in self._keys_by_reference.values() for key in key_list}
        self._keys = pa.array(keys, pa.string())

    def filter_products(self, products: pa.Table) -> pa.Table:
        """Return the rows of `products` that some reference may name."""
        row_indices = [
            indices.filter(pc.is_in(keys, self._keys))
            for indices, keys in (_list_keys(products, column) for column in _KEY_COLUMNS)
        ]
        return products.take(pc.unique(pa.concat_arrays(row_indices)).sort())

    def match_references(self, products: pa.Table) -> dict[str, set[str]]:
        """Return, by reference, the ids of the `products` that it names.

        One product's numeric SKU may equal another's id. The kind of key that matches more
        references then takes precedence. Titles come last.
        """
        ids = products["id"].to_pylist()
        id_matches, sku_matches, title_matches = (
            self._match_column(products, ids, column) for column in _KEY_COLUMNS
        )
        id_matches |= {
            reference: {reference} for reference in self._keys_by_reference.keys() & set(ids)
        }
        if len(sku_matches) > len(id_matches):
            return title_matches | id_matches | sku_matches
        return title_matches | sku_matches | id_matches

    def resolve_references(self, products: pa.Table) -> dict[str, str]:
        """Return the id in `products` for each reference that names exactly one of them."""
        matches = self.match_references(products)
        ids_by_reference = {key: min(value) for key, value in matches.items() if len(value) == 1}
        if ambiguous := sorted(matches.keys() - ids_by_reference.keys()):
            logger.warning(
                f"several products of the catalogue share the SKU or title "
                f"{format_name_list(ambiguous)}, so the log's lines with it join none of them. "
                "Give each product its own SKU."
            )
        return ids_by_reference

    def _match_column(self, products: pa.Table, ids: list[str], column: str) -> dict[str, set[str]]:
        """Return, by reference, the `ids` of the `products` that match it in `column`."""
        ids_by_key = defaultdict(set)
        row_indices, keys = _list_keys(products, column)
        for row_index, key in zip(row_indices.to_pylist(), keys.to_pylist(), strict=True):
            ids_by_key[key].add(ids[row_index])
        matches = {}
        for reference, key_list in self._keys_by_reference.items():
            if key := next((key for key in key_list if key in ids_by_key), None):
                matches[reference] = ids_by_key[key]
        return matches


def build_sku_index(products: pa.Table) -> dict[str, str]:
    """Return the id in `products` of each variant SKU that exactly one product has."""
    skus = products["variant_skus"].combine_chunks()
    table = pa.table(
        {
            "sku": pc.utf8_ltrim(skus.flatten(), "'"),
            "id": products["id"].take(pc.list_parent_indices(skus)),
        }
    )
    frame = table.to_pandas().drop_duplicates().drop_duplicates("sku", keep=False)
    return dict(zip(frame["sku"].tolist(), frame["id"].tolist(), strict=True))


def _normalise_keys(texts: pa.Array) -> pa.Array:
    """Return `texts` in lower case, without the apostrophe that Shopify puts before digits."""
    return pc.utf8_lower(pc.utf8_ltrim(pc.utf8_trim_whitespace(texts), "'"))


def _list_keys(products: pa.Table, column: str) -> tuple[pa.Array, pa.Array]:
    """Return the row index and the normalised key of each value in `column` of `products`."""
    values = products[column].combine_chunks()
    if pa.types.is_list(values.type):
        return pc.list_parent_indices(values), _normalise_keys(values.flatten())
    return pa.arange(0, len(values)), _normalise_keys(values)


def _build_key_lists(references: Iterable[str]) -> Iterator[list[str]]:
    """Yield the keys under which each of `references` is looked up, most specific first.

    Odoo writes "[SKU] Title", and Shopify and WooCommerce write "Title - Variant".
    """
    for key in _normalise_keys(pa.array(list(references), pa.string())).to_pylist():
        keys = [key]
        if match := _BRACKETED_SKU_PATTERN.match(key):
            keys.append(match[1])
        for split_count in range(min(key.count(_VARIANT_SEPARATOR), _MAX_VARIANT_SEPARATOR_COUNT)):
            keys.append(key.rsplit(_VARIANT_SEPARATOR, split_count + 1)[0])
        yield keys
