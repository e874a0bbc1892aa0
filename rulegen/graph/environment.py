"""The batched path-walking environment that both graph agents use."""

from typing import NamedTuple

import numpy as np

from rulegen.graph.adjacency import EdgeIndex
from rulegen.jit import kernel

NO_ANSWER = -1
GUIDED, SAMPLED, GREEDY, RANDOM = range(4)
"""Action selection modes. GUIDED samples only among the actions that a mask allows."""


class QueryBatch(NamedTuple):
    """(head, relation) queries. Every field has shape (query_count,)."""

    head: np.ndarray
    relation: np.ndarray
    answer: np.ndarray
    """The true tail in training, where the queried edge is hidden; otherwise NO_ANSWER."""
    hide_direct_edges_mask: np.ndarray
    """Whether every other edge between the head and the answer is hidden too."""


def build_queries(
    triples: np.ndarray, hide_direct_edges_mask: np.ndarray | None = None
) -> QueryBatch:
    """Return the queries for the (head, relation, answer) rows of `triples`."""
    head, relation, answer = (np.ascontiguousarray(column, np.int64) for column in triples.T)
    if hide_direct_edges_mask is None:
        hide_direct_edges_mask = np.zeros(len(head), bool)
    return QueryBatch(head, relation, answer, hide_direct_edges_mask)


class PathBatch(NamedTuple):
    """Partial paths of equal length, one per row. The paths of one query are adjacent."""

    query_index: np.ndarray
    entities: np.ndarray
    """Shape (path_count, hop_count + 1), starting with the head."""
    relations: np.ndarray
    """Shape (path_count, hop_count)."""

    def select_rows(self, rows: np.ndarray) -> PathBatch:
        return PathBatch(*(column[rows] for column in self))


def create_initial_paths(queries: QueryBatch) -> PathBatch:
    """Return one zero-hop path at the head of each of `queries`."""
    query_count = len(queries.head)
    return PathBatch(
        np.arange(query_count), queries.head[:, None].copy(), np.zeros((query_count, 0), np.int64)
    )


class ActionSpace(NamedTuple):
    """The edges that each path may take, concatenated. `offsets` delimits the paths."""

    offsets: np.ndarray
    relation: np.ndarray
    target: np.ndarray
    fan_out: np.ndarray
    """The number of this path's actions that have the same relation."""
    shortcut_relation: np.ndarray
    """The relation that joins the head to the target, or the self-loop's if none does."""

    def extend_paths(self, paths: PathBatch, actions: np.ndarray) -> tuple[PathBatch, np.ndarray]:
        """Return the paths extended by the indices `actions`, and their parent rows in `paths`."""
        parents = np.searchsorted(self.offsets, actions, side="right") - 1
        query_index, entities, relations = paths.select_rows(parents)
        entities = np.column_stack([entities, self.target[actions]])
        relations = np.column_stack([relations, self.relation[actions]])
        return PathBatch(query_index, entities, relations), parents


def build_action_space(
    edges: EdgeIndex, queries: QueryBatch, paths: PathBatch, is_last_hop: bool
) -> ActionSpace:
    """Return the valid actions of each of `paths`.

    No path revisits an entity, which also hides the inverse of the queried edge. No path ends at an
    answer that the graph already has; `is_last_hop` says that every action ends its path.
    """
    return ActionSpace(*_enumerate_actions(edges, queries, paths, is_last_hop))


