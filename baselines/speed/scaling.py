"""Measures how the CPU time of reading and preparing grows with columns, list items and scenes.

    python -m baselines.speed.scaling [--dimension columns] [--whole-run]

Each dimension is measured at a base size and at four times that size, in a warm process. The time
is that of all threads of the process, which include the embedded engine's.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rulegen
from rulegen.catalogue.preparation import prepare_catalogue
from rulegen.config.catalogue import CatalogueSettings, SparkSettings
from rulegen.io.spark import get_spark_session

GROWTH_FACTOR = 4
MAX_TIME_RATIO = 4.5

Row = dict[str, str]


def build_wide_rows(column_count: int, rng: random.Random) -> list[Row]:
    """Return 200 products with `column_count` columns of eight values each."""
    return [
        {"scenes": f"scene {index % 4}"}
        | {f"column {column}": f"value {rng.randrange(8)}" for column in range(column_count)}
        for index in range(200)
    ]


def build_list_rows(item_count: int, rng: random.Random) -> list[Row]:
    """Return 200 products with a comma-separated list of `item_count` items each."""
    return [
        {
            "scenes": f"scene {index % 4}",
            "Features": ", ".join(
                f"item {item}" for item in rng.sample(range(4 * item_count), item_count)
            ),
        }
        for index in range(200)
    ]


def build_json_rows(entry_count: int, rng: random.Random) -> list[Row]:
    """Return 200 products with a JSON cell of `entry_count` name/value entries each."""
    rows = []
    for row in build_wide_rows(entry_count, rng):
        scene = row.pop("scenes")
        entries = [{"name": name, "value": value} for name, value in row.items()]
        rows.append({"scenes": scene, "Specifications": json.dumps(entries)})
    return rows


def build_scene_rows(scene_count: int, rng: random.Random) -> list[Row]:
    """Return 20 products for each of `scene_count` scenes, which their kind determines."""
    return [
        {
            "scenes": f"scene {index % scene_count}",
            "Kind": f"kind {index % scene_count}",
            "Colour": f"colour {rng.randrange(8)}",
            "Maker": f"maker {rng.randrange(50)}",
        }
        for index in range(20 * scene_count)
    ]


DIMENSIONS: dict[str, tuple[Callable[[int, random.Random], list[Row]], int]] = {
    "columns": (build_wide_rows, 1000),
    "list-items": (build_list_rows, 1000),
    "json-entries": (build_json_rows, 500),
    "scenes": (build_scene_rows, 2000),
}
"""The function that builds the rows of each dimension, and its base size."""


def write_catalogue(path: Path, rows: list[Row]) -> Path:
    """Write `rows` to the CSV file `path`, with an id and a title each, and return `path`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", *rows[0]])
        writer.writerows([f"p{index}", "Item", *row.values()] for index, row in enumerate(rows))
    return path


def measure_cpu_seconds(dimension: str, size: int, is_whole_run: bool) -> float:
    """Return the CPU time of preparing, or of a whole run on, a `dimension` of this `size`."""
    build_rows, _ = DIMENSIONS[dimension]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        path = write_catalogue(directory / "catalogue.csv", build_rows(size, random.Random(0)))
        start = time.process_time()
        if is_whole_run:
            rulegen.Project(directory / "workspace").run(str(path))
        else:
            spark = get_spark_session(SparkSettings())
            prepare_catalogue(spark, path, CatalogueSettings(), directory)
        return time.process_time() - start


def main() -> None:
    """Print the times and their ratio for each requested dimension. Exit with 1 above the limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimension", choices=DIMENSIONS, action="append")
    parser.add_argument("--size", type=int, help="The base size, instead of the dimension's own.")
    parser.add_argument("--repeats", type=int, default=2, help="The minimum time is reported.")
    parser.add_argument("--whole-run", action="store_true", help="Also learn and publish rules.")
    arguments = parser.parse_args()
    measure_cpu_seconds("scenes", 3, arguments.whole_run)  # Imports and compiles.
    ratios = []
    for dimension in arguments.dimension or DIMENSIONS:
        size = arguments.size or DIMENSIONS[dimension][1]
        base_seconds, grown_seconds = (
            min(
                measure_cpu_seconds(dimension, factor * size, arguments.whole_run)
                for _ in range(arguments.repeats)
            )
            for factor in (1, GROWTH_FACTOR)
        )
        ratios.append(grown_seconds / base_seconds)
        print(
            f"{dimension}: {size:,} in {base_seconds:.2f} s, {GROWTH_FACTOR * size:,} in "
            f"{grown_seconds:.2f} s, ratio {ratios[-1]:.2f}",
            flush=True,
        )
    raise SystemExit(max(ratios) > MAX_TIME_RATIO)


if __name__ == "__main__":
    main()
