"""Recognises a rule as a later version of another: one whose sets or exceptions have changed.

Each version keeps its own id and status, so a decision never applies to another body.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rulegen.rules.condition import Condition, Negation
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule

MIN_SHARED_FRACTION = 0.5
"""Two versions of a set share at least this fraction of the smaller one's values."""


@dataclass(frozen=True)
class RuleChange:
    """Two versions of a rule. The field names are stored in run files."""

    before: Rule
    after: Rule

    @property
    def added(self) -> list[Pair | Negation]:
        """The values of sets, and the exceptions, that only `after` has."""
        return _subtract_terms(self.after, self.before)

    @property
    def removed(self) -> list[Pair | Negation]:
        return _subtract_terms(self.before, self.after)

    @property
    def min_count_changes(self) -> list[tuple[int, int]]:
        """The earlier and later `min_count` of each set whose threshold differs."""
        return [
            (before.min_count, after.min_count)
            for before, after in _align_conditions(self.before, self.after) or []
            if before.min_count != after.min_count
        ]


def match_versions(earlier_rules: Iterable[Rule], later_rules: Iterable[Rule]) -> list[RuleChange]:
    """Pair `later_rules` one-to-one with their versions in `earlier_rules`, nearest first."""
    earlier_by_scene = defaultdict(list)
    for rule in earlier_rules:
        earlier_by_scene[rule.scene].append(rule)
    candidates = [
        RuleChange(before, after)
        for after in later_rules
        for before in earlier_by_scene[after.scene]
        if before != after and _align_conditions(before, after)
    ]
    candidates.sort(
        key=lambda change: (len(change.added + change.removed), change.before.id, change.after.id)
    )
    changes, matched_rules = [], set()
    for change in candidates:
        if change.before not in matched_rules and change.after not in matched_rules:
            matched_rules |= {change.before, change.after}
            changes.append(change)
    return changes


def find_changes(
    dropped_rules: Iterable[Rule], decided_rules: Iterable[Rule], new_rules: Collection[Rule]
) -> list[RuleChange]:
    """Return the `new_rules` of a run that are versions of an earlier rule.

    A rule that the run dropped is preferred to one of `decided_rules`, which no run drops.
    """
    changes = match_versions(dropped_rules, new_rules)
    matched_rules = {change.after for change in changes}
    return changes + match_versions(decided_rules, set(new_rules) - matched_rules)


def trace_versions(
    rule: Rule, rule_sets: Sequence[set[Rule]], decided_rules: set[Rule]
) -> list[RuleChange]:
    """Return the changes that led to `rule`, latest first, through the `rule_sets` of all runs.

    `rule_sets` is ordered oldest first.
    """
    changes: list[RuleChange] = []
    for earlier, later in zip(reversed(rule_sets[:-1]), reversed(rule_sets), strict=False):
        if rule in later and rule not in earlier:
            run_changes = find_changes(earlier - later, earlier & decided_rules, later - earlier)
            if change := next((change for change in run_changes if change.after == rule), None):
                changes.append(change)
                rule = change.before
    return changes


def _align_conditions(before: Rule, after: Rule) -> list[tuple[Condition, Condition]] | None:
    """Return each condition of `before`, except exceptions, with its version in `after`.

    Return None if a condition of either rule has no version in the other.
    """
    earlier, later = (
        [condition for condition in rule.body if not condition.is_negated]
        for rule in (before, after)
    )
    if len(earlier) != len(later):
        return None
    aligned = []
    for condition in earlier:
        version = max(later, key=lambda other: _compute_shared_fraction(condition, other))
        if _compute_shared_fraction(condition, version) < MIN_SHARED_FRACTION:
            return None
        later.remove(version)
        aligned.append((condition, version))
    return aligned


def _compute_shared_fraction(first: Condition, second: Condition) -> float:
    shared_count = len(set(first.pairs).intersection(second.pairs))
    return shared_count / min(len(first.pairs), len(second.pairs))


def _subtract_terms(rule: Rule, other: Rule) -> list[Pair | Negation]:
    other_terms = set(_list_terms(other))
    return [term for term in _list_terms(rule) if term not in other_terms]


def _list_terms(rule: Rule) -> list[Pair | Negation]:
    """Return the pairs that `rule` asks for, and its exceptions."""
    pairs = [pair for item in rule.body if not item.is_negated for pair in item.pairs]
    return [*pairs, *rule.exceptions]
