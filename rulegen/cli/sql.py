"""`rulegen sql`."""

import sys
from itertools import islice
from typing import Annotated

import typer

from rulegen.cli.options import FormatOption, OutputFormat, WorkspaceOption
from rulegen.cli.output import print_rows
from rulegen.console import print_status
from rulegen.io.writers import TableRows, save_table, write_csv_text, write_json_text
from rulegen.pipeline.view_refresh import refresh_views
from rulegen.query import run_query
from rulegen.query.rows import VIEWS
from rulegen.workspace import Workspace

# A table is laid out in memory. The other formats stream.
MAX_TABLE_ROWS = 10_000


def execute_query(
    query: Annotated[
        str,
        typer.Argument(
            metavar="QUERY",
            help=f"One SELECT, or - to read it from standard input. The views: {', '.join(VIEWS)}.",
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write a .csv, .xlsx, .parquet or .json file instead."),
    ] = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Query rules, measurements, decisions, links and products. Nothing can be changed."""
    if query == "-":
        query = sys.stdin.read().removeprefix("\ufeff")
    refresh_views(Workspace(workspace), query)
    with run_query(Workspace(workspace), query) as rows:
        if output:
            save_table(rows, output)
        else:
            _print_query_rows(rows, format)


def _print_query_rows(rows: TableRows, format: OutputFormat) -> None:
    """Print `rows` in `format`. A table is truncated to `MAX_TABLE_ROWS`."""
    if format == "csv":
        write_csv_text(rows, sys.stdout, "\n")
    elif format == "json":
        write_json_text(rows, sys.stdout)
    else:
        first_rows = list(islice(rows.values, MAX_TABLE_ROWS + 1))
        print_rows(
            [dict(zip(rows.columns, row, strict=True)) for row in first_rows[:MAX_TABLE_ROWS]],
            format,
        )
        if not first_rows:
            print_status(f"No rows of {', '.join(rows.columns)}.")
        elif len(first_rows) > MAX_TABLE_ROWS:
            print_status(
                f"These are the first {MAX_TABLE_ROWS:,} rows. "
                "--format csv and --output give them all."
            )
