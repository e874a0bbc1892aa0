"""Parses pairs and rules that people type, in English or Chinese, against a run's vocabulary."""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice

from rulegen.catalogue.quantities import (
    Quantity,
    convert_quantity,
    group_by_decimal_mark,
    parse_quantity,
)
from rulegen.catalogue.reference_profile import TITLE_KEY, count_decimal_places
from rulegen.catalogue.schema import append_unit
from rulegen.config.limits import MAX_SCENE_LENGTH
from rulegen.i18n.messages import LocalisedError, LocalisedMessage
from rulegen.review.clauses import mask_literals, strip_quotes
from rulegen.review.vocabulary import RunVocabulary
from rulegen.rules.condition import Condition
from rulegen.rules.pair import Pair
from rulegen.rules.rule import MAX_BODY_LENGTH, MAX_EXCEPTION_COUNT, Rule
from rulegen.text.normalisation import clean_text, normalise_text, tokenise_title, unescape_html
from rulegen.text.prose import tokenise_prose
from rulegen.text.similarity import find_similar_names

# In characters
MAX_PAIR_LENGTH = 500

TITLE_WORD_PATTERN = re.compile(
    r"(?i)(?:title\s+(?:has|contains|includes)\b|标题\s*(?:包含|含有?))\s*(.*)"
)
_WORD_VERB_PATTERN = re.compile(r"(?i)\s(?:has|contains|includes)\b|包含|含有?")
HAS_PROPERTY_PATTERN = re.compile(r"(?i)(?:has\b|有)\s*(.*)")
EQUALS_SIGN_PATTERN = re.compile(r"(?i)==?|[＝:：为是]|\sis\s")
_NEGATION_PATTERN = re.compile(
    r"(?i)!=|<>|≠|^not\s|\sis\snot\s|\sdoes\snot\s|不为|不是|不含|不等于"
)
_DISJUNCTION_PATTERN = re.compile(r"\sOR\s|\|\||\s或\s")

_NEGATING_WORDS = {"no", "not", "without", "except", "excluding"}
_NEGATED_VALUE = re.compile(r"(?i)(?:(?:no|not|non|without|except|excluding)\s|[!非-])\s*(.+)")
_VALUE_SEPARATOR = re.compile(r"(?i)[,，/+&或]|\s(?:or|and)\s")
_TRAILING_OPERATOR = re.compile(r"(?i)(?:\s(?:or|and|not)|[或且])$")
# With each title word replaced by NUL: the text that can be left out with no change of meaning.
_WORD_PUNCTUATION = re.compile(r"(?<=\x00)(?:-(?=\x00)|'s\b|\.$)|[\x00\s\"'「」]")

_SCENE_SEPARATOR = re.compile(r"[|、,;]|=>|→|⇒")
_SCENE_CONJUNCTION = re.compile(r"[/&+和]|\s(?:and|or)\s")
_MAX_EQUALS_SIGNS = 8

_DIGITS = r"[.,]?\d(?:[\d.,']{0,40}\d)?(?:e[-+]\d\d)?"
_QUANTITY = re.compile(rf"(?P<prefix>[$€£¥₹]?) ?(?P<number>-?{_DIGITS}) ?(?P<suffix>.*)", re.I)
_NUMBER = rf"(?:[$€£¥₹] ?)?-?{_DIGITS}(?: ?(?:[^\W\d_]{{1,8}}?|[%$€£¥₹\"]|°[cf]?))??"
_CURRENCIES = {*"$€£¥₹元", "usd", "eur", "gbp", "cny", "rmb"}
# In these patterns, # stands for a number with an optional unit.
_RANGE_PATTERNS = [
    re.compile(pattern.replace("#", _NUMBER), re.IGNORECASE)
    for pattern in (
        r"(?P<low>#) ?(?:<=|≤) ?(?P<name>.+?) ?< ?(?P<high>#)",
        r"(?P<name>.+?) (?:is )?between (?P<low>#) and (?P<inclusive_high>#)",
        r"(?P<name>.+?) (?P<low>#) ?(?:to under|to|至不足|至|到|[-–~]) ?(?P<high>#)",
        r"(?P<name>.+?) (?P<low>#) ?(?:or more|及以上|\+)",
        r"(?P<name>.+?) ?(?:>=|=>|≥|不低于) ?(?P<low>#)",
        r"(?P<name>.+?) ?(?:<=|=<|≤) ?(?P<inclusive_high>#)",
        r"(?P<name>.+?) ?(?:<| under |低于|小于) ?(?P<high>#)",
        r"(?P<name>.+?) ?(?:>| over |高于|大于) ?(?P<exclusive_low>#)",
    )
]
_BOUND_TESTS = {
    "low": operator.ge,
    "exclusive_low": operator.gt,
    "high": operator.lt,
    "inclusive_high": operator.le,
}


