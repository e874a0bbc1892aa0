"""Translates finished English text, for display: what runs have stored, and the store's errors.

Each message id in `locale/zh_Hans_patterns.po` is a string or f-string of the source, which
`tests/review/test_i18n.py` checks. The suffix of a placeholder's name gives its type:

- `count`, `fraction`: a number.
- `noun`, `text`: English, which is translated in turn, also by entries of the context "fragment".
- `list`: the same, joined by "and".
- Any other: data, which is copied.
"""

import re
from functools import cache, lru_cache
from string import Formatter
from typing import NamedTuple

from rulegen.i18n.messages import Language, read_chinese_catalogue

PATTERN_CATALOGUE = "zh_Hans_patterns.po"
MAX_TEXT_LENGTH = 2000
"""Longer text stays in English, which bounds the backtracking of the patterns."""

_NUMBER = r"\d+(?:[,.]\d+)*%?"
_REGEXES_BY_TYPE = {"count": _NUMBER, "fraction": _NUMBER, "noun": r"\w+(?: \w+)??", "text": ".*?"}
_SENTENCE_PATTERN = re.compile(r".+?(?:\. |$)", re.DOTALL)


class _MessagePattern(NamedTuple):
    literals: list[str]
    regex: re.Pattern[str]
    translation: str
    is_fragment: bool


@lru_cache(4096)
def translate_text(text: str, language: Language, is_fragment: bool = False) -> str:
    """Return `text` in `language`. A sentence that matches no pattern is unchanged."""
    if language == "en" or len(text) > MAX_TEXT_LENGTH:
        return text
    patterns = [
        pattern
        for pattern in _load_patterns()
        if (is_fragment or not pattern.is_fragment)
        and all(literal in text for literal in pattern.literals)
    ]
    parts, position = [], 0
    while sentence := _SENTENCE_PATTERN.match(text, position):
        for pattern in patterns:
            if match := pattern.regex.match(text, position):
                values = {
                    name: _translate_value(name, value, language)
                    for name, value in match.groupdict().items()
                }
                parts.append(
                    pattern.translation.format_map(values) + ("。" if values["stop"] else "")
                )
                position = match.end()
                break
        else:
            parts.append(sentence[0])
            position = sentence.end()
    return "".join(parts)


def _translate_value(name: str, value: str, language: Language) -> str:
    if name.endswith(("noun", "text")):
        return translate_text(value.strip(), language, is_fragment=True)
    if name.endswith("list"):
        return "、".join(translate_text(item, language, True) for item in value.split(" and "))
    return value


@cache
def _load_patterns() -> list[_MessagePattern]:
    """Return the patterns, the one with the most literal text first."""
    patterns = [
        _compile_pattern(str(message.id), str(message.string), message.context == "fragment")
        for message in read_chinese_catalogue(PATTERN_CATALOGUE)
        if message.id
    ]
    return sorted(patterns, key=lambda pattern: -sum(map(len, pattern.literals)))


def _compile_pattern(template: str, translation: str, is_fragment: bool) -> _MessagePattern:
    literals, regex = [], ""
    for literal, name, _, _ in Formatter().parse(template):
        literals.append(literal.strip())
        regex += re.escape(literal)
        if name:
            value_regex = _REGEXES_BY_TYPE.get(name.rpartition("_")[2], ".+?")
            # A leading placeholder must not consume the sentences before its own.
            if not regex and value_regex.startswith("."):
                value_regex = r"(?:(?!\. ).)*?"
            regex += f"(?P<{name}>{value_regex})"
    is_sentence = template.endswith((".", "?"))
    regex += r"(?P<stop>)(?: |$)" if is_sentence else r"(?P<stop>\. |\.?$)"
    return _MessagePattern(literals, re.compile(regex), translation, is_fragment)
