"""The selected rules and their metrics. The field names, or their aliases, are stored."""

from pydantic import BaseModel, ConfigDict, Field

from rulegen.rules.reasons import CodedReason
from rulegen.rules.rule import Rule, RuleCounts


class IntervalEstimate(BaseModel):
    """A fraction expected on new products, with its 95% interval."""

    value: float
    low: float
    high: float


class MeasuredRule(BaseModel):
    rule: Rule
    counts: RuleCounts
    expected_confidence: IntervalEstimate | None = None
    unlike_share: float | None = None
    """The fraction of its unlabelled matches that shows covariate shift."""
    mapping: str | None = None
    """The display name of the property that restates the scenes, if the rule tests only that."""


class HeldBackRule(MeasuredRule):
    reason: str


class SceneResult(BaseModel):
    scene: str
    shown_scene: str
    links: int
    rules: int
    precision: IntervalEstimate | None = None
    coverage: float = 0
    reason: str | None = None
    """Why it has no rules."""
    coded_reason: CodedReason | None = None
    """`reason` for translation. Only run files store it, and those of older releases do not."""


class CalibrationPoint(BaseModel):
    """The validation results of one precision threshold."""

    model_config = ConfigDict(validate_by_name=True)

    precision_threshold: float = Field(alias="bar")
    precision: float
    coverage: float
    rules: float


class SelectionResult(BaseModel):
    """Precision and coverage are those of the candidates and approved rules together."""

    model_config = ConfigDict(validate_by_name=True)

    candidates: list[MeasuredRule]
    tracked: list[MeasuredRule] = []
    """The rules that people wrote or decided on, measured again."""
    held_back: list[HeldBackRule] = []
    scenes: list[SceneResult]
    precision: IntervalEstimate | None
    coverage: float
    precision_threshold: float | None = Field(None, alias="bar")
    calibration: list[CalibrationPoint] = []
    warnings: list[str] = []
