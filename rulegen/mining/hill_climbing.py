"""Hill climbing on one rule body, scored by its exact gain on the uncovered products.

Counts by pair rank the candidate moves of each kind. `_try_body` scores a move exactly, and is the
only function that changes the body. See `selection.encoding` for literals, tags and slots.
"""

from typing import NamedTuple

import numpy as np

from rulegen.jit import compile_kernel, inner_kernel, kernel
from rulegen.rules.bitsets import NO_PAIR
from rulegen.selection.encoding import (
    EXCEPTION_TAG,
    MIN_COUNT_UNIT,
    PAIR_MASK,
    SLOT_UNIT,
    TAG_MASK,
    add_to_count_levels,
    build_count_levels,
    get_body_length,
    get_min_count,
    is_set_member,
    match_literals,
)
from rulegen.selection.fold_data import SceneParameters, count_weighted
from rulegen.selection.gain import compute_gain
from rulegen.selection.literal_costs import (
    AS_CONDITION,
    AS_EXCEPTION,
    AS_SET_VALUE,
    PROHIBITIVE_COST,
    compute_body_cost,
)
from rulegen.selection.pair_counts import ANY_PROPERTY, PairIndex, count_pairs

_MAX_PASSES = 10
_MIN_IMPROVEMENT = 1e-6
_MAX_FAILED_MOVES = 2
_MAX_LEARNED_MIN_COUNT = 4
_FITTED_PROPERTY_COUNT = 2
_MIN_REPLACEMENT_HIT_FRACTION = 0.01
_CONFIDENCE_PENALTY = 3.0
"""The score that a body loses for each hit that it lacks to reach the confidence floor."""

# The entries of `ClimbingTask.state`.
STATE_SIZE = 2
_SCORE, _RANKING_THRESHOLD = range(STATE_SIZE)


class ClimbingLimits(NamedTuple):
    """The rule language, and the evidence that a move needs."""

    max_condition_count: int
    max_exception_count: int
    max_set_size: int
    min_value_hits: float
    """The sampled hits that a new value must add, or the misses that an exception must remove."""


class ClimbingTask(NamedTuple):
    """The data of one scene in one fold. A mask is a (word_count,) bitset of products."""

    pair_index: PairIndex
    literal_costs: np.ndarray
    linked_mask: np.ndarray
    train_mask: np.ndarray
    uncovered_mask: np.ndarray
    parameters: SceneParameters
    precision_threshold: float
    limits: ClimbingLimits
    state: np.ndarray
    """(STATE_SIZE,): the current body's score, and the threshold at which moves are ranked.

    That is the confidence floor while the body is below it.
    """


def compile_climb_body() -> None:
    """Compile `climb_body`, or load it from the cache, for the types that local search passes."""
    mask, indices = np.zeros(1, np.uint64), np.zeros(1, np.int32)
    weights = np.zeros(1, np.int64)
    task = ClimbingTask(
        pair_index=PairIndex(mask[None], weights, weights, indices, indices, property_count=0),
        literal_costs=np.zeros((1, 1)),
        linked_mask=mask,
        train_mask=mask,
        uncovered_mask=mask,
        parameters=SceneParameters(*[0.0] * len(SceneParameters._fields)),
        precision_threshold=0.0,
        limits=ClimbingLimits(0, 0, 0, 0.0),
        state=np.zeros(STATE_SIZE),
    )
    compile_kernel(climb_body, task, indices)


@kernel
def climb_body(task: ClimbingTask, body: np.ndarray) -> float:
    """Improve `body` in place until no move gains, and return its score.

    The score is the gain, less penalties for missing the scene's thresholds. An empty `body` starts
    from the best value set or threshold.
    """
    task.state[_SCORE] = -np.inf
    _try_body(task, body, body)
    if get_body_length(body) == 0:
        task.state[_SCORE] = -np.inf
        if not _replace_conditions(task, body):
            return -np.inf
    for _ in range(_MAX_PASSES):
        has_changed = _remove_literals(task, body)
        has_changed |= _merge_conditions(task, body)
        has_changed |= _widen_conditions(task, body)
        has_changed |= _add_condition(task, body)
        if not has_changed and not _replace_conditions(task, body):
            break
    return task.state[_SCORE]


