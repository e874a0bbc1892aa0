"""Beam search: the answers that DRL-MHR's policy reaches, with their paths."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from rulegen.graph import environment
from rulegen.graph.adjacency import EdgeIndex
from rulegen.graph.environment import NO_ANSWER, ActionSpace, PathBatch
from rulegen.graph.multihop.policy import KeyValueCache, MultiHopPolicy
from rulegen.training.segments import get_segment_ids

GraphPath = list[tuple[int, int]]
"""The relation and the entity of each hop."""


@dataclass(frozen=True)
class _TerminalPaths:
    """The paths that end at one hop. `cell_index` is a flat index of (query, final entity)."""

    paths: PathBatch
    action_space: ActionSpace
    action_index: np.ndarray
    cell_index: np.ndarray
    probability: np.ndarray


class BeamSearchResult:
    """Every complete path of a search. `shape` is (query_count, entity_count)."""

    def __init__(
        self, terminal_paths: list[_TerminalPaths], shape: tuple[int, int], edges: EdgeIndex
    ) -> None:
        self._terminal_paths, self._shape, self._self_loop_relation = (
            terminal_paths,
            shape,
            edges.self_loop_relation,
        )

    def compute_probabilities(self, sum_paths: bool) -> np.ndarray:
        """Return the (query_count, entity_count) probabilities of ending at each entity.

        An entity's paths are summed if `sum_paths` is set. Otherwise its best path counts.
        """
        probabilities = np.zeros(self._shape)
        reducer = np.add if sum_paths else np.maximum
        for terminal in self._terminal_paths:
            reducer.at(probabilities.reshape(-1), terminal.cell_index, terminal.probability)
        return probabilities

    def get_best_paths(self, queries: np.ndarray, entities: np.ndarray) -> list[GraphPath]:
        """Return the most probable path of each reached (`queries[i]`, `entities[i]`)."""
        cells = (queries * self._shape[1] + entities).tolist()
        requested_mask = np.zeros(np.prod(self._shape), bool)
        requested_mask[cells] = True
        best: dict[int, tuple[float, GraphPath]] = {}
        for terminal in self._terminal_paths:
            indices = np.flatnonzero(requested_mask[terminal.cell_index])
            indices = indices[np.argsort(-terminal.probability[indices], kind="stable")]
            indices = indices[np.unique(terminal.cell_index[indices], return_index=True)[1]]
            paths, _ = terminal.action_space.extend_paths(
                terminal.paths, terminal.action_index[indices]
            )
            hops = np.stack([paths.relations, paths.entities[:, 1:]], -1).tolist()
            for cell, probability, path in zip(
                terminal.cell_index[indices], terminal.probability[indices], hops, strict=True
            ):
                if probability > best.get(cell, (-1,))[0]:
                    best[cell] = (
                        probability,
                        [
                            (relation, entity)
                            for relation, entity in path
                            if relation != self._self_loop_relation
                        ],
                    )
        return [best[cell][1] for cell in cells]


@torch.no_grad()
def run_beam_search(
    policy: MultiHopPolicy,
    edges: EdgeIndex,
    query_rows: np.ndarray,
    beam_width: int,
    entity_weight: float,
) -> BeamSearchResult:
    """Search from the (head, relation) `query_rows`, keeping `beam_width` paths per query."""
    queries = environment.build_queries(np.insert(query_rows, 2, NO_ANSWER, axis=1))
    shape = len(query_rows), len(policy.entities)
    context = policy.build_context(queries, np.full(len(query_rows), entity_weight))
    paths, path_probability, terminal_paths = (
        environment.create_initial_paths(queries),
        np.ones(len(query_rows)),
        [],
    )
    cache: KeyValueCache = []
    for remaining_hops in reversed(range(len(policy.hops))):
        action_space = environment.build_action_space(
            edges, queries, paths, is_last_hop=not remaining_hops
        )
        log_probability, cache = policy(context, paths, action_space, cache)
        path_index = get_segment_ids(action_space.offsets)
        probability = path_probability[path_index] * log_probability.double().exp().cpu().numpy()
        query_index = paths.query_index[path_index]
        continue_mask = (action_space.relation != edges.self_loop_relation) & (remaining_hops > 0)
        terminal_actions = np.flatnonzero(~continue_mask)
        cells = query_index[terminal_actions] * shape[1] + action_space.target[terminal_actions]
        terminal_paths.append(
            _TerminalPaths(
                paths, action_space, terminal_actions, cells, probability[terminal_actions]
            )
        )
        if not continue_mask.any():
            break
        actions = np.flatnonzero(continue_mask)
        actions = actions[
            _select_most_probable(query_index[actions], probability[actions], beam_width)
        ]
        (paths, parents), path_probability = (
            action_space.extend_paths(paths, actions),
            probability[actions],
        )
        cache = [layer[policy.to_tensor(parents)] for layer in cache]
    return BeamSearchResult(terminal_paths, shape, edges)


def _select_most_probable(
    query_index: np.ndarray, probability: np.ndarray, max_count: int
) -> np.ndarray:
    """Return the indices of each query's `max_count` highest values of `probability`."""
    bounds = np.flatnonzero(np.diff(query_index, prepend=-1, append=-1))
    return np.concatenate(
        [
            start
            + np.argpartition(-probability[start:end], min(max_count, end - start) - 1)[:max_count]
            for start, end in pairwise(bounds.tolist())
        ]
    )
