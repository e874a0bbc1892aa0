"""The environment, beam search and ranking, against brute-force enumeration on random graphs."""

import numpy as np
import pytest
import torch

from rulegen.config.graph import GraphSettings
from rulegen.graph import environment
from rulegen.graph.adjacency import build_edge_index
from rulegen.graph.chains.model import follow_chain
from rulegen.graph.embeddings import ConvE
from rulegen.graph.multihop import policy
from rulegen.graph.multihop.gcn import GCN_DIMENSIONS
from rulegen.graph.multihop.reasoner import MultiHopReasoner
from rulegen.graph.multihop.rollouts import compute_rewards, sample_rollouts
from rulegen.graph.ranking import FilteredRanker, compute_average_precision
from rulegen.graph.triples import KnowledgeGraph

ENTITY_COUNT, RELATION_COUNT = 14, 3
parametrize_seeds = pytest.mark.parametrize("seed", range(3))


def make_random_graph(seed):
    sample = np.random.default_rng(seed).integers(
        [ENTITY_COUNT, RELATION_COUNT, ENTITY_COUNT], size=(36, 3)
    )
    triples = np.random.default_rng(seed).permutation(np.unique(sample, axis=0))
    names = (
        [f"e{index}" for index in range(ENTITY_COUNT)],
        [f"r{index}" for index in range(RELATION_COUNT)],
    )
    return KnowledgeGraph(*names, {"train": triples[6:], "valid": triples[:6]})


def make_untrained_reasoner(graph, **overrides):
    torch.manual_seed(0)
    settings = GraphSettings(**{"dimensions": 16, "hidden_size": 8, "beam": 2048} | overrides)
    gcn = torch.randn(ENTITY_COUNT, GCN_DIMENSIONS), torch.randn(2 * RELATION_COUNT, GCN_DIMENSIONS)
    return MultiHopReasoner(graph, settings, ConvE(graph, 16, 0), gcn, [])


def enumerate_path_ends(edges, path, max_hops):
    """Return the end of every simple path that extends `path` by at most `max_hops`."""
    neighbours = [
        target
        for source, _, target in edges
        if max_hops and source == path[-1] and target not in path
    ]
    return {path[-1]}.union(
        *(enumerate_path_ends(edges, [*path, target], max_hops - 1) for target in neighbours)
    )


@parametrize_seeds
def test_beam_search_matches_path_enumeration_and_returns_valid_paths(seed):
    graph = make_random_graph(seed)
    edges = set(map(tuple, graph.add_inverse_triples(graph.train_triples).tolist()))
    queries = graph.splits["valid"][:, :2]
    result = make_untrained_reasoner(graph).search_answers(queries)
    probabilities = result.compute_probabilities(sum_paths=True)
    assert (probabilities.sum(axis=1) < 1.0001).all()
    for row, (head, relation) in enumerate(queries.tolist()):
        known_tails = {
            target
            for source, edge_relation, target in edges
            if (source, edge_relation) == (head, relation)
        }
        reached = np.flatnonzero(probabilities[row])
        assert set(reached) == enumerate_path_ends(edges, [head], 3) - known_tails
        for tail, path in zip(
            reached, result.get_best_paths(0 * reached + row, reached), strict=True
        ):
            entities = [head, *(target for _, target in path)]
            assert entities[-1] == tail
            assert {(source, *hop) for source, hop in zip(entities, path, strict=False)} <= edges


@parametrize_seeds
def test_rollouts_hide_the_queried_edge_and_importance_weights_estimate_success(seed):
    graph = make_random_graph(seed)
    reasoner = make_untrained_reasoner(
        graph, steered_rollouts=64, free_rollouts=64, epsilon=0, blind_share=0
    )
    queries = environment.build_queries(np.repeat(graph.train_triples, 8, axis=0))
    rollouts = sample_rollouts(
        reasoner.policy, reasoner.edges, queries, reasoner.settings, np.random.default_rng(0)
    )
    rewards = compute_rewards(reasoner.policy, queries, rollouts, reward_shaping=False).reshape(
        len(graph.train_triples), 8, -1
    )
    guided_estimates = rollouts.importance_weight.reshape(rewards.shape)[..., :64].mean(axis=(1, 2))
    assert rewards[..., 64:].mean(axis=(1, 2)) == pytest.approx(guided_estimates, abs=0.08)
    for row, (head, _, tail) in enumerate(graph.train_triples.tolist()):
        other_edges = graph.add_inverse_triples(
            np.delete(graph.train_triples, row, axis=0)
        ).tolist()
        assert (guided_estimates[row] > 0) == (tail in enumerate_path_ends(other_edges, [head], 3))


