"""`rulegen runs`: list, compare, restore and prune."""

from typing import Annotated, Any

import typer

from rulegen.cli.options import FormatOption, ReviewerOption, WorkspaceOption, open_store
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status
from rulegen.errors import WorkspaceError
from rulegen.workspace import Workspace

app = typer.Typer(help="List, compare, restore and prune runs.")


@app.callback(invoke_without_command=True)
def _parse_group_options(
    context: typer.Context, workspace: WorkspaceOption = None, format: FormatOption = "table"
) -> None:
    if context.invoked_subcommand is None:
        print_runs(workspace, format)
    else:
        # `runs --workspace A prune` must not prune the default workspace.
        context.default_map = {
            context.invoked_subcommand: {"workspace": workspace, "format": format}
        }


@app.command("list")
def print_runs(workspace: WorkspaceOption = None, format: FormatOption = "table") -> None:
    """List the runs, newest first. Times are in UTC."""
    from rulegen.pipeline.runs import RUN_COLUMNS, list_runs

    with open_store(workspace) as store:
        rows = list_runs(Workspace(workspace), store)
    table_columns = [name for name in RUN_COLUMNS if not name.startswith("precision_")]
    print_rows(rows, format, table_columns if format == "table" else RUN_COLUMNS)


@app.command("compare")
def print_run_comparison(
    earlier: Annotated[
        str, typer.Argument(help="A run's id. A trial alone counts as the later run.")
    ],
    later: Annotated[
        str | None, typer.Argument(help="Another. The current run if left out.")
    ] = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Show the rules and links that one run has and another lacks."""
    from rulegen.pipeline.comparison import compare_runs
    from rulegen.pipeline.trials import find_trial
    from rulegen.report.phrases import describe_changes, describe_rule_change

    with open_store(workspace) as store:
        current_run = store.runs.get_current()
        if later is None:
            if current_run is None:
                raise WorkspaceError(
                    "No run has been published yet, so there is nothing to compare."
                )
            later = current_run.id
            if find_trial(Workspace(workspace), earlier):
                earlier, later = later, earlier
        changes = compare_runs(Workspace(workspace), store, earlier, later)
    rows: list[dict[str, Any]] = [
        {"change": "new", "id": rule.id, "rule": str(rule)} for rule in changes.new
    ]
    rows += [
        {
            "change": "changed",
            "id": change.after.id,
            "rule": str(change.after),
            "reason": f"was {change.before.id}: {describe_rule_change(change)}",
            "previous_id": change.before.id,
            "added": list(map(str, change.added)),
            "removed": list(map(str, change.removed)),
        }
        for change in changes.changed
    ]
    rows += [
        {
            "change": "gone",
            "id": rule.id,
            "rule": str(rule),
            "reason": changes.get_removal_reason(rule),
        }
        for rule in changes.gone
    ]
    if format == "json":
        print_json({"rules": rows, **changes.model_dump(include={"kept", "links"})})
    else:
        print_rows(
            [{"reason": ""} | row for row in rows], format, ["change", "id", "rule", "reason"]
        )
    print_status(describe_changes(changes))


@app.command("restore")
def restore_previous_run(
    run_id: Annotated[str, typer.Argument(help="The run's id.")],
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Make a previous run's candidates and metrics current. Decisions stay as they are."""
    from rulegen.pipeline.runs import restore_run

    with open_store(workspace) as store:
        restore_run(Workspace(workspace), store, run_id, reviewer)
    print_status(f"Run {run_id} is current again. The next run builds on it.")


@app.command("prune")
def prune_old_runs(
    keep: Annotated[
        int, typer.Option(min=0, help="How many published runs, and how many trials, to keep.")
    ] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Remove the files of old runs. The current run, all metrics and all decisions stay."""
    from rulegen.pipeline.runs import prune_runs

    with open_store(workspace) as store:
        pruned_ids = prune_runs(Workspace(workspace), store, keep, dry_run)
    for run_id in pruned_ids:
        print(run_id)
    print_status(f"Runs {'that would be ' if dry_run else ''}pruned: {len(pruned_ids):,}.")


@app.command("load-products")
def load_product_views(workspace: WorkspaceOption = None) -> None:
    """Load the current run into the SQL views of products, for dashboards."""
    from rulegen.pipeline.product_loading import load_products

    with open_store(workspace) as store:
        run_id = load_products(Workspace(workspace), store)
    print_status(f"The product views show run {run_id}.")
