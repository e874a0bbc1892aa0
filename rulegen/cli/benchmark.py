"""`rulegen benchmark`: compares rulegen with Apriori."""

from typing import Annotated, Any

import typer

from rulegen.cli.options import (
    ConfigOption,
    FormatOption,
    SeedOption,
    SetOption,
    WorkspaceOption,
    add_reader_options,
)
from rulegen.cli.output import print_rows
from rulegen.console import print_status
from rulegen.errors import SettingsError
from rulegen.workspace import Workspace


@add_reader_options
def run_benchmark(
    reader_overrides: dict[str, Any],
    catalogue: Annotated[
        str | None, typer.Argument(metavar="CATALOGUE", help="A catalogue, as for `run`.")
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A labelled catalogue to score on.",
            show_default="a quarter of CATALOGUE, held out",
        ),
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Use this run's products and settings, not a CATALOGUE."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="The CPU time that Apriori may take.")] = 60,
    gigabytes: Annotated[float, typer.Option(help="The memory that Apriori may take.")] = 2,
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Compare rulegen with Apriori, on the same pairs, split and thresholds."""
    if bool(catalogue) == bool(run_id):
        raise SettingsError("Give either a CATALOGUE or --run-id ID.")
    if run_id and (reader_overrides or seed is not None):
        raise SettingsError(
            f"Run {run_id} has its settings already. To use others, give a CATALOGUE, not --run-id."
        )
    from rulegen.benchmark.budget import ResourceBudget
    from rulegen.config.loading import load_settings
    from rulegen.pipeline import open_run

    budget = ResourceBudget(seconds, gigabytes)
    settings = load_settings(config, assignments, reader_overrides | {"seed": seed})
    # Imported after validation, since it loads Spark and torch.
    from rulegen.benchmark.service import benchmark_catalogue, benchmark_run

    if catalogue:
        comparison = benchmark_catalogue(Workspace(workspace), catalogue, settings, test, budget)
    else:
        comparison = benchmark_run(
            open_run(Workspace(workspace), str(run_id), assignments or []), test, budget
        )
    print_rows([method.model_dump() for method in comparison.methods], format)
    print_status(
        f"Scored on {comparison.test_products:,} unseen products "
        f"with {comparison.test_links:,} links."
    )
