"""The command line of the closed-loop simulation."""

import logging
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from baselines.closed_loop.scenario import (
    MINER_SETTINGS,
    SHORT_SCENARIO,
    SPOT_CHECK_SCENARIO,
    Scenario,
)
from baselines.closed_loop.simulation import Simulation, SimulationResult, logger
from baselines.environments import clear_rulegen_variables


def main(
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", help="Can repeat. By default 0, 1 and 2.")
    ] = None,
    short: Annotated[bool, typer.Option("--short", help="Run the test's 6 nights.")] = False,
    spot_checks: Annotated[
        bool, typer.Option("--spot-checks", help="Answer spot checks, and correct nothing else.")
    ] = False,
) -> None:
    """Simulate a shop's nights. The exit status is 1 if any check fails."""
    clear_rulegen_variables()
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    scenario, violation_count = SHORT_SCENARIO if short else Scenario(), 0
    if spot_checks:
        if short:
            raise typer.BadParameter("--short and --spot-checks exclude each other.")
        scenario = SPOT_CHECK_SCENARIO
    print(f"{scenario}\nSettings: {MINER_SETTINGS}")
    for seed in seeds or range(3):
        with tempfile.TemporaryDirectory(prefix="rulegen-closed-loop-") as directory:
            result = Simulation(scenario, seed, Path(directory)).run_nights()
        lines = [
            f"Seed {seed}",
            *(f"{name}: {count:,}" for name, count in result.event_counts.items()),
            f"broken rule flagged on night: {result.detection_night}",
            f"false decay flags: {len(result.false_flags)}",
            *result.false_flags.values(),
            *_describe_estimates(result),
            f"violations: {len(result.violations)}",
            *result.violations,
        ]
        print("\n  ".join(lines), flush=True)
        violation_count += len(result.violations)
    raise typer.Exit(1 if violation_count else 0)


def _describe_estimates(result: SimulationResult) -> list[str]:
    if not (estimates := result.estimates):
        return []
    return [
        f"nights covered: {sum(item.is_covered for item in estimates)} of {len(estimates)}",
        f"mean interval width: {fmean(item.high - item.low for item in estimates):.3f}",
        f"mean error: {fmean(item.precision - item.true_precision for item in estimates):+.3f}",
        f"broken rule's fraction of new links: {result.broken_link_fraction}",
        f"nights with a false fall: {result.false_fall_nights}",
    ]


if __name__ == "__main__":
    typer.run(main)
