"""`rulegen inspect`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rulegen.cli.options import (
    CatalogueArgument,
    ConfigOption,
    FormatOption,
    SetOption,
    WorkspaceOption,
    add_reader_options,
)
from rulegen.cli.output import print_json, print_rows
from rulegen.console import print_status, strip_control_characters
from rulegen.errors import SettingsError
from rulegen.workspace import Workspace

if TYPE_CHECKING:
    from rulegen.catalogue.summary import CatalogueSummary

MAX_PRINTED_SCENES = 30
PROPERTY_COLUMNS = ["property", "products", "values", "examples", "notes"]
_LINE_WIDTH = 100
_LABEL_WIDTH = 10
_EXAMPLES_WIDTH = 44


@add_reader_options
def print_catalogue_summary(
    catalogue: CatalogueArgument,
    reader_overrides: dict[str, Any],
    write_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the choices as a new settings file to edit."),
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    workspace: WorkspaceOption = None,
    format: FormatOption = "table",
) -> None:
    """Show what is understood of a catalogue: products, scenes and properties."""
    from rulegen.catalogue.settings_template import render_settings_template
    from rulegen.config.loading import load_settings
    from rulegen.io.atomic import open_atomic
    from rulegen.pipeline.inspection import inspect_catalogue

    settings = load_settings(config, assignments, reader_overrides)
    if write_config and write_config.is_file():
        raise SettingsError(f"{write_config} exists. Remove it, or name another file.")
    summary, schema = inspect_catalogue(Workspace(workspace), catalogue, settings)
    if format == "json":
        fields = summary.model_dump()
        print_json(fields | {"scenes": len(summary.scenes), "scene_links": fields["scenes"]})
    elif format == "csv":
        print_rows(_build_property_rows(summary, None), format, PROPERTY_COLUMNS)
    else:
        _print_summary(summary)
    for warning in summary.warnings:
        print_status(f"Warning: {warning}")
    if write_config:
        with open_atomic(write_config) as file:
            file.write(render_settings_template(settings.catalogue, schema, summary).encode())
        print_status(f"Wrote {write_config}. Edit it, then give it to `rulegen run` with --config.")


def _print_summary(summary: CatalogueSummary) -> None:
    """Print the layout, products and scenes of `summary`, then a table of its properties."""
    from rulegen.catalogue.validation import get_missing_links_hint

    entries = [
        ("Read", f"{summary.source}: {summary.layout}"),
        ("Columns", f"id: {summary.id_column}, title: {summary.title_column or 'none found'}"),
        ("Products", f"{summary.products:,}, of which {summary.labelled:,} have a scene"),
        *(("Rows", str(count)) for count in summary.rows),
        (
            "Scenes",
            _describe_scenes(summary)
            if summary.scenes
            else f"None. {get_missing_links_hint(summary)}",
        ),
    ]
    if summary.bookkeeping:
        entries.append(
            ("Left out", f"the platform's bookkeeping: {', '.join(summary.bookkeeping)}")
        )
    for name, text in entries:
        paragraph = textwrap.fill(
            strip_control_characters(text),
            _LINE_WIDTH,
            break_long_words=False,
            initial_indent=name.ljust(_LABEL_WIDTH),
            subsequent_indent=" " * _LABEL_WIDTH,
        )
        print(paragraph)
    print()
    print_rows(_build_property_rows(summary, _EXAMPLES_WIDTH), "table")


def _describe_scenes(summary: CatalogueSummary) -> str:
    """Return one sentence with the scenes of `summary` and their link counts."""
    scenes = [f"{scene.shown} ({scene.links:,})" for scene in summary.scenes[:MAX_PRINTED_SCENES]]
    if omitted_count := len(summary.scenes) - len(scenes):
        scenes.append(f"and {omitted_count:,} more")
    columns = " and ".join(summary.scene_columns)
    return (
        f"{len(summary.scenes):,} in {columns}, with {summary.links:,} links: {', '.join(scenes)}"
    )


def _build_property_rows(
    summary: CatalogueSummary, max_examples_width: int | None
) -> list[dict[str, Any]]:
    """Return a row for each property of `summary`, with the dropped properties last."""
    rows = []
    for property_summary in sorted(
        summary.properties, key=lambda property_summary: property_summary.dropped
    ):
        examples = " | ".join(property_summary.examples)
        if max_examples_width and len(examples) > max_examples_width:
            examples = examples[: max_examples_width - 1] + "…"
        cells = [
            property_summary.shown,
            property_summary.products,
            property_summary.values,
            examples,
            "; ".join(property_summary.notes),
        ]
        rows.append(dict(zip(PROPERTY_COLUMNS, cells, strict=True)))
    return rows
