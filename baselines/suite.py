"""Runs each method on each catalogue, and saves the results."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from upath import UPath

from baselines.catalogues import ensure_prepared
from baselines.methods import is_stochastic
from baselines.peers import mlrl
from baselines.results import Result
from baselines.worker import run_in_worker
from rulegen.benchmark.budget import ResourceBudget
from rulegen.console import print_status
from rulegen.io.atomic import open_atomic


def run_suite(
    catalogues: Sequence[Path],
    method_names: Sequence[str],
    seed_count: int,
    budget: ResourceBudget,
    output_directory: Path,
    overwrite: bool,
) -> bool:
    """Save a result for each catalogue, method and seed. Return False if any method crashed.

    A result that exists in `output_directory` is skipped, unless `overwrite` is set.
    """
    succeeded = True
    for seed, name, catalogue in product(range(seed_count), method_names, catalogues):
        request = Result(method=name, catalogue=catalogue.name, seed=seed, budget=budget)
        result_path = request.get_path(output_directory)
        if (seed > 0 and not is_stochastic(name)) or (result_path.exists() and not overwrite):
            continue
        if name in {"seco", "boomer"}:
            # The installation must not count against the worker's budget.
            mlrl.ensure_environment()
        try:
            result = run_in_worker(request, ensure_prepared(catalogue, output_directory))
        except ChildProcessError as error:
            print_status(f"{name} crashed on {catalogue.name}. {error}")
            succeeded = False
            continue
        with open_atomic(UPath(result_path)) as file:
            file.write(result.model_dump_json(indent=1).encode())
        print_status(_format_summary(result))
    return succeeded


def _format_summary(result: Result) -> str:
    line = f"{result.catalogue} {result.method} seed {result.seed}:"
    if metrics := result.score:
        line += f" precision {metrics.precision or 0:.3f}, coverage {metrics.coverage:.3f},"
        if metrics.rules is not None:
            line += f" {metrics.rules:,} rules, {metrics.values:,} values,"
    return f"{line} {result.cpu_seconds:.0f} CPU s, {result.gigabytes:.1f} GB. {result.note}"
