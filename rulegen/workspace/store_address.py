"""Resolves the address of a workspace's store, and restricts access to a SQLite store."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from rulegen.errors import SettingsError, WorkspaceError
from rulegen.io.protection import SQLITE_URL, register_store_path
from rulegen.workspace.directory import Workspace

SQLITE_FILE = "store.sqlite"
STORE_POINTER_FILE = "store-address.txt"
# An @ in the host is the rest of an unescaped password, which the driver would print.
_HOST_AND_PATH = r"(?:[^@:/?]*|\[[^]]+\])(?::\d+)?(?:[/?].*)?"
_POSTGRES_URL = re.compile(
    rf"postgres(?:ql)?(?:\+\w+)?://(?:([^:/@]*)(?::([^@]*))?@)?({_HOST_AND_PATH})"
)


def resolve_store_address(
    workspace: Workspace, url: str | None = None, create: bool = True
) -> Path | str:
    """Return the SQLite path or PostgreSQL URL of the store of `workspace`.

    It is `url`, or else RULEGEN_STORE_URL, or else the file in the workspace. Unless `create` is
    true, raise `WorkspaceError` if that last file does not exist.
    """
    if url := url or os.environ.get("RULEGEN_STORE_URL"):
        address = parse_address(url)
        if isinstance(address, Path):
            register_store_path(address)
        return address
    if not workspace.is_local:
        raise WorkspaceError(
            f"SQLite cannot be used in the object store {workspace}. Set "
            "RULEGEN_STORE_URL to a database URL, such as postgresql://USER:PASSWORD@HOST/DATABASE."
        )
    store_path = Path(workspace.location, SQLITE_FILE)
    if not store_path.exists():
        pointer_path = store_path.with_name(STORE_POINTER_FILE)
        if pointer_path.exists():
            raise WorkspaceError(
                f"The workspace {workspace} keeps its rules in {pointer_path.read_text().strip()}. "
                "Set RULEGEN_STORE_URL to that address, with its password."
            )
        if not create:
            raise WorkspaceError(
                f"The workspace {workspace} has no run yet. Start with `rulegen run CATALOGUE` "
                "or `rulegen demo`, or name another workspace with --workspace."
            )
        workspace.create()
    register_store_path(store_path)
    return store_path


def build_missing_driver_error() -> SettingsError:
    return SettingsError(
        "A PostgreSQL store needs its driver: pip install '.[postgres]' in a clone."
    )


def parse_address(url: str) -> Path | str:
    """Return the path in a SQLite `url`, or a PostgreSQL `url` with escaped credentials."""
    if match := SQLITE_URL.fullmatch(url):
        return Path(unquote(match[1]))
    if match := _POSTGRES_URL.fullmatch(url):
        *credentials, host_and_path = match.groups()
        user_info = ":".join(
            quote(unquote(part), safe="") for part in credentials if part is not None
        )
        return (
            f"postgresql://{user_info}@{host_and_path}"
            if user_info
            else f"postgresql://{host_and_path}"
        )
    raise SettingsError(
        "The store's URL must look like postgresql://USER:PASSWORD@HOST/DATABASE or "
        "sqlite:///FILE. In a password, write @ as %40. Fix RULEGEN_STORE_URL."
    )


OWNER_ONLY_MODE = 0o600
# SQLite creates files as 0644 minus the umask, so only an explicit chmod produces this mode.
GROUP_SHARED_MODE = 0o660


def restrict_store_permissions(store_path: Path, create: bool = False) -> None:
    """Remove group and other access from `store_path` and from its WAL and shared-memory files.

    A store with `GROUP_SHARED_MODE` keeps its group access. If `create` is true, a missing store
    is created empty, so that it is never readable by others. Errors are ignored: only the owner
    can change a mode, and SQLite reports a file that it cannot open.
    """
    store_path = store_path.resolve()
    if create:
        with suppress(OSError):
            store_path.touch(OWNER_ONLY_MODE, exist_ok=False)
    forbidden_bits = stat.S_IRWXG | stat.S_IRWXO
    for suffix in ("", "-wal", "-shm"):
        path = Path(f"{store_path}{suffix}")
        with suppress(OSError):
            mode = stat.S_IMODE(path.stat().st_mode)
            if not suffix and mode == GROUP_SHARED_MODE:
                forbidden_bits = stat.S_IRWXO
            if mode & forbidden_bits and path.is_file():
                path.chmod(mode & ~forbidden_bits)
