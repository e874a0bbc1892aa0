"""Publishing a run is atomic, idempotent and keeps decisions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rulegen.errors import ConflictError, WorkspaceError
from rulegen.rules.decay import RuleDecay
from rulegen.selection.results import HeldBackRule
from rulegen.store import Store, schema
from rulegen.store.listing import list_rules
from tests.store.run_factory import ODD, SILK, WOOL, get_statuses, make_rule, measured, publish


def test_the_migrations_build_the_declared_tables(store):
    with store.database.begin_read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_published_run_round_trips(store):
    record = publish(store, 1, [ODD])
    (stored,) = store.rules.list_current()
    assert store.runs.get_current() == record
    assert (stored.id, stored.rule, str(stored.rule)) == (ODD.id, ODD, str(ODD))
    assert stored.counts == measured(ODD).counts
    assert stored.measurement.expected_confidence == record.precision


def test_a_new_run_replaces_candidates_and_keeps_decisions(store):
    publish(store, 1, [WOOL, SILK, ODD])
    store.reviews.decide_each({WOOL.id: "approved", ODD.id: "rejected"}, "ana")
    store.reviews.set_score(WOOL.id, 5, "ana")
    store.reviews.set_score(WOOL.id, 4, "bo")
    publish(store, 2, [make_rule("Linen"), ODD])

    assert get_statuses(store) == {
        WOOL: "approved",
        ODD: "rejected",
        make_rule("Linen"): "candidate",
    }
    history = store.rules.load_history()
    assert (history.previous_run, history.approved, history.refused) == ("run-2", [WOOL], [ODD])
    assert history.scores == [(WOOL, 4.5)]


def test_a_held_back_rule_is_listed_apart_until_it_is_approved(store):
    publish(store, 1, [WOOL], held_back=[HeldBackRule(**dict(measured(SILK)), reason="It strays.")])
    assert get_statuses(store) == {WOOL: "candidate"}
    (held_rule,) = list_rules(store, held_back=True)
    assert held_rule.measurement.held_reason == "It strays."
    store.reviews.decide([SILK.id], "approved", "ana")
    assert [stored.rule for stored in store.rules.list_active()] == [SILK]
    assert list_rules(store, held_back=True) == []


def test_a_retried_or_older_run_does_not_replace_a_later_one(store):
    publish(store, 1, [WOOL])
    publish(store, 3, [SILK])
    publish(store, 1, [WOOL])
    with pytest.raises(ConflictError, match="run-3"):
        publish(store, 2, [ODD])
    assert get_statuses(store) == {SILK: "candidate"}


def test_reads_are_consistent_during_concurrent_publication_to_a_new_store(store_url):
    def publish_and_list(day):
        with Store(store_url) as store:
            with suppress(ConflictError):
                publish(store, day, [make_rule(f"{day} {index}") for index in range(20)], hits=day)
            return store.rules.list_current()

    with ThreadPoolExecutor(4) as pool:
        for stored_rules in pool.map(publish_and_list, range(1, 9)):
            assert len(stored_rules) == 20
            assert len({stored.counts.hits for stored in stored_rules}) == 1
    with Store(store_url) as store:
        assert store.runs.get_current().id == "run-8"


def test_approving_a_decayed_rule_again_clears_its_flag(store):
    publish(store, 1, [WOOL])
    store.reviews.decide([WOOL.id], "approved", "ana")
    decay = RuleDecay("below_floor", "It fell.")
    publish(store, 2, [], decayed={WOOL.id: decay}, tracked=[measured(WOOL, 2)])
    assert store.rules.list_current()[0].decay == decay
    store.reviews.decide([WOOL.id], "approved", "ana")
    assert store.rules.list_current()[0].decay is None


def test_a_full_disk_under_sqlite_leaves_the_last_run(tmp_path):
    with Store(tmp_path / "store.sqlite") as store:
        publish(store, 1, [WOOL])
        store.reviews.decide([WOOL.id], "approved", "ana")
        with store.database.begin_read() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # No more than it has now.
        with pytest.raises(WorkspaceError, match="disk is full"):
            publish(store, 2, [make_rule(f"fabric {number}") for number in range(500)])
        assert store.runs.get_current().id == "run-1"
        assert get_statuses(store) == {WOOL: "approved"}


def test_a_store_of_a_newer_version_is_refused(store, store_url):
    with store.database.begin_write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(WorkspaceError, match="newer rulegen"):
        Store(store_url)


def test_an_error_does_not_show_the_password(postgres_server):
    with pytest.raises(WorkspaceError, match="does not exist") as raised:
        Store(f"{postgres_server}/absent")
    assert "s3cret" not in str(raised.value)
