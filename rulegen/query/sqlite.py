"""Read-only queries on SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rulegen.errors import WorkspaceError
from rulegen.io.writers import TableRows
from rulegen.query.rows import (
    PRIVATE_TABLES,
    PRIVATE_TABLES_MESSAGE,
    READ_ONLY_MESSAGE,
    build_query_error,
    deduplicate_column_names,
)
from rulegen.workspace.store_address import restrict_store_permissions

# Read-only mode does not prevent these. ATTACH and VACUUM INTO would create other files.
_DENIED_ACTIONS = (
    sqlite3.SQLITE_ATTACH,
    sqlite3.SQLITE_PRAGMA,
    sqlite3.SQLITE_TRANSACTION,
    sqlite3.SQLITE_SAVEPOINT,
)


@contextmanager
def execute_select(store_path: Path, query: str) -> Iterator[TableRows]:
    """Yield the rows of `query` on the store at `store_path`, denying writes and private tables."""
    denial_messages: list[str] = []

    def authorise_action(action: int, subject: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and str(subject).lower() in PRIVATE_TABLES:
            denial_messages.append(PRIVATE_TABLES_MESSAGE)
        elif action in _DENIED_ACTIONS and subject != "table_info":
            denial_messages.append(READ_ONLY_MESSAGE)
        return sqlite3.SQLITE_DENY if denial_messages else sqlite3.SQLITE_OK

    with closing(_open_connection(store_path)) as connection:
        connection.set_authorizer(authorise_action)
        # Python handles SIGINT only while it executes bytecode, which this callback provides.
        connection.set_progress_handler(lambda: 0, 100_000)
        try:
            cursor = connection.execute(query)
            if cursor.description is None:
                raise build_query_error(READ_ONLY_MESSAGE)
            yield TableRows(deduplicate_column_names(cursor.description), cursor)
        except sqlite3.Error as error:
            error_name = getattr(error, "sqlite_errorname", None)
            if error_name == "SQLITE_INTERRUPT":
                raise KeyboardInterrupt from None
            if error_name == "SQLITE_READONLY" or isinstance(error, sqlite3.ProgrammingError):
                denial_messages.append(READ_ONLY_MESSAGE)
            raise build_query_error(
                denial_messages[0] if denial_messages else f"SQLite says: {error}"
            ) from None


def read_revision(store_path: Path) -> str | None:
    """Return the migration revision of the store at `store_path`, or None if unreadable."""
    with closing(_open_connection(store_path)) as connection, suppress(sqlite3.Error):
        return connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    return None


def _open_connection(store_path: Path) -> sqlite3.Connection:
    """Open the store at `store_path` read-only, or raise `WorkspaceError`."""
    restrict_store_permissions(store_path)
    try:
        connection = sqlite3.connect(f"{store_path.resolve().as_uri()}?mode=ro", uri=True)
        connection.isolation_level = None
        connection.execute("PRAGMA query_only = ON")
        connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        raise WorkspaceError(
            f"The store {store_path} could not be opened: {error}. Check that it is there, "
            "and that you may write to its directory, where SQLite keeps its locks."
        ) from None
    return connection
