"""Fuzzes rulegen's parsers with atheris: `python -m baselines.fuzzing --seconds N --corpus DIR`.

A finding is an exception other than `RulegenError`, or a timeout. Each target runs under libFuzzer
with short inputs, and then on long repetitions of its corpus, which expose quadratic run time.
Install the `fuzz` extra first.
"""

import argparse
import gc
import hashlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable
from ctypes import c_long
from pathlib import Path
from types import FunctionType

import psutil

from baselines.fuzz_seeds import DICTIONARY
from baselines.fuzz_targets import TARGETS, Target
from rulegen.config.limits import MAX_CELL_LENGTH

TIMEOUT_SECONDS = 5
"""The CPU time limit of one input."""
_LIBFUZZER_TIMEOUT_SECONDS = 6 * TIMEOUT_SECONDS
"""Wall time, for native code that no Python signal handler can interrupt."""
_MAX_ADDITIONAL_BYTES = 2 * 2**30
_MAX_INPUT_LENGTH = 2048
_REPETITION_TIME_FRACTION = 0.25
_REPETITION_LENGTHS = [MAX_CELL_LENGTH // 4**exponent for exponent in (4, 3, 2, 1, 0)]
_MIN_MEASURABLE_SECONDS = 0.005
_MAX_LINEAR_GROWTH = 6
"""The ratio of CPU times above which four times the length counts as superlinear."""
_FULL_LENGTH_PROBABILITY = 0.02


class InputTimeout(BaseException):
    """An input exceeded `TIMEOUT_SECONDS`. A parser's `except Exception` does not catch it."""


class TargetRunner:
    """Runs inputs on `target`, and saves one input for each distinct finding in `directory`."""

    def __init__(self, target: Target, directory: Path) -> None:
        self.target = target
        self.directory = directory
        # In shared memory, because libFuzzer ends its process without returning.
        self.execution_count = multiprocessing.RawValue(c_long)
        self.finding_count = multiprocessing.RawValue(c_long)
        self._signatures: set[tuple[str, str, int | None]] = set()

    def run_input(self, data: bytes) -> None:
        """Run `data`, and record an exception or a timeout as a finding."""
        self.execution_count.value += 1
        try:
            _call_with_timeout(lambda: self.target.run_input(data))
        except (Exception, InputTimeout) as error:
            self._record_finding(error, data)

    def run_repetition(self, prefix: bytes, unit: bytes, suffix: bytes, is_forced: bool) -> None:
        """Run `prefix`, repetitions of `unit` and `suffix`, at lengths up to the cell limit.

        Stop once the CPU time grows linearly. If `is_forced`, stop only before a linear timeout.
        """
        previous_seconds = 0.0
        for length in _REPETITION_LENGTHS:
            data = prefix + unit * ((length - len(prefix + suffix)) // len(unit)) + suffix
            start_time = time.process_time()
            self.run_input(data)
            seconds = time.process_time() - start_time
            is_linear = seconds < max(
                _MIN_MEASURABLE_SECONDS, _MAX_LINEAR_GROWTH * previous_seconds
            )
            may_continue = is_forced and _MAX_LINEAR_GROWTH * seconds < TIMEOUT_SECONDS / 2
            if seconds >= TIMEOUT_SECONDS or (previous_seconds and is_linear and not may_continue):
                return
            previous_seconds = seconds

    def _record_finding(self, error: BaseException, data: bytes) -> None:
        """Print `error` and save `data`, unless the same line of rulegen already raised it."""
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in reversed(frames) if "/rulegen/" in f.filename), frames[-1])
        signature = (type(error).__name__, frame.filename, frame.lineno)
        if signature in self._signatures:
            return
        self._signatures.add(signature)
        self.finding_count.value += 1
        # libFuzzer replays the corpus directory, so a short input is checked again in each run.
        directory = self.directory if len(data) <= _MAX_INPUT_LENGTH else self.directory.parent
        path = directory / f"finding-{self.directory.name}-{_hash_input(data)}"
        path.write_bytes(data)
        print(f"Finding: {path} ({len(data):,} bytes): {data[:200]!r}")
        print("".join(traceback.format_exception(error, limit=-5, chain=False)), flush=True)


def _call_with_timeout(function: Callable[[], None]) -> None:
    """Call `function`, and raise `InputTimeout` after `TIMEOUT_SECONDS` of CPU time."""
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
    try:
        function()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _raise_timeout(*_: object) -> None:
    raise InputTimeout


