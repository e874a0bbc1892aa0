"""Parses numbers with a unit of measure or a currency, and converts between units."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_QUANTITY_PATTERN = re.compile(
    r"(?P<currency>[$€£¥₹]?) ?(?P<sign>[-+]?)(?P<digits>[0-9.,](?:[0-9.,' ]{0,22}[0-9])?)"
    r"(?P<exponent>e[-+][0-9]{1,2})? ?(?P<unit>[^\W\d_]{1,8}|[%$€£¥₹\"]|°[cf]?)?"
)
_DECIMAL_POINT_PATTERN = re.compile(
    r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})?(?:\.\d+)?"
)
_DECIMAL_COMMA_PATTERN = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?")
_MAX_INTEGER_DIGITS = 15


class Quantity(NamedTuple):
    """A number and its normalised unit, which may be empty."""

    number: float
    unit: str

    def __str__(self) -> str:
        return f"{self.number:.15g} {self.unit}".strip()


def parse_quantity(text: str, decimal: str = ".") -> Quantity | None:
    """Return the normalised `text` as a quantity, or None if it is not one.

    The mark `decimal` is used only if the digits are valid with both marks, as in 1,299.
    """
    match = _QUANTITY_PATTERN.fullmatch(text)
    if not match or not (literals := _parse_digits(match["digits"])):
        return None
    digits = literals.get(decimal) or next(iter(literals.values()))
    number = float(match["sign"] + digits + (match["exponent"] or ""))
    # Adding 0.0 turns -0.0 into 0.0.
    return Quantity(number + 0.0, match["currency"] + (match["unit"] or ""))


def group_by_decimal_mark(texts: Iterable[str]) -> dict[str, list[str]]:
    """Return the numeric `texts` by the only mark that parses them, or under `?` if both do."""
    groups: dict[str, list[str]] = {".": [], ",": [], "?": []}
    for text in texts:
        match = ("." in text or "," in text) and _QUANTITY_PATTERN.fullmatch(text)
        if match and (literals := _parse_digits(match["digits"])):
            groups["?" if len(literals) == 2 else next(iter(literals))].append(text)
    return groups


def _parse_digits(digits: str) -> dict[str, str]:
    """Return `digits` as a float literal, for each decimal mark with which it is valid.

    Codes such as 007, and integers that a float cannot represent exactly, are valid with neither.
    """
    literals = {}
    if _DECIMAL_POINT_PATTERN.fullmatch(digits):
        literals["."] = re.sub("[,' ]", "", digits)
    if _DECIMAL_COMMA_PATTERN.fullmatch(digits):
        literals[","] = re.sub("[.' ]", "", digits).replace(",", ".")
    return {
        mark: literal
        for mark, literal in literals.items()
        if len(literal.partition(".")[0]) <= _MAX_INTEGER_DIGITS
    }


# For each dimension: the size of a unit in the dimension's base unit, and its spellings.
_DIMENSIONS: dict[str, dict[float, str]] = {
    "mass": {
        0.001: "mg 毫克",
        1: "g gr gram grams 克",
        1000: "kg kgs kilo kilogram 千克 公斤",
        28.349523125: "oz ounce ounces",
        453.59237: "lb lbs pound pounds",
    },
    "length": {
        1: "mm 毫米",
        10: "cm 厘米",
        1000: "m meter meters metre metres 米",
        25.4: 'in inch inches " 英寸',
        304.8: "ft foot feet",
    },
    "volume": {1: "ml 毫升", 10: "cl", 100: "dl", 1000: "l liter liters litre litres 升"},
    "power": {1: "w watt watts 瓦", 1000: "kw 千瓦"},
    "time": {1: "sec seconds", 60: "min mins minutes 分钟", 3600: "h hr hrs hour hours 小时"},
    "percentage": {1: "% percent"},
    "celsius": {1: "°c"},
    "fahrenheit": {1: "°f"},
}
_CURRENCIES = ("$ usd", "€ eur euro", "£ gbp", "¥ cny rmb 元", "₹ inr", "chf", "cad", "aud", "jpy")
_UNITS = {
    spelling: (dimension, size)
    for dimension, sizes in _DIMENSIONS.items()
    for size, spellings in sizes.items()
    for spelling in spellings.split()
} | {spelling: (currency, 1) for currency in _CURRENCIES for spelling in currency.split()}


def is_known_unit(unit: str) -> bool:
    """Return whether the normalised `unit` is a unit of measure or a currency."""
    return unit in _UNITS


def get_currency(unit: str) -> str | None:
    """Return an identifier that all spellings of the currency `unit` share, or None."""
    dimension, _ = _UNITS.get(unit, ("", 1))
    return dimension if dimension in _CURRENCIES else None


def get_dimension(unit: str) -> str | None:
    """Return an identifier that all units convertible to `unit` share, or None if it is unknown."""
    return _UNITS[unit][0] if unit in _UNITS else None


def convert_if_compatible(quantity: Quantity, unit: str) -> Quantity:
    """Return `quantity` in `unit` if both are of one known dimension, and otherwise unchanged."""
    is_convertible = quantity.unit and unit and quantity.unit != unit
    return (convert_quantity(quantity, unit) if is_convertible else None) or quantity


def convert_quantity(quantity: Quantity, unit: str) -> Quantity | None:
    """Return `quantity` in `unit`, or None if the conversion is impossible or ambiguous.

    A currency mark may be added or removed. A unit of measure may not: 2 could be 2 g or 2 kg.
    """
    if not quantity.unit or not unit:
        return Quantity(quantity.number, unit) if get_currency(quantity.unit or unit) else None
    if quantity.unit not in _UNITS or unit not in _UNITS:
        return None
    source_dimension, source_size = _UNITS[quantity.unit]
    target_dimension, target_size = _UNITS[unit]
    if source_dimension != target_dimension:
        return None
    # Rounded, so that 1.1 kg is exactly 1100 g.
    return Quantity(float(f"{quantity.number * source_size / target_size:.12g}"), unit)
