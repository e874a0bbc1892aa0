"""Writes a shop's import file, and records exactly the links that it adds and removes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from rulegen.catalogue.readers.platforms.shopify import SHOPIFY
from rulegen.errors import CatalogueError
from rulegen.export.field_mapping import FieldMapping
from rulegen.export.request import ExportRequest
from rulegen.export.result import ExportResult, RuleExportIssue
from rulegen.export.scene_aliases import SceneAliases
from rulegen.export.shop_imports.editing import LinkEditor, SceneValue, UnwritableLinkError
from rulegen.export.shop_imports.import_file import ImportFile, PlatformImportFile
from rulegen.export.shop_imports.magento import MagentoImportFile
from rulegen.export.shop_imports.matrixify import MatrixifyImportFile
from rulegen.export.shop_imports.shop_export import open_shop_export
from rulegen.export.shop_imports.shopify import ShopifyImportFile
from rulegen.export.shop_imports.woocommerce import WooCommerceImportFile
from rulegen.io.multipart import list_data_files
from rulegen.io.parquet import read_parquet_batches
from rulegen.io.paths import resolve_location, resolve_source
from rulegen.io.writers import TableRows, save_table
from rulegen.links.apply import LinkPredictor, format_no_rules_warning
from rulegen.links.input import CatalogueInput, PreparedInput, prepare_input
from rulegen.links.keys import KeyIndex, list_links
from rulegen.links.label_queue.corrections import ApprovedLinks
from rulegen.links.outputs import track_output
from rulegen.links.provenance import list_standing_exemptions
from rulegen.store import Store, StoredRule
from rulegen.store.links import Link
from rulegen.store.listing import get_scene_names
from rulegen.store.records import get_utc_now
from rulegen.text.formatting import format_count
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Run, Workspace

MAX_EXPORT_AGE = timedelta(days=1)
_PLATFORM_FILES: dict[str, type[PlatformImportFile]] = {
    "shopify-csv": ShopifyImportFile,
    "woocommerce": WooCommerceImportFile,
    "magento": MagentoImportFile,
}


class SkippedChange(NamedTuple):
    """One row of `*.skipped.csv`. The field names are its documented columns."""

    product_id: str
    scene: str
    change: Literal["add", "remove"]
    reason: str


def export_links(
    run: Run,
    store: Store,
    source: CatalogueInput,
    rules: Sequence[StoredRule],
    field_mapping: FieldMapping,
    request: ExportRequest,
) -> ExportResult:
    """Write the import file of `request` for the products of `source`."""
    with (
        track_output(Workspace.from_run(run), store, request.dry_run) as output,
        prepare_input(run, source, rules) as prepared_input,
        _open_import_file(source, prepared_input, field_mapping, request) as import_file,
    ):
        aliases = SceneAliases(store, run)
        changes = _LinkChanges(LinkEditor(import_file, field_mapping.scenes, aliases), rules)
        if rules and len(changes.issues) == len(rules):
            return ExportResult("", changes.issues)
        approved_links = ApprovedLinks(store)
        with request.open_output(output.open_file) as file:
            predictor = LinkPredictor(store, run, prepared_input, rules, output, approved_links)
            if predictor.mass_loss:
                raise CatalogueError(
                    f"{predictor.mass_loss.describe(prepared_input.summary.source)} Importing its "
                    "cells would undo later edits. Export the products again or, if the shop has "
                    "lost the links, give this file to `rulegen run` first."
                )
            rejected_links, stale_links = _find_removable_links(
                run, store, predictor, prepared_input
            )
            removals = (rejected_links if request.removes_rejected_links else set()) | (
                stale_links if request.remove_stale else set()
            )
            # Removals come first, since they can free a field that holds one value.
            changes.remove_links(sorted(removals), get_scene_names(store))
            for _ in predictor.predict_batches(changes.add_links):
                pass
            warnings = [*predictor.result.warnings, *_report_skipped(changes.skipped, request)]
            import_file.write_table(file)
            if not request.dry_run:
                aliases.save()
    if not request.dry_run:
        store.links.mark_listed(removals)
    warnings += import_file.warnings
    if not rules and not approved_links:
        warnings.append(format_no_rules_warning(store))
    product_count = sum(bool(product.edited_cells) for product in import_file.products.values())
    summary = (
        f"{format_count(changes.added_count, 'new link')} and "
        f"{format_count(changes.removed_count, 'removal')} for "
        f"{format_count(product_count, 'product')}"
    )
    notices = [import_file.instructions] if product_count else []
    if product_count and not all(field.is_incremental for field in import_file.fields):
        warnings += _check_export_age(source, prepared_input)
    for links, noun, option in (
        (rejected_links, "rejected link", "--remove-rejected"),
        (stale_links, "stale link", "--remove-stale"),
    ):
        if kept_count := len(links - removals):
            notices.append(f"The shop keeps {format_count(kept_count, noun)} without {option}.")
    return ExportResult(
        summary, changes.issues, warnings=warnings, notice=" ".join(notices).strip()
    )


class _LinkChanges:
    """Makes the additions and removals with `editor`, and collects those that it cannot make."""

    def __init__(self, editor: LinkEditor, rules: Sequence[StoredRule]) -> None:
        self._editor = editor
        self._rule_ranks = {stored.id: rank for rank, stored in enumerate(rules)}
        self._scene_values: dict[str, SceneValue] = {}
        self.added_count = self.removed_count = 0
        self.skipped: list[SkippedChange] = []
        self.issues: list[RuleExportIssue] = []
        for stored in rules:
            try:
                self._resolve_scene(stored.rule.scene, stored.rule.shown_scene)
            except UnwritableLinkError as error:
                self.issues.append(RuleExportIssue.from_rule(stored.rule, "left out", [str(error)]))
        self._omitted_rule_ids = {issue.rule_id for issue in self.issues}

    def remove_links(self, links: Sequence[Link], scene_names: dict[str, str]) -> None:
        for product_id, scene in links:
            try:
                self._editor.remove_link(product_id, scene)
                self.removed_count += 1
            except UnwritableLinkError as error:
                name = scene_names.get(scene, scene)
                self.skipped.append(SkippedChange(product_id, name, "remove", str(error)))

    def add_links(self, matches: pa.Table) -> np.ndarray:
        """Add `matches`, of `finder.MATCH_SCHEMA`, and return the mask of those that were added.

        The most confident rule is first, so it gets a field that holds one value.
        """
        links = matches.select(["product_id", "scene", "scene_name", "rule_id"]).to_pylist()
        ranks = [self._rule_ranks.get(link["rule_id"], -1) for link in links]
        is_added = np.zeros(len(links), bool)
        for index in np.argsort(ranks, kind="stable"):
            product_id, scene, scene_name, rule_id = links[index].values()
            if rule_id in self._omitted_rule_ids:
                continue
            try:
                scene_value = self._resolve_scene(scene, scene_name)
                is_added[index] = self._editor.add_link(product_id, scene_value)
            except UnwritableLinkError as error:
                self.skipped.append(SkippedChange(product_id, scene_name, "add", str(error)))
        self.added_count += int(is_added.sum())
        return is_added

    def _resolve_scene(self, scene: str, display_name: str) -> SceneValue:
        if scene not in self._scene_values:
            self._scene_values[scene] = self._editor.resolve_scene(scene, display_name)
        return self._scene_values[scene]


@contextmanager
def _open_import_file(
    source: CatalogueInput,
    prepared_input: PreparedInput,
    field_mapping: FieldMapping,
    request: ExportRequest,
) -> Iterator[ImportFile]:
    """Yield the import file of `request`, with the unedited cells of `source`."""
    file_class = _PLATFORM_FILES.get(request.format)
    platform = file_class.platform if file_class else SHOPIFY
    location = resolve_source(source.catalogue)
    is_export = isinstance(location, str) and prepared_input.prepared.platform == platform.name
    if file_class and not is_export:
        raise CatalogueError(
            f"{prepared_input.summary.source} ({prepared_input.summary.layout}) is not a file "
            f"that {platform.name} exported. The import replaces whole cells, so it is built from "
            f"the latest export: rulegen export {request.format} EXPORT.csv"
        )
    with (
        open_shop_export(location, platform, prepared_input) if is_export else nullcontext()
    ) as export:
        if file_class and export:
            platform_file = file_class(export, prepared_input, field_mapping)
            if isinstance(platform_file, ShopifyImportFile):
                platform_file.require_product_ids()
            yield platform_file
            return
        file_name = UPath(request.output_path or "products.csv").name.lower()
        import_file = MatrixifyImportFile(
            export, prepared_input, field_mapping, is_workbook=file_name.endswith(".xlsx")
        )
        if file_name.endswith(".csv") and "products" not in file_name:
            import_file.warnings.append("Matrixify needs the word products in a CSV file's name.")
        yield import_file


def _check_export_age(source: CatalogueInput, prepared_input: PreparedInput) -> list[str]:
    """Return a warning if the file of `source` was last modified over `MAX_EXPORT_AGE` ago."""
    location = resolve_source(source.catalogue)
    if not isinstance(location, str) or location.startswith("table:"):
        return []
    path = resolve_location(location)
    try:
        files = list_data_files(path) if path.is_dir() else [path]
        age = get_utc_now() - max(file.fs.modified(file.path) for file in files)
    except NotImplementedError, OSError:  # HTTP and some other file systems have no such time.
        return []
    if age <= MAX_EXPORT_AGE:
        return []
    return [
        f"{prepared_input.summary.source} is {format_count(age.days, 'day')} old, and the import "
        "would revert later changes to its products. Export them again, and pass that file."
    ]


def _find_removable_links(
    run: Run, store: Store, predictor: LinkPredictor, prepared_input: PreparedInput
) -> tuple[set[Link], set[Link]]:
    """Return the links of `prepared_input` that a person rejected, and the other stale ones."""
    stale_links = {
        (link["product_id"], normalise_text(link["scene"]))
        for link in predictor.find_stale_links().to_pylist()
    }
    rejected_links = stale_links & store.links.list_exempt()
    if exemptions := list_standing_exemptions(store, run):
        batches = read_parquet_batches(prepared_input.directory, ["id", "scenes"])
        shop_links = KeyIndex(map(list_links, batches))
        rejected_links.update(link for link in exemptions if link in shop_links)
    return rejected_links, stale_links - rejected_links


def _report_skipped(skipped: list[SkippedChange], request: ExportRequest) -> list[str]:
    """Write `skipped` to the report of `request`, and return a warning if it has any rows."""
    path = request.get_report_path(".skipped.csv")
    # Overwrite a previous export's file even with no rows, so that it is never out of date.
    if path and (skipped or UPath(path).exists()):
        save_table(TableRows(list(SkippedChange._fields), sorted(skipped)), path)
    if not skipped:
        return []
    counts, example = Counter(change.change for change in skipped), min(skipped)
    return [
        f"An import cannot make {format_count(counts['add'], 'addition')} and "
        f"{format_count(counts['remove'], 'removal')}, such as {example.scene} for "
        f"{example.product_id}: {example.reason} "
        + (f"{path} lists them." if path else "With --output, a file lists them.")
    ]
