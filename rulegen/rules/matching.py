"""Matches and counts rules on batches of prepared products. Importing it does not load Spark."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pydantic import RootModel
from scipy.sparse import csr_array

from rulegen.jit import kernel
from rulegen.rules.bitsets import (
    NO_PAIR,
    count_intersection,
    find_set_bits,
    intersect_body,
    match_at_least,
    pack_columns,
    pack_mask,
)
from rulegen.rules.condition import Condition
from rulegen.rules.products import (
    MATCHING_COLUMNS,
    PairEncoder,
    ProductBatch,
    encode_links,
    get_labelled_mask,
)
from rulegen.rules.rule import MAX_BODY_LENGTH, MAX_EXCEPTION_COUNT, Rule, RuleCounts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

CountedRules = RootModel[list[tuple[Rule, RuleCounts]]]


class ConditionMatcher:
    """Matches a fixed list of conditions. It is picklable, for Spark workers."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        pairs = list(dict.fromkeys(pair for condition in conditions for pair in condition.pairs))
        pair_indices = {pair: index for index, pair in enumerate(pairs)}
        self.pair_encoder = PairEncoder(pairs)
        self.conditions = list(conditions)
        self.pair_indices = [
            np.array([pair_indices[pair] for pair in condition.pairs], np.int32)
            for condition in conditions
        ]

    def __call__(self, products: ProductBatch) -> np.ndarray:
        """Return the (condition_count, word_count) bitsets of the `products` that satisfy each."""
        pair_bits = pack_columns(self.pair_encoder(products))
        all_products = pack_mask(np.ones(products.num_rows, dtype=bool))
        bits = np.empty((len(self.conditions), pair_bits.shape[1]), np.uint64)
        for condition, pairs, matched in zip(self.conditions, self.pair_indices, bits, strict=True):
            match_at_least(pair_bits, pairs, condition.min_count, matched)
            if condition.is_negated:
                matched ^= all_products
        return bits


