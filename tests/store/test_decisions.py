"""Decisions on rules and links are atomic, append-only and optimistically locked."""

from datetime import timedelta

import pytest

from rulegen.errors import ConflictError, RulegenError, WorkspaceError
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.store import PredictedLink, schema
from rulegen.store.records import get_utc_now
from tests.store.run_factory import SILK, WOOL, get_statuses, publish


@pytest.fixture(autouse=True)
def publish_first_run(store):
    publish(store, 1, [WOOL, SILK])


def test_a_decision_on_several_rules_is_atomic(store):
    with pytest.raises(WorkspaceError, match="rnothing"):
        store.reviews.decide([WOOL.id, "rnothing"], "approved", "ana")
    with pytest.raises(RulegenError, match="Only an approved rule"):
        store.reviews.decide_each({WOOL.id: "approved", SILK.id: "retired"}, "ana")
    assert set(get_statuses(store).values()) == {"candidate"}


def test_a_decision_with_an_outdated_revision_is_rejected(store):
    approval = store.reviews.decide([WOOL.id], "approved", "ana", revisions={WOOL.id: 0})
    with pytest.raises(ConflictError, match="ana set it to approved"):
        store.reviews.decide([WOOL.id], "rejected", "bo", revisions={WOOL.id: 0})
    rejection = store.reviews.decide([WOOL.id], "rejected", "bo", revisions={WOOL.id: 1})
    with pytest.raises(ConflictError):
        store.reviews.undo(approval, "ana")
    store.reviews.undo(rejection, "bo")
    assert get_statuses(store)[WOOL] == "approved"


def test_decision_and_score_tables_are_append_only(store):
    store.reviews.decide([WOOL.id], "approved", "ana")
    store.reviews.set_score(WOOL.id, 5, "ana")
    store.links.decide([("p1", "office")], "exempt", "ana")
    for table in (schema.decisions, schema.scores, schema.link_decisions):
        for statement in (table.delete(), table.update().values(reviewer="bo")):
            with pytest.raises(WorkspaceError), store.database.begin_write() as connection:
                connection.execute(statement)


def test_a_links_last_verdict_counts(store):
    store.links.record(
        [PredictedLink("p1", "office", WOOL.id), PredictedLink("5%s", "office", WOOL.id)]
    )
    store.links.decide([("p1", "office")], "exempt", "ana")
    assert store.links.list_exempt() == {("p1", "office")}
    with pytest.raises(ConflictError):
        store.links.decide([("p1", "office")], "open", "bo", revisions={("p1", "office"): 0})
    store.links.decide([("p1", "office")], "confirmed", "bo")
    assert store.links.list_exempt() == set()
    assert list(store.links.list_unconfirmed()) == [[("5%s", "office", WOOL.id, "", "written")]]


def test_an_exported_rule_is_active_until_a_run_starts_after_its_retirement(store):
    store.reviews.decide([WOOL.id], "approved", "ana")
    store.exports.record([WOOL.id, SILK.id], "akeneo")
    store.exports.record([WOOL.id], "akeneo")
    assert store.exports.list_active_rule_ids() == sorted([WOOL.id, SILK.id])
    store.reviews.decide([WOOL.id], "retired", "ana")
    with store.database.begin_write() as connection:
        connection.execute(
            schema.runs.update().values(started_at=get_utc_now() - timedelta(hours=1))
        )
    assert WOOL.id in store.exports.list_active_rule_ids()
    with store.database.begin_write() as connection:
        connection.execute(schema.runs.update().values(started_at=get_utc_now()))
    assert store.exports.list_active_rule_ids() == [SILK.id]
    assert store.exports.delete_target("akeneo") == 2


def test_grouped_writes_are_stored_together_or_not_at_all(store):
    rule = Rule("office", (Pair("value", "fabric", "tweed"),))

    def add_and_approve(revision):
        with store.database.group_writes():
            store.rules.add(rule, "ann")
            store.reviews.decide([rule.id], "approved", "ann", revisions={rule.id: revision})

    with pytest.raises(ConflictError):
        add_and_approve(3)
    assert rule not in [stored.rule for stored in store.rules.list_current()]
    add_and_approve(0)
    assert store.rules.get([rule.id])[0].status == "approved"
