"""Parses and ranks an event log's timestamps, in any common format."""

import re
from collections.abc import Callable
from datetime import MAXYEAR, MINYEAR, UTC, datetime, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from rulegen.errors import CatalogueError

_NUMERIC_DATE_PATTERN = (
    r"^(?P<before>.*?)(?<![\d:])(?P<first>\d{1,4})(?P<mark>[/. -]) ?(?P<second>\d{1,2}),?(?P=mark)"
    r" ?(?P<third>\d{1,4})\.?(?![\d:])(?P<after>.*)$"
)
_MONTH_NAME_PATTERN = "(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_COMPACT_DATE_PATTERN = r"([0-3]?\d)([0-3]\d)((?:19|20)\d\d)"
_GROUPS_BY_DATE_ORDER = {
    "dmy": ["third", "second", "first"],
    "mdy": ["third", "first", "second"],
    "ymd": ["first", "second", "third"],
}
"""The groups of `_NUMERIC_DATE_PATTERN` that hold the year, the month and the day."""
_MAX_EXTRA_YEARS, _MAX_DISTINCT_DATES = 3, 40_000
_UNIX_SECONDS_RANGE = 6e8, 4e9
_REPLACEMENTS = {
    r"\s*[年月]\s*": "-",
    r"[日秒]": " ",
    r"[时時点](?=\d)|分(?=\d)": ":",
    "分": "",
    "[时時点]": ":00",
    r"(\d{4} \d{1,2})\.(\d\d)$": r"\1:\2",
    r"^([^:]*\d) (\d\d?)\.(\d\d)\.(\d\d)\b": r"\1 \2:\3:\4",
    r"(?<=\d)\[[\w/]+\]$": "",
    r"(/\d{4}):(?=\d\d:)": r"\1 ",
    r"(\d) ?h ?(\d\d)\b": r"\1:\2",
    r"(?:上午|午前|오전)\s*(\S+)": r"\1 AM",
    r"(?:下午|午後|오후)\s*(\S+)": r"\1 PM",
}
_CLOCK_PATTERN = (
    r"(?i)(?<![\d:+])([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?!\d)"
    r"(?: ?([ap])\.? ?m\b\.?)?"
)
_YEAR_PATTERN = r"\d{4}|(?:\d[ -][^\W\d]{3,}\.?|[A-Za-z]{3}\.?[ -]\d\d?,?)[ -]\d\d(?:[^:]|$)"
_MAX_TIMESTAMP_LENGTH = 100


def rank_timestamps(
    times: pd.Series, date_order: str | None, format_location: Callable[[int], str]
) -> np.ndarray:
    """Return the dense rank of each of `times`, or raise CatalogueError if one is invalid.

    `date_order` is "dmy", "mdy", "ymd" or None to infer it. `format_location` turns an index label
    of `times` into a location for error messages.
    """
    distinct = times.drop_duplicates()
    digits = distinct.head(_MAX_DISTINCT_DATES).astype("string").str.removesuffix(".0")
    if len(distinct) < _MAX_DISTINCT_DATES and digits.str.fullmatch(_COMPACT_DATE_PATTERN).all():
        timestamps = _parse_timestamps(
            digits.str.replace(_COMPACT_DATE_PATTERN, r"\1/\2/\3", regex=True),
            date_order,
            format_location,
        )
    elif pd.api.types.is_string_dtype(distinct):
        numbers = pd.to_numeric(
            distinct.str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True), "coerce"
        )
        if numbers.notna().mean() > 0.5:
            _require_parsed(numbers, distinct, format_location, "a number, as the other times are")
            timestamps = numbers
        else:
            timestamps = _parse_timestamps(distinct, date_order, format_location)
    else:
        timestamps = distinct
    if pd.api.types.is_numeric_dtype(timestamps):
        timestamps = _unify_unix_units(timestamps)
    return timestamps.rank(method="dense").to_numpy(np.int64)[pd.Index(distinct).get_indexer(times)]


def _unify_unix_units(numbers: pd.Series) -> pd.Series:
    """Return `numbers` in seconds if all are Unix seconds or milliseconds, else unchanged."""
    seconds = numbers.astype(float)
    seconds = seconds.where(seconds.between(*_UNIX_SECONDS_RANGE), seconds / 1000)
    return seconds if seconds.between(*_UNIX_SECONDS_RANGE).all() else numbers


def _parse_timestamps(
    raw_texts: pd.Series, date_order: str | None, format_location: Callable[[int], str]
) -> pd.Series:
    """Return `raw_texts` as UTC timestamps, or raise CatalogueError."""
    # The time of some patterns is quadratic in the length, so overlong texts become invalid first.
    texts = raw_texts.mask(raw_texts.str.len() > _MAX_TIMESTAMP_LENGTH, "")
    texts = texts.str.normalize("NFKC").replace(_REPLACEMENTS, regex=True).str.strip()
    has_month_name = texts.str.contains(_MONTH_NAME_PATTERN)
    parts = texts[~has_month_name].str.extract(_NUMERIC_DATE_PATTERN).dropna()
    ambiguous = parts[parts["first"].str.len() < 3]
    dates = _resolve_dates(ambiguous, raw_texts, date_order, format_location)
    suffixes = (ambiguous["after"] + " " + ambiguous["before"]).str.rstrip(", ")
    texts[ambiguous.index] = [
        f"{year if year > 99 else 1970 + (year + 30) % 100}-{month:02}-{day:02}{suffix}"
        for (year, month, day), suffix in zip(dates.tolist(), suffixes, strict=True)
    ]
    timestamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    retry_mask = timestamps.isna() & texts.str.contains(_YEAR_PATTERN)
    if retry_mask.any():
        timestamps = timestamps.dt.as_unit("us")
        timestamps[retry_mask] = _parse_free_text(texts[retry_mask])
    _require_parsed(timestamps, raw_texts, format_location, "a date with a year, in a known format")
    return timestamps


