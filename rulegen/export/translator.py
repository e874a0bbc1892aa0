"""The base class that translates rules for a shop system and reports semantic differences."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa

from rulegen.catalogue.schema import CatalogueSchema
from rulegen.export.alternatives import (
    Alternatives,
    UnsupportedRuleError,
    combine_all,
    expand_threshold,
)
from rulegen.export.catalogue_profile import (
    ExportColumnProfile,
    ExportProfile,
    build_export_profile,
    list_complement_ranges,
)
from rulegen.export.field_mapping import FIELDS_FILE_HINT, FieldMapping, FieldType
from rulegen.export.result import RuleExportIssue, RuleExportOutcome
from rulegen.links.input import PreparedInput
from rulegen.rules.condition import Condition, Negation
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.formatting import format_count
from rulegen.text.normalisation import normalise_text


@dataclass
class TranslatedClause:
    """A target's conditions for one condition of a rule, and how they differ on the catalogue."""

    alternatives: Alternatives
    differences: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """Why they could differ on other products."""


TranslatedRules = dict[Rule, Alternatives]


class RuleTranslator(ABC):
    """Translates rules for one target system. A new shop format is a subclass.

    `exempt_links` are the (product_id, scene) links that the exported rules must not produce.
    Create the subclass in `catalogue_exports`, and register its name in `request`.
    """

    profile: ExportProfile
    word_matching_description = "anywhere in a text, even inside another word"
    max_threshold_value_count = 0
    """The number of values up to which a threshold is written as one conjunction of sets."""

    def __init__(
        self, field_mapping: FieldMapping, exempt_links: Collection[tuple[str, str]]
    ) -> None:
        self.field_mapping = field_mapping
        self.warnings: list[str] = []
        self.exempt_products_by_scene: dict[str, list[str]] = {}
        for product_id, scene in sorted(exempt_links):
            self.exempt_products_by_scene.setdefault(scene, []).append(product_id)

    @abstractmethod
    def build_word_alternatives(
        self, words: list[str], column: ExportColumnProfile | None
    ) -> Alternatives:
        """Return the target's test that `column`, or else the title, has one of `words`."""

    @abstractmethod
    def build_clause(self, pair: Pair, column: ExportColumnProfile) -> TranslatedClause:
        """Return the clause for the value, range or "has" `pair`, whose property is `column`."""

    @abstractmethod
    def negate_clause(self, pair: Pair, clause: TranslatedClause) -> TranslatedClause:
        """Return the clause for `NOT pair`, given the `clause` for `pair`.

        It must pass a product that lacks the property. The caller adds the differences of `clause`.
        """

    @abstractmethod
    def combine_any(self, operands: Sequence[Alternatives]) -> Alternatives:
        """Return the disjunction of `operands`, which test one field, in few alternatives."""

    @abstractmethod
    def render_document(self, rules: TranslatedRules) -> str:
        """Return the text of the file that imports `rules` into the target system."""

    def combine_at_least(self, members: Sequence[Alternatives], min_count: int) -> Alternatives:
        """Return the test that a product satisfies at least `min_count` of `members`."""
        return expand_threshold(
            members, min_count, self.combine_any, self.max_threshold_value_count
        )

    def register_rule(self, rule: Rule, alternatives: Alternatives) -> None:
        """Reserve capacity in the target for `rule`, or raise `UnsupportedRuleError`."""
        return

    def has_default_field(self, column: ExportColumnProfile) -> bool:
        """Return whether the target can test the derived property `column` without a mapping."""
        return False

    def find_variant_differences(self, condition: Condition) -> list[str]:
        """Return the differences that the target's treatment of variants causes in `condition`."""
        return []

    def analyse_texts(self, texts: pa.Array) -> pa.Array:
        """Return `texts` in the form on which `build_word_pattern` is matched."""
        return texts

    def find_scene_differences(self, rule: Rule) -> list[str]:
        """Return the differences that the scene of `rule` causes, whatever its body."""
        return []

    def select_search_words(self, words: list[str]) -> list[str]:
        """Return those of the equivalent `words` that the target must search for.

        A search for a substring needs no word that begins with the first of `words`.
        """
        singular, *plurals = words
        return [singular, *(word for word in plurals if not word.startswith(singular.lower()))]

    def build_word_pattern(self, word: str) -> str:
        """Return the RE2 pattern of the texts that the target matches for `word`."""
        return "".join(f"\\x{{{ord(character):x}}}" for character in word)

    def get_scene_name(self, rule: Rule) -> str:
        return self.field_mapping.scenes.get(rule.scene, rule.shown_scene)

    def translate_rules(
        self, rules: Sequence[Rule], prepared_input: PreparedInput, approximate: bool
    ) -> tuple[TranslatedRules, list[RuleExportIssue]]:
        """Return the alternatives of the exportable `rules`, and the issues of all of them.

        A rule that would match other products in `prepared_input` is exported only if
        `approximate`. Where the target's capacity is limited, earlier rules take precedence.
        """
        conditions = list(dict.fromkeys(condition for rule in rules for condition in rule.body))
        title_patterns = {
            pair: self._build_pair_pattern(pair, prepared_input.prepared.schema)
            for condition in conditions
            for pair in condition.pairs
            if _is_title_word(pair)
        }
        self.profile = build_export_profile(
            prepared_input, conditions, title_patterns, self.analyse_texts
        )
        translate_condition = cache(self._translate_condition)
        translated, issues = {}, []
        for rule in rules:
            try:
                clauses = [translate_condition(condition) for condition in rule.body]
                alternatives = combine_all(clause.alternatives for clause in clauses)
                differences = self.find_scene_differences(rule)
                differences += [text for clause in clauses for text in clause.differences]
                if approximate or not differences:
                    self.register_rule(rule, alternatives)
                    translated[rule] = alternatives
            except UnsupportedRuleError as error:
                issues.append(RuleExportIssue.from_rule(rule, "left out", [str(error)]))
                continue
            if differences:
                outcome: RuleExportOutcome = "approximated" if approximate else "left out"
                issues.append(RuleExportIssue.from_rule(rule, outcome, differences))
            elif caveats := [caveat for clause in clauses for caveat in clause.caveats]:
                issues.append(RuleExportIssue.from_rule(rule, "same today", caveats))
        return translated, issues

    def resolve_spellings(
        self, pair: Pair, field_type: FieldType, normalise: Callable[[str], str] = str
    ) -> tuple[list[str], list[str]]:
        """Return the spellings of the value `pair`, and the differences if the target matches them.

        The target treats two items as equal if `normalise` maps them to the same string.
        """
        column = self.profile.get_column(pair)
        spellings = {
            normalise(item): item for item in reversed(column.find_spellings(pair, field_type))
        }
        differences = column.find_differences(
            pair, field_type, lambda item: normalise(item) in spellings
        )
        return sorted(spellings.values()), list(differences)

    def find_non_empty_differences(self, pair: Pair) -> list[str]:
        """Return how "is not empty", which also matches n/a, differs from the "has" `pair`."""
        return list(self.profile.get_column(pair).find_differences(pair, "list", bool))

    def find_split_range_differences(self, pair: Pair) -> list[str]:
        """Return the differences if each bound of the range `pair` is a separate condition.

        A product with several numbers can satisfy the two bounds with different numbers.
        """
        if (mismatches := self.profile.false_positives.get(pair)) and mismatches.product_count:
            return [
                f"{pair} would also match {format_count(mismatches.product_count, 'product')} "
                f"with a number on each side, such as {mismatches.example!r}."
            ]
        return []

    def build_complement_clause(
        self, pair: Pair, build_bound_alternatives: Callable[[Pair], Alternatives]
    ) -> TranslatedClause:
        """Return `NOT pair` as "has a number outside the range `pair`", with its differences.

        `build_bound_alternatives` translates a range that has one bound.
        """
        clause = self.build_presence_clause(
            pair,
            [
                conditions
                for bound in list_complement_ranges(pair)
                for conditions in build_bound_alternatives(bound)
            ],
        )
        mismatches = self.profile.false_positives[Negation(pair)]
        if mismatches.product_count:
            clause.differences.append(
                f"NOT {pair} would also match {format_count(mismatches.product_count, 'product')} "
                f"with numbers inside and outside the range, such as {mismatches.example!r}."
            )
        return clause

    def build_presence_clause(self, pair: Pair, alternatives: Alternatives) -> TranslatedClause:
        """Return the clause for `NOT pair`, whose `alternatives` fail on an empty field."""
        name = pair.shown_property or pair.property or "title"
        if empty_count := self.profile.count_products_without(pair):
            products = format_count(empty_count, "product")
            return TranslatedClause(
                alternatives, [f"NOT {pair} would miss {products} with no {name}."]
            )
        return TranslatedClause(
            alternatives, [], [f"NOT {pair} would miss a new product with no {name}."]
        )

    def _translate_condition(self, condition: Condition) -> TranslatedClause:
        """Return the clause for `condition`, or raise `UnsupportedRuleError`."""
        members = [self._translate_pair(pair) for pair in condition.pairs]
        first_pair = condition.pairs[0]
        if condition.is_negated:
            clause = self.negate_clause(first_pair, members[0])
        elif len(members) == 1:
            clause = TranslatedClause(members[0].alternatives)
        else:
            operands = [member.alternatives for member in members]
            clause = TranslatedClause(self.combine_at_least(operands, condition.min_count))
        clause.differences += self.find_variant_differences(condition)
        if not (condition.is_negated and first_pair.kind == "range"):
            # The differences of a range come from its two bounds, which its negation replaces.
            prefix = "In an exception, " if condition.is_negated else ""
            clause.differences += [
                prefix + difference for member in members for difference in member.differences
            ]
        if _is_title_word(first_pair):
            clause.differences += self._describe_title_mismatches(condition)
        if first_pair.kind == "word":
            words = ", ".join(f"'{pair.shown_value or pair.value}'" for pair in condition.pairs)
            clause.caveats.append(
                f"{words} {'is' if len(members) == 1 else 'are'} matched "
                f"{self.word_matching_description}, "
                f"so a new {'text' if first_pair.property else 'title'} may differ."
            )
        return clause

    def _translate_pair(self, pair: Pair) -> TranslatedClause:
        """Return the clause for `pair`, or raise `UnsupportedRuleError`."""
        schema = self.profile.prepared.schema
        if _is_title_word(pair):
            words = self._list_search_words(pair, schema)
            return TranslatedClause(self.build_word_alternatives(words, None))
        column = self.profile.get_column(pair)
        if not column.cell_counts:
            raise UnsupportedRuleError(f"The catalogue has no property {pair.shown_property}.")
        is_derived = column.key in schema.structured_columns.derived_properties
        mapping = self.field_mapping.get_property_mapping(column.key)
        if is_derived and not mapping.field and not self.has_default_field(column):
            raise UnsupportedRuleError(
                f"{column.name} is read from part of another column's cells. If the shop has a "
                f"field for it, name that field {FIELDS_FILE_HINT}."
            )
        if pair.kind == "word":
            return TranslatedClause(
                self.build_word_alternatives(self._list_search_words(pair, schema), column),
                list(column.find_word_differences(pair, self._build_pair_pattern(pair, schema))),
            )
        if pair.kind == "range" and column.unit_properties - {pair.property}:
            units = ", ".join(sorted(column.unit_properties))
            raise UnsupportedRuleError(f"{pair} is in one unit, and the catalogue has {units}.")
        return self.build_clause(pair, column)

    def _describe_title_mismatches(self, condition: Condition) -> list[str]:
        """Return how the target differs from `condition`, which tests title words."""
        mismatches_by_verb = {
            "miss": self.profile.false_negatives[condition],
            "also match": self.profile.false_positives[condition],
        }
        return [
            f"'{condition}' would {verb} {format_count(mismatches.product_count, 'title')}, "
            f"such as {mismatches.example[:80]!r}."
            for verb, mismatches in mismatches_by_verb.items()
            if mismatches.product_count
        ]

    def _build_pair_pattern(self, pair: Pair, schema: CatalogueSchema) -> str:
        """Return the RE2 pattern of the texts that the target matches for the word `pair`."""
        return "|".join(map(self.build_word_pattern, self._list_search_words(pair, schema)))

    def _list_search_words(self, pair: Pair, schema: CatalogueSchema) -> list[str]:
        """Return the words to search for, among those that give `pair` under `schema`."""
        word, *plurals = schema.list_matching_words(pair)
        if normalise_text(pair.shown_value) == word:
            word = pair.shown_value
        return self.select_search_words([word, *plurals])


def _is_title_word(pair: Pair) -> bool:
    return pair.kind == "word" and not pair.property


def parse_pair_number(pair: Pair) -> float:
    """Return the number in the value of `pair`, or raise `UnsupportedRuleError`."""
    try:
        return float(pair.value.partition(" ")[0])
    except ValueError:
        raise UnsupportedRuleError(
            f"{pair} is not a number, and its field holds numbers."
        ) from None


def group_rules_by_scene(rules: TranslatedRules) -> list[list[Rule]]:
    """Return one list of `rules` for each scene, sorted by scene and then by rule id."""
    rules_by_scene: dict[str, list[Rule]] = {}
    for rule in sorted(rules, key=lambda rule: (rule.scene, rule.id)):
        rules_by_scene.setdefault(rule.scene, []).append(rule)
    return list(rules_by_scene.values())
