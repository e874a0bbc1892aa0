"""Read-only queries on PostgreSQL."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from typing import Any

from rulegen.config.secrets import redact_secrets
from rulegen.errors import WorkspaceError
from rulegen.io.writers import TableRows
from rulegen.query.postgres_lexer import find_function_names
from rulegen.query.rows import (
    PRIVATE_TABLES,
    PRIVATE_TABLES_MESSAGE,
    READ_ONLY_MESSAGE,
    build_query_error,
    deduplicate_column_names,
)
from rulegen.workspace.store_address import build_missing_driver_error

try:
    import psycopg
    from psycopg import Connection, errors, sql
except ImportError:
    raise build_missing_driver_error() from None

_DECLARE_CURSOR = "DECLARE query_result NO SCROLL CURSOR FOR "
_SELECT = re.compile(r"(?is)(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(?:select|with|values|table)\b")
# PostgreSQL marks every function that has effects as volatile, and these harmless ones too.
_ALLOWED_VOLATILE_FUNCTIONS = ["random", "clock_timestamp", "gen_random_uuid", "pg_relation_size"]
_XML_EXPORTER = re.compile(r"(table|schema|database|query|cursor)_to_xml\w*")


@contextmanager
def execute_select(url: str, query: str) -> Iterator[TableRows]:
    """Yield the rows of `query` on the store at `url`.

    It runs in a read-only transaction that is never committed, as the reader role if possible.
    """
    with closing(_open_connection(url)) as connection:
        if not _SELECT.match(query):
            raise build_query_error(READ_ONLY_MESSAGE)
        try:
            assume_reader_role(connection)
            connection.execute("SET standard_conforming_strings = on")  # As the lexer assumes.
            connection.autocommit, connection.read_only = False, True
            _check_functions(connection, query)
            _check_relations(connection, query)
            with connection.cursor("query_result") as cursor:
                cursor.itersize = 10_000
                cursor.execute(query.encode())
                columns = deduplicate_column_names(
                    (column.name,) for column in cursor.description or []
                )
                yield TableRows(columns, (tuple(map(_convert_cell, row)) for row in cursor))
        except psycopg.Error as error:
            message = error.diag.message_primary or str(error)
            is_denied = isinstance(error, errors.InsufficientPrivilege)
            if is_denied and set(re.findall(r"\w+", message)) & set(PRIVATE_TABLES):
                raise build_query_error(
                    f"{PRIVATE_TABLES_MESSAGE} PostgreSQL says: {message}"
                ) from None
            details = filter(None, [message, error.diag.message_hint])
            raise build_query_error(f"PostgreSQL says: {'. '.join(details)}") from None


def read_revision(url: str) -> str | None:
    """Return the migration revision of the store at `url`, or None if it cannot be read."""
    with closing(_open_connection(url)) as connection, suppress(connection.Error):
        return connection.execute("SELECT max(version_num) FROM alembic_version").fetchall()[0][0]
    return None


def _open_connection(url: str) -> Connection:
    """Connect to `url` in autocommit mode, or raise `WorkspaceError`."""
    try:
        return psycopg.connect(url, connect_timeout=10, autocommit=True, client_encoding="utf8")
    except psycopg.Error as error:
        cause = redact_secrets(str(error).strip().partition("\n")[0])
        raise WorkspaceError(
            f"The store {redact_secrets(url)} could not be reached: {cause}\n"
            "Check RULEGEN_STORE_URL, and that the server is running."
        ) from None


def _check_functions(connection: Connection, query: str) -> None:
    """Refuse a `query` that calls a function with effects, or one that reads relations by name.

    A read-only transaction still lets a function end a session, write a server's file, or leave
    the reader role with `set_config`.
    """
    names = find_function_names(query)
    if exporter := next(filter(_XML_EXPORTER.fullmatch, names), None):
        raise build_query_error(
            f"The function {exporter} can read any table. {PRIVATE_TABLES_MESSAGE}"
        )
    # A function with an `internal` argument, such as the sampling method `system`, is not callable.
    volatile = connection.execute(
        "SELECT proname FROM pg_proc WHERE provolatile = 'v' "
        "AND NOT 'internal'::regtype = ANY(proargtypes) "
        "AND proname = ANY(%s) AND proname <> ALL(%s)",
        [names, _ALLOWED_VOLATILE_FUNCTIONS],
    ).fetchone()
    if volatile:
        raise build_query_error(f"The function {volatile[0]} may have effects. {READ_ONLY_MESSAGE}")


def _check_relations(connection: Connection, query: str) -> None:
    """Refuse a `query` whose plan reads a private table, or the sampled values of its columns."""
    # A prepared statement is one statement, so that no COMMIT can follow the query.
    explain = f"EXPLAIN (FORMAT XML) {_DECLARE_CURSOR}{query}".encode()
    [(plan,)] = connection.execute(explain, prepare=True).fetchall()
    if any(f"<Relation-Name>{table}<" in plan for table in (*PRIVATE_TABLES, "pg_statistic")):
        raise build_query_error(PRIVATE_TABLES_MESSAGE)


def _convert_cell(cell: Any) -> Any:
    """Convert a decimal or boolean `cell` to the type that SQLite would return."""
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    return int(cell) if isinstance(cell, bool) else cell


_SETUP_LOCK_ID = int.from_bytes(b"rulerole", "big")
# Roles are shared by all databases of a server, so each database has its own.
_ROLE_NAME = "SELECT CAST('rulegen_reader_' || current_database() AS name)"
_IS_STORE_OWNER = """
    SELECT 1 FROM pg_class
    WHERE oid = to_regclass('accounts') AND pg_has_role(relowner, 'USAGE')
