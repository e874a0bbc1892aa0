"""Boolean algebra on a target system's conditions, in disjunctive normal form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, product
from math import comb
from typing import Any

Alternatives = list[list[Any]]
"""Lists of a target's conditions. A product matches if it satisfies all of any one list."""

MAX_ALTERNATIVE_COUNT = 24
"""The number of plain rules that may replace one rule."""


class UnsupportedRuleError(Exception):
    """The target system cannot express a rule. The message gives the reason."""


def combine_all(operands: Iterable[Alternatives]) -> Alternatives:
    """Return the conjunction of `operands`."""
    return _collect_alternatives([*chain(*choice)] for choice in product(*operands))


def expand_threshold(
    members: Sequence[Alternatives],
    min_count: int,
    combine_any: Callable[[Sequence[Alternatives]], Alternatives],
    max_value_count: int,
) -> Alternatives:
    """Return the alternatives for "at least `min_count` of `members`".

    `combine_any` gives a disjunction. Where that is one condition, "k of n" is one conjunction:
    every subset of n - k + 1 members has a match. This form is used up to `max_value_count`
    values. A larger threshold is split into the cases with and without its first member.
    """

    def iter_alternatives(members: Sequence[Alternatives], min_count: int) -> Iterator[list[Any]]:
        while len(members) >= min_count:
            union = combine_any(members)
            subset_size = len(members) - min_count + 1
            if min_count == 1:
                yield from union
                return
            if len(union) == 1 and comb(len(members), subset_size) * subset_size <= max_value_count:
                yield from combine_all(map(combine_any, combinations(members, subset_size)))
                return
            first_member, *members = members
            for conditions in iter_alternatives(members, min_count - 1):
                yield from combine_all([first_member, [conditions]])

    return _collect_alternatives(iter_alternatives(members, min_count))


def _collect_alternatives(alternatives: Iterable[list[Any]]) -> Alternatives:
    """Return `alternatives` as a list, or raise `UnsupportedRuleError` if there are too many."""
    collected = list(islice(alternatives, MAX_ALTERNATIVE_COUNT + 1))
    if len(collected) > MAX_ALTERNATIVE_COUNT:
        raise UnsupportedRuleError(
            f"The target would need more than {MAX_ALTERNATIVE_COUNT} plain rules for its sets "
            "and thresholds."
        )
    return collected
