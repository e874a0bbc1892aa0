"""What the label queue's grid displays for a question, and what it withholds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import sqlalchemy as sa

from rulegen.i18n.messages import Language, LocalisedError, format_condition, format_reason
from rulegen.review.condition_parsing import ConditionParser
from rulegen.review.product_index import ProductIndex, RowIndices
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.rules.rule import Rule
from rulegen.store import Store
from rulegen.store.links import LABELS_BY_VERDICT, Link, format_link_id
from rulegen.store.questions import Question, QuestionKind
from rulegen.store.records import Label
from rulegen.store.reviews import CommentRepository

BLIND_KINDS = (QuestionKind.SPOT_CHECK, QuestionKind.NEW_SCENE)
"""Their answers enter estimates, so nothing on a card may hint at the expected answer."""


@dataclass(frozen=True)
class QuestionCard:
    question: Question
    is_blind: bool
    """If set, the card has only the product and the scene, and no link to the product's page."""
    properties: dict[str, list[str]]
    """The product's values, by property. It is empty for a product that the run lacks."""
    scene_names: list[str]
    """The scenes that people gave the product."""
    reason: str
    comments: list[sa.Row]

    @property
    def id(self) -> str:
        return format_link_id(self.question.link)


def parse_link_ids(item_ids: Iterable[str]) -> list[Link]:
    """Return the links of `item_ids`. An invalid id, such as a truncated one, is omitted."""
    links = []
    for item_id in item_ids:
        with suppress(ValueError, RecursionError):
            match json.loads(item_id):
                case [str(product_id), str(scene)] if b"\0" not in (product_id + scene).encode():
                    links.append((product_id, scene))
    return links


def find_questions(store: Store, links: Sequence[Link], kind: QuestionKind) -> list[Question]:
    """Return the stored question of `kind` for each of `links` that has one."""
    questions = {
        question.link: question
        for question in store.questions.list_by_products([product_id for product_id, _ in links])
        if question.kind == kind
    }
    return [questions[link] for link in dict.fromkeys(links) if link in questions]


def filter_rows_by_answer(
    store: Store, index: ProductIndex, scene: str, rows: RowIndices, answer: Label | None
) -> RowIndices:
    """Return the `rows` whose verdict on `scene` amounts to `answer`. None selects open ones."""
    labels = {
        product_id: LABELS_BY_VERDICT[decisions[-1].verdict]
        for (product_id, _), decisions in store.links.group_verdicts(scene=scene).items()
    }
    product_ids = [key for key, label in labels.items() if label and answer in (None, label)]
    is_answered = index.build_mask(index.find_rows_by_id(product_ids))[rows]
    return rows[is_answered if answer else ~is_answered]


def build_rule_questions(
    store: Store, index: ProductIndex, rule: Rule, rows: RowIndices
) -> list[Question]:
    """Return a question about the scene of `rule` for each of `rows`, with the link's verdict."""
    products = index.products.select(["id", "title"]).take(rows).to_pylist()
    decisions_by_link = store.links.group_verdicts([product["id"] for product in products])
    questions = []
    for product in products:
        link = product["id"], rule.scene
        reason = CodedReason(ReasonCode.NOT_ASKED)
        question = Question(QuestionKind.UNASKED, *link, rule.shown_scene, product["title"], reason)
        if decisions := decisions_by_link.get(link):
            question = replace(
                question,
                answer=LABELS_BY_VERDICT[decisions[-1].verdict],
                reviewer=decisions[-1].reviewer,
                answered_at=decisions[-1].made_at,
                revision=decisions[-1].revision,
            )
        questions.append(question)
    return questions


def build_cards(
    store: Store,
    index: ProductIndex,
    questions: Sequence[Question],
    reviewer: str,
    language: Language,
) -> list[QuestionCard]:
    """Return the card that `reviewer` sees for each of `questions`."""
    product_ids = [question.product_id for question in questions]
    rows = index.find_rows_by_id(product_ids)
    rows_by_id = dict(zip(index.products["id"].take(rows).to_pylist(), rows.tolist(), strict=True))
    scenes_by_id = {product["id"]: product["scenes"] for product in index.list_products(rows)}
    decisions_by_link = store.links.group_verdicts(product_ids)
    comments_by_id = CommentRepository(store.database).group_by_item(
        [format_link_id(question.link) for question in questions]
    )

    @cache
    def translate_condition(text: str) -> str:
        with suppress(LocalisedError):
            if conditions := ConditionParser(index.vocabulary).parse_conditions(text):
                return format_condition(conditions[0], language)
        return text

    cards = []
    for question in questions:
        is_blind = question.kind in BLIND_KINDS and question.answer is None
        comments = comments_by_id.get(format_link_id(question.link), []) + [
            decision
            for decision in decisions_by_link.get(question.link, [])
            if question.answer and decision.comment and decision.made_at == question.answered_at
        ]
        reason, row = question.reason, rows_by_id.get(question.product_id)
        if language != "en" and (condition := reason.parameters.get("condition")):
            parameters = reason.parameters | {"condition": translate_condition(condition)}
            reason = CodedReason(reason.code, parameters)
        has_reason = question.kind == QuestionKind.LABEL_ISSUE
        cards.append(
            QuestionCard(
                question,
                is_blind,
                {} if row is None else _group_values(index, row),
                [] if is_blind else scenes_by_id.get(question.product_id, []),
                format_reason(reason, language) if has_reason else "",
                [comment for comment in comments if not is_blind or comment.reviewer == reviewer],
            )
        )
    return cards


def _group_values(index: ProductIndex, row: int) -> dict[str, list[str]]:
    """Return the values of the product at `row`, by property name in alphabetical order."""
    values_by_property = defaultdict(list)
    for pair in index.list_value_pairs(row):
        values_by_property[pair.shown_property].append(pair.shown_value)
    return dict(sorted(values_by_property.items()))
