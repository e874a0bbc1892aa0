"""The parts that time the other commands, the Python API and the review app on a finished run."""

import json
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import psutil

import rulegen
from baselines.review_server import serve_review_app
from baselines.speed.calls import MATCHED_PRODUCT_COUNT
from baselines.speed.harness import Row, SpeedHarness, TimedRun, Timing


def measure_interfaces(harness: SpeedHarness) -> Iterator[Row]:
    """Time the commands, `Project.run`, the matcher and the estimator on one real catalogue."""
    timed_run = harness.get_real_run(harness.list_catalogues("fashion")[0])
    catalogue, workspace = Path(timed_run.run.catalogue), timed_run.copy_workspace()

    def format_row(title: str, timing: Timing) -> Row:
        cells = {"Time": f"{timing.seconds:.2f} s", "Peak GB": f"{timing.gigabytes:.1f}"}
        return {f"On `{catalogue.stem}`": title, **cells}

    yield format_row("`rulegen run`", timed_run.timing)
    output_options = ["--include-candidates", "--output", harness.directory / "output.csv"]
    commands: list[list[object]] = [
        ["--help"],
        ["rules"],
        ["sql", "select 1"],
        ["explain", _read_first_product_id(timed_run)],
        ["export", "csv", *output_options],
        ["inspect", catalogue],
        ["evaluate", catalogue],
        ["apply", catalogue, *output_options],
    ]
    for command in commands:
        timing = harness.current.time_command(workspace, *command)
        yield format_row(f"`rulegen {command[0]}`", timing)
    calls = {
        "`Project.run`": "time_project_run",
        f"`matcher.match`, {MATCHED_PRODUCT_COUNT:,} times": "time_matcher",
        "`RuleClassifier.fit` and `predict`": "time_estimator",
    }
    for title, function_name in calls.items():
        yield format_row(title, harness.time_call(function_name, timed_run))


def measure_review(harness: SpeedHarness) -> Iterator[Row]:
    """Time the review app's start and its pages at the largest size, and read its memory."""
    product_count = harness.product_counts[-1]
    timed_run = harness.get_synthetic_run(product_count)
    location = timed_run.copy_workspace().location
    page_paths = {
        "Queue": "",
        "Rule": f"rules/{rulegen.Project(location).rules()['id'].iloc[0]}",
        "Overview": "overview",
        "Product": f"product?id={_read_first_product_id(timed_run)}",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start_time = time.monotonic()
    with serve_review_app(location) as server:
        row = {"Products": f"{product_count:,}", "Start": f"{time.monotonic() - start_time:.1f} s"}
        for title, path in page_paths.items():
            seconds = []
            for _ in range(2):
                start_time = time.monotonic()
                opener.open(server.url + path).read()
                seconds.append(time.monotonic() - start_time)
            row[title] = "{:.2f} s, {:.2f} s".format(*seconds)
        row["Resident GB"] = f"{psutil.Process(server.pid).memory_info().rss / 1e9:.2f}"
    yield row


def _read_first_product_id(timed_run: TimedRun) -> str:
    with Path(timed_run.run.catalogue).open("rb") as lines:
        return json.loads(next(lines))["id"]
