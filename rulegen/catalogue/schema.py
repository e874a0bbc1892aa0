"""The schema that a run inferred for its catalogue, so that later files give the same pairs.

The models' field names are stored in each run's `recipe.json`.
"""

import csv
import re
from enum import StrEnum
from fnmatch import fnmatchcase
from itertools import pairwise

from pydantic import BaseModel, Field, SkipValidation

from rulegen.catalogue.quantities import parse_quantity
from rulegen.catalogue.reference_profile import TITLE_KEY, ReferenceProfile, parse_boolean
from rulegen.catalogue.structures.formats import StructuredColumns
from rulegen.errors import SettingsError
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import normalise_text
from rulegen.text.plurals import list_word_forms, singularise_word

DEFAULT_SEPARATORS = ["|", "、"]
"""The separators of every property, unless the settings override them."""
READER_VERSION = 2
"""Version 2 merges more platforms' variants and continuation rows, and omits archived products."""
SCENES_PROPERTY = "scenes"
"""The property that holds scenes in the native form, and those from a file of links."""
_DEPTH_PATTERN = re.compile(r"(.+)@ ?([1-9][0-9]?)")
_PREFIXED_AMOUNT_PATTERN = re.compile(r"(?:[a-z]{1,3}\.?)?[^\w\s<>]? ?\d[\d.,]*")


class SceneSource(BaseModel):
    """A property that holds scenes. Values that `values` and `prefixes` filter out become pairs."""

    property: str
    values: list[str] = []
    prefixes: list[str] = []
    exclusions: list[str] = []
    """The patterns of values that are never scenes. `*` matches any text."""
    depth: int | None = None
    """The number of levels of a path that make a scene. None keeps the whole path."""
    other_tags_label: bool = False
    """Whether a value that is not a scene makes its product labelled. False in released runs."""

    @classmethod
    def parse(cls, text: str) -> SceneSource:
        r"""Parse `text`, such as `Tags=Camping,Office`, `Tags=scene:*,!scene:old` or `Category@2`.

        `\!` is a literal exclamation mark at the start of a value.
        """
        name, _, value_filter = map(str.strip, normalise_text(text).partition("="))
        try:
            cells = next(csv.reader([value_filter], skipinitialspace=True), [])
        except csv.Error as error:
            raise SettingsError(f"--scenes '{text[:40]}': {error}. Shorten the value.") from None
        items = [cell.strip() for cell in cells]
        inclusions = [
            item[1:] if item.startswith("\\!") else item
            for item in items
            if item and not item.startswith("!")
        ]
        depth_match = _DEPTH_PATTERN.fullmatch(name)
        return cls(
            property=depth_match[1].strip() if depth_match else name,
            values=[item for item in inclusions if not item.endswith("*")],
            prefixes=[item[:-1] for item in inclusions if item.endswith("*")],
            exclusions=[item[1:].strip() for item in items if item.startswith("!")],
            depth=int(depth_match[2]) if depth_match else None,
        )

    def has_value_filter(self) -> bool:
        return bool(self.values or self.prefixes or self.exclusions)

    def selects_same_scenes(self, other: SceneSource) -> bool:
        """Return whether `other` has the same property, depth and value filter."""
        return (self.property, self.depth) == (other.property, other.depth) and all(
            set(getattr(self, name)) == set(getattr(other, name))
            for name in ("values", "prefixes", "exclusions")
        )

    def selects_value(self, value: str) -> bool:
        """Return whether the normalised `value` is a scene."""
        if any(matches_wildcard(value, pattern) for pattern in self.exclusions):
            return False
        is_included = value in self.values or value.startswith(tuple(self.prefixes))
        return is_included or not (self.values or self.prefixes)


def matches_wildcard(value: str, pattern: str) -> bool:
    """Return whether `value` matches `pattern`, in which only `*` is special."""
    return fnmatchcase(value, pattern.replace("[", "[[]").replace("?", "[?]"))


def is_tag_list(name: str, sources: list[SceneSource]) -> bool:
    """Return whether `sources` select the scenes of the property `name` only by listing values."""
    selections = [source for source in sources if source.property == name]
    return bool(selections) and all(source.values and not source.prefixes for source in selections)


class TextSchema(BaseModel):
    """How the free text of one property is converted to word pairs."""

    has_values: bool = False
    """Whether its items also become value pairs, as those of an ingredient list do."""
    boilerplate: list[str] = []
    """The sentences that most products share, in lower case. Their words are ignored."""
    common_words: list[str] = []
    """The other words that most products share, in the singular. They are ignored too."""


def is_exact_amount(value: str) -> bool:
    """Return whether the normalised `value` is one number, with or without a unit or currency."""
    return bool(parse_quantity(value) or _PREFIXED_AMOUNT_PATTERN.fullmatch(value))


class LearningFilter(StrEnum):
    """Which pairs of a property learning omits. They are still extracted, so rules match them."""

    LOGISTICS = "logistics"
    SIZES = "sizes"
    PRICES = "prices"
    SALE_PRICES = "sale_prices"
    """As `PRICES`, but its `has` pair is learned from, since it means that a product is reduced."""
    WEIGHTS = "weights"

    @property
    def setting_value(self) -> str:
        """The value of `catalogue.learn_from` that disables the filter."""
        if self in (LearningFilter.PRICES, LearningFilter.SALE_PRICES):
            return "exact_prices"
        return "sizes" if self is LearningFilter.SIZES else "logistics"

    @property
    def keeps_ranges(self) -> bool:
        return self not in (LearningFilter.LOGISTICS, LearningFilter.SIZES)

    def omits_pair(self, pair: Pair) -> bool:
        """Return whether learning omits `pair`, which is of the filtered property."""
        if not self.keeps_ranges:
            return True
        if pair.kind == "has":
            return self is not LearningFilter.SALE_PRICES
        return pair.kind == "value" and is_exact_amount(pair.value)


