"""The gettext catalogue, plural forms, escaping, and translation of stored reasons."""

import ast
import re
from functools import cache
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest
from babel.messages.extract import extract_from_dir
from markupsafe import Markup

import rulegen
from rulegen.i18n.messages import STATUS_LABELS, PluralMessage, read_chinese_catalogue
from rulegen.i18n.patterns import PATTERN_CATALOGUE, translate_text
from rulegen.review.web.rendering import format_percentage, get_template_environment
from rulegen.rules.decay import RuleDecay
from rulegen.rules.reasons import REASON_TEMPLATES, CodedReason, ReasonCode
from rulegen.selection.results import SceneResult
from rulegen.store import Status

# By callable, the 1-based positions of the arguments that are message ids.
EXTRACTION_KEYWORDS = {
    "_": (1,),
    "translate": (1,),
    "LocalisedMessage": (1,),
    "LocalisedError": (1,),
    "ResourceNotFoundError": (1,),
    "ReviewConflictError": (1,),
    "AuthenticationError": (1,),
    "AmbiguousSheetError": (1,),
    "ngettext": (1, 2),
    "translate_plural": (1, 2),
    "PluralMessage": (1, 2),
}
CHINESE_HEADERS = {"accept-language": "zh"}


@cache
def extract_message_ids():
    """Return the message ids in the source. A plural id is a (singular, plural) tuple."""
    occurrences = [
        occurrence
        for package in ("i18n", "report", "review")
        for occurrence in extract_from_dir(
            Path(rulegen.__file__).with_name(package),
            method_map=[("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")],
            options_map={"**.html": {"silent": "false"}},
            keywords=EXTRACTION_KEYWORDS,
        )
    ]
    return {message_id for _, _, message_id, *_ in occurrences} | set(REASON_TEMPLATES.values())


def list_catalogue_messages():
    return [message for message in read_chinese_catalogue() if message.id]


def parse_placeholders(template):
    return {(name, format_spec) for _, name, format_spec, _ in Formatter().parse(template) if name}


def test_catalogue_has_no_missing_message():
    assert extract_message_ids() - {message.id for message in list_catalogue_messages()} == set()


def test_catalogue_has_no_unused_message():
    assert {message.id for message in list_catalogue_messages()} - extract_message_ids() == set()


def test_every_message_is_translated_with_the_same_placeholders():
    for message in list_catalogue_messages():
        message_ids = message.id if message.pluralizable else [message.id]
        (translation,) = message.string if message.pluralizable else [message.string]
        assert translation and not message.fuzzy, message.id
        for message_id in message_ids:
            assert parse_placeholders(message_id) == parse_placeholders(translation), message_id


def test_every_pattern_is_a_string_of_the_source():
    source_templates = set()
    for path in Path(rulegen.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.JoinedStr):
                parts = (
                    item.value if isinstance(item, ast.Constant) else "{}" for item in node.values
                )
                source_templates.add("".join(parts).strip())
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                source_templates.add(node.value.strip())
    source_templates |= {template.removesuffix(" {}") for template in source_templates}
    messages = [message for message in read_chinese_catalogue(PATTERN_CATALOGUE) if message.id]
    assert {
        re.sub(r"\{\w+\}", "{}", message.id) for message in messages
    } - source_templates == set()
    for message in messages:
        assert parse_placeholders(message.id) == parse_placeholders(message.string), message.id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Compared with the last 1 run.", "已与最近 1 次运行比较。"),
        (
            "The scene codes had 1,200 links and now has 3.",
            "场景 codes 原有 1,200 条关联，现有 3 条。",
        ),
        ("3 rows were empty. No pattern. As expected.", "3 行为空。No pattern. 符合预期。"),
        ("lists split at ';' and '/' on 2 products", "在 2 件商品上按 ';'、'/' 拆分了列表"),
        ("in {stock}", "in {stock}"),
    ],
)
def test_stored_text_is_translated_and_data_is_unchanged(text, expected):
    assert translate_text(text, "zh") == expected
    assert translate_text(text, "en") == text


def test_every_status_and_reason_code_has_a_message():
    assert set(get_args(Status)) <= set(STATUS_LABELS)
    assert set(REASON_TEMPLATES) == set(ReasonCode)


@pytest.mark.parametrize(
    ("count", "language", "expected"),
    [
        (0, "en", "0 rules"),
        (1, "en", "1 rule"),
        (1200, "en", "1,200 rules"),
        (1, "zh", "1 条规则"),
        (2, "zh", "2 条规则"),
    ],
)
def test_count_selects_the_plural_form(count, language, expected):
    assert PluralMessage("{count} rule", "{count} rules", count).render(language) == expected


@pytest.mark.parametrize("language", ["en", "zh"])
def test_templates_escape_messages_and_parameters(language):
    template = get_template_environment(language).from_string(
        """{{ _('<"{text}"> {html}', text=text, html=html) }} """
        """{{ ngettext('<{text}', '<<{text}', 2, text=text) }}"""
    )
    assert template.render(text="<i>{html}", html=Markup("<b>")) == (
        "&lt;&#34;&lt;i&gt;{html}&#34;&gt; <b> &lt;&lt;&lt;i&gt;{html}"
    )


@pytest.mark.parametrize("has_code", [True, False])
def test_scene_reason_is_translated_if_the_run_has_its_code(shop, has_code):
    reason = CodedReason(ReasonCode.TOO_FEW_LINKS, {"min_hits": 12, "link_count": 3})
    scene = SceneResult(
        scene="casual",
        shown_scene="Casual",
        links=3,
        rules=0,
        reason=reason.format_text(),
        coded_reason=reason if has_code else None,
    )
    shop.publish_second_run([scene])
    english = "A rule needs 12 hits, and its products number 3."
    chinese = "一条规则至少要命中 12 件商品，而该场景只有 3 件。"
    client = shop.create_client()
    assert english in client.get("/overview").text
    assert (chinese if has_code else english) in client.get(
        "/overview", headers=CHINESE_HEADERS
    ).text


def test_removal_reason_is_translated(shop, monkeypatch):
    reason = CodedReason(
        ReasonCode.LINKS_REMOVED,
        {"removed_count": 900, "link_count": 1200, "max_precision": 0.25, "min_confidence": 0.7},
    )
    decayed = {shop.rules["wool"]: RuleDecay("removed_links", reason.format_text(), reason)}
    monkeypatch.setattr("rulegen.pipeline.stages.publish.find_decayed_rules", lambda *_: decayed)
    shop.approve_rules("wool")
    shop.publish_second_run()
    response = shop.create_client().get(f"/rules/{shop.rule_ids['wool']}", headers=CHINESE_HEADERS)
    assert "最近 1,200 条关联中 900 条被员工移除，正确率至多 25%，低于下限 70%。" in response.text


def test_percentage_is_not_rounded_to_zero_or_one_hundred():
    fractions = [0, 0.0001, 0.034, 0.8, 0.996, 0.9999, 1]
    expected = ["0%", "<0.1%", "3.4%", "80%", "99.6%", ">99.9%", "100%"]
    assert list(map(format_percentage, fractions)) == expected
