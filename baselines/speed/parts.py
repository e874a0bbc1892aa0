"""The registry of parts, and those that compare two times. Each yields the rows of one table."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from baselines.peers import mlrl, seco
from baselines.speed.harness import Row, SpeedHarness, TimedRun, Timing
from baselines.speed.interfaces import measure_interfaces, measure_review
from rulegen.workspace import Workspace, artifacts

PYFIM_TIMEOUT_FACTOR = 3
SECO_TIMEOUT_FACTOR = 5
SCALE_FACTOR = 10
_LEARNING_CATALOGUES = "fashion", "beauty", "perfume"


def measure_runs(harness: SpeedHarness) -> Iterator[Row]:
    """Compare a whole run with the release's."""
    assert harness.release
    for title, path in _iter_catalogues(harness, "fashion", "apparel"):
        timed_run = harness.current.get_run(path)
        release = harness.release.get_run(harness.inputs.get_word_list_catalogue(path)).timing
        yield {
            "Catalogue": title,
            **_format_run_cells(timed_run),
            "Release": str(release),
            "Ratio": timed_run.timing.format_ratio(release.seconds),
        }


def measure_pyfim(harness: SpeedHarness) -> Iterator[Row]:
    """Compare a whole run with PyFIM, called scene by scene."""
    for title, path in _iter_catalogues(harness, "fashion", "perfume", "apparel"):
        timed_run = harness.current.get_run(path)
        seconds = timed_run.timing.seconds
        peer = harness.time_call("time_pyfim", timed_run, PYFIM_TIMEOUT_FACTOR * seconds)
        yield {
            "Catalogue": title,
            "Whole run": str(timed_run.timing),
            "PyFIM": str(peer),
            "Times as fast": peer.format_ratio(seconds),
        }


def measure_learning(harness: SpeedHarness) -> Iterator[Row]:
    """Compare the learning stages with mlrl-seco's fit."""
    for catalogue in harness.list_catalogues(*_LEARNING_CATALOGUES):
        timed_run = harness.get_real_run(catalogue)
        learning = harness.get_learning_timing(timed_run)
        timeout = math.ceil(SECO_TIMEOUT_FACTOR * learning.seconds)
        options = {"rule_induction": "top-down-greedy{max_conditions=5}", "time_limit": timeout}
        sample = timed_run.run.load(artifacts.SAMPLE)
        fit = mlrl.fit_classifier(seco.CLASSIFIER, sample, options, None, harness.directory)
        is_stopped = fit.wall_seconds >= timeout
        peer = Timing(fit.wall_seconds, exceeded_limit="time" if is_stopped else None)
        yield {
            "Catalogue": catalogue.name,
            "Learning": str(learning),
            "mlrl-seco's fit": str(peer),
            "Times as fast": peer.format_ratio(learning.seconds),
        }


def measure_nights(harness: SpeedHarness) -> Iterator[Row]:
    """Compare the second night, which starts warm, with the first."""
    for catalogue in harness.list_catalogues(*_LEARNING_CATALOGUES):
        cold_run = harness.get_real_run(catalogue)
        path = harness.inputs.get_next_night_catalogue(catalogue)
        warm_run = harness.current.time_run(path, cold_run.copy_workspace(), "next-night")
        cold, warm = map(harness.get_learning_timing, (cold_run, warm_run))
        yield {
            "Catalogue": catalogue.name,
            "Cold learning": str(cold),
            "Warm learning": str(warm),
            "Ratio": warm.format_ratio(cold.seconds),
            "Cold run": str(cold_run.timing),
            "Warm run": str(warm_run.timing),
        }


def measure_scenes(harness: SpeedHarness) -> Iterator[Row]:
    """Compare a whole run on 1,000 scenes with one on the default number."""
    product_count = harness.medium_product_count
    reference = harness.get_synthetic_run(product_count).timing
    timed_run = harness.get_synthetic_run(product_count, scenes=1000)
    yield {
        "Products": f"{product_count:,}",
        **_format_run_cells(timed_run),
        "Ratio to 200 scenes": timed_run.timing.format_ratio(reference.seconds),
    }


