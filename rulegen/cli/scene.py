"""`rulegen scene`: commands on one scene."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from rulegen.cli.options import (
    FormatOption,
    OutputFormat,
    ReviewerOption,
    WorkspaceOption,
    open_store,
)
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.links.label_queue.new_scenes.service import SceneProgress

app = typer.Typer(no_args_is_help=True)
NameArgument = Annotated[str, typer.Argument(help="The new scene's name, as the shop spells it.")]
_RULE_COLUMNS = ["id", "status", "match_count", "checked_count", "precision", "body"]


@app.callback()
def _describe_group() -> None:
    """Start a new scene, propose its rules, or rename a scene."""


@app.command("add")
def add_scene(
    name: NameArgument,
    examples: Annotated[
        list[str] | None, typer.Option("--example", metavar="ID", help="A product that belongs.")
    ] = None,
    keywords: Annotated[
        list[str] | None, typer.Option("--keyword", help="Words that its products tend to have.")
    ] = None,
    rules: Annotated[
        list[str] | None,
        typer.Option("--rule", help='A first rule\'s body, such as "Fabric=Wool AND Fit=Slim".'),
    ] = None,
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Start a scene that the catalogue does not have, or add to a started one."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.new_scenes import service
    from rulegen.review.condition_parsing import parse_scene_rules
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        context = QueueContext(Workspace(workspace), store)
        progress = service.add_scene(
            context,
            name,
            resolve_reviewer_name(reviewer),
            examples or (),
            keywords or (),
            parse_scene_rules(context.run, name, rules or ()),
        )
    for warning in progress.warnings:
        print_status(f"Warning: {warning}")
    print_status(
        f"{progress.name} is a new scene. Answer its questions in `rulegen review`, or with "
        f"`rulegen label next --scene {shlex.quote(progress.name)}` and `rulegen label submit`."
    )


@app.command("show")
def show_scene(
    name: NameArgument, format: FormatOption = "table", workspace: WorkspaceOption = None
) -> None:
    """List the rules that a new scene's answers support so far."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.new_scenes.service import get_scene_progress

    with open_store(workspace) as store:
        progress = get_scene_progress(QueueContext(Workspace(workspace), store), name)
    _print_progress(progress, format)


@app.command("propose")
def propose_rules(
    name: NameArgument, format: FormatOption = "table", workspace: WorkspaceOption = None
) -> None:
    """Make those rules candidates now, without waiting for the next run."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.new_scenes import service

    with open_store(workspace) as store:
        context = QueueContext(Workspace(workspace), store)
        service.propose_rules(context, name)
        _print_progress(service.get_scene_progress(context, name), format)


@app.command("close")
def close_scene(name: NameArgument, workspace: WorkspaceOption = None) -> None:
    """Stop asking about a new scene. From the next run on, the export's links are its labels."""
    from rulegen.links.label_queue.context import QueueContext
    from rulegen.links.label_queue.new_scenes import service

    with open_store(workspace) as store:
        service.close_scene(QueueContext(Workspace(workspace), store), name)
    print_status(f"{name} is no longer a new scene. Its answers are kept.")


@app.command("rename")
def rename_scene(
    old: Annotated[str, typer.Argument(help="The scene's name in the current run.")],
    new: Annotated[str, typer.Argument(help="Its name in the export from now on.")],
    merge: Annotated[
        bool, typer.Option("--merge", help="Allow a NEW that exists. This cannot be undone.")
    ] = False,
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Carry a scene's rules, decisions and links over to its new name."""
    from rulegen.pipeline import scene_rename
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        result = scene_rename.rename_scene(
            Workspace(workspace), store, old, new, resolve_reviewer_name(reviewer), merge
        )
    print_status(
        f"{old} is now {new}. Rules with a new id: {len(result.rule_ids):,}. "
        f"Predicted links: {result.predicted_link_count:,}. "
        "If --scenes or your settings name the scene, change it there too."
    )
    if result.exported_rule_count:
        print_status(f"Rules that were exported still write {old}. Export them again.")


def _print_progress(progress: SceneProgress, format: OutputFormat) -> None:
    from rulegen.report.phrases import describe_estimate

    result = progress.to_dict()
    if format == "json":
        print_json(result)
        return
    rows = [row | {"body": " AND ".join(row["body"])} for row in result["rules"]]
    print_rows(rows, format, _RULE_COLUMNS)
    precision = progress.sample.precision
    print_status(
        f"Answers: {progress.yes_count:,} yes, {progress.no_count:,} no. "
        f"Matching products: {progress.match_count:,}. "
        f"Precision: {describe_estimate(precision) if precision else 'not measured'}."
    )
    print_status(
        "More answers have stopped changing the scene."
        if progress.has_converged
        else "More answers are likely to improve its rules."
    )
