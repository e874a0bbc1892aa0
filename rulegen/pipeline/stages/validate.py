"""The validate stage."""

from rulegen.catalogue.validation import validate_catalogue
from rulegen.errors import CatalogueError
from rulegen.pipeline.guards.data_checks import load_comparison_inputs, run_guard_checks
from rulegen.pipeline.stages.prepare import get_lowest_min_hits
from rulegen.store import Store
from rulegen.workspace import Run, Workspace, artifacts


def validate_run(run: Run) -> None:
    """Save the data checks of `run`, and raise `CatalogueError` if one has failed.

    A failed comparison with previous runs stops the run at `publish` instead, which recognises a
    renamed scene or a changed id as its cause, and resumes with `--accept-changes`.
    """
    summary = run.load(artifacts.SUMMARY)
    sample = run.load(artifacts.SAMPLE)
    shared_pair_count = len(sample.pairs) - sample.stored_only_pair_count
    results = validate_catalogue(summary, shared_pair_count, get_lowest_min_hits(run.settings))
    run.save(artifacts.CHECKS, results)
    if results.failures:
        check = results.failures[0]  # Later failures are mostly consequences of the first.
        raise CatalogueError(f"{summary.source} failed the check '{check.name}'. {check.detail}")
    history = run.load_optional(artifacts.HISTORY)
    if history and history.previous_run:
        with Store.open(Workspace.from_run(run)) as store:
            baseline, approved_pairs = load_comparison_inputs(run, store)
    else:
        baseline, approved_pairs = [], set()
    run_guard_checks(run, baseline, approved_pairs, reuse_results=False)
