"""Evaluates the data checks that depend on previous runs or on the `guard` settings.

The validate stage evaluates them, and the publish stage reuses its results unless their inputs have
changed: a run can resume with other `guard` settings, or after a rule was approved.
"""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa

from rulegen.catalogue.quality.custom import check_custom_expectations
from rulegen.catalogue.quality.data_profile import DataProfile, build_data_profile
from rulegen.catalogue.quality.drift import check_drift
from rulegen.catalogue.schema import strip_unit
from rulegen.catalogue.summary import DataCheck, GuardCheckResults
from rulegen.errors import CatalogueError, WorkspaceError
from rulegen.pipeline.guards.losses import CatalogueCounts, check_losses, load_baseline
from rulegen.rules.pair import Pair
from rulegen.store import Store
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.run import load_artifact


def load_comparison_inputs(run: Run, store: Store) -> tuple[list[CatalogueCounts], set[Pair]]:
    """Return the baseline of `run` and the pairs of the approved rules in `store`."""
    current = store.runs.get_current()
    if current is None or current.demo != run.manifest.demo:
        return [], set()
    pairs = {pair for stored in store.rules.list_active() for pair in stored.rule.pairs}
    properties = _get_properties(pairs)
    return load_baseline(Workspace.from_run(run), store, properties, run.settings.guard), pairs


def run_guard_checks(
    run: Run,
    baseline: Sequence[CatalogueCounts],
    approved_pairs: Collection[Pair],
    reuse_results: bool = True,
) -> GuardCheckResults:
    """Save and return the checks of `run` against `baseline`, and those of `guard.expectations`.

    Raise `CatalogueError` if one of the latter is blocking and has failed. The caller decides
    about failed comparisons, which `guard.accept` overrides. With `reuse_results`, saved results
    for the same inputs are returned.
    """
    settings, summary = run.settings.guard, run.load(artifacts.SUMMARY)
    inputs = (
        settings.model_dump_json(exclude={"accept"}),
        [counts.run_id for counts in baseline],
        sorted(pair.key() for pair in approved_pairs),
    )
    inputs_hash = hashlib.sha256(repr(inputs).encode()).hexdigest()
    results = run.load_optional(artifacts.GUARD_CHECKS) if reuse_results else None
    if results is None or results.inputs_hash != inputs_hash:
        profile = build_data_profile(
            run.get_path(artifacts.PRODUCTS), run.get_path(artifacts.VOCABULARY), summary
        )
        run.save(artifacts.PROFILE, profile)
        comparisons: list[DataCheck] = []
        if baseline:
            counts = CatalogueCounts.from_summary(run.id, summary)
            properties = _get_properties(approved_pairs)
            comparisons += check_losses(baseline, counts, properties, settings)
        if previous := _load_latest_profile(run, baseline):
            comparisons += check_drift(previous, profile, summary, approved_pairs)
        results = GuardCheckResults(
            inputs_hash=inputs_hash,
            comparisons=comparisons,
            custom=check_custom_expectations(settings.expectations, profile, summary),
        )
        run.save(artifacts.GUARD_CHECKS, results)
    if failures := [check for check in results.custom if check.blocking and not check.passed]:
        lines = "".join(f"\n  {check.detail}" for check in failures)
        raise CatalogueError(
            f"{summary.source} does not meet guard.expectations:{lines}\nThe published rules are "
            "unchanged. Correct the export or the expectation, or give it blocking = false."
        )
    return results


def _get_properties(pairs: Collection[Pair]) -> set[str]:
    """Return the properties of `pairs`, also without the unit that a range appends."""
    range_properties = {strip_unit(pair.property) for pair in pairs if pair.kind == "range"}
    return range_properties | {pair.property for pair in pairs}


def _load_latest_profile(run: Run, baseline: Sequence[CatalogueCounts]) -> DataProfile | None:
    """Return the profile of the latest readable run in `baseline`. Older versions stored none."""
    for counts in reversed(baseline):
        directory = run.directory.parent / counts.run_id
        with suppress(WorkspaceError, OSError):
            return load_artifact(directory, artifacts.PROFILE)
        with suppress(WorkspaceError, OSError, KeyError, pa.ArrowException):
            summary = load_artifact(directory, artifacts.SUMMARY)
            profile = build_data_profile(
                directory / artifacts.PRODUCTS, directory / artifacts.VOCABULARY, summary
            )
            if len(profile.product_ids):
                return profile
    return None
