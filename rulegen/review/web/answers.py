"""The JSON routes that record and undo answers to the label queue's questions."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rulegen.errors import ConflictError
from rulegen.i18n.messages import LocalisedMessage, ReviewConflictError
from rulegen.links.label_queue.service import submit_answers, undo_answers
from rulegen.review.question_cards import find_questions
from rulegen.review.web.actions import (
    MAX_BATCH_SIZE,
    ActionResponse,
    CommentField,
    CommentRequest,
    UndoRequest,
    add_comment,
)
from rulegen.review.web.context import AuthenticatedContext, RequestContext
from rulegen.store.links import Link, format_link_id
from rulegen.store.questions import Answer, QuestionKind
from rulegen.store.records import Label

KeyField = Annotated[str, Field(max_length=2_000, pattern=r"^[^\x00]+$")]

router = APIRouter(prefix="/api")


class SeenQuestion(BaseModel):
    product: KeyField
    scene: KeyField
    revision: int = Field(ge=0)
    kind: QuestionKind = QuestionKind.UNASKED

    @property
    def link(self) -> Link:
        return self.product, self.scene


class AnswersRequest(BaseModel):
    questions: list[SeenQuestion] = Field(min_length=1, max_length=MAX_BATCH_SIZE)
    label: Label
    comment: CommentField = ""


class UndoAnswersRequest(UndoRequest):
    links: list[tuple[KeyField, KeyField]] = Field(max_length=MAX_BATCH_SIZE)
    """The links whose new revisions the browser needs."""


@router.post("/answers")
def record_answers(context: AuthenticatedContext, request: AnswersRequest) -> ActionResponse:
    """Give the label of `request` to all of its questions, or to none of them."""
    links = list(dict.fromkeys(seen.link for seen in request.questions))
    suggested = {seen.link for seen in request.questions if seen.kind == QuestionKind.SUGGESTION}
    if len(find_questions(context.store, list(suggested), QuestionKind.SUGGESTION)) < len(
        suggested
    ):
        raise ReviewConflictError("Newer suggestions have replaced these. Nothing was changed.")
    answers = [Answer(*seen.link, request.label, seen.revision) for seen in request.questions]
    try:
        result = submit_answers(context.queue, answers, context.reviewer, request.comment)
    except ConflictError:
        raise _build_conflict_error(context, request.questions) from None
    if not result.action_id:
        if request.comment:
            items = list(map(format_link_id, links))
            return add_comment(context, CommentRequest(items=items, comment=request.comment))
        return ActionResponse(message=context.translate("Nothing to change."))
    subject = _name_links(context, links)
    messages = {
        "yes": context.translate("Answered yes for {subject}.", subject=subject),
        "no": context.translate("Answered no for {subject}.", subject=subject),
    }
    return ActionResponse(
        message=messages[request.label],
        undo=("/api/answers/undo", {"action": result.action_id, "links": links}),
        revisions=_read_own_revisions(context, links),
    )


@router.post("/answers/undo")
def undo_recorded_answers(
    context: AuthenticatedContext, request: UndoAnswersRequest
) -> ActionResponse:
    """Undo the answers of the action of `request`."""
    try:
        undo_answers(context.queue, request.action, context.reviewer)
    except ConflictError:
        raise ReviewConflictError(
            "That cannot be undone, because there is a later answer."
        ) from None
    revisions = _read_own_revisions(context, request.links)
    return ActionResponse(message=context.translate("Undone."), revisions=revisions)


def _read_own_revisions(context: RequestContext, links: Sequence[Link]) -> dict[str, int]:
    """Return, by item id, the revision of each of `links` that the reviewer decided on last."""
    decisions_by_link = context.store.links.group_verdicts([product_id for product_id, _ in links])
    return {
        format_link_id(link): decisions[-1].revision
        for link in links
        if (decisions := decisions_by_link.get(link)) and decisions[-1].reviewer == context.reviewer
    }


def _build_conflict_error(
    context: RequestContext, questions: Sequence[SeenQuestion]
) -> ReviewConflictError:
    """Return an error that names the first of `questions` with a later verdict, and its author."""
    decisions_by_link = context.store.links.group_verdicts([seen.product for seen in questions])
    for seen in questions:
        decisions = decisions_by_link.get(seen.link)
        if decisions and decisions[-1].revision != seen.revision:
            names = {
                "reviewer": decisions[-1].reviewer,
                "subject": _name_links(context, [seen.link]),
            }
            changes = {
                "confirmed": LocalisedMessage(
                    "{reviewer} has answered yes for {subject}.", **names
                ),
                "exempt": LocalisedMessage("{reviewer} has answered no for {subject}.", **names),
                "open": LocalisedMessage("{reviewer} has undone an answer for {subject}.", **names),
            }
            return ReviewConflictError(
                "{changes} Nothing was changed.", changes=changes[decisions[-1].verdict]
            )
    return ReviewConflictError("Somebody has just decided on this link. Nothing was changed.")


def _name_links(context: RequestContext, links: Sequence[Link]) -> str:
    """Return the title and scene of the only one of `links`, or else their count."""
    if len(links) > 1:
        return context.translate_plural("{count} question", "{count} questions", len(links))
    ((product_id, scene),) = links
    product = context.product_directory.find_products([product_id]).get(product_id, {})
    return context.translate(
        "“{title}” in {scene}",
        title=product.get("title") or product_id,
        scene=context.queue.scene_names.get(scene, scene),
    )