def test_miss_earns_cosine_reward_only_with_shaping():
    graph = make_random_graph(0)
    reasoner, queries = (
        make_untrained_reasoner(graph, steered_rollouts=0),
        environment.build_queries(graph.train_triples),
    )
    rollouts = sample_rollouts(
        reasoner.policy, reasoner.edges, queries, reasoner.settings, np.random.default_rng(0)
    )
    unshaped, shaped = (
        compute_rewards(reasoner.policy, queries, rollouts, reward_shaping)
        for reward_shaping in (False, True)
    )
    miss_rewards = shaped[(unshaped == 0) & rollouts.completed_mask]
    assert (shaped[unshaped == 1] == 1).all()
    assert len(set(miss_rewards)) > 10
    assert (abs(miss_rewards) < 1).all()


def test_sparse_and_dense_products_give_equal_probabilities_and_gradients(monkeypatch):
    graph, results = make_random_graph(1), []
    for max_dense_count in (ENTITY_COUNT, 0):
        monkeypatch.setattr(policy, "_MAX_DENSE_ENTITY_COUNT", max_dense_count)
        reasoner, queries = (
            make_untrained_reasoner(graph),
            environment.build_queries(graph.train_triples),
        )
        rollouts = sample_rollouts(
            reasoner.policy, reasoner.edges, queries, reasoner.settings, np.random.default_rng(0)
        )
        rollouts.log_probability.mean().backward()
        results.append((rollouts.log_probability, reasoner.policy.decide[2].weight.grad))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_pruning_bounds_hub_degree_and_keeps_rare_relations():
    triples = np.array([[0, 0, index] for index in range(1, 500)] + [[0, 1, 500]])
    edges = build_edge_index(
        KnowledgeGraph([""] * 501, ["many", "rare"], {"train": triples}), 8
    ).pruned
    assert edges.relation[: edges.offsets[1]].tolist() == [0] * 7 + [1]


@parametrize_seeds
def test_follow_chain_matches_naive_traversal(seed):
    graph = make_random_graph(seed)
    edges, chain = graph.add_inverse_triples(graph.train_triples).tolist(), (0, 4, 2)
    probabilities = follow_chain(
        build_edge_index(graph, 99).full, np.arange(ENTITY_COUNT), 1, chain
    ).toarray()
    for head in range(ENTITY_COUNT):
        frontier = {head}
        for relation in chain:
            frontier = {
                target
                for source, edge_relation, target in edges
                if source in frontier and edge_relation == relation
            } - {head}
        assert set(np.flatnonzero(probabilities[head])) == frontier
    assert probabilities.any()


def test_ranks_are_filtered_average_ties_and_are_infinite_for_unreached_tails():
    splits = {
        "train": np.array([[0, 0, 1], [5, 0, 4]]),
        "test": np.array([[0, 0, index] for index in (2, 5, 6)]),
    }
    ranker = FilteredRanker(KnowledgeGraph([""] * 7, ["r"], splits))
    scores = np.array([[1, 9, 5, 7, 5, -np.inf, 8]])
    ranks = ranker.compute_ranks(splits["test"], lambda _: scores.copy())
    assert ranks.tolist() == [2.5, np.inf, np.inf]


def test_average_precision_breaks_ties_at_random():
    true_mask, rng = np.array([True, False, False, False]), np.random.default_rng(0)
    precisions = [compute_average_precision(np.zeros(4), true_mask, rng) for _ in range(2000)]
    assert np.mean(precisions) == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4, abs=0.02)
    assert (
        compute_average_precision(np.array([3.0, 4, 1, 2]), np.array([1, 0, 1, 0], bool), rng)
        == 0.5
    )
