"""`rulegen export`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulegen.cli.options import SetOption, WorkspaceOption, add_reader_options
from rulegen.console import print_status
from rulegen.errors import RulegenError
from rulegen.export.request import ExportFormat, ExportRequest
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.export.result import ExportResult

MAX_PRINTED_ISSUES = 5
_SHOP_PANEL = "Shop formats"
_LINK_PANEL = "Files of links to import"
_OUTCOME_HEADINGS = {
    "left out": "Left out, because the target would not match the same products",
    "approximated": "Exported, though the target matches other products",
    "same today": "Exported, and the same on this catalogue, but matched in the target's own way",
}


@add_reader_options
def export_rules(
    format: Annotated[
        ExportFormat,
        typer.Argument(
            metavar="FORMAT",
            help="The rules as csv, xlsx, parquet or json; sql, a query that applies them to the "
            "table that pairs writes; shopify, akeneo or elasticsearch. The links, as a file to "
            "import: shopify-csv, woocommerce, magento or matrixify.",
        ),
    ],
    reader_overrides: dict[str, Any],
    catalogue: Annotated[
        str | None,
        typer.Argument(
            metavar="CATALOGUE",
            help="For pairs and the shop formats.",
            show_default="the current run's",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The file to write.", show_default="standard output"),
    ] = None,
    include_candidates: Annotated[
        bool, typer.Option("--include-candidates", help="Also rules that nobody has approved.")
    ] = False,
    fields: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A TOML file of the target's names for properties and scenes.",
            rich_help_panel=_SHOP_PANEL,
        ),
    ] = None,
    collections: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="For shopify: the shop's collections as JSON, to update instead of create them.",
            rich_help_panel=_SHOP_PANEL,
        ),
    ] = None,
    approximate: Annotated[
        bool,
        typer.Option(
            "--approximate",
            help="Also rules that the target matches a little differently. They are still listed.",
            rich_help_panel=_SHOP_PANEL,
        ),
    ] = False,
    remove_stale: Annotated[
        bool,
        typer.Option(
            "--remove-stale",
            help="Also remove the predicted links that no approved rule matches any more.",
            rich_help_panel=_LINK_PANEL,
        ),
    ] = False,
    remove_rejected: Annotated[
        bool | None,
        typer.Option(
            "--remove-rejected/--keep-rejected",
            help="Whether to remove the links that a person rejected.",
            show_default="remove; matrixify keeps them without --remove-stale",
            rich_help_panel=_LINK_PANEL,
        ),
    ] = None,
    reports: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="For the files that list what could not be exported.",
            show_default="the directory of --output",
            rich_help_panel=_SHOP_PANEL,
        ),
    ] = None,
    trial: Annotated[
        bool,
        typer.Option(
            "--trial",
            help="Nothing will reach the shop, so remember no link or rule as given.",
        ),
    ] = False,
    forget: Annotated[
        bool,
        typer.Option(
            "--forget",
            help="Write nothing: Akeneo does not run the rules exported so far.",
            rich_help_panel=_SHOP_PANEL,
        ),
    ] = False,
    assignments: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write the approved rules, or their links, for a spreadsheet, a warehouse or a shop system."""
    from rulegen.export.service import delete_export_record, run_export

    if forget:
        print_status(
            f"Exported rules forgotten: {delete_export_record(Workspace(workspace), format):,}."
        )
        return
    request = ExportRequest(
        format=format,
        output_path=output,
        catalogue=catalogue,
        include_candidates=include_candidates,
        fields_path=fields,
        collections_path=collections,
        approximate=approximate,
        remove_stale=remove_stale,
        remove_rejected=remove_rejected,
        report_directory=reports,
        dry_run=trial,
        setting_overrides=assignments,
        reader_overrides=reader_overrides,
    )
    result = run_export(Workspace(workspace), request)
    for warning in result.warnings:
        print_status(f"Warning: {warning}")
    _print_issues(result)
    if not result.summary:
        raise RulegenError(f"No rule could be exported to {format}, so nothing was written.")
    destination = f" to {output}" if output else ""
    print_status(f"Wrote {result.summary}{destination}. {result.notice}".rstrip())


def _print_issues(result: ExportResult) -> None:
    """Print the issues of `result` by outcome: a sample if a file lists them, and else all."""
    for outcome, heading in _OUTCOME_HEADINGS.items():
        issues = [issue for issue in result.issues if issue.outcome == outcome]
        if issues:
            print_status(f"{heading}: {len(issues):,}")
        if result.issues_path:
            issues = issues[: 1 if outcome == "same today" else MAX_PRINTED_ISSUES]
        for issue in issues:
            print_status(f"  {issue.rule_id}  {issue.body} => {issue.scene}\n      {issue.reason}")
    if result.issues and result.issues_path:
        print_status(f"{result.issues_path} lists each of them.")
