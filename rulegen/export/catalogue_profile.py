"""Profiles a catalogue, to detect where a target system would match other products than a rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.features import FeatureExtractor
from rulegen.catalogue.preparation import PreparedCatalogue
from rulegen.catalogue.schema import PropertySchema, append_unit
from rulegen.catalogue.splitting import escape_list_item, split_cell
from rulegen.catalogue.structures.paths import get_path_column
from rulegen.export.field_mapping import FieldType
from rulegen.io.dataframes import get_sql_functions, materialise_frame
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.input import PreparedInput
from rulegen.rules.condition import Condition
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder
from rulegen.text.formatting import format_count
from rulegen.text.normalisation import normalise_text

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_NUMBER_WITH_UNIT = re.compile(rf"{_PLAIN_NUMBER.pattern} [^\W\d]+")
_UNSPLIT_SCHEMA = PropertySchema(separators=[])

TextAnalyser = Callable[[pa.Array], pa.Array]


@dataclass
class ExportColumnProfile:
    """The raw cells of the property `key`.

    `cell_counts` counts its cells as written, and `name_counts` the spellings of its name.
    `analyse_texts` converts cells to the form in which the target system searches for words.
    """

    key: str
    cell_reader: FeatureExtractor
    analyse_texts: TextAnalyser
    name_counts: Counter[str] = field(default_factory=Counter)
    cell_counts: Counter[str] = field(default_factory=Counter)
    _split_cache: dict[bool, dict[str, list[str]]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The most frequent spelling of the property's name."""
        return min(
            self.name_counts, key=lambda name: (-self.name_counts[name], name), default=self.key
        )

    @cached_property
    def cells_by_pair_id(self) -> dict[int, set[str]]:
        """The cells that produce each pair, by `Pair.id`."""
        cells_by_pair_id: dict[int, set[str]] = {}
        for cell in self.cell_counts:
            for feature in self.cell_reader.extract_cell_features(self.key, cell):
                cells_by_pair_id.setdefault(feature.id, set()).add(cell)
        return cells_by_pair_id

    @cached_property
    def unit_properties(self) -> set[str]:
        """The property names of the column's numbers, one for each unit as written."""
        features = (
            feature
            for cell in self.cell_counts
            for feature in self.cell_reader.extract_cell_features(self.key, cell)
        )
        return {
            append_unit(self.key, feature.value.partition(" ")[2])
            for feature in features
            if feature.number
        }

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every cell is a plain number, without a unit."""
        items = [item for items in self.split_cells("text").values() for item in items]
        return bool(self.unit_properties) and all(map(_PLAIN_NUMBER.fullmatch, items))

    @cached_property
    def has_units(self) -> bool:
        """Whether every cell is a number, a space and a unit."""
        return all(map(_NUMBER_WITH_UNIT.fullmatch, self.cell_counts))

    @cached_property
    def analysed_cells(self) -> pa.Array:
        """The result of `analyse_texts` for each key of `cell_counts`."""
        return self.analyse_texts(pa.array(list(self.cell_counts), pa.string()))

    def split_cells(self, field_type: FieldType) -> dict[str, list[str]]:
        """Return the items of each cell, as a field of `field_type` stores them."""
        is_list = field_type == "list"
        if is_list not in self._split_cache:
            schema = (
                self.cell_reader.schema.properties.get(self.key, _UNSPLIT_SCHEMA)
                if is_list
                else _UNSPLIT_SCHEMA
            )
            self._split_cache[is_list] = {
                cell: [item for item in split_cell(cell, schema) if item]
                for cell in self.cell_counts
            }
        return self._split_cache[is_list]

    def find_spellings(self, pair: Pair, field_type: FieldType) -> list[str]:
        """Return the items that produce `pair`, sorted, or its display value if there is none."""
        items_by_cell, pair_id = self.split_cells(field_type), pair.id()
        candidates = {
            item for cell in self.cells_by_pair_id.get(pair_id, ()) for item in items_by_cell[cell]
        }
        return sorted(
            item
            for item in candidates
            if any(
                feature.id == pair_id
                for feature in self.cell_reader.extract_cell_features(
                    self.key, escape_list_item(item)
                )
            )
        ) or [pair.shown_value or pair.value]

    def find_differences(
        self, pair: Pair, field_type: FieldType, matches_item: Callable[[str], bool]
    ) -> Iterator[str]:
        """Yield a message for each difference between the predicate `matches_item` and `pair`."""
        matched_cells = {
            cell
            for cell, items in self.split_cells(field_type).items()
            if any(map(matches_item, items))
        }
        hint = ' If the field is a list, give it type = "list".' if field_type == "text" else ""
        return self._compare_cells(pair, matched_cells, hint)

    def find_word_differences(self, pair: Pair, pattern: str) -> Iterator[str]:
        """Yield a message for each difference between the RE2 `pattern` and the word `pair`.

        The target searches whole cells, including markup and boilerplate.
        """
        matched_mask = _match_pattern(self.analysed_cells, pattern)
        return self._compare_cells(pair, set(compress(self.cell_counts, matched_mask)))

    def _compare_cells(self, pair: Pair, matched_cells: set[str], hint: str = "") -> Iterator[str]:
        """Yield how `matched_cells` differ from those with `pair`. `hint` follows a miss."""
        expected_cells = self.cells_by_pair_id.get(pair.id(), set())
        if missed_cells := expected_cells - matched_cells:
            yield f"{pair} would miss {self._describe_cells(missed_cells)}.{hint}"
        if extra_cells := matched_cells - expected_cells:
            yield f"{pair} would also match {self._describe_cells(extra_cells)}."
        if len(self.name_counts) > 1:
            names = ", ".join(map(repr, sorted(self.name_counts)))
            yield f"The catalogue spells a property as {names}, and a field has one name."

    def _describe_cells(self, cells: set[str]) -> str:
        """Return the number of occurrences of `cells`, with the most common as an example."""
        most_common_cell = min(cells, key=lambda cell: (-self.cell_counts[cell], cell))
        cell_count = sum(self.cell_counts[cell] for cell in cells)
        return f"{format_count(cell_count, 'cell')}, such as {most_common_cell[:60]!r}"


@dataclass
class MismatchCounter:
    """The number of products on which a target system and a pair disagree, with an example."""

    product_count: int = 0
    example: str = ""

    def add_mismatches(self, mismatch_mask: np.ndarray, examples: pa.Array) -> None:
        """Count the products in `mismatch_mask`, and keep the smallest of their `examples`."""
        if mismatch_mask.any():
            self.product_count += int(mismatch_mask.sum())
            first_example = pc.min(examples.filter(mismatch_mask)).as_py()
            self.example = min(first_example, self.example or first_example)


@dataclass
class ExportProfile:
    """The column profiles of a catalogue, and the mismatches of its words and ranges."""

    prepared: PreparedCatalogue
    columns: dict[str, ExportColumnProfile]
    false_negatives: dict[Condition, MismatchCounter] = field(
        default_factory=lambda: defaultdict(MismatchCounter)
    )
    """For a condition on title words, the titles that only rulegen matches."""
    false_positives: dict[Condition, MismatchCounter] = field(
        default_factory=lambda: defaultdict(MismatchCounter)
    )
    """For a condition on title words, the titles that only the target matches. For a range, the
    products with numbers on both sides of it and none inside. For a negated range, those with
    numbers inside and outside it."""

    def get_column(self, pair: Pair) -> ExportColumnProfile:
        return self.columns[_get_column_key(pair, self.columns)]

    def count_products_without(self, pair: Pair) -> int:
        """Return the number of products that have no cell in the property or title of `pair`."""
        if not pair.property:
            return self._untitled_product_count
        product_count, _ = self._product_counts_by_column.get(self.get_column(pair).key, (0, 0))
        return max(self.prepared.summary.products - product_count, 0)

    def count_products_with_several_cells(self, pair: Pair) -> int:
        """Return the number of products whose rows differ in the property of `pair`."""
        return self._product_counts_by_column.get(self.get_column(pair).key, (0, 0))[1]

    @cached_property
    def has_scene_lists(self) -> bool:
        """Whether a product has two scenes, or a cell of a scene column has two items."""
        F = get_sql_functions(self.prepared.products)
        return any(
            len(items) > 1
            for source in self.prepared.schema.scenes
            for items in self.columns[source.property].split_cells("list").values()
        ) or bool(self.prepared.products.where(F.size("scenes") > 1).count())

    @cached_property
    def _untitled_product_count(self) -> int:
        return self.prepared.products.where("COALESCE(TRIM(title), '') = ''").count()

    @cached_property
    def _product_counts_by_column(self) -> dict[str, tuple[int, int]]:
        """By column key, the numbers of products with any cell and with several distinct cells."""
        F = get_sql_functions(self.prepared.raw_rows)
        keys_by_name = {column.name: key for key, column in self.columns.items()}
        counts = (
            self.prepared.raw_rows.select("id", F.explode("cells").alias("cell"))
            .select("id", "cell.property", "cell.value")
            .where(F.col("property").isin(list(keys_by_name)) & (F.trim("value") != ""))
            .groupBy("id", "property")
            .agg((F.min("value") != F.max("value")).cast("long").alias("has_several"))
            .groupBy("property")
            .agg(F.count("id"), F.sum("has_several"))
        )
        return {keys_by_name[row[0]]: (row[1], row[2]) for row in counts.collect()}


def list_complement_ranges(pair: Pair) -> list[Pair]:
    """Return the one or two ranges that hold the numbers outside the range `pair`."""
    ranges = []
    if pair.low is not None:
        ranges.append(replace(pair, low=None, high=pair.low))
    if pair.high is not None:
        ranges.append(replace(pair, low=pair.high, high=None))
    return ranges


def build_export_profile(
    prepared_input: PreparedInput,
    conditions: Collection[Condition],
    title_patterns: Mapping[Pair, str],
    analyse_texts: TextAnalyser,
) -> ExportProfile:
    """Profile the catalogue of `prepared_input` for `conditions`.

    `title_patterns` has, for each title word, the RE2 pattern that the target system would match
    in the result of `analyse_texts`.
    """
    prepared = prepared_input.prepared
    pairs = {pair for condition in conditions for pair in condition.pairs}
    profile = ExportProfile(prepared, _profile_columns(prepared, pairs, analyse_texts))
    title_conditions = [item for item in conditions if item.pairs[0] in title_patterns]
    complements = {
        condition: list_complement_ranges(pair)
        for condition in conditions
        if (pair := condition.pairs[0]).kind == "range"
        and (condition.is_negated or None not in (pair.low, pair.high))
    }
    if not title_conditions and not complements:
        return profile
    encoded_pairs = list(
        {
            *title_patterns,
            *(condition.pairs[0] for condition in complements),
            *(pair for ranges in complements.values() for pair in ranges),
        }
    )
    encoder = PairEncoder(encoded_pairs)
    directory = prepared_input.directory.with_name("with-titles")
    materialise_frame(prepared.products.select("id", "title", "pairs", "numbers"), directory)
    for products in read_parquet_batches(directory):
        pair_masks = dict(zip(encoded_pairs, encoder(products).T.toarray(), strict=True))
        titles = products["title"]
        analysed_titles = analyse_texts(titles) if title_patterns else titles
        target_masks = {
            pair: _match_pattern(analysed_titles, pattern)
            for pair, pattern in title_patterns.items()
        }
        for condition in title_conditions:
            expected_mask = _match_condition(condition, pair_masks)
            target_mask = _match_condition(condition, target_masks)
            profile.false_negatives[condition].add_mismatches(expected_mask & ~target_mask, titles)
            profile.false_positives[condition].add_mismatches(target_mask & ~expected_mask, titles)
        for condition, ranges in complements.items():
            outside_masks = [pair_masks[pair] for pair in ranges]
            combine_masks = np.any if condition.is_negated else np.all
            mismatch_mask = combine_masks(outside_masks, axis=0)
            mismatch_mask &= ~_match_condition(condition, pair_masks)
            profile.false_positives[condition].add_mismatches(mismatch_mask, products["id"])
    return profile


def _match_condition(condition: Condition, pair_masks: Mapping[Pair, np.ndarray]) -> np.ndarray:
    """Return the mask of the products that satisfy `condition`, given the mask of each pair."""
    pair_counts = np.sum([pair_masks[pair] for pair in condition.pairs], axis=0)
    return (pair_counts >= condition.min_count) != condition.is_negated


def _match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the `texts` that contain the RE2 `pattern`, in any case."""
    return pc.match_substring_regex(texts, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def _profile_columns(
    prepared: PreparedCatalogue, pairs: Collection[Pair], analyse_texts: TextAnalyser
) -> dict[str, ExportColumnProfile]:
    """Return the profile of each property that `pairs` use or that holds scenes, by key."""
    extractor = FeatureExtractor(prepared.schema)
    keys = {_get_column_key(pair, prepared.schema.properties) for pair in pairs if pair.property}
    keys |= {path_column for key in keys if (path_column := get_path_column(key))}
    keys |= {source.property for source in prepared.schema.scenes}
    columns = {key: ExportColumnProfile(key, extractor, analyse_texts) for key in keys}
    F = get_sql_functions(prepared.raw_rows)
    cells = prepared.raw_rows.select(F.explode("cells").alias("cell"))
    cells = cells.select("cell.property", "cell.value")
    spellings = [name for (name,) in cells.select("property").distinct().collect()]
    keys_by_spelling = {name: key for name in spellings if (key := normalise_text(name)) in keys}
    if keys_by_spelling:
        grouped = cells.where(F.col("property").isin(list(keys_by_spelling))).groupBy(
            "property", "value"
        )
        table = grouped.count().toArrow()
        for name, cell, count in zip(
            *(column.to_pylist() for column in table.columns), strict=True
        ):
            columns[keys_by_spelling[name]].name_counts[name] += count
            columns[keys_by_spelling[name]].cell_counts[cell] += count
    return columns


def _get_column_key(pair: Pair, column_keys: Collection[str]) -> str:
    """Return the key in `column_keys` of the property of `pair`, without a range's unit suffix."""
    without_unit = pair.property.rpartition(" (")[0] if pair.kind == "range" else ""
    return (
        without_unit
        if without_unit in column_keys and pair.property not in column_keys
        else pair.property
    )
