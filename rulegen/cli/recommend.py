"""`rulegen recommend`."""

from typing import Annotated, Any, Literal

import typer

from rulegen.cli.options import (
    ConfigOption,
    FormatOption,
    RestartOption,
    SeedOption,
    SetOption,
    WorkspaceOption,
    add_reader_options,
)
from rulegen.cli.output import print_json, print_model_metrics, print_rows
from rulegen.console import print_status
from rulegen.errors import SettingsError
from rulegen.workspace import Workspace

app = typer.Typer(help="Recommend each customer's next products.", no_args_is_help=True)


def _build_log_option(description: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(
        metavar=metavar, help=description, rich_help_panel="Reading the log", show_default=False
    )


@app.command("train")
@add_reader_options
def train_recommender(
    events: Annotated[
        str,
        typer.Argument(
            metavar="EVENTS", help="CSV, XLSX or Parquet, with a user, a product and a time."
        ),
    ],
    reader_overrides: dict[str, Any],
    catalogue: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="As for `run`.", show_default="the log's product columns"
        ),
    ] = None,
    user_column: Annotated[str | None, _build_log_option("The column of customers.")] = None,
    product_column: Annotated[str | None, _build_log_option("The column of product ids.")] = None,
    time_column: Annotated[
        str | None, _build_log_option("The column of dates, times or rising numbers.")
    ] = None,
    order_column: Annotated[
        str | None, _build_log_option("The column of orders or invoices.")
    ] = None,
    quantity_column: Annotated[
        str | None, _build_log_option("The column in which returns are negative.")
    ] = None,
    status_column: Annotated[
        str | None, _build_log_option("The column that marks cancelled orders.")
    ] = None,
    date_order: Annotated[
        str | None, _build_log_option("What 03/04/05 means: dmy, mdy or ymd.", "ORDER")
    ] = None,
    restart: RestartOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Train on an event log. The same command resumes a training that was stopped."""
    from rulegen.config.loading import load_settings

    overrides = reader_overrides | {
        "seed": seed,
        "events.user_column": user_column,
        "events.product_column": product_column,
        "events.time_column": time_column,
        "events.order_column": order_column,
        "events.quantity_column": quantity_column,
        "events.status_column": status_column,
        "events.date_order": date_order,
    }
    settings = load_settings(config, assignments, overrides)
    from rulegen.recommend.service.training import train_from_events

    statistics = train_from_events(Workspace(workspace), events, catalogue, settings, restart)
    if format == "json":
        print_json(statistics)
    else:
        print_rows([{"figure": name, "value": value} for name, value in statistics.items()], format)
    print_status("Next: `rulegen recommend evaluate`, or `rulegen recommend next --user ID`.")


@app.command("evaluate")
def evaluate_recommender(
    split: Annotated[
        Literal["test", "valid"],
        typer.Option(help="Each customer's last basket, or the one before."),
    ] = "test",
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Rank all products for each customer's held-out basket, beside plain baselines."""
    from rulegen.recommend.service.queries import load_recommender

    model_metrics, *baseline_metrics = load_recommender(Workspace(workspace)).evaluate_split(split)
    print_model_metrics(model_metrics, baseline_metrics, format)


@app.command("next")
def recommend_products(
    user: Annotated[str | None, typer.Option(metavar="ID", help="For this customer.")] = None,
    products: Annotated[
        list[str] | None,
        typer.Option(
            "--product",
            metavar="ID",
            help="For somebody who has had this. Can repeat, oldest first.",
        ),
    ] = None,
    all_users: Annotated[
        bool, typer.Option("--all", help="For every customer, into the view next_products.")
    ] = False,
    scene: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this scene's products.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="Products for each.")] = 10,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Recommend products, each with the past products that weighed most."""
    if [user is not None, bool(products), all_users].count(True) != 1:
        raise SettingsError("Give one of --user ID, --product ID and --all.")
    from rulegen.recommend.service.queries import (
        load_recommender,
        recommend_next_products,
        refresh_recommendations,
    )
    from rulegen.recommend.serving import RECOMMENDATION_COLUMNS

    model = load_recommender(Workspace(workspace))
    if all_users:
        user_count = refresh_recommendations(Workspace(workspace), model, top, scene)
        print_status(f"Wrote the next products of {user_count:,} customers.")
        print_status('Next: rulegen sql "SELECT * FROM next_products"')
        return
    rows = recommend_next_products(
        model, user, products or [], top, scene, lambda text: print_status(f"Warning: {text}")
    )
    columns = list(RECOMMENDATION_COLUMNS)
    if format == "table":
        del columns[0]  # The user is the same in every row.
        rows = [row | {"because": ", ".join(row["because"])} for row in rows]
    print_rows(rows, format, columns)
