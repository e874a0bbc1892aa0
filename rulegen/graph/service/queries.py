"""Evaluates a trained graph model, and answers queries with it."""

import logging
from statistics import fmean
from typing import Any

import numpy as np

from rulegen.console import show_progress
from rulegen.errors import RulegenError
from rulegen.graph.chains.model import ChainModel
from rulegen.graph.model_directory import CATALOGUE_GRAPH_NAME, GraphMethod, ModelDirectory
from rulegen.graph.multihop.reasoner import MultiHopReasoner
from rulegen.graph.ranking import FilteredRanker, TailScorer, compute_ranking_metrics
from rulegen.graph.triples import TEST, VALID, KnowledgeGraph
from rulegen.workspace import Workspace

logger = logging.getLogger(__name__)

ANSWER_COLUMNS = ["rank", "answer", "score", "path"]
_CATALOGUE_HINT = " Of unlabelled products, it holds only those that no approved rule reaches."
GraphResultRows = list[dict[str, Any]]


def evaluate_graph(
    workspace: Workspace, name: str | None, method: GraphMethod | None, split: str | None
) -> GraphResultRows:
    """Return the model's metrics on `split`, followed by a row per ablation or relation."""
    directory, method = ModelDirectory.find_trained(workspace, name, method)
    model_data = directory.load_model(method)
    graph = KnowledgeGraph.from_dict(model_data["graph"])
    split = split or (TEST if TEST in graph.splits else VALID)
    triples, ranker = graph.get_split(split), FilteredRanker(graph)
    if split == VALID:
        logger.info("These are the validation triples, which also chose the model.")
    if method == "hai":
        return _evaluate_chains(graph, model_data["relations"], ranker, triples, split)
    reasoner = MultiHopReasoner.from_dict(model_data)
    triples = reasoner.filter_trained_relations(triples)
    return [
        _build_metrics_row(title, split, _rank_tails(ranker, triples, scorer))
        for title, scorer in reasoner.get_scorers().items()
    ]


def _evaluate_chains(
    graph: KnowledgeGraph,
    data_by_relation: dict[int, dict[str, Any]],
    ranker: FilteredRanker,
    triples: np.ndarray,
    split: str,
) -> GraphResultRows:
    """Return HAI's overall metrics on `triples`, followed by a row for each relation."""
    empty_map_metrics = dict.fromkeys(["link_map", "fact_map"])
    rows: GraphResultRows = []
    all_ranks = []
    for relation, data in data_by_relation.items():
        model = ChainModel.from_dict(graph, relation, data)
        ranks = _rank_tails(ranker, triples[triples[:, 1] == relation], model.score_tails)
        all_ranks.append(ranks)
        row = _build_metrics_row(f"chains for {graph.relations[relation]}", split, ranks)
        rows.append(row | empty_map_metrics | model.evaluate_test_pairs())
    task_rows = [row for row in rows if row["link_map"] is not None]
    means = {
        key: fmean(row[key] for row in task_rows) if task_rows else None
        for key in empty_map_metrics
    }
    return [_build_metrics_row("chains", split, np.concatenate(all_ranks)) | means, *rows]


def _rank_tails(ranker: FilteredRanker, triples: np.ndarray, scorer: TailScorer) -> np.ndarray:
    with show_progress("Ranking answers"):
        return ranker.compute_ranks(triples, scorer)


def _build_metrics_row(title: str, split: str, ranks: np.ndarray) -> dict[str, Any]:
    """Return the output row for `ranks`. Its metrics are None if `ranks` is empty."""
    row = {"ranked_by": title, "split": split, "triples": len(ranks)}
    if not len(ranks):
        return row | dict.fromkeys(compute_ranking_metrics(np.ones(1)))
    return row | compute_ranking_metrics(ranks)


