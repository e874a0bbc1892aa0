"""Produces recommendation rows, each with the past products that explain it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from rulegen.errors import RulegenError
from rulegen.recommend.histories import PredictionPoints, ProductLists, PurchaseHistories
from rulegen.recommend.model import Recommender
from rulegen.recommend.policy import RecommenderPolicy
from rulegen.recommend.scoring import create_policy_scorer, iter_top_products
from rulegen.text.normalisation import normalise_text
from rulegen.text.similarity import find_similar_names
from rulegen.training.segments import compute_offsets

RECOMMENDATION_COLUMNS = ["user_id", "rank", "product_id", "title", "score", "basis", "because"]
RecommendationRows = list[dict[str, Any]]

MAX_REASON_COUNT = 3
_ATTRIBUTION_BATCH_SIZE = 1024


@torch.no_grad()
def find_influential_products(
    policy: RecommenderPolicy, past_products: ProductLists, top_products: np.ndarray
) -> np.ndarray:
    """Return the past products whose removal most lowers each score (leave-one-out attribution).

    `top_products` has shape (list_count, top_k). The result has shape (list_count, top_k,
    MAX_REASON_COUNT), padded with -1.
    """
    row, product = np.unique(
        np.column_stack([past_products.segment_ids, past_products.products]), axis=0
    ).T
    states = policy.encode_state(past_products)
    targets = policy.embed_targets(top_products.ravel()).view(*top_products.shape, -1)
    counts = np.bincount(row)
    # A list with one distinct product cannot be reduced, so that product gets the attribution.
    score_drops, removable = (
        np.ones((len(row), top_products.shape[1])),
        np.flatnonzero(counts[row] > 1),
    )
    for start in range(0, len(removable), _ATTRIBUTION_BATCH_SIZE):
        batch = removable[start : start + _ATTRIBUTION_BATCH_SIZE]
        full_lists = past_products.select_rows(row[batch])
        reduced_states = policy.encode_state(
            full_lists.filter_products(
                full_lists.products != product[batch][full_lists.segment_ids]
            )
        )
        score_drops[batch] = (
            targets[row[batch]] @ (states[row[batch]] - reduced_states)[..., None]
        )[..., 0].cpu()
    column = np.arange(len(row)) - compute_offsets(counts)[row]
    weights = np.zeros((*top_products.shape, max(int(counts.max()), MAX_REASON_COUNT)))
    products = np.full((len(top_products), weights.shape[2]), -1)
    weights[row, :, column], products[row, column] = score_drops, product
    order = np.argsort(-weights, kind="stable")[..., :MAX_REASON_COUNT]
    influential = np.take_along_axis(products[:, None], order, 2)
    return np.where(np.take_along_axis(weights, order, 2) > 0, influential, -1)


class RecommendationGenerator:
    """Recommends `top_k` products that are in the catalogue and, if given, in `scene`."""

    def __init__(self, model: Recommender, top_k: int, scene: str | None) -> None:
        self.model, self.top_k = model, top_k
        self.eligible_mask = model.knowledge.in_catalogue_mask.copy()
        self.scene = scene and self._find_scene(scene)
        if self.scene:
            column = model.knowledge.scene_columns[self.scene]
            self.eligible_mask &= model.knowledge.feature_matrix[:, [column]].toarray()[:, 0]

    def recommend_popular(self, user: str | None) -> RecommendationRows:
        """Return the most frequently bought eligible products, as rows for `user`."""
        histories = self.model.event_log.histories
        frequencies = histories.count_product_baskets(hold_out=False) / len(
            histories.event_products
        )
        order = np.argsort(-frequencies, kind="stable")
        top_products = order[self.eligible_mask[order]][: self.top_k]
        return [
            self._build_row(user, rank, product, frequencies[product], "popular", [])
            for rank, product in enumerate(top_products, 1)
        ]

    def recommend_for_user(self, user: str) -> RecommendationRows:
        """Return the rows for `user`, or the popular products if the log lacks that id."""
        log = self.model.event_log
        if user not in log.users:
            return self.recommend_popular(user)
        point = log.histories.get_latest_points().select_rows(np.array([log.users.index(user)]))
        return next(
            self._iter_recommendations(
                log.histories, point, [user], self.model.policy.allow_repeats
            )
        )

    def recommend_for_all_users(self) -> Iterator[RecommendationRows]:
        """Yield every user's rows in batches, and then the popular products with no user id."""
        log = self.model.event_log
        yield from self._iter_recommendations(
            log.histories,
            log.histories.get_latest_points(),
            log.users,
            self.model.policy.allow_repeats,
        )
        yield self.recommend_popular(None)

    def recommend_after_products(self, products: Sequence[int]) -> RecommendationRows:
        """Return rows for an anonymous history of `products`, oldest first, excluding those."""
        if not products:
            return self.recommend_popular(None)
        histories = PurchaseHistories(
            np.array(products), np.arange(len(products) + 1), np.array([0, len(products)])
        )
        return next(
            self._iter_recommendations(
                histories, histories.get_latest_points(), [None], allow_repeats=False
            )
        )

    def _iter_recommendations(
        self,
        histories: PurchaseHistories,
        points: PredictionPoints,
        users: Sequence[str | None],
        allow_repeats: bool,
    ) -> Iterator[RecommendationRows]:
        """Yield batches of rows for `points`. `users` has the user id of each point."""
        policy, user_iterator = self.model.policy, iter(users)
        scorer = create_policy_scorer(policy, histories)
        excluded_mask = torch.from_numpy(~self.eligible_mask)

        def score_eligible(batch: PredictionPoints) -> torch.Tensor:
            return scorer(batch).masked_fill_(excluded_mask, -torch.inf)

        for batch, scores, top_products in iter_top_products(
            score_eligible, histories, points, len(excluded_mask), allow_repeats, self.top_k
        ):
            influential = find_influential_products(
                policy, histories.get_past_products(batch, policy.settings.history), top_products
            ).tolist()
            top_scores = scores.gather(1, torch.from_numpy(top_products))
            probabilities = (top_scores - scores.logsumexp(1, keepdim=True)).exp().tolist()
            past, rows = histories.get_past_products(batch), []
            for index, eligible_count in enumerate(top_scores.isfinite().sum(1).tolist()):
                user = next(user_iterator)
                purchased = set(
                    past.products[past.offsets[index] : past.offsets[index + 1]].tolist()
                )
                for rank, product in enumerate(top_products[index, :eligible_count].tolist()):
                    reasons = [other for other in influential[index][rank] if other >= 0]
                    if product in purchased:
                        reasons = list(dict.fromkeys([product, *reasons]))[:MAX_REASON_COUNT]
                    score = probabilities[index][rank]
                    rows.append(self._build_row(user, rank + 1, product, score, "history", reasons))
            yield rows

    def _build_row(
        self,
        user: str | None,
        rank: int,
        product: int,
        score: float,
        basis: str,
        reasons: list[int],
    ) -> dict[str, Any]:
        """Return a row of RECOMMENDATION_COLUMNS. `product` and `reasons` are product indices."""
        ids, title = self.model.event_log.products, self.model.knowledge.titles[product]
        cells = (
            user,
            rank,
            ids[product],
            title,
            float(score),
            basis,
            [ids[reason] for reason in reasons],
        )
        return dict(zip(RECOMMENDATION_COLUMNS, cells, strict=True))

    def _find_scene(self, name: str) -> str:
        """Return the display name of the scene `name`, or raise RulegenError."""
        scenes = {normalise_text(scene): scene for scene in self.model.knowledge.scene_columns}
        if normalise_text(name) in scenes:
            return scenes[normalise_text(name)]
        nearest = find_similar_names(name, scenes.values(), min_similarity=0)
        hint = (
            f"The nearest is {nearest[0]}." if nearest else "Train with --catalogue and --scenes."
        )
        raise RulegenError(f"No product of the log has the scene {name}. {hint}")
