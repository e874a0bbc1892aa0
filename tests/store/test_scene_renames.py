"""What `scene rename` does to the store, on both databases."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from rulegen.errors import ConflictError, RulegenError, WorkspaceError
from rulegen.pipeline import scene_rename
from rulegen.rules.decay import RuleDecay
from rulegen.rules.rule import Rule
from rulegen.store.link_keys import change_product_ids, insert_rows
from rulegen.store.records import get_utc_now
from rulegen.store.reviews import CommentRepository
from rulegen.store.schema import links_given
from rulegen.store.suggestions import Suggestion
from rulegen.workspace import Workspace
from tests.store.run_factory import ODD, SILK, WOOL, publish

NEW_WOOL, NEW_SILK = (Rule("work", rule.body, "Work") for rule in (WOOL, SILK))


@pytest.fixture
def rename_reviewed_scene(store, tmp_path):
    """Fill the store with a reviewed scene, and return a function that renames a scene."""
    publish(store, 1, [WOOL, SILK])
    store.reviews.decide([WOOL.id], "approved", "ana", "Checked.")
    store.reviews.decide([SILK.id], "rejected", "ben")
    store.reviews.set_score(WOOL.id, 4, "ana")
    store.reviews.undo(store.reviews.set_score(WOOL.id, 1, "ana"), "ana")
    store.rules.add(ODD, "cai")
    publish(store, 2, [WOOL], hits=4, decayed={WOOL.id: RuleDecay("new_products", "It fell.")})
    CommentRepository(store.database).add([WOOL.id], "Why wool?", "ben")
    store.exports.record([WOOL.id], "akeneo")
    store.suggestions.replace([Suggestion("p3", "Mug", "office", "Office", 0.9, [])])
    store.links.decide([("p1", "office")], "exempt", "ana")
    store.links.decide([("p3", "office")], "confirmed", "ana")
    link = {"product_id": "p1", "scene": "office", "rule_id": WOOL.id, "other_rule_ids": SILK.id}
    with store.database.begin_write() as connection:
        insert_rows(
            connection, links_given, [link | {"given_at": get_utc_now(), "state": "removed"}]
        )

    def rename_scene(old_name, new_name, merge=False):
        return scene_rename.rename_scene(
            Workspace(tmp_path), store, old_name, new_name, "dee", merge
        )

    return rename_scene


def select_rows(store, query):
    with store.database.begin_read() as connection:
        return [tuple(row) for row in connection.execute(sa.text(query))]


def test_a_rename_migrates_rules_decisions_and_links(store, rename_reviewed_scene):
    before = {stored.rule.body: stored for stored in store.rules.list_current()}
    assert rename_reviewed_scene("OFFICE", "Work").rule_ids[WOOL.id] == NEW_WOOL.id

    after = store.rules.list_current()
    assert len(after) == 3
    for stored in after:
        expected = before[stored.rule.body]
        assert (stored.rule.scene, stored.rule.shown_scene) == ("work", "Work")
        assert replace(stored, id=expected.id, rule=expected.rule) == expected
    assert store.rules.load_history().scores == [(NEW_WOOL, 4)]
    assert [row.comment for row in store.reviews.list_decisions(NEW_WOOL.id)] == ["Checked."]
    assert len(CommentRepository(store.database).list_comments(NEW_WOOL.id)) == 1
    assert store.exports.list_active_rule_ids() == [NEW_WOOL.id]
    assert store.links.list_exempt() == {("p1", "work")}
    assert [
        suggestion.shown_scene for suggestion in store.suggestions.list_by_verdict("confirmed")
    ] == ["Work"]
    links = select_rows(store, "SELECT scene, rule_id, other_rule_ids, state FROM given_links")
    assert links == [("Work", NEW_WOOL.id, NEW_SILK.id, "removed")]
    for view in ("current_rules", "run_scenes", "rule_measurements", "link_verdicts"):
        assert select_rows(store, f"SELECT DISTINCT scene_key FROM {view}") == [("work",)]
    with pytest.raises(WorkspaceError, match="No rule has the id"):
        store.reviews.decide([WOOL.id], "approved", "ana")


def test_renaming_back_keeps_the_decisions_made_in_between(store, rename_reviewed_scene):
    rename_reviewed_scene("Office", "Work")
    store.reviews.decide([NEW_SILK.id], "approved", "ben")
    rename_reviewed_scene("Work", "Office")
    statuses = {stored.rule: (stored.status, stored.score) for stored in store.rules.list_current()}
    assert statuses == {WOOL: ("approved", 4), SILK: ("approved", None), ODD: ("candidate", None)}
    assert store.rules.get([WOOL.id])[0].decay.reason == "It fell."
    assert store.links.list_exempt() == {("p1", "office")}


def test_a_change_of_case_keeps_the_rule_ids(store, rename_reviewed_scene):
    rename_reviewed_scene("Office", "OFFICE")
    (stored,) = store.rules.list_active()
    assert (stored.id, stored.rule.shown_scene, stored.revision) == (WOOL.id, "OFFICE", 1)


def test_invalid_names_are_refused(rename_reviewed_scene):
    with pytest.raises(RulegenError, match=r"no scene Ofice\. The nearest is Office"):
        rename_reviewed_scene("Ofice", "Work")
    with pytest.raises(RulegenError, match="empty"):
        rename_reviewed_scene("Office", " ")


def test_a_merge_is_explicit_and_keeps_the_decisions_of_the_existing_scene(
    store, rename_reviewed_scene
):
    store.rules.add(NEW_SILK, "cai")
    store.reviews.decide([NEW_SILK.id], "approved", "cai")
    with pytest.raises(ConflictError, match="--merge"):
        rename_reviewed_scene("Office", "Work")
    rename_reviewed_scene("Office", "Work", merge=True)
    assert {stored.rule for stored in store.rules.list_active()} == {NEW_WOOL, NEW_SILK}


def test_a_failed_rename_changes_nothing(store, rename_reviewed_scene, monkeypatch):
    def raise_error(*arguments):
        raise WorkspaceError("injected")

    before = store.rules.list_current()
    monkeypatch.setattr("rulegen.store.scene_renames._move_predicted_links", raise_error)
    with pytest.raises(WorkspaceError, match="injected"):
        rename_reviewed_scene("Office", "Work")
    assert store.rules.list_current() == before
    assert store.links.list_exempt() == {("p1", "office")}


@pytest.mark.usefixtures("rename_reviewed_scene")
def test_changed_product_ids_keep_their_links_and_decisions(store):
    change_product_ids(store.database, {"p1": "P1", "p3": "P3"}, "dee")
    links = select_rows(store, "SELECT product_id, state, verdict FROM given_links")
    assert links == [("P1", "removed", "exempt")]
    assert [
        suggestion.product_id for suggestion in store.suggestions.list_by_verdict("confirmed")
    ] == ["P3"]
