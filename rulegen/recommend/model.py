"""A trained recommender, with the event log and product knowledge that it serves from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from rulegen.config.recommend import RecommendSettings
from rulegen.errors import CatalogueError
from rulegen.recommend import scoring
from rulegen.recommend.histories import (
    HELD_OUT_BASKET_COUNT,
    EvaluationSplit,
    EventLog,
    PurchaseHistories,
)
from rulegen.recommend.knowledge import ProductKnowledge, train_product_embeddings
from rulegen.recommend.policy import RecommenderPolicy
from rulegen.recommend.training import fine_tune_policy, train_policy
from rulegen.training.checkpoints import Checkpoint
from rulegen.training.loop import TrainingMetrics

_MIN_USER_COUNT = 20
_MIN_REPEAT_FRACTION = 0.01


@dataclass
class Recommender:
    """The content of a recommender's model file."""

    event_log: EventLog
    knowledge: ProductKnowledge
    policy: RecommenderPolicy
    """Trained on every event."""
    held_out_weights: dict[str, torch.Tensor]
    """The policy's weights before fine-tuning on each customer's last two baskets."""
    training_log: list[TrainingMetrics] = field(default_factory=list)

    def evaluate_split(self, split: EvaluationSplit) -> list[dict[str, Any]]:
        """Return rows of top-10 metrics on `split`: the held-out policy's, then the baselines'."""
        histories, final_policy = self.event_log.histories, self.policy
        policy = RecommenderPolicy(
            final_policy.feature_matrix,
            final_policy.graph_embeddings,
            final_policy.allow_repeats,
            final_policy.settings,
        ).eval()
        policy.load_state_dict(self.held_out_weights)
        scorers = {
            "rulegen": scoring.create_policy_scorer(policy, histories),
            "popularity": scoring.create_popularity_scorer(histories),
        }
        if final_policy.allow_repeats:
            scorers["own most bought"] = scoring.create_most_bought_scorer(histories)
        points = histories.get_held_out_points(split)
        common_fields = {
            "split": split,
            "users": len(points.next_basket),
            "past_masked": not final_policy.allow_repeats,
        }
        return [
            {"method": name}
            | scoring.compute_top_k_metrics(scorer, histories, points, final_policy.allow_repeats)
            | common_fields
            for name, scorer in scorers.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys and the order of "arrays" are the file format."""
        feature_matrix, policy = self.knowledge.feature_matrix, self.policy
        arrays = [
            feature_matrix.indices,
            feature_matrix.indptr,
            self.knowledge.feature_relations,
            self.knowledge.in_catalogue_mask,
        ]
        return {
            "log": vars(self.event_log)
            | {"histories": list(map(torch.tensor, self.event_log.histories))},
            "arrays": list(map(torch.tensor, [*arrays, policy.graph_embeddings])),
            "titles": self.knowledge.titles,
            "scenes": self.knowledge.scene_columns,
            "repeats": policy.allow_repeats,
            "settings": policy.settings.model_dump(),
            "weights": policy.state_dict(),
            "held_out_weights": self.held_out_weights,
            "rounds": self.training_log,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Recommender:
        histories = PurchaseHistories(*(tensor.numpy() for tensor in data["log"]["histories"]))
        indices, indptr, relations, in_catalogue_mask, vectors = (
            tensor.numpy() for tensor in data["arrays"]
        )
        feature_matrix = csr_array(
            (np.ones(len(indices), bool), indices, indptr), (len(in_catalogue_mask), len(relations))
        )
        policy = RecommenderPolicy(
            feature_matrix, vectors, data["repeats"], RecommendSettings(**data["settings"])
        )
        policy.load_state_dict(data["weights"])
        return cls(
            EventLog(**data["log"] | {"histories": histories}),
            ProductKnowledge(
                feature_matrix, relations, data["titles"], in_catalogue_mask, data["scenes"]
            ),
            policy.eval(),
            data["held_out_weights"],
            data["rounds"],
        )


def has_repeats(log: EventLog) -> bool:
    """Return whether `log` has enough repeat purchases to recommend past products."""
    return log.histories.compute_repeat_fraction() >= _MIN_REPEAT_FRACTION


def require_min_history(log: EventLog, source_name: str) -> None:
    """Raise CatalogueError if `log` has too few validation users or training points."""
    histories = log.histories
    user_count = len(histories.get_held_out_points("valid").next_basket)
    point_count = len(histories.get_training_points(hold_out=True).next_basket)
    if user_count < _MIN_USER_COUNT:
        shortage = f"{user_count} customers with at least {HELD_OUT_BASKET_COUNT + 1} baskets"
    elif point_count < _MIN_USER_COUNT:
        shortage = (
            f"{point_count} baskets besides each customer's first and the "
            f"{HELD_OUT_BASKET_COUNT} that are held out"
        )
    else:
        return
    raise CatalogueError(
        f"{source_name} has {shortage}, which is too few to learn from: the minimum is "
        f"{_MIN_USER_COUNT}. A log in which {_MIN_USER_COUNT} customers have at least "
        f"{HELD_OUT_BASKET_COUNT + 2} baskets each is enough. "
        "Export more months, and check --time-column and --order-column."
    )


def train_recommender(
    log: EventLog,
    knowledge: ProductKnowledge,
    settings: RecommendSettings,
    seed: int,
    device: str,
    checkpoint: Checkpoint,
) -> Recommender:
    """Train the product embeddings and the policy, and then fine-tune on all of `log`."""
    allow_repeats = has_repeats(log) if settings.repeats is None else settings.repeats
    vectors = train_product_embeddings(knowledge, seed, device, checkpoint)
    torch.manual_seed(seed)
    policy = RecommenderPolicy(knowledge.feature_matrix, vectors, allow_repeats, settings).to(
        device
    )
    training_log = train_policy(policy, log.histories, seed, checkpoint)
    held_out_weights = {name: weight.clone() for name, weight in policy.state_dict().items()}
    fine_tune_policy(policy, log.histories, seed, checkpoint)
    return Recommender(log, knowledge, policy, held_out_weights, training_log)
