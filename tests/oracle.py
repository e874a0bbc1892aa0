"""Naive reference implementations of matching and counting, for differential tests."""

from dataclasses import dataclass

from rulegen.rules.condition import Negation, build_condition
from rulegen.rules.rule import Rule, RuleCounts


@dataclass
class PlainProduct:
    pairs: set
    numbers: list
    scenes: set


def has(product, pair):
    """Return whether `product` satisfies `pair`."""
    if pair.kind != "range":
        return pair in product.pairs
    return any(
        name == pair.property
        and (pair.low is None or pair.low <= number)
        and (pair.high is None or number < pair.high)
        for name, number in product.numbers
    )


def satisfies_condition(product, condition):
    """Return whether `product` satisfies `condition`, of any kind."""
    if condition.kind == "not":
        return not has(product, condition.pair)
    if condition.kind == "set":
        return len([pair for pair in condition.pairs if has(product, pair)]) >= condition.min_count
    return has(product, condition)


def matches(product, rule):
    """Return whether `product` satisfies the body of `rule`."""
    return all(satisfies_condition(product, condition) for condition in rule.body)


def count(products, rule):
    """Return the `RuleCounts` of `rule` on `products`."""
    matched = [product for product in products if matches(product, rule)]
    return RuleCounts(
        matches=sum(bool(product.scenes) for product in matched),
        hits=sum(rule.scene in product.scenes for product in matched),
        scene_links=sum(rule.scene in product.scenes for product in products),
        unlabelled_matches=sum(not product.scenes for product in matched),
    )


def links(products, rules):
    """Return the index of the first of `rules` that predicts each (product index, scene)."""
    rule_indices = {}
    for rule_index, rule in enumerate(rules):
        for product_index, product in enumerate(products):
            if matches(product, rule):
                rule_indices.setdefault((product_index, rule.scene), rule_index)
    return rule_indices


def sample_rules(rng, pairs, rule_count, scenes=("office",)):
    """Return up to `rule_count` distinct random rules on `pairs`, with every kind of condition."""

    def sample_condition():
        first = rng.choice(pairs)
        if first.kind not in ("value", "word"):
            return first
        members = [
            pair for pair in pairs if (pair.kind, pair.property) == (first.kind, first.property)
        ]
        members = rng.sample(members, rng.randint(1, min(len(members), 4)))
        return build_condition(members, rng.choice([1, 1, min(len(members), 2)]))

    def sample_rule():
        conditions = [sample_condition() for _ in range(rng.choice([1, 1, 2, 3]))]
        exceptions = map(Negation, rng.sample(pairs, rng.choice([0, 0, 1, 1, 3])))
        return Rule(rng.choice(scenes), (*conditions, *exceptions))

    return list(dict.fromkeys(sample_rule() for _ in range(rule_count)))
