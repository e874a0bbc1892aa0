"""`rulegen import`: the shop's hand-written rules."""

from typing import Annotated

import typer

from rulegen.cli.options import (
    DecimalOption,
    DelimiterOption,
    EncodingOption,
    FormatOption,
    ReviewerOption,
    SheetOption,
    WorkspaceOption,
    build_reader_overrides,
    open_store,
)
from rulegen.cli.output import print_rows
from rulegen.console import print_status
from rulegen.workspace import Workspace


def import_rules(
    file: Annotated[str, typer.Argument(help="A CSV, TSV, XLSX, JSON or Parquet file of rules.")],
    approve: Annotated[bool, typer.Option("--approve", help="Approve them as well.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only measure them.")] = False,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Import the rows that can be read.")
    ] = False,
    encoding: EncodingOption = None,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    sheet: SheetOption = None,
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Measure hand-written rules on the current run's products, and add them as candidates."""
    from rulegen.config.loading import load_settings
    from rulegen.review.rule_import import (
        IMPORT_RESULT_COLUMNS,
        RuleImportRequest,
        import_rule_file,
    )
    from rulegen.store.reviews import resolve_reviewer_name

    reader_overrides = build_reader_overrides(
        encoding=encoding, delimiter=delimiter, decimal=decimal, sheet=sheet
    )
    settings = load_settings(None, None, reader_overrides).catalogue
    request = RuleImportRequest(file, approve, dry_run, skip_unreadable)
    author = resolve_reviewer_name(reviewer)
    with open_store(workspace) as store:
        rows = import_rule_file(
            Workspace(workspace), store, request, settings, author, print_status
        )
    print_rows(rows, format, IMPORT_RESULT_COLUMNS)
    rule_count = len({row["id"] for row in rows})
    refused_count = len({row["id"] for row in rows if row["status"] in ("rejected", "retired")})
    print_status(
        f"Rules measured, none saved: {rule_count:,}."
        if dry_run
        else f"Rules imported: {rule_count - refused_count:,}."
    )
    if refused_count:
        print_status(f"Rules that stay rejected or retired: {refused_count:,}.")
