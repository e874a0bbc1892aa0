"""Features of a purchase history: the preference drift window and repeat-purchase statistics."""

from typing import NamedTuple

import numpy as np

from rulegen.jit import kernel
from rulegen.recommend.histories import PredictionPoints, ProductLists, PurchaseHistories

RECENT_PRODUCT_COUNT = 2
"""The number of latest products whose summed vectors represent the current preference."""
MAX_DRIFT_LENGTH = 12

REPEAT_FEATURE_COUNT = 6
# The columns of `RepeatFeatures.values`. Stored weights depend on their order.
_LOG_AGE, _LOG_COUNT, _DECAYED_COUNT, _BASKET_FRACTION, _LOG_BASKET_COUNT, _LOG_DISTINCT_COUNT = (
    range(REPEAT_FEATURE_COUNT)
)
_MAX_EVENT_COUNT = 5000


@kernel
def compute_drift_lengths(
    past_products: ProductLists, vectors: np.ndarray, mix: float
) -> np.ndarray:
    """Return, for each list of `past_products`, the length of its recent-preference window.

    One candidate window has the mean of `vectors` most similar to the current preference. The other
    starts at the single most similar product. `mix` is the weight of the first. Ties go to the
    longer window.
    """
    lengths = np.minimum(np.diff(past_products.offsets), RECENT_PRODUCT_COUNT)
    preference, window_sum = np.empty_like(vectors[0]), np.empty_like(vectors[0])
    for row in range(len(lengths)):
        newest_first = past_products.products[
            past_products.offsets[row] : past_products.offsets[row + 1]
        ][::-1][:MAX_DRIFT_LENGTH]
        preference[:], window_sum[:] = 0, 0
        for product in newest_first[:RECENT_PRODUCT_COUNT]:
            preference[:] += vectors[product]
        best_mean = best_single = -np.inf
        mean_length = single_length = lengths[row]
        for age in range(RECENT_PRODUCT_COUNT, len(newest_first)):
            window_sum[:] += vectors[newest_first[age]]
            mean_similarity, single_similarity = (
                _compute_similarity(window_sum, preference),
                _compute_similarity(vectors[newest_first[age]], preference),
            )
            if mean_similarity >= best_mean - 1e-6:
                best_mean, mean_length = mean_similarity, age + 1
            if single_similarity >= best_single - 1e-6:
                best_single, single_length = single_similarity, age + 1
        lengths[row] = round(mix * mean_length + (1 - mix) * single_length)
    return lengths


@kernel
def _compute_similarity(vector: np.ndarray, preference: np.ndarray) -> float:
    """Return the cosine similarity, not divided by the constant norm of `preference`."""
    dot_product, squared_norm = 0.0, 0.0
    for index in range(len(vector)):
        dot_product += vector[index] * preference[index]
        squared_norm += vector[index] ** 2
    return dot_product / (np.sqrt(squared_norm) + 1e-9)


class RepeatFeatures(NamedTuple):
    """Each point's distinct past products, and a row of `values` for each of those."""

    purchased: ProductLists
    values: np.ndarray


def compute_repeat_features(
    histories: PurchaseHistories, points: PredictionPoints, product_count: int
) -> RepeatFeatures:
    """Return the recency and frequency features of the products bought before `points`."""
    purchased, offsets, features = _accumulate_repeat_features(histories, points, product_count)
    return RepeatFeatures(ProductLists(purchased, offsets), features)


@kernel
def _accumulate_repeat_features(
    histories: PurchaseHistories, points: PredictionPoints, product_count: int
) -> tuple:
    """Return the products, offsets and values of `compute_repeat_features`."""
    basket_offsets = histories.basket_offsets
    capacity = np.minimum(
        basket_offsets[points.next_basket] - basket_offsets[points.first_basket], _MAX_EVENT_COUNT
    ).sum()
    purchased, features = (
        np.empty(capacity, np.int64),
        np.zeros((capacity, REPEAT_FEATURE_COUNT), np.float32),
    )
    offsets, feature_rows = (
        np.zeros(len(points.next_basket) + 1, np.int64),
        np.full(product_count, -1),
    )
    size = 0
    for row, next_basket in enumerate(points.next_basket):
        basket_count = next_basket - points.first_basket[row]
        oldest_event = basket_offsets[next_basket] - _MAX_EVENT_COUNT
        for age in range(basket_count):
            basket = next_basket - 1 - age
            for product in histories.event_products[
                max(basket_offsets[basket], oldest_event, 0) : basket_offsets[basket + 1]
            ]:
                if feature_rows[product] < offsets[row]:
                    feature_rows[product], purchased[size] = size, product
                    features[size, _LOG_AGE] = np.log1p(age)
                    size += 1
                # A raw count until its logarithm is taken below.
                features[feature_rows[product], _LOG_COUNT] += 1
                features[feature_rows[product], _DECAYED_COUNT] += 0.7**age
        point_features = features[offsets[row] : size]
        point_features[:, _BASKET_FRACTION] = point_features[:, _LOG_COUNT] / basket_count
        point_features[:, _LOG_COUNT] = np.log(point_features[:, _LOG_COUNT])
        point_features[:, _LOG_BASKET_COUNT] = np.log(basket_count)
        point_features[:, _LOG_DISTINCT_COUNT] = np.log(len(point_features)) / 2
        offsets[row + 1] = size
    return purchased[:size], offsets, features[:size]
