"""Decides which words, units and booleans are equivalent, without changing stored rules.

A decision that a stored rule depends on is *pinned*: each run copies it from the previous schema
while a rule uses it. A schema's defaults equate nothing, so the release's rules stay exact.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from rulegen.catalogue.features import CellItem
from rulegen.catalogue.quantities import get_dimension
from rulegen.catalogue.reference_profile import TITLE_KEY, parse_boolean
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.rules.pair import Pair
from rulegen.text.plurals import singularise_word

_MIN_BOOLEAN_FRACTION = 0.8


def find_exact_title_words(
    previous_schema: CatalogueSchema | None, stored_pairs: Collection[Pair]
) -> list[str]:
    """Return the singulars whose forms stay separate title words, because of `stored_pairs`.

    `previous_schema` is None if there is no previous run or its schema is unreadable.
    """
    words = {
        pair.value for pair in stored_pairs if pair.kind == "word" and pair.property == TITLE_KEY
    }
    singulars = set(map(singularise_word, words))
    if previous_schema and not previous_schema.merges_plurals:
        return sorted(singulars)
    pinned_words = singulars.intersection(previous_schema.exact_words if previous_schema else ())
    # A rule on a plural predates the merging of plurals, and would otherwise match nothing.
    return sorted(pinned_words | (singulars - words))


def infer_booleans(
    value_counts: Counter[str], previous_schema: PropertySchema, stored_pairs: Collection[Pair]
) -> dict[bool, str]:
    """Return the value that represents each boolean of a property with `value_counts`.

    `previous_schema` and `stored_pairs` are those of the property. The result is empty unless the
    property is boolean: 1 is no boolean alongside 2, nor is F alongside M.
    """
    other_values = [value for value in value_counts if parse_boolean(value) is None]
    other_count = sum(value_counts[value] for value in other_values)
    is_boolean = other_count <= (1 - _MIN_BOOLEAN_FRACTION) * value_counts.total() and not any(
        len(value) == 1 or value[0].isdigit() for value in other_values
    )
    booleans = {}
    if is_boolean and not any(pair.kind == "range" for pair in stored_pairs):
        # In ascending order of count, so that the most common spelling is assigned last.
        for _, value in sorted((count, value) for value, count in value_counts.items()):
            if (boolean := parse_boolean(value)) is not None:
                booleans[boolean] = value
        booleans |= previous_schema.booleans
    pinned = {parse_boolean(pair.value) for pair in stored_pairs if pair.kind == "value"}
    return {boolean: value for boolean, value in booleans.items() if boolean not in pinned} | {
        boolean: value for boolean, value in previous_schema.booleans.items() if boolean in pinned
    }


def infer_common_unit(
    item_counts: Mapping[CellItem, int],
    previous_schema: PropertySchema,
    stored_pairs: Collection[Pair],
) -> str:
    """Return the unit to which the numbers in `item_counts` are converted, or "" for none.

    It is the most common unit of the most common dimension, unless `previous_schema` has a unit
    of that dimension. `previous_schema` and `stored_pairs` are those of the property.
    """
    if any(pair.kind == "range" for pair in stored_pairs):
        return previous_schema.common_unit
    unit_counts: Counter[str] = Counter()
    dimension_counts: Counter[str | None] = Counter()
    for item, count in item_counts.items():
        if item.quantity and (dimension := get_dimension(item.quantity.unit)):
            unit_counts[item.quantity.unit] += count
            dimension_counts[dimension] += count
    if not unit_counts:
        return ""
    unit = min(
        unit_counts,
        key=lambda unit: (-dimension_counts[get_dimension(unit)], -unit_counts[unit], unit),
    )
    previous_unit = previous_schema.common_unit or previous_schema.unit
    return previous_unit if get_dimension(previous_unit) == get_dimension(unit) else unit
