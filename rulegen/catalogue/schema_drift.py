"""Detects schema drift between a run's catalogue and a later file: renames and format changes.

The matcher imports this module, so it must not import pyspark, pandas or scipy.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from rulegen.catalogue.canonicalisation import choose_decimal_mark
from rulegen.catalogue.features import CellItem, parse_canonical_items, parse_cell_items
from rulegen.catalogue.inference.exclusion import get_drop_reason_by_name
from rulegen.catalogue.quantities import (
    get_currency,
    group_by_decimal_mark,
    is_known_unit,
    parse_quantity,
)
from rulegen.catalogue.reference_profile import TITLE_KEY, ReferenceProfile, parse_boolean
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema, strip_unit
from rulegen.catalogue.splitting import split_cell
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.errors import CatalogueError
from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import normalise_text, tokenise_title
from rulegen.text.plurals import singularise_word

_MAX_VALUE_COUNT = 20_000
_VOCABULARY_COLUMNS = ["kind", "property", "value", "shown_value", "products"]
_DECORATION_PATTERN = re.compile(r"\(.*\)|\[.*\]|^(?:product|variant|attributes?|attr)[\W_]+")
_MIN_TYPO_LENGTH = 6
_MIN_CELL_COUNT = 3
_MAX_MISMATCH_FRACTION = 0.1
_MIN_ITEMS_FOR_MAJORITY = 5
_RARE_FRACTION = 0.05


def add_reference_profiles(
    schema: CatalogueSchema,
    summary: CatalogueSummary,
    vocabulary_directory: UPath,
    pairs: Iterable[Pair],
) -> CatalogueSchema:
    """Return `schema` with profiles of its scene columns and of the properties of `pairs`.

    `summary` and `vocabulary_directory` are those of the run that wrote `schema`.
    """
    scene_columns = {source.property for source in schema.scenes}
    names = {get_property_name(pair, schema) for pair in pairs} | scene_columns
    word_properties = {TITLE_KEY} | {
        name
        for name, property_schema in schema.properties.items()
        if property_schema.has_only_words()
    }
    rows = _read_common_values(vocabulary_directory, names, word_properties)
    for source in schema.scenes:
        rows[source.property][:0] = [
            {"value": scene.key, "shown_value": scene.shown, "products": scene.links}
            for scene in summary.scenes
            if source.selects_value(scene.key)
        ]
    display_names = {entry.key: entry.shown for entry in summary.properties}
    display_names |= {normalise_text(column): column for column in summary.scene_columns}
    display_names[TITLE_KEY] = schema.title_column or "title"
    product_counts = {entry.key: entry.products for entry in summary.properties}
    profiles = {}
    for name in sorted(names):
        if counts := {row["value"]: row["products"] for row in rows[name]}:
            product_count = product_counts.get(name, 0)
            profiles[name] = ReferenceProfile.from_counts(
                display_names.get(name, name),
                rows[name][0]["shown_value"],
                counts,
                product_fraction=product_count / summary.products,
                is_list=name in scene_columns or sum(counts.values()) > product_count,
            )
            if name in word_properties:
                profiles[name] = replace(profiles[name], booleans={}, unit_fractions={})
    return schema.model_copy(update={"profiles": profiles})


def get_property_name(pair: Pair, schema: CatalogueSchema) -> str:
    """Return the property of `pair`, without the unit that a range appends to it."""
    if pair.kind == "range" and pair.property not in schema.properties:
        return strip_unit(pair.property)
    return pair.property


def _read_common_values(
    vocabulary_directory: UPath, names: set[str], word_properties: set[str]
) -> dict[str, list[dict]]:
    """Return the rows of the most common values of each of `names`, most common first.

    The values of `word_properties` are their words.
    """
    is_requested = pc.field("property").isin(pa.array(names, pa.string()))
    is_value = (pc.field("kind") == "value") | pc.field("property").isin(
        pa.array(word_properties, pa.string())
    )
    tables = [
        pa.table(batch).filter(is_requested & is_value)
        for batch in read_parquet_batches(vocabulary_directory, _VOCABULARY_COLUMNS)
    ]
    rows: dict[str, list[dict]] = defaultdict(list)
    if tables:
        table = pa.concat_tables(tables)
        table = table.sort_by([("products", "descending"), ("value", "ascending")])
        for name in names:
            rows[name] = table.filter(pc.field("property") == name)[:_MAX_VALUE_COUNT].to_pylist()
    return rows


def check_renamed_columns(
    columns: Mapping[str, tuple[str, Mapping[str, int]]],
    present_names: Collection[str],
    schema: CatalogueSchema,
    source_name: str,
) -> None:
    """Raise CatalogueError if `source_name` seems to rename a profiled column of `schema`.

    `columns` maps each normalised name to the name as written and the counts of its cells.
    `present_names` also has the empty columns, and has `TITLE_KEY` if a title column was found.
    """
    scene_columns = {source.property for source in schema.scenes}
    new_names = sorted(columns.keys() - schema.properties.keys() - scene_columns)
    for name, profile in schema.profiles.items():
        if name in present_names:
            continue
        for new_name in new_names:
            display_name, cell_counts = columns[new_name]
            if name == TITLE_KEY:
                is_renamed = not get_drop_reason_by_name(new_name) and _has_title_words(
                    cell_counts, profile
                )
                is_renamed |= is_similar_name(profile.display_name.lower(), new_name)
                fix = f"Rename it, or name it with --title-column '{display_name}'."
            elif schema.properties.get(name, PropertySchema()).has_only_words():
                is_renamed = is_similar_name(name, new_name) or (
                    get_drop_reason_by_name(new_name) == "descriptions"
                    and _has_title_words(cell_counts, profile)
                )
                fix = "Rename it, or run again on a catalogue with the new name."
            elif name in scene_columns:
                is_renamed = SequenceMatcher(None, name, new_name).ratio() >= 0.8
                is_renamed |= is_similar_name(name, new_name)
                is_renamed |= _has_same_values(cell_counts, profile, schema.decimal, 0.5)
                fix = "Rename it, or name it with --scenes."
            else:
                is_renamed = is_similar_name(name, new_name) or (
                    profile.product_fraction >= 0.9
                    and _has_same_values(cell_counts, profile, schema.decimal, 0.8)
                )
                fix = "Rename it, or run again on a catalogue with the new name."
            if is_renamed:
                raise CatalogueError(
                    f"{source_name} lacks the run's column '{profile.display_name}', and its new "
                    f"column '{display_name}' seems to be the same one. {fix} If it is another "
                    f"property, add an empty column '{profile.display_name}'."
                )


def is_similar_name(name: str, other: str) -> bool:
    """Return whether two normalised names differ only by decoration, a plural or a typing error.

    A replaced letter or another digit is not a typing error: height is not weight.
    """
    shorter, longer = sorted(map(_strip_name, (name, other)), key=len)
    if not shorter or re.findall(r"\d+", shorter) != re.findall(r"\d+", longer):
        return False
    if longer in (shorter, f"{shorter}s", f"{shorter}es", f"{shorter.removesuffix('y')}ies"):
        return True
    deletions = {longer[:index] + longer[index + 1 :] for index in range(len(longer))}
    is_typo = shorter in deletions or sorted(shorter) == sorted(longer)
    return len(longer) >= _MIN_TYPO_LENGTH and is_typo


def _strip_name(name: str) -> str:
    """Return `name` without bracketed text, a generic prefix or punctuation."""
    return re.sub(r"[\W_]", "", _DECORATION_PATTERN.sub("", name))


def _has_same_values(
    cell_counts: Mapping[str, int], profile: ReferenceProfile, decimal: str, min_fraction: float
) -> bool:
    """Return whether `min_fraction` of the items in `cell_counts` are typical of `profile`."""
    if sum(cell_counts.values()) < _MIN_CELL_COUNT:
        return False
    counts = Counter(
        item
        for cell, count in cell_counts.items()
        for item in parse_canonical_items(cell, PropertySchema(), profile, decimal) * count
    )
    if profile.unit is None:
        known_count = sum(count for item, count in counts.items() if item.value in profile.values)
        return known_count >= max(min_fraction * counts.total(), 1)
    quantities = (item.quantity for item in counts.elements())
    numbers = [
        quantity.number for quantity in quantities if quantity and quantity.unit == profile.unit
    ]
    if len(numbers) < max(min_fraction * counts.total(), 1):
        return False
    tail_length = len(profile.numbers) // 10
    return profile.numbers[tail_length] <= median(numbers) <= profile.numbers[-1 - tail_length]


def _has_title_words(cell_counts: Mapping[str, int], profile: ReferenceProfile) -> bool:
    """Return whether `cell_counts` has phrases whose words are mostly from the run's titles."""
    words = [word for cell in cell_counts for word, _ in tokenise_title(cell)]
    known_count = sum(
        not profile.values.isdisjoint((word, singularise_word(word))) for word in words
    )
    return len(words) >= 1.5 * len(cell_counts) and known_count > len(words) / 2