class PropertySchema(BaseModel):
    """How the cells of one property are converted to pairs."""

    separators: list[str] = DEFAULT_SEPARATORS
    """A cell is split at each of these, outside quotes, brackets and numbers."""
    number_lists: bool = False
    """Whether `38,40` is two items and not a number."""
    preserves_numerals: bool = False
    """Whether the scenes `5.20` and `5.2` are distinct. False in released runs."""
    dropped: str | None = None
    """Why the property never becomes pairs."""
    pruned: str | None = None
    """Why learning omits it. It still becomes pairs, for rules that are already approved."""
    learning_filter: LearningFilter | None = None
    presence_source: str | None = None
    """The display name of a property of which a few values mark the products that have this one.
    Learning then omits the pairs that only say that a product has this one."""
    only_value: str | None = None
    """With `presence_source`: the property's value, if it has only one."""
    is_on_new_products: bool | None = None
    """Whether products have it before they have a scene. None if that is unknown."""
    unit: str = ""
    cuts: list[float] = []
    """The bin edges of its ranges, in ascending order."""
    common_unit: str = ""
    """The unit to which ranges convert the numbers of its dimension. Empty for no conversion."""
    booleans: dict[bool, str] = {}
    """The value that represents every spelling of a boolean."""
    text: TextSchema | None = None
    """Set if its words become pairs."""

    def has_only_words(self) -> bool:
        """Return whether the property has word pairs and no others."""
        return self.text is not None and not self.text.has_values

    def canonicalise_boolean(self, value: str) -> str:
        """Return the value that represents the normalised `value`, which may be no boolean."""
        boolean = parse_boolean(value)
        return value if boolean is None else self.booleans.get(boolean, value)


class CatalogueSchema(BaseModel):
    """How a catalogue is converted to pairs. Property names and values are normalised.

    The encoding and the CSV dialect are not included: they are detected for each file.
    """

    id_column: str | None = None
    title_column: str | None = None
    reader_version: int = 1
    """`READER_VERSION` when the run was prepared. A later file is read by that version's rules."""
    parent_column: str | None = None
    """The column of a plain table in which a variant names its product."""
    decimal: str = "."
    """The decimal mark to assume for a later file whose numbers are ambiguous."""
    structured_columns: StructuredColumns = StructuredColumns()
    scenes: list[SceneSource] = []
    scene_aliases: dict[str, str] = {}
    """The display name of a scene, by the value that an export wrote to the shop in its place."""
    properties: dict[str, PropertySchema] = {}
    merges_plurals: bool = False
    """Whether a plural in a title gives the pair of its singular. False in released runs."""
    exact_words: list[str] = []
    """The singulars that are exempt from `merges_plurals`, because older rules use a form."""
    profiles: SkipValidation[dict[str, ReferenceProfile]] = Field({}, exclude=True)
    """How the run wrote the properties that a later file must agree on. Never stored:
    `add_reference_profiles` derives them from the run's other files."""

    def canonicalise_word(self, name: str, word: str) -> str:
        """Return the value of the pair that the normalised `word` gives in the property `name`."""
        singular = singularise_word(word)
        is_exact = name == TITLE_KEY and (not self.merges_plurals or singular in self.exact_words)
        return word if is_exact else singular

    def list_matching_words(self, pair: Pair) -> list[str]:
        """Return the normalised words that give the word `pair`, beginning with its value."""
        return [
            word
            for word in list_word_forms(pair.value)
            if word == pair.value or self.canonicalise_word(pair.property, word) == pair.value
        ]

    def is_learnable(self, pair: Pair) -> bool:
        """Return whether neither a `learning_filter` nor a `presence_source` omits `pair`."""
        schema = self.properties.get(pair.property)
        if pair.kind == "range":
            binned_schema = self.properties.get(strip_unit(pair.property))
            if binned_schema and pair.property.endswith(f" ({binned_schema.unit})"):
                schema = binned_schema
        if schema is None:
            return True
        is_presence = pair.kind == "has" or (pair.kind, pair.value) == ("value", schema.only_value)
        if is_presence and schema.presence_source:
            return False
        return not (schema.learning_filter and schema.learning_filter.omits_pair(pair))

    def get_labelling_properties(self) -> set[str]:
        """Return the properties in which a value that is not a scene labels its product."""
        return {source.property for source in self.scenes if source.other_tags_label}

    def build_range_pairs(self, name: str, display_name: str) -> list[Pair]:
        """Return the ranges of the property `name`: below and from each bin edge, and each bin."""
        schema = self.properties.get(name, PropertySchema())
        bin_edges = schema.cuts
        bounds: list[tuple[float | None, float | None]] = [(None, edge) for edge in bin_edges]
        bounds += [(edge, None) for edge in bin_edges]
        bounds += pairwise(bin_edges)
        name, display_name = append_unit(name, schema.unit), append_unit(display_name, schema.unit)
        return [
            Pair("range", name, low=low, high=high, shown_property=display_name)
            for low, high in bounds
        ]


def append_unit(name: str, unit: str) -> str:
    """Return the property of numbers of `name` in `unit`, so that 2 kg matches no range in g."""
    return f"{name} ({unit})" if unit else name


def strip_unit(name: str) -> str:
    """Return `name` without a unit that `append_unit` may have added."""
    return name.rpartition(" (")[0] or name
