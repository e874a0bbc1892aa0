"""The child process that times one call, and the context that the call receives."""

import json
import pkgutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from scipy.sparse import csr_array, vstack

from rulegen.benchmark.budget import exit_with_parent
from rulegen.catalogue.sample import Sample
from rulegen.io.parquet import read_parquet_batches
from rulegen.rules.products import MATCHING_COLUMNS, PairEncoder, encode_links, get_labelled_mask
from rulegen.workspace import Run, Workspace, artifacts

type Event = Literal["start", "stop"]


@dataclass(frozen=True)
class Stopwatch:
    """Stores timestamps in files, so that the parent can read them after it kills the child."""

    directory: Path
    timeout_seconds: float = 0
    """If positive, SIGALRM ends the process this long after a block starts, also in native code."""

    @contextmanager
    def time_block(self) -> Iterator[None]:
        """Time the block. A later block replaces the measurement."""
        self.record_event("start")
        signal.setitimer(signal.ITIMER_REAL, self.timeout_seconds)
        yield
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.record_event("stop")

    def record_event(self, event: Event) -> None:
        (self.directory / event).write_text(repr(time.time()))

    def has_event(self, event: Event) -> bool:
        return (self.directory / event).exists()

    def read_seconds(self) -> float:
        """Return the duration of the block: until now if it has not ended, 0 if not started."""
        now = time.time()

        def read_timestamp(event: Event) -> float:
            text = (self.directory / event).read_text() if self.has_event(event) else ""
            return float(text or now)

        return read_timestamp("stop") - read_timestamp("start")


@dataclass(frozen=True)
class CallContext:
    run: Run
    """A completed run."""
    stopwatch: Stopwatch

    @property
    def workspace(self) -> Workspace:
        return Workspace.from_run(self.run)

    @cached_property
    def sample(self) -> Sample:
        return self.run.load(artifacts.SAMPLE)

    def read_products(self, max_count: int) -> list[dict]:
        """Return the first `max_count` records of the run's catalogue."""
        with Path(self.run.catalogue).open("rb") as lines:
            return [json.loads(line) for line in islice(lines, max_count) if line.strip()]

    def encode_labelled_products(self) -> tuple[csr_array, csr_array]:
        """Return the pair matrix and the links of all labelled products, not only the sample's."""
        encode_pairs = PairEncoder(self.sample.pairs)
        scenes = [scene.key for scene in self.sample.scenes]
        pair_blocks, link_blocks = [], []
        for batch in read_parquet_batches(self.run.get_path(artifacts.PRODUCTS), MATCHING_COLUMNS):
            labelled = batch.filter(get_labelled_mask(batch))
            pair_blocks.append(encode_pairs(labelled))
            link_blocks.append(encode_links(labelled, scenes))
        return vstack(pair_blocks, format="csr"), vstack(link_blocks, format="csr")


def main(function_name: str, workspace: str, run_id: str, directory: str, timeout: str) -> None:
    """Call `function_name` of the module `calls` on the run `run_id`."""
    exit_with_parent()
    run = Workspace(workspace).open_run(run_id)
    context = CallContext(run, Stopwatch(Path(directory), float(timeout)))
    pkgutil.resolve_name(f"{__package__}.calls:{function_name}")(context)


if __name__ == "__main__":
    main(*sys.argv[1:])
