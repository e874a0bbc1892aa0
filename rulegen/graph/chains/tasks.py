"""Labelled entity pairs for one relation, read from task files or sampled from the graph."""

import re
from typing import NamedTuple

import numpy as np
from upath import UPath

from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.graph.triple_files import get_file_stem, iter_located_lines
from rulegen.graph.triples import KnowledgeGraph
from rulegen.io.files import parse_input_path

UNKNOWN_ENTITY = -1
_LINE_PATTERN = re.compile(r"thing\$(.+),thing\$(.+): *([+-])|(.+)\t(.+)\t([+-])")
_MAX_POSITIVE_COUNT, _NEGATIVES_PER_POSITIVE = 3000, 5


class RelationTask(NamedTuple):
    """Rows of (head, tail, label). An entity that the graph lacks has a negative index."""

    train_pairs: np.ndarray
    test_pairs: np.ndarray | None = None


def read_tasks(
    location: str, graph: KnowledgeGraph, settings: CatalogueSettings
) -> dict[int, RelationTask]:
    """Return the tasks under `location`/tasks by relation. Each directory is named after one."""
    tasks_directory = parse_input_path(location) / "tasks"
    if not tasks_directory.is_dir():
        return {}
    relations = {re.sub(r"\W", "_", name): index for index, name in enumerate(graph.relations)}
    entities = {name: index for index, name in enumerate(graph.entities)}
    tasks = {}
    for directory in sorted(filter(UPath.is_dir, tasks_directory.iterdir()), key=str):
        files = {get_file_stem(path): path for path in directory.glob("*.pairs*")}
        paths = files.get("train"), files.get("sort_test") or files.get("test")
        if (relation := relations.get(re.sub(r"\W", "_", directory.name))) is None or None in paths:
            raise CatalogueError(
                f"{directory} is not a task. Name it after a relation of the graph, and give it a "
                "train.pairs and a test.pairs."
            )
        tasks[relation] = RelationTask(
            *(_read_pairs(path, entities, settings) for path in paths if path)
        )
    return tasks


def sample_task(graph: KnowledgeGraph, relation: int, rng: np.random.Generator) -> RelationTask:
    """Return a task of `relation`'s training pairs, with sampled negatives.

    A negative takes another positive's tail, so that the tail's type does not reveal the label.
    """
    graph_pairs = graph.train_triples[graph.train_triples[:, 1] == relation][:, [0, 2]]
    positives = rng.permutation(graph_pairs)[:_MAX_POSITIVE_COUNT]
    heads = np.repeat(positives[:, 0], _NEGATIVES_PER_POSITIVE)
    negatives = np.unique(
        np.column_stack([heads, rng.choice(graph_pairs[:, 1], len(heads))]), axis=0
    )
    key_weights = [len(graph.entities), 1]
    negatives = negatives[~np.isin(negatives @ key_weights, graph_pairs @ key_weights)]
    return RelationTask(
        np.vstack([np.insert(positives, 2, 1, axis=1), np.insert(negatives, 2, 0, axis=1)])
    )


def _read_pairs(path: UPath, entities: dict[str, int], settings: CatalogueSettings) -> np.ndarray:
    """Return the (head, tail, label) rows of `path`, indexed by `entities`."""
    rows = []
    unknown_heads: dict[str, int] = {}
    for location, line in iter_located_lines(path, settings):
        if not (match := _LINE_PATTERN.fullmatch(line)):
            raise CatalogueError(f"{location}: write a head, a tail and + or -, with tabs between.")
        head, tail, sign = filter(None, match.groups())
        # Unknown heads get distinct indices, because each is a separate query.
        head_index = entities.get(
            head, unknown_heads.setdefault(head, UNKNOWN_ENTITY - len(unknown_heads))
        )
        rows.append([head_index, entities.get(tail, UNKNOWN_ENTITY), sign == "+"])
    return np.array(rows, np.int64).reshape(-1, 3)
