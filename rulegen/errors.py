"""The errors that users can fix. The CLI prints them without a traceback."""

from collections.abc import Sequence
from typing import Literal


class RulegenError(Exception):
    """The base class. A message names the error, its location and how to fix it."""


class CatalogueError(RulegenError):
    """A catalogue, graph or event log cannot be read, or fails a data check."""


class FileFormatError(CatalogueError):
    """A file that is no readable table. The review app words `problem` for its own users."""

    def __init__(
        self,
        message: str,
        problem: Literal["empty", "encoding", "row", "sheets"] | None = None,
        row_number: int = 0,
        sheet_names: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.problem, self.row_number, self.sheet_names = problem, row_number, sheet_names


class SettingsError(RulegenError):
    """A setting is unknown or has a value that cannot be used."""


class WorkspaceError(RulegenError):
    """The workspace or its store lacks what a command needs, or cannot be written."""


class ConflictError(RulegenError):
    """Another user or run has changed the same data concurrently, or holds its lock."""
