"""Rule rows, the array form of rules that mining and selection work on.

`rows` is an int32 (rule_count, 1 + width) array. Column 0 is an index into `Sample.scenes`. The
other columns are the body: literals in any order, and `NO_PAIR` at any position. A literal is

| Bits | Field | Value |
| --- | --- | --- |
| 0 to 19 | pair | An index into `Sample.pairs` |
| 20 to 27 | min_count | Of its value set, or 0 |
| 28 to 30 | slot | 0 for a plain pair, 1 to 5 to tell a rule's sets apart, 6 for an exception |

The last two fields are its tag. A plain pair's tag is 0, so its literal is the pair's index.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from rulegen.catalogue.sample import Sample
from rulegen.jit import inner_kernel, kernel
from rulegen.rules.bitsets import NO_PAIR
from rulegen.rules.condition import Condition, Negation, ValueSet, build_condition
from rulegen.rules.rule import MAX_BODY_LENGTH, Rule

MIN_COUNT_UNIT = 1 << 20
SLOT_UNIT = 1 << 28
PAIR_MASK = MIN_COUNT_UNIT - 1
TAG_MASK = ~PAIR_MASK
EXCEPTION_TAG = 6 * SLOT_UNIT

MAX_LITERAL_COUNT = 32
"""The maximum number of values in a learned rule, over all its conditions."""
EMPTY_RULE_ROWS = np.empty((0, 1 + MAX_LITERAL_COUNT), np.int32)
EMPTY_CONJUNCTION_ROWS = np.empty((0, 1 + MAX_BODY_LENGTH), np.int32)
"""Rows of plain pairs need no more columns than these."""

_SCENE_KEY_SHIFT = 44


def get_body_lengths(rows: np.ndarray) -> np.ndarray:
    """Return the (rule_count,) number of literals, or values to read, in each of `rows`."""
    return (rows[:, 1:] != NO_PAIR).sum(axis=1)


def get_pair_indices(rows: np.ndarray) -> np.ndarray:
    """Return the bodies of `rows` without their tags."""
    return np.where(rows[:, 1:] == NO_PAIR, NO_PAIR, rows[:, 1:] & PAIR_MASK)


def stack_rows(*row_arrays: np.ndarray) -> np.ndarray:
    """Return the rows of `row_arrays`, padded to the greatest width among them."""
    shape = sum(map(len, row_arrays)), max(rows.shape[1] for rows in row_arrays)
    stacked, start = np.full(shape, NO_PAIR, np.int32), 0
    for rows in row_arrays:
        stacked[start : start + len(rows), : rows.shape[1]] = rows
        start += len(rows)
    return stacked


def deduplicate_rows(*row_arrays: np.ndarray) -> np.ndarray:
    """Return the distinct rules of `row_arrays`, sorted by scene."""
    rows = stack_rows(*row_arrays)
    return rows[np.unique(compute_row_keys(rows), return_index=True)[1]]


def compute_row_keys(rows: np.ndarray) -> np.ndarray:
    """Return a uint64 for each of `rows`: its scene, then a 44-bit hash of its conditions.

    The key does not depend on the order of literals, the numbering of slots or the row's width.
    """
    keys = np.empty(len(rows), np.uint64)
    _hash_rows(np.ascontiguousarray(rows, np.int32), np.zeros(8, np.uint64), keys)
    return keys


@kernel
def _hash_rows(rows: np.ndarray, slot_hashes: np.ndarray, keys: np.ndarray) -> None:
    """Write `compute_row_keys` to `keys`. `slot_hashes` is a zeroed buffer with one per slot."""
    for rule in range(len(rows)):
        for column in range(1, rows.shape[1]):
            literal = rows[rule, column]
            if literal != NO_PAIR:
                slot = literal // SLOT_UNIT
                content = literal % SLOT_UNIT + (SLOT_UNIT if literal >= EXCEPTION_TAG else 0)
                slot_hashes[slot] += _mix_bits(np.uint64(content + 1))
        body_hash = np.uint64(0)
        for slot in range(len(slot_hashes)):
            body_hash += _mix_bits(slot_hashes[slot])
            slot_hashes[slot] = 0
        scene_key = np.uint64(rows[rule, 0]) << np.uint64(_SCENE_KEY_SHIFT)
        keys[rule] = scene_key | (body_hash >> np.uint64(64 - _SCENE_KEY_SHIFT))


@inner_kernel
def _mix_bits(value: np.uint64) -> np.uint64:
    """Return the SplitMix64 finaliser of `value`, which maps 0 to 0."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def is_row_in(rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `rows` that are in `other_rows`."""
    if not len(other_rows):
        return np.zeros(len(rows), bool)
    keys, other_keys = compute_row_keys(rows), np.sort(compute_row_keys(other_rows))
    return other_keys[np.searchsorted(other_keys, keys) % len(other_keys)] == keys


