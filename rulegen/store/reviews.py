"""Decisions, scores and comments, and the review policy for the web app, the CLI and the API.

The tables are append-only: an undo is one more row. The policy:

- Rejecting a rule that has been approved retires it, so that its links can be revoked.
- A decision records the rule's current measurement as its baseline for decay detection.
- Approving a rule that is flagged as decayed therefore clears the flag.
- Any other decision that repeats a rule's status is not recorded, so the baseline stays.
"""

import getpass
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rulegen.errors import ConflictError, RulegenError
from rulegen.store.database import Database
from rulegen.store.records import Status, StoredRule, build_audit_columns
from rulegen.store.rules import CURRENT_RUN, IS_LIVE_RULE, find_rules
from rulegen.store.schema import chain_scores, chains, comments, decisions, rules, scores

_SCORE_TABLES = {"rule_id": scores, "chain_id": chain_scores}
"""Each table of scores, by the column that identifies what was scored."""


@dataclass(frozen=True)
class DecisionResult:
    action_id: str
    """The argument for `ReviewRepository.undo`, if a decision or a comment was recorded."""
    statuses: dict[str, Status]
    """The new status of each rule for which a decision was recorded, by rule id."""


def resolve_reviewer_name(name: str | None) -> str:
    """Return `name`, or else the name of the operating system's user."""
    try:
        return name or getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"


