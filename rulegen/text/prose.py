"""Splits free text, which may be HTML, into sentences and words.

Stored word pairs depend on the output of `split_sentences` and `tokenise_prose`.
"""

import re
from functools import lru_cache
from html.parser import HTMLParser

from rulegen.text.normalisation import tokenise_title, unescape_html
from rulegen.text.plurals import singularise_word

_TAG_PATTERN = re.compile(r"<[a-zA-Z/!][^<>]*+>")
_ESCAPED_TAG_PATTERN = re.compile(r"&lt;/?[a-zA-Z]")
# HTMLParser passes a character reference to int(), which raises ValueError above 4,300 digits.
_OVERLONG_REFERENCE_PATTERN = re.compile(r"&#[0-9]{100,};?")
_HIDDEN_TAGS = frozenset({"script", "style", "svg", "template", "title"})
_INLINE_TAGS = frozenset(
    {"a", "abbr", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"}
)
# In the next two patterns each branch starts with a literal, so `re` skips to those quickly.
_NON_TEXT_PATTERN = re.compile(
    r"https?://[!-~]++|www\.[!-~]++|data:image/[!-~]++"
    r"|\{\{[^{}]*+\}\}|\{%[^{}]*+\}"  # Magento's directives and Shopify's Liquid tags
    r"|\[/\w++\]|\[[a-z]++_[^\[\]]*+\]|\[\w++ [\w-]++=[^\[\]]*+\]"  # WordPress shortcodes
)
_SENTENCE_END_PATTERN = re.compile(
    r"\.(?:\s|$)|!(?:\s|$)|\?(?:\s|$)|;(?:\s|$)|\r|\n|。|！|？|；|•|\|"
    r"|\\r\\n|\\n"  # WooCommerce writes a line break as a backslash and the letter n.
)
# Added to the stop words of titles. It omits words that describe products, such as down and no.
_STOP_WORD_TEXT = (
    "about after again all also although am among another any because been before being between "
    "both can can't cannot could did do does doesn't don't during each either etc even ever every "
    "had has have having he her here him his how however if isn't it'll just may me might more "
    "most much must my nor not once only onto other ours own same shall she should since so some "
    "such them then there they they're though through too until upon us very we we'll we're we've "
    "what when whenever where whether which while who whom whose why will within without won't "
    "would yet you'd you'll you're you've yours yourself"
)
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
# Schema inference and feature extraction share these caches, which omit long inputs.
_TEXT_CACHE_SIZE, _MAX_CACHED_TEXT_LENGTH = 4_096, 10_000
_TOKEN_CACHE_SIZE, _MAX_CACHED_TOKEN_LENGTH = 100_000, 100
_LETTER_PATTERN = re.compile(r"[^\W\d]")


class _TextCollector(HTMLParser):
    """Collects the visible text of HTML in `parts`, with a line break at each block's boundary."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_tag: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _HIDDEN_TAGS and not self._hidden_tag:
            self._hidden_tag = tag
        if tag not in _INLINE_TAGS:
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_tag:
            self._hidden_tag = None
        if tag not in _INLINE_TAGS:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._hidden_tag:
            self.parts.append(data)


def split_sentences(text: str) -> tuple[str, ...]:
    """Return the sentences and list items of `text`, without markup, URLs or extra whitespace."""
    is_short = len(text) <= _MAX_CACHED_TEXT_LENGTH
    return _split_sentences_cached(text) if is_short else _split_sentences(text)


def tokenise_prose(text: str) -> tuple[tuple[str, str], ...]:
    """Return the (singular, original) words of `text`, except stop words and bare numbers."""
    is_short = len(text) <= _MAX_CACHED_TOKEN_LENGTH
    return _tokenise_prose_cached(text) if is_short else _tokenise_prose(text)


def _split_sentences(text: str) -> tuple[str, ...]:
    if _ESCAPED_TAG_PATTERN.search(text):
        text = unescape_html(text)
    if _TAG_PATTERN.search(text):
        collector = _TextCollector()
        collector.feed(_OVERLONG_REFERENCE_PATTERN.sub(" ", text))
        collector.close()
        text = "".join(collector.parts)
    text = _NON_TEXT_PATTERN.sub("\n", unescape_html(text))
    return tuple(
        " ".join(words) for part in _SENTENCE_END_PATTERN.split(text) if (words := part.split())
    )


def _tokenise_prose(text: str) -> tuple[tuple[str, str], ...]:
    return tuple(
        (singularise_word(word), original_word)
        for word, original_word in tokenise_title(text)
        if word not in _STOP_WORDS and _LETTER_PATTERN.search(word)
    )


_split_sentences_cached = lru_cache(_TEXT_CACHE_SIZE)(_split_sentences)
_tokenise_prose_cached = lru_cache(_TOKEN_CACHE_SIZE)(_tokenise_prose)
