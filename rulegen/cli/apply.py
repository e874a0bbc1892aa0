"""`rulegen apply` and `evaluate`."""

from typing import Annotated, Any

import typer

from rulegen.cli.options import (
    CatalogueArgument,
    FormatOption,
    SetOption,
    WorkspaceOption,
    add_reader_options,
)
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status
from rulegen.workspace import Workspace


@add_reader_options
def write_new_links(
    catalogue: CatalogueArgument,
    reader_overrides: dict[str, Any],
    output: Annotated[
        str, typer.Option(metavar="FILE", help="For the new links: .csv, .tsv, .jsonl or .parquet.")
    ],
    removals: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="For the stale links, which the shop should remove."),
    ] = None,
    has_details: Annotated[
        bool,
        typer.Option("--details", help="Add the title, the rule and its confidence, for people."),
    ] = False,
    include_candidates: Annotated[
        bool, typer.Option("--include-candidates", help="Also use rules that nobody has approved.")
    ] = False,
    trial: Annotated[
        bool,
        typer.Option("--trial", help="The links will not reach the shop, so do not remember them."),
    ] = False,
    assignments: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write the new links that the approved rules give to a catalogue's products."""
    from rulegen.links.apply import apply_rules
    from rulegen.links.input import CatalogueInput
    from rulegen.text.formatting import format_count

    source = CatalogueInput(catalogue, assignments, reader_overrides)
    result = apply_rules(
        Workspace(workspace), source, output, removals, include_candidates, trial, has_details
    )
    for warning in result.warnings:
        print_status(f"Warning: {warning}")
    details = {
        "Approved suggestions among them": result.suggestion_count,
        "From a yes in the label queue": result.label_count,
        "Left out as exempt": result.exempt_count,
        "Left out because staff removed them": result.removed_count,
    }
    print_status(
        f"Wrote {format_count(result.link_count, 'new link')} "
        f"for {result.linked_product_count:,} of "
        f"{format_count(result.product_count, 'product')} to {output}, "
        f"from {format_count(result.rule_count, 'rule')}."
        + "".join(f" {label}: {count:,}." for label, count in details.items() if count)
    )
    stale_links = format_count(result.stale_links.num_rows, "stale link")
    if removals:
        print_status(f"Wrote {stale_links} to {removals}, for the shop to remove.")
    elif result.stale_links.num_rows:
        print_status(f"The shop has {stale_links}. --removals FILE lists them.")


@add_reader_options
def print_evaluation(
    catalogue: CatalogueArgument,
    reader_overrides: dict[str, Any],
    include_candidates: Annotated[
        bool, typer.Option("--include-candidates/--approved-only", help="Which rules to score.")
    ] = True,
    assignments: SetOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Measure the precision and coverage of the rules on a labelled catalogue."""
    from rulegen.links.evaluate import evaluate_rules, score_to_dict
    from rulegen.links.input import CatalogueInput
    from rulegen.text.formatting import format_count, format_fraction

    evaluation = evaluate_rules(
        Workspace(workspace),
        CatalogueInput(catalogue, assignments, reader_overrides),
        include_candidates,
    )
    total = evaluation.total
    uncensored = evaluation.with_own_links
    if format == "json":
        sizes = {
            "rules": evaluation.rule_count,
            "products": evaluation.product_count,
            "labelled": evaluation.labelled_count,
        }
        breakdown = {
            "without_own_links": uncensored and score_to_dict(total),
            "with_own_links": uncensored and score_to_dict(uncensored),
            "scenes": evaluation.to_rows(),
        }
        print_json(score_to_dict(total) | sizes | breakdown)
    else:
        print_rows([*evaluation.to_rows(), {"scene": "(all)", **score_to_dict(total)}], format)
    for warning in evaluation.warnings:
        print_status(f"Warning: {warning}")
    rule_noun = "candidate and approved rule" if include_candidates else "approved rule"
    print_status(
        f"On this file: precision {format_fraction(total.precision)} "
        f"and coverage {format_fraction(total.coverage)}, "
        f"from {format_count(evaluation.rule_count, rule_noun)} "
        f"on {format_count(evaluation.labelled_count, 'labelled product')}."
    )
    if uncensored:
        print_status(
            "Links that `apply` has written prove nothing, and were left out. If people labelled "
            f"this file without seeing them, precision is {format_fraction(uncensored.precision)} "
            f"and coverage {format_fraction(uncensored.coverage)}."
        )
