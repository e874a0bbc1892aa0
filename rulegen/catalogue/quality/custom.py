"""Validates and evaluates the expectations that analysts write in `guard.expectations`."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rulegen.catalogue.quality.data_profile import DataProfile
from rulegen.catalogue.quality.engine import (
    Expectation,
    ExpectationResult,
    build_library_expectation,
    evaluate_expectations,
    import_library,
)
from rulegen.catalogue.summary import CatalogueSummary, DataCheck
from rulegen.config.expectations import COLUMN_ARGUMENTS, TABLE_COLUMNS, ExpectationSettings
from rulegen.errors import SettingsError
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text
from rulegen.text.similarity import find_similar_names

_UNIT_SUFFIX = ".unit"
_PRODUCT_COLUMNS = ("id", "title", "scene", "scene_count")
_SQL_ONLY_TYPE_PATTERN = re.compile("like_pattern|query|other_table|^unexpected_rows")
_NUMERIC_TYPE_PATTERN = re.compile(
    "(?:column_values|quantile_values|min|max|mean|median|stdev|sum)_to_be_between"
    "|z_scores|outliers|creasing|greater_than|sum_to_equal"
)


def require_valid_expectations(expectations: Sequence[ExpectationSettings]) -> None:
    """Raise `SettingsError` if one of `expectations` has an unknown type or invalid arguments."""
    for number, settings in enumerate(expectations, 1):
        if problem := _find_problem(settings):
            raise SettingsError(f"Entry {number} of guard.expectations is invalid: {problem}")


def _find_problem(settings: ExpectationSettings) -> str | None:
    """Return why Great Expectations cannot evaluate `settings`, or None."""
    with import_library() as gx:
        types = gx.expectations.registry.list_registered_expectation_implementations()
    if settings.type not in types:
        suggestions = find_similar_names(settings.type, types)
        hint = f" Did you mean {suggestions[0]}?" if suggestions else ""
        return f"Great Expectations has no type {settings.type}.{hint}"
    if _SQL_ONLY_TYPE_PATTERN.search(settings.type):
        return f"{settings.type} needs an SQL database. Use another type, such as a regex."
    try:
        build_library_expectation(Expectation(settings.type, settings.arguments))
    except ValueError as error:
        if not hasattr(error, "errors"):
            return f"{error}"
        messages = {
            details["loc"][0]: details["msg"].replace("extra fields not permitted", "unknown")
            for details in reversed(error.errors())
        }
        reasons = [
            message if name == "__root__" else f"argument {name}: {message}"
            for name, message in messages.items()
        ]
        return f"{settings.type}: {'; '.join(reasons).rstrip('.')}."
    for key in ("regex", "regex_list"):
        patterns = settings.arguments.get(key, [])
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            try:
                re.compile(str(pattern))
            except re.error as error:
                return f"{pattern!r} is not a regular expression: {error}."
    return None


def check_custom_expectations(
    expectations: Sequence[ExpectationSettings], profile: DataProfile, summary: CatalogueSummary
) -> list[DataCheck]:
    """Return a check for each of `expectations`, on the run that has `profile` and `summary`."""
    require_valid_expectations(expectations)
    checks = []
    for settings in expectations:
        passed, detail = _evaluate_entry(settings, profile, summary)
        name = settings.description or _describe_expectation(settings)
        checks.append(
            DataCheck(
                name=name,
                passed=passed,
                detail=detail if passed else f"Not met: {name.rstrip('.')}. {detail}",
                blocking=settings.blocking,
            )
        )
    return checks


def _evaluate_entry(
    settings: ExpectationSettings, profile: DataProfile, summary: CatalogueSummary
) -> tuple[bool, str]:
    """Return whether the expectation `settings` is met, and what was observed."""
    is_sample = False
    if settings.table != "products":
        frame = _build_summary_table(settings.table, summary)
    elif "row_count" in settings.type:
        frame = pd.DataFrame(index=pd.RangeIndex(summary.products))
    elif not settings.columns:
        names = [entry.shown for entry in summary.properties]
        frame = pd.DataFrame(columns=list(dict.fromkeys([*_PRODUCT_COLUMNS, *names])))
    else:
        columns = {}
        for name in settings.columns:
            if (column := _build_product_column(name, settings, profile, summary)) is None:
                return False, _describe_missing_column(name, summary)
            # Rows of several columns are products, so a list contributes one item.
            columns[name] = column.groupby(level=0).min() if len(settings.columns) > 1 else column
        frame = pd.DataFrame(index=profile.product_ids.rename(None))
        for name, column in columns.items():
            frame = frame.join(column.rename(name))
        is_sample = len(profile.product_ids) < summary.products
    [result] = evaluate_expectations(
        frame.reset_index(drop=True), [Expectation(settings.type, settings.arguments)], "SUMMARY"
    )
    detail = _describe_result(result, frame.index if settings.table == "products" else None)
    if is_sample:
        detail += f" A sample of {len(profile.product_ids):,} products was checked."
    return result.passed, detail


def _build_summary_table(table: str, summary: CatalogueSummary) -> pd.DataFrame:
    """Return the exact counts of `summary` with the columns `TABLE_COLUMNS[table]`."""
    rows: dict[str, list[tuple]] = {
        "catalogue": [(summary.products, summary.labelled, summary.links, len(summary.scenes))],
        "scenes": [(scene.shown, scene.links) for scene in summary.scenes],
        "properties": [
            (entry.shown, entry.products, 1 - entry.products / summary.products, entry.values)
            for entry in summary.properties
        ],
    }
    return pd.DataFrame(rows[table], columns=TABLE_COLUMNS[table])


def _build_product_column(
    name: str, settings: ExpectationSettings, profile: DataProfile, summary: CatalogueSummary
) -> pd.Series | None:
    """Return the values of the column `name`, indexed by product id, or None if there is none.

    A property gives numbers if the expectation `settings` compares numbers, and otherwise text.
    """

    def select_values(kind: str, key: str, column: str) -> pd.Series:
        return profile.get_rows(kind, key).set_index("id")[column]

    value_set = settings.arguments.get("value_set", [])
    keys = {entry.key for entry in summary.properties if entry.values}
    key = normalise_text(name)
    if name == "id":
        return profile.product_ids.to_series()
    if name == "title":
        return select_values("product", "", "value").replace("", None)
    if name == "scene_count":
        counts = profile.get_rows("scene")["id"].value_counts()
        return counts.reindex(profile.product_ids, fill_value=0)
    if key not in keys and key.removesuffix(_UNIT_SUFFIX) in keys:
        return select_values("number", key.removesuffix(_UNIT_SUFFIX), "value")
    if name != "scene" and key not in keys:
        return None
    has_numeric_set = value_set and not any(isinstance(value, str) for value in value_set)
    if name != "scene" and (has_numeric_set or _NUMERIC_TYPE_PATTERN.search(settings.type)):
        numbers = select_values("number", key, "number")
        if len(numbers):
            return numbers
    kind, key = ("scene", "") if name == "scene" else ("value", key)
    # Values are compared as rules compare them, so the case of `value_set` does not matter.
    spellings = {normalise_text(str(value)): value for value in value_set}
    rows = profile.get_rows(kind, key)
    values = map(spellings.get, rows["value"], rows["shown_value"], strict=True)
    return pd.Series(list(values), index=rows["id"], dtype=object)


def _describe_missing_column(name: str, summary: CatalogueSummary) -> str:
    for entry in summary.properties:
        if entry.key == normalise_text(name):
            return (
                f"The values of {entry.shown} were not kept. Set "
                f'catalogue.property."{entry.shown}".keep = true.'
            )
    names = [*_PRODUCT_COLUMNS, *(entry.shown for entry in summary.properties)]
    suggestions = find_similar_names(name, names) or names
    return f"No product has {name}. Columns include {format_name_list(suggestions)}."


def _describe_expectation(settings: ExpectationSettings) -> str:
    """Return a name for `settings`, such as `Price: values to be between (min_value=1)`."""
    condition = re.sub("^expect_(column_|table_)?", "", settings.type).replace("_", " ")
    arguments = ", ".join(
        f"{name}={value}"
        for name, value in settings.arguments.items()
        if name not in COLUMN_ARGUMENTS
    )
    subject = ", ".join(settings.columns) or settings.table.capitalize()
    return f"{subject}: {condition} ({arguments})" if arguments else f"{subject}: {condition}"


def _describe_result(result: ExpectationResult, product_ids: pd.Index | None) -> str:
    """Describe what `result` observed. `product_ids` has the id of each row, if it is a product."""
    observations = result.observations
    if result.error:
        return f"It cannot be evaluated on this column: {result.error.rstrip('.')}."
    if count := observations.get("unexpected_count"):
        detail = f"Unexpected values: {count:,}"
        examples = [_format_value(value) for value in observations["partial_unexpected_list"]]
        if examples:
            detail += f", such as {examples[0]}"
        indices = observations.get("partial_unexpected_index_list")
        if indices and product_ids is not None:
            detail += f" on the product {product_ids[indices[0]]}"
        return f"{detail}."
    if observations.get("observed_value") is not None:
        return f"Found {_format_value(observations['observed_value'])}."
    return "As expected." if result.passed else "No matching value was found."


def _format_value(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "an empty cell"
    return f"{value:,.10g}" if isinstance(value, float) else f"{value}"[:200]
