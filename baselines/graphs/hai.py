"""Measures HAI on a graph's tasks, with and without simulated scores, against TransE and TransR."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rulegen
from baselines.graphs.embeddings import TripleScorer, train_pykeen_scorers
from baselines.measurements import save_measurement
from baselines.page import format_number, format_table
from rulegen.config import Settings
from rulegen.graph.chains.tasks import RelationTask, read_tasks
from rulegen.graph.ranking import compute_map_metrics
from rulegen.graph.triple_files import read_triples
from rulegen.review.queue import sort_chains_by_uncertainty
from rulegen.store import Store

SCORES_PER_RELATION = 10
_MEAN_TITLES = {"link_map": "Link prediction, mean", "fact_map": "Fact prediction, mean"}


def measure_graph(directory: Path, output_directory: Path) -> None:
    """Save the mean average precision of each method, on each task of the graph in `directory`."""
    project, settings = rulegen.Project(output_directory / directory.name), Settings().catalogue
    graph = read_triples(str(directory), settings)
    tasks, start_time = read_tasks(str(directory), graph, settings), time.process_time()

    def evaluate_hai(graph_directory: Path) -> list[dict]:
        project.graph.train(graph_directory, "hai")
        # The first row is the mean over the tasks.
        return project.graph.evaluate()[["link_map", "fact_map"]][1:].to_dict("records")

    results = {"HAI": evaluate_hai(directory)}
    print(f"HAI took {time.process_time() - start_time:.0f} CPU seconds.")
    with Store.open(project.workspace) as store:
        _simulate_scores(store)
    results["HAI, simulated scores"] = evaluate_hai(directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        # TransE and TransR learn from the training triples only.
        for path in [*directory.glob("train.*"), directory / "tasks"]:
            Path(temporary_directory, path.name).symlink_to(path.resolve())
        results["HAI, training triples only"] = evaluate_hai(Path(temporary_directory))
    for name, scorer in {**train_pykeen_scorers(graph), "Random order": _score_equally}.items():
        results[name] = [_evaluate_scorer(scorer, *item) for item in tasks.items()]
    task_names = [graph.relations[relation] for relation in tasks]
    save_measurement(output_directory, directory.name, {"tasks": task_names, "results": results})


def format_results(measurements: dict[str, Any]) -> str:
    """Return a table for each graph, with a row per task and a column per method."""
    tables = []
    for measurement in measurements.values():
        frames = {name: pd.DataFrame(rows) for name, rows in measurement["results"].items()}
        rows = [
            [task, *(format_number(frame["link_map"][index]) for frame in frames.values())]
            for index, task in enumerate(measurement["tasks"])
        ]
        for key, title in _MEAN_TITLES.items():
            means = [format_number(frame[key].mean()) for frame in frames.values()]
            rows.append([f"**{cell}**" for cell in [title, *means]])
        tables.append(format_table(["MAP", *frames], rows))
    return "\n\n".join(tables)


def _simulate_scores(store: Store) -> None:
    """Score each relation's first chains in the queue, from 1 to 5 by their training confidence."""
    queue_counts: Counter[str] = Counter()
    for stored, is_settled in sort_chains_by_uncertainty(store.chains.list_current()):
        statistics = stored.statistics
        queue_counts[statistics.chain.relation] += 1
        if not is_settled and queue_counts[statistics.chain.relation] <= SCORES_PER_RELATION:
            score = 1 + round(4 * statistics.hits / max(statistics.matches, 1))
            store.reviews.set_score(stored.id, score, "simulated")


def _score_equally(triples: np.ndarray) -> np.ndarray:
    return np.zeros(len(triples))


def _evaluate_scorer(scorer: TripleScorer, relation: int, task: RelationTask) -> dict:
    """Return the MAP metrics of `scorer` on `task`. Pairs with an unknown entity rank last."""
    assert task.test_pairs is not None
    is_known, scores = task.test_pairs.min(axis=1) >= 0, np.full(len(task.test_pairs), -np.inf)
    scores[is_known] = scorer(np.insert(task.test_pairs[is_known, :2], 1, relation, axis=1))
    return compute_map_metrics(task.test_pairs, scores)
