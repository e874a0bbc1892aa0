"""The state that the readers share while they read one source."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.source_metadata import Platform, SkipReason


@dataclass
class ReadContext:
    """The metadata, counts and warnings that a reader collects about one source."""

    source_name: str
    layout_detector: LayoutDetector
    format_description: str = ""
    """For display only."""
    platform: Platform | None = None
    is_json_lines_directory: bool = False
    delimiter: str = ""
    columns: list[str] = field(default_factory=list)
    """All columns of a table, including the empty ones."""
    ignored_columns: set[str] = field(default_factory=set)
    """The administrative columns of a platform's export."""
    skipped_row_counts: Counter[SkipReason] = field(default_factory=Counter)
    link_file_name: str = ""
    skipped_link_row_counts: Counter[SkipReason] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    has_run_schema: bool = False
    """Whether the source is a later file, which is read with a run's schema."""
    known_properties: Collection[str] = ()
    """The normalised property names of the run, or of the previous run."""
    parent_column: str | None = None
    """The column of a plain table in which a variant names its product."""
    former_id_column: str | None = None
    """The id column of the previous run, if that had reader version 1."""
    new_ids: dict[str, str] = field(default_factory=dict)
    """The product id of each row that has another value in `former_id_column`, by that value."""
