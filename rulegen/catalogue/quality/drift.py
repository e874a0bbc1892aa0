"""Checks the null rate, values, units and range of each property against the previous run.

Where both runs have enough products in common, only those are compared. New products, brands and
seasons then cannot fail a check, and a change of format is visible even if it is small.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import pandas as pd

from rulegen.catalogue.quality.data_profile import DataProfile
from rulegen.catalogue.quality.engine import Expectation, evaluate_expectations
from rulegen.catalogue.schema import strip_unit
from rulegen.catalogue.summary import CatalogueSummary, DataCheck
from rulegen.rules.pair import Pair
from rulegen.text.formatting import format_count, format_name_list

MAX_UNUSED_PROPERTY_COUNT = 20
"""The most common properties are checked, besides all that approved rules use."""
MIN_PRODUCT_COUNT = 20
MIN_VALUE_PRODUCT_COUNT = 5
MAX_VALUE_COUNT = 5_000
# Without common products, only a few values that repeat are compared: brands may all be new.
MAX_CLOSED_SET_SIZE = 20
MIN_REPEATED_FRACTION = 0.95
MAX_OUTLIER_FACTOR = 10
MIN_INLIER_FRACTION = 0.9
_NOT_A_NUMBER = "as text"


@dataclass(frozen=True)
class _Limits:
    max_null_rate_increase: float
    min_known_value_fraction: float
    max_unit_fraction_decrease: float
    max_scale_factor: float


# A half-price sale passes. Pounds for kilograms (2.2) and centimetres for inches (2.54) do not.
_SAME_PRODUCT_LIMITS = _Limits(0.2, 0.5, 0.2, 2.1)
_OTHER_PRODUCT_LIMITS = _Limits(0.5, 0.05, 0.5, 8)


class DriftKind(StrEnum):
    """Each value is the name of a check."""

    NULL_RATE = "Properties are filled in as before"
    VALUES = "Values are spelled as before"
    UNITS = "Units are as before"
    RANGE = "Numbers are on the same scale as before"


@dataclass(frozen=True)
class _ColumnExpectation:
    """An expectation of `type` with `arguments`, over the values in `column`."""

    kind: DriftKind
    column: pd.Series
    type: str
    arguments: Mapping[str, Any]
    describe_failure: Callable[[Mapping[str, Any]], str]
    """Takes the observations of the failed expectation."""


def check_drift(
    previous: DataProfile,
    current: DataProfile,
    summary: CatalogueSummary,
    approved_pairs: Collection[Pair],
) -> list[DataCheck]:
    """Return a check for each failure of `current`, and one for each kind with no failure.

    `summary` is that of the current run. A change of format is blocking if it affects a property
    whose values or ranges are among `approved_pairs`.
    """
    comparison = _ProfileComparison(previous, current)
    display_names = {entry.key: entry.shown for entry in summary.properties}
    required_pairs: dict[tuple[str, str], list[Pair]] = {}
    for pair in approved_pairs:
        if pair.kind != "has":
            name = pair.property if pair.property in display_names else strip_unit(pair.property)
            kind = "value" if pair.kind == "range" else pair.kind
            required_pairs.setdefault((kind, name), []).append(pair)
    learned_keys = [("value", entry.key) for entry in summary.properties if not entry.dropped]
    entries = [
        (key, expectation)
        for key in dict.fromkeys(
            [*sorted(required_pairs), *learned_keys[:MAX_UNUSED_PROPERTY_COUNT]]
        )
        for expectation in comparison.build_expectations(
            *key, display_names.get(key[1], key[1] or "The title"), required_pairs.get(key, [])
        )
    ]
    # Shorter columns are padded with nulls, which these expectations ignore.
    frame = pd.DataFrame(
        {
            str(index): expectation.column.reset_index(drop=True)
            for index, (_, expectation) in enumerate(entries)
        }
    )
    results = evaluate_expectations(
        frame,
        [
            Expectation(expectation.type, {"column": str(index), **expectation.arguments})
            for index, (_, expectation) in enumerate(entries)
        ],
    )

    checks = []
    for drift_kind in DriftKind:
        checked_keys, failures = set(), {}
        for (key, expectation), result in zip(entries, results, strict=True):
            if expectation.kind is drift_kind:
                checked_keys.add(key)
                if not result.passed and key not in failures:
                    failures[key] = expectation.describe_failure(result.observations)
        for key, message in failures.items():
            is_blocking = key in required_pairs and drift_kind is not DriftKind.NULL_RATE
            if is_blocking:
                message += " Approved rules use it, and would miss links or give wrong ones."
            checks.append(
                DataCheck(name=drift_kind, passed=False, detail=message, blocking=is_blocking)
            )
        if checked_keys and not failures:
            detail = (
                f"Properties compared with the last run: {len(checked_keys):,}, "
                f"on {format_count(len(comparison.current.product_ids), 'product')}."
            )
            checks.append(DataCheck(name=drift_kind, passed=True, detail=detail))
    return checks


class _ProfileComparison:
    """Derives expectations about the profile `current` from the profile `previous`.

    In its methods, `name` is a normalised property and `subject` is its display name.
    """

    def __init__(self, previous: DataProfile, current: DataProfile) -> None:
        common_ids = previous.product_ids.intersection(current.product_ids)
        self.is_paired = len(common_ids) >= MIN_PRODUCT_COUNT
        self.limits = _SAME_PRODUCT_LIMITS if self.is_paired else _OTHER_PRODUCT_LIMITS
        self.all_previous, self.all_current = previous, current
        self.previous = previous.select_products(common_ids) if self.is_paired else previous
        self.current = current.select_products(common_ids) if self.is_paired else current

    def build_expectations(
        self, kind: str, name: str, subject: str, required_pairs: Collection[Pair]
    ) -> Iterator[_ColumnExpectation]:
        """Yield the expectations about the pairs of `kind`. Approved rules use `required_pairs`."""
        before, after = self.previous.get_rows(kind, name), self.current.get_rows(kind, name)
        min_count = MIN_VALUE_PRODUCT_COUNT if self.is_paired else MIN_PRODUCT_COUNT
        if kind == "value" and len(before) >= MIN_PRODUCT_COUNT:
            yield self._expect_null_rate(before, after, subject)
        if self.is_paired:  # A product that has gained or lost the property is no format change.
            before = before[before["id"].isin(after["id"].to_numpy())]
            after = after[after["id"].isin(before["id"].to_numpy())]
        if min(before["id"].nunique(), after["id"].nunique()) < min_count:
            return
        numbers = self.previous.get_rows("number", name)
        is_numeric = kind == "value" and 2 * len(numbers) >= len(self.previous.get_rows(kind, name))
        if is_numeric or any(pair.kind == "range" for pair in required_pairs):
            yield from self._expect_numbers(before, after, name, subject)
        elif self.is_paired or (required_pairs and _is_closed_set(before["value"])):
            yield from self._expect_known_values(before, after, subject)
        if self.is_paired:
            values = {pair.value for pair in required_pairs if pair.kind == kind}
            yield from self._expect_required_values(before, after, values, subject)

    def _expect_null_rate(
        self, before: pd.DataFrame, after: pd.DataFrame, subject: str
    ) -> _ColumnExpectation:
        previous_rate = 1 - before["id"].nunique() / len(self.previous.product_ids)
        is_null = ~self.current.product_ids.isin(after["id"].to_numpy())
        return _ColumnExpectation(
            DriftKind.NULL_RATE,
            pd.Series(is_null, dtype=float),
            "expect_column_mean_to_be_between",
            {"max_value": previous_rate + self.limits.max_null_rate_increase},
            lambda observations: (
                f"{subject} is empty on {observations['observed_value']:.0%} of the products, and "
                f"was on {previous_rate:.0%} in the last run. Check that the export is complete."
            ),
        )

    def _expect_known_values(
        self, before: pd.DataFrame, after: pd.DataFrame, subject: str
    ) -> Iterator[_ColumnExpectation]:
        # Lists may grow, so the previous values are looked up among the current ones.
        current_values = after["value"].unique().tolist()
        yield _ColumnExpectation(
            DriftKind.VALUES,
            before["value"][:MAX_VALUE_COUNT],
            "expect_column_values_to_be_in_set",
            {"value_set": current_values, "mostly": self.limits.min_known_value_fraction},
            lambda observations: (
                f"{subject} has other values: {observations['unexpected_percent']:.0f}% of the "
                f"last run's are gone, such as {_format_examples(before, current_values)}."
                f"{_describe_new_values(before, after)} Were they translated or renamed?"
            ),
        )

    def _expect_required_values(
        self, before: pd.DataFrame, after: pd.DataFrame, values: set[str], subject: str
    ) -> Iterator[_ColumnExpectation]:
        counts = before["value"].value_counts()
        values = {value for value in values if counts.get(value, 0) >= MIN_VALUE_PRODUCT_COUNT}
        if not values:
            return
        required_rows = before[before["value"].isin(values)]
        yield _ColumnExpectation(
            DriftKind.VALUES,
            after["value"].drop_duplicates(),
            "expect_column_distinct_values_to_contain_set",
            {"value_set": sorted(values)},
            lambda _: (
                f"{subject} is no longer {_format_examples(required_rows, after['value'])} on any "
                f"product that had that value.{_describe_new_values(before, after)}"
            ),
        )

    def _expect_numbers(
        self, before: pd.DataFrame, after: pd.DataFrame, name: str, subject: str
    ) -> Iterator[_ColumnExpectation]:
        old_numbers, new_numbers = (
            profile.get_rows("number", name) for profile in (self.previous, self.current)
        )
        old_units, new_units = _list_units(before, old_numbers), _list_units(after, new_numbers)
        fractions = old_units.value_counts(normalize=True).drop(_NOT_A_NUMBER, errors="ignore")
        if fractions.empty:
            return
        unit = str(fractions.index[0])
        is_main_unit = new_units == unit
        yield _ColumnExpectation(
            DriftKind.UNITS,
            new_units[:MAX_VALUE_COUNT],
            "expect_column_values_to_be_in_set",
            {
                "value_set": [unit],
                "mostly": fractions.iloc[0] * (1 - self.limits.max_unit_fraction_decrease),
            },
            lambda _: (
                f"{subject} was written {_describe_unit(unit)} on {fractions.iloc[0]:.0%} of its "
                f"products, and now is on {is_main_unit.mean():.0%}. Others are written "
                f"{_describe_unit(new_units[~is_main_unit].mode().iloc[0])}."
            ),
        )
        yield from self._expect_scale(
            _select_numbers(self.previous, name, unit),
            _select_numbers(self.current, name, unit),
            subject,
        )
        yield from _expect_range(
            _select_numbers(self.all_previous, name, unit),
            _select_numbers(self.all_current, name, unit),
            subject,
        )

    def _expect_scale(
        self, before: pd.Series, after: pd.Series, subject: str
    ) -> Iterator[_ColumnExpectation]:
        """Expect the positive numbers `after` near `before`. Both are indexed by product id."""
        if self.is_paired:
            before, after = before.align(after, join="inner")
        if min(len(before), len(after)) < (
            MIN_VALUE_PRODUCT_COUNT if self.is_paired else MIN_PRODUCT_COUNT
        ):
            return
        factor = self.limits.max_scale_factor
        yield _ColumnExpectation(
            DriftKind.RANGE,
            after / (before if self.is_paired else before.median()),
            "expect_column_median_to_be_between",
            {"min_value": 1 / factor, "max_value": factor},
            lambda _: (
                f"{subject} was typically {before.median():,.10g} and is now "
                f"{after.median():,.10g}. Has its unit or currency changed?"
            ),
        )


def _expect_range(
    before: pd.Series, after: pd.Series, subject: str
) -> Iterator[_ColumnExpectation]:
    """Expect few of `after` far outside the range of `before`, as when one supplier sends cents."""
    if min(len(before), len(after)) < MIN_PRODUCT_COUNT:
        return
    low, high = before.quantile([0.01, 0.99], interpolation="nearest")
    yield _ColumnExpectation(
        DriftKind.RANGE,
        after,
        "expect_column_values_to_be_between",
        {
            "min_value": low / MAX_OUTLIER_FACTOR,
            "max_value": high * MAX_OUTLIER_FACTOR,
            "mostly": MIN_INLIER_FRACTION,
        },
        lambda observations: (
            f"{subject} was between {low:,.10g} and {high:,.10g}, and is now far outside that on "
            f"{observations['unexpected_percent']:.0f}% of its products, such as "
            f"{observations['partial_unexpected_list'][0]:,.10g}. Has its unit or currency changed?"
        ),
    )


def _is_closed_set(values: pd.Series) -> bool:
    """Return whether other products probably have the same `values` (Good-Turing estimate)."""
    counts = values.value_counts()
    is_repeated = counts[counts > 1].sum() >= MIN_REPEATED_FRACTION * len(values)
    return bool(is_repeated and len(counts) <= MAX_CLOSED_SET_SIZE)


def _select_numbers(profile: DataProfile, name: str, unit: str) -> pd.Series:
    """Return, by product id, the largest positive number in `unit` of the property `name`."""
    rows = profile.get_rows("number", name)
    return rows[(rows["value"] == unit) & (rows["number"] > 0)].groupby("id")["number"].max()


def _list_units(values: pd.DataFrame, numbers: pd.DataFrame) -> pd.Series:
    """Return one unit from `numbers` for each product in `values`, or `_NOT_A_NUMBER`."""
    units = numbers.sort_values("value").drop_duplicates("id").set_index("id")["value"]
    return units.reindex(values["id"].unique()).fillna(_NOT_A_NUMBER)


def _describe_unit(unit: str) -> str:
    if unit == _NOT_A_NUMBER:
        return unit
    return f"in {unit}" if unit else "without a unit"


def _format_examples(rows: pd.DataFrame, excluded_values: Collection[str]) -> str:
    """Return the most common values of `rows` that are not among `excluded_values`."""
    counts = rows[~rows["value"].isin(excluded_values)]["shown_value"].value_counts()
    return format_name_list(counts.index[:3].tolist()) if len(counts) else ""


def _describe_new_values(before: pd.DataFrame, after: pd.DataFrame) -> str:
    examples = _format_examples(after, before["value"])
    return f" New values include {examples}." if examples else ""
