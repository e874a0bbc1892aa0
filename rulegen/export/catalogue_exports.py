"""The exports that read a catalogue: the table of pairs, and the shop formats."""

from collections.abc import Sequence

from upath import UPath

from rulegen.catalogue.structures.paths import get_path_column
from rulegen.errors import CatalogueError
from rulegen.export.akeneo import AkeneoTranslator
from rulegen.export.elasticsearch import ElasticsearchTranslator
from rulegen.export.field_mapping import FieldMapping, load_field_mapping
from rulegen.export.pair_table import write_pair_table
from rulegen.export.request import LINK_FORMATS, ExportRequest
from rulegen.export.result import ExportResult, RuleExportIssue
from rulegen.export.scene_aliases import SceneAliases
from rulegen.export.shop_imports.service import export_links
from rulegen.export.shopify import ShopifyTranslator
from rulegen.export.shopify_collections import load_existing_collections
from rulegen.export.translator import RuleTranslator
from rulegen.io.writers import TableRows, save_table
from rulegen.links.apply import LinkPredictor
from rulegen.links.input import CatalogueInput, get_run_input, prepare_input
from rulegen.links.outputs import track_output
from rulegen.rules.rule import Rule
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.text.formatting import format_count
from rulegen.workspace import Run, Workspace


def export_pairs(workspace: Workspace, store: Store, request: ExportRequest) -> ExportResult:
    """Write the pair table of the catalogue of `request`, which the exported SQL query reads."""
    run = open_current_run(workspace, store)
    rules = store.rules.list_active(request.include_candidates)
    with (
        track_output(workspace, store, request.dry_run) as output,
        request.open_output(output.open_file) as file,
        prepare_input(run, _resolve_catalogue_input(run, request), rules) as prepared_input,
    ):
        vocabulary = prepared_input.prepared.vocabulary.select("id", "kind", "property", "value")
        predictor = LinkPredictor(store, run, prepared_input, rules, output)
        row_count = write_pair_table(predictor.predict_batches(), vocabulary.toArrow(), file)
    product_count = prepared_input.summary.products
    summary = f"{format_count(row_count, 'row')} for {format_count(product_count, 'product')}"
    return ExportResult(summary, warnings=prepared_input.warnings)


def export_to_shop(
    workspace: Workspace, store: Store, stored_rules: Sequence[StoredRule], request: ExportRequest
) -> ExportResult:
    """Write `stored_rules` in the shop format of `request`, and their issues to a CSV file."""
    run = open_current_run(workspace, store)
    field_mapping = load_field_mapping(request.fields_path)
    rules = [stored.rule for stored in stored_rules]
    source = _resolve_catalogue_input(run, request)
    if request.format in LINK_FORMATS:
        result = export_links(run, store, source, stored_rules, field_mapping, request)
    else:
        translator = _create_translator(store, field_mapping, request)
        if request.format == "shopify":
            # A collection has room for few rules, so those that cover most come first.
            rules = [item.rule for item in sorted(stored_rules, key=lambda item: -item.counts.hits)]
        with prepare_input(run, source, stored_rules) as prepared_input:
            translated, issues = translator.translate_rules(
                rules, prepared_input, request.approximate
            )
        result = ExportResult("", issues, warnings=prepared_input.summary.warnings)
        if translated:
            with request.open_output() as file:
                file.write(translator.render_document(translated).encode())
                if (
                    isinstance(translator, AkeneoTranslator)
                    and translator.writes_scene_column()
                    and not request.dry_run
                ):
                    store.exports.record([rule.id for rule in translated], request.format)
                    aliases = SceneAliases(store, run)
                    for rule in rules:
                        if code := field_mapping.scenes.get(rule.scene):
                            aliases.add_alias(code, rule.shown_scene)
                    aliases.save()
                    result.notice = (
                        "From now on, a new link that these rules match is taken for theirs, and "
                        "is not counted as a hit. If the shop will not run them: "
                        f"rulegen export {request.format} --forget"
                    )
            result.summary = f"{len(translated):,} of {format_count(len(rules), 'rule')}"
            result.warnings += translator.warnings
    result.warnings += _find_unused_mappings(field_mapping, rules, request)
    issues_path = request.get_report_path(".listed.csv")
    # Overwrite a previous export's file even with no issues, so that it is never stale.
    if issues_path and (result.issues or UPath(issues_path).exists()):
        save_table(TableRows(list(RuleExportIssue._fields), result.issues), issues_path)
        result.issues_path = issues_path
    return result


def _create_translator(
    store: Store, field_mapping: FieldMapping, request: ExportRequest
) -> RuleTranslator:
    """Return the translator for the format of `request`."""
    if request.format == "shopify":
        path = request.collections_path
        # A collection creates no links, so the links that staff removed do not apply.
        return ShopifyTranslator(
            field_mapping,
            store.links.list_exempt(),
            load_existing_collections(path) if path else {},
        )
    translator_class = AkeneoTranslator if request.format == "akeneo" else ElasticsearchTranslator
    return translator_class(field_mapping, store.links.list_blocked())


def _resolve_catalogue_input(run: Run, request: ExportRequest) -> CatalogueInput:
    """Return the catalogue that `request` names, or else the one that `run` read."""
    if request.catalogue is not None:
        return CatalogueInput(
            request.catalogue, request.setting_overrides, request.reader_overrides
        )
    if not run.catalogue.startswith("table:") and not UPath(run.catalogue).exists():
        raise CatalogueError(
            f"The current run read {run.catalogue}, which is no longer there. Name a catalogue: "
            f"rulegen export {request.format} CATALOGUE"
        )
    return get_run_input(run, request.setting_overrides, request.reader_overrides)


def _find_unused_mappings(
    field_mapping: FieldMapping, rules: Sequence[Rule], request: ExportRequest
) -> list[str]:
    """Return a warning if `field_mapping` has names that no rule uses, which are probably typos."""
    unused_names = field_mapping.scenes.keys() - {rule.scene for rule in rules}
    used_properties = {pair.property for rule in rules for pair in rule.pairs}
    used_properties |= {get_path_column(name) or name for name in used_properties}
    if request.format in LINK_FORMATS:
        # These formats look up only the scene columns, and those are no conditions.
        used_properties |= field_mapping.properties.keys()
    unused_names |= (
        field_mapping.properties.keys()
        - used_properties
        - {name.rpartition(" (")[0] for name in used_properties}
    )
    if not unused_names:
        return []
    return [f"{request.fields_path} names what no rule uses: {', '.join(sorted(unused_names))}."]