def measure_scale(harness: SpeedHarness) -> Iterator[Row]:
    """Compare a whole run on `SCALE_FACTOR` times the largest size with one on that size."""
    product_count = harness.product_counts[-1]
    reference = harness.get_synthetic_run(product_count).timing
    timed_run = harness.get_synthetic_run(SCALE_FACTOR * product_count)
    yield {
        "Products": f"{SCALE_FACTOR * product_count:,}",
        **_format_run_cells(timed_run),
        f"Ratio to {product_count:,}": timed_run.timing.format_ratio(reference.seconds),
    }


def measure_apply(harness: SpeedHarness) -> Iterator[Row]:
    """Compare `apply` on new products with the release's, each with the rules that it learned."""
    assert harness.release
    product_count = harness.product_counts[-1]
    catalogue = harness.inputs.get_synthetic_catalogue(harness.medium_product_count)
    new_catalogue = harness.inputs.get_synthetic_catalogue(product_count, batch=1, unlabelled=1)
    links_path = harness.directory / "links.csv"
    options = "--include-candidates", "--output", links_path
    release_timing = None
    for title, checkout in {"Release": harness.release, "Current": harness.current}.items():
        timed_run = checkout.get_run(catalogue)
        # The first call is a warm-up, since `apply` has kernels that no run compiles.
        for path in (harness.inputs.get_synthetic_catalogue(500), new_catalogue):
            links_path.unlink(missing_ok=True)
            timing = checkout.time_command(timed_run.copy_workspace(), "apply", path, *options)
        release_timing = release_timing or timing
        with links_path.open("rb") as lines:
            link_count = sum(1 for _ in lines) - 1
        yield {
            "Version": title,
            "Products": f"{product_count:,}",
            "Links written": f"{link_count:,}",
            "Time": str(timing),
            "Peak GB": f"{timing.gigabytes:.1f}",
            "Ratio": timing.format_ratio(release_timing.seconds),
        }


def measure_first_run(harness: SpeedHarness) -> Iterator[Row]:
    """Compare a run with an empty kernel cache with the next one, each in a new workspace."""
    product_count = harness.product_counts[0]
    catalogue = Path(harness.get_synthetic_run(product_count).run.catalogue)
    variables = {"NUMBA_CACHE_DIR": str(harness.directory / "kernel-cache")}
    first, second = (
        harness.current.time_run(
            catalogue, Workspace(harness.directory / name), variables=variables
        ).timing
        for name in ("first-run", "second-run")
    )
    yield {
        "Products": f"{product_count:,}",
        "First run": str(first),
        "Second run": str(second),
        "Difference": str(Timing(first.seconds - second.seconds)),
    }


def _iter_catalogues(harness: SpeedHarness, *names: str) -> Iterator[tuple[str, Path]]:
    """Yield the title and file of each synthetic size, then of the real catalogues `names`."""
    for count in harness.product_counts:
        yield f"{count:,} synthetic", harness.inputs.get_synthetic_catalogue(count)
    for catalogue in harness.list_catalogues(*names):
        yield catalogue.name, harness.inputs.get_real_catalogue(catalogue)


def _format_run_cells(timed_run: TimedRun) -> Row:
    stages = timed_run.run.manifest.stages
    selection = timed_run.run.load(artifacts.SELECTION)
    return {
        "Whole run": str(timed_run.timing),
        "Peak GB": f"{timed_run.timing.gigabytes:.1f}",
        **{f"`{name}`": str(Timing(stages[name].seconds)) for name in ("prepare", "mine")},
        "Rules": f"{len(selection.candidates):,}",
        "Estimated coverage": f"{selection.coverage:.2f}",
    }


PARTS: dict[str, Callable[[SpeedHarness], Iterator[Row]]] = {
    "runs": measure_runs,
    "first-run": measure_first_run,
    "apply": measure_apply,
    "scenes": measure_scenes,
    "learning": measure_learning,
    "nights": measure_nights,
    "interfaces": measure_interfaces,
    "review": measure_review,
    "pyfim": measure_pyfim,
    "scale": measure_scale,
}
"""By the name of the `--part` option and of the page section."""
REAL_CATALOGUE_PARTS = {"learning", "nights", "interfaces"}
RELEASE_PARTS = {"runs", "apply"}
