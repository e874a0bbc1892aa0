"""Rewrites an item of a later file in the run's spelling, where that is unambiguous."""

from collections.abc import Mapping

from rulegen.catalogue.quantities import convert_quantity, parse_quantity
from rulegen.catalogue.reference_profile import (
    ReferenceProfile,
    count_decimal_places,
    parse_boolean,
)
from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import split_cell
from rulegen.text.formatting import format_unambiguous_number
from rulegen.text.normalisation import normalise_text

_COMMON_SEPARATORS = ("\n", ";", ",")
_RARE_SEPARATORS = ("/", "+", "•", "·", "~", "^", "\t")
_RANGE_TOLERANCE = 2
_MIN_NUMBERS_FOR_PRECISION = 5


def canonicalise_item(
    text: str, profile: ReferenceProfile, decimal: str, may_split: bool
) -> list[str]:
    """Return the item `text` as the items that the run of `profile` would have written.

    `decimal` is the file's decimal mark. If `may_split`, other separators are recognised.
    """
    value = normalise_text(text)
    quantity = parse_quantity(value, decimal)
    if quantity and profile.unit is not None and quantity.unit not in profile.unit_fractions:
        converted = convert_quantity(quantity, profile.unit)
        return [
            f"{format_unambiguous_number(converted.number)} {converted.unit}" if converted else text
        ]
    value = str(quantity) if quantity else value
    if value in profile.values:
        return [text]
    if (boolean := parse_boolean(value)) is not None and boolean in profile.booleans:
        return [profile.booleans[boolean]]
    if may_split and not quantity and (items := _split_item(text, profile)):
        return [part for item in items for part in canonicalise_item(item, profile, decimal, True)]
    return [text]


def _split_item(text: str, profile: ReferenceProfile) -> list[str]:
    """Return the items of `text` if it is a list with a separator new to `profile`, else []."""
    for separator in (*_COMMON_SEPARATORS, *_RARE_SEPARATORS):
        # Numbers first, so that "38,40,42" is split but "1,5 kg, 2 kg" keeps its decimal comma.
        for number_lists in (True, False):
            schema = PropertySchema(separators=[separator], number_lists=number_lists)
            items = [item for item in split_cell(text, schema) if item]
            if len(items) < 2:
                continue
            is_known = [normalise_text(item) in profile.values for item in items]
            is_in_values = separator in profile.characters
            is_likely = separator in _COMMON_SEPARATORS and not is_in_values
            is_inferred = separator in profile.file_separators and not is_in_values
            if all(is_known) and (profile.is_list or is_likely or is_inferred):
                return items
            if (
                any(is_known)
                and not number_lists
                and (is_inferred or (is_likely and profile.is_list))
            ):
                return items
    return []


def choose_decimal_mark(
    texts: Mapping[str, int], profile: ReferenceProfile, default: str
) -> str | None:
    """Return the decimal mark under which `texts` resemble the numbers of `profile`.

    `texts` counts normalised numbers that both marks can read, such as `2.604`. The mark `default`
    wins a tie. Return None if the evidence is against `default` but inconclusive.
    """
    other_mark = "," if default == "." else "."
    default_in_range, default_plausible = _score_decimal_mark(texts, profile, default)
    _, other_plausible = _score_decimal_mark(texts, profile, other_mark)
    if other_plausible <= default_plausible + 0.2:
        return default
    has_evidence = default_in_range <= 0.5 or len(texts) >= _MIN_NUMBERS_FOR_PRECISION
    return (
        other_mark if has_evidence and other_plausible >= 0.9 and default_plausible <= 0.5 else None
    )


def _score_decimal_mark(
    texts: Mapping[str, int], profile: ReferenceProfile, decimal: str
) -> tuple[float, float]:
    """Return the fractions of `texts`, read with `decimal`, that are in range and plausible.

    A plausible number is in the range of `profile` and has no more decimal places than it.
    """
    magnitudes = [abs(number) for number in profile.numbers if number]
    if not magnitudes or profile.unit is None:
        return 0, 0
    low, high = min(magnitudes) / _RANGE_TOLERANCE, max(magnitudes) * _RANGE_TOLERANCE
    in_range_count = plausible_count = 0
    for text, count in texts.items():
        quantity = parse_quantity(text, decimal)
        if quantity and quantity.unit != profile.unit:
            quantity = convert_quantity(quantity, profile.unit)
        if quantity and low <= abs(quantity.number) <= high:
            in_range_count += count
            if count_decimal_places(quantity.number) <= profile.decimal_places:
                plausible_count += count
    total_count = sum(texts.values())
    return in_range_count / total_count, plausible_count / total_count
