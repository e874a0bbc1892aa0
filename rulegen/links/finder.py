"""Finds the links that rules predict for products."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import encode_links
from rulegen.store import StoredRule

MATCH_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("product_id", "scene", "rule_id", "other_rule_ids")),
        ("scene_name", pa.string()),
        ("is_present", pa.bool_()),
    ]
)
"""`scene` is the key and `scene_name` the shop's spelling. `is_present`: the product has it."""
SUGGESTION_RULE_ID, LABEL_RULE_ID = "suggestion", "label"
ANSWER_RULE_IDS = (SUGGESTION_RULE_ID, LABEL_RULE_ID)
"""The `rule_id` values of a link that an answer gave, and no rule predicted."""


class LinkFinder:
    """Of several rules that predict one link, the first in `rules` is its `rule_id`."""

    def __init__(self, rules: Sequence[StoredRule]) -> None:
        self._matcher = RuleMatcher([stored.rule for stored in rules])
        self._rule_ids = pa.array([stored.id for stored in rules], pa.string())
        self._scenes = pa.array([stored.rule.scene for stored in rules], pa.string())
        self._scene_names = pa.array([stored.rule.shown_scene for stored in rules], pa.string())

    def find_links(self, products: pa.RecordBatch) -> pa.Table:
        """Return a row of `MATCH_SCHEMA` for each predicted link, by product and scene."""
        heads, scene_count = self._matcher.scene_indices, len(self._matcher.scenes)
        if not scene_count:
            return MATCH_SCHEMA.empty_table()
        rules_by_scene = np.argsort(heads, kind="stable")
        # Transposing sorts the matches by product, then by scene, then by rule order.
        matches = self._matcher.match_products(products)[rules_by_scene].tocsc().tocoo()
        rules, product_rows = rules_by_scene[matches.row], matches.col
        cells = product_rows.astype(np.int64) * scene_count + heads[rules]
        is_first = np.diff(cells, prepend=-1) > 0
        first = np.flatnonzero(is_first)
        offsets = np.append(first, len(cells)) - np.arange(len(first) + 1)
        other_rule_ids = pa.ListArray.from_arrays(
            offsets.astype(np.int32), self._rule_ids.take(rules[~is_first])
        )
        present = encode_links(products, self._matcher.scenes).tocoo()
        columns = [
            products["id"].take(product_rows[first]).cast(pa.string()),
            self._scenes.take(rules[first]),
            self._rule_ids.take(rules[first]),
            pc.binary_join(other_rule_ids, " "),
            self._scene_names.take(rules[first]),
            np.isin(cells[first], present.row.astype(np.int64) * scene_count + present.col),
        ]
        return pa.table(columns, MATCH_SCHEMA)
