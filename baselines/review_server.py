"""Starts the review app in a child process, on a free local port."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

RULEGEN_COMMAND = [sys.executable, "-m", "rulegen"]


class ReviewServer(NamedTuple):
    url: str
    """The base URL, with a trailing slash."""
    pid: int


@contextmanager
def serve_review_app(workspace: str | Path, *options: str) -> Iterator[ReviewServer]:
    """Run `rulegen review` on `workspace`, with further `options`, until the block ends."""
    command = [*RULEGEN_COMMAND, "review", "--port", "0", "--workspace", str(workspace), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            if not (match := re.search(r"http://\S+/", line)):
                raise ChildProcessError(f"The review app did not start: {line}")
            yield ReviewServer(match[0], process.pid)
        finally:
            process.terminate()
