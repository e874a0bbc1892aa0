"""The routes that display the label queue: its grid of questions, and a rule's false positives."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from rulegen.i18n.messages import ResourceNotFoundError
from rulegen.links.label_queue.service import DEFAULT_LIMIT, list_next_questions
from rulegen.review.label_status import count_waiting_questions
from rulegen.review.question_cards import (
    BLIND_KINDS,
    build_cards,
    filter_rows_by_answer,
    find_questions,
    parse_link_ids,
)
from rulegen.review.web.context import AuthenticatedContext, RequestContext, RuleIdPathParameter
from rulegen.review.web.rendering import PAGE_SIZE, Pagination
from rulegen.store.questions import Question, QuestionKind
from rulegen.store.records import Label

LABEL_ISSUE_COUNT = 2 * PAGE_SIZE

router = APIRouter()
_source_locks: dict[QuestionKind, threading.Lock] = defaultdict(threading.Lock)
"""Two reviewers must not draw spot checks or rank label issues at the same time."""


class QuestionFilters(BaseModel):
    kind: Literal["spot-check", "label-issue", "new-scene", "suggestion"] | None = None
    scene: str = Field("", pattern=r"^[^\x00]*$")
    answer: Label | None = None
    """None selects the open questions."""
    page: int = 1


QuestionFiltersQuery = Annotated[QuestionFilters, Query()]


@router.get("/labels")
def show_questions(context: AuthenticatedContext, filters: QuestionFiltersQuery) -> Response:
    """Render the questions that pass `filters`. The default kind is the first that has any."""
    store, scene = context.store, filters.scene
    new_scene_names = store.new_scenes.get_names()
    if filters.kind:
        kind = QuestionKind(filters.kind)
    else:
        counts = count_waiting_questions(store, context.overall_estimate)
        kind = next((kind for kind, count in counts.items() if count), QuestionKind.SPOT_CHECK)
    if kind == QuestionKind.NEW_SCENE and not scene:
        return context.render_page(
            "new_scenes",
            scene_names=new_scene_names,
            question_counts=count_waiting_questions(store, context.overall_estimate),
        )
    scene_names = new_scene_names if kind == QuestionKind.NEW_SCENE else context.queue.scene_names
    if scene and scene not in scene_names:
        raise ResourceNotFoundError("There is no such page.")
    pinned_questions = find_questions(store, parse_link_ids(context.pinned_ids), kind)
    is_batch = kind in BLIND_KINDS and not filters.answer
    if is_batch:
        questions = _list_batch(context, kind, scene, pinned_questions)
        page = Pagination(sum(question.answer is None for question in questions))
    else:
        questions, page = _list_page(context, kind, filters)
    return _render_grid(
        context,
        "labels",
        [*questions, *pinned_questions],
        filters,
        page,
        kind=kind,
        is_batch=is_batch,
        scene_names=scene_names,
        question_counts=count_waiting_questions(store, context.overall_estimate),
    )


@router.get("/rules/{rule_id}/products/wrong")
def show_false_positives(
    context: AuthenticatedContext, rule_id: RuleIdPathParameter, filters: QuestionFiltersQuery
) -> Response:
    """Render, as questions, the labelled products that match `rule_id` and lack its scene."""
    stored, store, index = context.get_rule(rule_id), context.store, context.snapshot.index
    rule = stored.rule
    coverage = context.snapshot.get_scene(rule.scene).build_coverage()
    all_rows = coverage.compute_effect_detail(rule).false_positive_rows
    rows = filter_rows_by_answer(store, index, rule.scene, all_rows, filters.answer)
    page = Pagination(len(rows), filters.page)
    pinned_ids = [product_id for product_id, _ in parse_link_ids(context.pinned_ids)]
    rows = np.union1d(rows[page.item_slice], index.find_rows_by_id(pinned_ids))
    questions = context.build_rule_questions(rule_id, rows)
    return _render_grid(context, "rule_questions", questions, filters, page, stored=stored)


def _list_batch(
    context: RequestContext, kind: QuestionKind, scene: str, pinned_questions: list[Question]
) -> list[Question]:
    """Return what remains of the browser's batch, which is `pinned_questions`, or the next batch.

    Spot checks do not continue by themselves, so that a reviewer stops after a fixed number.
    """
    if any(question.answer is None for question in pinned_questions) or (
        kind == QuestionKind.SPOT_CHECK and context.is_continued_visit
    ):
        return pinned_questions
    questions = _ask_questions(context, kind, scene, DEFAULT_LIMIT)
    if kind == QuestionKind.NEW_SCENE:
        # The stored order would reveal which questions are random matches of the rules.
        questions.sort(key=lambda question: zlib.crc32(question.product_id.encode()))
    return questions


def _list_page(
    context: RequestContext, kind: QuestionKind, filters: QuestionFilters
) -> tuple[list[Question], Pagination]:
    """Return one page of the stored questions of `kind` that pass `filters`."""
    repository, answer = context.store.questions, filters.answer
    if kind == QuestionKind.LABEL_ISSUE and not (answer or context.is_continued_visit):
        _ask_questions(context, kind, filters.scene, LABEL_ISSUE_COUNT)
    if kind == QuestionKind.NEW_SCENE:
        # Its examples were not asked, so they have another kind.
        answered = repository.list_questions(scene=filters.scene, answer=answer)
        questions = list({question.link: question for question in answered}.values())
        page = Pagination(len(questions), filters.page)
        return questions[page.item_slice], page
    counts = repository.count_by_scene(kind, answer)
    page = Pagination(
        sum(count for key, (_, count) in counts.items() if filters.scene in ("", key)), filters.page
    )
    questions = repository.list_questions(
        kind, filters.scene or None, bool(answer), answer=answer, row_range=page.item_slice
    )
    return questions, page


def _ask_questions(
    context: RequestContext, kind: QuestionKind, scene: str, limit: int
) -> list[Question]:
    with _source_locks[kind]:
        return list_next_questions(context.queue, kind, scene or None, limit)


def _render_grid(
    context: RequestContext,
    template_name: str,
    questions: Sequence[Question],
    filters: QuestionFilters,
    page: Pagination,
    **variables: Any,
) -> Response:
    distinct_questions = list({question.link: question for question in questions}.values())
    cards = build_cards(
        context.store,
        context.snapshot.index,
        distinct_questions,
        context.reviewer,
        context.language,
    )
    return context.render_page(template_name, cards=cards, filters=filters, page=page, **variables)
