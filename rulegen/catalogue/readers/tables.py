"""Converts a table of records to raw rows: a platform's export, a wide table or a long table."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from rulegen.catalogue.columns import SCENE_COLUMN_NAMES, TITLE_COLUMN_NAMES, find_column
from rulegen.catalogue.layouts import RecordLayout, SourceRecord
from rulegen.catalogue.raw_rows import RawRow, RowRole
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.header_rows import count_extra_header_rows
from rulegen.catalogue.readers.lost_text import check_lost_text
from rulegen.catalogue.readers.platforms.detection import (
    check_variation_rows,
    detect_platform,
    detect_released_platform,
)
from rulegen.catalogue.readers.platforms.format import PlatformFormat
from rulegen.catalogue.readers.platforms.reader import PlatformExportReader
from rulegen.catalogue.readers.platforms.variant_tables import (
    build_variant_table_format,
    find_parent_column,
)
from rulegen.catalogue.schema import SceneSource
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.text.normalisation import normalise_column_name

_SAMPLE_SIZE = 100
_MAX_MERGED_CELL_COUNT = 1000


@dataclass(frozen=True)
class RecordTable:
    """Records that all have the columns of `header`."""

    header: list[str]
    iter_records: Callable[[], Iterator[SourceRecord]]
    """Starts a new pass over the records."""
    description: str
    """The format, for messages."""


def skip_extra_header_rows(table: RecordTable, context: ReadContext) -> RecordTable:
    """Return `table` without the header rows among its records, which are counted in `context`."""
    row_count = count_extra_header_rows(list(islice(table.iter_records(), _SAMPLE_SIZE // 4)))
    if not row_count:
        return table
    context.skipped_row_counts[SkipReason.EXTRA_HEADER] += row_count
    return RecordTable(
        table.header, lambda: islice(table.iter_records(), row_count, None), table.description
    )


def read_table_rows(
    table: RecordTable,
    settings: CatalogueSettings,
    context: ReadContext,
    platform: PlatformFormat | None = None,
) -> Iterator[RawRow]:
    """Yield the raw rows of `table`. Its `platform` is detected, unless given."""
    header, detector = table.header, context.layout_detector
    context.columns = header
    if not header:
        raise CatalogueError(f"{context.source_name} is empty. Export the products again.")
    sample = list(islice(table.iter_records(), _SAMPLE_SIZE))
    key_names = {SceneSource.parse(text).property for text in settings.scenes}
    check_lost_text(
        header, sample, key_names | set(f"{SCENE_COLUMN_NAMES} {TITLE_COLUMN_NAMES}".split())
    )
    if not detector.is_link_file:
        platform = platform or _detect_table_platform(table, sample, context)
    if platform:
        context.platform = platform.name
        context.format_description = f"{platform.name} export, {table.description}"
    else:
        try:
            layout = detector.detect_layout(header, table.iter_records())
        except CatalogueError as error:
            raise CatalogueError(f"{context.source_name} ({table.description}): {error}") from None
        table_shape = "long" if layout.property_column else "wide"
        context.format_description = f"{table_shape} table, {table.description}"
        platform = _detect_variant_table(table, layout, context)
    if platform:
        yield from PlatformExportReader(platform, header, settings, context).iter_rows(
            table.iter_records
        )
    else:
        rows = _iter_plain_rows(table, layout, context)
        yield from _merge_adjacent_rows(rows, context.skipped_row_counts)


def _detect_table_platform(
    table: RecordTable, sample: list[SourceRecord], context: ReadContext
) -> PlatformFormat | None:
    """Return the platform of `table`, whose first records are `sample`, or None.

    A file that a run of reader version 1 could read is read as that run did.
    """
    detector = context.layout_detector
    released_platform = detect_released_platform(table.header)
    if released_platform:
        context.former_id_column = None
    if detector.is_released and find_column(
        table.header, normalise_column_name(detector.id_column or "id")
    ):
        return released_platform
    platform = detect_platform(table.header, sample)
    check_variation_rows(table.header, sample, table.iter_records(), platform)
    return platform


def _detect_variant_table(
    table: RecordTable, layout: RecordLayout, context: ReadContext
) -> PlatformFormat | None:
    """Return the format of `table` if it has variant rows, and set `context.parent_column`.

    A later file has them only if the run had.
    """
    if layout.property_column or context.layout_detector.is_link_file:
        return None
    column = find_column(table.header, normalise_column_name(context.parent_column or ""))
    if not column and not context.has_run_schema:
        column = context.parent_column = find_parent_column(layout, table.iter_records)
    if not column:
        return None
    context.layout_detector.id_column = layout.id_column
    return build_variant_table_format(
        layout.id_column, column, bool(find_column(table.header, "sku"))
    )


def _iter_plain_rows(
    table: RecordTable, layout: RecordLayout, context: ReadContext
) -> Iterator[RawRow]:
    """Yield a raw row for each record of `table`. A continuation row is a part of its product."""
    detector = context.layout_detector
    may_continue = not (detector.is_released or detector.is_link_file or layout.property_column)
    # This costs a pass over the table, so it waits for the first candidate.
    has_continuation_rows = cache(lambda: _has_continuation_rows(table, layout))
    product_id = ""
    for record in table.iter_records():
        row = layout.parse_record(record)
        if (
            may_continue
            and product_id
            and _is_continuation_candidate(row)
            and has_continuation_rows()
        ):
            yield row._replace(id=product_id, role=RowRole.PART)
        else:
            row = row.validate_id()
            product_id = row.id
            yield row


def _is_continuation_candidate(row: RawRow) -> bool:
    """Return whether `row` has values but no id and no title, and is not labelled as a total."""
    return not (row.id or row.title) and bool(row.values) and not row.has_total_label()


def _has_continuation_rows(table: RecordTable, layout: RecordLayout) -> bool:
    """Return whether the rows of `table` without an id and a title continue the row above.

    They do if they fill a column with a relation's path, such as `tag_ids/name`. Otherwise there
    must be several, with text, that leave a column empty: one such row may be a note, rows of
    numbers may be subtotals, and full rows are products without ids.
    """
    text_row_count = 0
    filled_columns: set[str] = set()
    for row in filter(_is_continuation_candidate, map(layout.parse_record, table.iter_records())):
        filled_columns.update(row.properties)
        text_row_count += any(any(map(str.isalpha, value)) for value in row.values)
    if all("/" in column for column in filled_columns):
        return True
    has_empty_column = bool(layout.title_column) or len(filled_columns) < len(layout.other_columns)
    return text_row_count > 1 and has_empty_column


def _merge_adjacent_rows(
    rows: Iterable[RawRow], skipped_row_counts: Counter[SkipReason]
) -> Iterator[RawRow]:
    """Yield `rows` with consecutive parts of one product merged, and count the merged rows.

    A long table is nearly always sorted by id, which leaves Spark no rows to merge.
    """
    pending_row = None
    merged_count = 0
    for row in rows:
        if (
            pending_row
            and row.role == pending_row.role == RowRole.PART
            and row.id == pending_row.id
            and len(pending_row.values) < _MAX_MERGED_CELL_COUNT
            and (not row.title or pending_row.title in ("", row.title))
        ):
            pending_row.properties.extend(row.properties)
            pending_row.values.extend(row.values)
            if row.title:
                pending_row = pending_row._replace(title=row.title)
            merged_count += 1
            continue
        if pending_row:
            yield pending_row
        pending_row = row
    if pending_row:
        yield pending_row
    skipped_row_counts[SkipReason.MERGED] += merged_count
