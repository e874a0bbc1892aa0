"""A workspace that the released version wrote opens intact, on SQLite and on PostgreSQL."""

import json
import tarfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

import rulegen.store
from rulegen.store import Store
from rulegen.store.accounts import AccountRepository
from rulegen.store.database import Database
from rulegen.store.link_keys import (
    list_linked_product_ids,
    merge_product_ids,
    read_decided_links,
    read_predicted_links,
)
from rulegen.workspace import Workspace
from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import BEACH, OFFICE, WOOL, read_links

ARCHIVE = Path(__file__).with_name("workspace-0005.tar.xz")


def copy_to_postgres(sqlite_path, postgres_url):
    """Create revision 0005 in an empty PostgreSQL database, with the rows of `sqlite_path`."""
    source, target = Database(sqlite_path).engine, Database(postgres_url).engine
    metadata, alembic_config = sa.MetaData(), config.Config()
    migrations = Path(rulegen.store.__file__).with_name("migrations")
    alembic_config.set_main_option("script_location", str(migrations))
    with source.connect() as reader, target.begin() as writer:
        alembic_config.attributes["connection"] = writer
        command.upgrade(alembic_config, "0005")
        metadata.reflect(reader)
        for table in metadata.sorted_tables:
            rows = reader.execute(table.select()).mappings().all()
            if not rows or table.name == "alembic_version":
                continue
            writer.execute(table.insert(), rows)
            if "id" in table.c and isinstance(table.c.id.type, sa.Integer):
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writer.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    source.dispose()
    target.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def released_cli(request, tmp_path, monkeypatch):
    """Return a command runner on the unpacked archive, which is also the working directory."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
        copy_to_postgres(tmp_path / "workspace/store.sqlite", url)
        for path in tmp_path.glob("workspace/store.sqlite*"):
            path.unlink()
        monkeypatch.setenv("RULEGEN_STORE_URL", url)
    return CliRunner(tmp_path / "workspace")


def project_like(actual, expected):
    """Return `actual` without the fields that `expected` lacks, and with rounded numbers."""
    if isinstance(expected, dict):
        return {key: project_like(actual[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [project_like(*pair) for pair in zip(actual, expected, strict=True)]
    return round(float(actual), 4) if isinstance(expected, int | float) else actual


def test_commands_and_views_return_what_the_release_returned(released_cli):
    expected = json.loads(Path("expected.json").read_text())
    for arguments, output in expected["commands"]:
        # The wording of `explain` may change; the codes in `reason` are the interface.
        output = [{key: row[key] for key in row.keys() - {"explanation"}} for row in output]
        assert project_like(released_cli.get_json(*arguments), output) == project_like(
            output, output
        )
    for view, expected_rows in expected["views"].items():
        actual_rows = released_cli.get_json("sql", f"SELECT * FROM {view}")
        assert len(actual_rows) == len(expected_rows), view
        for expected_row in expected_rows[:20]:
            projected = [
                project_like(row, expected_row)
                for row in actual_rows
                if all((row[key] is None) == (value is None) for key, value in expected_row.items())
            ]
            assert project_like(expected_row, expected_row) in projected, view
    with Store.open(Workspace(released_cli.workspace)) as store:
        assert AccountRepository(store.database).sign_in("reviewer-a", "correct horse battery")


def test_apply_gives_the_same_links_and_the_next_run_succeeds(released_cli):
    released_cli("apply", "night-2.jsonl", "--output=links.csv")
    assert read_links(Path("links.csv")) == read_links(Path("links-2.csv"))

    rules_before = released_cli.rules()
    run = released_cli.run("night-2.jsonl")
    # The release learned conjunctions, and a change of learning settings causes a cold start.
    assert not released_cli.read_run_file(run["id"], "training.json")["warm_start"]
    rules_after = released_cli.rules()
    for text, status in {WOOL: "approved", OFFICE: "approved", BEACH: "rejected"}.items():
        assert rules_after[text]["id"] == rules_before[text]["id"]
        assert rules_after[text]["status"] == status
    for name in ("hits", "matches"):
        assert rules_after[OFFICE][name] == rules_before[OFFICE][name]
    assert released_cli.rules("--decayed") == {}


def test_the_migration_recovers_labels_and_states_from_the_run_files(released_cli):
    rows = released_cli.get_json("sql", "SELECT product_id, label, state, verdict FROM given_links")
    for row in rows:
        # People had labelled the products below p1000 before any rule was applied.
        assert row["label"] == ("negative" if row["product_id"] < "p1000" else "censored")
        assert row["state"] == "returned" or row["verdict"] == "confirmed"
    assert {row["label"] for row in rows} == {"negative", "censored"}


def test_links_of_several_ids_merge_into_one(released_cli):
    with Store.open(Workspace(released_cli.workspace)) as store:
        links = read_predicted_links(store.database)
        new_ids = dict.fromkeys(list_linked_product_ids(store.database), "parent")
        for keep_old_ids, expected_count in ((True, links.num_rows), (False, 0)):
            merge_product_ids(store.database, new_ids, set(), "ana", keep_old_ids)
            ids = read_predicted_links(store.database)["product_id"].to_pylist()
            assert ids.count("parent") == len(set(links["scene"].to_pylist()))
            assert len(ids) - ids.count("parent") == expected_count
        assert set(read_decided_links(store.database)["product_id"].to_pylist()) == {"parent"}
