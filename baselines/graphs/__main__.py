"""The command line of the graph benchmarks."""

from pathlib import Path
from typing import Annotated, Literal

import torch
import typer

from baselines.graphs import drl_mhr, hai, suggestions
from baselines.measurements import load_measurements
from baselines.page import fill_sections

FORMATTERS = {
    "drl-mhr": drl_mhr.format_results,
    "hai": hai.format_results,
    "suggestions": suggestions.format_results,
}


def main(
    part: Literal["drl-mhr", "hai", "suggestions"],
    directories: Annotated[
        list[Path] | None, typer.Argument(help="Graphs, or catalogues for suggestions.")
    ] = None,
    variant: Annotated[
        str, typer.Option(help=f"For drl-mhr: {', '.join(drl_mhr.VARIANTS)}.")
    ] = "default",
    threads: int = 1,
    output_directory: Annotated[
        Path, typer.Option("--output", help="The directory for results and workspaces.")
    ] = Path("build/graphs"),
    page_path: Annotated[
        Path | None, typer.Option("--page", help="A page whose marked section gets the table.")
    ] = None,
) -> None:
    """Measure on these directories, and print the table of all saved results."""
    torch.set_num_threads(threads)
    part_directory = output_directory / part
    for directory in directories or []:
        match part:
            case "drl-mhr":
                drl_mhr.measure_graph(directory, part_directory, variant)
            case "hai":
                hai.measure_graph(directory, part_directory)
            case "suggestions":
                suggestions.measure_catalogue(directory, part_directory)
    table = FORMATTERS[part](load_measurements(part_directory))
    print(table)
    if page_path:
        fill_sections(page_path, {part: table})


if __name__ == "__main__":
    typer.run(main)
