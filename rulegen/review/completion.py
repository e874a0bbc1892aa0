"""Autocompletion of the condition that a person is typing in the rule editor."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from rulegen.i18n.messages import LocalisedError, format_condition
from rulegen.review.clauses import (
    EXCEPTION_SEPARATOR,
    LIST_SEPARATOR,
    mask_literals,
    strip_negation,
)
from rulegen.review.condition_parsing import ConditionParser
from rulegen.review.parsing import EQUALS_SIGN_PATTERN, HAS_PROPERTY_PATTERN, split_word_condition
from rulegen.review.product_index import ProductIndex, RowIndices
from rulegen.rules.condition import MAX_SET_SIZE, Condition, Negation, ValueSet
from rulegen.rules.pair import Pair
from rulegen.rules.rule import RuleCounts
from rulegen.text.normalisation import normalise_text

MAX_COMPLETIONS = 8
# A shortlist is ranked on a sample of the products, and then counted on all of them.
_MAX_SAMPLE_SIZE = 10_000
_SHORTLIST_SIZE = 3 * MAX_COMPLETIONS
_MAX_RANGE_PAIRS = 40
# Breaks ties on the sample in favour of the more frequent pair.
_FREQUENCY_WEIGHT = 1e-6
# Ranks the pairs that retain no hit below the others.
_NO_HIT_WEIGHT = 1e-3


@dataclass(frozen=True)
class Completion:
    conditions: tuple[Condition, ...]
    """They replace the typed text. The last is the completed one."""
    counts: RuleCounts
    """Of the rule with `conditions` added."""


def suggest_completions(
    index: ProductIndex, text: str, body: Sequence[Condition], scene: str
) -> list[Completion]:
    """Return up to `MAX_COMPLETIONS` completions of `text` that could extend `body`.

    After "not" they are exceptions, and after "or" they are larger sets. A known value that
    starts with `text`, operator included, comes before those.
    """
    pairs = _rank_pairs(index, text, body, scene)
    extensions: list[tuple[Condition, ...]] = []
    with suppress(LocalisedError):
        extensions = _list_exceptions(index, text, body, scene) or _list_larger_sets(
            index, text, body, scene
        )
    if extensions:
        typed_text = normalise_text(text) + (" " if text.endswith(" ") else "")
        pairs = [
            pair
            for pair in pairs
            if normalise_text(str(pair)).startswith(typed_text) or pair.value.startswith(typed_text)
        ]
    linked_mask = index.build_mask(index.get_linked_rows(scene))
    evaluable_mask = index.build_evaluable_mask(scene)
    body_mask = index.build_mask(index.find_matching_rows(body))
    completions = []
    for conditions in [*((pair,) for pair in pairs), *extensions][:MAX_COMPLETIONS]:
        rows = index.find_matching_rows(conditions)
        counts = index.count_matches(rows[body_mask[rows]], linked_mask, evaluable_mask)
        completions.append(Completion(conditions, counts))
    return completions


def _list_exceptions(
    index: ProductIndex, text: str, body: Sequence[Condition], scene: str
) -> list[tuple[Condition, ...]]:
    """Return the completions of `text` if it ends in an exception."""
    previous, operand = [], strip_negation(text)
    if separators := list(EXCEPTION_SEPARATOR.finditer(mask_literals(text))):
        head, operand = text[: separators[-1].start()], text[separators[-1].end() :]
        previous = ConditionParser(index.vocabulary).parse_conditions(head)
    if operand is None:
        return []
    pairs = _rank_pairs(index, operand, [*body, *previous], scene, is_negated=True)
    return [(*previous, Negation(pair)) for pair in pairs]


def _list_larger_sets(
    index: ProductIndex, text: str, body: Sequence[Condition], scene: str
) -> list[tuple[Condition, ...]]:
    """Return the completions of `text` if it ends in a further value of a set."""
    if not (separators := list(LIST_SEPARATOR.finditer(mask_literals(text)))):
        return []
    head, operand = text[: separators[-1].start()], text[separators[-1].end() :]
    if head.count("(") > head.count(")"):
        head += ")"
    conditions = ConditionParser(index.vocabulary).parse_conditions(head)
    if not conditions:
        return []
    *previous, last = conditions
    if last.kind not in ("value", "word", "set") or len(last.pairs) == MAX_SET_SIZE:
        return []
    # The values are ranked on the products that the set does not match yet.
    unmatched = map(Negation, last.pairs if last.min_count == 1 else ())
    member_text = str(replace(last.pairs[0], value="", shown_value=operand))
    return [
        (*previous, ValueSet((*last.pairs, pair), last.min_count))
        for pair in _rank_pairs(index, member_text, [*body, *previous, *unmatched], scene)
        if pair not in last.pairs
        and (pair.kind, pair.property) == (last.pairs[0].kind, last.property)
    ]


def _rank_pairs(
    index: ProductIndex, text: str, body: Sequence[Condition], scene: str, is_negated: bool = False
) -> list[Pair]:
    """Return a shortlist of the pairs that contain `text`. An exact match is first.

    The rest are ordered by how well they separate the products of `scene` from the other products
    that `body` matches. With `is_negated`, the pairs of those other products come first.
    """
    body_rows = index.find_matching_rows(body)
    target_mask = index.build_mask(index.get_linked_rows(scene))
    if is_negated:
        target_mask = ~target_mask & index.build_evaluable_mask(scene)
    target_rows = body_rows[target_mask[body_rows]]
    codes, range_pairs = _search_pairs(index, text)
    pairs = _shortlist_pairs(index, codes, body_rows, target_rows) + range_pairs[:_MAX_RANGE_PAIRS]

    body_mask = index.build_mask(body_rows)
    exact_text = normalise_text(text) if text else None
    sort_keys = {}
    for pair in pairs:
        pair_rows = index.get_pair_rows(pair)
        retained_rows = pair_rows[body_mask[pair_rows]]
        if pair in body or not (len(retained_rows) or text):
            continue
        score = _compute_score(
            len(retained_rows) / max(len(body_rows), 1),
            np.count_nonzero(target_mask[retained_rows]) / max(len(target_rows), 1),
        )
        is_exact = exact_text in (pair.value, *map(normalise_text, (pair.shown_value, str(pair))))
        sort_keys[pair] = (not is_exact, -score, -len(pair_rows), pair.key())
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _search_pairs(index: ProductIndex, text: str) -> tuple[np.ndarray, list[Pair]]:
    """Return the vocabulary codes and the range pairs that the partial pair `text` matches."""
    vocabulary, text = index.vocabulary, normalise_text(text)
    if word_condition := split_word_condition(text, vocabulary):
        property_key, phrase = word_condition
        return vocabulary.search_pairs(phrase.split(), "word", property_key), []
    if property_match := HAS_PROPERTY_PATTERN.fullmatch(text):
        codes = vocabulary.search_pairs(property_match[1].split(), kind="has")
        if len(codes):
            return codes, []
    for sign in EQUALS_SIGN_PATTERN.finditer(text):
        if (property_key := text[: sign.start()].strip()) in vocabulary.property_names:
            return vocabulary.search_pairs(text[sign.end() :].split(), "value", property_key), []
    words = text.split()
    range_pairs = [
        pair
        for pair in (vocabulary.range_pairs if words else [])
        if all(word in normalise_text(f"{pair} {format_condition(pair, 'zh')}") for word in words)
    ]
    return vocabulary.search_pairs(words), range_pairs


def _shortlist_pairs(
    index: ProductIndex, codes: np.ndarray, body_rows: RowIndices, hit_rows: RowIndices
) -> list[Pair]:
    """Return the `_SHORTLIST_SIZE` pairs of `codes` with the best estimated score, unordered."""
    if not len(codes):
        return []
    scores = _compute_score(
        _estimate_pair_frequencies(index, body_rows)[codes],
        _estimate_pair_frequencies(index, hit_rows)[codes],
    )
    scores += _FREQUENCY_WEIGHT * index.pair_product_counts[codes] / index.product_count
    order = np.argpartition(-scores, min(_SHORTLIST_SIZE, len(codes)) - 1)
    return index.vocabulary.get_pairs(codes[order[:_SHORTLIST_SIZE]])


def _estimate_pair_frequencies(index: ProductIndex, rows: RowIndices) -> np.ndarray:
    """Return the (pair_count,) fraction of `rows` that has each pair, on a systematic sample."""
    sample_rows = rows[:: len(rows) // _MAX_SAMPLE_SIZE + 1]
    pair_count = index.pair_matrix.shape[1]
    counts = np.bincount(index.pair_matrix[sample_rows].indices, minlength=pair_count)
    return counts / max(len(sample_rows), 1)


def _compute_score(
    match_fraction: np.ndarray | float, hit_fraction: np.ndarray | float
) -> np.ndarray:
    """Score a pair that retains `match_fraction` of a body's matches and `hit_fraction` of hits.

    The score is 1 + `hit_fraction` - `match_fraction`. A pair that retains no product scores 0.
    """
    return np.where(
        hit_fraction, 1 + hit_fraction - match_fraction, _NO_HIT_WEIGHT * match_fraction
    )
