"""Detects properties that hold free text, and the boilerplate that most products share in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from rulegen.catalogue.inference.profiling import ColumnProfile
from rulegen.catalogue.schema import TextSchema
from rulegen.text.prose import split_sentences, tokenise_prose

_DESCRIPTION_NAME_PATTERN = re.compile(
    r"descri[pzç]|beschreibung|omschrijving|(?<![^\W_])(?:desc$|html\b)|描述|详情|简介"
)
_INGREDIENTS_NAME_PATTERN = re.compile(
    r"ingr[eé]dient|\binci\b|zutaten|inhaltsstoffe|配料|成[分份]表?$"
)
# Six words, or 15 Chinese characters, that are not a structured cell or a list with bars.
_PROSE_PATTERN = re.compile(r"(?![\[{])(?:(?:[^\s|=]++\s++){5}\S|(?:\W?[\u4e00-\u9fff]){15})")
_LETTERS_PATTERN = re.compile(r"[^\W\d]+")
# Per product, on average. A single material is only a value.
_MIN_INGREDIENT_WORD_COUNT = 2
_MIN_PROSE_COUNT = 20
_MAX_SAMPLE_SIZE = 2_000
_MIN_SHARED_COUNT = 3
_MAJORITY_FRACTION = 0.5
_UBIQUITOUS_FRACTION = 0.9
_MIN_SCENE_RATE_DIFFERENCE = 0.5


class _SampledProduct(NamedTuple):
    texts: tuple[str, ...]
    scenes: tuple[str, ...]


def is_description_name(name: str) -> bool:
    """Return whether the normalised `name` is that of a description."""
    return bool(_DESCRIPTION_NAME_PATTERN.search(name))


def has_informative_words(name: str, column: ColumnProfile) -> bool:
    """Return whether the property `name` is a list of ingredients, or has sentences in `column`."""
    if _INGREDIENTS_NAME_PATTERN.search(name):
        word_count = sum(
            len(_LETTERS_PATTERN.findall(text)) * count
            for text, count in column.cell_counts.items()
        )
        return word_count >= _MIN_INGREDIENT_WORD_COUNT * len(column.cell_counts_per_product)
    prose_count = sum(bool(_PROSE_PATTERN.match(text)) for text in column.texts)
    return prose_count >= max(_MIN_PROSE_COUNT, len(column.row_indices) / 2)


def infer_text_schema(
    column: ColumnProfile,
    scenes_by_row: Mapping[int, Collection[str]],
    previous_schema: TextSchema,
    required_words: Collection[str],
) -> TextSchema | None:
    """Return the boilerplate of `column`, or None if no cell has any other word.

    `scenes_by_row` has the scenes of the profile's labelled products. `required_words`, which
    stored rules use, are never common words. A sentence with one of them stays boilerplate if
    it is in `previous_schema`, and otherwise becomes so only if nearly every product has it.
    """

    @cache
    def extract_words(sentence: str) -> set[str]:
        return {word for token in sentence.split() for word, _ in tokenise_prose(token)}

    products = _sample_products(column, scenes_by_row)
    split_text = cache(split_sentences)
    sentence_sets = [
        {sentence.lower() for text in product.texts for sentence in split_text(text)}
        for product in products
    ]
    boilerplate = {
        sentence
        for sentence, fraction in _find_shared_texts(sentence_sets, products).items()
        if fraction >= _UBIQUITOUS_FRACTION or extract_words(sentence).isdisjoint(required_words)
    }
    boilerplate |= {
        sentence
        for sentence in previous_schema.boilerplate
        if not extract_words(sentence).isdisjoint(required_words)
    }
    word_sets = [
        {word for sentence in sentences - boilerplate for word in extract_words(sentence)}
        for sentences in sentence_sets
    ]
    common_words = _find_shared_texts(word_sets, products).keys() - set(required_words)
    if not required_words and all(words <= common_words for words in word_sets):
        return None
    return TextSchema(boilerplate=sorted(boilerplate), common_words=sorted(common_words))


def _sample_products(
    column: ColumnProfile, scenes_by_row: Mapping[int, Collection[str]]
) -> list[_SampledProduct]:
    """Return a systematic sample of the products in `column`, independent of their order."""
    texts_by_row = defaultdict(list)
    for row_index, text_index in zip(
        column.row_indices.tolist(), column.text_indices.tolist(), strict=True
    ):
        texts_by_row[row_index].append(column.texts[text_index])
    products = sorted(
        _SampledProduct(tuple(sorted(texts)), tuple(sorted(scenes_by_row.get(row_index, ()))))
        for row_index, texts in texts_by_row.items()
    )
    return products[:: len(products) // _MAX_SAMPLE_SIZE + 1]


def _find_shared_texts(
    text_sets: list[set[str]], products: list[_SampledProduct]
) -> dict[str, float]:
    """Return the fraction of `products` with each text that most have and that marks no scene.

    `text_sets` has the sentences or the words of each of `products`.
    """
    shared_fractions = {}
    for text, count in Counter(text for texts in text_sets for text in texts).items():
        fraction = count / len(products)
        if count < _MIN_SHARED_COUNT or fraction <= _MAJORITY_FRACTION:
            continue
        if fraction >= _UBIQUITOUS_FRACTION or not _is_scene_evidence(
            [text in texts for texts in text_sets], products
        ):
            shared_fractions[text] = fraction
    return shared_fractions


def _is_scene_evidence(has_text: list[bool], products: list[_SampledProduct]) -> bool:
    """Return whether a scene is much more frequent among the `products` that `has_text` selects.

    A shop's largest scene may have most of its products, and so may the text that states it.
    """
    scene_counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    labelled_counts: Counter[bool] = Counter()
    for is_selected, product in zip(has_text, products, strict=True):
        scene_counts[is_selected].update(product.scenes)
        labelled_counts[is_selected] += bool(product.scenes)
    return labelled_counts[False] >= _MIN_SHARED_COUNT and any(
        count / labelled_counts[True] - scene_counts[False][scene] / labelled_counts[False]
        >= _MIN_SCENE_RATE_DIFFERENCE
        for scene, count in scene_counts[True].items()
    )
