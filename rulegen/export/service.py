"""Runs an export. Only the formats that read a catalogue import Spark."""

from rulegen.errors import SettingsError, WorkspaceError
from rulegen.export.request import LINK_FORMATS, SHOP_FORMATS, ExportRequest
from rulegen.export.result import ExportResult
from rulegen.export.rule_table import write_rule_table
from rulegen.export.sql import build_link_query
from rulegen.store import Store
from rulegen.text.formatting import format_count
from rulegen.workspace import Workspace


def run_export(workspace: Workspace, request: ExportRequest) -> ExportResult:
    """Export the active rules of `workspace` as `request` specifies."""
    with Store.open(workspace, create=False) as store:
        current_run = store.runs.get_current()
        request.check_output_is_not_input(
            request.catalogue,
            request.fields_path,
            request.collections_path,
            current_run and current_run.catalogue,
        )
        rules = store.rules.list_active(request.include_candidates)
        if request.format == "pairs":
            from rulegen.export.catalogue_exports import export_pairs

            return export_pairs(workspace, store, request)
        # A file of links can hold removals and suggestions, which need no active rule.
        if not rules and request.format not in LINK_FORMATS:
            raise _build_no_rules_error(store)
        if request.format in SHOP_FORMATS:
            from rulegen.export.catalogue_exports import export_to_shop

            return export_to_shop(workspace, store, rules, request)
        with request.open_output() as file:
            if request.format == "sql":
                query = build_link_query(
                    [stored.rule for stored in rules], store.links.list_blocked()
                )
                file.write(query.encode())
            else:
                sorted_rules = sorted(rules, key=lambda stored: stored.rule.scene)
                write_rule_table(sorted_rules, request.format, file)
    return ExportResult(format_count(len(rules), "rule"))


def delete_export_record(workspace: Workspace, target: str) -> int:
    """Delete the record of the rules exported to `target`, and return their count."""
    if target not in ("shopify", "akeneo"):
        raise SettingsError(f"--forget goes with akeneo, not with {target}.")
    with Store.open(workspace, create=False) as store:
        return store.exports.delete_target(target)


def _build_no_rules_error(store: Store) -> WorkspaceError:
    if store.rules.list_current(["candidate"]):
        return WorkspaceError(
            "No rule is approved yet, so nothing was exported. Approve some with `rulegen review` "
            "or `rulegen approve ID`, or export the candidates with --include-candidates."
        )
    return WorkspaceError("There is no approved rule and no candidate, so nothing was exported.")
