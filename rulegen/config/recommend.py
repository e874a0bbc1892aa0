"""Settings for reading an event log and training the recommender."""

from typing import Literal

from pydantic import Field

from rulegen.config.section import SettingsSection


class EventSettings(SettingsSection):
    """The `[events]` table: the columns and date format of an event log."""

    user_column: str | None = None
    """The column of customer ids. Detected by name if unset."""
    product_column: str | None = None
    """The column of product ids. Detected by name if unset."""
    time_column: str | None = None
    """The column of dates, times or increasing numbers. Detected by name if unset."""
    order_column: str | None = None
    """The column of orders or invoices. Without one, lines with equal times form one basket."""
    quantity_column: str | None = None
    """The column of quantities, which are negative for returns. Detected by name if unset."""
    status_column: str | None = None
    """The column that marks cancelled, failed and refunded orders. Detected by name if unset."""
    cancelled_statuses: list[str] | None = None
    """Further statuses that mean cancelled. If unset, an unknown status is an error."""
    purchase_types: list[str] | None = None
    """The event types that count as purchases. Detected by name if unset."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The field order of a date such as 03/04/05, if it cannot be inferred from the log."""


class RecommendSettings(SettingsSection):
    """The `[recommend]` table: the sequential recommender."""

    dimensions: int = Field(128, ge=8, le=1024, multiple_of=4)
    """The dimension of the product embeddings and of the state."""
    history: int = Field(50, ge=2, le=500)
    """The number of most recent events that form the state."""
    epochs: int = Field(8, ge=1)
    """The maximum number of passes over the log. A small log gets more."""
    learning_rate: float = Field(0.005, gt=0)
    """The initial learning rate."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The dropout rate of the product embeddings that the state encoder reads."""
    drift: bool = True
    """Graph embeddings choose where the recent segment starts. If false, its length is fixed."""
    drift_mix: float = Field(0.5, ge=0, le=1)
    """The weight of the first split point, from mean embeddings, relative to the second, from
    single products."""
    attention: bool = True
    """The state includes self-attention over the whole history."""
    warm_up: float = Field(0.25, ge=0, le=1)
    """The fraction of training before policy gradient starts."""
    supervised_weight: float = Field(1.0, ge=0)
    """The weight of the supervised loss after the warm-up."""
    policy_weight: float = Field(0.02, ge=0)
    """The weight of the policy gradient loss."""
    sequence_weight: float = Field(1.0, ge=0)
    """The weight of the discounted sequence reward."""
    knowledge_weight: float = Field(1.0, ge=0)
    """The weight of the knowledge reward."""
    discount: float = Field(0.1, ge=0, le=1)
    """The discount factor: the weight of a purchase relative to one in the previous basket."""
    pairs: bool = True
    """Products with common pairs or scenes share part of their embeddings, learned from the log."""
    repeats: bool | None = None
    """Whether a product that the customer has bought can be recommended. Inferred if unset."""
