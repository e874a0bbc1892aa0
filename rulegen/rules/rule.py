"""The rule, its id and its counts. The field names are stored in run files and the database."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from rulegen.rules.condition import Condition, Negation, is_satisfied
from rulegen.rules.pair import Pair

MAX_BODY_LENGTH = 5
"""The maximum number of conditions of a rule, beside its exceptions."""
MAX_EXCEPTION_COUNT = 3
MAX_CONDITION_COUNT = MAX_BODY_LENGTH + MAX_EXCEPTION_COUNT


@dataclass(frozen=True)
class Rule:
    """A product that satisfies all of `body` belongs to `scene`, which is normalised."""

    scene: str
    body: tuple[Condition, ...]
    shown_scene: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        body = sorted(set(self.body), key=lambda condition: (condition.is_negated, condition.key()))
        object.__setattr__(self, "body", tuple(body))
        object.__setattr__(self, "shown_scene", self.shown_scene or self.scene)
        exception_count = sum(condition.is_negated for condition in body)
        if not 1 <= (length := len(body) - exception_count) <= MAX_BODY_LENGTH:
            raise ValueError(f"A rule has 1 to {MAX_BODY_LENGTH} conditions, not {length}.")
        if exception_count > MAX_EXCEPTION_COUNT:
            raise ValueError(
                f"A rule has at most {MAX_EXCEPTION_COUNT} exceptions, not {exception_count}."
            )

    @property
    def pairs(self) -> tuple[Pair, ...]:
        """The distinct pairs that `body` tests. They are not a conjunction."""
        return tuple(dict.fromkeys(pair for condition in self.body for pair in condition.pairs))

    @property
    def exceptions(self) -> list[Negation]:
        return [condition for condition in self.body if isinstance(condition, Negation)]

    def is_satisfied(self, has_pair: Callable[[Pair], bool]) -> bool:
        """Return whether the product for which `has_pair` answers satisfies `body`."""
        return all(is_satisfied(condition, has_pair) for condition in self.body)

    @property
    def id(self) -> str:
        """A hash of `scene` and `body`. Stored decisions depend on its exact form."""
        keys = [condition.key() for condition in self.body]
        text = json.dumps([self.scene, *keys], ensure_ascii=False)
        # The letter stops a spreadsheet from reading an id such as 12e45 as a number.
        return "r" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest()

    def __str__(self) -> str:
        return f"{' AND '.join(map(str, self.body))} => {self.shown_scene}"


@dataclass(frozen=True)
class RuleCounts:
    """Exact counts of one rule over one catalogue."""

    matches: int
    hits: int
    scene_links: int
    unlabelled_matches: int = 0

    @property
    def confidence(self) -> float:
        return self.hits / max(self.matches, 1)

    @property
    def head_coverage(self) -> float:
        return self.hits / self.scene_links if self.scene_links else 0.0
