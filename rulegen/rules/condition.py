"""The conditions of a rule body: a pair, a value set or threshold, and an exception.

Every condition has `pairs`, `min_count` and `is_negated`. A product satisfies it when it has at
least `min_count` of `pairs`, or, if `is_negated`, when it does not.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from rulegen.rules.pair import Pair

MAX_SET_SIZE = 200
"""The limit for a hand-written set. Learned sets are much smaller."""

_NEEDS_QUOTES = re.compile(r'[,()"|，、（）]')


@dataclass(frozen=True)
class ValueSet:
    """At least `min_count` of `pairs`, which are values or words of one property.

    With a `min_count` above 1 it is a threshold. The field names are stored in run files.
    """

    pairs: tuple[Pair, ...]
    min_count: int = 1
    kind: Literal["set"] = "set"
    is_negated: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", tuple(sorted(set(self.pairs), key=Pair.key)))
        if not 2 <= len(self.pairs) <= MAX_SET_SIZE:
            raise ValueError(f"A value set has 2 to {MAX_SET_SIZE} values, not {len(self.pairs)}.")
        if len({(pair.kind, pair.property) for pair in self.pairs}) > 1:
            raise ValueError("The values of a set must belong to one property.")
        if self.pairs[0].kind not in ("value", "word"):
            raise ValueError(f"A value set holds values or words, not {self.pairs[0].kind} pairs.")
        if not 1 <= self.min_count <= len(self.pairs):
            raise ValueError(f"min_count must be 1 to {len(self.pairs)}, not {self.min_count}.")

    def key(self) -> str:
        """Return the text that rule ids are hashed from. Stored rules depend on its exact form."""
        first, values = self.pairs[0], [pair.value for pair in self.pairs]
        return json.dumps(
            [self.kind, first.kind, first.property, self.min_count, values], ensure_ascii=False
        )

    def __str__(self) -> str:
        first = self.pairs[0]
        name = first.shown_property or first.property
        if first.kind == "word":
            name = f"{name or 'title'} words"
        prefix = f"AT LEAST {self.min_count} OF " if self.min_count > 1 else ""
        return f"{prefix}{name} IN ({self.format_values()})"

    def format_values(self) -> str:
        """Return the values as a comma-separated list, quoted as in CSV."""
        return ", ".join(_quote_value(pair.shown_value or pair.value) for pair in self.pairs)

    @property
    def property(self) -> str:
        return self.pairs[0].property


@dataclass(frozen=True)
class Negation:
    """An exception: the product lacks `pair`. The field names are stored in run files."""

    pair: Pair
    kind: Literal["not"] = "not"
    min_count: ClassVar[int] = 1
    is_negated: ClassVar[bool] = True

    def key(self) -> str:
        """Return the text that rule ids are hashed from. Stored rules depend on its exact form."""
        return f'["{self.kind}", {self.pair.key()}]'

    def __str__(self) -> str:
        return f"NOT {self.pair}"

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return (self.pair,)

    @property
    def property(self) -> str:
        return self.pair.property


Condition = Pair | ValueSet | Negation


def build_condition(
    pairs: Iterable[Pair], min_count: int = 1, is_negated: bool = False
) -> Condition:
    """Return the condition with these attributes. A set of one value is that `Pair`."""
    distinct_pairs = tuple(dict.fromkeys(pairs))
    if len(distinct_pairs) == min_count == 1:
        return Negation(distinct_pairs[0]) if is_negated else distinct_pairs[0]
    if is_negated:
        raise ValueError(f"An exception has one pair, not {len(distinct_pairs)}.")
    return ValueSet(distinct_pairs, min_count)


def is_satisfied[Answer](condition: Condition, has_pair: Callable[[Pair], Answer]) -> Answer:
    """Return whether the product for which `has_pair` answers satisfies `condition`.

    If `has_pair` returns a mask of several products, so does this function.
    """
    pair_count: Any = sum(map(has_pair, condition.pairs))
    return (pair_count >= condition.min_count) != condition.is_negated


def condition_to_dict(condition: Condition) -> dict[str, Any]:
    """Return `condition` as an item of the documented JSON field `conditions`."""
    fields = ("kind", "property", "value", "low", "high")
    return {
        "min_count": condition.min_count,
        "is_negated": condition.is_negated,
        "pairs": [{name: getattr(pair, name) for name in fields} for pair in condition.pairs],
    }


def _quote_value(value: str) -> str:
    """Return `value` as an item of a list, quoted as in CSV if it has a delimiter."""
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value
