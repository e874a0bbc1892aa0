"""`rulegen rules`, `approve`, `reject` and `retire`."""

import shlex
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulegen.cli.links import write_or_print_links
from rulegen.cli.options import (
    CommentOption,
    FormatOption,
    ReviewerOption,
    WorkspaceOption,
    open_store,
)
from rulegen.cli.output import print_rows
from rulegen.console import print_status
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.store import Status, Store, StoredRule

StatusChoice = StrEnum("StatusChoice", ["candidate", "approved", "rejected", "retired"])
RuleIdsArgument = Annotated[
    list[str], typer.Argument(metavar="ID...", help="As `rulegen rules` lists them.")
]
OptionalRuleIdsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[ID...]", help="As `rulegen rules` lists them.")
]
MappingOption = Annotated[
    str | None, typer.Option(metavar="PROPERTY", help="Every rule of this property's mapping.")
]


def print_rules(
    status: Annotated[
        list[StatusChoice] | None, typer.Option(help="Only these. Can repeat.")
    ] = None,
    scene: Annotated[str | None, typer.Option(metavar="NAME", help="Only this scene's.")] = None,
    decayed: Annotated[
        bool, typer.Option("--decayed", help="Only approved rules that need a second look.")
    ] = False,
    held_back: Annotated[
        bool, typer.Option("--held-back", help="The rules that were not published, and why.")
    ] = False,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="A previous run's or a trial's rules.")
    ] = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """List the current rules."""
    from rulegen.pipeline.trials import find_trial, list_run_rules
    from rulegen.store.listing import RULE_COLUMNS, rule_to_structured_dict

    with open_store(workspace) as store:
        stored_rules = list_run_rules(Workspace(workspace), store, status, scene, held_back, run_id)
        stored_rules = [stored for stored in stored_rules if stored.decay or not decayed]
        rows = [rule_to_structured_dict(stored) for stored in stored_rules]
        if format != "table":
            print_rows(rows, format, RULE_COLUMNS)
            return
        table = [_build_table_row(row) for row in rows]
        is_used = {
            "removed": any(row["removed_links"] for row in rows),
            "mapping": any(row["mapping"] for row in rows),
        }
        columns = [name for name in next(iter(table), ()) if is_used.get(name, True)]
        print_rows(table, format, columns)
        if run_id and find_trial(Workspace(workspace), run_id):
            print_status(f"Run {run_id} is a trial, so its new rules cannot be approved.")
        else:
            _print_notes(store, stored_rules, run_id)


def approve_rules(
    ids: OptionalRuleIdsArgument = None,
    mapping: MappingOption = None,
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Approve rules, so that `apply` uses them."""
    _check_rule_selection(ids, mapping)
    with open_store(workspace) as store:
        _record_decision(store, ids or [], "approved", reviewer, comment, mapping)


def reject_rules(
    ids: OptionalRuleIdsArgument = None,
    mapping: MappingOption = None,
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Turn rules down. They and their near-copies are not proposed again."""
    _check_rule_selection(ids, mapping)
    with open_store(workspace) as store:
        _record_decision(store, ids or [], "rejected", reviewer, comment, mapping)


def retire_rules(
    ids: RuleIdsArgument,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the links here, instead of printing.")
    ] = None,
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Stop approved rules, and list the links that only they gave, for the shop to remove."""
    from rulegen.links.removals import find_links_to_revoke, mark_listed

    with open_store(workspace) as store:
        _record_decision(store, ids, "retired", reviewer, comment)
        links = find_links_to_revoke(Workspace(workspace), store, ids)
        write_or_print_links(links, output, format)
        mark_listed(store, links)
    print_status(f"Links to remove: {links.num_rows:,}. The same command lists them again.")


def _check_rule_selection(ids: list[str] | None, mapping: str | None) -> None:
    if not ids and not mapping:
        raise typer.BadParameter("give the ids of the rules, or --mapping PROPERTY.")


def _record_decision(
    store: Store,
    ids: list[str],
    status: Status,
    reviewer: str | None,
    comment: str,
    mapping: str | None = None,
) -> None:
    """Give the rules `ids`, and those of `mapping`, the status `status`, and print each of them."""
    from rulegen.store.listing import find_mapping_rule_ids
    from rulegen.store.reviews import resolve_reviewer_name

    if mapping:
        ids = [*ids, *find_mapping_rule_ids(store, mapping, status)]
    store.reviews.decide(ids, status, resolve_reviewer_name(reviewer), comment)
    for stored in store.rules.get(ids):
        print_status(f"{stored.status.capitalize()} {stored.id}: {stored.rule}")


def _get_status_label(row: dict[str, Any]) -> str:
    return "held back" if row["held_back"] else row["status"]


def _build_table_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return the abbreviated columns that a table shows of `row`, a result of `rule_to_dict`."""
    interval_template = (
        "{expected_confidence:.2f} ({expected_confidence_low:.2f}-{expected_confidence_high:.2f})"
    )
    decay_marker = "!" if row["decay"] and not row["held_back"] else ""
    return {
        "id": row["id"],
        "status": _get_status_label(row) + decay_marker,
        "hits": row["hits"],
        "matches": row["matches"],
        "Conf": row["confidence"],
        "expected (95%)": (None if row["matches"] else "not measured")
        if row["expected_confidence"] is None
        else interval_template.format(**row),
        "HC": row["head_coverage"],
        "unlabelled": row["unlabelled_matches"],
        "unlike": row["unlike_share"],
        "removed": row["removal_rate"],
        "mapping": row["mapping"],
        "rule": f"{' AND '.join(row['body'])} => {row['scene']}",
    }


def _print_notes(store: Store, stored_rules: list[StoredRule], run_id: str | None) -> None:
    """Print the status counts of `stored_rules`, the run's metrics, and its warnings."""
    from rulegen.report.phrases import describe_estimate
    from rulegen.store.listing import list_rules, rule_to_dict
    from rulegen.text.formatting import format_count

    record = store.runs.get(run_id) if run_id else store.runs.get_current()
    if record is None:
        print_status("No run has been published yet. Start with `rulegen run CATALOGUE`.")
        return
    status_counts = Counter(_get_status_label(rule_to_dict(stored)) for stored in stored_rules)
    totals = ", ".join(f"{count:,} {name}" for name, count in status_counts.items())
    print_status(f"\nRules listed: {totals or 'none'}.")
    if record.precision:
        print_status(
            f"Run {record.id} expects precision {describe_estimate(record.precision)} "
            f"and coverage {record.coverage:.1%} from its candidates and the approved rules."
        )
    candidates = list_rules(store, ["candidate"]) if not run_id else []
    for name, count in Counter(stored.mapping for stored in candidates if stored.mapping).items():
        print_status(
            f"The mapping from {name} to scenes has {format_count(count, 'candidate')}. "
            f"`rulegen approve --mapping {shlex.quote(name)}` takes all in one decision."
        )
    held_rules = list_rules(store, held_back=True, run_id=record.id)
    for stored in stored_rules:
        if stored.decay:
            print_status(f"! {stored.id} has decayed. {stored.decay.reason}")
        if stored in held_rules and stored.measurement:
            print_status(f"{stored.id}: {stored.measurement.held_reason}")
    if held_rules and not any(stored in held_rules for stored in stored_rules):
        print_status(f"Held back: {len(held_rules):,}. `rulegen rules --held-back` says why.")
    for warning in record.warnings:
        print_status(f"Warning: {warning}")
