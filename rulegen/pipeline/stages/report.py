"""The report stage."""

from rulegen.report.rendering import render_report
from rulegen.report.run_outcome import RunOutcome
from rulegen.rules.decay import RemovalStatistics
from rulegen.selection.live_precision import LivePrecision
from rulegen.workspace import Run, artifacts


def write_report(run: Run) -> None:
    """Render the report of `run` as one self-contained HTML page."""
    html = render_report(read_outcome(run), run.settings.report_language)
    run.write_bytes(artifacts.REPORT, html.encode())


def read_outcome(run: Run) -> RunOutcome:
    """Load the artifacts of `run` that the report and the printed summary show."""
    has_changes = run.get_path(artifacts.CHANGES).exists()
    has_removals = run.get_path(artifacts.REMOVALS).exists()
    checks = run.load(artifacts.CHECKS)
    if guard_checks := run.load_optional(artifacts.GUARD_CHECKS):
        checks.checks += [*guard_checks.comparisons, *guard_checks.custom]
    return RunOutcome(
        manifest=run.manifest,
        history=run.load(artifacts.HISTORY),
        summary=run.load(artifacts.SUMMARY),
        checks=checks,
        classifier=run.load(artifacts.CLASSIFIER_QUALITY),
        training=run.load(artifacts.TRAINING),
        selection=run.load(artifacts.SELECTION),
        changes=run.load(artifacts.CHANGES) if has_changes else None,
        removals=run.load(artifacts.REMOVALS) if has_removals else RemovalStatistics(),
        live_precision=run.load_optional(artifacts.LIVE_PRECISION) or LivePrecision(),
    )
