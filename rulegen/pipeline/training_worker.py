"""Executes classify and mine in a child process, so that a run's slow imports use two cores.

The worker imports torch while its parent prepares the catalogue, and trains while its parent
imports Great Expectations and validates. They exchange pickles over the worker's standard streams.
`multiprocessing` would fork a multi-threaded process, or re-execute a script with no `__main__`
guard.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from threading import Thread
from typing import IO, NamedTuple

from rulegen.pipeline.stages import STAGES
from rulegen.workspace import Run

WORKER_STAGES = ("classify", "mine")

# Imports allocate many long-lived objects, which the garbage collector would scan repeatedly.
_WORKER_CODE = (
    f"import gc; gc.disable(); from {__name__} import serve_training_request as serve; serve()"
)
_PARENT_POLL_SECONDS = 0.05


class _StageResult(NamedTuple):
    seconds: float
    log_records: list[tuple[str, int, str]]
    """The logger name, level and message of each."""


class TrainingWorker:
    """The parent's handle on a worker that executes `WORKER_STAGES` of one run, in order."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._results = process, process.stdin, process.stdout

    def submit_run(self, run: Run) -> None:
        """Start the stages of `run`, which has finished prepare."""
        # `wait_for_stage` reports a worker that has exited.
        with suppress(OSError), self._requests:
            pickle.dump(replace(run, catalogue=None), self._requests)

    def wait_for_stage(self) -> float | None:
        """Wait for the next stage, log its messages, and return its duration in seconds.

        Return None if it has failed or the worker has exited. The caller then executes the stage,
        so an error that is not specific to the worker recurs with a local traceback.
        """
        try:
            result: _StageResult = pickle.load(self._results)
        except Exception:
            self.stop()
            return None
        for name, level, message in result.log_records:
            logging.getLogger(name).log(level, "%s", message)
        return result.seconds

    def stop(self) -> None:
        """Kill the worker, and wait until it can no longer write to the run."""
        self._process.kill()
        self._process.wait()
        self._requests.close()
        self._results.close()


@contextmanager
def start_training_worker() -> Iterator[TrainingWorker | None]:
    """Yield a worker, or None if it would save no time.

    The worker is killed when the block ends, and exits by itself if this process is killed.
    """
    # A process that has executed a run will probably execute another, so it imports only once.
    is_warm = sys.modules.keys() & {"great_expectations", "torch"}
    if is_warm or (os.process_cpu_count() or 1) < 2:
        yield None
        return
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _WORKER_CODE, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    worker = TrainingWorker(process)
    try:
        yield worker
    finally:
        worker.stop()


# The remaining functions execute in the worker. Any exception ends it.


def serve_training_request() -> None:
    """Import the stages, read one run from standard input, and write the result of each stage."""
    Thread(target=_exit_with_parent, args=[int(sys.argv[1])], daemon=True).start()
    results = _detach_standard_output()
    functions = [STAGES[name].import_function() for name in WORKER_STAGES]
    gc.freeze()
    gc.enable()
    run = pickle.load(sys.stdin.buffer)
    handler, logger = BufferingHandler(sys.maxsize), logging.getLogger("rulegen")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    for function in functions:
        start_time = time.perf_counter()
        function(run)
        records = [(record.name, record.levelno, record.getMessage()) for record in handler.buffer]
        handler.flush()
        pickle.dump(_StageResult(time.perf_counter() - start_time, records), results)
        results.flush()
    os._exit(0)  # Unloading torch would take time from the parent's stages.


def _detach_standard_output() -> IO[bytes]:
    """Return the pipe to the parent, and redirect what libraries print to standard error."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
