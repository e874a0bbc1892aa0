"""`rulegen label` and `rulegen monitor`."""

from typing import Annotated, Any, Literal

import typer

from rulegen.cli.options import (
    CommentOption,
    FormatOption,
    ReviewerOption,
    WorkspaceOption,
    open_store,
)
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status
from rulegen.text.formatting import format_count, format_fraction
from rulegen.workspace import Workspace

ALERT_EXIT_STATUS = 3
_ESTIMATE_COLUMNS = ["precision", "precision_low", "precision_high", "checked_count", "link_count"]

app = typer.Typer(no_args_is_help=True)


@app.callback()
def _describe_group() -> None:
    """Answer yes/no questions: does this product belong to this scene?"""


@app.command("next")
def print_next_questions(
    kind: Annotated[
        Literal["spot-check", "label-issue", "new-scene", "suggestion"] | None,
        typer.Option(help="Only questions of this kind.", show_default="all"),
    ] = None,
    scene: Annotated[str | None, typer.Option(help="Only questions about this scene.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 20,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """List the next open questions. With --format csv, fill in the column label and submit it."""
    from rulegen.links.label_queue import service
    from rulegen.links.label_queue.context import QueueContext

    with open_store(workspace) as store:
        context = QueueContext(Workspace(workspace), store)
        questions = service.list_next_questions(context, kind, scene, limit)
    rows, columns = list(map(service.question_to_dict, questions)), service.QUESTION_COLUMNS
    if format == "csv":
        rows, columns = [row | {"label": ""} for row in rows], [*columns, "label"]
    print_rows(rows, format, columns)
    if rows:
        print_status(f"Open questions: {len(rows):,}. Answer with `rulegen label submit FILE`.")
    elif kind == "spot-check":
        print_status("No predicted link is left to check. `rulegen apply` records them.")
    else:
        print_status("There is no open question.")


@app.command("submit")
def submit_answer_file(
    file: Annotated[
        str, typer.Argument(help="A table with the columns product_id, scene and label (yes, no).")
    ],
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Record answers. The next run learns from them, and `apply` carries them out."""
    from rulegen.links.label_queue.answer_files import read_answers
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.service import submit_answers
    from rulegen.store.reviews import resolve_reviewer_name

    answers, locations, blank_count = read_answers(file)
    with open_store(workspace) as store:
        context = QueueContext(Workspace(workspace), store)
        result = submit_answers(
            context, answers, resolve_reviewer_name(reviewer), comment, locations
        )
    row = {**vars(result), "blank_count": blank_count}
    if format == "json":
        print_json(row)
    elif format == "csv":
        print_rows([row], format)
    details = {
        "Spot checks among them": result.spot_check_count,
        "Not asked, so in no estimate": result.unasked_count,
        "Already recorded": result.unchanged_count,
        "Rows with no label": blank_count,
    }
    print_status(
        f"Recorded {result.yes_count:,} yes and {result.no_count:,} no."
        + "".join(f" {label}: {count:,}." for label, count in details.items() if count)
    )
    if result.action_id:
        print_status(f"To undo them: rulegen label undo {result.action_id}")


@app.command("undo")
def undo_submission(
    action_id: Annotated[str, typer.Argument(help="The id that `label submit` printed.")],
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Undo the answers of one `label submit`."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.service import undo_answers
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        context = QueueContext(Workspace(workspace), store)
        answer_count = undo_answers(context, action_id, resolve_reviewer_name(reviewer))
    print_status(f"Undid {format_count(answer_count, 'answer')}.")


def print_live_precision(
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit with status 3 if a rule decayed or precision fell."),
    ] = False,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Show the live precision of predicted links, from spot checks."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.monitoring import monitor_links

    with open_store(workspace) as store:
        result = monitor_links(QueueContext(Workspace(workspace), store)).to_dict()
    rows = [
        *({"scope": "scene", "id": None} | row for row in result["scenes"]),
        *({"scope": "rule"} | row for row in result["rules"]),
    ]
    columns = ["scope", "scene", "id", *_ESTIMATE_COLUMNS]
    if format == "json":
        print_json(result)
    elif format == "csv":
        print_rows(
            [{"scope": "overall", "scene": None, "id": None} | result, *rows], format, columns
        )
    else:
        print(_format_summary(result))
        if result["checked_count"]:
            for row in rows:
                row["precision"] = "not measured" if row["precision"] is None else row["precision"]
            print_rows(rows, format, columns)
    for alert in result["alerts"]:
        print_status(f"Alert: {alert}")
    if check and result["alerts"]:
        raise typer.Exit(ALERT_EXIT_STATUS)


def _format_summary(estimate: dict[str, Any]) -> str:
    """Return the sentences on the overall `estimate`."""
    links = format_count(estimate["link_count"], "predicted link")
    if estimate["precision"] is None:
        return (
            f"Live precision: not measured. No spot check of the {links} has an answer. "
            "Start with `rulegen label next --kind spot-check`."
        )
    value, low, high = (format_fraction(estimate[name]) for name in _ESTIMATE_COLUMNS[:3])
    lines = [
        f"Live precision: {value} (95% interval {low} to {high}), from "
        f"{format_count(estimate['checked_count'], 'spot check')} of {links}."
    ]
    details = {
        "Skipped questions": estimate["skipped_count"],
        "Links that no answered draw included": estimate["unsampled_count"],
    }
    lines += [f"{label}, which widen it: {count:,}." for label, count in details.items() if count]
    return "\n".join(lines)