class PairParser:
    """Raises `LocalisedError` for invalid text, and collects `warnings` about doubtful text."""

    def __init__(self, vocabulary: RunVocabulary, decimal_mark: str | None = ".") -> None:
        """`decimal_mark` disambiguates numbers such as `1,500`. With None, those are errors."""
        self.vocabulary = vocabulary
        self.decimal_mark = decimal_mark
        self.warnings: list[LocalisedMessage] = []
        self.range_bound_texts: list[str] = []
        """The bounds of the ranges parsed so far, as text."""

    def parse_pairs(self, text: str) -> list[Pair]:
        """Return the pair that `text` denotes, or one pair per word for a phrase."""
        text = clean_text(text)
        if len(text) > MAX_PAIR_LENGTH:
            raise LocalisedError(
                "A pair can have {max_length} characters at most.", max_length=MAX_PAIR_LENGTH
            )
        if known_pair := self.find_known_pair(text):
            return [known_pair]
        if range_pair := self._parse_range(text):
            return [range_pair]
        if _NEGATION_PATTERN.search(mask_literals(text)):
            raise _build_negation_error(text)
        if _DISJUNCTION_PATTERN.search(mask_literals(text)):
            raise LocalisedError(
                "“{text}”: write each alternative as a rule of its own.", text=text
            )
        if word_condition := split_word_condition(text, self.vocabulary):
            return self.parse_words(*word_condition)
        if splits := list(iter_property_value_splits(text)):
            known_splits = (
                split
                for split in splits
                if normalise_text(split[0]) in self.vocabulary.property_names
            )
            return [self.parse_value_pair(*next(known_splits, splits[0]))]
        if property_match := HAS_PROPERTY_PATTERN.fullmatch(text):
            name = self.resolve_property(property_match[1])
            self._require_values(name)
            display_name = self.vocabulary.property_names[name]
            return [self._resolve_spelling(Pair("has", name, shown_property=display_name))]
        raise LocalisedError(
            "“{text}” is not a pair. Write Fabric=Wool, title has coat, has Fabric or Price < 50.",
            text=text,
        )

    def find_known_pair(self, text: str) -> Pair | None:
        """Return the vocabulary's pair that `text` denotes exactly, or None."""
        candidates = []
        for name, value in iter_property_value_splits(text):
            # A number that is copied from the catalogue has the catalogue's decimal mark.
            catalogue_key = self.vocabulary.canonicalise_boolean(
                normalise_text(name), _normalise_value(value, self.vocabulary.schema.decimal)
            )
            catalogue_pair = self.vocabulary.find_pair(
                Pair("value", normalise_text(name), catalogue_key)
            )
            if catalogue_pair and (catalogue_pair.shown_value == value or not _is_ambiguous(value)):
                return catalogue_pair
            if self.decimal_mark and _is_ambiguous(value):
                candidates.append(
                    Pair("value", normalise_text(name), _normalise_value(value, self.decimal_mark))
                )
        if word_condition := split_word_condition(text, self.vocabulary):
            key, phrase = word_condition
            candidates.append(self.vocabulary.build_word_pair(key, normalise_text(phrase)))
        if property_match := HAS_PROPERTY_PATTERN.fullmatch(text):
            candidates.append(Pair("has", normalise_text(property_match[1])))
        return next(filter(None, map(self.vocabulary.find_pair, candidates)), None)

    def parse_value_pair(self, name: str, value: str, is_literal: bool = False) -> Pair:
        """Return the pair `name=value`, which is a range if `value` is one, as in `50-100`.

        A `value` that is quoted or `is_literal` is never read as an expression.
        """
        if quoted_value := strip_quotes(value):
            value, is_literal = quoted_value, True
        key = self.resolve_property(name)
        display_name = self.vocabulary.property_names[key]
        self._require_values(key)
        value_key = self.vocabulary.canonicalise_boolean(
            key, _normalise_value(value, self._get_decimal_mark(value))
        )
        pair = Pair(
            "value", key, value_key, shown_property=display_name, shown_value=clean_text(value)
        )
        if not (is_literal or self.vocabulary.find_pair(pair)):
            if self.is_range(f"{display_name} {value}") and (
                range_pair := self._parse_range(f"{display_name} {value}")
            ):
                return range_pair
            self._check_single_value(display_name, value)
        return self._resolve_spelling(pair)

    def parse_words(self, property_key: str, phrase: str) -> list[Pair]:
        """Return a pair for each word of `phrase` in the property `property_key`, or the title.

        Raise `LocalisedError` if any other part of `phrase` has a meaning.
        """
        words = dict(tokenise_title(phrase))
        if not words:
            raise LocalisedError(
                "“{text}” is too short or too common to be a word of a rule.", text=phrase
            )
        if len(words) > 1 and _NEGATING_WORDS & words.keys():
            raise _build_negation_error(phrase)
        if remainder := _remove_title_words(phrase):
            raise LocalisedError(
                "“{text}”: “{remainder}” cannot be a word of a rule, and would be lost. "
                "Remove it, or write “or” between alternatives.",
                text=phrase,
                remainder=remainder,
            )
        if len(words) > 1:
            self.warnings.append(
                LocalisedMessage("“{text}” is read as words in any order.", text=phrase)
            )
        pairs = [self.vocabulary.build_word_pair(property_key, *word) for word in words.items()]
        if text_schema := self.vocabulary.text_properties.get(property_key):
            for pair in pairs:
                is_stop_word = not any(tokenise_prose(pair.shown_value))
                if is_stop_word or pair.value in text_schema.common_words:
                    raise LocalisedError(
                        "“{text}” is too short or too common to be a word of a rule.",
                        text=pair.shown_value,
                    )
        return list(map(self._resolve_spelling, pairs))

    def resolve_property(self, name: str) -> str:
        """Return the key of the property `name`, or raise if the run dropped or lacks it."""
        key = normalise_text(name)
        if key in self.vocabulary.dropped_properties:
            raise LocalisedError(
                "The run leaves out “{name}”. `rulegen inspect` says why.", name=name
            )
        if key not in self.vocabulary.property_names:
            hint = format_spelling_hint(key, self.vocabulary.property_names)
            raise LocalisedError(
                "No product has the property “{name}”.{hint}", name=name, hint=hint
            )
        return key

    def expand_range(self, text: str) -> list[Pair]:
        """Return the known values in the range `text`, if its property has values and no ranges.

        Such values are discrete, so `12-14` includes 14. Return [] for any other `text`.
        """
        spaced_texts = (f"{name} {value}" for name, value in iter_property_value_splits(text))
        for groups in chain.from_iterable(map(_match_range_patterns, [text, *spaced_texts])):
            key = normalise_text(groups.pop("name"))
            if key not in self.vocabulary.property_names or self.is_numeric_property(key):
                continue
            if "high" in groups and "low" in groups and not re.search("under|不足|<", text):
                groups["inclusive_high"] = groups.pop("high")
            pairs = self.vocabulary.get_pairs(self.vocabulary.search_pairs([], "value", key))
            quantities = {pair: item for pair in pairs if (item := parse_quantity(pair.value, "."))}
            if len(units := {quantity.unit for quantity in quantities.values()}) == 1:
                name = append_unit(key, units.pop())
                bounds = {kind: self._parse_bound(text, name, groups[kind])[0] for kind in groups}
                if matching_pairs := [
                    pair
                    for pair, quantity in quantities.items()
                    if all(_BOUND_TESTS[kind](quantity.number, bounds[kind]) for kind in bounds)
                ]:
                    return matching_pairs
            raise LocalisedError(
                "“{text}”: “{name}” has no number in that range. Put a value in quotes.",
                text=text,
                name=self.vocabulary.property_names[key],
            )
        return []

    def is_range(self, text: str) -> bool:
        """Return whether `text` has the syntax of a range on a numeric property."""
        return any(
            self._resolve_numeric_property(groups["name"]) for groups in _match_range_patterns(text)
        )

    def is_numeric_property(self, name: str) -> bool:
        """Return whether ranges can be on the property `name`."""
        return self._resolve_numeric_property(name) is not None

    def _require_values(self, key: str) -> None:
        """Raise `LocalisedError` if the property `key` has only word pairs."""
        if (text_schema := self.vocabulary.text_properties.get(key)) and not text_schema.has_values:
            raise LocalisedError(
                "“{name}” is read as words. Write “{name} has” and a word.",
                name=self.vocabulary.property_names[key],
            )

    def _check_single_value(self, name: str, value: str) -> None:
        """Raise `LocalisedError` if `value`, which no product has for `name`, is an expression."""
        text = f"{name}={value}"
        if _TRAILING_OPERATOR.search(value):
            raise LocalisedError("“{text}” ends in an operator. Add the next value.", text=text)
        negated = _NEGATED_VALUE.fullmatch(value)
        if negated and (
            value.lower().startswith("not ") or self.find_known_pair(f"{name}={negated[1]}")
        ):
            raise _build_negation_error(text)
        parts = [part.strip() for part in _VALUE_SEPARATOR.split(value)]
        is_list = len(parts) > 1 and all(self.find_known_pair(f"{name}={part}") for part in parts)
        names = "|".join(map(re.escape, self.vocabulary.property_names))
        has_condition = re.search(rf"(?<!\w)(?:{names}) ?(?:[=<≤≥]|> ?\d)", normalise_text(value))
        has_word_condition = TITLE_WORD_PATTERN.search(value) or any(
            normalise_text(value[: verb.start()]).endswith(tuple(self.vocabulary.text_properties))
            for verb in _WORD_VERB_PATTERN.finditer(value)
        )
        if is_list or has_condition or has_word_condition:
            raise LocalisedError(
                "“{text}” is more than one pair. "
                "Write AND between conditions, and “or” between values of one property.",
                text=text,
            )

    def _get_decimal_mark(self, number: str) -> str:
        """Return the decimal mark to parse `number` with, or raise if that is ambiguous."""
        evidence = group_by_decimal_mark([normalise_text(number)])
        if not evidence["?"]:
            return "," if evidence[","] else "."
        if self.decimal_mark is None:
            raise LocalisedError(
                "“{text}” has two readings, and the file does not show which decimal mark it uses. "
                "Write it like 1500 or 1.5.",
                text=number,
            )
        return self.decimal_mark

    def _parse_bound(self, text: str, name: str, bound: str) -> tuple[float, int]:
        """Return the value and decimal digit count of `bound`, in the range `text` on `name`.

        A bound in another unit is converted to the unit of `name`.
        """
        parts = _QUANTITY.fullmatch(normalise_text(bound))
        assert parts
        number, unit = parts["number"], parts["prefix"] + parts["suffix"]
        self.range_bound_texts.append(number)
        decimal_mark = self._get_decimal_mark(number)
        if (quantity := parse_quantity(number, decimal_mark)) is None:
            raise LocalisedError("“{text}” is not a number.", text=bound)
        # A catalogue's prices often have no unit. Any other unit could be off by a factor.
        is_bare_price = unit in _CURRENCIES and not name.endswith(")")
        digit_count = len(number.partition(decimal_mark)[2])
        if not unit or name.endswith(f"({unit})") or is_bare_price:
            return quantity.number, digit_count
        property_unit = name.rpartition("(")[2].removesuffix(")") if name.endswith(")") else ""
        converted = convert_quantity(Quantity(quantity.number, unit), property_unit)
        if converted is None:
            raise LocalisedError(
                "“{text}”: “{unit}” is not the unit of “{name}”. "
                "Convert the number to the catalogue's unit.",
                text=text,
                unit=unit,
                name=self.vocabulary.numeric_property_names.get(name, name),
            )
        # 2000 g is 2.000 kg, so that `<= 2000 g` excludes 2001 g.
        ratio = quantity.number / converted.number if converted.number else 1
        digit_count += max(math.ceil(math.log10(ratio)), 0)
        return converted.number, max(digit_count, count_decimal_places(converted.number))

    def _resolve_spelling(self, pair: Pair) -> Pair:
        """Return `pair` in the catalogue's spelling, and add a warning if no product has it."""
        if known_pair := self.vocabulary.find_pair(pair):
            return known_pair
        self.warnings.append(LocalisedMessage("No product has “{pair}” today.", pair=pair))
        return pair

    def _parse_range(self, text: str) -> Pair | None:
        """Return the range pair that `text` denotes, or None if it is not a range."""
        matches = _match_range_patterns(text)
        for groups in matches:
            if name := self._resolve_numeric_property(groups.pop("name")):
                return self._build_range_pair(text, name, groups)
        if matches and re.search("[<>≤≥＜＞]", text) and "<>" not in text:
            raise LocalisedError("“{text}”: no property of that name has number ranges.", text=text)
        return None

    def _resolve_numeric_property(self, text: str) -> str | None:
        """Return the key of the numeric property `text`, whose unit is optional, or None."""
        key = normalise_text(text)
        names_with_unit = (
            name for name in self.vocabulary.numeric_property_names if name.startswith(f"{key} (")
        )
        return key if key in self.vocabulary.numeric_property_names else next(names_with_unit, None)

    def _build_range_pair(self, text: str, name: str, bound_texts: Mapping[str, str]) -> Pair:
        """Return the range `text` on the property `name`. `bound_texts` are its regex groups."""
        bounds = {
            bound_kind: self._parse_bound(text, name, bound)
            for bound_kind, bound in bound_texts.items()
        }
        limits = {bound_kind: number for bound_kind, (number, _) in bounds.items()}
        # A range is the half-open interval [low, high), so the bounds of > and <= are increased.
        for bound_kind, limit_name in (("exclusive_low", "low"), ("inclusive_high", "high")):
            if bound_kind in limits:
                decimals = bounds[bound_kind][1] + 2
                limits[limit_name] = round(limits[bound_kind] + 10**-decimals, decimals)
        low, high = limits.get("low"), limits.get("high")
        if low is not None and high is not None and low >= high:
            raise LocalisedError("“{text}”: the lower number comes first.", text=text)
        pair = Pair(
            "range",
            name,
            low=low,
            high=high,
            shown_property=self.vocabulary.numeric_property_names[name],
        )
        if len(limits) > len(bound_texts):
            self.warnings.append(
                LocalisedMessage("“{text}” is read as “{pair}”.", text=text, pair=pair)
            )
        return pair


