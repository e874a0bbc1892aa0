"""Normalises text for matching, and tokenises titles.

Stored pair keys and rule ids depend on the exact output of `normalise_text` and `tokenise_title`.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

_HAN_RANGES = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
_HAN_PATTERN = re.compile(f"[{_HAN_RANGES}]")
_INVISIBLE_PATTERN = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u2060\ufeff]"
)
_HTML_ENTITY_PATTERN = re.compile(r"&#?\w{2,8};")
_ASCII_PUNCTUATION = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")

# \w does not match the vowel signs of Indic scripts and Thai.
_LETTER = f"(?:[^\\W_{_HAN_RANGES}]|[\u0300-\u036f\u0900-\u0e7f])"
_WORD_PATTERN = re.compile(
    f"(?P<han>[{_HAN_RANGES}]+)"
    f"|[A-Za-z](?:[恤领領型字]|[-&]{_LETTER}+)"  # T恤, V-neck and H&M would lose their one letter
    f"|{_LETTER}+(?:(?<=\\d)[.,]\\d{_LETTER}*|'(?![sS]\\b){_LETTER}+)*"
)
_MAX_WORD_LENGTH = 100
# Published English lists include words that describe products, such as home, work, long and top.
_ENGLISH_STOP_WORDS = (
    "an and are as at be but by for from in into is it its of on or our per than that the their "
    "these this those to via was were with you your"
)


def unescape_html(text: str) -> str:
    """Return `text` with HTML entities, such as `&amp;`, decoded.

    Only entities that end in a semicolon count, because `&not` is a prefix of `&notch`.
    """
    return (
        _HTML_ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), text)
        if "&" in text
        else text
    )


def clean_text(text: str) -> str:
    """Return `text` for display: in NFC, without extra whitespace or invisible characters."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE_PATTERN.sub("", text)).split())


def normalise_text(text: str) -> str:
    """Return the matching key of `text`: case, width, Traditional script and whitespace folded."""
    if text.isascii():
        return " ".join(_INVISIBLE_PATTERN.sub("", text).lower().split())
    text = " ".join(_fold_width(text).casefold().split())
    return _load_simplified_converter()(text) if _HAN_PATTERN.search(text) else text


@lru_cache(maxsize=4096)
def normalise_column_name(name: Any) -> str:
    """Return the matching key of the column `name`, without whitespace, `_`, `.` or `-`."""
    return re.sub(r"[\s_.-]", "", normalise_text(str(name)))


def tokenise_title(title: str) -> Iterator[tuple[str, str]]:
    """Yield the (normalised, original) words of `title`, except stop words and single letters."""
    for match in _WORD_PATTERN.finditer(_fold_width(unescape_html(title))):
        original = match.group()
        normalised = normalise_text(original)
        is_chinese = match.lastgroup == "han"
        tokens = _segment_chinese(normalised, original) if is_chinese else [(normalised, original)]
        for word, original_word in tokens:
            if 1 < len(word) <= _MAX_WORD_LENGTH and word not in _load_stop_words():
                yield word, original_word


def _fold_width(text: str) -> str:
    """Return `text` in NFKC, with ASCII quotes and dashes and no invisible characters."""
    if text.isascii() and text.isprintable():
        return text
    # NFKC would expand the trade mark sign to the letters TM, joined to the preceding word.
    text = _INVISIBLE_PATTERN.sub("", text).replace("™", "").replace("®", "")
    return unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION)


def _segment_chinese(simplified: str, original: str) -> Iterator[tuple[str, str]]:
    """Yield each word that jieba finds in `simplified`, with the same span of `original`."""
    import rjieba

    if len(original) != len(simplified):
        original = simplified
    start = 0
    for word in rjieba.cut(simplified):
        yield word, original[start : start + len(word)]
        start += len(word)


@cache
def _load_simplified_converter() -> Callable[[str], str]:
    """Return a function that converts Traditional Chinese to Simplified."""
    import opencc

    return opencc.OpenCC("t2s").convert


@cache
def _load_stop_words() -> frozenset[str]:
    """Return the Chinese and English stop words."""
    import stopwordsiso

    return frozenset(stopwordsiso.stopwords("zh")) | frozenset(_ENGLISH_STOP_WORDS.split())