"""
_IS_MEMBER = "SELECT pg_has_role(oid, 'MEMBER') FROM pg_roles WHERE rolname = %s"
_CAN_CREATE_ROLES = "SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user"
_UNGRANTED_RELATIONS = """
    SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('accounts'))
    AND relkind IN ('r', 'p', 'v', 'm') AND relname <> ALL(%(private_tables)s)
    AND pg_has_role(relowner, 'USAGE') AND NOT (
        has_table_privilege(%(role)s, c.oid, 'SELECT')
        AND has_schema_privilege(%(role)s, n.oid, 'USAGE')
    )
"""


def assume_reader_role(connection: Connection) -> None:
    """Switch `connection`, which is in autocommit mode, to the reader role where that is possible.

    The role is created on first use, and is granted the relations that a migration has added.
    A user who does not own the store, such as an analyst, keeps their own privileges. So does an
    owner who neither is a member of the role nor may create it.
    """
    if not connection.execute(_IS_STORE_OWNER).fetchone():
        return
    [(role_name,)] = connection.execute(_ROLE_NAME).fetchall()
    with suppress(errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction):
        if not _is_member(connection, role_name) or _list_ungranted_relations(
            connection, role_name
        ):
            _set_up_role(connection, role_name)
        if _is_member(connection, role_name):
            # The default search path depends on the role's name.
            connection.execute(
                "SELECT set_config('search_path', string_agg(quote_ident(name), ','), false) "
                "FROM unnest(current_schemas(false)) AS name"
            )
            connection.execute(sql.SQL("SET ROLE {}").format(sql.Identifier(role_name)))


def _is_member(connection: Connection, role_name: str) -> bool:
    return connection.execute(_IS_MEMBER, [role_name]).fetchone() == (True,)


def _list_ungranted_relations(connection: Connection, role_name: str) -> list[tuple[str, str]]:
    parameters = {"role": role_name, "private_tables": list(PRIVATE_TABLES)}
    return connection.execute(_UNGRANTED_RELATIONS, parameters).fetchall()


def _set_up_role(connection: Connection, role_name: str) -> None:
    """Create the role `role_name` if permitted, and grant it SELECT on non-private relations."""
    role = sql.Identifier(role_name)
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_SETUP_LOCK_ID])
        if not _is_member(connection, role_name):
            if connection.execute(_CAN_CREATE_ROLES).fetchone() != (True,):
                return
            if connection.execute(_IS_MEMBER, [role_name]).fetchone() is None:
                connection.execute(sql.SQL("CREATE ROLE {} NOLOGIN").format(role))
            connection.execute(sql.SQL("GRANT {} TO CURRENT_USER").format(role))
        for schema_name, relation_name in _list_ungranted_relations(connection, role_name):
            schema = sql.Identifier(schema_name)
            relation = sql.Identifier(schema_name, relation_name)
            connection.execute(sql.SQL("GRANT USAGE ON SCHEMA {} TO {}").format(schema, role))
            connection.execute(sql.SQL("GRANT SELECT ON {} TO {}").format(relation, role))
