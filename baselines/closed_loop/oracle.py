"""What rulegen can know of each link, derived only from the files that it read and wrote.

This module imports nothing from rulegen, and never sees the shop's truth.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from baselines.closed_loop.shop import Export, Link


class Condition(NamedTuple):
    """At least `min_count` of `pairs`, such as "fabric=wool", or the negation of that."""

    pairs: frozenset[str]
    min_count: int
    is_negated: bool


class ApprovedRule(NamedTuple):
    conditions: tuple[Condition, ...]
    scene: str
    text: str

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> ApprovedRule:
        """Return the rule in a `row` of `rulegen rules`. Only its value pairs can match."""
        conditions = tuple(
            Condition(
                frozenset(f"{pair['property']}={pair['value']}" for pair in condition["pairs"]),
                condition["min_count"],
                condition["is_negated"],
            )
            for condition in row["conditions"]
        )
        return cls(conditions, row["scene"], " AND ".join(row["body"]))

    def matches(self, product_pairs: frozenset[str]) -> bool:
        return all(
            (len(pairs & product_pairs) >= min_count) != is_negated
            for pairs, min_count, is_negated in self.conditions
        )


class Oracle:
    def __init__(self) -> None:
        self.predicted: set[Link] = set()
        self.returned: set[Link] = set()
        """Predicted, and in the latest export that had the product."""
        self.removed: set[Link] = set()
        self.listed: set[Link] = set()
        """Listed for removal since they were last predicted."""
        self.stale: set[Link] = set()
        self.censored: set[Link] = set()
        """Predicted before people labelled the product."""
        self.manual: set[Link] = set()
        """In the latest export, and never predicted before it."""
        self.confirmed: set[Link] = set()
        self.exempt: set[Link] = set()
        self._rule_ids: dict[Link, set[str]] = {}
        """For each predicted link, the rules that matched it when any last did."""
        self._written: set[Link] = set()
        self._outputs: list[set[Link]] = []
        """For each output, the links whose delivery it started."""

    def observe_export(self, export: Export) -> None:
        """Update the state of each predicted link whose product is in `export`."""
        observed = {link for link in self.predicted if link[0] in export.conditions}
        present, absent = observed & export.links, observed - export.links
        vanished = absent & self.returned
        for output in self._outputs:
            unlisted = output - self.listed
            if len(unlisted & present) > len(unlisted & absent):
                vanished |= output & absent & self._written
        self.removed = (self.removed - present) | (vanished - self.listed)
        self.returned = (self.returned - vanished) | present
        self._written -= vanished | present
        self.stale -= vanished
        self.manual = set(export.links - self.predicted)

    def record_output(self, links: set[Link]) -> None:
        """Record that `apply` wrote `links`."""
        labelled_ids = self._list_labelled_ids()
        self.censored |= {link for link in links - self.predicted if link[0] not in labelled_ids}
        started = links - self._written
        self._outputs = [*(output - started for output in self._outputs), started]
        self.listed -= started
        self._written |= links
        self.predicted |= links

    def record_removal_list(self, links: set[Link]) -> None:
        """Record that rulegen listed `links` for removal."""
        self.listed |= links
        self.stale |= links & self.returned

    def record_rules(self, export: Export, rules: Mapping[str, ApprovedRule]) -> None:
        """Record which of `rules`, by id, match each link of `export`'s products."""
        rule_ids = defaultdict(set)
        for rule_id, rule in rules.items():
            for link in _match_rules(export, [rule]):
                rule_ids[link].add(rule_id)
        self._rule_ids |= rule_ids

    def record_answers(self, answers: Mapping[Link, bool]) -> None:
        """Record the spot checks `answers`. A yes reinstates a removed link."""
        self.confirmed |= {link for link, is_correct in answers.items() if is_correct}
        self.exempt |= {link for link, is_correct in answers.items() if not is_correct}
        self.removed -= {link for link, is_correct in answers.items() if is_correct}

    def list_live_links(self, export: Export, rule_ids: Collection[str]) -> set[Link]:
        """Return the links of `rule_ids` in `export`'s products, except withdrawn stale ones."""
        withdrawn = self.listed - self.returned - self._written - self.removed
        return {
            link
            for link in self.predicted - (withdrawn - self.exempt)
            if link[0] in export.conditions and not self._rule_ids[link].isdisjoint(rule_ids)
        }

    def find_stale_links(self, export: Export, rules: Collection[ApprovedRule]) -> set[Link]:
        """Return the predicted links in `export` that are exempt, or that nothing supports."""
        matches = _match_rules(export, rules)
        self.stale -= matches
        return set(export.links & self.predicted) - (matches - self.exempt) - self.confirmed

    def find_new_links(self, export: Export, rules: Collection[ApprovedRule]) -> set[Link]:
        """Return the links that `rules` or a yes give, that `export` lacks and nobody removed."""
        confirmed = {link for link in self.confirmed if link[0] in export.conditions}
        return (_match_rules(export, rules) | confirmed) - export.links - self.removed - self.exempt

    def compute_metrics(
        self, export: Export, rules: Collection[ApprovedRule]
    ) -> Iterator[tuple[str, float | None]]:
        """Yield the name and value of each metric that follows from `export` and `rules`."""
        labelled_ids = self._list_labelled_ids()
        yield "products", len(export.conditions)
        yield "labelled products", len(labelled_ids)

        evaluated = {link for link in _match_rules(export, rules) if link[0] in labelled_ids}
        evaluated -= self.censored
        yield "judged links", len(evaluated)
        yield "correct links", len(evaluated & self.manual)

        removed_counts = Counter(scene for _, scene in self.removed)
        link_counts = removed_counts + Counter(scene for _, scene in self.returned - self.stale)
        yield "removed links", removed_counts.total()
        yield "removal rate", removed_counts.total() / link_counts.total() if link_counts else None
        for scene, link_count in link_counts.items():
            yield f"removal rate of {scene}", removed_counts[scene] / link_count

    def _list_labelled_ids(self) -> set[str]:
        return {product_id for product_id, _ in self.manual}


def _match_rules(export: Export, rules: Collection[ApprovedRule]) -> set[Link]:
    links = set()
    for product_id, conditions in export.conditions.items():
        product_pairs = frozenset(map(str.lower, conditions))
        links |= {(product_id, rule.scene) for rule in rules if rule.matches(product_pairs)}
    return links
