"""Runs one method on one prepared catalogue, in a single-threaded child process."""

import sys
import tempfile
from pathlib import Path

from baselines.catalogues import PreparedCatalogue
from baselines.methods import load_method
from baselines.results import Result, compute_metrics
from baselines.task import Task
from rulegen.benchmark.budget import (
    ResourceBudget,
    exit_with_parent,
    get_cpu_seconds,
    run_with_budget,
)
from rulegen.config import Settings
from rulegen.rules.products import PairEncoder, encode_links

_RESULT_FILE = "result.json"
_SINGLE_THREAD_VARIABLES = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "JAVA_TOOL_OPTIONS": "-XX:ActiveProcessorCount=1",
}


def run_in_worker(request: Result, prepared: PreparedCatalogue) -> Result:
    """Return `request` with its measurements. Raise `ChildProcessError` if the method crashes."""
    # Methods enforce the budget themselves. This hard limit kills one that does not.
    hard_limit = ResourceBudget(2 * request.budget.seconds + 30, request.budget.gigabytes + 1)
    result = request.model_copy(update={"pairs_digest": prepared.compute_digest()})
    with tempfile.TemporaryDirectory(prefix="baselines-") as directory:
        arguments = ["-m", __name__, result.model_dump_json(), str(prepared.directory), directory]
        usage = run_with_budget(arguments, hard_limit, _SINGLE_THREAD_VARIABLES)
        if usage.exceeded_limit:
            result.cpu_seconds = usage.cpu_seconds
            result.note = f"Stopped: out of {usage.exceeded_limit}."
        else:
            result = Result.model_validate_json(Path(directory, _RESULT_FILE).read_bytes())
    result.gigabytes = result.gigabytes or usage.peak_gigabytes
    return result


def evaluate_method(
    request: Result, prepared: PreparedCatalogue, temporary_directory: Path
) -> Result:
    """Run the method of `request` in this process, and return `request` with its measurements."""
    sample, test_products = prepared.sample, prepared.read_test_products()
    settings = Settings(seed=request.seed)
    pair_matrix = PairEncoder(sample.pairs)(test_products)
    task = Task(
        sample, pair_matrix, settings, request.budget, prepared.run_directory, temporary_directory
    )
    method = load_method(request.method)

    start_time = get_cpu_seconds()
    prediction = method(task)
    cpu_seconds = get_cpu_seconds() - start_time

    scenes = [scene.key for scene in sample.scenes]
    test_scenes = {name for names in test_products["scenes"].to_pylist() for name in names}
    scenes += sorted(test_scenes - set(scenes))
    labels = encode_links(test_products, scenes).toarray()
    child_gigabytes = prediction.child_gigabytes
    measurements = {
        "score": compute_metrics(prediction, labels, scenes, settings.target_precision),
        "cpu_seconds": cpu_seconds,
        # The parent replaces 0 with its own measurement, which sums over all processes.
        "gigabytes": max(child_gigabytes, _read_peak_gigabytes()) if child_gigabytes else 0,
        "note": prediction.note,
        "stated_precision": prediction.stated_precision,
        "stage_seconds": prediction.stage_seconds,
    }
    return request.model_copy(update=measurements)


def _read_peak_gigabytes() -> float:
    # getrusage would include the peak of the parent process.
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e9


def main(request_json: str, prepared_directory: str, temporary_directory: str) -> None:
    exit_with_parent()
    result = evaluate_method(
        Result.model_validate_json(request_json),
        PreparedCatalogue(Path(prepared_directory)),
        Path(temporary_directory),
    )
    Path(temporary_directory, _RESULT_FILE).write_text(result.model_dump_json(), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
