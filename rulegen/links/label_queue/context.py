"""What a source of questions can read: the workspace, the store and the current run."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.io.parquet import read_parquet_batches
from rulegen.links.label_queue.population import PopulationCache
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.store.listing import build_unknown_scene_error, get_scene_names
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Run, Workspace, artifacts


class ProductSummary(NamedTuple):
    title: str
    scenes: list[str]
    """The keys of the scenes that people gave it, without the predicted links."""


@dataclass
class QueueContext:
    """It caches the current run, rules and scenes, so create one for each command or request."""

    workspace: Workspace
    store: Store
    population_cache: PopulationCache = field(default_factory=PopulationCache)

    @cached_property
    def run(self) -> Run:
        return open_current_run(self.workspace, self.store)

    @cached_property
    def current_rules(self) -> list[StoredRule]:
        return self.store.rules.list_current()

    @cached_property
    def scene_names(self) -> dict[str, str]:
        """The display name of each scene, by key."""
        return get_scene_names(self.store, self.current_rules)

    def resolve_scene(self, name: str) -> str:
        """Return the key of the scene `name`, or raise `RulegenError` if there is none."""
        if (key := normalise_text(name)) not in self.scene_names:
            raise build_unknown_scene_error(name, self.scene_names)
        return key

    def read_products(self, product_ids: Collection[str]) -> dict[str, ProductSummary]:
        """Return the products of the current run among `product_ids`, by id."""
        requested_ids, products = pa.array(list(product_ids), pa.string()), {}
        for batch in self.read_product_batches(["id", "title", "scenes"]):
            is_requested = pc.is_in(batch["id"].cast(pa.string()), requested_ids)
            for row in batch.filter(is_requested).to_pylist():
                products[row["id"]] = ProductSummary(row["title"] or "", row["scenes"])
        return products

    def read_product_batches(self, column_names: list[str]) -> Iterable[pa.RecordBatch]:
        return read_parquet_batches(self.run.get_path(artifacts.PRODUCTS), column_names)

    def iter_product_ids(self) -> Iterator[str]:
        """Yield the ids of the current run's products, and of those with a predicted link."""
        for batch in self.read_product_batches(["id"]):
            yield from batch["id"].to_pylist()
        yield from self.store.links.list_product_ids()
