"""Settings for rule thresholds, the classifier and the rule miner."""

from typing import Any, Literal

from pydantic import Field, model_validator

from rulegen.config.section import SettingsSection

PAPER_PRESET: dict[str, dict[str, Any]] = {
    "miner": {
        "use_counts": False,
        "edits": False,
        "pairs_shown": 48,
        "classifier_weight": 1.0,
        "length_weight": 0.05,
        "max_rounds": 16,
        "steps_per_round": 16,
        "links_per_step": 64,
        "bodies_per_link": 4,
        "min_gain": 0,
    },
    "graph": {
        "steered_rollouts": 0,
        "free_rollouts": 8,
        "epsilon": 0.3,
        "greedy": True,
        "hints": False,
        "blind_share": 0,
        "sum_paths": False,
        "learning_rate": 0.001,
    },
    "recommend": {
        "supervised_weight": 0,
        "policy_weight": 1,
        "knowledge_weight": 10,
        "pairs": False,
    },
}


class ThresholdSettings(SettingsSection):
    """The thresholds that rules must reach, unless a scene overrides them."""

    min_confidence: float = Field(0.7, ge=0, le=1)
    """The minimum hits / matches of a rule."""
    min_head_coverage: float = Field(0.01, ge=0, le=1)
    """The minimum fraction of its scene's products that a rule must hit."""
    min_hits: int = Field(5, ge=1)
    """The minimum number of hits of a rule."""
    target_precision: float = Field(0.8, gt=0, lt=1)
    """The precision that the selected rules must reach together, on held-out products."""


class SceneThresholdSettings(SettingsSection):
    """A `[scene.NAME]` table: threshold overrides for one scene."""

    min_confidence: float | None = Field(None, ge=0, le=1)
    """Overrides `min_confidence` for this scene."""
    min_head_coverage: float | None = Field(None, ge=0, le=1)
    """Overrides `min_head_coverage` for this scene."""
    min_hits: int | None = Field(None, ge=1)
    """Overrides `min_hits` for this scene."""
    target_precision: float | None = Field(None, gt=0, lt=1)
    """Overrides `target_precision`. The scene is then calibrated separately."""


class ClassifierSettings(SettingsSection):
    """The `[classifier]` table: the fastText scene classifier."""

    dimensions: int = Field(32, ge=2, le=1024)
    """The dimension of fastText's embeddings."""
    epochs: int = Field(5, ge=1)
    """fastText's passes over the sample."""
    learning_rate: float = Field(0.5, gt=0, le=1)
    """fastText's initial learning rate."""


class MinerSettings(SettingsSection):
    """The `[miner]` table: the reinforcement learning agent that proposes rule bodies."""

    max_rounds: int = Field(8, ge=1)
    """The maximum number of training rounds. The rule set is selected again after each."""
    min_gain: float = Field(0.01, ge=0)
    """Training stops when a round improves the selected sets by less than this fraction. 0 disables
    early stopping."""
    steps_per_round: int = Field(6, ge=1)
    """Training steps per round. A catalogue with over 100 scenes gets more."""
    links_per_step: int = Field(192, ge=1)
    """The batch size, in links."""
    bodies_per_link: int = Field(2, ge=2)
    """Bodies sampled for one link. Their mean reward is the baseline."""
    pairs_shown: int = Field(12, ge=1, le=256)
    """The maximum number of a product's pairs that the agent reads."""
    hidden_size: int = Field(12, ge=2, le=1024)
    """The size of the agent's LSTM states."""
    learning_rate: float = Field(0.02, ge=0)
    """Adam's learning rate. 0 leaves the agent untrained."""
    entropy_weight: float = Field(0.02, ge=0)
    """The weight of the entropy bonus, which encourages exploration."""
    classifier_weight: float = Field(0.1, ge=0)
    """The weight, in the reward, of fastText predicting the scene from the kept pairs."""
    length_weight: float = Field(0.03, ge=0)
    """The reward penalty for each kept pair, in addition to the cost in the count-based reward."""
    score_weight: float = Field(0.25, ge=0)
    """The weight, in the reward, of reviewers' (score - 3)^3."""
    use_counts: bool = True
    """Exact counts guide the agent and select a small rule set. If false, fastText alone guides it,
    and every greedy body that passes the thresholds is a candidate."""
    edits: bool = True
    """Local search: improve each good body by hill climbing. Without it rules have plain pairs
    only."""


class LearningSettings(ThresholdSettings):
    """The top-level keys, and the tables that rule learning reads."""

    seed: int = Field(0, ge=0, lt=2**31)
    """The same products, settings and seed give the same rules."""
    preset: Literal["default", "paper"] = "default"
    """`paper` sets the defaults of `[miner]`, `[graph]` and `[recommend]` to the papers' values."""
    device: str = Field("cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    """Where the networks run: `cpu`, `cuda` or `mps`. fastText and counts use the CPU."""
    max_body: int = Field(5, ge=1, le=5)
    """The maximum number of conditions in a rule's body, beside its exceptions."""
    rule_language: Literal["extended", "conjunctive"] = "extended"
    """`extended` learns value sets, thresholds and exceptions. `conjunctive`, the default of the
    preset `paper`, learns plain pairs only."""
    scene: dict[str, SceneThresholdSettings] = Field(default_factory=dict)
    """Thresholds for single scenes, as `[scene."Office"]`."""
    classifier: ClassifierSettings = ClassifierSettings()
    miner: MinerSettings = MinerSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        """Return the raw `values` merged over `PAPER_PRESET`, if they select that preset."""
        if not isinstance(values, dict) or values.get("preset") != "paper":
            return values
        return (
            {"rule_language": "conjunctive"}
            | values
            | {
                table: defaults | values.get(table, {})
                for table, defaults in PAPER_PRESET.items()
                if table in cls.model_fields and isinstance(values.get(table, {}), dict)
            }
        )
