"""The stored difference between two rule sets. `comparison` computes it."""

from typing import Literal

from pydantic import BaseModel

from rulegen.rules.decay import RuleDecay
from rulegen.rules.lineage import RuleChange
from rulegen.rules.rule import Rule


class SceneLinkChange(BaseModel):
    """Links of one scene that only one of the two sets predicts, on the later run's products."""

    shown_scene: str
    gained: int
    lost: int


class RuleSetChanges(BaseModel):
    """How a run's rules differ from those of `earlier_run`. The field names are stored."""

    earlier_run: str
    new: list[Rule]
    gone: list[Rule]
    gone_statuses: dict[str, Literal["rejected", "retired"]] = {}
    """By rule id, for the rules in `gone` that a reviewer removed."""
    changed: list[RuleChange] = []
    """Neither version is in `new` or `gone`. An approved earlier version is counted in `kept`."""
    kept: int
    decayed: list[tuple[Rule, RuleDecay]] = []
    links: list[SceneLinkChange] | None
    """None where the products were pruned."""
    accepted_losses: list[str] = []
    """The catalogue losses that a person accepted in order to publish the run."""

    def get_removal_reason(self, rule: Rule) -> str:
        """Return why `rule`, one of `gone`, is not in the later rule set."""
        return self.gone_statuses.get(rule.id, "not selected")

    @property
    def gained_link_count(self) -> int:
        return sum(scene.gained for scene in self.links or [])

    @property
    def lost_link_count(self) -> int:
        return sum(scene.lost for scene in self.links or [])