def adapt_profile(
    cell_counts: Mapping[str, int],
    schema: PropertySchema,
    profile: ReferenceProfile,
    decimal: str,
    is_decimal_explicit: bool,
    source_name: str,
) -> ReferenceProfile:
    """Return `profile` with the decimal mark and the units that suit the later file `source_name`.

    `cell_counts` counts the property's cells in that file, and `decimal` is the file's mark.
    """
    if profile.unit is None:
        return profile
    if not is_decimal_explicit:
        decimal = _find_property_decimal(cell_counts, schema, profile, decimal, source_name)
    unit_counts: Counter[str] = Counter()
    examples = {}
    for cell, count in cell_counts.items():
        for item in parse_cell_items(cell, schema, decimal):
            if item.quantity:
                unit_counts[item.quantity.unit] += count
                examples[get_currency(item.quantity.unit)] = item.display_value
    prices = [example for currency, example in examples.items() if currency]
    if len(prices) > 1 and not any(map(get_currency, profile.unit_fractions)):
        raise CatalogueError(_describe_mismatch(source_name, profile, "' and '".join(prices[:2])))
    # A unit that was rare in the run and dominates this file is converted, like a new unit.
    unit_fractions = {
        unit: fraction
        for unit, fraction in profile.unit_fractions.items()
        if fraction >= _RARE_FRACTION
        or unit == profile.unit
        or unit_counts[unit] < max(unit_counts.total() / 2, _MIN_ITEMS_FOR_MAJORITY)
    }
    return replace(profile, file_decimal=decimal, unit_fractions=unit_fractions)


