"""The store's predicted links and people's verdicts, as Arrow tables.

A run gets a snapshot of both as files, so that its learning stages never open the store.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from rulegen.io.atomic import open_atomic
from rulegen.links.keys import NOT_FOUND, Column, KeyIndex
from rulegen.store import Store
from rulegen.store.link_keys import LINK_KEY_SCHEMA
from rulegen.store.records import Label, LinkState
from rulegen.workspace import Run, artifacts

_KEY_FIELDS = [("product_id", pa.string()), ("scene", pa.string())]
PREDICTION_SCHEMA = pa.schema(
    [
        *_KEY_FIELDS,
        *((name, pa.string()) for name in ("rule_id", "other_rule_ids", "state", "output_id")),
        ("is_censored", pa.bool_()),
        *((name, pa.timestamp("us")) for name in ("given_at", "returned_at", "listed_at")),
    ]
)
"""The columns of the store's table `links_given`, which documents them."""
VERDICT_SCHEMA = pa.schema(
    [*_KEY_FIELDS, ("verdict", pa.string()), ("made_at", pa.timestamp("us"))]
)


@dataclass(frozen=True)
class PredictedLinks:
    """Every link whose output was committed, whatever became of it. Masks have one flag a link."""

    table: pa.Table

    @classmethod
    def load(cls, store: Store) -> PredictedLinks:
        batches = store.links.read_predictions(PREDICTION_SCHEMA.names)
        return cls(_build_table(batches, PREDICTION_SCHEMA))

    def __len__(self) -> int:
        return self.table.num_rows

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex([[self.table["product_id"], self.table["scene"]]])

    def get_column(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def has_state(self, *states: LinkState) -> np.ndarray:
        return pc.is_in(self.table["state"], pa.array(states, pa.string())).to_numpy()

    def is_set(self, column_name: str) -> np.ndarray:
        return self.table[column_name].is_valid().to_numpy()

    def build_mask(self, keys: Iterable[Sequence[Column]]) -> np.ndarray:
        """Return the mask of the links among `keys`: batches of product ids and scene keys."""
        mask = np.zeros(len(self), bool)
        for product_ids, scenes in keys if len(self) else ():
            rows = self.index.find_rows(product_ids, scenes)
            mask[rows[rows != NOT_FOUND]] = True
        return mask

    def with_state(self, mask: np.ndarray, state: LinkState) -> PredictedLinks:
        """Return a copy in which the links of `mask` have `state`."""
        states = pc.if_else(mask, state.value, self.table["state"])
        column_index = self.table.schema.get_field_index("state")
        updated = PredictedLinks(self.table.set_column(column_index, "state", states))
        if "index" in vars(self):
            vars(updated)["index"] = self.index
        return updated

    def list_rule_ids(self, mask: np.ndarray) -> tuple[np.ndarray, pa.ChunkedArray]:
        """Return a link's row number and a rule's id, for each rule of each link in `mask`."""
        links = self.table.filter(mask)
        joined = pc.binary_join_element_wise(links["rule_id"], links["other_rule_ids"], " ")
        rule_ids = pc.ascii_split_whitespace(pc.ascii_rtrim_whitespace(joined))
        link_indices = pc.list_parent_indices(rule_ids).to_numpy()
        return np.flatnonzero(mask)[link_indices], pc.list_flatten(rule_ids)


def load_verdicts(store: Store) -> pa.Table:
    """Return the standing confirmations and exemptions, with `VERDICT_SCHEMA`."""
    return _build_table(store.links.read_verdicts(VERDICT_SCHEMA.names), VERDICT_SCHEMA)


def load_answered_links(store: Store) -> pa.Table:
    """Return the `product_id` and `scene` of the standing answers on links that people lacked."""
    links = {
        question.link
        for label in get_args(Label)
        for question in store.questions.list_standing(label, is_manual_link=False)
    }
    return _build_table([sorted(links)] if links else [], LINK_KEY_SCHEMA)


def _build_table(batches: Iterable[Sequence[Sequence[Any]]], schema: pa.Schema) -> pa.Table:
    """Convert the driver's rows. SQLite returns times as text, and flags as integers."""
    tables = [
        pa.table([pa.array(column) for column in zip(*rows, strict=True)], schema.names).cast(
            schema
        )
        for rows in batches
    ]
    return pa.concat_tables([schema.empty_table(), *tables]).combine_chunks()


def write_snapshot(run: Run, store: Store) -> None:
    """Copy the predicted links and people's verdicts from `store` to the directory of `run`."""
    write_table(load_verdicts(store), run.get_path(artifacts.LINK_VERDICTS))
    write_table(load_answered_links(store), run.get_path(artifacts.ANSWERED_LINKS))
    write_table(PredictedLinks.load(store).table, run.get_path(artifacts.PREDICTED_LINKS))


def read_predictions(run: Run) -> PredictedLinks:
    """Return the predicted links as they were when `run` was created."""
    return PredictedLinks(read_table(run.get_path(artifacts.PREDICTED_LINKS), PREDICTION_SCHEMA))


def has_predictions(run: Run) -> bool:
    path = run.get_path(artifacts.PREDICTED_LINKS)
    if not path.exists():
        return False
    with path.open("rb") as file:
        return pq.read_metadata(file).num_rows > 0


def read_verdicts(run: Run) -> pa.Table:
    return read_table(run.get_path(artifacts.LINK_VERDICTS), VERDICT_SCHEMA)


def write_table(table: pa.Table, path: UPath) -> None:
    with open_atomic(path) as file:
        pq.write_table(table, file)


def read_table(path: UPath, schema: pa.Schema) -> pa.Table:
    """Read a Parquet file. A run with no earlier run has none, which reads as an empty table."""
    if not path.exists():
        return schema.empty_table()
    with path.open("rb") as file:
        return pq.ParquetFile(file).read().combine_chunks()
