"""RecTools' SASRec, on the same events and product features, scored by rulegen's metrics.

`sasrec_worker` trains it in a separate environment. After each round, the worker writes its
recommendations, prints one JSON line, and continues when it reads a line.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from baselines.environments import ensure_virtual_environment
from rulegen.console import print_status
from rulegen.recommend.histories import EvaluationSplit, PredictionPoints, PurchaseHistories
from rulegen.recommend.knowledge import ProductKnowledge
from rulegen.recommend.scoring import METRIC_CUTOFF, compute_top_k_metrics
from rulegen.training.segments import get_segment_ids

WORKER_PATH = Path(__file__).with_name("sasrec_worker.py")
OPTIONS = {"n_factors": 64, "n_heads": 2, "dropout_rate": 0.4, "session_max_len": 25, "lr": 0.002}
EARLY_STOPPING_ROUNDS = 3
_SPLITS: tuple[EvaluationSplit, ...] = ("valid", "test")


def measure_sasrec(
    histories: PurchaseHistories,
    knowledge: ProductKnowledge,
    allow_repeats: bool,
    timeout: float,
    base_python: str,
) -> dict[str, Any]:
    """Train SASRec until early stopping, or for `timeout` CPU seconds.

    Return the `test` metrics of the best round, the CPU `seconds` and the validation NDCG `curve`.
    """
    # RecTools pins an old Lightning release, which was measured with this version of torch.
    requirements = "rectools[torch]==0.19.0", "torch<2.14"
    python = ensure_virtual_environment("rectools", *requirements, base_python=base_python)
    request = {
        "options": OPTIONS,
        "timeout": timeout,
        "filter_viewed": not allow_repeats,
        "threads": torch.get_num_threads(),
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        _write_inputs(histories, knowledge, directory)
        (directory / "request.json").write_text(json.dumps(request))
        rounds = _run_worker(python, directory, histories, allow_repeats)
    best_round = max(rounds, key=_get_validation_ndcg)
    curve = [(record["seconds"], _get_validation_ndcg(record)) for record in rounds]
    return {"test": [best_round["test"]], "seconds": rounds[-1]["seconds"], "curve": curve}


def _run_worker(
    python: Path, directory: Path, histories: PurchaseHistories, allow_repeats: bool
) -> list[dict[str, Any]]:
    """Return the worker's record of each round, with the metrics of each split."""
    rounds = []
    command = [str(python), "-I", "-W", "ignore", str(WORKER_PATH), str(directory)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=directory
    ) as worker:
        assert worker.stdin and worker.stdout
        for line in worker.stdout:
            record = json.loads(line)
            for split in _SPLITS:
                record[split] = _evaluate_split(directory, split, histories, allow_repeats)
            rounds.append(record)
            print_status("SASRec after {epochs} epochs, {seconds:.0f} s: {valid}".format(**record))
            best_index = np.argmax(list(map(_get_validation_ndcg, rounds)))
            if len(rounds) - best_index > EARLY_STOPPING_ROUNDS:
                break
            worker.stdin.write(b"continue\n")
            worker.stdin.flush()
    if worker.returncode:
        raise ChildProcessError("SASRec crashed. See its output above.")
    return rounds


def _get_validation_ndcg(record: dict[str, Any]) -> float:
    return record["valid"]["ndcg_at_10"]


def _write_inputs(
    histories: PurchaseHistories, knowledge: ProductKnowledge, directory: Path
) -> None:
    """Write `events.csv` and `features.csv` to `directory`, with RecTools' column names."""
    split_by_basket = np.full(len(histories.basket_offsets) - 1, "train")
    for split in _SPLITS:
        split_by_basket[histories.get_held_out_points(split).next_basket] = split
    basket_by_event = get_segment_ids(histories.basket_offsets)
    events = {
        "user_id": get_segment_ids(histories.user_offsets)[basket_by_event],
        "item_id": histories.event_products,
        "split": split_by_basket[basket_by_event],
    }
    pd.DataFrame(events).to_csv(directory / "events.csv", index=False)
    products, pairs = knowledge.feature_matrix.nonzero()
    features = pd.DataFrame({"id": products, "feature": "pair", "value": pairs})
    features.to_csv(directory / "features.csv", index=False)


def _evaluate_split(
    directory: Path, split: EvaluationSplit, histories: PurchaseHistories, allow_repeats: bool
) -> dict[str, float]:
    """Return the top-k metrics of the recommendations for `split` in `directory`."""
    recommendations = pd.read_csv(directory / f"{split}.csv")

    def score_products(points: PredictionPoints) -> torch.Tensor:
        users = histories.user_offsets.searchsorted(points.first_basket)
        rows = recommendations[recommendations["user_id"].isin(users)]
        scores = np.zeros((len(users), histories.product_count))
        user_indices = users.searchsorted(rows["user_id"])
        scores[user_indices, rows["item_id"]] = METRIC_CUTOFF + 1 - rows["rank"]
        return torch.from_numpy(scores)

    points = histories.get_held_out_points(split)
    return compute_top_k_metrics(score_products, histories, points, allow_repeats)
