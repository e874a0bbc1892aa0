"""Scores a method's prediction. One JSON file stores one method, catalogue and seed."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from baselines.task import Prediction
from baselines.thresholds import collect_scored_links, find_best_threshold
from rulegen.benchmark.budget import ResourceBudget
from rulegen.benchmark.scoring import NO_SCORE
from rulegen.selection.results import IntervalEstimate

CURVE_POINT_COUNT = 60


class OperatingPoint(BaseModel):
    """The metrics at one score threshold."""

    precision: float | None
    """None if no link is predicted."""
    coverage: float
    rules: int | None = None
    """The number of rules. It and the next two are None if the method has no rules."""
    conditions: int | None = None
    """The total over all rules, with exceptions."""
    values: int | None = None
    """The total over all conditions, with each member of a value set."""


class SceneCounts(BaseModel):
    # The aliases are the keys in the result files.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    predicted_count: int = Field(alias="given")
    true_positive_count: int = Field(alias="right")
    link_count: int = Field(alias="links")


class Metrics(OperatingPoint):
    """The metrics on the test products, at the threshold that the method chose."""

    scene_coverage: float
    """The macro average, over the scenes that have links among the test products."""
    scenes: dict[str, SceneCounts]
    curve: list[OperatingPoint]
    """The metrics at other thresholds."""
    hindsight_coverage: float
    """An upper bound: at the target precision, with the threshold tuned on the test products."""


class Result(BaseModel):
    method: str
    catalogue: str
    seed: int
    budget: ResourceBudget
    pairs_digest: str = ""
    """Equal for two methods if they were given the same products and pairs."""
    score: Metrics | None = None
    """None if the method exceeded its budget."""
    cpu_seconds: float = 0
    gigabytes: float = 0
    note: str = ""
    stated_precision: IntervalEstimate | None = None
    stage_seconds: dict[str, float] = {}

    def get_path(self, output_directory: Path) -> Path:
        return output_directory / "results" / f"{self.catalogue}.{self.method}.{self.seed}.json"


def read_results(output_directory: Path) -> list[Result]:
    paths = sorted(output_directory.glob("results/*.json"))
    return [Result.model_validate_json(path.read_bytes()) for path in paths]


def compute_metrics(
    prediction: Prediction, labels: np.ndarray, scenes: list[str], target_precision: float
) -> Metrics:
    """Score `prediction` against `labels`, of shape (test product count, len(scenes)).

    `scenes` and the columns of `labels` end with the scenes that only test products have.
    """
    padding = ((0, 0), (0, labels.shape[1] - prediction.scores.shape[1]))
    scores = np.pad(prediction.scores, padding, constant_values=NO_SCORE)
    rule_sizes, threshold = prediction.rule_sizes, prediction.threshold

    def compute_point(threshold: float) -> OperatingPoint:
        predicted = scores >= threshold
        true_positive_count = (predicted & labels).sum()
        return OperatingPoint(
            precision=true_positive_count / predicted.sum() if predicted.any() else None,
            coverage=true_positive_count / labels.sum(),
            **(rule_sizes.compute_totals(threshold)._asdict() if rule_sizes else {}),
        )

    predicted = scores >= threshold
    predicted_counts, link_counts = predicted.sum(axis=0), labels.sum(axis=0)
    true_positives = (predicted & labels).sum(axis=0)
    scored_links = collect_scored_links(scores, labels, np.ones(len(labels)))
    hindsight = find_best_threshold(scored_links, target_precision)
    curve_thresholds = _choose_curve_thresholds(scores, int(labels.sum()), threshold)
    return Metrics(
        **compute_point(threshold).model_dump(),
        scene_coverage=np.mean(true_positives[link_counts > 0] / link_counts[link_counts > 0]),
        scenes={
            scene: SceneCounts(
                predicted_count=predicted_counts[index],
                true_positive_count=true_positives[index],
                link_count=link_counts[index],
            )
            for index, scene in enumerate(scenes)
        },
        curve=list(map(compute_point, curve_thresholds)),
        hindsight_coverage=hindsight.true_positives / labels.sum(),
    )


def _choose_curve_thresholds(
    scores: np.ndarray, link_count: int, chosen_threshold: float
) -> np.ndarray:
    """Return descending thresholds, evenly spaced in predicted links up to 1.5 * `link_count`."""
    descending = -np.sort(-scores[scores > NO_SCORE])[: 3 * link_count // 2]
    indices = np.linspace(0, len(descending) - 1, CURVE_POINT_COUNT + 1)[1:].astype(int)
    thresholds = descending[indices] if len(descending) else []
    return np.unique(np.append(thresholds, chosen_threshold))[::-1]
