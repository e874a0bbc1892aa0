"""The Jinja environment of translated pages. Data, user input and translations are all escaped."""

from functools import lru_cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rulegen.i18n.messages import (
    STATUS_LABELS,
    Language,
    LocalisedMessage,
    PluralMessage,
    format_condition,
    format_reason,
    format_rule,
)
from rulegen.i18n.patterns import translate_text


def create_template_environment(package: str, language: Language) -> Environment:
    """Return an environment that renders the templates of `package` in `language`."""

    def render_message(message: LocalisedMessage) -> Markup:
        parameters = message.format_parameters(language)
        escaped_parameters = {name: escape(value) for name, value in parameters.items()}
        template = _escape_template(message.get_template(language))
        return Markup(template.format_map(escaped_parameters))

    def gettext(message_id: str, /, **parameters: Any) -> Markup:
        return render_message(LocalisedMessage(message_id, **parameters))

    def ngettext(singular_id: str, plural_id: str, count: int, /, **parameters: Any) -> Markup:
        return render_message(PluralMessage(singular_id, plural_id, count, **parameters))

    environment = Environment(
        loader=PackageLoader(package),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Jinja's "newstyle" wrappers would treat translations as HTML. These callables escape them.
    environment.install_gettext_callables(gettext, ngettext, newstyle=False)  # type: ignore[attr-defined]
    environment.globals.update(language=language, status_labels=STATUS_LABELS)
    environment.filters.update(
        translate=render_message,
        translate_text=partial(translate_text, language=language),
        format_rule=partial(format_rule, language=language),
        format_condition=partial(format_condition, language=language),
        format_reason=partial(format_reason, language=language),
    )
    return environment


@lru_cache(1_000)
def _escape_template(template: str) -> str:
    return str(escape(template))
