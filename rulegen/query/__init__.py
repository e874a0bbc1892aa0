"""Runs read-only SQL queries on the store.

It uses the database drivers directly, because importing SQLAlchemy takes longer than the whole
command.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rulegen.io.writers import TableRows
from rulegen.query.rows import build_query_error
from rulegen.workspace import Workspace
from rulegen.workspace.store_address import resolve_store_address


@contextmanager
def run_query(workspace: Workspace, query: str, url: str | None = None) -> Iterator[TableRows]:
    """Yield the rows of `query`, streamed from one snapshot of the store.

    The store is the one at `url`, or else that of `workspace`.
    """
    if not query.strip("; \t\r\n"):
        raise build_query_error("It is empty.")
    address = resolve_store_address(workspace, url, create=False)
    if isinstance(address, Path):
        from rulegen.query.sqlite import execute_select
    else:
        from rulegen.query.postgres import execute_select  # type: ignore[assignment]
    with execute_select(address, query) as rows:  # type: ignore[arg-type]
        yield rows


def read_store_revision(workspace: Workspace) -> str | None:
    """Return the migration revision of the store of `workspace`, or None if it cannot be read."""
    address = resolve_store_address(workspace, create=False)
    if isinstance(address, Path):
        from rulegen.query import sqlite

        return sqlite.read_revision(address)
    from rulegen.query import postgres

    return postgres.read_revision(address)