def _parse_free_text(texts: pd.Series) -> pd.Series:
    """Return `texts` as UTC timestamps, with month and time zone names in any language.

    The first text that cannot be parsed is null in the result, and so may later ones be.
    """
    # dateparser takes milliseconds for each text, so it gets each day once, at midnight.
    clocks = texts.str.extract(_CLOCK_PATTERN)
    hours, minutes, seconds = (
        clocks[group].str.replace(",", ".").astype(float).fillna(0) for group in range(3)
    )
    hours = hours.where(clocks[3].isna(), hours % 12 + 12 * clocks[3].isin(["p", "P"]))
    days = texts.str.replace(_CLOCK_PATTERN, "00:00", n=1, regex=True)
    midnights = {}
    for day in days.unique():
        if (midnight := _parse_day(day)) is None:
            break
        midnights[day] = midnight
    timestamps = pd.to_datetime(days.astype(object).map(midnights), utc=True)
    offsets = pd.to_timedelta(3600 * hours + 60 * minutes + seconds, unit="s")
    return timestamps.dt.as_unit("us") + offsets.dt.as_unit("us")


def _parse_day(text: str) -> datetime | None:
    """Return `text` in UTC, or None if it is incomplete or its day and month are ambiguous."""
    prefix, _, zone_name = text.rpartition(" ")
    zone: tzinfo = UTC
    if zone_name in _list_region_zones():
        text, zone = prefix, ZoneInfo(zone_name)
    if match := re.search(r"(?<!\d)\d{4}([/. -]) ?(\d\d?)\1 ?\d\d?(?![\d:])", text):
        # dateparser would swap a month above 12 with the day.
        orders = ["YMD"] if int(match[2]) <= 12 else []
    else:
        orders = ["DMY", "MDY"]
    results = {_get_date_parser(order).get_date_data(text).date_obj for order in orders}
    if len(results) != 1 or (result := results.pop()) is None:
        return None
    if result.year in (MINYEAR, MAXYEAR):
        return None  # Converting it to UTC could overflow.
    return result.replace(tzinfo=result.tzinfo or zone).astimezone(UTC)


@cache
def _list_region_zones() -> set[str]:
    """Return the IANA time zone names such as "Europe/Paris", which dateparser does not read."""
    return {name for name in available_timezones() if "/" in name}


@cache
def _get_date_parser(date_order: str) -> Any:
    """Return a parser of complete, absolute dates whose numbers are in `date_order`."""
    from dateparser.date import DateDataParser

    return DateDataParser(
        settings={"DATE_ORDER": date_order, "STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    )


def _resolve_dates(
    parts: pd.DataFrame,
    raw_texts: pd.Series,
    date_order: str | None,
    format_location: Callable[[int], str],
) -> np.ndarray:
    """Return (year, month, day) rows for the `_NUMERIC_DATE_PATTERN` groups in `parts`.

    Raise CatalogueError if no date order fits every row, or if several fit and disagree.
    """
    dates, valid_masks, year_counts = {}, {}, {}
    for order in [date_order] if date_order else _GROUPS_BY_DATE_ORDER:
        dates[order] = parts[_GROUPS_BY_DATE_ORDER[order]].astype(int).to_numpy()
        years, months, days = dates[order].T
        valid_masks[order] = (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
        if valid_masks[order].all():
            year_counts[order] = len(np.unique(years))
    if not year_counts:
        best_order = max(valid_masks, key=lambda order: valid_masks[order].sum())
        row_number = parts.index[valid_masks[best_order].argmin()]
        reason = "which --date-order states" if date_order else "as the others are"
        raise CatalogueError(
            f"{format_location(row_number)}: {raw_texts[row_number]!r} is not a date in the order "
            f"{best_order}, {reason}. Write every date in the same order, best as 2024-12-31."
        )
    # 13/01/26 could be in 2013, but an order that spreads the log over many years is implausible.
    max_year_count = min(year_counts.values()) + _MAX_EXTRA_YEARS
    orders = [order for order, year_count in year_counts.items() if year_count <= max_year_count]
    for order in orders[1:]:
        conflict_mask = (dates[order] != dates[orders[0]]).any(axis=1)
        if conflict_mask.any():
            row_number = parts.index[conflict_mask.argmax()]
            raise CatalogueError(
                f"{format_location(row_number)}: the date {raw_texts[row_number]!r} is ambiguous, "
                "and no other date shows which number is the day. "
                f"State --date-order {' or '.join(orders)}."
            )
    return dates[orders[0]]


def _require_parsed(
    parsed: pd.Series, raw_texts: pd.Series, format_location: Callable[[int], str], expected: str
) -> None:
    """Raise CatalogueError for the first null in `parsed`, saying that it is not `expected`."""
    if parsed.isna().any():
        row_number = parsed.isna().idxmax()
        raise CatalogueError(
            f"{format_location(row_number)}: the time {raw_texts[row_number][:60]!r} is not "
            f"{expected}. Fix it, or name another column with --time-column. "
            "2024-12-31 23:59 is a safe format."
        )
