"""Model and checkpoint files of tensors and built-in types, so that loading runs no code."""

import hashlib
import io
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from upath import UPath

from rulegen.errors import WorkspaceError
from rulegen.io.atomic import open_atomic

FORMAT_VERSION = 1


def save_tensor_file(path: UPath, content: dict[str, Any]) -> None:
    """Write `content` to `path` atomically, with the format version."""
    buffer = io.BytesIO()
    torch.save(content | {"format": FORMAT_VERSION}, buffer)
    with open_atomic(path) as file:
        file.write(buffer.getbuffer())


def load_tensor_file(path: UPath) -> dict[str, Any]:
    """Return the content of `path`, or raise WorkspaceError if it is damaged or too new."""
    try:
        content = torch.load(io.BytesIO(path.read_bytes()), "cpu", weights_only=True)
    except pickle.UnpicklingError, RuntimeError, EOFError, ValueError:
        raise WorkspaceError(f"{path} is damaged. Train again, with --restart.") from None
    if content.pop("format") > FORMAT_VERSION:
        raise WorkspaceError(f"{path} belongs to a newer rulegen. Upgrade, or train again.")
    return content


def compute_fingerprint(*parts: np.ndarray | str) -> str:
    """Return a hexadecimal BLAKE2b digest of `parts`."""
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else part.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """The location of resumable training state. If `path` is None, nothing is saved.

    A root checkpoint's `path` is a directory: use `get_child` and `delete_directory` on it. A
    child's `path` is a file: use `load_state` and `save_state`.
    """

    path: UPath | None = None
    input_fingerprint: str = ""
    """A digest of the data and settings. State saved with a different one is not resumed."""

    def get_child(self, name: str) -> Checkpoint:
        """Return the checkpoint for the file `name`.pt in this directory."""
        return Checkpoint(self.path and self.path / f"{name}.pt", self.input_fingerprint)

    def load_state(self) -> dict[str, Any] | None:
        """Return the saved state, or None if there is none for `input_fingerprint`."""
        if self.path is None or not self.path.exists():
            return None
        state = load_tensor_file(self.path)
        return state if state.pop("inputs") == self.input_fingerprint else None

    def save_state(self, state: dict[str, Any]) -> None:
        """Write `state` to `path`, with `input_fingerprint`."""
        if self.path is not None:
            save_tensor_file(self.path, state | {"inputs": self.input_fingerprint})

    def delete_directory(self) -> None:
        """Delete the directory `path` with all its child checkpoints."""
        if self.path is not None and self.path.exists():
            self.path.fs.rm(self.path.path, recursive=True)
