"""Translatable messages and errors, with gettext.

Message ids are English `str.format` templates. The catalogue `locale/zh_Hans.po` is compiled in
memory, so there is no `.mo` file to update. `tests/review/test_i18n.py` extracts the message ids
with Babel, and fails if the catalogue lacks one or has an unused one.
"""

from functools import cache
from gettext import GNUTranslations, NullTranslations
from importlib.resources import files
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal

from rulegen.errors import ConflictError, RulegenError
from rulegen.rules.condition import Condition, Negation, ValueSet
from rulegen.rules.pair import Pair
from rulegen.rules.reasons import REASON_TEMPLATES, CodedReason
from rulegen.rules.rule import Rule

if TYPE_CHECKING:
    from babel.messages import Catalog

Language = Literal["en", "zh"]


def read_chinese_catalogue(file_name: str = "zh_Hans.po") -> Catalog:
    """Parse the file `file_name` in `locale/`."""
    from babel.messages.pofile import read_po  # Commands print English, and must start fast.

    with files(__package__).joinpath("locale", file_name).open("rb") as file:
        return read_po(file, abort_invalid=True)


@cache
def load_translations(language: Language) -> NullTranslations:
    """Return the gettext translations for `language`. English uses the message ids."""
    if language == "en":
        return NullTranslations()
    from babel.messages.mofile import write_mo

    compiled = BytesIO()
    write_mo(compiled, read_chinese_catalogue())
    compiled.seek(0)
    return GNUTranslations(compiled)


class LocalisedMessage:
    """A message id with its parameters, translated when the reader's language is known."""

    def __init__(self, message_id: str, /, **parameters: Any) -> None:
        self.message_id = message_id
        self.parameters = parameters

    def get_template(self, language: Language) -> str:
        return load_translations(language).gettext(self.message_id)

    def format_parameters(self, language: Language) -> dict[str, Any]:
        """Return the parameters, with integers, pairs and nested messages as text in `language`."""
        return {name: _format_parameter(value, language) for name, value in self.parameters.items()}

    def render(self, language: Language = "en") -> str:
        """Return the message as plain text in `language`."""
        return self.get_template(language).format_map(self.format_parameters(language))


class PluralMessage(LocalisedMessage):
    """A message whose form depends on `count`, which is also its parameter `{count}`."""

    def __init__(self, singular_id: str, plural_id: str, count: int, /, **parameters: Any) -> None:
        super().__init__(singular_id, count=count, **parameters)
        self.plural_id = plural_id

    def get_template(self, language: Language) -> str:
        translations = load_translations(language)
        return translations.ngettext(self.message_id, self.plural_id, self.parameters["count"])


class LocalisedError(RulegenError):
    """An error that the app can display in either language. `str` gives English."""

    def __init__(self, message_id: str, /, **parameters: Any) -> None:
        self.message = LocalisedMessage(message_id, **parameters)
        super().__init__(self.message.render())


class ResourceNotFoundError(LocalisedError):
    """The requested rule, product or run does not exist."""


class ReviewConflictError(LocalisedError, ConflictError):
    """A concurrent change has invalidated the revision that the request is based on."""


STATUS_LABELS = {
    "candidate": LocalisedMessage("candidate"),
    "approved": LocalisedMessage("approved"),
    "rejected": LocalisedMessage("rejected"),
    "retired": LocalisedMessage("retired"),
    "decayed": LocalisedMessage("decayed"),
    "held": LocalisedMessage("held"),
    "confirmed": LocalisedMessage("confirmed"),
    "exempt": LocalisedMessage("exempt"),
}
"""The label of each displayed status of a rule or a link."""


def format_reason(reason: CodedReason, language: Language) -> str:
    """Return the sentence for `reason` in `language`."""
    template = load_translations(language).gettext(REASON_TEMPLATES[reason.code])
    return template.format_map(reason.parameters)


def format_rule(rule: Rule, language: Language) -> str:
    """Return `rule` as one line of text in `language`."""
    if language == "en":
        return str(rule)
    body = " 且 ".join(format_condition(condition, language) for condition in rule.body)
    return f"{body} => {rule.shown_scene}"


def format_condition(condition: Condition, language: Language) -> str:
    """Return `condition` in the input syntax of `language`.

    The result must parse to the same condition, so this syntax is not in the gettext catalogue.
    """
    if language == "en" or condition.kind == "value":
        return str(condition)
    if isinstance(condition, Negation):
        return f"排除 {format_condition(condition.pair, language)}"
    if isinstance(condition, ValueSet):
        first = condition.pairs[0]
        name = first.shown_property or first.property
        if first.kind == "word":
            name = f"{name} 用词" if name else "标题用词"
        threshold = f"至少 {condition.min_count} 个" if condition.min_count > 1 else ""
        return f"{name} {threshold}属于 ({condition.format_values()})"
    return _format_chinese_pair(condition)


def _format_chinese_pair(pair: Pair) -> str:
    property_name = pair.shown_property or pair.property
    if pair.kind == "word":
        return (
            f"{property_name + ' ' if property_name else '标题'}含 {pair.shown_value or pair.value}"
        )
    if pair.kind == "has":
        return f"有 {property_name}"
    if pair.low is None:
        return f"{property_name} < {pair.high:.15g}"
    if pair.high is None:
        return f"{property_name} ≥ {pair.low:.15g}"
    return f"{property_name} {pair.low:.15g} 至不足 {pair.high:.15g}"


def _format_parameter(value: Any, language: Language) -> Any:
    if isinstance(value, LocalisedMessage):
        return value.render(language)
    if isinstance(value, Rule):
        return format_rule(value, language)
    if isinstance(value, Condition):
        return format_condition(value, language)
    return f"{value:,}" if isinstance(value, int) else value