class ReviewRepository:
    """Records decisions and scores. Each call is one transaction and one undoable *action*."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def decide(
        self,
        rule_ids: Sequence[str],
        status: Status,
        reviewer: str,
        comment: str = "",
        revisions: Mapping[str, int] | None = None,
    ) -> str:
        """Request one `status` for all `rule_ids`, as in `decide_each`. Return the action id."""
        statuses = dict.fromkeys(rule_ids, status)
        return self.decide_each(statuses, reviewer, comment, revisions).action_id

    def decide_each(
        self,
        statuses: Mapping[str, Status],
        reviewer: str,
        comment: str = "",
        revisions: Mapping[str, int] | None = None,
        seen_run_id: str | None = None,
    ) -> DecisionResult:
        """Apply the review policy to the requested `statuses`, which are keyed by rule id.

        `revisions` and `seen_run_id` are those that `reviewer` saw. If one is outdated, raise
        `ConflictError` and record nothing (optimistic locking). Where no decision is recorded,
        `comment` is stored as a comment on the rule.
        """
        action_columns = _build_action_columns(reviewer, comment)
        decision_rows, comment_rows = [], []
        with self.database.begin_write() as connection:
            if seen_run_id and seen_run_id != connection.scalar(CURRENT_RUN):
                raise ConflictError(f"The run {seen_run_id} is no longer the current one.")
            for stored in find_rules(connection, list(statuses)):
                if revisions and revisions.get(stored.id, stored.revision) != stored.revision:
                    raise _build_conflict_error(connection, stored.id)
                status = _resolve_status(stored, statuses[stored.id])
                if status != stored.status or stored.decay:
                    decision_rows.append(_build_decision_row(stored, status) | action_columns)
                elif comment:
                    comment_rows.append({"item_id": stored.id, **action_columns})
            for table, rows in ((decisions, decision_rows), (comments, comment_rows)):
                if rows:
                    connection.execute(table.insert(), rows)
        new_statuses = {row["rule_id"]: row["status"] for row in decision_rows}
        return DecisionResult(action_columns["action"], new_statuses)

    def set_score(self, rule_id: str, score: int | None, reviewer: str, comment: str = "") -> str:
        """Call `set_scores` for the one rule or chain `rule_id`."""
        return self.set_scores([rule_id], score, reviewer, comment)

    def set_scores(
        self, ids: Sequence[str], score: int | None, reviewer: str, comment: str = ""
    ) -> str:
        """Append `reviewer`'s `score` of the rules and chains `ids`, and return the action id.

        A score is 1 to 5. Only a reviewer's latest counts, and None withdraws the previous one.
        """
        if score not in (None, 1, 2, 3, 4, 5):
            raise RulegenError(f"A score is a whole number from 1 to 5, not {score}.")
        action_columns = _build_action_columns(reviewer, comment)
        with self.database.begin_write() as connection:
            chain_ids = set(connection.scalars(sa.select(chains.c.id).where(chains.c.id.in_(ids))))
            scored_rules = find_rules(connection, sorted(set(ids) - chain_ids))
            rule_ids = {stored.id for stored in scored_rules}
            for id_column, scored_ids in (("rule_id", rule_ids), ("chain_id", chain_ids)):
                rows = [
                    {id_column: scored_id, "score": score, **action_columns}
                    for scored_id in sorted(scored_ids)
                ]
                if rows:
                    connection.execute(_SCORE_TABLES[id_column].insert(), rows)
        return action_columns["action"]

    def undo(self, action_id: str, reviewer: str) -> str:
        """Restore the state before `action_id`, and return the id of this new action.

        Raise `ConflictError` if the action is not `reviewer`'s, or if a later action on the same
        rule or score has not been undone.
        """
        undo_columns = _build_action_columns(reviewer, "") | {"undoes": action_id}
        with self.database.begin_write() as connection:
            decision_rows = _read_history(connection, decisions, action=action_id)
            score_rows = [
                (id_column, row)
                for id_column, table in _SCORE_TABLES.items()
                for row in _read_history(connection, table, action=action_id)
            ]
            comment_rows = _read_history(connection, comments, action=action_id)
            action_rows = [*decision_rows, *(row for _, row in score_rows), *comment_rows]
            if not action_rows:
                raise RulegenError(f"There is no action {action_id} to undo.")
            if (owner := action_rows[0].reviewer) != reviewer:
                raise ConflictError(f"That action is {owner}'s, so {reviewer} cannot undo it.")
            for row in comment_rows:
                connection.execute(comments.insert(), {"item_id": row.item_id} | undo_columns)
            for row in decision_rows:
                history = _read_history(connection, decisions, rule_id=row.rule_id)
                previous_row = _find_previous_row(history, action_id, row.rule_id)
                restored_columns = {
                    "rule_id": row.rule_id,
                    "revision": history[-1].revision + 1,
                    "status": previous_row.status if previous_row else "candidate",
                    "seen_run_id": previous_row.seen_run_id if previous_row else None,
                }
                connection.execute(decisions.insert(), restored_columns | undo_columns)
            for id_column, row in score_rows:
                table, scored_id = _SCORE_TABLES[id_column], row._mapping[id_column]
                history = _read_history(
                    connection, table, reviewer=reviewer, **{id_column: scored_id}
                )
                previous_row = _find_previous_row(history, action_id, scored_id)
                restored_columns = {
                    id_column: scored_id,
                    "score": previous_row.score if previous_row else None,
                }
                connection.execute(table.insert(), restored_columns | undo_columns)
        return undo_columns["action"]

    def get_revisions(self, action_id: str) -> dict[str, int]:
        """Return the revisions that the decisions of `action_id` created, by rule id."""
        with self.database.begin_read() as connection:
            rows = _read_history(connection, decisions, action=action_id)
        return {row.rule_id: row.revision for row in rows}

    def list_decisions(self, rule_id: str) -> list[sa.Row]:
        """Return the rows of `decisions` for `rule_id`, oldest first."""
        with self.database.begin_read() as connection:
            return _read_history(connection, decisions, rule_id=rule_id)

    def list_scores(self, rule_id: str) -> list[sa.Row]:
        """Return the rows of `scores` for `rule_id`, oldest first."""
        with self.database.begin_read() as connection:
            return _read_history(connection, scores, rule_id=rule_id)


class CommentRepository:
    """Records comments that belong to no decision or score."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def add(self, item_ids: Sequence[str], comment: str, reviewer: str) -> str:
        """Store `reviewer`'s `comment` on each of `item_ids`, and return the action id."""
        action_columns = _build_action_columns(reviewer, comment)
        rows = [{"item_id": item_id, **action_columns} for item_id in dict.fromkeys(item_ids)]
        with self.database.begin_write() as connection:
            connection.execute(comments.insert(), rows)
        return action_columns["action"]

    def list_comments(self, item_id: str) -> list[sa.Row]:
        """Return the comments on `item_id` that are not undone, oldest first."""
        with self.database.begin_read() as connection:
            return _exclude_undone(_read_history(connection, comments, item_id=item_id))

    def group_by_item(self, item_ids: Sequence[str]) -> dict[str, list[sa.Row]]:
        """Return the comments and commented scores of `item_ids`, oldest first, by item id."""
        rows_by_item = defaultdict(list)
        with self.database.begin_read() as connection:
            for id_column, table in {"item_id": comments, **_SCORE_TABLES}.items():
                query = table.select().where(table.c[id_column].in_(item_ids))
                for row in _exclude_undone(connection.execute(query).all()):
                    if row.comment:
                        rows_by_item[row._mapping[id_column]].append(row)
        return {
            item_id: sorted(rows, key=lambda row: row.made_at)
            for item_id, rows in rows_by_item.items()
        }


