"""The scenes that reviewers started, for which a product without an answer is unknown."""

from collections.abc import Sequence

import sqlalchemy as sa

from rulegen.errors import ConflictError
from rulegen.rules.history import NewScene, RandomDraw
from rulegen.selection.results import MeasuredRule
from rulegen.store.database import Database
from rulegen.store.links import select_by_verdict
from rulegen.store.questions import QuestionKind
from rulegen.store.records import get_utc_now
from rulegen.store.rules import CURRENT_RUN, build_measurement_row, insert_rules
from rulegen.store.schema import (
    comments,
    decisions,
    label_questions,
    link_decisions,
    measurements,
    new_scenes,
    rules,
    scores,
)


class NewSceneRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def add(self, key: str, name: str, keywords: Sequence[str], reviewer: str) -> None:
        """Start the scene `key`. If it is already started, add `keywords` to it."""
        with self.database.begin_write() as connection:
            stored_keywords = connection.scalar(
                sa.select(new_scenes.c.keywords).filter_by(scene=key)
            )
            row = {
                "scene": key,
                "shown_scene": name,
                "keywords": list(dict.fromkeys([*(stored_keywords or ()), *keywords])),
                "reviewer": reviewer,
                "made_at": get_utc_now(),
            }
            connection.execute(self.database.build_upsert(new_scenes, ["keywords"]), [row])

    def remove(self, key: str) -> None:
        """Delete the scene `key`, its open questions and its unreviewed candidates."""
        with self.database.begin_write() as connection:
            connection.execute(new_scenes.delete().filter_by(scene=key))
            connection.execute(
                label_questions.delete().filter_by(
                    kind=QuestionKind.NEW_SCENE, scene=key, answer=None
                )
            )
            _delete_unreviewed_candidates(connection, key)

    def get_names(self) -> dict[str, str]:
        """Return the display name of each new scene, by key."""
        query = sa.select(new_scenes.c.scene, new_scenes.c.shown_scene).order_by(new_scenes.c.scene)
        with self.database.begin_read() as connection:
            return {row.scene: row.shown_scene for row in connection.execute(query)}

    def load_scenes(self, key: str | None = None) -> list[NewScene]:
        """Return the new scene `key`, or all of them, with their answers."""
        query = new_scenes.select().order_by(new_scenes.c.scene)
        with self.database.begin_read() as connection:
            rows = connection.execute(query if key is None else query.filter_by(scene=key)).all()
            return [_load_scene(connection, row) for row in rows]

    def replace_candidates(
        self,
        key: str,
        run_id: str,
        candidates: Sequence[MeasuredRule] | None,
        tracked: Sequence[MeasuredRule],
    ) -> None:
        """Make `candidates` those of the scene `key` in the current run, and update `tracked`.

        With None, its candidates stay. Raise `ConflictError` if `run_id`, in which the rules were
        measured, is no longer current.
        """
        rows = {
            measured.rule.id: build_measurement_row(run_id, role, measured)
            for role, measured_rules in (("tracked", tracked), ("candidate", candidates or ()))
            for measured in measured_rules
        }
        columns = ["matches", "hits", "scene_links", "unlabelled_matches"]
        columns += [f"expected_confidence{suffix}" for suffix in ("", "_low", "_high")]
        with self.database.begin_write() as connection:
            if connection.scalar(CURRENT_RUN) != run_id:
                raise ConflictError("A later run was published. Nothing was changed. Try again.")
            if candidates is not None:
                _delete_unreviewed_candidates(connection, key)
                insert_rules(self.database, connection, [item.rule for item in candidates])
            if rows:
                statement = self.database.build_upsert(measurements, columns)
                connection.execute(statement, list(rows.values()))
            update = new_scenes.update().filter_by(scene=key)
            connection.execute(update.values(proposal_count=new_scenes.c.proposal_count + 1))


def _load_scene(connection: sa.Connection, row: sa.Row) -> NewScene:
    verdict_query = (
        select_by_verdict("confirmed", "exempt")
        .add_columns(link_decisions.c.verdict)
        .where(link_decisions.c.scene == row.scene)
        .order_by(link_decisions.c.made_at, link_decisions.c.product_id)
    )
    questions = label_questions.c
    draw_query = (
        sa.select(
            questions.product_id, questions.answer, questions.draw_id, questions.draw_parameters
        )
        .filter_by(kind=QuestionKind.NEW_SCENE, scene=row.scene)
        .where(questions.draw_id.is_not(None))
        .order_by(questions.id)
    )
    drawn_rows = connection.execute(draw_query).all()
    random_answers = {item.product_id: item.answer and item.answer == "yes" for item in drawn_rows}
    draws = {item.draw_id: item.draw_parameters for item in drawn_rows}
    return NewScene(
        key=row.scene,
        name=row.shown_scene,
        keywords=row.keywords,
        answers={
            product_id: verdict == "confirmed"
            for product_id, _, verdict in connection.execute(verdict_query)
            if product_id not in random_answers
        },
        random_answers=random_answers,
        draws=list(map(RandomDraw.model_validate, draws.values())),
    )


def _delete_unreviewed_candidates(connection: sa.Connection, key: str) -> None:
    """Remove from the current run the learned rules of the scene `key` that nobody has acted on."""
    is_untouched = [
        ~sa.exists().where(column == rules.c.id)
        for column in (decisions.c.rule_id, scores.c.rule_id, comments.c.item_id)
    ]
    ids = sa.select(rules.c.id).where(rules.c.scene == key, rules.c.author.is_(None), *is_untouched)
    connection.execute(
        measurements.delete().where(
            measurements.c.run_id == connection.scalar(CURRENT_RUN), measurements.c.rule_id.in_(ids)
        )
    )
