"""Reads the link file (`--links`), which has a product id and its scenes in each row."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.columns import SCENE_COLUMN_NAMES, find_column
from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import RawRow, RowRole, to_raw_batches
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.records import read_file_batches
from rulegen.catalogue.schema import SCENES_PROPERTY, SceneSource
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError
from rulegen.io.files import open_input_file
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_column_name


def read_link_batches(
    settings: CatalogueSettings, catalogue_context: ReadContext
) -> Iterator[pa.RecordBatch]:
    """Yield the file `settings.links` as raw rows with the role `LINK`.

    `catalogue_context` supplies the id column, and receives the warnings and skipped row counts.
    """
    assert settings.links
    catalogue_layout = catalogue_context.layout_detector.detected_layout
    layout_detector = LayoutDetector(
        catalogue_layout.id_column if catalogue_layout else None,
        requires_named_columns=False,
        is_link_file=True,
    )
    context = ReadContext(redact_secrets(settings.links), layout_detector)
    scene_column_keys = {
        normalise_column_name(SceneSource.parse(source).property) for source in settings.scenes
    }
    with open_input_file(settings.links) as file:
        batches = read_file_batches(file, CatalogueSettings(encoding=settings.encoding), context)
        yield from to_raw_batches(
            row for batch in batches for row in _iter_link_rows(batch, scene_column_keys, context)
        )
    catalogue_context.warnings += context.warnings
    catalogue_context.link_file_name = file.name
    catalogue_context.skipped_link_row_counts += context.skipped_row_counts


def _iter_link_rows(
    batch: pa.RecordBatch, scene_column_keys: set[str], context: ReadContext
) -> Iterator[RawRow]:
    """Yield the rows of `batch` with only their scene cells. Count skipped rows in `context`."""
    columns = pc.unique(batch["cells"].flatten().field("property")).to_pylist()
    properties_by_column = _select_scene_columns(columns, scene_column_keys, context.source_name)
    for product_id, title, role, cells in zip(
        *(batch[name].to_pylist() for name in ("id", "title", "role", "cells")), strict=True
    ):
        if role == RowRole.SKIPPED:
            context.skipped_row_counts[SkipReason(title)] += 1
            continue
        row = RawRow(product_id, "", [], [], RowRole.LINK)
        for cell in cells:
            if cell["property"] in properties_by_column:
                row.add_cells(properties_by_column[cell["property"]], cell["value"])
        yield row


def _select_scene_columns(
    columns: list[str], scene_column_keys: set[str], file_name: str
) -> dict[str, str]:
    """Return the property name for each of `columns` that holds scenes.

    A column in `scene_column_keys`, the normalised names from `--scenes`, keeps its name. If there
    is none, one column is detected and becomes `SCENES_PROPERTY`.
    """
    configured_columns = [
        column for column in columns if normalise_column_name(column) in scene_column_keys
    ]
    if configured_columns:
        return {column: column for column in configured_columns}
    candidates = [column for column in columns if normalise_column_name(column) != "id"]
    if len(candidates) <= 1:
        return dict.fromkeys(candidates, SCENES_PROPERTY)
    if scene_column := find_column(candidates, SCENE_COLUMN_NAMES):
        return {scene_column: SCENES_PROPERTY}
    raise CatalogueError(
        f"{file_name}: any of {format_name_list(candidates)} could hold the scenes. "
        "Name one with --scenes."
    )
