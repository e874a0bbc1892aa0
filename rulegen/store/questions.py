"""The label queue's table: yes/no questions about a product and a scene, and their answers.

An answer is also a verdict in `link_decisions`, so it and `confirm` or `exempt` overrule each
other in the order in which they were made.
"""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulegen.errors import ConflictError
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.store.database import Database
from rulegen.store.links import Link, write_verdicts
from rulegen.store.records import Label, LinkState, Verdict, build_audit_columns, get_utc_now
from rulegen.store.rules import CURRENT_RUN
from rulegen.store.schema import label_questions, link_decisions, links_given

_VERDICTS: dict[Label, Verdict] = {"yes": "confirmed", "no": "exempt"}
_BATCH_SIZE = 5_000


class QuestionKind(StrEnum):
    SPOT_CHECK = "spot-check"
    LABEL_ISSUE = "label-issue"
    NEW_SCENE = "new-scene"
    SUGGESTION = "suggestion"
    UNASKED = "unasked"
    """The row of an answer that had no question."""


@dataclass(frozen=True)
class Question:
    """Does the product `product_id` belong to the scene with the key `scene`?"""

    kind: QuestionKind
    product_id: str
    scene: str
    shown_scene: str
    title: str
    reason: CodedReason
    is_linked: bool = False
    """Whether the catalogue had the link when the question was asked or answered."""
    probability: float | None = None
    """The predicted probability that the answer is yes."""
    priority: float = 0.0
    """Questions with a higher value are asked first."""
    draw_id: str | None = None
    """Set only if the question was drawn at random. Only then may it enter an estimate."""
    inclusion_probability: float | None = None
    """The probability with which the draw selected it, given the earlier selections."""
    draw_parameters: dict[str, Any] | None = None
    # The store sets the remaining fields.
    id: int = 0
    asked_at: datetime | None = None
    answer: Label | None = None
    reviewer: str | None = None
    answered_at: datetime | None = None
    revision: int = 0
    """The number of verdicts on the link. Pass it in `Answer` for optimistic locking."""

    @property
    def link(self) -> Link:
        return self.product_id, self.scene


class Answer(NamedTuple):
    """The `label` of a product and a scene. `revision` is that of the question, if it is known."""

    product_id: str
    scene: str
    label: Label
    revision: int | None = None


@dataclass(frozen=True)
class AnswerResult:
    action_id: str | None
    """The argument of `undo`. None if nothing changed."""
    yes_count: int
    no_count: int
    unchanged_count: int
    """Answers that were already stored. The other counts exclude them."""
    unasked_count: int
    spot_check_count: int


_COLUMNS = label_questions.c
_LAST_DECISION = (
    sa.select(link_decisions)
    .where(
        link_decisions.c.product_id == _COLUMNS.product_id, link_decisions.c.scene == _COLUMNS.scene
    )
    .order_by(link_decisions.c.revision.desc())
    .limit(1)
)
_VERDICT, _REVISION = (
    sa.func.coalesce(_LAST_DECISION.with_only_columns(column).scalar_subquery(), default)
    for column, default in ((link_decisions.c.verdict, "open"), (link_decisions.c.revision, 0))
)
_STORED_FIELDS = [field.name for field in fields(Question) if field.name in _COLUMNS]
_ANSWER_COLUMNS = ("answer", "reviewer", "action", "is_linked", "is_manual_link", "undo_data")


