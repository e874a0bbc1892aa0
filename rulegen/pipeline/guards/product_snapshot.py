"""The parts of a run's products that the guard compares between runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline.guards.losses import CatalogueCounts
from rulegen.store.link_keys import LINK_KEY_SCHEMA
from rulegen.workspace import Workspace, artifacts


@dataclass(frozen=True)
class ProductSnapshot:
    directory: UPath
    """The run's directory."""
    ids: pa.Array
    fingerprints: np.ndarray
    """For each of `ids`, a hash of the product's pairs."""
    links: pa.Table
    """The `product_id` and `scene` of the links that people made."""

    def read_all_links(self) -> pa.Table:
        """Return `links` with the predicted links that the run's export also had."""
        batches = read_parquet_batches(
            self.directory / artifacts.RETURNED_LINKS, LINK_KEY_SCHEMA.names
        )
        returned_links = [pa.table(batch).cast(LINK_KEY_SCHEMA) for batch in batches]
        return pa.concat_tables([self.links, *returned_links])

    def replace_ids(self, new_ids: Mapping[str, str]) -> Self:
        """Return a copy in which each key of `new_ids` is replaced by its value."""
        ids, link_ids = (
            pa.array([new_ids.get(key, key) for key in column.to_pylist()], pa.string())
            for column in (self.ids, self.links["product_id"])
        )
        return replace(self, ids=ids, links=self.links.set_column(0, "product_id", link_ids))


def read_snapshot(directory: UPath) -> ProductSnapshot:
    """Read the products of the run in `directory`."""
    ids, fingerprints = [pa.array([], pa.string())], [np.zeros(0, np.int64)]
    links = [LINK_KEY_SCHEMA.empty_table()]
    for batch in read_parquet_batches(directory / artifacts.PRODUCTS, ["id", "scenes", "pairs"]):
        ids.append(batch["id"].cast(pa.string()))
        sums = np.zeros(batch.num_rows, np.int64)
        row_indices = pc.list_parent_indices(batch["pairs"]).to_numpy()
        np.add.at(sums, row_indices, pc.list_flatten(batch["pairs"]).to_numpy())
        fingerprints.append(sums)
        link_ids = batch["id"].take(pc.list_parent_indices(batch["scenes"]))
        links.append(pa.table([link_ids, pc.list_flatten(batch["scenes"])], schema=LINK_KEY_SCHEMA))
    return ProductSnapshot(
        directory, pa.concat_arrays(ids), np.concatenate(fingerprints), pa.concat_tables(links)
    )


def read_latest_snapshot(
    workspace: Workspace, baseline: Sequence[CatalogueCounts]
) -> ProductSnapshot | None:
    """Read the products of the latest run in `baseline` whose files are complete, if any."""
    for counts in reversed(baseline):
        try:
            snapshot = read_snapshot(workspace.get_run_directory(counts.run_id))
        except OSError, KeyError, pa.ArrowException:
            continue
        if len(snapshot.ids) == counts.product_count:
            return snapshot
    return None


def is_member(
    values: pa.Array | pa.ChunkedArray, members: pa.Array | pa.ChunkedArray
) -> np.ndarray:
    """Return a boolean mask of the `values` that are in `members`."""
    if not len(values):  # Arrow would still build the hash table of `members`.
        return np.zeros(0, bool)
    return pc.is_in(values, value_set=members).to_numpy(zero_copy_only=False)
