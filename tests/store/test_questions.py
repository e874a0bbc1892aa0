"""The label queue's table, on SQLite and on PostgreSQL."""

from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic import command, config

from rulegen.errors import ConflictError
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.selection.live_precision import LiveEstimate, LivePrecision
from rulegen.store import PredictedLink, Store
from rulegen.store.database import Database
from rulegen.store.link_keys import change_product_ids, merge_product_ids
from rulegen.store.links import StateChange
from rulegen.store.questions import Answer, Question, QuestionKind
from rulegen.store.scene_renames import SceneRename, write_scene_rename
from tests.store.run_factory import PRECISION

LINK = "p1", "office"
CHOSEN = Question(
    QuestionKind.LABEL_ISSUE, *LINK, "Office", "Mug", CodedReason(ReasonCode.NOT_ASKED)
)
RANDOM = replace(CHOSEN, kind=QuestionKind.SPOT_CHECK, draw_id="d", inclusion_probability=0.5)
UNASKED = replace(CHOSEN, kind=QuestionKind.UNASKED)


def record_answer(store, label, revision=None):
    return store.questions.record_answers([(Answer(*LINK, label, revision), UNASKED)], "ana")


def list_answers(store):
    return [question.answer for question in store.questions.list_questions()]


def test_answers_are_undone_in_reverse_order_unless_a_later_verdict_exists(store):
    store.links.record([PredictedLink(*LINK, "r1")])
    store.links.change_states([StateChange(*LINK, "written", "removed")])
    first, second = record_answer(store, "no"), record_answer(store, "yes", revision=1)
    assert store.links.list_blocked() == set()
    with pytest.raises(ConflictError, match="later decision"):
        record_answer(store, "no", revision=1)
    with pytest.raises(ConflictError, match="replaced by a later answer"):
        store.questions.undo(first.action_id, "ben")

    store.questions.undo(second.action_id, "ben")
    assert (list_answers(store), store.links.list_exempt()) == (["no"], {LINK})
    store.questions.undo(first.action_id, "ben")
    assert (list_answers(store), store.links.list_exempt()) == ([], set())
    assert store.links.get_states(["p1"]) == {LINK: "removed"}

    third = record_answer(store, "no")
    store.links.decide([LINK], "confirmed", "ben")
    with pytest.raises(ConflictError, match="later decision"):
        store.questions.undo(third.action_id, "ana")


def test_a_verdict_closes_a_chosen_question_but_not_a_random_one(store):
    store.questions.add([CHOSEN, RANDOM, CHOSEN])
    store.links.decide([LINK], "exempt", "ana")
    assert list_answers(store) == ["no", None]
    store.questions.replace_open(QuestionKind.SPOT_CHECK, [])
    store.questions.add([replace(CHOSEN, kind=QuestionKind.NEW_SCENE)])
    assert record_answer(store, "yes").spot_check_count == 1
    assert list_answers(store) == ["yes", "yes"]


def test_questions_follow_a_renamed_scene_and_changed_ids(store):
    store.questions.add([CHOSEN, RANDOM, replace(CHOSEN, product_id="q1")])
    record_answer(store, "yes")
    with store.database.begin_write() as connection:
        rename = SceneRename("office", "work", "Office", "Work")
        write_scene_rename(store.database, connection, rename, "ana")
    change_product_ids(store.database, {"p1": "P1"}, "ana")
    merge_product_ids(store.database, {"P1": "parent", "q1": "parent"}, [], "ana", False)
    questions = store.questions.list_standing("yes", is_manual_link=False)
    assert questions == store.questions.list_questions()
    assert [(item.link, item.shown_scene, item.draw_id) for item in questions] == [
        (("parent", "work"), "Work", None),
        (("parent", "work"), "Work", "d"),
    ]


def test_estimates_and_titles_round_trip(store):
    estimate = LiveEstimate(scene="Office", precision=PRECISION, checked_count=3)
    live_precision = LivePrecision(scenes={"office": estimate}, rules={"r1": estimate})
    store.live_precision.save(live_precision)
    assert store.live_precision.load() == live_precision
    store.titles.save([("p1", "Cup"), ("p1", "M\0ug")])
    assert store.titles.get(["p1", "p2"]) == {"p1": "Mug"}


def test_the_migration_keeps_suggestions_and_their_verdicts(store_url):
    database, alembic_config = Database(store_url), config.Config()
    alembic_config.set_main_option("script_location", "rulegen.store:migrations")
    time = "'2026-01-02 03:04:05.000000'"
    with database.begin_write() as connection:
        alembic_config.attributes["connection"] = connection
        command.upgrade(alembic_config, "0007")
        for statement in (
            "INSERT INTO runs (id, started_at, published_at, catalogue, catalogue_hash, seed, "
            "version, demo, products, labelled, candidates, coverage, warnings) "
            f"VALUES ('run', {time}, {time}, '', '', 0, '', false, 0, 0, 0, 0, '[]')",
            *(
                f"INSERT INTO suggestions VALUES ('p{index}', 'office', 'Mug', 'Office', "
                f"""0.{index}, '[["has", "Fabric=Wool"]]', 'run')"""
                for index in range(1, 5)
            ),
            *(
                f"INSERT INTO link_decisions VALUES ('{key}', 'office', {revision}, '{verdict}', "
                f"'ana', {time}, '')"
                for key, revision, verdict in (
                    ("p1", 1, "exempt"),
                    ("p1", 2, "confirmed"),
                    ("p2", 1, "exempt"),
                    ("p3", 1, "confirmed"),
                    ("p3", 2, "open"),
                )
            ),
        ):
            connection.exec_driver_sql(statement)
        query = sa.text("SELECT * FROM suggested_links ORDER BY product_id")
        expected_rows = connection.execute(query).all()
    database.engine.dispose()

    with Store(store_url) as store, store.database.begin_read() as connection:
        assert connection.execute(query).all() == expected_rows
        assert list_answers(store) == [None, None, "no", "yes"]
        [approved] = store.questions.list_standing("yes", is_manual_link=False)
        assert (approved.reviewer, approved.answered_at.second, approved.revision) == ("ana", 5, 2)
        assert store.suggestions.list_by_verdict("open")[0].path == [["has", "Fabric=Wool"]]
