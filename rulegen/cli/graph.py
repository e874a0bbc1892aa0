"""`rulegen graph`."""

from typing import Annotated, Literal

import typer

from rulegen.cli.options import (
    ConfigOption,
    FormatOption,
    RestartOption,
    SeedOption,
    SetOption,
    WorkspaceOption,
)
from rulegen.cli.output import print_model_metrics, print_rows
from rulegen.console import print_status
from rulegen.workspace import Workspace

app = typer.Typer(help="Reason along paths in a graph, or in the catalogue.", no_args_is_help=True)

DEFAULT_TABLE_ROW_COUNT = 20

GraphMethod = Literal["drl-mhr", "hai"]
_DEFAULT_DESCRIPTION = "that of the latest training"
NameOption = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Which graph.", show_default=_DEFAULT_DESCRIPTION),
]
MethodOption = Annotated[
    GraphMethod | None,
    typer.Option("--method", help="Which model.", show_default=_DEFAULT_DESCRIPTION),
]


@app.command("train")
def train_reasoner(
    directory: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIR]",
            help="A directory with train.txt, and perhaps valid.txt and test.txt.",
            show_default="the current run's catalogue",
        ),
    ] = None,
    method: Annotated[
        GraphMethod,
        typer.Option(help="drl-mhr walks to answers. hai finds chains for people to score."),
    ] = "drl-mhr",
    relations: Annotated[
        list[str] | None,
        typer.Option("--relation", metavar="NAME", help="Learn only this. Can repeat."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="To keep it under.", show_default="the directory's"
        ),
    ] = None,
    restart: RestartOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Train a path reasoner. The same command resumes a training that was stopped."""
    from rulegen.config.loading import load_settings

    settings = load_settings(config, assignments, {"seed": seed})
    from rulegen.graph.service.training import GraphTrainingRequest, train_graph

    request = GraphTrainingRequest(directory, method, relations or (), name, restart)
    print_rows(train_graph(Workspace(workspace), request, settings), format)
    hint = ", or score the chains in `rulegen review`" if method == "hai" else ""
    print_status(f"Next: `rulegen graph evaluate` or `rulegen graph ask HEAD RELATION`{hint}.")


@app.command("evaluate")
def evaluate_reasoner(
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A file of the directory.", show_default="test, or else valid"
        ),
    ] = None,
    name: NameOption = None,
    method: MethodOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Measure the filtered ranks of held-out tails."""
    from rulegen.graph.service.queries import evaluate_graph

    model_metrics, *baseline_metrics = evaluate_graph(Workspace(workspace), name, method, split)
    print_model_metrics(model_metrics, baseline_metrics, format)


@app.command("ask")
def query_reasoner(
    head: Annotated[str, typer.Argument(help="An entity, such as a product's id.")],
    relation: Annotated[str, typer.Argument(help="A relation, such as scene.")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="The most answers.")] = 10,
    name: NameOption = None,
    method: MethodOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Print the likeliest tails, each with a path that leads to it."""
    from rulegen.graph.service.queries import ANSWER_COLUMNS, query_graph

    rows = query_graph(Workspace(workspace), head, relation, top, name, method)
    print_rows(rows, format, ANSWER_COLUMNS)
    if not any(row["rank"] for row in rows):
        print_status("No path leads to a new answer.")


@app.command("suggest")
def suggest_links(
    top: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="The most to print.",
            show_default=f"{DEFAULT_TABLE_ROW_COUNT} in a table, else all",
        ),
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Suggest scenes for unlabelled products that no approved rule reaches, for review."""
    from rulegen.config.loading import load_settings

    settings = load_settings(config, assignments, {"seed": seed})
    from rulegen.graph.service.suggestions import SUGGESTION_COLUMNS, suggest_scenes

    result = suggest_scenes(Workspace(workspace), settings)
    if top is None and format == "table":
        top = DEFAULT_TABLE_ROW_COUNT
    print_rows(result.to_rows()[:top], format, SUGGESTION_COLUMNS)
    uncovered_count = result.product_count + result.omitted_count
    print_status(
        f"Unlabelled products that no approved rule reaches: {uncovered_count:,}. "
        f"Suggestions waiting: {len(result.open_suggestions):,}, "
        "ranked by fastText and paths together."
    )
    if result.omitted_count:
        print_status(
            f"{result.omitted_count:,} of those exceed the limit. "
            "Raise graph.suggestions.max_products."
        )
    if result.open_suggestions:
        print_status(
            "Answer them in the label queue of `rulegen review`. "
            "`rulegen apply` gives only those answered yes."
        )
