"""The value format of one property in a run's catalogue, for comparison with a later file."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from rulegen.catalogue.quantities import parse_quantity

TITLE_KEY = ""
"""The key of the profile of title words, which have no property."""
_TRUE_VALUES = frozenset(
    {"true", "yes", "y", "t", "1", "是", "有", "ja", "wahr", "oui", "vrai", "sí", "si"}
)
_FALSE_VALUES = frozenset(
    {"false", "no", "n", "f", "0", "否", "无", "nein", "falsch", "non", "faux"}
)


def parse_boolean(value: str) -> bool | None:
    """Return the boolean that the normalised `value` spells, or None."""
    if value in _TRUE_VALUES:
        return True
    return False if value in _FALSE_VALUES else None


def count_decimal_places(number: float) -> int:
    """Return the number of significant digits of `number` after the decimal mark."""
    return len(f"{number:.6f}".rstrip("0").partition(".")[2])


@dataclass(frozen=True)
class ReferenceProfile:
    """The run's values of a property. The `file_*` fields describe the later file."""

    display_name: str
    example: str
    """The most common value, as the shop wrote it."""
    values: frozenset[str]
    """Normalised."""
    characters: frozenset[str]
    """The characters that occur inside values, and therefore were not separators."""
    product_fraction: float
    """The fraction of the run's products that have the property."""
    is_list: bool
    booleans: Mapping[bool, str]
    """The spelling of each boolean. Empty unless the property holds only booleans."""
    unit_fractions: Mapping[str, float]
    """The fraction of the values that are numbers in each unit, most common unit first."""
    numbers: tuple[float, ...]
    """The distinct numbers in the most common unit, in ascending order."""
    decimal_places: int
    """The maximum among `numbers`."""
    file_separators: tuple[str, ...] = ()
    """The separators that were inferred from the later file."""
    file_decimal: str | None = None
    """The decimal mark that was chosen for this property in the later file."""

    @classmethod
    def from_counts(
        cls,
        display_name: str,
        example: str,
        counts: Mapping[str, int],
        product_fraction: float,
        is_list: bool,
    ) -> Self:
        """Build a profile from `counts`, the number of products with each normalised value."""
        quantities = {value: parse_quantity(value) for value in counts}
        unit_counts: Counter[str] = Counter()
        for value, quantity in quantities.items():
            if quantity:
                unit_counts[quantity.unit] += counts[value]
        total_count = sum(counts.values())
        unit_fractions = {unit: count / total_count for unit, count in unit_counts.most_common()}
        main_unit = next(iter(unit_fractions), None)
        numbers = sorted(
            quantity.number
            for quantity in quantities.values()
            if quantity and quantity.unit == main_unit
        )
        booleans = {
            boolean: value for value in counts if (boolean := parse_boolean(value)) is not None
        }
        return cls(
            display_name=display_name,
            example=example,
            values=frozenset(counts),
            characters=frozenset("".join(counts)),
            product_fraction=product_fraction,
            is_list=is_list,
            booleans=booleans if len(booleans) == len(counts) else {},
            unit_fractions=unit_fractions,
            numbers=tuple(numbers),
            decimal_places=max(map(count_decimal_places, numbers), default=0),
        )

    @property
    def unit(self) -> str | None:
        """The most common unit, or None unless at least half of the values are numbers."""
        is_numeric = not self.booleans and sum(self.unit_fractions.values()) >= 0.5
        return next(iter(self.unit_fractions)) if is_numeric else None