def split_word_condition(text: str, vocabulary: RunVocabulary) -> tuple[str, str] | None:
    """Return the property key and the phrase of `text`, such as `description has wool`, or None.

    The key is `TITLE_KEY`, or one of the `text_properties` of `vocabulary`.
    """
    if title_match := TITLE_WORD_PATTERN.fullmatch(text):
        return TITLE_KEY, title_match[1]
    # 成分含量=95% is a value of 成分含量, and not a word of 成分.
    splits = iter_property_value_splits(text)
    if any(normalise_text(name) in vocabulary.property_names for name, _ in splits):
        return None
    for verb in _WORD_VERB_PATTERN.finditer(text[:MAX_PAIR_LENGTH]):
        if (key := normalise_text(text[: verb.start()])) in vocabulary.text_properties:
            return key, text[verb.end() :].strip()
    return None


def iter_property_value_splits(text: str) -> Iterable[tuple[str, str]]:
    """Yield each (property, value) split of `text`, since either may contain an equals sign."""
    for sign in islice(EQUALS_SIGN_PATTERN.finditer(text), _MAX_EQUALS_SIGNS):
        name, value = text[: sign.start()].strip(), text[sign.end() :].strip()
        if name and value:
            yield name, value


def _build_negation_error(text: str) -> LocalisedError:
    return LocalisedError(
        "“{text}”: the exception is unclear. "
        "Write it like NOT Fabric=Wool, or put a value in quotes.",
        text=text,
    )


