"""Customers' basket sequences, and the points in them at which a prediction is made."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from rulegen.training.segments import compute_offsets, concatenate_ranges, get_segment_ids

EvaluationSplit = Literal["valid", "test"]
HELD_OUT_BASKET_COUNT = 2


class ProductLists(NamedTuple):
    """A ragged array of product indices. `offsets` delimits the lists."""

    products: np.ndarray
    offsets: np.ndarray

    @property
    def segment_ids(self) -> np.ndarray:
        return get_segment_ids(self.offsets)

    def select_rows(self, rows: np.ndarray) -> ProductLists:
        """Return the lists at the indices `rows`."""
        indices, offsets = concatenate_ranges(self.offsets[rows], self.offsets[rows + 1])
        return ProductLists(self.products[indices], offsets)

    def append_products(self, products: np.ndarray) -> ProductLists:
        """Return the lists with `products[i]` appended to list i."""
        extended = np.insert(self.products, self.offsets[1:], products)
        return ProductLists(extended, self.offsets + np.arange(len(self.offsets)))

    def filter_products(self, mask: np.ndarray) -> ProductLists:
        """Return the lists with only the items where `mask` is true."""
        return ProductLists(self.products[mask], compute_offsets(mask)[self.offsets])


class PredictionPoints(NamedTuple):
    """Basket indices per point: the user's first, the one to predict, and the exclusive end."""

    first_basket: np.ndarray
    next_basket: np.ndarray
    end_basket: np.ndarray

    def select_rows(self, rows: np.ndarray | slice) -> PredictionPoints:
        return PredictionPoints(*(column[rows] for column in self))


class PurchaseHistories(NamedTuple):
    """Events nested in baskets, nested in users. Model files store the fields by position."""

    event_products: np.ndarray
    """The product of each event, sorted by user and time."""
    basket_offsets: np.ndarray
    user_offsets: np.ndarray
    """Delimits each user's baskets, as `basket_offsets` delimits each basket's events."""

    @property
    def product_count(self) -> int:
        return int(self.event_products.max()) + 1

    def get_training_ends(self, hold_out: bool) -> np.ndarray:
        """Return the exclusive end of each user's training baskets.

        If `hold_out` is set, users with more than HELD_OUT_BASKET_COUNT baskets lose that many.
        """
        ends = self.user_offsets[1:]
        if not hold_out:
            return ends
        has_enough = np.diff(self.user_offsets) > HELD_OUT_BASKET_COUNT
        return np.where(has_enough, ends - HELD_OUT_BASKET_COUNT, ends)

    def get_training_points(self, hold_out: bool) -> PredictionPoints:
        """Return a point before each training basket except a user's first."""
        basket_users = get_segment_ids(self.user_offsets)
        points = PredictionPoints(
            self.user_offsets[basket_users],
            np.arange(len(basket_users)),
            self.get_training_ends(hold_out)[basket_users],
        )
        return points.select_rows(
            (points.first_basket < points.next_basket) & (points.next_basket < points.end_basket)
        )

    def get_held_out_points(self, split: EvaluationSplit) -> PredictionPoints:
        """Return a point before each user's last ("test") or second-to-last ("valid") basket."""
        end = self.user_offsets[1:] - (1 if split == "valid" else 0)
        points = PredictionPoints(self.user_offsets[:-1], end - 1, end)
        return points.select_rows(np.diff(self.user_offsets) > HELD_OUT_BASKET_COUNT)

    def get_latest_points(self) -> PredictionPoints:
        """Return a point after each user's last basket."""
        return PredictionPoints(
            self.user_offsets[:-1], self.user_offsets[1:], self.user_offsets[1:]
        )

    def get_past_products(
        self, points: PredictionPoints, max_length: int | None = None
    ) -> ProductLists:
        """Return the products before each of `points`, limited to the latest `max_length`."""
        start, end = (
            self.basket_offsets[points.first_basket],
            self.basket_offsets[points.next_basket],
        )
        indices, offsets = concatenate_ranges(
            np.maximum(start, end - max_length) if max_length else start, end
        )
        return ProductLists(self.event_products[indices], offsets)

    def get_future_products(
        self, points: PredictionPoints, basket_count: int = 1
    ) -> tuple[ProductLists, np.ndarray]:
        """Return the products of the next `basket_count` baskets, and each one's basket delay."""
        end = np.minimum(points.next_basket + basket_count, points.end_basket)
        indices, offsets = concatenate_ranges(
            self.basket_offsets[points.next_basket], self.basket_offsets[end]
        )
        baskets = self.basket_offsets.searchsorted(indices, side="right") - 1
        delays = baskets - points.next_basket[get_segment_ids(offsets)]
        return ProductLists(self.event_products[indices], offsets), delays

    def count_product_baskets(self, hold_out: bool) -> np.ndarray:
        """Return the number of training baskets that contain each product."""
        purchases = self._get_training_products(hold_out)
        return np.bincount(purchases.products, minlength=self.product_count)

    def compute_repeat_fraction(self) -> float:
        """Return the fraction of training events that repeat one of the user's products."""
        purchases = self._get_training_products(hold_out=True)
        keys = purchases.segment_ids * self.product_count + purchases.products
        return 1 - len(np.unique(keys)) / len(keys)

    def _get_training_products(self, hold_out: bool) -> ProductLists:
        """Return the products of each user's training baskets."""
        points = self.get_latest_points()._replace(next_basket=self.get_training_ends(hold_out))
        return self.get_past_products(points)


@dataclass(frozen=True)
class EventLog:
    """Histories with their user and product ids. The field names are keys in model files."""

    users: list[str]
    products: list[str]
    histories: PurchaseHistories
    counts: dict[str, int]
    product_ids_by_sku: dict[str, str] = field(default_factory=dict)
    """The product of each variant SKU, and of each other name that the log uses for it."""
