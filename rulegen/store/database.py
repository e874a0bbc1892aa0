"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rulegen.config.secrets import redact_secrets
from rulegen.errors import WorkspaceError
from rulegen.store.schema import REVISION
from rulegen.workspace import Workspace
from rulegen.workspace.store_address import (
    build_missing_driver_error,
    parse_address,
    restrict_store_permissions,
)

LOCK_TIMEOUT_SECONDS = 60
_ROWS_PER_INSERT = 2000
_WRITER_LOCK = int.from_bytes(b"rulegen", "big")
_SHARED_MEMORY_ERRORS = ("SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE")


class Database:
    """The SQLAlchemy engine for the SQLite path or the database URL `url`."""

    def __init__(self, url: str | Path) -> None:
        parsed_url = _parse_url(url)
        self._thread_state = threading.local()
        self.is_sqlite = parsed_url.get_backend_name() == "sqlite"
        self.name = parsed_url.database if self.is_sqlite else redact_secrets(str(parsed_url))
        connect_args = (
            {"timeout": LOCK_TIMEOUT_SECONDS} if self.is_sqlite else {"connect_timeout": 10}
        )
        try:
            self.engine = sa.create_engine(
                parsed_url,
                connect_args=connect_args,
                pool_pre_ping=not self.is_sqlite,
                hide_parameters=True,
            )
        except ImportError:
            raise build_missing_driver_error() from None
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            restrict_store_permissions(Path(str(parsed_url.database)), create=True)

    @contextmanager
    def begin_read(self) -> Iterator[sa.Connection]:
        """Yield a connection with snapshot isolation, which never waits for a writer."""
        postgres_statement = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        with self._begin_transaction(
            "BEGIN" if self.is_sqlite else postgres_statement
        ) as connection:
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[sa.Connection]:
        """Yield a connection that holds the write lock, so what it reads is valid at commit."""
        postgres_statement = f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
        with self._begin_transaction(
            "BEGIN IMMEDIATE" if self.is_sqlite else postgres_statement
        ) as connection:
            yield connection

    @contextmanager
    def group_writes(self) -> Iterator[None]:
        """Run the transactions that this thread begins inside as one, which an exception undoes."""
        outer_connection = getattr(self._thread_state, "connection", None)
        with self.begin_write() as connection:
            self._thread_state.connection = connection
            try:
                yield
            finally:
                self._thread_state.connection = outer_connection

    @contextmanager
    def discard_writes(self) -> Iterator[None]:
        """Run the transactions that this thread begins inside as one, and then roll it back."""
        with self.group_writes():
            savepoint = self._thread_state.connection.begin_nested()
            yield
            savepoint.rollback()

    def build_upsert(self, table: sa.Table, updated_columns: list[str]) -> sa.Insert:
        """Return an insert into `table` that, on a key conflict, sets only `updated_columns`."""
        if self.is_sqlite:
            from sqlalchemy.dialects.sqlite import insert
        else:
            from sqlalchemy.dialects.postgresql import insert  # type: ignore[assignment]
        statement = insert(table)
        changes = {name: statement.excluded[name] for name in updated_columns}
        return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

    def insert_rows(
        self, statement: str, row_template: str, columns: Sequence[Sequence[Any]]
    ) -> None:
        """Insert the rows of `columns` in one transaction, with many rows in each `statement`.

        `statement` is SQL with `{rows}` for its rows, and `row_template` is one row, with a `?` for
        each of `columns`. SQLAlchemy builds rows more slowly than the database stores them.
        """
        row_template = row_template if self.is_sqlite else row_template.replace("?", "%s")
        with self.begin_write() as connection:
            for start in range(0, len(columns[0]), _ROWS_PER_INSERT):
                slices = [column[start : start + _ROWS_PER_INSERT] for column in columns]
                connection.exec_driver_sql(
                    statement.format(rows=", ".join([row_template] * len(slices[0]))),
                    tuple(chain.from_iterable(zip(*slices, strict=True))),
                )

    def migrate(self, workspace: Workspace | None = None) -> None:
        """Upgrade the tables. A migration may read the run files of `workspace`."""
        with self.begin_read() as connection:
            revision = None
            if sa.inspect(connection).has_table("alembic_version"):
                revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if revision == REVISION:
            return

        from alembic import command, config, util

        alembic_config = config.Config()
        script_directory = str(Path(__file__).with_name("migrations"))
        alembic_config.set_main_option("script_location", script_directory.replace("%", "%%"))
        with self.begin_write() as connection:
            alembic_config.attributes["connection"] = connection
            alembic_config.attributes["workspace_root"] = workspace and workspace.root
            try:
                command.upgrade(alembic_config, REVISION)
            except util.CommandError:
                raise WorkspaceError(
                    f"The store {self.name} belongs to a newer rulegen or to another program. "
                    "Upgrade rulegen, or use a separate database."
                ) from None

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[sa.Connection]:
        """Yield a connection after `begin_statement`. Driver errors become `WorkspaceError`."""
        if (group_connection := getattr(self._thread_state, "connection", None)) is not None:
            yield group_connection
            return
        try:
            with self._connect() as connection, connection.begin():
                connection.exec_driver_sql(begin_statement)
                yield connection
        except sa.exc.DBAPIError as error:
            cause = redact_secrets(str(error.orig).strip().partition("\n")[0])
            raise WorkspaceError(
                f"The store {self.name} could not be used: {cause}\n"
                "Its content is unchanged. Check that it is reachable and has free disk space, "
                "then run the same command again."
            ) from error

    def _connect(self) -> sa.Connection:
        """Return a pooled connection, or an exclusive one if SQLite has no space for its index."""
        try:
            return self.engine.connect()
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorname", None) not in _SHARED_MEMORY_ERRORS:
                raise
        # Without a pool, the exclusive lock lasts for one transaction only.
        engine = sa.create_engine(
            self.engine.url,
            connect_args={"timeout": LOCK_TIMEOUT_SECONDS},
            poolclass=sa.NullPool,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure_exclusive_sqlite)
        return engine.connect()


def _parse_url(url: str | Path) -> sa.URL:
    address = url if isinstance(url, Path) else parse_address(url)
    if isinstance(address, Path):
        return sa.URL.create("sqlite", database=str(address))
    return sa.make_url(address).set(drivername="postgresql+psycopg")


def _configure_sqlite(connection: Any, _record: Any) -> None:
    # The driver's own transactions start at the first write, too late for a snapshot.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
    try:
        journal_mode = connection.execute("PRAGMA journal_mode").fetchone()[0]
    except connection.OperationalError:
        connection.close()  # Its shared lock would block an exclusive connection.
        raise
    if journal_mode != "wal":
        _switch_to_wal(connection)


def _configure_exclusive_sqlite(connection: Any, record: Any) -> None:
    # Keeps the WAL index in memory instead of the -shm file: https://sqlite.org/wal.html#noshm
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    _configure_sqlite(connection, record)


def _switch_to_wal(connection: Any) -> None:
    try:
        # The row of a link that many rules predict would overflow the default 4 KB page.
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("PRAGMA journal_mode = WAL")
    except connection.OperationalError as error:
        # SQLite does not wait here. Another process is making the same persistent change.
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
