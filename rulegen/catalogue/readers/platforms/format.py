"""The description of a platform's export format, and the helpers that formats share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from rulegen.catalogue.source_metadata import Platform
from rulegen.text.normalisation import normalise_text

NormalisedRecord = dict[str, str]
"""Cells by column key: the result of `PlatformFormat.get_column_key`."""
RecordIteratorFactory = Callable[[], Iterator[NormalisedRecord]]
"""Starts a new pass over the records."""
NamedCells = Iterator[tuple[str, str]]
"""Pairs of a property name and a value."""
Signature = tuple[str, ...]
"""A header has a signature if each of its patterns matches a normalised column name.

The keys of `PlatformFormat.has_translations` formats are matched instead.
"""

NEVER_MATCHES = "(?!)"
_MAX_TRANSLATED_LENGTH = 200
FORMER_ID_KEY = "\0former id"
"""The key of the id that a run of reader version 1 gave to a record."""


@dataclass(frozen=True)
class PlatformFormat:
    """The export format of one platform. Each pattern must fully match a column key."""

    name: Platform | None
    """None for a table with variant rows that no known platform wrote."""
    signatures: tuple[Signature, ...]
    id_patterns: tuple[str, ...]
    """In order of preference."""
    title_patterns: tuple[str, ...]
    """In order of preference."""
    ignored_column_pattern: str
    """Administrative columns, which do not describe the product."""
    released_signature: Signature = (NEVER_MATCHES,)
    """The signature in reader version 1, which does not translate column names."""
    partial_signature: Signature = (NEVER_MATCHES,)
    """Identifies an export of selected columns, together with `row_type_pattern`."""
    row_type_pattern: str = NEVER_MATCHES
    """The values of the column that the first pattern of `partial_signature` matches."""
    translate_column: Callable[[str], str] = str
    """Returns one key for all languages and versions of a normalised column name."""
    has_translations: bool = False
    """Whether signatures are matched against the results of `translate_column`."""
    sku_key: str = "sku"
    fallback_id_key: str = "sku"
    """The column that identifies a record whose id is empty."""
    ignored_attribute_pattern: str = NEVER_MATCHES
    """Administrative attributes among the results of `extract_attributes`."""
    shipping_column_pattern: str = NEVER_MATCHES
    """The columns from which the platform computes shipping, if their names do not say so."""
    attribute_column_pattern: str = NEVER_MATCHES
    """The columns that `extract_attributes` reads."""
    extract_attributes: Callable[[NormalisedRecord], NamedCells] = lambda record: iter(())
    """Yields the attributes whose names are in a record's cells, not in the header."""
    has_list_attributes: bool = False
    """Whether the values from `extract_attributes` are comma-separated lists."""
    parent_key: str = ""
    """The column in which a variant has the id of its product."""
    find_parent_ids: Callable[[Iterable[NormalisedRecord], str], dict[str, str]] | None = None
    """Returns the product id of each variant by its platform id, if there is no `parent_key`."""
    variants_share_id: bool = False
    """Whether variants have their product's id."""
    complete_records: Callable[[RecordIteratorFactory, str], Iterator[NormalisedRecord]] = (
        lambda iter_records, id_key: iter_records()
    )
    """Returns the records, with the cells that depend on other records filled in."""
    get_property_name: Callable[[str], str] = str
    """Returns the property name for a column's original name."""
    list_column_pattern: str = NEVER_MATCHES
    """The columns that are always comma-separated lists."""
    get_list_splitter: Callable[[str], Callable[[str], list[str]] | None] = lambda key: None
    """Returns the function that splits the cells of a column with another list syntax."""
    split_scene_list: Callable[[str], list[str]] | None = None
    """Replaces the result of `get_list_splitter` for a scene column, which never holds prose."""

    def get_column_key(self, column: str) -> str:
        """Return the key of `column`, which is the same in each language and header version."""
        return self.translate_column(normalise_text(column))


def build_translator(patterns_by_key: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that maps a name to the first key whose pattern matches it, or to itself.

    A key of `patterns_by_key` may refer to the groups of its pattern.
    """
    patterns = [(re.compile(pattern), key) for key, pattern in patterns_by_key.items()]
    any_pattern = re.compile("|".join(f"(?:{pattern})" for pattern in patterns_by_key.values()))

    def translate_name(name: str) -> str:
        if len(name) > _MAX_TRANSLATED_LENGTH or not any_pattern.fullmatch(name):
            return name
        for pattern, key in patterns:
            if match := pattern.fullmatch(name):
                return match.expand(key)
        return name

    return translate_name


def find_first_match(names: Iterable[str], *patterns: str) -> str:
    """Return the first of `names` that matches the earliest of `patterns`, or an empty string."""
    return next((name for pattern in patterns for name in names if re.fullmatch(pattern, name)), "")
