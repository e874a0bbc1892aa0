"""Elasticsearch: a query for each scene, with a named clause for each rule."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import regex

from rulegen.export.alternatives import Alternatives, UnsupportedRuleError
from rulegen.export.catalogue_profile import ExportColumnProfile
from rulegen.export.field_mapping import FIELDS_FILE_HINT
from rulegen.export.translator import (
    RuleTranslator,
    TranslatedClause,
    TranslatedRules,
    group_rules_by_scene,
    parse_pair_number,
)
from rulegen.rules.pair import Pair

# The word boundaries of UAX #29. Lucene does not split a run of Thai, Lao, Khmer or Myanmar.
_WORD_BOUNDARY = regex.compile(
    r"\b(?!(?<=\p{Line_Break=SA})\p{Line_Break=SA})", regex.WORD | regex.VERSION1
)
_TOKEN_CHARACTER = regex.compile(r"[\p{L}\p{Nd}\p{Nl}\p{Extended_Pictographic}]")
_POSSESSIVE_SUFFIXES = ("'s", "’s")


class ElasticsearchTranslator(RuleTranslator):
    """Translates rules to Query DSL. `field_types` collects the mapping that the queries assume."""

    word_matching_description = "as the standard analyzer tokenises a text"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.field_types: dict[str, str] = {}

    def select_search_words(self, words: list[str]) -> list[str]:
        """Return all of `words`, since the standard analyzer does not stem."""
        return words

    def analyse_texts(self, texts: pa.Array) -> pa.Array:
        """Return the tokens of each of `texts`, delimited and enclosed by spaces."""
        return pa.array(map(_join_tokens, texts.to_pylist()), pa.string())

    def build_word_pattern(self, word: str) -> str:
        build_literal_pattern = super().build_word_pattern
        return "|".join(build_literal_pattern(_join_tokens(form)) for form in _list_forms(word))

    def build_word_alternatives(
        self, words: list[str], column: ExportColumnProfile | None
    ) -> Alternatives:
        if column:
            mapping = self.field_mapping.get_property_mapping(column.key)
            # The analysed text is the parent of a keyword subfield.
            field = (mapping.field or self._get_field_prefix() + column.name).removesuffix(
                ".keyword"
            )
        else:
            schema = self.profile.prepared.schema
            field = self.field_mapping.title_field or schema.title_column or "title"
        self._register_field(field, "text")
        terms = [form for word in words if _is_one_word(word) for form in _list_forms(word)]
        queries = [{"match": {field: " ".join(terms)}}] if terms else []
        queries += [{"match_phrase": {field: word}} for word in words if not _is_one_word(word)]
        return [[_build_should_query(queries, 1)]]

    def build_clause(self, pair: Pair, column: ExportColumnProfile) -> TranslatedClause:
        mapping = self.field_mapping.get_property_mapping(column.key)
        field_type = mapping.type or ("number" if column.is_numeric else "text")
        prefix = self._get_field_prefix()
        if field_type == "number":
            field = self._register_field(mapping.field or prefix + column.name, "double")
        elif field_type == "boolean":
            field = self._register_field(mapping.field or prefix + column.name, "boolean")
        else:
            field = self._register_field(
                mapping.field or f"{prefix}{column.name}.keyword", "keyword"
            )

        if pair.kind == "has":
            return TranslatedClause(
                [[{"exists": {"field": field}}]], self.find_non_empty_differences(pair)
            )
        if pair.kind == "range":
            if field_type != "number":
                raise UnsupportedRuleError(
                    f"Some cells of {column.name} are not plain numbers, and a range would compare "
                    f'them as text. Name a field with type = "number" {FIELDS_FILE_HINT}.'
                )
            bounds = {"gte": pair.low, "lt": pair.high}
            bounds = {operator: bound for operator, bound in bounds.items() if bound is not None}
            return TranslatedClause([[{"range": {field: bounds}}]])
        if field_type == "number":
            return TranslatedClause([[{"term": {field: parse_pair_number(pair)}}]])
        values, differences = self.resolve_spellings(pair, field_type)
        return TranslatedClause([[{"terms": {field: values}}]], differences)

    def negate_clause(self, pair: Pair, clause: TranslatedClause) -> TranslatedClause:
        """Return a `must_not` query, which passes a missing field and tests all of an array."""
        [queries] = clause.alternatives
        return TranslatedClause([[{"bool": {"must_not": queries}}]])

    def combine_any(self, operands: Sequence[Alternatives]) -> Alternatives:
        queries = [query for [[query]] in operands]
        if not all("terms" in query for query in queries):
            return [[_build_should_query(queries, 1)]]
        [field] = queries[0]["terms"]
        values = {value for query in queries for value in query["terms"][field]}
        return [[{"terms": {field: sorted(values)}}]]

    def combine_at_least(self, members: Sequence[Alternatives], min_count: int) -> Alternatives:
        if min_count == 1:
            return self.combine_any(members)
        return [[_build_should_query([query for [[query]] in members], min_count)]]

    def render_document(self, rules: TranslatedRules) -> str:
        searches = []
        for scene_rules in group_rules_by_scene(rules):
            clauses = [
                {"bool": {"_name": rule.id, "filter": rules[rule][0]}} for rule in scene_rules
            ]
            query: dict[str, Any] = {"should": clauses, "minimum_should_match": 1}
            if exempt_ids := self.exempt_products_by_scene.get(scene_rules[0].scene):
                id_column = self.profile.prepared.schema.id_column or "id"
                field = self._register_field(
                    self.field_mapping.id_field or f"{id_column}.keyword", "keyword"
                )
                query["must_not"] = [{"terms": {field: exempt_ids}}]
            searches.append(
                {"scene": self.get_scene_name(scene_rules[0]), "body": {"query": {"bool": query}}}
            )
        self.warnings.append(
            "A query on a field of another name or type matches nothing, with no error. Compare "
            '"fields" with the mapping of your index.'
        )
        document = {"fields": dict(sorted(self.field_types.items())), "searches": searches}
        return json.dumps(document, ensure_ascii=False, indent=1) + "\n"

    def _register_field(self, field: str, field_type: str) -> str:
        """Record that `field` must be mapped as `field_type`, and return `field`."""
        self.field_types[field] = field_type
        return field

    def _get_field_prefix(self) -> str:
        """Return a prefix such as `attributes.` if the properties are nested in one object."""
        layout = self.profile.prepared.layout
        other_columns = layout.other_columns if layout else {}
        return next((f"{column}." for column, name in other_columns.items() if not name), "")


def tokenise_standard(text: str) -> list[str]:
    """Return the tokens that Elasticsearch's standard analyzer gives for `text`."""
    # Lucene lowercases each code point by itself, unlike `str.lower`.
    text = text.replace("İ", "i").replace("Σ", "σ").lower()
    return [segment for segment in _WORD_BOUNDARY.split(text) if _TOKEN_CHARACTER.search(segment)]


def _join_tokens(text: str) -> str:
    return f" {' '.join(tokenise_standard(text))} "


def _is_one_word(word: str) -> bool:
    """Return whether `word` is one token, also with a possessive suffix."""
    return len(tokenise_standard(word + _POSSESSIVE_SUFFIXES[0])) == 1


def _list_forms(word: str) -> list[str]:
    """Return `word` and its possessives: rulegen matches "men" in "men's", which is one token."""
    suffixes = _POSSESSIVE_SUFFIXES if _is_one_word(word) else ()
    return [word, *(word + suffix for suffix in suffixes)]


def _build_should_query(queries: list[Any], min_count: int) -> Any:
    """Return the query that at least `min_count` of `queries` match."""
    if len(queries) == 1:
        return queries[0]
    return {"bool": {"should": queries, "minimum_should_match": min_count}}