def query_graph(
    workspace: Workspace,
    head: str,
    relation: str,
    top: int,
    name: str | None,
    method: GraphMethod | None,
) -> GraphResultRows:
    """Return the `top` predicted tails of (`head`, `relation`), each with a path.

    Tails that the graph already has come first, with no rank and no score.
    """
    directory, method = ModelDirectory.find_trained(workspace, name, method)
    model_data = directory.load_model(method)
    graph = KnowledgeGraph.from_dict(model_data["graph"])
    is_catalogue = directory.name == CATALOGUE_GRAPH_NAME
    head_index = graph.find_entity(head, _CATALOGUE_HINT if is_catalogue else "")
    relation_index = graph.find_relation(relation)
    if model_data["relations"] and relation_index not in model_data["relations"]:
        trained_names = ", ".join(graph.relations[index] for index in model_data["relations"])
        raise RulegenError(
            f"The model {directory.name} ({method}) has learned only {trained_names}. "
            f"Train it with --relation '{graph.relations[relation_index]}'."
        )
    heads, _, tails = graph.train_triples[graph.train_triples[:, 1] == relation_index].T
    known_tails = tails[heads == head_index]
    # In a catalogue, only an entity that is a tail of this relation can be an answer.
    excluded_mask = np.full(len(graph.entities), is_catalogue)
    excluded_mask[tails] = False
    excluded_mask[head_index] |= not (heads == tails).any()
    excluded_mask[known_tails] = True

    if method == "hai":
        model = ChainModel.from_dict(graph, relation_index, model_data["relations"][relation_index])
        answers = _query_chains(model, head_index, excluded_mask, top)
    else:
        reasoner = MultiHopReasoner.from_dict(model_data)
        answers = _query_reasoner(reasoner, head_index, relation_index, excluded_mask, top)
    if len(known_tails) > top:
        logger.info(
            f"The graph has {len(known_tails) - top:,} more answers already. "
            "Raise --top to see them."
        )
    known_rows = [
        (None, graph.entities[tail], None, "already in the graph") for tail in known_tails[:top]
    ]
    predicted_rows = [
        (rank, graph.entities[tail], score, f"{graph.entities[head_index]} {path}")
        for rank, (tail, score, path) in enumerate(answers, 1)
    ]
    return [dict(zip(ANSWER_COLUMNS, row, strict=True)) for row in [*known_rows, *predicted_rows]]


def _query_reasoner(
    reasoner: MultiHopReasoner, head: int, relation: int, excluded_mask: np.ndarray, max_count: int
) -> list[tuple[int, float, str]]:
    """Return (tail, probability, path text) for the best tails outside `excluded_mask`."""
    graph, result = reasoner.graph, reasoner.search_answers(np.array([[head, relation]]))
    scores = result.compute_probabilities(reasoner.settings.sum_paths)[0]
    tails = _select_top_tails(scores, (scores > 0) & ~excluded_mask, max_count)
    answers = []
    for tail, path in zip(tails, result.get_best_paths(np.zeros_like(tails), tails), strict=True):
        text = " ".join(
            f"{graph.format_relation(hop_relation)} {graph.format_entity(entity)}"
            for hop_relation, entity in path
        )
        answers.append((int(tail), float(scores[tail]), text or "(itself)"))
    return answers


def _query_chains(
    model: ChainModel, head: int, excluded_mask: np.ndarray, max_count: int
) -> list[tuple[int, float, str]]:
    """Return (tail, score, chain text) for the best tails outside `excluded_mask`."""
    scores = model.score_tails(np.array([[head, model.relation]]))[0]
    tails = _select_top_tails(scores, (scores > -np.inf) & ~excluded_mask, max_count)
    answers = []
    for tail, chain in zip(tails.tolist(), model.get_best_chains(head, tails), strict=True):
        text = " · ".join(map(model.graph.format_relation, chain))
        answers.append((tail, float(scores[tail]), f"{text} {model.graph.format_entity(tail)}"))
    return answers


def _select_top_tails(scores: np.ndarray, eligible_mask: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` entities of `eligible_mask`, by descending `scores`."""
    tails = np.flatnonzero(eligible_mask)
    return tails[np.argsort(-scores[tails], kind="stable")[:max_count]]
