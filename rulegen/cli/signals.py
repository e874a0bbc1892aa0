"""Ends the command's process promptly on SIGINT and SIGTERM, after its `finally` blocks."""

import _thread
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn

CLEANUP_TIMEOUT_SECONDS = 5
_REPEAT_INTERVAL_SECONDS = 0.25
_SIGNAL_STATUS_BASE = 128


def run_interruptibly(command: Callable[[], int]) -> int:
    """Return the exit status of `command`, or exit with 128 plus the number of a received signal.

    Both signals raise `KeyboardInterrupt` in `command`. The process then exits without its
    `atexit` handlers and without joining threads, since those wait for Spark jobs. A `command`
    that handles the interrupt and returns 0, as the review server does, keeps that status.
    """
    signal_status = 0

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        nonlocal signal_status
        if not signal_status:
            signal_status = _SIGNAL_STATUS_BASE + signal_number
            threading.Thread(target=_run_watchdog, args=[signal_number], daemon=True).start()
        elif not _is_inside_pyspark(frame):
            return  # A repeated signal must not abort rulegen's own cleanup.
        raise KeyboardInterrupt

    handled_signals = [
        signal_number
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(signal_number) != signal.SIG_IGN
    ]
    for signal_number in handled_signals:
        signal.signal(signal_number, handle_signal)
    try:
        status = command()
    except BaseException:
        # An interrupted native import, for example, surfaces as another exception type.
        if signal_status:
            _exit_immediately(signal_status)
        raise
    if signal_status:
        _exit_immediately(signal_status if status else 0)
    if status == _SIGNAL_STATUS_BASE + signal.SIGINT:
        _exit_immediately(status)  # Apache Spark installs a SIGINT handler of its own.
    for signal_number in handled_signals:
        signal.signal(signal_number, signal.SIG_DFL)
    return status


def _run_watchdog(signal_number: int) -> NoReturn:
    """Repeat `signal_number` in the main thread, and exit after `CLEANUP_TIMEOUT_SECONDS`.

    PySpark answers an interrupt with a cancellation request, which blocks while the engine is busy.
    """
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_REPEAT_INTERVAL_SECONDS)
        _thread.interrupt_main(signal.Signals(signal_number))
    os._exit(_SIGNAL_STATUS_BASE + signal_number)


def _is_inside_pyspark(frame: FrameType | None) -> bool:
    return any(
        caller.f_globals.get("__name__", "").startswith("pyspark.")
        for caller, _ in traceback.walk_stack(frame)
    )


def _exit_immediately(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)