@kernel
def _enumerate_actions(
    edges: EdgeIndex, queries: QueryBatch, paths: PathBatch, is_last_hop: bool
) -> tuple:
    """Return the fields of the `ActionSpace` of `paths`."""
    full, pruned, self_loop = edges.full, edges.pruned, edges.self_loop_relation
    current_entities = paths.entities[:, -1]
    capacity = (pruned.offsets[current_entities + 1] - pruned.offsets[current_entities] + 1).sum()
    offsets = np.zeros(len(current_entities) + 1, np.int64)
    relations, targets = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    fan_outs, shortcuts = np.ones(capacity, np.float32), np.empty(capacity, np.int64)
    relation_from_head = np.full(len(full.offsets) - 1, self_loop, np.int32)
    size, marked_query = 0, -1
    for row, query in enumerate(paths.query_index):
        head, query_relation = queries.head[query], queries.relation[query]
        answer, hide_direct_edges = queries.answer[query], queries.hide_direct_edges_mask[query]
        if query != marked_query:
            if marked_query >= 0:
                previous_head = queries.head[marked_query]
                relation_from_head[
                    full.target[full.offsets[previous_head] : full.offsets[previous_head + 1]]
                ] = self_loop
            marked_query = query
            for edge in range(full.offsets[head], full.offsets[head + 1]):
                relation, target = full.relation[edge], full.target[edge]
                # An edge from an entity to itself would leak the answer through its inverse.
                is_hidden = target == answer and (
                    hide_direct_edges or relation == query_relation or target == head
                )
                if not is_hidden and relation_from_head[target] != query_relation:
                    relation_from_head[target] = relation
        entity = current_entities[row]
        if relation_from_head[entity] != query_relation:
            relations[size], targets[size], shortcuts[size] = (
                self_loop,
                entity,
                relation_from_head[entity],
            )
            size += 1
        group_start = size
        for edge in range(pruned.offsets[entity], pruned.offsets[entity + 1]):
            relation, target = pruned.relation[edge], pruned.target[edge]
            is_masked = (
                entity == head
                and target == answer
                and (hide_direct_edges or relation == query_relation)
            )
            is_masked |= is_last_hop and relation_from_head[target] == query_relation
            for step in range(paths.entities.shape[1]):
                is_masked |= paths.entities[row, step] == target
            if is_masked:
                continue
            if group_start < size and relations[group_start] != relation:
                fan_outs[group_start:size], group_start = size - group_start, size
            relations[size], targets[size], shortcuts[size] = (
                relation,
                target,
                relation_from_head[target],
            )
            size += 1
        fan_outs[group_start:size] = size - group_start
        offsets[row + 1] = size
    return offsets, relations[:size], targets[:size], fan_outs[:size], shortcuts[:size]


@kernel
def compute_reachability_mask(
    edges: EdgeIndex,
    queries: QueryBatch,
    paths: PathBatch,
    action_space: ActionSpace,
    remaining_hops: int,
) -> np.ndarray:
    """Return, for each action, whether the answer is within `remaining_hops` of its target.

    It runs one breadth-first search backwards from each query's answer.
    """
    incoming = edges.pruned_incoming
    visited_by_query = np.full(len(incoming.offsets) - 1, -1, np.int32)
    queue = np.empty(len(visited_by_query), np.int32)
    reachable_mask, marked_query = np.zeros(len(action_space.target), np.bool_), -1
    for row, query in enumerate(paths.query_index):
        head, answer = queries.head[query], queries.answer[query]
        if query != marked_query:
            marked_query, visited_by_query[answer], queue[0] = query, query, answer
            layer_start, size = 0, 1
            for _ in range(remaining_hops if answer != head else 0):
                layer, layer_start = queue[layer_start:size], size
                for entity in layer:
                    for source in incoming.target[
                        incoming.offsets[entity] : incoming.offsets[entity + 1]
                    ]:
                        if visited_by_query[source] != query and source != head:
                            visited_by_query[source], queue[size] = query, source
                            size += 1
        is_at_answer = paths.entities[row, -1] == answer
        for action in range(action_space.offsets[row], action_space.offsets[row + 1]):
            if action_space.relation[action] == edges.self_loop_relation:
                reachable_mask[action] = is_at_answer
            else:
                reachable_mask[action] = (
                    not is_at_answer and visited_by_query[action_space.target[action]] == query
                )
    return reachable_mask


@kernel
def select_actions(
    offsets: np.ndarray,
    probabilities: np.ndarray,
    allowed_mask: np.ndarray,
    rows: np.ndarray,
    modes: np.ndarray,
    uniform_draws: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each rollout's action index (-1 if none), and the probability mass it sampled from.

    `offsets` delimits each path's entries in `probabilities` and `allowed_mask`. For each rollout,
    `rows` has its path, `modes` its selection mode, and `uniform_draws` a number in [0, 1).
    """
    actions, mass = np.full(len(rows), -1, np.int64), np.zeros(len(rows))
    for rollout, row in enumerate(rows):
        start, end, mode = offsets[row], offsets[row + 1], modes[rollout]
        if start == end:
            continue
        if mode == GREEDY:
            actions[rollout] = start + probabilities[start:end].argmax()
        elif mode == RANDOM:
            actions[rollout] = start + int(uniform_draws[rollout] * (end - start))
        else:
            for action in range(start, end):
                if mode == SAMPLED or allowed_mask[action]:
                    mass[rollout] += probabilities[action]
            remaining_mass = uniform_draws[rollout] * mass[rollout]
            for action in range(start, end):
                if remaining_mass >= 0 and (mode == SAMPLED or allowed_mask[action]):
                    actions[rollout] = action
                    remaining_mass -= probabilities[action]
    return actions, mass
