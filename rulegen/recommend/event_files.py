"""Reads an event log into a table, and finds the column for each role."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.recommend import EventSettings
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError
from rulegen.io.files import open_input_file, parse_input_path
from rulegen.io.tables import InputTable, deduplicate_column_names, read_table
from rulegen.recommend.event_columns import filter_candidates, match_column_names, require_columns

MAX_LINE_COUNT = 20_000_000
_NULL_MARKERS = ["null", "nan", "none", "n/a", "#n/a", "\\n", "0000-00-00", "0000-00-00 00:00:00"]
_BATCH_ROW_COUNT = 50_000
STRING_DTYPE = pd.StringDtype("pyarrow")


@dataclass(frozen=True)
class EventTable:
    """The raw rows of an event log. `row_unit` is "line" or "row", for error messages."""

    source_name: str
    row_unit: str
    frame: pd.DataFrame
    """Indexed by line or row number."""
    candidates_by_role: dict[str, list[str]]
    """Columns in order of preference, always for user, product and time."""

    @property
    def columns_by_role(self) -> dict[str, str]:
        return {role: columns[0] for role, columns in self.candidates_by_role.items()}

    def with_product_column(self, column: str) -> EventTable:
        """Return a copy that reads products from `column`."""
        return replace(self, candidates_by_role=self.candidates_by_role | {"product": [column]})

    def format_location(self, row_number: int) -> str:
        return f"{self.source_name}, {self.row_unit} {row_number}"

    def get_text_column(self, column: str) -> pd.Series:
        """Return `column` as stripped text, with nulls and markers such as "NULL" as ""."""
        try:
            cells = self.frame[column].astype(STRING_DTYPE).fillna("").str.strip()
        except UnicodeDecodeError:
            raise CatalogueError(
                f"{self.source_name}: the column '{column}' holds bytes that are not text. "
                "Export it as text, or leave it out."
            ) from None
        return cells.mask(cells.str.lower().isin(_NULL_MARKERS), "")


def read_event_table(
    source: Any, settings: EventSettings, file_settings: CatalogueSettings
) -> EventTable:
    """Return the table in `source`: a file, a directory of Parquet files or a data frame.

    `settings` may name the columns. `file_settings` gives the file format options.
    """
    table = _read_source(source, settings, file_settings)
    candidates_by_role = filter_candidates(table.candidates_by_role, table.get_text_column)
    return replace(table, candidates_by_role=candidates_by_role)


def _read_source(
    source: Any, settings: EventSettings, file_settings: CatalogueSettings
) -> EventTable:
    """Return the table in `source`, with candidate columns that are matched by name only."""
    if isinstance(source, pd.DataFrame):
        return _build_table_from_frame("the data frame", source, settings)
    if (path := parse_input_path(source)).is_dir():
        return _read_parquet_table(redact_secrets(str(source)), path, settings)
    with open_input_file(source) as file:
        if file.read_head(4) == b"PAR1":
            return _read_parquet_table(file.name, UPath(file.path), settings)
        table = read_table(
            file, file_settings, lambda cells: len(match_column_names(cells, settings)) > 1
        )
        columns = require_columns(file.name, table.header, settings)
        return EventTable(file.name, table.grid.row_label, pd.concat(_iter_frames(table)), columns)


def _iter_frames(table: InputTable) -> Iterator[pd.DataFrame]:
    """Yield the rows of `table` in frames indexed by row number, starting with an empty one."""
    yield pd.DataFrame(columns=table.header, dtype=STRING_DTYPE)
    records, row_count = table.iter_records(), 0
    while batch := list(islice(records, _BATCH_ROW_COUNT)):
        row_count += len(batch)
        _check_line_count(table.name, row_count)
        row_numbers = [row_number for row_number, _ in batch]
        cells = [tuple(record.values()) for _, record in batch]
        yield pd.DataFrame(cells, row_numbers, table.header, STRING_DTYPE)


def _read_parquet_table(source_name: str, path: UPath, settings: EventSettings) -> EventTable:
    """Return the table in the Parquet file or directory `path`."""
    try:
        dataset = pq.ParquetDataset(path.path, path.fs)
        _check_line_count(source_name, sum(fragment.count_rows() for fragment in dataset.fragments))
        # Converting nullable integers to floats would merge distinct large ids.
        return _build_table_from_frame(
            source_name, dataset.read().to_pandas(integer_object_nulls=True), settings
        )
    except (pa.ArrowException, OSError) as error:
        raise CatalogueError(
            f"{source_name} is not whole Parquet: {error} Export it again."
        ) from None


def _build_table_from_frame(
    source_name: str, frame: pd.DataFrame, settings: EventSettings
) -> EventTable:
    """Return the table of `frame`, with named index levels as columns and rows numbered from 1."""
    if levels := [level for level in frame.index.names if level not in (None, *frame.columns)]:
        frame = frame.reset_index(levels)
    header = deduplicate_column_names([str(column) for column in frame.columns])
    frame = frame.set_axis(header, axis=1).set_axis(range(1, len(frame) + 1))
    return EventTable(source_name, "row", frame, require_columns(source_name, header, settings))


def _check_line_count(source_name: str, line_count: int) -> None:
    """Raise CatalogueError if `line_count` exceeds MAX_LINE_COUNT."""
    if line_count > MAX_LINE_COUNT:
        raise CatalogueError(
            f"{source_name} has more than {MAX_LINE_COUNT:,} lines, which is the limit. "
            "Export fewer months."
        )
