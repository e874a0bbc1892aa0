"""Refuses an output path that would replace a store, or a file of a run or of a model."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from rulegen.config.secrets import redact_secrets
from rulegen.errors import SettingsError

if TYPE_CHECKING:
    from upath import UPath

SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///([^?]+).*")
_STORE_FILE_PATTERN = re.compile(r"(?i)store\.sqlite(-wal|-shm|-journal)?|store-address\.txt")
_SQLITE_SIDECAR_SUFFIX = re.compile(r"-(wal|shm|journal)$")
# Each directory that rulegen manages. It is recognised if all patterns of one group have a match.
_MANAGED_DIRECTORIES: dict[str, list[tuple[str, ...]]] = {
    "runs": [("*/manifest.json", "*/history.json"), ("*/recipe.json", "*/sample.npz")],
    "graph": [("*/drl-mhr.pt",), ("*/hai.pt",), ("*/checkpoints/*/*.pt",)],
    "recommend": [("model.pt",), ("checkpoints/*.pt",)],
}

_registered_store_paths: set[Path] = set()


def register_store_path(store_path: Path) -> None:
    """Protect the SQLite file `store_path`, whatever its name, for the rest of this process."""
    _registered_store_paths.add(store_path.resolve())


def get_configured_sqlite_path() -> Path | None:
    """Return the resolved path of the SQLite file in RULEGEN_STORE_URL, if it names one."""
    match = SQLITE_URL.fullmatch(os.environ.get("RULEGEN_STORE_URL", ""))
    return Path(unquote(match[1])).resolve() if match else None


def require_unprotected_output(output_path: UPath, is_local: bool) -> None:
    """Raise `SettingsError` if `output_path` is a store, or is in a run or model directory.

    The check uses the directory layout, so it covers every workspace and not only the open one.
    If `is_local` is true, it also applies to the target of a symbolic link.
    """
    paths: list[UPath | Path] = [output_path]
    if is_local:
        paths = [
            Path(os.path.normpath(Path(output_path.path).absolute())),
            Path(output_path.path).resolve(),
        ]
    name = redact_secrets(str(output_path))
    if is_local and any(_is_store_file(Path(str(path))) for path in paths):
        raise SettingsError(
            f"The output {name} would replace a file of the store, which holds all rules and "
            "decisions. Name another file."
        )
    for path in paths:
        for directory in path.parents:
            if _is_managed_directory(directory):
                raise SettingsError(
                    f"The output {name} is in {redact_secrets(str(directory))}, where rulegen "
                    "keeps the files of its runs or models. Name a file outside that directory."
                )


def _is_managed_directory(directory: UPath | Path) -> bool:
    """Return whether `directory` has the name and contents of a run or model directory."""
    for patterns in _MANAGED_DIRECTORIES.get(directory.name.lower(), []):
        if all(any(directory.glob(pattern)) for pattern in patterns):
            return True
    return False


def _is_store_file(path: Path) -> bool:
    """Return whether `path` is a store, one of its SQLite sidecar files, or its address file."""
    # The file is never opened: closing it would release this process's SQLite locks.
    if _STORE_FILE_PATTERN.fullmatch(path.name):
        return True
    store_paths = {*_registered_store_paths, get_configured_sqlite_path()}
    return path in store_paths or Path(_SQLITE_SIDECAR_SUFFIX.sub("", str(path))) in store_paths