def check_value_formats(
    cell_counts: Mapping[str, int],
    schema: PropertySchema,
    profile: ReferenceProfile,
    decimal: str,
    source_name: str,
) -> list[str]:
    """Raise CatalogueError if cells are in a format that cannot be converted to `profile`'s.

    Return a warning instead if only a few of `cell_counts` are, which indicates typing errors.
    """
    if profile.unit is None and not profile.booleans:
        return []
    item_counts: Counter[CellItem] = Counter()
    for cell, count in cell_counts.items():
        for item in parse_canonical_items(cell, schema, profile, decimal):
            item_counts[item] += count
    unexpected = Counter(
        {
            item: count
            for item, count in item_counts.items()
            if not _has_expected_format(item, profile)
        }
    )
    mismatched = Counter(
        {item: count for item, count in unexpected.items() if _has_other_unit(item)}
    )
    # Free text, such as "on request", is a format only where it is the majority of many cells.
    is_run_uniform = profile.booleans or sum(profile.unit_fractions.values()) > 1 - _RARE_FRACTION
    if is_run_uniform and unexpected.total() >= max(
        item_counts.total() / 2, _MIN_ITEMS_FOR_MAJORITY
    ):
        mismatched = unexpected
    elif profile.booleans:
        return []
    if not mismatched:
        return []
    message = _describe_mismatch(
        source_name, profile, mismatched.most_common(1)[0][0].display_value
    )
    if mismatched.total() >= _MAX_MISMATCH_FRACTION * item_counts.total():
        raise CatalogueError(message)
    return [f"{message} Rules miss {mismatched.total():,} of its {item_counts.total():,} values."]


def _has_expected_format(item: CellItem, profile: ReferenceProfile) -> bool:
    """Return whether `item` is in a format that `profile` has."""
    if profile.booleans:
        return parse_boolean(item.value) is not None
    if item.quantity:
        return item.quantity.unit in profile.unit_fractions
    return item.value in profile.values


def _has_other_unit(item: CellItem) -> bool:
    """Return whether the unexpected `item` is certainly a number. A size such as 2XL is not."""
    return bool(item.quantity and (not item.quantity.unit or is_known_unit(item.quantity.unit)))


def _find_property_decimal(
    cell_counts: Mapping[str, int],
    schema: PropertySchema,
    profile: ReferenceProfile,
    default: str,
    source_name: str,
) -> str:
    """Return the decimal mark of `cell_counts`, preferring `default`, the mark of the whole file.

    Raise CatalogueError if the numbers of `profile` contradict `default` inconclusively.
    """
    texts_by_mark = group_by_decimal_mark(
        normalise_text(text) for cell in cell_counts for text in split_cell(cell, schema)
    )
    if not texts_by_mark["?"] or texts_by_mark[default]:
        return default
    if all(str(parse_quantity(text, default)) in profile.values for text in texts_by_mark["?"]):
        return default
    if texts_by_mark["."] or texts_by_mark[","]:
        return "." if texts_by_mark["."] else ","
    if decimal := choose_decimal_mark(Counter(texts_by_mark["?"]), profile, default):
        return decimal
    raise CatalogueError(
        f"{source_name}: '{texts_by_mark['?'][0]}' in '{profile.display_name}' is one number "
        "with a decimal point and another with a comma. The run's catalogue wrote "
        f"'{profile.example}'. Write it without a thousands separator, or state the mark "
        "with --decimal . or --decimal ,"
    )


def _describe_mismatch(source_name: str, profile: ReferenceProfile, example: str) -> str:
    return (
        f"{source_name}: '{profile.display_name}' has values such as '{example}', but the run's "
        f"catalogue wrote it as '{profile.example}', and one cannot be converted to the other. "
        "Write it as the run's catalogue did, or run again on a catalogue in the new format."
    )
