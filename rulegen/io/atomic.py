"""Atomic file writes: a reader sees the previous content or the complete new content."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rulegen.config.secrets import redact_secrets
from rulegen.errors import WorkspaceError
from rulegen.io.paths import LOCAL_PROTOCOLS, resolve_location
from rulegen.io.protection import require_unprotected_output

if TYPE_CHECKING:
    from upath import UPath


@contextmanager
def open_atomic(path: UPath | Path | str) -> Iterator[IO[bytes]]:
    """Yield a temporary file, which replaces `path` only if the block raises no exception.

    A `UPath` is one that rulegen derived from its workspace. A `str` or `pathlib.Path` is a
    user's output, and is refused if it is a store or is in a run or model directory.
    """
    from upath import UPath

    target = resolve_location(str(path))
    is_local = target.protocol in LOCAL_PROTOCOLS

    def check_target() -> None:
        if not isinstance(path, UPath):
            require_unprotected_output(target, is_local)

    try:
        check_target()
        if is_local:
            yield from _replace_local_file(Path(target.path), check_target)
        else:
            yield from _replace_remote_object(target)
    except OSError as error:
        raise WorkspaceError(
            f"Cannot write {redact_secrets(str(path))}: {error.strerror or error}. "
            "Check the free space and the permissions, then run the same command again."
        ) from error


def _replace_local_file(path: Path, check_target: Callable[[], None]) -> Iterator[IO[bytes]]:
    """Yield a temporary file in the directory of `path`, then fsync it and rename it to `path`."""
    if path.exists() and not path.is_file():
        # A special file, such as /dev/stdout, which a rename would destroy.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_target()  # The block may have opened a store at `path`.
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_remote_object(path: UPath) -> Iterator[IO[bytes]]:
    """Yield a local temporary file, then upload it to `path`."""
    from tempfile import NamedTemporaryFile

    # An upload is atomic, but closing a remote file after an error would commit a partial one.
    with NamedTemporaryFile() as file:
        yield file
        file.flush()
        path.fs.put_file(file.name, path.path)
