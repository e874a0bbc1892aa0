"""Measures DRL-MHR, trained and evaluated as by `rulegen graph`."""

import resource
import time
from pathlib import Path
from typing import Any

import rulegen
from baselines.measurements import save_measurement
from baselines.page import format_number, format_table

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-shaping": {"graph.reward_shaping": False},
    "no-hints": {"graph.hints": False},
    "paper": {"preset": "paper"},
}
_METRIC_TITLES = {
    "mrr": "MRR",
    "hits_at_1": "Hits@1",
    "hits_at_3": "Hits@3",
    "hits_at_10": "Hits@10",
}


def measure_graph(directory: Path, output_directory: Path, variant: str) -> None:
    """Train `variant` on the graph in `directory`, and save its test metrics and its cost."""
    name = f"{directory.name} {variant}"
    graph, start_time = rulegen.Project(output_directory / name).graph, time.process_time()
    graph.train(directory, restart=True, settings=VARIANTS[variant])
    seconds = time.process_time() - start_time
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    split = "test_2818" if any(directory.glob("test_2818.*")) else "test"
    rows = graph.evaluate(split).to_dict("records")
    save_measurement(
        output_directory, name, {"seconds": seconds, "gigabytes": gigabytes, "rows": rows}
    )


def format_results(measurements: dict[str, Any]) -> str:
    """Return a table of the agent in each variant, and of the default variant's baselines."""
    rows = []
    for name, measurement in measurements.items():
        graph, variant = name.rsplit(" ", 1)
        agent, *baselines = measurement["rows"]
        minutes = format_number(measurement["seconds"] / 60, 1)
        gigabytes = format_number(measurement["gigabytes"], 1)
        title = "**agent**" if variant == "default" else f"agent, `{variant}`"
        rows.append([graph, title, *_format_metrics(agent), minutes, gigabytes])
        if variant == "default":
            rows += [[graph, row["ranked_by"], *_format_metrics(row), "", ""] for row in baselines]
    header = ["Graph", "Ranked by", *_METRIC_TITLES.values(), "CPU minutes", "Peak GB"]
    return format_table(header, rows)


def _format_metrics(metrics: dict[str, float]) -> list[str]:
    return [format_number(metrics[key]) for key in _METRIC_TITLES]