class QuestionRepository:
    """A link has at most one chosen question of each kind. Random questions are all kept."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def add(self, questions: Sequence[Question]) -> None:
        """Store `questions`, in their order.

        A chosen question is omitted if its link has a verdict or a question of its kind. A random
        question is omitted if its link has a random one of its kind.
        """
        with self.database.begin_write() as connection:
            insert_questions(connection, questions)

    def add_draw(
        self, questions: Sequence[Question], replaced_ids: Collection[int] = ()
    ) -> list[Question]:
        """Store the `questions` of one draw instead of the open `replaced_ids`, and return them."""
        if not questions:
            return []
        with self.database.begin_write() as connection:
            for batch in batched(replaced_ids, _BATCH_SIZE, strict=False):
                is_replaced = _COLUMNS.id.in_(batch) & _COLUMNS.answer.is_(None)
                connection.execute(label_questions.delete().where(is_replaced))
            insert_questions(connection, questions)
        return self._read_questions(_COLUMNS.draw_id == questions[0].draw_id)

    def replace_open(
        self, kind: QuestionKind, questions: Sequence[Question], scene: str | None = None
    ) -> None:
        """Replace the unanswered chosen questions of `kind`, and of `scene` if it is given."""
        condition = _build_condition(kind, scene, is_answered=False, is_random=False)
        with self.database.begin_write() as connection:
            connection.execute(label_questions.delete().where(condition))
            insert_questions(connection, questions)

    def list_questions(
        self,
        kind: QuestionKind | None = None,
        scene: str | None = None,
        is_answered: bool | None = None,
        is_random: bool | None = None,
        answer: Label | None = None,
        row_range: slice = slice(None),
    ) -> list[Question]:
        """Return `row_range` of the questions that pass the filters, by priority and then by id."""
        condition = _build_condition(kind, scene, is_answered, is_random, answer)
        return self._read_questions(condition, row_range)

    def list_latest(self, kind: QuestionKind, count: int) -> list[Question]:
        """Return the `count` questions of `kind` that were stored last, the latest first."""
        query = _select_rows().where(_COLUMNS.kind == kind).order_by(_COLUMNS.id.desc())
        with self.database.begin_read() as connection:
            return [_to_question(row) for row in connection.execute(query.limit(count))]

    def count_by_scene(
        self, kind: QuestionKind, answer: Label | None = None
    ) -> dict[str, tuple[str, int]]:
        """Return each scene's display name and number of questions of `kind` with `answer`.

        The keys are scene keys. With `answer=None`, the open questions are counted.
        """
        query = sa.select(
            _COLUMNS.scene,
            sa.func.min(_COLUMNS.shown_scene),
            sa.func.count().filter(_COLUMNS.answer == answer),
        ).filter_by(kind=kind)
        with self.database.begin_read() as connection:
            rows = connection.execute(query.group_by(_COLUMNS.scene).order_by(_COLUMNS.scene))
            return {scene: (display_name, count) for scene, display_name, count in rows}

    def list_by_products(self, product_ids: Collection[str]) -> list[Question]:
        """Return every question about one of `product_ids`."""
        return [
            question
            for batch in batched(set(product_ids), _BATCH_SIZE, strict=False)
            for question in self._read_questions(_COLUMNS.product_id.in_(batch))
        ]

    def list_standing(self, label: Label, is_manual_link: bool) -> list[Question]:
        """Return the questions whose answer is `label` and is still the verdict on their link.

        `is_manual_link` selects by whether people had made the link before the answer.
        """
        return self._read_questions(
            (_COLUMNS.answer == label)
            & (_COLUMNS.is_manual_link == is_manual_link)
            & _VERDICT.in_([_VERDICTS[label]])
        )

    def clear_manual_links(self, links: Iterable[Link]) -> None:
        """Record that the shop no longer has `links`, which people made and then answered no."""
        statement = label_questions.update().where(
            _COLUMNS.product_id == sa.bindparam("product"), _COLUMNS.scene == sa.bindparam("key")
        )
        if parameters := [{"product": product_id, "key": scene} for product_id, scene in links]:
            with self.database.begin_write() as connection:
                connection.execute(statement.values(is_manual_link=False), parameters)

    def record_answers(
        self, answers: Sequence[tuple[Answer, Question]], reviewer: str, comment: str = ""
    ) -> AnswerResult:
        """Store the answers of `reviewer` to distinct links as one action.

        Each answer comes with the `UNASKED` question that is stored if its link has none. A yes
        reinstates a removed link. If a `revision` is outdated, raise `ConflictError`.
        """
        action_id, audit_columns = uuid.uuid4().hex, build_audit_columns(reviewer, comment)
        with self.database.begin_write() as connection:
            links = [question.link for _, question in answers]
            asked_links = _read_rows(connection, links).keys()
            unasked_rows = [
                _to_row(question) for _, question in answers if question.link not in asked_links
            ]
            _insert_rows(connection, unasked_rows)
            rows_by_link, states = _read_rows(connection, links), _read_states(connection, links)
            updates, verdicts, reinstated_links = [], {}, []
            for answer, question in answers:
                rows, state = rows_by_link[question.link], states.get(question.link)
                _require_revision(rows[0], answer.revision)
                is_reinstated = answer.label == "yes" and state == LinkState.REMOVED
                is_stored = rows[0].verdict == _VERDICTS[answer.label] and all(
                    row.answer == answer.label and row.action for row in rows
                )
                if is_stored and not is_reinstated:
                    continue
                verdicts[question.link] = _VERDICTS[answer.label]
                if is_reinstated:
                    reinstated_links.append(question.link)
                values = {
                    "answer": answer.label,
                    "reviewer": reviewer,
                    "answered_at": audit_columns["made_at"],
                    "action": action_id,
                    "is_linked": question.is_linked,
                    "is_manual_link": question.is_linked and state is None,
                }
                updates += [
                    values | {"row_id": row.id, "undo_data": _build_undo_data(row, is_reinstated)}
                    for row in rows
                ]
            write_verdicts(connection, verdicts, audit_columns)
            _update_rows(connection, updates)
            _change_states(connection, reinstated_links, LinkState.REMOVED, LinkState.WRITTEN)
        kinds = [{row.kind for row in rows_by_link[link]} for link in verdicts]
        yes_count = list(verdicts.values()).count("confirmed")
        return AnswerResult(
            action_id if verdicts else None,
            yes_count,
            no_count=len(verdicts) - yes_count,
            unchanged_count=len(answers) - len(verdicts),
            unasked_count=kinds.count({QuestionKind.UNASKED}),
            spot_check_count=sum(QuestionKind.SPOT_CHECK in link_kinds for link_kinds in kinds),
        )

    def undo(self, action_id: str, reviewer: str) -> list[Link]:
        """Restore what the answers of `action_id` replaced, and return their links.

        Raise `ConflictError` if the action is unknown, or if one of its links has a later verdict.
        """
        audit_columns = build_audit_columns(reviewer, "An answer was undone.")
        with self.database.begin_write() as connection:
            rows = connection.execute(_select_rows().where(_COLUMNS.action == action_id)).all()
            if not rows:
                raise ConflictError(
                    f"No answer has the action id {action_id}. It may have been undone or "
                    "replaced by a later answer. Nothing was changed."
                )
            verdicts, updates, removed_links = {}, [], set()
            for row in rows:
                _require_revision(row, row.undo_data["revision"])
                verdicts[row.product_id, row.scene] = row.undo_data["verdict"]
                updates.append(_restore_answer(row))
                if row.undo_data["is_reinstated"]:
                    removed_links.add((row.product_id, row.scene))
            write_verdicts(connection, verdicts, audit_columns)
            _update_rows(connection, updates)
            _change_states(connection, removed_links, LinkState.WRITTEN, LinkState.REMOVED)
            is_obsolete = _build_condition(QuestionKind.UNASKED, is_answered=False)
            connection.execute(label_questions.delete().where(is_obsolete))
        return list(verdicts)

    def _read_questions(
        self, condition: sa.ColumnElement[bool], row_range: slice = slice(None)
    ) -> list[Question]:
        query = _select_rows().where(condition).order_by(_COLUMNS.priority.desc(), _COLUMNS.id)
        with self.database.begin_read() as connection:
            rows = connection.execute(query.slice(row_range.start, row_range.stop))
            return [_to_question(row) for row in rows]


def insert_questions(connection: sa.Connection, questions: Sequence[Question]) -> None:
    """Insert `questions` in the transaction of `connection`, as `QuestionRepository.add` says."""
    links = [question.link for question in questions]
    stored_keys = {
        (link, row.kind, row.draw_id is not None)
        for link, rows in _read_rows(connection, links).items()
        for row in rows
    }
    decision_query = link_decisions.select().order_by(link_decisions.c.revision)
    verdicts = {
        (row.product_id, row.scene): row.verdict
        for row in _read_by_products(connection, decision_query, links)
    }
    new_rows = []
    for question in questions:
        is_random = question.draw_id is not None
        key = question.link, question.kind, is_random
        if key not in stored_keys and (is_random or verdicts.get(question.link, "open") == "open"):
            stored_keys.add(key)
            new_rows.append(_to_row(question))
    _insert_rows(connection, new_rows)


def _build_condition(
    kind: QuestionKind | None,
    scene: str | None = None,
    is_answered: bool | None = None,
    is_random: bool | None = None,
    answer: Label | None = None,
) -> sa.ColumnElement[bool]:
    filters: list[tuple[sa.ColumnElement, object]] = [
        (_COLUMNS.kind, kind),
        (_COLUMNS.scene, scene),
        (_COLUMNS.answer, answer),
        (_COLUMNS.answer.is_not(None), is_answered),
        (_COLUMNS.draw_id.is_not(None), is_random),
    ]
    return sa.and_(sa.true(), *(column == value for column, value in filters if value is not None))


def _select_rows() -> sa.Select:
    return sa.select(label_questions, _VERDICT.label("verdict"), _REVISION.label("revision"))


def _read_by_products(
    connection: sa.Connection, query: sa.Select, links: Iterable[Link]
) -> Iterable[sa.Row]:
    """Yield the rows of `query` for the products of `links`, in any scene."""
    for batch in batched({product_id for product_id, _ in links}, _BATCH_SIZE, strict=False):
        yield from connection.execute(query.where(query.selected_columns.product_id.in_(batch)))


def _read_rows(connection: sa.Connection, links: Iterable[Link]) -> dict[Link, list[sa.Row]]:
    rows_by_link = defaultdict(list)
    for row in _read_by_products(connection, _select_rows(), links):
        rows_by_link[row.product_id, row.scene].append(row)
    return rows_by_link


def _read_states(connection: sa.Connection, links: Iterable[Link]) -> dict[Link, str]:
    rows = _read_by_products(connection, links_given.select(), links)
    return {(row.product_id, row.scene): row.state for row in rows}


def _insert_rows(connection: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    statement = label_questions.insert().values(
        run_id=connection.scalar(CURRENT_RUN), asked_at=get_utc_now()
    )
    for batch in batched(rows, _BATCH_SIZE, strict=False):
        connection.execute(statement, batch)


def _update_rows(connection: sa.Connection, updates: Sequence[Mapping[str, Any]]) -> None:
    if updates:
        statement = label_questions.update().where(_COLUMNS.id == sa.bindparam("row_id"))
        connection.execute(statement, updates)


def _change_states(
    connection: sa.Connection, links: Iterable[Link], old_state: LinkState, new_state: LinkState
) -> None:
    for product_id, scene in links:
        statement = links_given.update().filter_by(
            product_id=product_id, scene=scene, state=old_state
        )
        connection.execute(statement.values(state=new_state, output_id=None))


def _require_revision(row: sa.Row, expected_revision: int | None) -> None:
    if expected_revision not in (None, row.revision):
        raise ConflictError(
            f"There is a later decision on {row.shown_scene} for product {row.product_id}. "
            "Nothing was changed. Reload it and try again."
        )


def _build_undo_data(row: sa.Row, is_reinstated: bool) -> dict[str, Any]:
    """Return what a new answer to `row` replaces, and the revision that it creates."""
    return {
        "revision": row.revision + 1,
        "verdict": row.verdict,
        "is_reinstated": is_reinstated,
        "answered_at": row.answered_at and row.answered_at.isoformat(),
        "columns": {name: getattr(row, name) for name in _ANSWER_COLUMNS},
    }


def _restore_answer(row: sa.Row) -> dict[str, Any]:
    """Return the update that undoes the answer of `row`."""
    values, answered_at = dict(row.undo_data["columns"]), row.undo_data["answered_at"]
    if values["undo_data"] and values["undo_data"]["revision"] == row.revision - 1:
        # No other verdict lies between the two answers, so the earlier one can be undone next.
        values["undo_data"] = values["undo_data"] | {"revision": row.revision + 1}
    values["answered_at"] = answered_at and datetime.fromisoformat(answered_at)
    return values | {"row_id": row.id}


def _to_row(question: Question) -> dict[str, Any]:
    store_fields = ("id", "asked_at", "answer", "reviewer", "answered_at")
    return {
        **{name: getattr(question, name) for name in _STORED_FIELDS if name not in store_fields},
        "title": question.title.replace("\0", ""),
        "is_manual_link": question.is_linked,
        "reason_code": question.reason.code,
        "reason_parameters": question.reason.parameters,
    }


def _to_question(row: sa.Row) -> Question:
    values = {name: getattr(row, name) for name in _STORED_FIELDS}
    values["kind"] = QuestionKind(row.kind)
    reason = CodedReason(ReasonCode(row.reason_code), row.reason_parameters)
    return Question(**values, reason=reason, revision=row.revision)