@inner_kernel
def _try_body(task: ClimbingTask, body: np.ndarray, trial: np.ndarray) -> bool:
    """Copy `trial` to `body` if it scores higher."""
    parameters, state, threshold = task.parameters, task.state, task.precision_threshold
    weights, sample_weight = task.pair_index.word_weights, parameters.sample_weight
    matched = _match_products(task.pair_index.pair_bits, trial, task.train_mask)
    matches, hits = count_weighted(matched, matched, task.linked_mask, weights)
    new_matches, new_hits = count_weighted(matched, task.uncovered_mask, task.linked_mask, weights)
    cost = compute_body_cost(task.literal_costs, trial)
    score = compute_gain(parameters, new_matches, new_hits, cost, threshold)
    floor = parameters.min_confidence
    is_below_floor = hits < floor * matches
    if is_below_floor:
        score -= 1 + _CONFIDENCE_PENALTY * (floor * matches - hits) / sample_weight
    if hits < parameters.min_hits:
        score -= 1 + (parameters.min_hits - hits) / sample_weight
    if score <= state[_SCORE] + _MIN_IMPROVEMENT:
        return False
    state[_SCORE] = score
    state[_RANKING_THRESHOLD] = max(threshold, floor) if is_below_floor else threshold
    for index in range(len(body)):
        body[index] = trial[index]
    return True


@inner_kernel
def _remove_literals(task: ClimbingTask, body: np.ndarray) -> bool:
    """Try `body` without each literal, and with each set's `min_count` lowered."""
    has_changed = False
    for index in range(len(body)):
        if body[index] == NO_PAIR:
            continue
        trial = body.copy()
        if is_set_member(body[index]) and _starts_condition(body, index):
            _relax_condition(trial, index)
            if count_conditions(trial) > 0 and _try_body(task, body, trial):
                has_changed = True
                continue
            trial = body.copy()
        tag, trial[index] = body[index] & TAG_MASK, NO_PAIR
        if is_set_member(tag) and _count_tag(trial, tag) <= get_min_count(tag):
            # All the remaining values are required, so they are plain pairs.
            _replace_tag(trial, tag, 0)
        if 0 < count_conditions(trial) <= task.limits.max_condition_count:
            has_changed |= _try_body(task, body, trial)
    return has_changed


@inner_kernel
def _merge_conditions(task: ClimbingTask, body: np.ndarray) -> bool:
    """Try one threshold in place of a set and another condition of the same property."""
    properties = task.pair_index.pair_properties
    for first in range(len(body)):
        if not is_set_member(body[first]) or not _starts_condition(body, first):
            continue
        for second in range(len(body)):
            if second == first or not _starts_condition(body, second):
                continue
            min_count = get_min_count(body[first]) + get_min_count(body[second])
            if properties[body[first] & PAIR_MASK] != properties[body[second] & PAIR_MASK]:
                continue
            trial, tag = body.copy(), body[first] & TAG_MASK
            if is_set_member(body[second]):
                _replace_tag(trial, body[second] & TAG_MASK, tag)
            else:
                trial[second] += tag
            size = _count_tag(trial, tag)
            _replace_tag(trial, tag, tag - tag % SLOT_UNIT + min_count * MIN_COUNT_UNIT)
            is_allowed = size <= task.limits.max_set_size and min_count <= _MAX_LEARNED_MIN_COUNT
            if is_allowed and _try_body(task, body, trial):
                return True
    return False


@inner_kernel
def _widen_conditions(task: ClimbingTask, body: np.ndarray) -> bool:
    """Try more values in each condition, from the products that it misses by one value."""
    pair_index, limits, has_changed = task.pair_index, task.limits, False
    sample_weight, cost_factor = task.parameters.sample_weight, task.parameters.cost_factor
    for index in range(len(body)):
        if limits.max_set_size == 1 or not _starts_condition(body, index):
            continue
        property_index = pair_index.pair_properties[body[index] & PAIR_MASK]
        value_cost = task.literal_costs[AS_SET_VALUE, body[index] & PAIR_MASK]
        if property_index < 0 or value_cost >= PROHIBITIVE_COST:
            continue
        trial = body.copy()
        _relax_condition(trial, index)
        near_misses = _match_products(pair_index.pair_bits, trial, task.uncovered_mask)
        matched = _match_products(pair_index.pair_bits, body, near_misses)
        for word in range(len(matched)):
            near_misses[word] &= ~matched[word]
        min_hits = limits.min_value_hits * sample_weight
        pairs, matches, hits = count_pairs(
            pair_index, near_misses, task.linked_mask, property_index, min_hits
        )
        gains = np.empty(len(pairs))
        for item in range(len(pairs)):
            surplus = (hits[item] - task.precision_threshold * matches[item]) / sample_weight
            gains[item] = surplus - cost_factor * task.literal_costs[AS_SET_VALUE, pairs[item]]
        failure_count = 0
        while failure_count < _MAX_FAILED_MOVES:
            best, trial = pop_best(gains, 0.0), body.copy()
            if best < 0:
                break
            if not is_set_member(trial[index]):
                trial[index] += _find_free_slot(trial) + MIN_COUNT_UNIT
            tag = trial[index] & TAG_MASK
            if _count_tag(trial, tag) >= limits.max_set_size:
                break
            if _add_literal(trial, tag + pairs[best]):
                is_accepted = _try_body(task, body, trial)
                has_changed |= is_accepted
                failure_count += not is_accepted
    return has_changed