def read_statuses(database: Database, as_of: datetime) -> dict[str, Status]:
    """Return the status at `as_of`, by rule id, of each rule that had a decision by then."""
    query = (
        sa.select(decisions.c.rule_id, decisions.c.status)
        .join(rules)
        .where(decisions.c.made_at <= as_of, IS_LIVE_RULE)
        .order_by(decisions.c.revision)
    )
    with database.begin_read() as connection:
        return {row.rule_id: row.status for row in connection.execute(query)}


def _resolve_status(stored: StoredRule, requested_status: Status) -> Status:
    """Return the status that `stored` gets, or raise if `requested_status` is not allowed."""
    was_approved = stored.status in ("approved", "retired")
    if requested_status == "rejected" and was_approved:
        return "retired"
    if requested_status == "retired" and not was_approved:
        raise RulegenError(
            f"Only an approved rule can be retired, and {stored.id} has the status "
            f"{stored.status}. Use `rulegen reject` to reject a candidate."
        )
    return requested_status


def _build_decision_row(stored: StoredRule, status: Status) -> dict[str, Any]:
    return {
        "rule_id": stored.id,
        "revision": stored.revision + 1,
        "status": status,
        "seen_run_id": stored.measurement.run_id if stored.measurement else None,
    }


def _build_action_columns(reviewer: str, comment: str) -> dict[str, Any]:
    return {"action": uuid.uuid4().hex, **build_audit_columns(reviewer, comment)}


def _read_history(connection: sa.Connection, table: sa.Table, **filters: str) -> list[sa.Row]:
    """Return the rows of `table` whose columns equal `filters`, oldest first."""
    return list(connection.execute(table.select().filter_by(**filters).order_by(table.c.id)))


def _exclude_undone(history: Sequence[sa.Row]) -> list[sa.Row]:
    """Return the rows of `history` that are neither an undo nor undone."""
    undone_ids = {row.undoes for row in history}
    return [row for row in history if row.undoes is None and row.action not in undone_ids]


def _find_previous_row(history: list[sa.Row], action_id: str, subject_id: str) -> sa.Row | None:
    """Return the row that was in effect before `action_id`, in the `history` of `subject_id`.

    Raise `ConflictError` unless `action_id` is the last action that has not been undone.
    """
    active_rows = _exclude_undone(history)
    if not active_rows or active_rows[-1].action != action_id:
        raise ConflictError(
            f"That cannot be undone: {history[-1].reviewer} has changed {subject_id} since."
        )
    return active_rows[-2] if len(active_rows) > 1 else None


def _build_conflict_error(connection: sa.Connection, rule_id: str) -> ConflictError:
    if history := _read_history(connection, decisions, rule_id=rule_id):
        change = f"{history[-1].reviewer} set it to {history[-1].status}"
    else:
        change = "it has no decision"
    return ConflictError(
        f"Rule {rule_id} is not as you saw it: {change}. Nothing was changed. Review it again."
    )
