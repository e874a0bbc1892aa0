"""Runs an exhaustive miner within a budget, at decreasing support and increasing body length.

The miner runs this module as a child process, and saves each step that it finishes. Imports count
against its CPU budget, so do not import the pipeline here.
"""

import pkgutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rulegen.benchmark.budget import (
    ResourceBudget,
    ResourceUsage,
    exit_with_parent,
    run_with_budget,
)
from rulegen.benchmark.calibration import FoldCounter
from rulegen.catalogue.sample import Sample
from rulegen.config.learning import LearningSettings
from rulegen.io.atomic import open_atomic
from rulegen.selection.encoding import EMPTY_CONJUNCTION_ROWS

ItemsetMiner = Callable[[Sample, np.ndarray, int], Iterable[np.ndarray]]
"""Takes a sample, the minimum hits by scene and a body length, and returns all such rule rows."""

SUPPORT_FACTORS = (32, 16, 8, 4, 2, 1)
"""The multiples of `min_hits` and `min_head_coverage` that successive steps require."""


@dataclass(frozen=True)
class ItemsetMiningResult:
    rows: np.ndarray
    """Sorted by scene. The rules that reach `min_confidence` in at least one fold."""
    support_factor_by_length: dict[int, int]
    """For each body length, the factor of its last finished step."""
    usage: ResourceUsage

    def describe_search(self, settings: LearningSettings) -> str:
        """Return the lowest support that each body length was mined at, as text."""
        max_length_by_factor = {
            factor: length for length, factor in sorted(self.support_factor_by_length.items())
        }
        steps = [
            describe_search_step(length, factor, settings)
            for factor, length in max_length_by_factor.items()
        ]
        suffix = [f"then out of {self.usage.exceeded_limit}"] if self.usage.exceeded_limit else []
        return "; ".join((steps or ["no step finished"]) + suffix)


def describe_search_step(length: int, factor: int, settings: LearningSettings) -> str:
    hits, head_coverage = factor * settings.min_hits, factor * settings.min_head_coverage
    return f"bodies to {length} at {hits} hits and HC {head_coverage:g}"


def mine_within_budget(
    budget: ResourceBudget, miner: str, sample: Sample, settings: LearningSettings
) -> ItemsetMiningResult:
    """Mine `sample` in a child process. `miner` names an `ItemsetMiner` as `module:function`."""
    # Compiles the kernel now, outside the miner's budget.
    FoldCounter(sample, settings).filter_confident_in_any_fold(EMPTY_CONJUNCTION_ROWS)
    with tempfile.TemporaryDirectory(prefix="rulegen-benchmark-") as scratch_path:
        directory = Path(scratch_path)
        (directory / "sample").write_bytes(sample.to_bytes())
        settings_json = settings.model_dump_json(include=set(LearningSettings.model_fields))
        (directory / "settings").write_text(settings_json, encoding="utf-8")
        usage = run_with_budget(["-m", __name__, miner, scratch_path, str(budget.seconds)], budget)
        steps = {
            int(path.stem): dict(np.load(path)) for path in sorted(directory.glob("[0-9].npz"))
        }
    rows = np.vstack([EMPTY_CONJUNCTION_ROWS, *(step["rows"] for step in steps.values())])
    support_factors = {length: int(step["factor"]) for length, step in steps.items()}
    return ItemsetMiningResult(rows[np.argsort(rows[:, 0], kind="stable")], support_factors, usage)


def run_support_schedule(
    run_step: Callable[[int, int], None],
    max_body_length: int,
    get_remaining_seconds: Callable[[], float],
) -> None:
    """Call `run_step(length, support_factor)` while the next call is expected to finish in time."""
    max_index, first_step_seconds = len(SUPPORT_FACTORS) - 1, 0.0
    for length in range(1, max_body_length + 1):
        # A longer body costs more than a shorter one, and never reaches a lower support.
        if 2 * first_step_seconds > get_remaining_seconds():
            return
        index, previous_seconds = (max_index if length == 1 else 0), 0.0
        while True:
            start = get_remaining_seconds()
            run_step(length, SUPPORT_FACTORS[index])
            seconds = start - get_remaining_seconds()
            if previous_seconds:
                growth = min(max(seconds / previous_seconds, 1.5), 2.0**length)
            else:
                first_step_seconds, growth = seconds, 2.0
            if index == max_index or seconds * growth > get_remaining_seconds():
                max_index = index
                break
            # While steps are cheap, every other support factor is skipped.
            stride = 2 if seconds * 4.0**length < get_remaining_seconds() / 4 else 1
            index = min(index + stride, max_index)
            previous_seconds = seconds * growth ** (stride - 1)


def _run_miner(miner_name: str, scratch_path: str, seconds: str) -> None:
    """Run the support schedule for `seconds`, on the files in `scratch_path`."""
    exit_with_parent()
    directory = Path(scratch_path)
    miner: ItemsetMiner = pkgutil.resolve_name(miner_name)
    sample = Sample.from_bytes((directory / "sample").read_bytes())
    settings = LearningSettings.model_validate_json((directory / "settings").read_bytes())
    counter = FoldCounter(sample, settings)

    def run_step(length: int, factor: int) -> None:
        mined_rows = miner(sample, factor * counter.min_hits, length)
        rows = np.vstack(
            [EMPTY_CONJUNCTION_ROWS, *map(counter.filter_confident_in_any_fold, mined_rows)]
        )
        with open_atomic(directory / f"{length}.npz") as file:
            np.savez(file, rows=rows, factor=factor)

    run_support_schedule(run_step, settings.max_body, lambda: float(seconds) - time.process_time())


if __name__ == "__main__":
    _run_miner(*sys.argv[1:])
