"""The stored metrics of the classifier and of the agent's training."""

from pydantic import BaseModel


class ClassifierMetrics(BaseModel):
    """Metrics on held-out products, predicting a link from a probability of 0.5."""

    held_out_products: int
    precision: float
    coverage: float
    coverage_at_target: float
    """The highest coverage of any probability threshold that reaches the target precision."""


class MiningRoundMetrics(BaseModel):
    """Means over the round's episodes. Coverage is of the products trained on."""

    step: int
    reward: float
    entropy: float
    body_length: float
    bodies: int
    coverage: float


class MiningLog(BaseModel):
    rounds: list[MiningRoundMetrics] = []
    episodes: int = 0
    warm_start: bool = False
