"""The summary that is printed after a run: its results, and the commands to run next."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from rulegen.cli.options import OutputFormat
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status, strip_control_characters
from rulegen.pipeline.stages.report import read_outcome
from rulegen.report.phrases import describe_changes, describe_expected_metrics, describe_rule_change
from rulegen.report.run_outcome import RunOutcome
from rulegen.store.records import estimate_to_columns, removals_to_columns
from rulegen.text.formatting import format_count
from rulegen.workspace import Run, artifacts

if TYPE_CHECKING:
    from rulegen.pipeline.demo import DemoResult

EXAMPLE_COUNT = 3


def print_run_summary(
    run: Run, workspace: str | None, format: OutputFormat, demo: DemoResult | None = None
) -> None:
    """Print the results of `run` in `format`. `workspace` is repeated in the suggested commands."""
    outcome = read_outcome(run)
    for warning in outcome.warnings:
        print_status(f"Warning: {warning}")
    report_path = str(run.get_path(artifacts.REPORT))
    metrics = {
        "id": run.id,
        "products": outcome.summary.products,
        "labelled": outcome.summary.labelled,
        "candidates": len(outcome.selection.candidates),
        **estimate_to_columns("precision", outcome.selection.precision),
        "coverage": outcome.selection.coverage,
        **removals_to_columns(outcome.removals.total),
        "report": report_path,
    }
    if format == "json":
        print_json(metrics | {"warnings": outcome.warnings})
    elif format == "csv":
        print_rows([metrics], format)
    else:
        lines = [
            "",
            *_format_results(outcome, demo),
            "",
            f"Report: {_shorten_path(report_path)}",
            "",
            *_format_next_steps(outcome, workspace, demo),
        ]
        print(strip_control_characters("\n".join(lines)))


def _format_results(outcome: RunOutcome, demo: DemoResult | None) -> list[str]:
    """Return the lines that give the metrics, changes and example rules of `outcome`."""
    selection, summary = outcome.selection, outcome.summary
    covered_scene_count = sum(bool(scene.rules) for scene in selection.scenes)
    verb = "Found, and did not publish," if outcome.manifest.is_trial else "Published"
    lines = [
        f"{verb} {format_count(len(selection.candidates), 'candidate rule')}, learned from "
        f"{format_count(summary.labelled, 'labelled product')}. "
        f"{covered_scene_count:,} of {format_count(len(selection.scenes), 'scene')} have rules.",
        describe_expected_metrics(selection),
    ]
    if demo and (total := demo.evaluation.total).precision is not None:
        lines.append(
            f"Measured on {demo.evaluation.labelled_count:,} fresh synthetic products: "
            f"precision {total.precision:.1%}, coverage {total.coverage:.1%}."
        )
    if (removals := outcome.removals.total).link_count:
        lines.append(
            f"Removal rate: {removals.removal_rate:.1%}. Staff removed {removals.removed_links:,} "
            f"of {format_count(removals.link_count, 'predicted link')}."
        )
    if outcome.changes:
        lines.append(describe_changes(outcome.changes))
        lines += [
            f"  Changed: {change.after.id} (was {change.before.id}) {describe_rule_change(change)}"
            for change in outcome.changes.changed[:EXAMPLE_COUNT]
        ]
        lines += [
            f"  Decayed: {rule.id} {rule}. {decay.reason}"
            for rule, decay in outcome.changes.decayed
        ]
    if selection.held_back:
        held_rules = format_count(len(selection.held_back), "rule")
        lines.append(f"Held back: {held_rules}. `rulegen rules --held-back` says why.")
    top_rules = sorted(selection.candidates, key=lambda measured: -measured.counts.hits)[
        :EXAMPLE_COUNT
    ]
    examples = [
        f"  {measured.rule}  (right on {measured.counts.hits:,} of {measured.counts.matches:,})"
        for measured in top_rules
    ]
    return lines + (["", *examples] if examples else [])


def _format_next_steps(
    outcome: RunOutcome, workspace: str | None, demo: DemoResult | None
) -> list[str]:
    """Return the lines that suggest the commands to run after `outcome`."""
    if not outcome.selection.candidates and not outcome.selection.tracked:
        return ["Next: the report says, for each scene, why it has no rules."]
    needs_workspace_option = workspace and workspace != os.environ.get("RULEGEN_WORKSPACE")
    workspace_option = (
        f" --workspace {shlex.quote(str(workspace))}" if needs_workspace_option else ""
    )
    new_products = shlex.quote(_shorten_path(str(demo.new_products))) if demo else "NEW_PRODUCTS"
    steps = {
        "List the rules": "rules",
        "Approve them": "review",
        "Link new products": f"apply {new_products} --output links.csv",
    }
    if outcome.manifest.is_trial:
        steps = {"List its rules": f"rules --run-id {outcome.manifest.id}"}
        if outcome.changes:
            steps["Compare them"] = f"runs compare {outcome.manifest.id}"
    return [
        "Next:",
        *(
            f"  {purpose:<18} rulegen {command}{workspace_option}"
            for purpose, command in steps.items()
        ),
    ]


def _shorten_path(path: str) -> str:
    """Return `path` relative to the working directory if it is inside it, and else unchanged."""
    if Path(path).is_relative_to(Path.cwd()):
        return str(Path(path).relative_to(Path.cwd()))
    return path
