"""The command line of the benchmark suite and of the speed harness."""

import sys
import tempfile
from pathlib import Path
from subprocess import CalledProcessError
from typing import Annotated

import typer

from baselines import methods
from baselines.catalogues import TEST_FILE, TRAIN_FILE
from baselines.page import fill_sections, format_table
from baselines.results import read_results
from baselines.suite import run_suite
from rulegen.benchmark.budget import ResourceBudget
from rulegen.console import print_status
from rulegen.errors import RulegenError, SettingsError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

OutputOption = Annotated[
    Path, typer.Option("--output", help="The directory for prepared catalogues and results.")
]
PageOption = Annotated[
    Path | None,
    typer.Option(
        "--page",
        help="A Markdown page whose marked sections are filled. Plots go in images/ next to it.",
        show_default="results.md in the output directory",
    ),
]
NamesOption = Annotated[str, typer.Option(help="Comma-separated names.", show_default="all")]
DEFAULT_OUTPUT_DIRECTORY = Path("build/baselines")


@app.command("run")
def run_methods(
    directory: Annotated[Path, typer.Argument(help="Has one subdirectory for each catalogue.")],
    output_directory: OutputOption = DEFAULT_OUTPUT_DIRECTORY,
    page_path: PageOption = None,
    method: Annotated[
        str, typer.Option(help="Comma-separated names. `peers` and `ablations` are groups.")
    ] = "rulegen,peers",
    catalogue: NamesOption = "",
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="How many seeds, from 0.")] = 1,
    seconds: Annotated[float, typer.Option(help="CPU time for a method on a catalogue.")] = 60,
    gigabytes: Annotated[float, typer.Option(help="Memory for a method on a catalogue.")] = 4,
    overwrite: Annotated[
        bool, typer.Option("--again/--no-again", help="Overwrite existing results.")
    ] = False,
) -> None:
    """Run each method on each catalogue, then render the tables and plots."""
    succeeded = run_suite(
        _find_catalogues(directory, catalogue),
        _expand_method_groups(method.split(",")),
        seed_count,
        ResourceBudget(seconds, gigabytes),
        output_directory.resolve(),
        overwrite,
    )
    render_results(output_directory, page_path)
    if not succeeded:
        raise typer.Exit(1)


@app.command("render")
def render_results(
    output_directory: OutputOption = DEFAULT_OUTPUT_DIRECTORY, page_path: PageOption = None
) -> None:
    """Render the tables and plots from the existing results."""
    from baselines.plots import save_plots
    from baselines.tables import format_sections

    results = read_results(output_directory)
    if not results:
        raise SettingsError(
            f"{output_directory} contains no results. Start with `python -m baselines run`."
        )
    page_path = page_path or output_directory / "results.md"
    fill_sections(page_path, format_sections(results))
    save_plots(results, page_path.parent / "images")
    print_status(f"Tables and plots: {page_path}")


@app.command("speed")
def measure_speed(
    part: NamesOption = "",
    directory: Annotated[
        Path | None, typer.Option("--folder", help="Has one subdirectory for each real catalogue.")
    ] = None,
    catalogue: NamesOption = "",
    release_directory: Annotated[
        Path | None, typer.Option("--release", help="A checkout of the release to compare with.")
    ] = None,
    input_directory: Annotated[
        Path, typer.Option("--inputs", help="Keeps the generated catalogues for later calls.")
    ] = DEFAULT_OUTPUT_DIRECTORY / "speed-inputs",
    product_counts: Annotated[
        list[int],
        typer.Option("--products", min=500, help="The size of synthetic shops. Can repeat."),
    ] = [1000, 10_000, 100_000, 1_000_000],  # noqa: B006 (never mutated)
    page_path: Annotated[
        Path, typer.Option("--page", help="A Markdown page with a marked section for each part.")
    ] = DEFAULT_OUTPUT_DIRECTORY / "speed.md",
) -> None:
    """Time rulegen, its release and its peers. Needs an idle machine.

    The parts are runs, first-run, apply, scenes, learning, nights, interfaces, review, pyfim and
    scale. The page is updated after each row.
    """
    from baselines.speed.harness import SpeedHarness
    from baselines.speed.inputs import InputCache
    from baselines.speed.parts import PARTS, REAL_CATALOGUE_PARTS, RELEASE_PARTS

    part_names = _validate_names(part.split(",") if part else list(PARTS), list(PARTS))
    for name in part_names:
        if name in REAL_CATALOGUE_PARTS and not directory:
            raise SettingsError(f"The part {name} needs --folder.")
        if name in RELEASE_PARTS and not release_directory:
            raise SettingsError(f"The part {name} needs --release.")
    catalogues = _find_catalogues(directory, catalogue) if directory else []
    input_directory.mkdir(parents=True, exist_ok=True)
    inputs, succeeded = InputCache(input_directory.resolve()), True
    with tempfile.TemporaryDirectory(prefix="baselines-") as temporary_directory:
        harness = SpeedHarness(
            Path(temporary_directory), inputs, product_counts, catalogues, release_directory
        )
        for name in part_names:
            rows = []
            try:
                for row in PARTS[name](harness):
                    print(f"{name}: {row}", flush=True)
                    rows.append(list(row.values()))
                    fill_sections(page_path, {name: format_table(list(row), rows)})
            except (OSError, CalledProcessError) as error:
                print_status(f"The part {name} crashed. {error}")
                succeeded = False
    if not succeeded:
        raise typer.Exit(1)


def _expand_method_groups(requested: list[str]) -> list[str]:
    """Return the method names in `requested`, with each group replaced by its members."""
    groups = {methods.RULEGEN: [methods.RULEGEN], "peers": list(methods.PEERS)}
    # Listing the ablations imports the whole pipeline.
    if not set(requested) <= {*groups, *methods.PEERS}:
        groups["ablations"] = list(methods.load_ablations())
    names = [member for name in requested for member in groups.get(name, [name])]
    return _validate_names(names, [name for group in groups.values() for name in group])


def _find_catalogues(directory: Path, names: str) -> list[Path]:
    """Return the catalogues in `directory` with the comma-separated `names`, or all of them."""
    train_paths = directory.glob(f"*/{TRAIN_FILE}")
    available = sorted(
        path.parent.name for path in train_paths if path.with_name(TEST_FILE).exists()
    )
    if not available:
        raise SettingsError(
            f"No subdirectory of {directory} has both a {TRAIN_FILE} and a {TEST_FILE}."
        )
    requested = names.split(",") if names else available
    return [directory / name for name in _validate_names(requested, available)]


def _validate_names(requested: list[str], available: list[str]) -> list[str]:
    """Return `requested` without duplicates. Raise `SettingsError` if one is not `available`."""
    for name in requested:
        if name not in available:
            raise SettingsError(f"There is no {name!r}. Choose from {', '.join(available)}.")
    return list(dict.fromkeys(requested))


if __name__ == "__main__":
    try:
        app()
    except RulegenError as error:
        sys.exit(f"Error: {error}")
