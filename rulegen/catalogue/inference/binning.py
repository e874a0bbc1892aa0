"""Quantile binning of a numeric property, with rounded edges and hysteresis."""

import math
from collections.abc import Sequence

import numpy as np

_QUANTILES = np.arange(1, 6) / 6
_QUANTILE_TOLERANCE = 0.08
_MIN_DISTINCT_COUNT = 5


def choose_bin_edges(numbers: np.ndarray, previous_edges: Sequence[float] = ()) -> list[float]:
    """Return the roundest number near each sextile of `numbers`, in ascending order.

    Rounding keeps the edges stable under small changes. `previous_edges` is returned instead while
    its largest bin is not much larger than that of the new edges.
    """
    values = np.sort(np.asarray(numbers, dtype=float))
    if len(np.unique(values)) < _MIN_DISTINCT_COUNT:
        return []
    candidates = set()
    for quantile in _QUANTILES:
        bounds = [quantile - _QUANTILE_TOLERANCE, quantile + _QUANTILE_TOLERANCE]
        low, high = np.quantile(values, bounds, method="lower")
        candidates.add(_find_roundest_number(float(low), float(high)))
    edges = _remove_empty_bins(values, sorted(candidates))
    if previous_edges and (
        _compute_max_bin_fraction(values, previous_edges)
        <= _compute_max_bin_fraction(values, edges) + 2 * _QUANTILE_TOLERANCE
    ):
        return list(previous_edges)
    return edges


def _find_roundest_number(low: float, high: float) -> float:
    """Return the roundest number in (`low`, `high`], or `high` if the interval is empty.

    `low` is excluded because an edge at `low` would have none of the interval's values below it.
    """
    if low == high:
        return high
    if low < 0 <= high:
        return 0.0
    max_exponent = math.ceil(math.log10(max(abs(low), abs(high))))
    for exponent in range(max_exponent, max_exponent - 15, -1):
        for step in (10.0**exponent, 10.0**exponent / 2):
            edge = float(f"{(math.floor(low / step + 1e-9) + 1) * step:.14g}")
            if low < edge <= high:
                return edge
    return high


def _remove_empty_bins(sorted_values: np.ndarray, edges: list[float]) -> list[float]:
    """Return the `edges` whose bin below contains some of `sorted_values`."""
    bin_sizes = np.diff(np.searchsorted(sorted_values, edges), prepend=0)
    return [edge for edge, bin_size in zip(edges, bin_sizes, strict=True) if bin_size > 0]


def _compute_max_bin_fraction(sorted_values: np.ndarray, edges: Sequence[float]) -> float:
    """Return the fraction of `sorted_values` in the largest bin that `edges` defines."""
    bin_sizes = np.diff(np.searchsorted(sorted_values, edges), prepend=0, append=len(sorted_values))
    return bin_sizes.max() / len(sorted_values)
