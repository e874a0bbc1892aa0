"""Adds to links what a person needs to check them: the product's title and the rule."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.links.finder import ANSWER_RULE_IDS
from rulegen.links.link_files import LINK_SCHEMA
from rulegen.store import Store

DETAILED_LINK_SCHEMA = pa.schema(
    [*LINK_SCHEMA, ("title", pa.string()), ("rule", pa.string()), ("confidence", pa.float64())]
)
_CONFIDENCE_DIGITS = 4


def add_link_details(links: pa.Table, products: Iterable[pa.RecordBatch], store: Store) -> pa.Table:
    """Return `links` with `DETAILED_LINK_SCHEMA`. `products` have the columns `id` and `title`.

    An answered link may have no rule. A rule that matches no labelled product has no confidence.
    """
    product_ids = links["product_id"].combine_chunks()
    titles: dict[str, str] = {}
    for batch in products:
        linked = batch.filter(pc.is_in(batch["id"].cast(pa.string()), product_ids))
        titles.update(zip(linked["id"].to_pylist(), linked["title"].to_pylist(), strict=True))
    rule_ids = links["rule_id"].to_pylist()
    rules = store.rules.get(sorted(set(rule_ids) - set(ANSWER_RULE_IDS)))
    rule_texts = {stored.id: str(stored.rule) for stored in rules}
    confidences = {
        stored.id: round(stored.counts.confidence, _CONFIDENCE_DIGITS)
        for stored in rules
        if stored.counts.matches
    }
    details = [
        list(map(titles.get, product_ids.to_pylist())),
        list(map(rule_texts.get, rule_ids)),
        list(map(confidences.get, rule_ids)),
    ]
    return pa.table([*links.columns, *details], DETAILED_LINK_SCHEMA)
