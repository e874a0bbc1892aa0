"""Translates the names of a catalogue graph's entities and relations.

Chains and suggestions store them as English text, and `Chain.id` hashes the relations' text.
"""

import re

from rulegen.i18n.messages import Language, LocalisedMessage, format_condition
from rulegen.rules.pair import Pair

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_RANGE_PATTERN = re.compile(rf"([^=]+) ({_NUMBER}) to under ({_NUMBER})")
# A product's name ends with its title in parentheses.
_WORD_PATTERN = re.compile(r"([^=]+) has ([^\s()=]+)")
_STEP_PATTERN = re.compile(r"(<?-\[)(.*)(\]->?)")
_HOP_SEPARATOR = " → "


def translate_entity(name: str, language: Language) -> str:
    """Return `name`, from `KnowledgeGraph.format_entity`, in `language`."""
    if language == "en":
        return name
    if name.startswith("scene="):
        return translate_relation("scene", language) + name.removeprefix("scene")
    if match := _WORD_PATTERN.fullmatch(name):
        property_name = "" if match[1] == "title" else match[1]
        return format_condition(Pair("word", property_name, match[2]), language)
    if match := _RANGE_PATTERN.fullmatch(name):
        pair = Pair("range", match[1], low=float(match[2]), high=float(match[3]))
        return format_condition(pair, language)
    return name


def translate_example(example: str, language: Language) -> str:
    """Return a chain's `example`, a sequence of entities, in `language`."""
    names = example.split(_HOP_SEPARATOR)
    return _HOP_SEPARATOR.join(translate_entity(name, language) for name in names)


def translate_relation(name: str, language: Language) -> str:
    """Return `name`, from `get_relation_name` and optionally inside an arrow, in `language`."""
    if match := _STEP_PATTERN.fullmatch(name):
        return f"{match[1]}{translate_relation(match[2], language)}{match[3]}"
    property_name, _, suffix = name.rpartition(" ")
    if name == "scene":
        return LocalisedMessage("scene").render(language)
    if name == "title word":
        return LocalisedMessage("title word").render(language)
    if property_name and suffix == "word":
        return LocalisedMessage("{name} word", name=property_name).render(language)
    if property_name and suffix == "range":
        return LocalisedMessage("{name} range", name=property_name).render(language)
    return name