def iter_scene_slices(rows: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Yield each scene index with its slice of `rows`, which must be sorted by scene."""
    scenes, starts = np.unique(rows[:, 0], return_index=True)
    for scene, start, stop in zip(scenes, starts, [*starts[1:], len(rows)], strict=False):
        yield int(scene), slice(start, stop)


def decode_rules(rows: np.ndarray, sample: Sample) -> list[Rule]:
    """Return the `Rule` of each of `rows`, whose indices refer to `sample`."""
    return [
        Rule(sample.scenes[scene].key, _decode_body(body, sample), sample.scenes[scene].shown)
        for scene, *body in rows.tolist()
    ]


def _decode_body(body: list[int], sample: Sample) -> tuple[Condition, ...]:
    literals = [literal for literal in body if literal != NO_PAIR]
    conditions: list[Condition] = []
    for tag in {literal & TAG_MASK for literal in literals}:
        pairs = [sample.pairs[item & PAIR_MASK] for item in literals if item & TAG_MASK == tag]
        if tag == 0:
            conditions += pairs
        elif tag == EXCEPTION_TAG:
            conditions += map(Negation, pairs)
        else:
            conditions.append(build_condition(pairs, tag % SLOT_UNIT // MIN_COUNT_UNIT))
    return tuple(conditions)


class RuleEncoder:
    """Converts rules to rule rows, with the indices of one sample."""

    def __init__(self, sample: Sample) -> None:
        self.scene_indices = {scene.key: index for index, scene in enumerate(sample.scenes)}
        self.pair_indices = {pair: index for index, pair in enumerate(sample.pairs)}

    def can_encode(self, rule: Rule) -> bool:
        return rule.scene in self.scene_indices and all(
            pair in self.pair_indices for pair in rule.pairs
        )

    def __call__(self, rules: Iterable[Rule]) -> np.ndarray:
        """Return the rows of `rules`, omitting any that `can_encode` rejects.

        They are wider than `EMPTY_RULE_ROWS` if a hand-written rule needs it.
        """
        rows = [np.array([self._encode_rule(rule)]) for rule in filter(self.can_encode, rules)]
        return stack_rows(EMPTY_RULE_ROWS, *rows)

    def _encode_rule(self, rule: Rule) -> list[int]:
        row = [self.scene_indices[rule.scene]]
        # Exceptions come last in a body, so a set's position is a valid slot.
        for slot, condition in enumerate(rule.body, start=1):
            tag = EXCEPTION_TAG if condition.is_negated else 0
            if isinstance(condition, ValueSet):
                tag = slot * SLOT_UNIT + condition.min_count * MIN_COUNT_UNIT
            row += [tag + self.pair_indices[pair] for pair in condition.pairs]
        return row


@kernel
def get_body_length(body: np.ndarray) -> int:
    """Return the number of literals in `body`."""
    length = 0
    for literal in body:
        length += literal != NO_PAIR
    return length


@inner_kernel
def is_set_member(literal: int) -> bool:
    return SLOT_UNIT <= literal < EXCEPTION_TAG


@inner_kernel
def get_min_count(literal: int) -> int:
    """Return the `min_count` of the condition that the positive `literal` belongs to."""
    return max(literal % SLOT_UNIT // MIN_COUNT_UNIT, 1)


@kernel
def match_literals(pair_bits: np.ndarray, body: np.ndarray, matched: np.ndarray) -> None:
    """Remove from the bitset `matched` the products that do not satisfy `body`.

    `pair_bits` is (pair_count, word_count).
    """
    word_count, finished_slots = len(matched), 0
    for index in range(len(body)):
        literal = body[index]
        if literal == NO_PAIR:
            continue
        if not is_set_member(literal):
            bits = pair_bits[literal & PAIR_MASK]
            inversion = ~np.uint64(0) if literal >= EXCEPTION_TAG else np.uint64(0)
            for word in range(word_count):
                matched[word] &= bits[word] ^ inversion
        elif not finished_slots >> (literal // SLOT_UNIT) & 1:
            finished_slots |= 1 << (literal // SLOT_UNIT)
            levels = build_count_levels(matched, get_min_count(literal))
            for member in range(index, len(body)):
                if body[member] & TAG_MASK == literal & TAG_MASK:
                    add_to_count_levels(levels, pair_bits[body[member] & PAIR_MASK])
            satisfied = levels[len(levels) - 1]
            for word in range(word_count):
                matched[word] = satisfied[word]


@inner_kernel
def build_count_levels(products: np.ndarray, max_count: int) -> np.ndarray:
    """Return bitsets whose row k has the `products` with at least k pairs of an empty set."""
    levels = np.empty((max_count + 1, len(products)), np.uint64)
    for count in range(max_count + 1):
        level = levels[count]
        for word in range(len(products)):
            level[word] = products[word] if count == 0 else np.uint64(0)
    return levels


@inner_kernel
def add_to_count_levels(levels: np.ndarray, bits: np.ndarray) -> None:
    """Update `levels` for one more pair of the set, which the products `bits` have."""
    for count in range(len(levels) - 1, 0, -1):
        level, lower_level = levels[count], levels[count - 1]
        for word in range(len(bits)):
            level[word] |= lower_level[word] & bits[word]
