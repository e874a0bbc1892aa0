"""Measures how many of a synthetic shop's planted rules are recovered, by kind of condition."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from baselines.page import format_table
from baselines.quality.experiment import open_experiment
from rulegen.catalogue.synthetic import Shop, write_catalogue
from rulegen.catalogue.synthetic.planted_rules import match_conditions
from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.pair import Pair
from rulegen.rules.products import PRODUCT_SCHEMA, PairEncoder, encode_links, get_labelled_mask
from rulegen.rules.rule import Rule
from rulegen.workspace import artifacts

MIN_HITS = 50
MIN_JACCARD = 0.95
MAX_WEAK_LIFT = 1.2
"""A pair is weak if its own lift for the scene is below this."""
KINDS = ("Plain", "Value set", "Threshold", "Exception")
SHOPS: dict[str, tuple[int, dict[str, Any]]] = {
    "20,000 products, 15 scenes": (20_000, {}),
    "10,000 products, 15 scenes, Chinese": (10_000, {"language": "zh"}),
    "30,000 products, 60 scenes": (30_000, {"scenes": 60}),
}
"""By title, the product count and the options of `Shop`."""


class Recovery(NamedTuple):
    rule: Rule
    jaccard: float
    """Between its matches and those of the most similar learned rule of its scene."""
    has_only_weak_pairs: bool


def measure_recovery(seed_count: int) -> str:
    """Return a table of the recovered rules in each of `SHOPS`, summed over `seed_count` seeds."""
    rows = []
    for title, (product_count, options) in SHOPS.items():
        recoveries = [
            recovery
            for seed in range(seed_count)
            for recovery in measure_shop(Shop(seed=seed, **options), product_count)
        ]
        groups = [
            [recovery for recovery in recoveries if get_rule_kind(recovery.rule) == kind]
            for kind in KINDS
        ]
        weak = [recovery for recovery in groups[0] if recovery.has_only_weak_pairs]
        rows.append([title, *map(_format_count, [recoveries, *groups, weak])])
    return format_table(["Shop", "All", *KINDS, "Plain, with weak pairs only"], rows)


def get_rule_kind(rule: Rule) -> str:
    """Return the last of `KINDS` that describes a condition of `rule`."""
    if any(condition.is_negated for condition in rule.body):
        return "Exception"
    if any(condition.min_count > 1 for condition in rule.body):
        return "Threshold"
    return "Value set" if len(rule.pairs) > len(rule.body) else "Plain"


def measure_shop(shop: Shop, product_count: int) -> list[Recovery]:
    """Run the pipeline on `product_count` products of `shop`, and compare on the labelled ones."""
    with open_experiment() as experiment:
        path = experiment.directory / "shop.jsonl.gz"
        write_catalogue(shop, path, product_count)
        result = experiment.run_pipeline(path, seed=shop.seed)
        directory = result.run.get_path(artifacts.PRODUCTS)
        batches = [
            batch.filter(get_labelled_mask(batch))
            for batch in read_parquet_batches(directory, PRODUCT_SCHEMA.names)
        ]

    @cache
    def match_pair(pair: Pair) -> np.ndarray:
        return np.concatenate([PairEncoder([pair])(batch).toarray()[:, 0] > 0 for batch in batches])

    @cache
    def match_scene(scene: str) -> np.ndarray:
        return np.concatenate(
            [encode_links(batch, [scene]).toarray()[:, 0] > 0 for batch in batches]
        )

    planted_rules = [planted.to_rule() for planted in shop.rules]
    return compare_rules(planted_rules, result.rules, match_pair, match_scene)


def compare_rules(
    planted_rules: list[Rule],
    learned_rules: Iterable[Rule],
    match_pair: Callable[[Pair], np.ndarray],
    match_scene: Callable[[str], np.ndarray],
) -> list[Recovery]:
    """Return the recovery of each of `planted_rules` with `MIN_HITS` that no other subsumes.

    `match_pair` and `match_scene` return the mask of the products with a pair or a scene.
    """
    planted_masks = {rule: match_conditions(rule.body, match_pair) for rule in planted_rules}
    learned_masks = {rule: match_conditions(rule.body, match_pair) for rule in learned_rules}
    recoveries = []
    for rule, mask in planted_masks.items():
        is_linked = match_scene(rule.scene)
        is_subsumed = any(
            other.scene == rule.scene and other != rule and other_mask[mask].all()
            for other, other_mask in planted_masks.items()
        )
        if is_subsumed or (mask & is_linked).sum() < MIN_HITS:
            continue
        similarities = [
            (mask & learned_mask).sum() / (mask | learned_mask).sum()
            for learned, learned_mask in learned_masks.items()
            if learned.scene == rule.scene
        ]
        max_lift = max(is_linked[match_pair(pair)].mean() for pair in rule.pairs) / is_linked.mean()
        recoveries.append(
            Recovery(rule, float(max(similarities, default=0)), bool(max_lift < MAX_WEAK_LIFT))
        )
    return recoveries


def _format_count(recoveries: list[Recovery]) -> str:
    recovered_count = sum(recovery.jaccard >= MIN_JACCARD for recovery in recoveries)
    return f"{recovered_count} of {len(recoveries)}"
