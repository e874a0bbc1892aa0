"""The command line of the label queue's experiments."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from baselines.catalogues import ensure_prepared
from baselines.label_queue.planted_errors import measure_label_issues
from baselines.label_queue.simulated_reviewer import measure_new_scenes
from baselines.page import fill_sections


def main(
    experiment: Literal["label-issues", "label-issues-by-size", "new-scenes"],
    catalogues: Annotated[
        list[Path], typer.Argument(help="Directories with a train and a test file.")
    ],
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="How many, from 0.")] = 3,
    is_validation: Annotated[
        bool, typer.Option("--validation", help="Score new scenes on a fold of the train file.")
    ] = False,
    output_directory: Annotated[
        Path, typer.Option("--output", help="Where the prepared catalogues are kept.")
    ] = Path("build/label-queue"),
    page_path: Annotated[
        Path | None, typer.Option("--page", help="A page whose marked section gets the table.")
    ] = None,
) -> None:
    """Run one experiment and print its table."""
    prepared = [ensure_prepared(catalogue, output_directory) for catalogue in catalogues]
    seeds = range(seed_count)
    if experiment == "new-scenes":
        table = measure_new_scenes(prepared, seeds, is_validation)
    else:
        planting = "uniform" if experiment == "label-issues" else "by-size"
        table = measure_label_issues(prepared, seeds, planting)
    print(table)
    if page_path:
        fill_sections(page_path, {experiment: table})


if __name__ == "__main__":
    typer.run(main)