def _match_range_patterns(text: str) -> list[dict[str, str]]:
    """Return the named groups of each range pattern that matches `text`."""
    normalised_text = unicodedata.normalize("NFKC", text[:MAX_PAIR_LENGTH])
    return [
        match.groupdict()
        for pattern in _RANGE_PATTERNS
        if (match := pattern.fullmatch(normalised_text))
    ]


def _normalise_value(value: str, decimal_mark: str) -> str:
    """Return the key of `value`. Numbers have one canonical form, so `12.0` becomes `12`."""
    key = normalise_text(value)
    return str(parse_quantity(key, decimal_mark) or key)


def _is_ambiguous(value: str) -> bool:
    """Return whether `value` is a number that depends on the decimal mark, as `1,500` does."""
    return bool(group_by_decimal_mark([normalise_text(value)])["?"])


def _remove_title_words(phrase: str) -> str:
    """Return the stop words, single characters and operators that `phrase` has beside its words."""
    remaining, skipped = normalise_text(unescape_html(phrase)), []
    for word, _ in tokenise_title(phrase):
        before, _, remaining = remaining.partition(word)
        skipped.append(before)
    return " ".join(_WORD_PUNCTUATION.sub(" ", "\0".join([*skipped, remaining])).split())


def format_spelling_hint(key: str, display_names: Mapping[str, str]) -> LocalisedMessage | str:
    """Return a suggestion of the name in `display_names` most similar to `key`, or else ""."""
    similar_keys = find_similar_names(key, display_names)
    if not similar_keys:
        return ""
    return LocalisedMessage(" Did you mean “{name}”?", name=display_names[similar_keys[0]])