@inner_kernel
def _add_condition(task: ClimbingTask, body: np.ndarray) -> bool:
    """Try the best further pair or exception, from the uncovered products that `body` matches."""
    pair_index, limits, sample_weight = task.pair_index, task.limits, task.parameters.sample_weight
    matched = _match_products(pair_index.pair_bits, body, task.uncovered_mask)
    total_matches, total_hits = count_weighted(
        matched, matched, task.linked_mask, pair_index.word_weights
    )
    if total_hits == total_matches:
        return False
    pairs, matches, hits = count_pairs(pair_index, matched, task.linked_mask, ANY_PROPERTY, 0.0)
    allows_pair = count_conditions(body) < limits.max_condition_count
    allows_exception = _count_tag(body, EXCEPTION_TAG) < limits.max_exception_count
    threshold = task.state[_RANKING_THRESHOLD]
    # Each pair has two moves: require it, at an even index, and exclude it, at an odd one.
    gains = np.empty(2 * len(pairs))
    for item in range(len(pairs)):
        for is_exception in range(2):
            lost_matches = matches[item] if is_exception else total_matches - matches[item]
            lost_hits = hits[item] if is_exception else total_hits - hits[item]
            gain = (threshold * lost_matches - lost_hits) / sample_weight
            is_allowed = allows_exception if is_exception else allows_pair
            if not is_allowed or lost_matches - lost_hits < limits.min_value_hits * sample_weight:
                gain = -np.inf
            role = AS_EXCEPTION if is_exception else AS_CONDITION
            gains[2 * item + is_exception] = (
                gain - task.parameters.cost_factor * task.literal_costs[role, pairs[item]]
            )
    for _ in range(_MAX_FAILED_MOVES):
        best, trial = pop_best(gains, 0.0), body.copy()
        if best < 0:
            break
        literal = best % 2 * EXCEPTION_TAG + pairs[best // 2]
        if _add_literal(trial, literal) and _try_body(task, body, trial):
            return True
    return False


@inner_kernel
def _replace_conditions(task: ClimbingTask, body: np.ndarray) -> bool:
    """Try a new pair, set or threshold in place of each condition of `body`, and beside them."""
    pair_index, limits, has_changed = task.pair_index, task.limits, False
    min_hits = limits.min_value_hits * task.parameters.sample_weight
    for index in range(len(body) + 1):
        base = body.copy()
        if index < len(body):
            if not _starts_condition(body, index):
                continue
            # Replacing the only condition is a search from the empty body. That is worth its time
            # only for a pair that names no value.
            names_value = pair_index.pair_properties[body[index] & PAIR_MASK] >= 0
            if names_value and count_conditions(body) == 1:
                continue
            for _ in range(get_min_count(body[index])):
                _relax_condition(base, index)
        elif count_conditions(body) >= limits.max_condition_count:
            continue
        context = _match_products(pair_index.pair_bits, base, task.uncovered_mask)
        total_matches, total_hits = count_weighted(
            context, context, task.linked_mask, pair_index.word_weights
        )
        required_hits = max(min_hits, _MIN_REPLACEMENT_HIT_FRACTION * total_hits)
        pairs, matches, hits = count_pairs(
            pair_index, context, task.linked_mask, ANY_PROPERTY, required_hits
        )
        gains, z_scores = np.empty(len(pairs)), np.empty(len(pairs))
        for item in range(len(pairs)):
            cost = task.literal_costs[AS_CONDITION, pairs[item]]
            gains[item] = compute_gain(
                task.parameters, matches[item], hits[item], cost, task.state[_RANKING_THRESHOLD]
            )
            expected_hits = matches[item] * (total_hits / total_matches)
            z_scores[item] = (hits[item] - expected_hits) / np.sqrt(matches[item] + min_hits)
        best, trial = pop_best(gains, -np.inf), base.copy()
        if best >= 0 and _add_literal(trial, pairs[best]):
            has_changed |= _try_body(task, body, trial)
        for _ in range(_FITTED_PROPERTY_COUNT if limits.max_set_size > 1 else 0):
            trial = base.copy()
            if _add_fitted_set(task, trial, context, pairs, z_scores):
                has_changed |= _try_body(task, body, trial)
    return has_changed


@inner_kernel
def _add_fitted_set(
    task: ClimbingTask,
    body: np.ndarray,
    context: np.ndarray,
    pairs: np.ndarray,
    z_scores: np.ndarray,
) -> bool:
    """Add to `body` the best "at least k of a property's n `pairs` with the highest `z_scores`".

    `context` has the uncovered products that `body` matches. The property is the one with the
    most association, and its `z_scores` are set to 0, so that the next call takes another.
    """
    pair_index, properties = task.pair_index, task.pair_index.pair_properties
    associations = np.zeros(pair_index.property_count)
    for item in range(len(pairs)):
        if task.literal_costs[AS_SET_VALUE, pairs[item]] >= PROHIBITIVE_COST:
            z_scores[item] = 0
        if properties[pairs[item]] >= 0 and z_scores[item] > 0:
            associations[properties[pairs[item]]] += z_scores[item] * z_scores[item]
    property_index, ranking = pop_best(associations, 0.0), np.zeros(len(pairs))
    if property_index < 0:
        return False
    for item in range(len(pairs)):
        if properties[pairs[item]] == property_index:
            ranking[item], z_scores[item] = z_scores[item], 0
    levels = build_count_levels(context, _MAX_LEARNED_MIN_COUNT)
    trial, slot_tag = body.copy(), _find_free_slot(body)
    best_gain, size, cost = -np.inf, 0, 0.0
    while size < task.limits.max_set_size:
        best = pop_best(ranking, 0.0)
        if best < 0:
            break
        if not _add_literal(trial, slot_tag + pairs[best]):
            continue
        size, cost = size + 1, cost + task.literal_costs[AS_SET_VALUE, pairs[best]]
        add_to_count_levels(levels, pair_index.pair_bits[pairs[best]])
        for min_count in range(1, min(size, _MAX_LEARNED_MIN_COUNT + 1)):
            matches, hits = count_weighted(
                levels[min_count], context, task.linked_mask, pair_index.word_weights
            )
            if hits == 0:
                break
            gain = compute_gain(
                task.parameters, matches, hits, cost, task.state[_RANKING_THRESHOLD]
            )
            if gain > best_gain:
                best_gain = gain
                for index in range(len(body)):
                    body[index] = trial[index]
                _replace_tag(body, slot_tag, slot_tag + min_count * MIN_COUNT_UNIT)
    return best_gain > -np.inf


@inner_kernel
def _match_products(pair_bits: np.ndarray, body: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return the bitset of the `products` that satisfy `body`."""
    matched = products.copy()
    match_literals(pair_bits, body, matched)
    return matched


@inner_kernel
def pop_best(scores: np.ndarray, min_score: float) -> int:
    """Return the index of the highest of `scores` above `min_score`, or -1, and disable it."""
    best = -1
    for index in range(len(scores)):
        if scores[index] > min_score:
            best, min_score = index, scores[index]
    if best >= 0:
        scores[best] = -np.inf
    return best


@inner_kernel
def _starts_condition(body: np.ndarray, index: int) -> bool:
    """Return whether `body[index]` is a plain pair or the first value of a set."""
    if not is_set_member(body[index]):
        return 0 <= body[index] < SLOT_UNIT
    first = 0
    while body[first] & TAG_MASK != body[index] & TAG_MASK:
        first += 1
    return first == index


@kernel
def count_conditions(body: np.ndarray) -> int:
    """Return the number of conditions of `body`, beside its exceptions."""
    count = 0
    for index in range(len(body)):
        count += _starts_condition(body, index)
    return count


@inner_kernel
def _count_tag(body: np.ndarray, tag: int) -> int:
    count = 0
    for literal in body:
        count += literal & TAG_MASK == tag
    return count


@inner_kernel
def _replace_tag(body: np.ndarray, tag: int, new_tag: int) -> None:
    for index in range(len(body)):
        if body[index] & TAG_MASK == tag:
            body[index] += new_tag - tag


@inner_kernel
def _relax_condition(body: np.ndarray, index: int) -> None:
    """Lower by one the `min_count` of the condition of `body[index]`. At 0 it is removed."""
    literal = body[index]
    for member in range(len(body)):
        is_in_set = is_set_member(literal) and body[member] & TAG_MASK == literal & TAG_MASK
        if is_in_set or member == index:
            body[member] = body[member] - MIN_COUNT_UNIT if get_min_count(literal) > 1 else NO_PAIR


@inner_kernel
def _find_free_slot(body: np.ndarray) -> int:
    """Return the tag, without a `min_count`, of the first slot that no set of `body` has."""
    used_slots, slot = 0, 1
    for literal in body:
        if literal != NO_PAIR:
            used_slots |= 1 << (literal // SLOT_UNIT)
    while used_slots >> slot & 1:
        slot += 1
    return slot * SLOT_UNIT


@inner_kernel
def _add_literal(body: np.ndarray, literal: int) -> bool:
    """Add `literal` to `body`. Return False if `body` is full or already tests its pair."""
    free_index = -1
    for index in range(len(body) - 1, -1, -1):
        if body[index] == NO_PAIR:
            free_index = index
        elif body[index] & PAIR_MASK == literal & PAIR_MASK:
            return False
    if free_index >= 0:
        body[free_index] = literal
    return free_index >= 0
