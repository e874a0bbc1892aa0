"""Finds the other versions of a rule, whose review history its page shows."""

from typing import NamedTuple

from rulegen.review.snapshot import ReviewSnapshot
from rulegen.rules.lineage import RuleChange, match_versions, trace_versions
from rulegen.store import Store, StoredRule

MAX_ALTERNATIVES = 3


class RuleVersions(NamedTuple):
    changes: list[RuleChange]
    """The changes by which runs arrived at the rule, latest first."""
    alternatives: list[RuleChange]
    """Changes to current rules: hand-written ones, or any if the rule is no longer proposed."""

    def list_ids(self, rule_id: str) -> list[str]:
        """Return `rule_id` and the ids of its earlier versions, each once."""
        return list(dict.fromkeys([rule_id, *(change.before.id for change in self.changes)]))


def find_rule_versions(store: Store, snapshot: ReviewSnapshot, stored: StoredRule) -> RuleVersions:
    """Return the versions of `stored` in earlier runs and among the rules of `snapshot`."""
    scene_rules = snapshot.get_scene(stored.rule.scene).rules
    decided_rules = {other.rule for other in scene_rules if other.status != "candidate"}
    rule_sets = store.rules.list_rule_sets(stored.rule.scene)
    changes = trace_versions(stored.rule, rule_sets, decided_rules)
    earlier_rules = {change.before for change in changes}
    alternatives = [
        change
        for other in scene_rules
        if other.author or stored.author or stored.id not in snapshot.rules
        for change in match_versions([stored.rule], {other.rule} - earlier_rules)
    ]
    return RuleVersions(changes, alternatives[:MAX_ALTERNATIVES])
