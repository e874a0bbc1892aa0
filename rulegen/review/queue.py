"""The review queue: its filters, and its ordering by marginal links or by uncertainty."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

from pydantic import BaseModel, Field

from rulegen.review.snapshot import ReviewSnapshot
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.store import StoredRule
from rulegen.store.chains import StoredChain

# From the paper. At or below this entropy, one rule explains nearly all links of a scene.
SETTLED_ENTROPY_THRESHOLD = 0.07


class _RankingFeatures(NamedTuple):
    group: str
    weight: int
    id: str


class _Rank(NamedTuple):
    """The sort key of an item."""

    is_settled: bool
    index_in_group: int
    negative_entropy: float
    group: str


class CountedRule(Protocol):
    @property
    def rule(self) -> Rule: ...
    @property
    def counts(self) -> RuleCounts: ...


def sort_rules_by_uncertainty[Item: CountedRule](items: Iterable[Item]) -> list[Item]:
    """Sort `items` for entropy-based uncertainty sampling.

    A rule's importance is its fraction of the hits of its scene's rules, and a scene's uncertainty
    is the entropy of those fractions. The result has each scene's most important rule, by
    descending uncertainty, then each scene's second, and so on. Settled scenes are last. Include
    approved and scored rules in `items`, since they affect the fractions.
    """
    ranked = _rank_by_uncertainty(
        items, lambda item: _RankingFeatures(item.rule.scene, item.counts.hits, item.rule.id)
    )
    return [item for item, _ in ranked]


def sort_chains_by_uncertainty(chains: Iterable[StoredChain]) -> list[tuple[StoredChain, bool]]:
    """Sort `chains` like `sort_rules_by_uncertainty`, grouped by relation and weighted by walks.

    Each chain is returned with whether its relation is settled.
    """

    def get_features(stored: StoredChain) -> _RankingFeatures:
        chain = stored.statistics.chain
        group = f"{chain.graph}\t{chain.relation}"
        return _RankingFeatures(group, stored.statistics.walks, stored.id)

    return _rank_by_uncertainty(chains, get_features)


def _rank_by_uncertainty[Item](
    items: Iterable[Item], get_features: Callable[[Item], _RankingFeatures]
) -> list[tuple[Item, bool]]:
    """Return `items` in round-robin order over their groups, each with whether that is settled."""
    groups = defaultdict(list)
    for item in items:
        features = get_features(item)
        groups[features.group].append((features, item))
    ranked = []
    for group, members in groups.items():
        members.sort(key=lambda member: (-member[0].weight, member[0].id))
        entropy = _compute_entropy([features.weight for features, _ in members])
        is_settled = entropy <= SETTLED_ENTROPY_THRESHOLD
        ranked += [
            (_Rank(is_settled, index, -entropy, group), item)
            for index, (_, item) in enumerate(members)
        ]
    return [(item, rank.is_settled) for rank, item in sorted(ranked, key=itemgetter(0))]


def _compute_entropy(counts: list[int]) -> float:
    """Return the Shannon entropy, in nats, of the distribution proportional to `counts`."""
    total = sum(counts)
    return -sum(count / total * math.log(count / total) for count in counts if count)


QueueStatusFilter = Literal[
    "waiting", "decayed", "candidate", "approved", "rejected", "retired", "held", "all"
]


class QueueFilters(BaseModel):
    """The URL query parameters that select and order a queue."""

    kind: Literal["rules", "chains"] = "rules"
    status: QueueStatusFilter = "waiting"
    scene: str = ""
    mapping: str = ""
    """The property whose mapping is listed rule by rule."""
    text: str = Field("", max_length=200)
    order: Literal["adds", "uncertain"] = "adds"

    def to_query_parameters(self) -> dict[str, str]:
        """Return the filters that differ from their defaults."""
        return self.model_dump(include=set(QueueFilters.model_fields), exclude_defaults=True)


def is_awaiting_review(stored: StoredRule, scored_ids: Collection[str]) -> bool:
    """Return whether `stored` is decayed, or is a candidate outside a reviewer's `scored_ids`."""
    return stored.decay is not None or (
        stored.status == "candidate" and stored.id not in scored_ids
    )


def build_queue(
    snapshot: ReviewSnapshot,
    filters: QueueFilters,
    scored_ids: Collection[str],
    held_back_rules: Iterable[StoredRule] = (),
) -> list[StoredRule]:
    """Return the rules of `snapshot`, or `held_back_rules`, that pass `filters`, in queue order.

    The caller applies `filters.text`, which depends on how rules are displayed.
    Decayed rules are first in either order, because they still predict links.
    """
    rules = list(held_back_rules if filters.status == "held" else snapshot.rules.values())
    if filters.order == "uncertain":
        # Ranked before filtering, so that deciding on one rule does not move the others.
        inactive = [stored for stored in rules if stored.status in ("rejected", "retired")]
        active = [stored for stored in rules if stored.status in ("candidate", "approved")]
        rules = sort_rules_by_uncertainty(active) + sort_rules_by_uncertainty(inactive)
    else:
        rules.sort(
            key=lambda stored: (-snapshot.get_rule_effect(stored).marginal_match_count, stored.id)
        )
    filtered_rules = [
        stored
        for stored in rules
        if filters.scene in ("", stored.rule.scene)
        and filters.mapping in ("", stored.mapping)
        and _has_status(stored, filters.status, scored_ids)
    ]
    return sorted(filtered_rules, key=lambda stored: stored.decay is None)


@dataclass(frozen=True)
class QueueItem:
    """One decision: a rule, or all the rules of a mapping that have one status."""

    id: str
    rules: list[StoredRule]
    mapping: str | None = None

    @property
    def scene_count(self) -> int:
        return len({stored.rule.scene for stored in self.rules})


def build_queue_items(rules: Iterable[StoredRule], filters: QueueFilters) -> dict[str, QueueItem]:
    """Return the item of each of `rules`, by rule id. A decayed rule is always its own item."""
    items: dict[str, QueueItem] = {}
    mapping_items: dict[str, QueueItem] = {}
    for stored in rules:
        if not stored.mapping or stored.decay or filters.mapping:
            items[stored.id] = QueueItem(stored.id, [stored])
            continue
        digest = hashlib.blake2b(f"{stored.status} {stored.mapping}".encode(), digest_size=6)
        item_id = f"m{digest.hexdigest()}"
        items[stored.id] = mapping_items.setdefault(item_id, QueueItem(item_id, [], stored.mapping))
        items[stored.id].rules.append(stored)
    return items


def _has_status(stored: StoredRule, status: QueueStatusFilter, scored_ids: Collection[str]) -> bool:
    if status == "waiting":
        return is_awaiting_review(stored, scored_ids)
    if status == "decayed":
        return stored.decay is not None
    return status in ("all", "held", stored.status)
