"""The pairs, properties and scenes of one run, with the catalogue's spelling.

`rulegen explain` imports this module, so it must not import SciPy.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulegen.catalogue.schema import append_unit
from rulegen.io.paths import LOCAL_PROTOCOLS
from rulegen.rules.pair import Pair
from rulegen.text.normalisation import clean_text, normalise_text
from rulegen.text.plurals import singularise_word
from rulegen.workspace import Run, artifacts

_PAIR_FIELDS = ["kind", "property", "value", "shown_property", "shown_value"]


def read_run_table(
    run: Run,
    artifact_name: str,
    columns: list[str] | None = None,
    row_filter: pc.Expression | None = None,
) -> pa.Table:
    """Read `columns` of the rows that pass `row_filter` from a Parquet directory of `run`."""
    directory = run.get_path(artifact_name)
    filesystem = None if directory.protocol in LOCAL_PROTOCOLS else directory.fs
    return pq.read_table(
        directory.path,
        columns=columns,
        filters=row_filter,
        filesystem=filesystem,
        partitioning=None,
    )


class RunVocabulary:
    """A table of pairs. A pair's *code* is its row. Ranges have none: any bounds form a range."""

    def __init__(self, run: Run) -> None:
        table = read_run_table(run, artifacts.VOCABULARY, ["id", *_PAIR_FIELDS])
        self._table = table.sort_by("id").combine_chunks()
        self.pair_ids: np.ndarray = self._table["id"].to_numpy()
        self.schema = run.load(artifacts.SCHEMA)
        summary = run.load(artifacts.SUMMARY)
        self.scene_names = {scene.key: scene.shown for scene in summary.scenes}
        self.property_names = {
            summary_property.key: summary_property.shown
            for summary_property in summary.properties
            if not summary_property.dropped
        }
        self.dropped_properties = {
            summary_property.key
            for summary_property in summary.properties
            if summary_property.dropped
        }
        self.text_properties = {
            key: property_schema.text
            for key, property_schema in self.schema.properties.items()
            if property_schema.text and key in self.property_names
        }
        """The properties whose words are pairs, by key."""
        self.numeric_property_names: dict[str, str] = {}
        """Display names, by key, of the properties with ranges. Both include the unit."""
        self.range_pairs: list[Pair] = []
        for key, display_name in self.property_names.items():
            if (property_schema := self.schema.properties.get(key)) and property_schema.cuts:
                self.numeric_property_names[append_unit(key, property_schema.unit)] = append_unit(
                    display_name, property_schema.unit
                )
                self.range_pairs += self.schema.build_range_pairs(key, display_name)

    def get_pair_code(self, pair: Pair) -> int | None:
        """Return the code of `pair`, or None if no product has it."""
        pair_id = pair.id()
        code = int(np.searchsorted(self.pair_ids, pair_id))
        return code if code < len(self.pair_ids) and self.pair_ids[code] == pair_id else None

    def get_pairs(self, codes: np.ndarray | list[int]) -> list[Pair]:
        """Return the pair of each of `codes`."""
        rows = self._table.select(_PAIR_FIELDS).take(pa.array(codes, pa.int64()))
        return [Pair(**row) for row in rows.to_pylist()]

    def find_pair(self, pair: Pair) -> Pair | None:
        """Return `pair` in the catalogue's spelling, or None if no product has it."""
        code = self.get_pair_code(pair)
        return None if code is None else self.get_pairs([code])[0]

    def find_value_pairs(self, value: str) -> list[Pair]:
        """Return the value pairs, of any property, whose normalised value is `value`."""
        codes = pc.indices_nonzero(pc.equal(self._table["value"], value)).to_pylist()
        return sorted(
            (pair for pair in self.get_pairs(codes) if pair.kind == "value"), key=Pair.key
        )

    def build_word_pair(self, property_key: str, word: str, display_word: str = "") -> Pair:
        """Return the pair of the normalised `word` in `property_key`, which is "" for the title."""
        return Pair(
            "word",
            property_key,
            self.schema.canonicalise_word(property_key, word),
            shown_property=self.property_names[property_key] if property_key else "",
            shown_value=display_word,
        )

    def canonicalise_boolean(self, property_key: str, value: str) -> str:
        """Return the run's spelling of the normalised `value`, if `property_key` is boolean."""
        property_schema = self.schema.properties.get(property_key)
        return property_schema.canonicalise_boolean(value) if property_schema else value

    def resolve_scene(self, text: str) -> tuple[str, str]:
        """Return the key and display name of the scene `text`. A new scene keeps its spelling."""
        key = normalise_text(text)
        return key, self.scene_names.get(key, clean_text(text))

    def search_pairs(
        self, words: list[str], kind: str | None = None, property_key: str | None = None
    ) -> np.ndarray:
        """Return the codes of the pairs that contain all the normalised `words`.

        `kind` and `property_key`, if given, restrict the search.
        """
        row_filter = pc.scalar(True)
        if kind is not None:
            row_filter &= pc.field("kind") == kind
        if property_key is not None:
            row_filter &= pc.field("property") == property_key
        matches = self._search_table.filter(row_filter)
        for word in words:
            is_match = pc.match_substring(matches["text"], word)
            if (singular := singularise_word(word)) != word:
                is_singular = pc.ends_with(matches["text"], f"={singular}")
                is_match = pc.or_(is_match, pc.and_(is_singular, pc.equal(matches["kind"], "word")))
            matches = matches.filter(is_match)
        return matches["code"].to_numpy()

    @cached_property
    def text_word_mask(self) -> np.ndarray:
        """Whether each code is a word of a property, such as the description."""
        is_word = pc.equal(self._table["kind"], "word")
        return pc.and_(is_word, pc.not_equal(self._table["property"], "")).to_numpy()

    @cached_property
    def _search_table(self) -> pa.Table:
        table = self._table.select(["kind", "property"])
        parts = (self._table[name].cast(pa.string()) for name in ("property", "value"))
        table = table.append_column("text", pc.binary_join_element_wise(*parts, "="))
        return table.append_column("code", pa.array(np.arange(len(table))))