def _hash_input(data: bytes) -> str:
    return hashlib.sha1(data).hexdigest()


def _run_libfuzzer(runner: TargetRunner, seconds: int) -> None:
    """Instrument rulegen and fuzz `runner` for `seconds`. This ends the calling process."""
    import atheris

    corpus = runner.directory.parent
    log_file = (corpus / f"{runner.directory.name}.log").open("w")
    os.dup2(log_file.fileno(), sys.stderr.fileno())
    for function in gc.get_objects():
        if type(function) is FunctionType and "/rulegen/" in function.__code__.co_filename:
            atheris.instrument_func(function)
    options = {
        "max_total_time": seconds,
        "timeout": _LIBFUZZER_TIMEOUT_SECONDS,
        "max_len": _MAX_INPUT_LENGTH,
        "dict": corpus / "dictionary.txt",
        "artifact_prefix": f"{corpus}/finding-{runner.directory.name}-",
    }
    arguments = [f"-{name}={value}" for name, value in options.items()]
    atheris.Setup(["fuzzing", *arguments, str(runner.directory)], runner.run_input)
    atheris.Fuzz()


def _run_repetitions(runner: TargetRunner, seconds: float) -> None:
    """For `seconds`, repeat a token or a short slice at a random offset of a corpus input."""
    # Quadratic memory use must raise MemoryError before it exhausts the machine.
    data_limit = psutil.Process().memory_info().data + _MAX_ADDITIONAL_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (data_limit, data_limit))
    rng = random.Random()
    inputs = [path.read_bytes() for path in runner.directory.iterdir()]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        data = rng.choice(rng.choice([inputs, runner.target.get_seed_inputs()]))
        offset = rng.randint(0, len(data))
        tokens = "".join(rng.choices(DICTIONARY, k=rng.randint(1, 2))).encode()
        unit = rng.choice([data[offset : offset + rng.randint(1, 8)], tokens]) or tokens
        suffix = rng.choice([data[offset:], b"", b"x"])
        runner.run_repetition(data[:offset], unit, suffix, rng.random() < _FULL_LENGTH_PROBABILITY)


def _run_in_subprocess(runner: TargetRunner, function: Callable, seconds: float) -> str:
    """Fork to call `function` with `runner` and `seconds`. Return the statistics as text."""
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    runner.execution_count.value = 0
    process = multiprocessing.get_context("fork").Process(target=function, args=(runner, seconds))
    process.start()
    process.join()
    if process.exitcode:
        runner.finding_count.value += 1
        print(f"Finding: exit code {process.exitcode}. See {runner.directory}.log", flush=True)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds
    return f"{runner.execution_count.value:,} executions in {cpu_seconds:.0f} CPU seconds"


def fuzz_target(name: str, corpus: Path, seconds: int) -> int:
    """Fuzz the target `name` for `seconds` with `corpus`, and return its finding count."""
    runner = TargetRunner(TARGETS[name], corpus / name)
    runner.directory.mkdir(exist_ok=True)
    for data in runner.target.get_seed_inputs():
        (runner.directory / _hash_input(data)).write_bytes(data)
        # This also performs the lazy imports, before any timeout applies.
        runner.target.run_input(data)
    guided = _run_in_subprocess(runner, _run_libfuzzer, seconds)
    repeated = _run_in_subprocess(runner, _run_repetitions, seconds * _REPETITION_TIME_FRACTION)
    finding_count = runner.finding_count.value
    print(f"{name}: guided {guided}; repetitions {repeated}; {finding_count} findings", flush=True)
    return finding_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds",
        type=int,
        required=True,
        help="wall time of libFuzzer for each target; repetitions take a quarter more",
    )
    parser.add_argument("--corpus", type=Path, required=True, help="directory of inputs and logs")
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    corpus = arguments.corpus.resolve()
    corpus.mkdir(parents=True, exist_ok=True)
    entries = ("".join(f"\\x{byte:02x}" for byte in token.encode()) for token in DICTIONARY)
    (corpus / "dictionary.txt").write_text("".join(f'"{entry}"\n' for entry in entries))
    signal.signal(signal.SIGPROF, _raise_timeout)
    names = arguments.target or TARGETS
    return int(sum(fuzz_target(name, corpus, arguments.seconds) for name in names) > 0)


if __name__ == "__main__":
    sys.exit(main())
