"""The gain that each value in a rule must bring: a prior for short rules that name values."""

import numpy as np
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample
from rulegen.jit import inner_kernel, kernel
from rulegen.rules.bitsets import NO_PAIR
from rulegen.selection.encoding import EXCEPTION_TAG, PAIR_MASK, SLOT_UNIT, is_set_member
from rulegen.selection.pair_counts import NO_PROPERTY, get_property_indices

PAIR_COST = 0.9
"""The gain that each plain pair after the first must bring."""
_SET_VALUE_COST = 0.7
_EXCEPTION_COST = 1.6
_COST_PER_LOG_VALUE_COUNT = 0.05
"""The best of many values gains more by chance than the best of few."""
_MIN_GROUP_COUNT = 3
"""A value that only one or two products and their variants have is not in a set or exception."""
PROHIBITIVE_COST = 1e6
_KIND_COSTS = {"value": 0.0, "range": 0.02, "word": 0.01, "has": 1.5}

# The rows of `compute_literal_costs`.
AS_CONDITION, AS_SET_VALUE, AS_EXCEPTION = range(3)


def compute_literal_costs(sample: Sample) -> np.ndarray:
    """Return the (3, pair_count) cost of each pair as a condition, set value and exception."""
    properties = get_property_indices(sample.pairs)
    value_counts = np.bincount(properties - NO_PROPERTY)[properties - NO_PROPERTY]
    choice_costs = _COST_PER_LOG_VALUE_COUNT * np.log(value_counts)
    kind_costs = np.array([_KIND_COSTS[pair.kind] for pair in sample.pairs])
    costs = kind_costs + np.array(
        [
            np.full(len(properties), PAIR_COST),
            _SET_VALUE_COST + choice_costs,
            _EXCEPTION_COST + choice_costs,
        ]
    )
    costs[AS_SET_VALUE:, _count_groups_by_pair(sample) < _MIN_GROUP_COUNT] += PROHIBITIVE_COST
    return costs


def _count_groups_by_pair(sample: Sample) -> np.ndarray:
    """Return the number of groups of duplicates and variants that have each pair."""
    groups = np.unique(sample.group, return_inverse=True)[1]
    membership = csr_array((np.ones(len(groups), bool), (groups, np.arange(len(groups)))))
    return np.bincount((membership @ sample.pair_matrix).indices, minlength=len(sample.pairs))


@kernel
def compute_body_costs(literal_costs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (rule_count,) costs of the bodies of `rows`."""
    costs = np.empty(len(rows))
    for rule in range(len(rows)):
        costs[rule] = compute_body_cost(literal_costs, rows[rule, 1:])
    return costs


@inner_kernel
def compute_body_cost(literal_costs: np.ndarray, body: np.ndarray) -> float:
    """Return the cost of `body`. The first value of a set costs what a plain pair does."""
    cost, seen_slots = -PAIR_COST, 0
    for literal in body:
        if literal == NO_PAIR:
            continue
        role = AS_EXCEPTION if literal >= EXCEPTION_TAG else AS_CONDITION
        if is_set_member(literal) and seen_slots >> (literal // SLOT_UNIT) & 1:
            role = AS_SET_VALUE
        seen_slots |= 1 << (literal // SLOT_UNIT)
        cost += literal_costs[role, literal & PAIR_MASK]
    return cost
