"""The manifest, which ties a run's outputs to its input, settings, seed and version."""

import hashlib
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from upath import UPath

from rulegen.config.settings import Settings
from rulegen.io.paths import LOCAL_PROTOCOLS


class FinishedStage(BaseModel):
    finished_at: datetime
    seconds: float
    outputs: dict[str, int]
    """The size of each file or directory that it wrote, in bytes."""


class Manifest(BaseModel):
    id: str
    started_at: datetime
    version: str
    catalogue: str
    catalogue_hash: str
    """Empty for a pipe, or a Spark table or frame, whose content cannot be hashed."""
    history_hash: str
    """The hash of the rules, decisions, scores and predicted links in its store snapshot."""
    demo: bool = False
    is_trial: bool = False
    """Whether `--no-publish` made the run, which then leaves the store unchanged."""
    settings: Settings
    """Includes the seed. Passwords and tokens in URLs are redacted."""
    stages: dict[str, FinishedStage] = {}


def hash_sources(*sources: Any) -> str:
    """Return the SHA-256 hash of `sources`, or an empty string if one cannot be hashed.

    Local files and pandas frames are hashed by content, and remote files by their `ukey`.
    """
    digest = hashlib.sha256()
    for source in sources:
        if isinstance(source, str) and (hashes := _hash_files(UPath(source))):
            digest.update(hashes)
        elif hasattr(source, "iloc"):
            for start in range(0, len(source), 10_000):
                digest.update(source.iloc[start : start + 10_000].to_csv().encode(errors="replace"))
        elif source is not None:
            return ""
    return digest.hexdigest()


def _hash_files(path: UPath) -> bytes:
    """Return the concatenated hashes of the file `path`, or of all files below it."""
    hashes = []
    for name in sorted(path.fs.find(path.path)):
        if path.protocol in LOCAL_PROTOCOLS:
            with path.fs.open(name) as file:
                hashes.append(hashlib.file_digest(file, "sha256").digest())
        else:
            hashes.append(path.fs.ukey(name).encode())
    return b"".join(hashes)
