"""Predicts the new links of a catalogue, records them, and finds the stale ones."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.errors import SettingsError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.delivery import MassLoss, Observation, advance_states, list_state_changes
from rulegen.links.details import DETAILED_LINK_SCHEMA, add_link_details
from rulegen.links.finder import LABEL_RULE_ID, SUGGESTION_RULE_ID, LinkFinder
from rulegen.links.input import CatalogueInput, PreparedInput, prepare_input
from rulegen.links.keys import KeyIndex, list_links
from rulegen.links.label_queue.corrections import ApprovedLinks, RejectedLinks
from rulegen.links.link_files import LINK_SCHEMA, open_link_file
from rulegen.links.linked_products import add_linked_products, select_linked_products
from rulegen.links.outputs import Output, track_output
from rulegen.links.predictions import PredictedLinks
from rulegen.links.recording import LinkHistory, SceneData, validate_product_ids
from rulegen.links.removals import find_stale_links, mark_listed
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.store.listing import get_scene_names
from rulegen.store.records import LinkState
from rulegen.workspace import Run, Workspace, artifacts


def format_no_rules_warning(store: Store) -> str:
    """Return the warning for an `apply` with no active rule in `store`."""
    if store.rules.list_current(["candidate"]):
        return (
            "No rule is approved yet, so no link is given. Approve some with `rulegen review` or "
            "`rulegen approve ID`, or try the candidates with --include-candidates."
        )
    return "There is no approved rule and no candidate, so no link is given."


@dataclass
class ApplyResult:
    rule_count: int
    product_count: int
    link_count: int = 0
    linked_product_count: int = 0
    exempt_count: int = 0
    removed_count: int = 0
    """Links that rules predict, and that were left out because staff have removed them."""
    suggestion_count: int = 0
    label_count: int = 0
    """Links that a yes to any other question gave."""
    stale_links: pa.Table = field(default_factory=LINK_SCHEMA.empty_table)
    warnings: list[str] = field(default_factory=list)


class PredictedBatch(NamedTuple):
    products: pa.RecordBatch
    new_links: pa.Table
    """With `LINK_SCHEMA`."""
    removed_links: pa.Table
    """The predictions that staff have removed, with `finder.MATCH_SCHEMA`."""


def apply_rules(
    workspace: Workspace,
    source: CatalogueInput,
    destination: str | Callable[[pa.Table], None],
    removals_location: str | None = None,
    include_candidates: bool = False,
    is_trial: bool = False,
    has_details: bool = False,
) -> ApplyResult:
    """Write the new links of `source` to `destination`, and the stale ones to `removals_location`.

    `destination` is a file's location, or a function that takes tables of `LINK_SCHEMA`. A trial
    changes nothing in the store. If `has_details`, both outputs have `DETAILED_LINK_SCHEMA`, and
    are written for a spreadsheet.
    """
    _require_distinct_files(source, {"--output": destination, "--removals": removals_location})
    with Store.open(workspace, create=False) as store:
        run, rules = open_current_run(workspace, store), store.rules.list_active(include_candidates)
        schema = DETAILED_LINK_SCHEMA if has_details else LINK_SCHEMA
        open_links = partial(open_link_file, schema=schema, is_for_spreadsheet=has_details)
        approved_links = ApprovedLinks(store)
        # Both files are opened first, so that a wrong name fails before any link is recorded.
        with (
            open_links(removals_location) if removals_location else nullcontext() as write_stale,
            track_output(workspace, store, is_trial) as output,
            open_links(destination, output.open_file)
            if isinstance(destination, str)
            else nullcontext(destination) as write_links,
            prepare_input(run, source, rules) as prepared_input,
        ):
            predictor = LinkPredictor(store, run, prepared_input, rules, output, approved_links)
            for batch in predictor.predict_batches():
                links = batch.new_links
                write_links(
                    add_link_details(links, [batch.products], store) if has_details else links
                )
            result = predictor.result
            result.stale_links = pa.concat_tables(
                [predictor.update_stale_links(), predictor.update_rejected_links()]
            )
            if write_stale:
                links = result.stale_links
                if has_details:
                    titles = read_parquet_batches(prepared_input.directory, ["id", "title"])
                    links = add_link_details(links, titles, store)
                write_stale(links)
        if removals_location and not is_trial:
            mark_listed(store, result.stale_links)
        if not rules and not approved_links:
            result.warnings.append(format_no_rules_warning(store))
    return result


def _require_distinct_files(source: CatalogueInput, outputs: dict[str, object]) -> None:
    """Raise `SettingsError` if one of `outputs`, by option name, would replace another file."""
    inputs = source.catalogue, (source.overrides or {}).get("catalogue.links")
    roles = {Path(path).resolve(): "being read" for path in inputs if isinstance(path, str | Path)}
    for option, location in outputs.items():
        if isinstance(location, str):
            if role := roles.get(path := Path(location).resolve()):
                raise SettingsError(
                    f"{option} would replace {location}, which is {role}. Name another file."
                )
            roles[path] = f"written by {option}"


def _count_rule_links(links: pa.Table, rule_id: str) -> int:
    return int(pc.equal(links["rule_id"], rule_id).to_numpy().sum())


class LinkPredictor:
    """One pass of `rules` over `prepared_input`, whose links are recorded in `output`."""

    def __init__(
        self,
        store: Store,
        run: Run,
        prepared_input: PreparedInput,
        rules: Sequence[StoredRule],
        output: Output,
        approved_links: ApprovedLinks | None = None,
    ) -> None:
        self.result = ApplyResult(
            len(rules), prepared_input.summary.products, warnings=prepared_input.warnings
        )
        self._store, self._prepared_input, self._output = store, prepared_input, output
        self._finder, self._approved_links = LinkFinder(rules), approved_links
        run_scene_columns = run.load(artifacts.SUMMARY).scene_columns
        has_scene_column = len(prepared_input.summary.scene_columns) >= len(run_scene_columns)
        self._scene_data = SceneData.detect(has_scene_column, prepared_input.summary.links > 0)
        links = PredictedLinks.load(store)
        self._observation = self._observe_links(links)
        self.mass_loss: MassLoss | None = None
        self._history = LinkHistory(store, run, self._advance_states(links))
        self._is_matched = np.zeros(len(links), bool)
        self._linked_products: list[pa.RecordBatch] = []
        output.commit_callbacks.append(partial(add_linked_products, run, self._linked_products))

    def predict_batches(
        self, select_links: Callable[[pa.Table], np.ndarray] | None = None
    ) -> Iterator[PredictedBatch]:
        """Yield each batch of the file's products with its links.

        `select_links` returns the mask of the new links, of `finder.MATCH_SCHEMA`, that the output
        can hold. The others are not recorded.
        """
        with ThreadPoolExecutor(1) as executor:
            recording: Future[None] = executor.submit(lambda: None)
            for products in self._prepared_input.iter_batches():
                matches = self._find_matches(products)
                new_links, removed_links = self._select_new_links(matches)
                if select_links:
                    new_links = new_links.filter(select_links(new_links))
                self._linked_products.append(select_linked_products(products, new_links))
                # One batch is stored while the next is matched.
                recording.result()
                recording = executor.submit(self._record_links, products, matches, new_links)
                columns = new_links.select(["product_id", "scene_name", "rule_id"])
                yield PredictedBatch(
                    products, columns.rename_columns(LINK_SCHEMA.names), removed_links
                )
            recording.result()

    def find_stale_links(self) -> pa.Table:
        """Return the result of `update_stale_links` before `predict_batches`, in an extra pass."""
        if len(self._history.predicted):
            for products in self._prepared_input.iter_batches():
                self._find_matches(products)
        return self.update_stale_links()

    def update_stale_links(self) -> pa.Table:
        """Store which links are stale, and return them as `LINK_SCHEMA`. Call it after the pass."""
        links, observation = self._history.predicted, self._observation
        is_in_shop = observation.has_product & links.has_state(LinkState.RETURNED, LinkState.STALE)
        if self._scene_data is not SceneData.NO_COLUMN:
            is_in_shop &= observation.has_link
        if self.mass_loss or not is_in_shop.any():
            return LINK_SCHEMA.empty_table()
        testable_rule_ids = [
            stored.id
            for stored in self._store.rules.list_current(["approved", "retired"])
            if stored.status == "retired"
            or not self._prepared_input.prepared.find_missing_properties(stored.rule.pairs)
        ]
        is_stale = find_stale_links(
            self._store, links, is_in_shop, self._is_matched, testable_rule_ids
        )
        updated = links.with_state(is_in_shop & self._is_matched, LinkState.RETURNED)
        self._store_states(links, updated.with_state(is_stale, LinkState.STALE))
        stale, scene_names = links.table.filter(is_stale), get_scene_names(self._store)
        scenes = [scene_names.get(scene, scene) for scene in stale["scene"].to_pylist()]
        return pa.table([stale["product_id"], scenes, stale["rule_id"]], LINK_SCHEMA)

    def update_rejected_links(self) -> pa.Table:
        """Return the links that people made and a person answered no to, as `LINK_SCHEMA`.

        Those that the file shows to be gone are no longer listed, even if people add them again.
        """
        rejected_links = RejectedLinks(self._store)
        if not rejected_links or self.mass_loss:
            return LINK_SCHEMA.empty_table()
        products = list(read_parquet_batches(self._prepared_input.directory, ["id", "scenes"]))
        if self._output.store and self._scene_data is SceneData.HAS_LINKS:
            self._output.store.questions.clear_manual_links(rejected_links.find_absent(products))
        return rejected_links.find_present(products, self._history.predicted.index)

    def _observe_links(self, links: PredictedLinks) -> Observation:
        batches = (
            list(read_parquet_batches(self._prepared_input.directory, ["id", "scenes"]))
            if len(links)
            else []
        )
        product_index = KeyIndex([batch["id"]] for batch in batches)
        return Observation(
            has_product=product_index.contains(links.table["product_id"]),
            has_link=links.build_mask(map(list_links, batches)),
        )

    def _advance_states(self, links: PredictedLinks) -> PredictedLinks:
        """Treat the file as an export, unless it shows no links, as a file of new products."""
        summary = self._prepared_input.summary
        if not len(links) or self._scene_data is not SceneData.HAS_LINKS:
            return links
        updated, mass_loss = advance_states(links, self._observation)
        if mass_loss:
            # The file may be out of date, so its attributes say nothing of the returned links.
            self.mass_loss = mass_loss
            self.result.warnings.append(
                f"{mass_loss.describe(summary.source)} They were not written again, and no link "
                "was listed for removal. If the shop has lost them, give this file to "
                "`rulegen run` first."
            )
            return links
        self._store_states(links, updated)
        return updated

    def _store_states(self, before: PredictedLinks, after: PredictedLinks) -> None:
        if self._output.store:
            self._output.store.links.change_states(list_state_changes(before, after))

    def _find_matches(self, products: pa.RecordBatch) -> pa.Table:
        matches = self._finder.find_links(products)
        if self._approved_links:
            matches = pa.concat_tables(
                [matches, self._approved_links.find_links(products, matches)]
            )
        self._is_matched |= self._history.predicted.build_mask([matches.columns[:2]])
        return matches

    def _select_new_links(self, matches: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Return the `matches` to write, and those left out because staff removed them."""
        is_exempt = self._history.is_exempt(matches)
        is_removed = self._history.is_removed(matches, self._scene_data) & ~is_exempt
        links = matches.filter(~(matches["is_present"].to_numpy() | is_exempt | is_removed))
        product_ids = pc.unique(links["product_id"]).to_pylist()
        validate_product_ids(product_ids, self._prepared_input.summary.source)
        self.result.link_count += links.num_rows
        self.result.linked_product_count += len(product_ids)
        self.result.exempt_count += int(is_exempt.sum())
        self.result.removed_count += int(is_removed.sum())
        self.result.suggestion_count += _count_rule_links(links, SUGGESTION_RULE_ID)
        self.result.label_count += _count_rule_links(links, LABEL_RULE_ID)
        return links, matches.filter(is_removed)

    def _record_links(self, products: pa.RecordBatch, matches: pa.Table, links: pa.Table) -> None:
        if store := self._output.store:
            columns = self._history.label_new_links(links, products)
            store.links.record_columns(columns, self._output.id)
            store.titles.save(self._history.list_new_titles(links, products))
            if not self.mass_loss:
                store.links.update_rules(self._history.find_changed_rules(matches))
