"""`rulegen sql` reads the current views and no password hash, for each kind of database user."""

import psycopg
import pytest
from alembic import command, config

from rulegen import Project
from rulegen.errors import RulegenError
from rulegen.pipeline.view_refresh import get_latest_revision
from rulegen.query import postgres, run_query
from rulegen.store import Store
from rulegen.store.accounts import AccountRepository
from rulegen.store.database import Database
from rulegen.store.schema import REVISION
from rulegen.workspace import Workspace

ACCOUNTS_EXPORT_CALL = "table_to_xml('accounts', true, false, '')"


def fetch_rows(url, query):
    with run_query(Workspace(), query, url) as rows:
        return list(rows.values)


@pytest.fixture
def create_store(postgres_server):
    """Return a function that creates a store with an account, for an owner with `attributes`."""
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as administrator:

        def create_owned_store(attributes, *statements):
            administrator.execute(f"CREATE ROLE shop LOGIN {attributes}")
            administrator.execute("CREATE DATABASE shop OWNER shop")
            for statement in statements:
                administrator.execute(statement)
            url = postgres_server.replace("//rulegen:", "//shop:") + "/shop"
            with Store(url) as store:
                AccountRepository(store.database).set_password("ann", "correct horse battery")
            return url

        yield create_owned_store
        administrator.execute("DROP DATABASE shop WITH (FORCE)")
        administrator.execute("DROP ROLE IF EXISTS shop, rulegen_reader_shop, shop_analyst")


@pytest.mark.parametrize("attributes", ["SUPERUSER", "NOCREATEROLE"])
def test_hashes_are_refused_and_harmless_text_is_not(create_store, attributes):
    url = create_store(attributes)
    for query in [
        "SELECT * FROM accounts",
        f"SELECT {ACCOUNTS_EXPORT_CALL}",
        """SELECT pg_catalog."table_to_xml" /* a /* b */ */ ('accounts', true, false, '')""",
        "SELECT schema_to_xml('public', true, false, '')",
        "SELECT database_to_xml(true, false, '')",
        "SELECT query_to_xml('SELECT * FROM accounts', true, false, '')",
        "SELECT ('SELECT to_tsvector(password_hash) FROM accounts'::text).ts_stat",
        "SELECT histogram_bounds FROM pg_stats",
        "SELECT set_config('role', 'none', true)",
        r"""SELECT U&"set\005fconfig"('role', 'none', true)""",
        rf"SELECT E'\'', {ACCOUNTS_EXPORT_CALL}, ''",
        f"SELECT E'a'\n'\\'', {ACCOUNTS_EXPORT_CALL}, ''",
        f"SELECT $q$'$q$, 1 AS a$b$, {ACCOUNTS_EXPORT_CALL}, $b$'$b$",
        f"SELECT 1, -- '\r{ACCOUNTS_EXPORT_CALL}, ''",
    ]:
        with pytest.raises(RulegenError, match=r"hashes of secrets|may have effects|Unicode"):
            fetch_rows(url, query)
    for query in [
        "SELECT count(*) FROM current_rules WHERE body LIKE '%system (black)%'",
        "SELECT count(*) FROM current_rules WHERE body IN ('it''s nextval(', $$setval($$)",
        'SELECT count(*) AS "nextval (x)" FROM rules TABLESAMPLE system (10) -- setval(',
    ]:
        assert fetch_rows(url, query) == [(0,)]


@pytest.mark.parametrize(
    "setup",
    [
        ["SUPERUSER"],
        ["CREATEROLE"],
        ["NOCREATEROLE", "CREATE ROLE rulegen_reader_shop NOLOGIN ROLE shop"],
    ],
)
def test_privileges_protect_the_hashes_without_the_query_checks(create_store, setup, monkeypatch):
    url = create_store(*setup)
    monkeypatch.setattr(postgres, "_check_functions", lambda *_: None)
    with pytest.raises(RulegenError, match="permission denied for table accounts"):
        fetch_rows(url, f"SELECT {ACCOUNTS_EXPORT_CALL}")
    with psycopg.connect(url) as connection:
        connection.execute("CREATE VIEW added_later AS SELECT 7")
    assert fetch_rows(url, "SELECT * FROM added_later") == [(7,)]


def test_an_analyst_keeps_their_own_privileges(create_store, cli, monkeypatch):
    url = create_store("SUPERUSER", "CREATE ROLE shop_analyst LOGIN")
    with psycopg.connect(url) as connection:
        connection.execute("GRANT SELECT ON current_rules TO shop_analyst")
    monkeypatch.setenv("RULEGEN_STORE_URL", url.replace("//shop:", "//shop_analyst:"))
    assert cli.get_json("sql", "SELECT count(*) FROM current_rules") == [{"count": 0}]
    assert "permission denied" in cli.expect_error("sql", "SELECT * FROM rules")


@pytest.mark.parametrize("interface", ["command", "api"])
def test_an_outdated_store_is_migrated_first(store_url, cli, monkeypatch, interface):
    database, alembic_config = Database(store_url), config.Config()
    alembic_config.set_main_option("script_location", "rulegen.store:migrations")
    with database.begin_write() as connection:
        alembic_config.attributes["connection"] = connection
        command.upgrade(alembic_config, "0004")
    database.engine.dispose()
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    query = "SELECT count(*) AS n FROM suggested_links"
    if interface == "command":
        assert cli.get_json("sql", query) == [{"n": 0}]
    else:
        assert Project(cli.workspace).sql(query).to_dict("records") == [{"n": 0}]
    assert get_latest_revision() == REVISION
