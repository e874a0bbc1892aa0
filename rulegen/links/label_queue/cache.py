"""Caches in a run's directory the tables that the label queue computes from that run."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from rulegen.errors import RulegenError
from rulegen.links.predictions import read_table, write_table
from rulegen.workspace import Run, artifacts


def load_cached_table(
    run: Run, key: str, schema: pa.Schema, compute_table: Callable[[], pa.Table]
) -> pa.Table:
    """Return the table of `run` for `key`. If it is missing or damaged, call `compute_table`."""
    digest = hashlib.blake2b(f"{key} {schema}".encode(), digest_size=8).hexdigest()
    path = run.get_path(artifacts.LABEL_QUEUE_CACHE) / f"{digest}.parquet"
    with suppress(pa.ArrowInvalid, OSError):
        if path.exists():
            return read_table(path, schema).cast(schema)
    table = compute_table()
    with suppress(OSError, RulegenError):  # The directory may be read-only.
        write_table(table, path)
    return table
