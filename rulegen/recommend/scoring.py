"""Top-k ranking and metrics over all products, for the policy and its baselines."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from rulegen.recommend.histories import PredictionPoints, PurchaseHistories
from rulegen.recommend.history_features import compute_repeat_features
from rulegen.recommend.policy import RecommenderPolicy

METRIC_CUTOFF = 10
_MAX_BATCH_CELLS = 4_000_000

ProductScorer = Callable[[PredictionPoints], torch.Tensor]
"""Maps prediction points to (point_count, product_count) scores."""


def create_policy_scorer(policy: RecommenderPolicy, histories: PurchaseHistories) -> ProductScorer:
    """Return a scorer that applies `policy` to points in `histories`."""
    products = np.arange(len(policy.bias))
    with torch.no_grad():
        targets = policy.embed_targets(products)

    @torch.no_grad()
    def score_products(points: PredictionPoints) -> torch.Tensor:
        state = policy.encode_state(histories.get_past_products(points, policy.settings.history))
        return policy(
            state, products, targets, compute_repeat_features(histories, points, len(products))
        )

    return score_products


def create_popularity_scorer(histories: PurchaseHistories) -> ProductScorer:
    """Return a scorer that ranks products by their training basket count in `histories`."""
    counts = torch.from_numpy(histories.count_product_baskets(hold_out=True)).double()
    return lambda points: counts.repeat(len(points.next_basket), 1)


def create_most_bought_scorer(histories: PurchaseHistories) -> ProductScorer:
    """Return a scorer that ranks by the user's own purchase count, and then by popularity."""
    popularity_scorer = create_popularity_scorer(histories)

    def score_products(points: PredictionPoints) -> torch.Tensor:
        scores, past = popularity_scorer(points), histories.get_past_products(points)
        np.add.at(scores.numpy(), (past.segment_ids, past.products), len(histories.basket_offsets))
        return scores

    return score_products


def iter_top_products(
    scorer: ProductScorer,
    histories: PurchaseHistories,
    points: PredictionPoints,
    product_count: int,
    allow_repeats: bool,
    top_k: int = METRIC_CUTOFF,
) -> Iterator[tuple[PredictionPoints, torch.Tensor, np.ndarray]]:
    """Yield batches of `points` with their scores and the indices of their `top_k` products.

    Past products score -inf unless `allow_repeats` is set.
    """
    batch_size = int(np.clip(_MAX_BATCH_CELLS // product_count, 1, 512))
    for start in range(0, len(points.next_basket), batch_size):
        batch = points.select_rows(slice(start, start + batch_size))
        scores = scorer(batch)
        if not allow_repeats:
            past = histories.get_past_products(batch)
            scores[past.segment_ids, past.products] = -torch.inf
        yield batch, scores, scores.topk(min(top_k, product_count)).indices.cpu().numpy()


def compute_top_k_metrics(
    scorer: ProductScorer,
    histories: PurchaseHistories,
    points: PredictionPoints,
    allow_repeats: bool,
) -> dict[str, float]:
    """Return the mean hit rate, NDCG and recall at 10 of `scorer` over `points`.

    The hit rate is the fraction of next baskets with at least one product in the top 10.
    """
    gains, rows = 1 / np.log2(np.arange(METRIC_CUTOFF) + 2), []
    for batch, _, top_products in iter_top_products(
        scorer, histories, points, histories.product_count, allow_repeats
    ):
        basket, _ = histories.get_future_products(batch)
        hit_mask = np.logical_or.reduceat(
            top_products[basket.segment_ids] == basket.products[:, None], basket.offsets[:-1]
        )
        sizes = np.diff(basket.offsets)
        ndcg = (
            hit_mask
            @ gains[: top_products.shape[1]]
            / gains.cumsum()[np.minimum(sizes, METRIC_CUTOFF) - 1]
        )
        rows.append(np.column_stack([hit_mask.any(axis=1), ndcg, hit_mask.sum(axis=1) / sizes]))
    means = np.vstack(rows).mean(axis=0).tolist()
    return dict(zip(("hr_at_10", "ndcg_at_10", "recall_at_10"), means, strict=True))
