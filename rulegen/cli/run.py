"""`rulegen demo`, `run` and `stage`."""

from typing import Annotated, Any, Literal

import typer

from rulegen.cli.options import (
    CatalogueArgument,
    ConfigOption,
    FormatOption,
    SeedOption,
    SetOption,
    WorkspaceOption,
    add_reader_options,
)
from rulegen.console import print_status
from rulegen.workspace import Workspace

DEFAULT_DEMO_PRODUCT_COUNT = 4000

AcceptChangesOption = Annotated[
    bool,
    typer.Option(
        "--accept-changes",
        help="Publish even if the catalogue has lost many products, a scene or a property.",
    ),
]


@add_reader_options
def learn_rules(
    catalogue: CatalogueArgument,
    reader_overrides: dict[str, Any],
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    accept_changes: AcceptChangesOption = False,
    no_publish: Annotated[
        bool, typer.Option("--no-publish", help="Try settings, and keep the current run.")
    ] = False,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Name the run. The same id resumes it.")
    ] = None,
    create_only: Annotated[
        bool, typer.Option("--create-only", help="Print the run's id, and leave it to `stage`.")
    ] = False,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Learn rules from a catalogue, and publish them as candidates."""
    from rulegen.config.loading import load_settings
    from rulegen.pipeline import create_run, run_pipeline

    overrides = reader_overrides | {"seed": seed, "guard.accept": accept_changes or None}
    settings = load_settings(config, assignments, overrides)
    if create_only:
        print(create_run(Workspace(workspace), catalogue, settings, run_id, is_trial=no_publish).id)
    else:
        run = run_pipeline(Workspace(workspace), catalogue, settings, run_id, is_trial=no_publish)
        # Imported last, so that the training worker starts as early as possible.
        from rulegen.cli.run_summary import print_run_summary

        print_run_summary(run, workspace, format)


def run_stage(
    name: Annotated[
        str,
        typer.Argument(
            help="prepare, validate, classify, mine, measure, select, publish or report."
        ),
    ],
    run_id: Annotated[str, typer.Option(metavar="ID", help="A run that `run` has created.")],
    assignments: SetOption = None,
    accept_changes: AcceptChangesOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Execute one stage of a run, as a scheduler does. Safe to repeat."""
    from rulegen.pipeline import execute_stage, open_run

    assignments = assignments or []
    if accept_changes:
        assignments = [*assignments, "guard.accept=true"]
    execute_stage(open_run(Workspace(workspace), run_id, assignments), name)


def run_demo_shop(
    language: Annotated[Literal["en", "zh"], typer.Option(help="English or Chinese.")] = "en",
    products: Annotated[
        int, typer.Option(min=200, help="The size of the shop.")
    ] = DEFAULT_DEMO_PRODUCT_COUNT,
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Make a small synthetic shop, and run everything on it."""
    from rulegen.cli.run_summary import print_run_summary
    from rulegen.config.loading import load_settings
    from rulegen.pipeline.demo import run_demo

    print_status("The demo's shop is synthetic: its products and links are made up.")
    settings = load_settings(config, assignments, {"seed": seed})
    result = run_demo(Workspace(workspace), settings, language, products)
    print_run_summary(result.run, workspace, format, result)
