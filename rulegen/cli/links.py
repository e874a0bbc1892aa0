"""`rulegen links`, `confirm`, `reinstate` and `exempt`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from rulegen.cli.options import (
    CommentOption,
    FormatOption,
    OutputFormat,
    ReviewerOption,
    WorkspaceOption,
    open_store,
)
from rulegen.cli.output import print_rows
from rulegen.console import print_status
from rulegen.errors import RulegenError
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa

    from rulegen.store import Store

StateChoice = StrEnum("StateChoice", ["written", "returned", "removed", "stale", "withdrawn"])
LinkFileArgument = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="A table with the columns product_id and scene."),
]
RuleIdsOption = Annotated[
    list[str] | None, typer.Option("--rule", metavar="ID", help="This rule's links. Can repeat.")
]
ProductIdsOption = Annotated[
    list[str] | None,
    typer.Option("--product", metavar="ID", help="This product's links. Can repeat."),
]


def list_links(
    rule_ids: RuleIdsOption = None,
    product_ids: ProductIdsOption = None,
    states: Annotated[
        list[StateChoice] | None,
        typer.Option("--state", help="Only these. Can repeat.", show_default="all but withdrawn"),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write them here, instead of printing.")
    ] = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """List the predicted links that nobody has confirmed, with their delivery state."""
    from rulegen.links.feedback import list_unconfirmed_links

    with open_store(workspace) as store:
        table = list_unconfirmed_links(Workspace(workspace), store, rule_ids, product_ids, states)
    write_or_print_links(table, output, format, is_for_spreadsheet=True)
    print_status(f"Unconfirmed links: {table.num_rows:,}.")
    if removed_count := table["state"].to_pylist().count("removed"):
        print_status(
            f"Staff removed {removed_count:,} of them. `rulegen reinstate` undoes a removal."
        )


def confirm_predicted_links(
    file: LinkFileArgument = None,
    rule_ids: RuleIdsOption = None,
    product_ids: ProductIdsOption = None,
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Say that predicted links are right, so that later runs learn from them."""
    from rulegen.links.feedback import confirm_links
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        links = _select_links(Workspace(workspace), store, file, rule_ids, product_ids)
        confirmed_count, skipped_count = confirm_links(
            Workspace(workspace), store, links, resolve_reviewer_name(reviewer), comment
        )
    print_status(f"Confirmed links: {confirmed_count:,}. The next run learns from them.")
    if skipped_count:
        print_status(
            f"Warning: {skipped_count:,} more were already confirmed, exempt, removed, or never "
            "predicted. If that is unexpected, check that a spreadsheet has not changed their ids."
        )


def reinstate_removed_links(
    file: LinkFileArgument = None,
    rule_ids: RuleIdsOption = None,
    product_ids: ProductIdsOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Undo the removal of predicted links, so that `apply` writes them again."""
    from rulegen.links.feedback import reinstate_links

    with open_store(workspace) as store:
        links = _select_links(Workspace(workspace), store, file, rule_ids, product_ids)
        print_status(
            f"Reinstated links: {reinstate_links(store, links):,}. `apply` writes them again."
        )


def exempt_link(
    product_id: Annotated[str, typer.Argument(help="The product's id.")],
    scene: Annotated[str, typer.Argument(help="The scene that no rule may give it.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let rules give it again.")] = False,
    comment: CommentOption = "",
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Prevent every rule from giving one product one scene."""
    from rulegen.links.feedback import set_exemption
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        link = product_id, scene
        set_exemption(
            Workspace(workspace), store, link, not undo, resolve_reviewer_name(reviewer), comment
        )
    if undo:
        print_status(f"Rules may give {product_id} the scene {scene} again.")
    else:
        print_status(
            f"No rule will give {product_id} the scene {scene}. "
            "If the shop has the link, remove it there."
        )


def write_or_print_links(
    table: pa.Table, output: str | None, format: OutputFormat, is_for_spreadsheet: bool = False
) -> None:
    """Write `table` to the file `output`, or print it in `format` if there is none."""
    from rulegen.links.link_files import open_link_file

    if output:
        with open_link_file(
            output, schema=table.schema, is_for_spreadsheet=is_for_spreadsheet
        ) as write_links:
            write_links(table)
    else:
        print_rows(table.to_pylist(), format, table.column_names)


def _select_links(
    workspace: Workspace,
    store: Store,
    file: str | None,
    rule_ids: list[str] | None,
    product_ids: list[str] | None,
) -> list[tuple[str, str]]:
    """Return the (product_id, scene) links in `file`, or those of `rule_ids` and `product_ids`."""
    from rulegen.links.feedback import list_unconfirmed_links
    from rulegen.links.link_files import read_links

    if bool(file) == bool(rule_ids or product_ids):
        raise RulegenError("Name the links either with a FILE, or with --rule or --product.")
    if file:
        return read_links(file)
    table = list_unconfirmed_links(workspace, store, rule_ids, product_ids)
    return list(zip(table["product_id"].to_pylist(), table["scene"].to_pylist(), strict=True))
