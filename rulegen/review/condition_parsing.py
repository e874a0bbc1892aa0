"""Parses the rule language, as it is printed and as people write it, against a run's vocabulary.

Text that is a value of the catalogue is always that value, whatever operators it contains.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rulegen.i18n.messages import LocalisedError, LocalisedMessage
from rulegen.review import clauses
from rulegen.review.parsing import (
    MAX_PAIR_LENGTH,
    PairParser,
    build_rule,
    iter_property_value_splits,
    split_word_condition,
)
from rulegen.review.vocabulary import RunVocabulary
from rulegen.rules.condition import MAX_SET_SIZE, Condition, Negation, ValueSet
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.normalisation import clean_text, normalise_text
from rulegen.workspace import Run

MAX_CONDITION_LENGTH = 10_000
"""In characters."""
_MAX_CLAUSE_COUNT = 20
_WORDS_SUFFIX = re.compile(r"(?i) words$| ?用词$")
_TITLE_NAMES = ("title", "标题")
_COMPARISON_PATTERN = re.compile("[=<>≤≥]")


class Clause(NamedTuple):
    """The text between two conjunctions."""

    text: str
    is_negated: bool = False
    """Whether it follows an operator such as "but not"."""


class ConditionParser(PairParser):
    """Adds value sets, thresholds, exceptions and values without a property to `PairParser`."""

    def __init__(self, vocabulary: RunVocabulary, decimal_mark: str | None = ".") -> None:
        super().__init__(vocabulary, decimal_mark)
        self._bare_conditions: list[Condition] = []
        """The conditions parsed so far whose text named no property."""

    def parse_conditions(self, text: str) -> list[Condition]:
        """Return the conditions of `text`, all of which a product must satisfy."""
        conditions: list[Condition] = []
        for clause in self.split_clauses(text):
            conditions += self.parse_clause(clause, conditions)
        return conditions

    def split_clauses(
        self, text: str, separator: re.Pattern[str] = clauses.CLAUSE_SEPARATOR
    ) -> list[Clause]:
        """Split `text` at `separator`, except inside a range, a list or a known value."""
        if len(text) > MAX_CONDITION_LENGTH:
            raise LocalisedError(
                "A rule can have {max_length} characters at most.", max_length=MAX_CONDITION_LENGTH
            )

        def build_clause(operator: str, part: str) -> Clause:
            return Clause(clean_text(part), bool(clauses.EXCEPTION_SEPARATOR.fullmatch(operator)))

        parts = clauses.split_at_operators(
            text,
            separator,
            _MAX_CLAUSE_COUNT,
            lambda operator, part: self._is_indivisible(build_clause(operator, part)),
        )
        return [clause for part in parts if (clause := build_clause(*part)).text]

    def parse_clause(self, clause: Clause, previous: Sequence[Condition] = ()) -> list[Condition]:
        """Return the conditions of `clause`, which follows the conditions `previous`."""
        text = clause.text
        if clause.is_negated:
            return self._parse_exceptions(text, previous)
        if known_pair := self.find_known_pair(text):
            return [known_pair]
        if (negated_text := self.find_negated_text(text)) is not None:
            return self._parse_exceptions(negated_text, previous)
        # In `Type=Salt and Pepper`, the last word need not be a condition.
        allows_bare_values = all(item in self._bare_conditions for item in previous)
        return self._parse_positive(text, clauses.OR_SEPARATOR, [] if allows_bare_values else None)

    def names_property(self, clause: Clause) -> bool:
        """Return whether `clause` is a valid condition with a property, and not a bare value."""
        parser = ConditionParser(self.vocabulary, self.decimal_mark)
        with suppress(LocalisedError):
            parser.parse_clause(clause)
            return not parser._bare_conditions
        return False

    def find_negated_text(self, text: str) -> str | None:
        """Return the text of the condition that `text` negates, or None if it negates none."""
        if (negated_text := clauses.strip_negation(text)) is not None:
            return None if self._find_bare_pairs(text) else negated_text
        if match := clauses.NEGATED_VALUE_PATTERN.fullmatch(text[:MAX_PAIR_LENGTH]):
            negated_text = f"{match['name']}={match['value']}"
            if self._is_known_clause(Clause(negated_text, is_negated=True)):
                return negated_text
        return None

    def parse_value_set(self, text: str) -> Condition | None:
        """Return the condition `text` if it has an explicit set operator, such as IN, or None."""
        for pattern in clauses.SET_PATTERNS:
            if not (match := pattern.fullmatch(text)):
                continue
            name, values = match["name"], match["values"]
            if name is None:
                pairs = self._resolve_bare_values(values, clauses.LIST_SEPARATOR, [])
            elif template := self._resolve_set_property(name):
                pairs = self._parse_list(template, values)
            elif _COMPARISON_PATTERN.search(name):
                continue
            else:
                self.resolve_property(name)  # Raises, with the reason.
                continue
            return self._build_set(text, pairs, int(match.groupdict().get("count", 1)))
        return None

    def _is_indivisible(self, clause: Clause) -> bool:
        """Return whether the conjunctions in `clause` belong to a range or to known values."""
        text = clause.text
        if len(text) > MAX_PAIR_LENGTH:
            return False
        negated_text = clauses.strip_negation(text)
        if self.is_range(negated_text or text) or self.find_known_pair(text):
            return True
        # This spares the usual body, a conjunction of pairs, a failed parse of each of its spans.
        is_plain = "=" in text and not (
            negated_text
            or clauses.LIST_SEPARATOR.search(text)
            or clauses.NEGATED_VALUE_PATTERN.fullmatch(text)
        )
        return not is_plain and self._is_known_clause(clause)

    def _is_known_clause(self, clause: Clause) -> bool:
        """Return whether `clause` is one condition, or exceptions, on pairs that products have."""
        with suppress(LocalisedError):
            conditions = ConditionParser(self.vocabulary, self.decimal_mark).parse_clause(clause)
            pairs = (
                pair for condition in conditions for pair in condition.pairs if pair.kind != "range"
            )
            is_single = len(conditions) == 1 or conditions[0].is_negated
            return is_single and all(map(self.vocabulary.find_pair, pairs))
        return False

    def _parse_exceptions(self, text: str, previous: Sequence[Condition]) -> list[Condition]:
        """Return an exception for each alternative of `text`."""
        conditions = self._parse_positive(text, clauses.LIST_SEPARATOR, previous)
        if len(conditions) > 1 or conditions[0].min_count > 1:
            raise LocalisedError(
                "“{text}”: an exception is one value, word or range. "
                "Write “or” between those that each exclude a product.",
                text=text,
            )
        return list(map(Negation, conditions[0].pairs))

    def _parse_positive(
        self, text: str, separator: re.Pattern[str], previous: Sequence[Condition] | None
    ) -> list[Condition]:
        """Return the conditions of `text`, in which `separator` separates alternatives.

        A value may lack its property unless `previous`, which resolves ambiguity, is None.
        """
        if known_pair := self.find_known_pair(text):
            return [known_pair]
        if text.startswith("(") and text.endswith(")") and not self._find_bare_pairs(text):
            text = text[1:-1].strip()
        if clauses.OR_SEPARATOR.search(clauses.mask_literals(text)):
            separator = clauses.LIST_SEPARATOR  # As in "Wool, Silk or Linen".
        if condition := self.parse_value_set(text):
            return [condition]
        try:
            if pairs := self._parse_alternatives(text, separator) or self.expand_range(text):
                return [self._add_reading(text, self._build_set(text, pairs))]
            return list(self.parse_pairs(text))
        except LocalisedError:
            if previous is None or not (
                pairs := self._resolve_bare_values(text, separator, previous)
            ):
                raise
        self._bare_conditions.append(self._add_reading(text, self._build_set(text, pairs)))
        return self._bare_conditions[-1:]

    def _parse_alternatives(self, text: str, separator: re.Pattern[str]) -> list[Pair]:
        """Return the pairs of `text`, such as `Fabric=Wool or Silk`, or [] if it is no list."""
        if not separator.search(clauses.mask_literals(text)) or self.is_range(text):
            return []
        template, values = self.split_property(text)
        if template is None or self.is_range(f"{template.shown_property} {values}"):
            return []
        pairs = []
        for value in self._split_values(template, values, separator):
            if known_pair := self._find_member(template, value):
                pairs.append(known_pair)
                continue
            value_template, remainder = self.split_property(value)
            if value_template not in (None, template) or self.is_range(value):
                raise LocalisedError(
                    "“{text}”: the values of a set belong to one property. "
                    "Write each alternative as a rule of its own.",
                    text=text,
                )
            pairs.append(self._parse_member(template, remainder))
        return pairs

    def split_property(self, text: str) -> tuple[Pair | None, str]:
        """Return the kind and property that `text` starts with, as a pair, and the remainder."""
        if word_condition := split_word_condition(text, self.vocabulary):
            return self.vocabulary.build_word_pair(word_condition[0], ""), word_condition[1]
        for name, value in iter_property_value_splits(text):
            if display_name := self.vocabulary.property_names.get(key := normalise_text(name)):
                return Pair("value", key, shown_property=display_name), value
        return None, text

    def _resolve_set_property(self, name: str) -> Pair | None:
        """Return a pair without a value, which has the kind and property of the set on `name`."""
        key, vocabulary = normalise_text(name), self.vocabulary
        text_schema = vocabulary.text_properties.get(key)
        if key in vocabulary.property_names and (not text_schema or text_schema.has_values):
            return Pair("value", key, shown_property=vocabulary.property_names[key])
        key = _WORDS_SUFFIX.sub("", key)
        if key in _TITLE_NAMES:
            return vocabulary.build_word_pair("", "")
        return vocabulary.build_word_pair(key, "") if key in vocabulary.text_properties else None

    def _parse_list(self, template: Pair, text: str) -> list[Pair]:
        """Return the pairs of the list `text`. Its items are literal, as they are printed."""
        parts = clauses.split_at_operators(text, clauses.COMMA_SEPARATOR, MAX_SET_SIZE)
        values = [value for _, value in parts]
        if not all(self._find_member(template, value) for value in values):
            typed_values = self._split_values(template, text, clauses.LIST_SEPARATOR)
            if all(self._find_member(template, value) for value in typed_values):
                values = typed_values
        return [
            self._find_member(template, value) or self._parse_member(template, value, True)
            for value in values
        ]

    def _split_values(self, template: Pair, text: str, separator: re.Pattern[str]) -> list[str]:
        parts = clauses.split_at_operators(
            text, separator, MAX_SET_SIZE, lambda _, part: self._find_member(template, part.strip())
        )
        return [value for _, value in parts]

    def _find_member(self, template: Pair, value: str) -> Pair | None:
        """Return the known pair of `template` with `value`, which may be quoted, or None."""
        # Straight quotes delimit an item. Other quotes may belong to the value.
        texts = [clauses.strip_quotes(value), value]
        for text in filter(None, texts if value.startswith('"') else reversed(texts)):
            if template.kind == "word":
                word = self.vocabulary.build_word_pair(template.property, normalise_text(text))
                pair = self.vocabulary.find_pair(word)
            else:
                pair = self.find_known_pair(f"{template.shown_property}={text}")
            if pair:
                return pair
        return None

    def _parse_member(self, template: Pair, value: str, is_literal: bool = False) -> Pair:
        """Return the pair of `template` with `value`, which no product need have."""
        if is_literal and not clauses.strip_quotes(value) and re.search("[()（）]", value):
            raise LocalisedError("“{text}”: a set holds single values or words.", text=value)
        if template.kind == "word":
            pairs = self.parse_words(template.property, value)
        else:
            pairs = [self.parse_value_pair(template.shown_property, value, is_literal)]
        if len(pairs) > 1 or pairs[0].kind != template.kind:
            raise LocalisedError("“{text}”: a set holds single values or words.", text=value)
        return pairs[0]

    def _find_bare_pairs(self, value: str) -> list[Pair]:
        """Return the pairs, of any property, that have `value`."""
        if _COMPARISON_PATTERN.search(value):
            return []
        return self.vocabulary.find_value_pairs(
            normalise_text(clauses.strip_quotes(value) or value)
        )

    def _resolve_bare_values(
        self, text: str, separator: re.Pattern[str], previous: Sequence[Condition]
    ) -> list[Pair]:
        """Return the pairs of the one property that has all values of `text`, or [] if none has.

        The property of the last of `previous` is preferred.
        """
        if _COMPARISON_PATTERN.search(text):
            return []
        parts = clauses.split_at_operators(
            text, separator, MAX_SET_SIZE, lambda _, part: self._find_bare_pairs(part.strip())
        )
        if not (values := [value for _, value in parts]):
            return []

        def find_members(template: Pair) -> list[Pair]:
            pairs = [self._find_member(template, value) for value in values]
            return list(filter(None, pairs)) if all(pairs) else []

        context = previous[-1].pairs[0] if previous else None
        if context and context.kind in ("value", "word") and (pairs := find_members(context)):
            return pairs
        readings = list(filter(None, map(find_members, self._find_bare_pairs(values[0]))))
        if len(readings) > 1:
            raise LocalisedError(
                "“{text}” fits several properties. Name one, as in “{first}” or “{second}”.",
                text=text,
                first=self._build_set(text, readings[0]),
                second=self._build_set(text, readings[1]),
            )
        return readings[0] if readings else []

    def _build_set(self, text: str, pairs: list[Pair], min_count: int = 1) -> Pair | ValueSet:
        """Return the condition `text` on at least `min_count` of `pairs`, or raise."""
        if len(set(pairs)) > MAX_SET_SIZE:
            raise LocalisedError("A set has {max_count} values at most.", max_count=MAX_SET_SIZE)
        if not 1 <= min_count <= len(set(pairs)):
            raise LocalisedError(
                "“{text}” lists too few values. Write it like AT LEAST 2 OF Note IN (Lemon, Lime).",
                text=text,
            )
        return pairs[0] if len(set(pairs)) == 1 else ValueSet(tuple(pairs), min_count)

    def _add_reading(self, text: str, condition: Condition) -> Condition:
        """Add a warning that says how `text` was read, and return `condition`."""
        self.warnings.append(
            LocalisedMessage("“{text}” is read as “{pair}”.", text=text, pair=condition)
        )
        return condition


def parse_scene_rules(run: Run, scene: str, bodies: Sequence[str]) -> list[Rule]:
    """Return a rule of `scene` for each of the texts `bodies`, in the vocabulary of `run`."""
    if not bodies:
        return []
    parser = ConditionParser(RunVocabulary(run))
    return [build_rule(parser, scene, parser.parse_conditions(body)) for body in bodies]
