"""The outputs whose links are recorded, and which are not committed yet."""

from datetime import datetime
from typing import NamedTuple

from rulegen.store.database import Database
from rulegen.store.records import get_utc_now
from rulegen.store.schema import links_given, pending_outputs


class PendingOutput(NamedTuple):
    id: str
    started_at: datetime
    location: str | None
    file_hash: str | None


class OutputRepository:
    """A link is pending while its `output_id` is in this table."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def begin(self, output_id: str) -> None:
        """Register `output_id` as pending, before any of its links is recorded."""
        with self.database.begin_write() as connection:
            connection.execute(
                pending_outputs.insert().values(id=output_id, started_at=get_utc_now())
            )

    def set_file(self, output_id: str, location: str, file_hash: str) -> None:
        """Store where the complete output is about to appear, and its SHA-256 hash."""
        statement = pending_outputs.update().filter_by(id=output_id)
        with self.database.begin_write() as connection:
            connection.execute(statement.values(location=location, file_hash=file_hash))

    def commit(self, output_id: str) -> None:
        """Mark `output_id` as committed, which changes its links from pending to written."""
        with self.database.begin_write() as connection:
            connection.execute(pending_outputs.delete().filter_by(id=output_id))

    def discard(self, output_id: str) -> None:
        """Delete the links that only this output held. Links from before it lose their output."""
        delete_output = pending_outputs.delete().filter_by(id=output_id)
        is_in_output = links_given.c.output_id == output_id
        with self.database.begin_write() as connection:
            started_at = connection.scalar(delete_output.returning(pending_outputs.c.started_at))
            if started_at is None:  # Another process has recovered it.
                return
            is_new = links_given.c.given_at >= started_at
            connection.execute(links_given.delete().where(is_in_output, is_new))
            connection.execute(links_given.update().where(is_in_output).values(output_id=None))

    def list_pending(self) -> list[PendingOutput]:
        with self.database.begin_read() as connection:
            return [PendingOutput(*row) for row in connection.execute(pending_outputs.select())]
