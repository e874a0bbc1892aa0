"""The Python API of `rulegen recommend`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from rulegen.config.loading import load_settings
from rulegen.errors import SettingsError
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.recommend.model import Recommender


class RecommendApi:
    """Trains and queries the recommender. It caches the model, so reuse it for many queries."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._model_cache: Recommender | None = None

    def train(
        self,
        events: Any,
        catalogue: Any = None,
        *,
        restart: bool = False,
        config: str | os.PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Train on `events`, a path, URL or pandas frame, and return counts of the rows read.

        `catalogue` supplies the products' pairs. `restart` ignores the checkpoints of an
        interrupted training.
        """
        from rulegen.recommend.service.training import train_from_events

        self._model_cache = None
        return train_from_events(
            self.workspace, events, catalogue, load_settings(config, None, settings), restart
        )

    def evaluate(self, split: Literal["test", "valid"] = "test") -> pd.DataFrame:
        """Return the ranking metrics of the model and of the baselines on `split`."""
        if split not in ("test", "valid"):
            raise SettingsError(f"There is no split {split}. Use test or valid.")
        return pd.DataFrame(self._load_model().evaluate_split(split))

    def next(
        self,
        user: str | None = None,
        products: str | Sequence[str] = (),
        *,
        scene: str | None = None,
        top: int = 10,
    ) -> pd.DataFrame:
        """Return the `top` recommendations for `user`, or for the history `products`.

        `products` is ordered oldest first. `scene` restricts the result to that scene's products.
        """
        from rulegen.recommend.service.queries import recommend_next_products
        from rulegen.recommend.serving import RECOMMENDATION_COLUMNS

        product_ids = (
            [str(product) for product in products]
            if pd.api.types.is_list_like(products)
            else [str(products)]
        )
        if (user is not None) == bool(product_ids):
            raise SettingsError("Give either a user or products.")
        user_id = None if user is None else str(user)
        rows = recommend_next_products(
            self._load_model(), user_id, product_ids, top, scene, warnings.warn
        )
        return pd.DataFrame(rows, columns=RECOMMENDATION_COLUMNS)

    def refresh(self, *, scene: str | None = None, top: int = 10) -> int:
        """Write all users' recommendations to the view `next_products`; return the user count."""
        from rulegen.recommend.service.queries import refresh_recommendations

        return refresh_recommendations(self.workspace, self._load_model(), top, scene)

    def _load_model(self) -> Recommender:
        from rulegen.recommend.service.queries import load_recommender

        self._model_cache = self._model_cache or load_recommender(self.workspace)
        return self._model_cache
