"""Finds, locks and removes the runs of a workspace."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rulegen.config.secrets import redact_secrets
from rulegen.errors import ConflictError, SettingsError, WorkspaceError
from rulegen.io.paths import resolve_location
from rulegen.workspace.artifacts import MANIFEST
from rulegen.workspace.run import Run, load_artifact

if TYPE_CHECKING:
    from upath import UPath

    from rulegen.workspace.manifest import Manifest

DEFAULT_WORKSPACE = "rulegen-workspace"


class Workspace:
    """The workspace at `location`, RULEGEN_WORKSPACE or the default. `create` creates it."""

    def __init__(self, location: str | os.PathLike | UPath | None = None) -> None:
        location_text = str(location or os.environ.get("RULEGEN_WORKSPACE") or DEFAULT_WORKSPACE)
        location_text = location_text.removeprefix("file://")
        self.is_local = "://" not in location_text
        self.location = (
            str(Path(location_text).expanduser().resolve()) if self.is_local else location_text
        )

    @classmethod
    def from_run(cls, run: Run) -> Workspace:
        return cls(run.directory.parent.parent)

    def __str__(self) -> str:
        return redact_secrets(self.location)

    @cached_property
    def root(self) -> UPath:
        return resolve_location(self.location)

    def create(self) -> None:
        """Create the directory of a local workspace, if it does not exist."""
        if not self.is_local:
            return
        try:
            Path(self.location).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(
                f"Cannot create the workspace {self}: {error.strerror}. "
                "Name another directory with --workspace."
            ) from error

    def get_run_directory(self, run_id: str) -> UPath:
        return self.root / "runs" / sanitise_run_id(run_id)

    def has_run(self, run_id: str) -> bool:
        """Return whether the run `run_id` has a manifest that can be read."""
        return self.find_run(run_id) is not None

    def find_run(self, run_id: str) -> Run | None:
        """Return the run `run_id`, or None if its manifest is missing or damaged."""
        try:
            return self.open_run(run_id)
        except WorkspaceError:
            return None

    def open_run(self, run_id: str) -> Run:
        """Return the run `run_id`, or raise `WorkspaceError` if its manifest is unreadable."""
        directory = self.get_run_directory(run_id)
        if not directory.exists():
            raise WorkspaceError(
                f"The workspace {self} has no files of a run {run_id}. `rulegen runs` lists the "
                "runs, and `rulegen run CATALOGUE` starts a new one, which keeps every decision. "
                "To create a run for `rulegen stage`, add --run-id ID --create-only."
            )
        manifest = load_artifact(directory, MANIFEST)
        return Run(manifest.id, directory, manifest.catalogue, manifest.settings)

    def list_manifests(self) -> list[Manifest]:
        """Return the readable manifests of all runs, newest first."""
        manifests = []
        for path in self.root.glob(f"runs/*/{MANIFEST}"):
            with suppress(WorkspaceError):
                manifests.append(self.open_run(path.parent.name).manifest)
        return sorted(manifests, key=lambda manifest: manifest.started_at, reverse=True)

    def remove_run(self, run_id: str) -> None:
        """Delete the directory of the run `run_id`, if it exists."""
        directory = self.get_run_directory(run_id)
        if directory.exists():
            directory.fs.rm(directory.path, recursive=True)

    @contextmanager
    def acquire_lock(self, run_id: str | None = None) -> Iterator[None]:
        """Lock the run `run_id`, or else the workspace. Raise `ConflictError` if it is locked.

        The operating system releases the lock if the process is killed. Object stores have no
        locks, so there only the publishing transaction serialises runs.
        """
        if not self.is_local:
            yield
            return
        from filelock import FileLock, Timeout

        self.create()
        directory = self.get_run_directory(run_id) if run_id else self.root
        lock = FileLock(Path(directory.path, ".lock"), blocking=False)
        try:
            lock.acquire()
        except Timeout:
            scope = f"on run {run_id}" if run_id else f"in the workspace {self}"
            raise ConflictError(
                f"Another rulegen process is running {scope}. Try again when it has ended."
            ) from None
        try:
            yield
        finally:
            lock.release()


def sanitise_run_id(run_id: str) -> str:
    """Return `run_id` with a hyphen for each character that a file system or Hadoop rejects."""
    sanitised_id = re.sub(r"[^A-Za-z0-9_.-]", "-", run_id)
    if not re.fullmatch(r"[A-Za-z0-9].{0,199}", sanitised_id):
        raise SettingsError(
            f"{run_id!r} cannot be a run's id. Begin it with a letter from A to Z or a digit, "
            "and use at most 200 characters."
        )
    return sanitised_id


def discard_unpublished_runs(workspace: Workspace, published_ids: Collection[str]) -> list[str]:
    """Remove each unlocked run that is not in `published_ids`, and return the removed ids.

    A command that names such a run with `--run-id` then starts it again instead of resuming it.
    """
    discarded_ids = []
    for manifest in workspace.list_manifests():
        if manifest.id not in published_ids:
            with suppress(ConflictError), workspace.acquire_lock(manifest.id):
                workspace.remove_run(manifest.id)
                discarded_ids.append(manifest.id)
    return discarded_ids
