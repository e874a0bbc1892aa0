"""The recommender's histories, features, metrics and rewards, on hand-computed examples."""

import numpy as np
import pytest
import torch

from rulegen.recommend.histories import ProductLists, PurchaseHistories
from rulegen.recommend.history_features import (
    _BASKET_FRACTION,
    compute_drift_lengths,
    compute_repeat_features,
)
from rulegen.recommend.scoring import compute_top_k_metrics, create_most_bought_scorer
from rulegen.recommend.training import compute_knowledge_reward, compute_sequence_reward

# The baskets are [0, 1] [1] [2] [3, 1, 11] for one customer, and [4] [5] for another.
HISTORIES = PurchaseHistories(
    np.array([0, 1, 1, 2, 3, 1, 11, 4, 5]), np.array([0, 2, 3, 4, 7, 8, 9]), np.array([0, 4, 6])
)


def test_training_points_exclude_held_out_baskets():
    future, _ = HISTORIES.get_future_products(HISTORIES.get_training_points(hold_out=True), 3)
    assert (future.products.tolist(), future.offsets.tolist()) == ([1, 5], [0, 1, 2])
    assert np.flatnonzero(HISTORIES.count_product_baskets(hold_out=True)).tolist() == [0, 1, 4, 5]
    assert HISTORIES.get_future_products(HISTORIES.get_held_out_points("valid"), 3)[
        0
    ].products.tolist() == [2]
    repeat_features = compute_repeat_features(HISTORIES, HISTORIES.get_held_out_points("test"), 12)
    basket_fractions = repeat_features.values[:, _BASKET_FRACTION]
    basket_counts = dict(zip(repeat_features.purchased.products, basket_fractions * 3, strict=True))
    assert basket_counts == {2: 1, 1: 2, 0: 1}


def test_basket_metrics_with_and_without_masking_past_products():
    def score_descending(_points):
        return -torch.arange(12.0)[None]

    gains, test_points = 1 / np.log2(np.arange(10) + 2), HISTORIES.get_held_out_points("test")
    with_past = compute_top_k_metrics(score_descending, HISTORIES, test_points, allow_repeats=True)
    assert list(with_past.values()) == pytest.approx(
        [1, gains[[1, 3]].sum() / gains[:3].sum(), 2 / 3]
    )
    masked = compute_top_k_metrics(score_descending, HISTORIES, test_points, allow_repeats=False)
    assert masked["ndcg_at_10"] == pytest.approx(gains[[0, 8]].sum() / gains[:3].sum())
    assert create_most_bought_scorer(HISTORIES)(test_points).topk(3).indices.tolist() == [[1, 0, 2]]


def test_drift_window_starts_where_the_preference_changed():
    vectors = np.eye(2, dtype=np.float32)
    past_products = ProductLists(
        np.array([0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1]), np.array([0, 8, 12, 13])
    )
    assert compute_drift_lengths(past_products, vectors, 0.5).tolist() == [5, 4, 1]
    returning = ProductLists(np.array([1, 0, 0, 0, 1, 1, 1]), np.array([0, 7]))
    assert [compute_drift_lengths(returning, vectors, mix)[0] for mix in (1, 0.5, 0)] == [3, 5, 7]


def test_sequence_reward_is_discounted_and_knowledge_reward_is_cosine():
    future, delays = (
        ProductLists(np.array([0, 1, 0, 1]), np.array([0, 2, 4])),
        np.array([0, 1, 0, 1]),
    )
    actions = np.array([[0, 1, 2], [3, 2, 0]])
    assert compute_sequence_reward(actions, future, delays, 0.5).tolist() == [1.25, 0.25]
    vectors = np.array([[1, 0], [1, 0], [1, 0], [0, 2]])
    assert compute_knowledge_reward(actions, future, vectors) == pytest.approx([1, 0.5**0.5])
