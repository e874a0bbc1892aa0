"""Tables of no known platform in which a variant's row names the row of its product."""

import re
from collections.abc import Callable, Iterable, Iterator

from rulegen.catalogue.columns import find_column
from rulegen.catalogue.layouts import RecordLayout, SourceRecord
from rulegen.catalogue.readers.platforms.format import (
    NormalisedRecord,
    PlatformFormat,
)
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_text

_PARENT_COLUMN_NAMES = (
    "parentsku parentid parentproductid parentcode parentproduct variantof postparent parent"
)
_NO_PARENT = ("", "0")


def find_parent_column(
    layout: RecordLayout, iter_records: Callable[[], Iterator[SourceRecord]]
) -> str | None:
    """Return the column of `layout` in which variants have their product's id, or None.

    Such a name may also denote a category or an accessory's main product, so the records must
    confirm it: every value is the id or SKU of a row without a parent, and most variants have no
    title or one that resembles that row's.
    """
    column = find_column(layout.other_columns, _PARENT_COLUMN_NAMES)
    if not column:
        return None
    sku_column = find_column(layout.other_columns, "sku")
    product_titles, variants = {}, []
    for record in iter_records():
        product_id, sku, parent_id, title = (
            format_cell_value(record.get(name)).strip()
            for name in (layout.id_column, sku_column, column, layout.title_column)
        )
        if parent_id in (*_NO_PARENT, product_id, sku):
            product_titles[product_id] = product_titles[sku] = title
        else:
            variants.append((parent_id, title))
    if not all(parent_id in product_titles for parent_id, _ in variants):
        return None
    similar_count = sum(
        not title or _are_similar_titles(title, product_titles[parent_id])
        for parent_id, title in variants
    )
    return column if 2 * similar_count > len(variants) else None


def _are_similar_titles(title: str, other_title: str) -> bool:
    """Return whether `title` and `other_title` share more than half of the shorter one's words.

    One common word, such as a brand, is insufficient.
    """
    words, other_words = (set(re.findall(r"\w+", text.casefold())) for text in (title, other_title))
    return 2 * len(words & other_words) > min(len(words), len(other_words))


def build_variant_table_format(
    id_column: str, parent_column: str, has_sku_column: bool
) -> PlatformFormat:
    """Return the format of a table whose `parent_column` refers to its `id_column` or SKUs."""
    id_key, parent_key = normalise_text(id_column), normalise_text(parent_column)

    def find_parent_ids(records: Iterable[NormalisedRecord], _: str) -> dict[str, str]:
        ids_by_reference: dict[str, str] = {}
        references_by_variant = {}
        for record in records:
            product_id, sku, reference = record[id_key], record.get("sku", ""), record[parent_key]
            if reference in (*_NO_PARENT, product_id, sku):
                ids_by_reference.setdefault(sku, product_id)
                ids_by_reference[product_id] = product_id
            elif product_id:
                references_by_variant[product_id] = reference
        return {
            variant: ids_by_reference.get(reference, reference)
            for variant, reference in references_by_variant.items()
        }

    return PlatformFormat(
        None,
        signatures=(),
        id_patterns=(re.escape(id_key),),
        title_patterns=(),
        fallback_id_key="",
        find_parent_ids=find_parent_ids,
        ignored_column_pattern=re.escape(parent_key),
        sku_key="sku" if has_sku_column else id_key,
    )
