"""Compares two sets of rules, and the links that they predict."""

from collections.abc import Iterable, Sequence

import numpy as np

from rulegen.rules.changes import RuleSetChanges, SceneLinkChange
from rulegen.rules.matching import RuleLinker
from rulegen.rules.products import ProductBatch
from rulegen.rules.rule import Rule


def compare_rules(
    previous_run_id: str,
    before: Sequence[Rule],
    after: Sequence[Rule],
    products: Iterable[ProductBatch] | None,
) -> RuleSetChanges:
    """Return how `after` differs from `before`, with their links counted on `products`."""
    old_rules, new_rules = set(before), set(after)
    return RuleSetChanges(
        earlier_run=previous_run_id,
        new=[rule for rule in after if rule not in old_rules],
        gone=[rule for rule in before if rule not in new_rules],
        kept=len(old_rules & new_rules),
        links=None if products is None else _count_link_changes(before, after, products),
    )


def _count_link_changes(
    before: Sequence[Rule], after: Sequence[Rule], products: Iterable[ProductBatch]
) -> list[SceneLinkChange]:
    """Return the links gained and lost on `products`, for each scene that has any."""
    display_names = {rule.scene: rule.shown_scene for rule in [*before, *after]}
    scenes = sorted({rule.scene for rule in set(before) ^ set(after)})
    if not scenes:
        return []
    old_linker, new_linker = (
        RuleLinker([rule for rule in rules if rule.scene in scenes], scenes)
        for rules in (before, after)
    )
    counts = np.zeros((2, len(scenes)), np.int64)
    for batch in products:
        old_links, new_links = old_linker(batch), new_linker(batch)
        counts += [(new_links > old_links).sum(axis=0), (old_links > new_links).sum(axis=0)]
    return [
        SceneLinkChange(shown_scene=display_names[scene], gained=gained, lost=lost)
        for scene, (gained, lost) in zip(scenes, counts.T.tolist(), strict=True)
        if gained or lost
    ]