def build_rule(parser: PairParser, scene: str, body: Sequence[Condition]) -> Rule:
    """Return the validated rule from `body` to `scene`. A new scene adds a warning to `parser`."""
    key, display_name = parser.vocabulary.resolve_scene(scene)
    if not key:
        raise LocalisedError("Name the scene that the rule gives.")
    if len(key) > MAX_SCENE_LENGTH:
        raise LocalisedError(
            "A scene's name can have {max_length} characters at most.", max_length=MAX_SCENE_LENGTH
        )
    exception_count = sum(condition.is_negated for condition in set(body))
    if not 1 <= (length := len(set(body)) - exception_count) <= MAX_BODY_LENGTH:
        raise LocalisedError(
            "A rule has 1 to {max_length} conditions beside its exceptions, not {length}.",
            max_length=MAX_BODY_LENGTH,
            length=length,
        )
    if exception_count > MAX_EXCEPTION_COUNT:
        raise LocalisedError(
            "A rule has {max_count} exceptions at most, not {count}.",
            max_count=MAX_EXCEPTION_COUNT,
            count=exception_count,
        )
    if key not in parser.vocabulary.scene_names:
        if _is_scene_list(key, parser.vocabulary.scene_names):
            raise LocalisedError(
                "“{text}” names several scenes. Write one rule for each.", text=display_name
            )
        hint = format_spelling_hint(key, parser.vocabulary.scene_names)
        parser.warnings.append(
            LocalisedMessage(
                "No product has the scene “{scene}” yet.{hint}", scene=display_name, hint=hint
            )
        )
    return Rule(key, tuple(body), display_name)


def _is_scene_list(name: str, scenes: Collection[str]) -> bool:
    """Return whether `name`, which is not in `scenes`, lists several and is not a new scene."""
    if any(part.strip() in scenes for part in _SCENE_SEPARATOR.split(name)):
        return True
    return all(part.strip() in scenes for part in _SCENE_CONJUNCTION.split(name))