class RuleMatcher:
    """Matches a fixed list of rules. It is picklable, for Spark workers."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        conditions = list(dict.fromkeys(condition for rule in rules for condition in rule.body))
        condition_indices = {condition: index for index, condition in enumerate(conditions)}
        self.match_conditions = ConditionMatcher(conditions)
        self.scenes = sorted({rule.scene for rule in rules})
        self.scene_indices = _find_scene_indices(rules, self.scenes)
        """(rule_count,) indices into `scenes`."""
        self.bodies = np.full(
            (len(rules), MAX_BODY_LENGTH + MAX_EXCEPTION_COUNT), NO_PAIR, np.int32
        )
        for row, rule in enumerate(rules):
            self.bodies[row, : len(rule.body)] = [condition_indices[item] for item in rule.body]

    def count_matches(self, products: ProductBatch) -> np.ndarray:
        """Return a (rule_count, 3) array of matches, hits and unlabelled matches in `products`."""
        return _count_matches(
            self.match_conditions(products),
            pack_columns(encode_links(products, self.scenes)),
            pack_mask(get_labelled_mask(products)),
            self.bodies,
            self.scene_indices,
        )

    def match_products(self, products: ProductBatch) -> csr_array:
        """Return a (rule_count, product_count) matrix, true where a product has the body."""
        return self._match(products, np.arange(len(self.scene_indices), dtype=np.int32))

    def match_first_rule_per_scene(self, products: ProductBatch) -> csr_array:
        """Return `match_products`, with only the first rule for each product and scene."""
        return self._match(products, self.scene_indices)

    def _match(self, products: ProductBatch, group_indices: np.ndarray) -> csr_array:
        """Match each product to at most one rule of each group. `group_indices` is by rule."""
        all_products = pack_mask(np.ones(products.num_rows, dtype=bool))
        unmatched_by_group = np.tile(all_products, (group_indices.max(initial=0) + 1, 1))
        indptr, indices = _find_first_matches(
            self.match_conditions(products), self.bodies, group_indices, unmatched_by_group
        )
        shape = len(group_indices), products.num_rows
        return csr_array((np.ones(len(indices), dtype=bool), indices, indptr), shape=shape)


def _find_scene_indices(rules: Sequence[Rule], scenes: Sequence[str]) -> np.ndarray:
    scene_indices = {scene: index for index, scene in enumerate(scenes)}
    return np.array([scene_indices[rule.scene] for rule in rules], np.int32)


@kernel
def _count_matches(
    condition_bits: np.ndarray,
    scene_bits: np.ndarray,
    labelled_mask: np.ndarray,
    bodies: np.ndarray,
    scene_indices: np.ndarray,
) -> np.ndarray:
    """Return a (rule_count, 3) array of matches, hits and unlabelled matches."""
    counts = np.zeros((len(bodies), 3), np.int64)
    matched = np.empty_like(labelled_mask)
    for rule in range(len(bodies)):
        intersect_body(condition_bits, bodies[rule], matched)
        matches = count_intersection(matched, labelled_mask)
        hits = count_intersection(matched, scene_bits[scene_indices[rule]])
        unlabelled = count_intersection(matched, matched) - matches
        counts[rule, 0], counts[rule, 1], counts[rule, 2] = matches, hits, unlabelled
    return counts


@kernel
def _find_first_matches(
    condition_bits: np.ndarray,
    bodies: np.ndarray,
    group_indices: np.ndarray,
    unmatched_by_group: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the CSR `indptr` and `indices` of the products that each rule is first to match.

    `unmatched_by_group` is a (group_count, word_count) bitset, and is updated in place.
    """
    matched = np.empty(unmatched_by_group.shape[1], np.uint64)
    indptr = np.zeros(len(bodies) + 1, np.int64)
    products_by_rule = []
    for rule in range(len(bodies)):
        intersect_body(condition_bits, bodies[rule], matched)
        matched &= unmatched_by_group[group_indices[rule]]
        unmatched_by_group[group_indices[rule]] &= ~matched
        products_by_rule.append(find_set_bits(matched))
        indptr[rule + 1] = indptr[rule] + len(products_by_rule[rule])
    indices = np.empty(indptr[-1], np.int32)
    for rule in range(len(bodies)):
        indices[indptr[rule] : indptr[rule + 1]] = products_by_rule[rule]
    return indptr, indices


def count_rules(
    products: DataFrame, rules: Sequence[Rule], scene_links: Mapping[str, int]
) -> dict[Rule, RuleCounts]:
    """Return the exact counts of `rules` over `products`, computed on Spark.

    `scene_links` is the number of links of each scene, for head coverage.
    """
    if not rules:
        return {}
    matcher = RuleMatcher(rules)

    def count_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        totals = sum(
            map(matcher.count_matches, batches), np.zeros((len(matcher.scene_indices), 3), np.int64)
        )
        columns = [np.arange(len(totals)), *totals.T]
        yield pa.record_batch(columns, ["rule", "matches", "hits", "unlabelled"])

    table = (
        products.select(*(name for name in MATCHING_COLUMNS if name in products.columns))
        .mapInArrow(count_partition, "rule long, matches long, hits long, unlabelled long")
        .groupBy("rule")
        .sum("matches", "hits", "unlabelled")
        .toArrow()
    )
    return {
        rules[index]: RuleCounts(matches, hits, scene_links.get(rules[index].scene, 0), unlabelled)
        for index, matches, hits, unlabelled in sorted(
            zip(*table.to_pydict().values(), strict=True)
        )
    }


class RuleLinker:
    """Predicts the links of a rule set."""

    def __init__(self, rules: Sequence[Rule], scenes: Sequence[str]) -> None:
        """`scenes` are the output columns, and must include the scene of each of `rules`."""
        self.matcher = RuleMatcher(rules)
        self.scene_count = len(scenes)
        self.scene_indices = _find_scene_indices(rules, scenes)

    def __call__(self, products: ProductBatch) -> csr_array:
        """Return the (product_count, scene_count) matrix of links predicted for `products`."""
        matches = self.matcher.match_first_rule_per_scene(products).tocoo()
        cells = (matches.col, self.scene_indices[matches.row])
        return csr_array((matches.data, cells), shape=(products.num_rows, self.scene_count))
