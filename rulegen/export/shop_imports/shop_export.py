"""Reads a platform's product export verbatim, with the product that each row belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import RowRole
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.platforms.format import PlatformFormat
from rulegen.catalogue.readers.platforms.reader import PlatformExportReader
from rulegen.catalogue.readers.records import open_record_table
from rulegen.catalogue.readers.tables import RecordTable
from rulegen.io.multipart import open_export_files
from rulegen.links.input import PreparedInput

type Record = dict[str, str]
"""The cells of one row, by column."""


class ExportRow(NamedTuple):
    product_id: str
    is_variant: bool
    """Whether the row is a variant that the importer treats as a separate record."""
    record: Record


class ShopExport:
    """The rows of `table`, with the product ids that `prepared_input` has for them."""

    def __init__(
        self,
        table: RecordTable,
        platform: PlatformFormat,
        prepared_input: PreparedInput,
        context: ReadContext,
    ) -> None:
        self._table = table
        self.column_keys = {column: platform.get_column_key(column) for column in table.header}
        """The language-independent key of each column, in the order of the header."""
        reader = PlatformExportReader(platform, table.header, prepared_input.settings, context)
        self.property_columns = reader.get_property_columns()
        """The column of each normalised property name."""
        self.id_column = context.layout_detector.id_column or ""
        # The reader yields one row for each record, and then rows that no record has.
        self._row_owners = [
            (row.id, row.role == RowRole.PART and not platform.variants_share_id and not row.title)
            for row in reader.iter_rows(table.iter_records)
        ]

    def iter_rows(self) -> Iterator[ExportRow]:
        """Yield the rows of products in file order. Rows of other store views are omitted."""
        for record, (product_id, is_variant) in zip(
            self._table.iter_records(), self._row_owners, strict=False
        ):
            if product_id:
                yield ExportRow(product_id, is_variant, dict(record))


@contextmanager
def open_shop_export(
    location: str, platform: PlatformFormat, prepared_input: PreparedInput
) -> Iterator[ShopExport]:
    """Yield the export of `platform` at `location`, which `prepared_input` was read from."""
    schema, summary = prepared_input.prepared.schema, prepared_input.summary
    context = ReadContext(
        summary.source,
        LayoutDetector(
            summary.id_column, summary.title_column, is_released=schema.reader_version == 1
        ),
        has_run_schema=True,
        known_properties=[*schema.properties, *(source.property for source in schema.scenes)],
    )
    with open_export_files(location) as (files, _):
        table, _ = open_record_table(files, prepared_input.settings, context, is_verbatim=True)
        yield ShopExport(table, platform, prepared_input, context)
