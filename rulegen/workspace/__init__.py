"""The directory, or object-store prefix, that holds the store and one directory per run."""

from rulegen.workspace.directory import DEFAULT_WORKSPACE, Workspace
from rulegen.workspace.run import Run

__all__ = ["DEFAULT_WORKSPACE", "Run", "Workspace"]
