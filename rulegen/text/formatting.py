"""Formats numbers and lists of names as text."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from rulegen.text.normalisation import clean_text

_MAX_NAME_LENGTH = 40


def format_name_list(names: Collection[Any], max_count: int = 12) -> str:
    """Return the first `max_count` of `names`, quoted and truncated, and a count of the rest."""
    text = ", ".join(
        f"'{clean_text(str(name))[:_MAX_NAME_LENGTH]}'" for name in islice(names, max_count)
    )
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def format_unambiguous_number(number: float) -> str:
    """Return `number` as text that parses to the same value with either decimal mark."""
    # An integer from 2**53 up has lost digits. It gets an exponent, so it is refused as an id.
    is_exact_integer = number.is_integer() and abs(number) < 2**53
    text = f"{number:.16g}" if is_exact_integer else f"{number:.15g}"
    # With three decimals, as in 1.299, the point could be a thousands separator.
    has_three_decimals = text[-4:-3] == "." and text[-3:].isdigit()
    return text + "0" if has_three_decimals else text


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a regular plural: "1 rule", "1,200 rules"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_fraction(fraction: float | None) -> str:
    """Return `fraction` as a percentage with one decimal, or "unknown" for None."""
    return "unknown" if fraction is None else f"{fraction:.1%}"
