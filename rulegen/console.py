"""Prints status messages, log records and progress bars on standard error."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def strip_control_characters(text: str) -> str:
    """Return `text` with a space for each control character other than a line feed."""
    return _CONTROL_CHARACTER_PATTERN.sub(" ", text)


def print_status(message: str) -> None:
    """Print `message` on standard error, without control characters."""
    print(strip_control_characters(message), file=sys.stderr, flush=True)


@contextmanager
def show_progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar of `total` steps by a step count.

    The bar is drawn only if standard error is a terminal. Bars may be nested.
    """
    if not sys.stderr.isatty():
        yield lambda step_count: None
        return
    from rich.progress import Progress

    with Progress(console=_get_console(), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda step_count: progress.advance(task, step_count)


@cache
def _get_console() -> Console:
    """Return the console that all progress bars share, which lets them nest."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False)


class _StatusHandler(logging.Handler):
    """Prints each log record as a status message."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        print_status(prefix + self.format(record))


@contextmanager
def print_log_records() -> Iterator[None]:
    """Print rulegen's log records, from INFO up, on standard error while the block runs."""
    logger = logging.getLogger("rulegen")
    handler = _StatusHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
