"""The command line of the quality experiments."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from baselines.page import fill_sections
from baselines.quality import bias, feedback, planted_rules, precision, warm_start

CATALOGUE_EXPERIMENTS = {
    "targets": precision.measure_targets,
    "intervals": precision.measure_intervals,
    "shuffled": precision.measure_shuffled_labels,
    "nights": warm_start.measure_warm_start,
    "feedback": feedback.measure_feedback,
}
SYNTHETIC_EXPERIMENTS = {"planted": planted_rules.measure_recovery, "bias": bias.measure_bias}


def main(
    experiment: Literal[
        "targets", "intervals", "shuffled", "planted", "nights", "feedback", "bias"
    ],
    catalogues: Annotated[
        list[Path] | None, typer.Argument(help="Directories with a train and a test file.")
    ] = None,
    seed_count: Annotated[
        int, typer.Option("--seeds", min=1, help="How many seeds, splits or shops, from 0.")
    ] = 3,
    page_path: Annotated[
        Path | None, typer.Option("--page", help="A page whose marked section gets the table.")
    ] = None,
) -> None:
    """Run one experiment and print its table."""
    if experiment in SYNTHETIC_EXPERIMENTS:
        table = SYNTHETIC_EXPERIMENTS[experiment](seed_count)
    elif catalogues:
        table = CATALOGUE_EXPERIMENTS[experiment](catalogues, seed_count)
    else:
        raise typer.BadParameter(f"{experiment} needs at least one catalogue directory.")
    print(table)
    if page_path:
        fill_sections(page_path, {experiment: table})


if __name__ == "__main__":
    typer.run(main)
