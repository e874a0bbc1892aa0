"""Keeps the store's record of predicted links in step with the file that holds them.

Links are recorded as pending while their output is written. The output's hash is stored just
before the file is renamed into place, so after a crash the file itself decides what was written.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from rulegen.config.secrets import redact_secrets
from rulegen.errors import RulegenError
from rulegen.io.atomic import open_atomic
from rulegen.io.paths import LOCAL_PROTOCOLS, resolve_location
from rulegen.store import Store
from rulegen.store.outputs import PendingOutput
from rulegen.store.records import get_utc_now
from rulegen.workspace import Workspace, artifacts

ABANDONED_AFTER = timedelta(days=1)
"""The age at which an output counts as failed, where no lock shows whether its process lives."""


class Output:
    """One delivery of links. They are pending until the `with` block of `track_output` ends."""

    def __init__(self, store: Store | None) -> None:
        """`store` is None for a trial, which records nothing."""
        self.store = store
        self.id = uuid.uuid4().hex
        self.commit_callbacks: list[Callable[[], None]] = []

    @contextmanager
    def open_file(self, location: str) -> Iterator[IO[bytes]]:
        """Open a file that replaces `location` atomically. Record all links inside the block."""
        with open_atomic(location) as file:
            yield file
            file.flush()
            if self.store and Path(file.name).is_file():
                path = resolve_location(location)
                absolute = path.absolute() if path.protocol in LOCAL_PROTOCOLS else path
                self.store.outputs.set_file(
                    self.id, redact_secrets(str(absolute)), _hash_file(file.name)
                )


@contextmanager
def track_output(workspace: Workspace, store: Store, is_trial: bool = False) -> Iterator[Output]:
    """Yield an output whose links become `written` if the block succeeds."""
    recover_outputs(workspace, store)
    output = Output(None if is_trial else store)
    if is_trial:
        yield output
        return
    with ExitStack() as stack:
        if lock_path := _get_lock_path(workspace, output.id):
            stack.callback(lock_path.unlink, missing_ok=True)
            stack.enter_context(FileLock(lock_path))
        store.outputs.begin(output.id)
        try:
            yield output
        except BaseException:
            # If the store fails too, the next command recovers the output.
            with suppress(RulegenError):
                for pending in store.outputs.list_pending():
                    if pending.id == output.id:
                        _recover_output(store, pending, has_ended=True)
            raise
        store.outputs.commit(output.id)
        for callback in output.commit_callbacks:
            callback()


def recover_outputs(workspace: Workspace, store: Store) -> None:
    """Commit or discard the pending links that killed processes left in `store`."""
    for pending in store.outputs.list_pending():
        _recover_output(store, pending, _has_process_ended(workspace, pending))


def _recover_output(store: Store, pending: PendingOutput, has_ended: bool) -> None:
    if _file_exists(pending):
        store.outputs.commit(pending.id)
    elif has_ended:
        store.outputs.discard(pending.id)


def _file_exists(pending: PendingOutput) -> bool:
    try:
        return bool(pending.location) and _hash_file(str(pending.location)) == pending.file_hash
    except OSError, RulegenError:
        return False


def _has_process_ended(workspace: Workspace, pending: PendingOutput) -> bool:
    lock_path = _get_lock_path(workspace, pending.id)
    if lock_path is None or not lock_path.exists():
        return get_utc_now() - pending.started_at > ABANDONED_AFTER
    try:
        with FileLock(lock_path, blocking=False):
            return True
    except Timeout:
        return False


def _get_lock_path(workspace: Workspace, output_id: str) -> Path | None:
    if not workspace.is_local:
        return None
    return Path(workspace.location, artifacts.SCRATCH, f"output-{output_id}.lock")


def _hash_file(location: str) -> str:
    with resolve_location(location).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
