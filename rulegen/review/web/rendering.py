"""The review app's Jinja environment, with its filters and pagination."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment
from markupsafe import Markup

from rulegen.i18n.messages import (
    Language,
)
from rulegen.i18n.templates import create_template_environment
from rulegen.review.graph_labels import translate_entity, translate_example, translate_relation
from rulegen.rules.rule import Rule
from rulegen.selection.estimates import compute_wilson_interval

PAGE_SIZE = 100


@dataclass(frozen=True)
class Pagination:
    item_count: int
    requested_page: int = 1

    @property
    def page_count(self) -> int:
        return max(math.ceil(self.item_count / PAGE_SIZE), 1)

    @property
    def page_number(self) -> int:
        """`requested_page`, clamped, because decisions can shorten the list."""
        return min(max(self.requested_page, 1), self.page_count)

    @property
    def item_slice(self) -> slice:
        return slice((self.page_number - 1) * PAGE_SIZE, self.page_number * PAGE_SIZE)


@cache
def get_template_environment(language: Language) -> Environment:
    """Return the environment whose templates render in `language`."""

    # Bodies are the slowest part of every list. Equal rules can differ in spelling, so
    # `_spelling` is part of the cache key.
    @lru_cache(10_000)
    def render_body(rule: Rule, _spelling: str) -> Markup:
        macros = vars(environment.get_template("macros.html").module)
        return macros["render_conditions"](rule)

    environment = create_template_environment(str(__package__), language)
    environment.globals.update(
        build_url=build_url,
        compute_wilson_interval=lru_cache(10_000)(compute_wilson_interval),
        render_cached_body=lambda rule: render_body(rule, str(rule)),
    )
    environment.filters.update(
        translate_entity=partial(translate_entity, language=language),
        translate_example=partial(translate_example, language=language),
        translate_relation=partial(translate_relation, language=language),
        format_count="{:,.0f}".format,
        format_bound="{:.15g}".format,
        format_percentage=format_percentage,
        format_svg_percentage=format_svg_percentage,
    )
    return environment


def render_body_text(rule: Rule, language: Language) -> str:
    """Return the body of `rule` as the pages display it in `language`, without markup."""
    macros = vars(get_template_environment(language).get_template("macros.html").module)
    return macros["render_body"](rule).striptags()


def build_url(path: str, query: dict[str, Any] | None = None, **overrides: Any) -> str:
    """Return `path` with the non-empty parameters of `query` and `overrides`."""
    parameters = {
        name: value
        for name, value in ((query or {}) | overrides).items()
        if value not in ("", None)
    }
    return f"{path}?{urlencode(parameters)}" if parameters else path


def format_svg_percentage(fraction: float) -> str:
    return f"{fraction:.1%}"


def format_percentage(fraction: float) -> str:
    """Return `fraction` as a percentage that is 0% or 100% only if that is exact."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.999 < fraction < 1:
        return ">99.9%"
    return f"{fraction:.1%}" if 0 < fraction < 0.1 or 0.99 < fraction < 1 else f"{fraction:.0%}"
