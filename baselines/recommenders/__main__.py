"""The command line of the recommender benchmark."""

import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from baselines.measurements import load_measurements, save_measurement
from baselines.page import fill_sections, format_number, format_table
from baselines.recommenders.sasrec import measure_sasrec
from rulegen.config.loading import load_settings
from rulegen.recommend.histories import EventLog
from rulegen.recommend.knowledge import ProductKnowledge
from rulegen.recommend.model import has_repeats, train_recommender
from rulegen.recommend.service.training import read_training_inputs
from rulegen.recommend.training import VALID_NDCG_METRIC
from rulegen.training.checkpoints import Checkpoint
from rulegen.workspace import Workspace

VARIANTS = {
    "rulegen": [],
    "no-drift-cut": ["recommend.drift=false"],
    "no-attention": ["recommend.attention=false"],
    "no-sequence-reward": ["recommend.sequence_weight=0"],
    "no-knowledge-reward": ["recommend.knowledge_weight=0"],
    "no-policy-gradient": ["recommend.policy_weight=0"],
    "no-pairs": ["recommend.pairs=false"],
    "paper": ["preset=paper"],
}


def main(
    directory: Annotated[
        Path, typer.Argument(help="Contains one event log, and optionally catalogue.jsonl.gz.")
    ],
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", help=f"sasrec, {', '.join(VARIANTS)}. Can repeat."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="The CPU time limit of SASRec.")] = 1800,
    python: Annotated[str, typer.Option(help="For RecTools: 3.13 or older.")] = "python3.13",
    threads: int = 1,
    output_directory: Annotated[
        Path, typer.Option("--output", help="The directory for results.")
    ] = Path("build/recommenders"),
    page_path: Annotated[
        Path | None, typer.Option("--page", help="A page whose marked section gets the table.")
    ] = None,
) -> None:
    """Measure these methods, and print the table of all saved results."""
    torch.set_num_threads(threads)
    result_directory = output_directory / directory.name
    if methods:
        log, knowledge = _read_inputs(directory)
        for method in methods:
            if method == "sasrec":
                result = measure_sasrec(log.histories, knowledge, has_repeats(log), seconds, python)
                save_measurement(result_directory, "SASRec", result)
            else:
                save_measurement(result_directory, method, _measure_variant(log, knowledge, method))
    table = _format_results(load_measurements(result_directory))
    print(table)
    if page_path:
        fill_sections(page_path, {directory.name: table})


def _read_inputs(directory: Path) -> tuple[EventLog, ProductKnowledge]:
    events_path, catalogue_path = (
        next(map(str, directory.glob(pattern)), None) for pattern in ("*.csv*", "catalogue.*")
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Workspace(temporary_directory)
        return read_training_inputs(workspace, events_path, catalogue_path, load_settings())


def _measure_variant(log: EventLog, knowledge: ProductKnowledge, variant: str) -> dict[str, Any]:
    """Return the `test` metrics, CPU `seconds` and validation NDCG `curve` of `variant`."""
    settings, start_time = load_settings(assignments=VARIANTS[variant]), time.process_time()
    model = train_recommender(log, knowledge, settings.recommend, 0, "cpu", Checkpoint())
    seconds = time.process_time() - start_time
    # All time outside the training rounds is added to the first round.
    overhead = seconds - model.training_log[-1]["cpu_seconds"]
    curve = [(overhead + row["cpu_seconds"], row[VALID_NDCG_METRIC]) for row in model.training_log]
    return {"test": model.evaluate_split("test"), "seconds": seconds, "curve": curve}


def _format_results(results: dict[str, Any]) -> str:
    """Return a table of `results`. With SASRec's, it shows the time to reach its best NDCG."""
    sasrec_curve = results.get("SASRec", {}).get("curve", [])
    target_ndcg = max((ndcg for _, ndcg in sasrec_curve), default=None)
    header = ["Method", "HR@10", "NDCG@10", "Recall@10", "CPU minutes"]
    if target_ndcg:
        header.append("CPU minutes to SASRec's best")
    rows = []
    for name in dict.fromkeys(["rulegen", "SASRec", *VARIANTS]):
        if result := results.get(name):
            total_minutes = format_number(result["seconds"] / 60, 1)
            row = [name, *_format_metrics(result["test"][0]), total_minutes]
            if target_ndcg:
                minutes = (seconds / 60 for seconds, ndcg in result["curve"] if ndcg >= target_ndcg)
                row.append(format_number(next(minutes, None), 1))
            rows.append(row)
    for baseline in results.get("rulegen", {}).get("test", [])[1:]:
        row = [baseline["method"], *_format_metrics(baseline)]
        rows.append(row + ["-"] * (len(header) - len(row)))
    return format_table(header, rows)


def _format_metrics(metrics: dict[str, float]) -> list[str]:
    return [format_number(metrics[key], 4) for key in ("hr_at_10", "ndcg_at_10", "recall_at_10")]


if __name__ == "__main__":
    typer.run(main)
