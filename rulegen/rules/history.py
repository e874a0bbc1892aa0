"""The input that a run takes from previous runs and from reviewers."""

from pydantic import BaseModel, RootModel

from rulegen.rules.rule import Rule


class RandomDraw(BaseModel):
    """It asked about every unanswered match of `rules` up to `max_random_key`."""

    rules: list[Rule]
    max_random_key: int


class NewScene(BaseModel):
    """A scene that a reviewer started. The field names are stored."""

    key: str
    name: str
    keywords: list[str] = []
    answers: dict[str, bool] = {}
    """Whether each product belongs to the scene, by id, oldest first. Rules learn from these."""
    random_answers: dict[str, bool | None] = {}
    """The same for the products drawn at random, which only measure the rules. None is open."""
    draws: list[RandomDraw] = []


class RuleHistory(BaseModel):
    """The field names are stored, and all have defaults: a rename would reset one silently."""

    previous_run: str | None = None
    """The run whose rules are current. Its directory holds the policy for a warm start."""
    candidates: list[Rule] = []
    approved: list[Rule] = []
    refused: list[Rule] = []
    """Rejected and retired."""
    written: list[Rule] = []
    """The candidates that a person wrote. They stay candidates whatever a run selects."""
    scores: list[tuple[Rule, float]] = []
    """Reviewers' mean score, from 1 to 5."""
    new_scenes: list[NewScene] = []
    scene_aliases: dict[str, str] = {}
    """As `CatalogueSchema.scene_aliases`."""

    @property
    def tracked_rules(self) -> list[Rule]:
        """The rules that every run measures, whether or not it selects them."""
        return [*self.approved, *self.refused, *self.written]


class IdMigration(BaseModel):
    """The ids that a run's reader gives to products that an older reader identified otherwise."""

    new_ids: dict[str, str]
    """By former id. The variants of one product have the same new id."""
    manual_links: list[tuple[str, str]]
    """The new id and scene of links that people had made, which no predicted link replaces."""
    product_count: int
    """The former ids that have predicted links or decisions."""


RuleIdList = RootModel[list[str]]
