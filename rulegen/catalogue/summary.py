"""The summary of a prepared catalogue, and the results of its data checks.

The field names are stored in run files and printed as JSON. Keep this module's imports light.
"""

from pydantic import BaseModel


class DataCheck(BaseModel):
    name: str
    """The condition that is checked, such as `Some products have scenes`."""
    passed: bool
    detail: str
    """The observed value and, for a failed check, how to fix it."""
    blocking: bool = True
    """Whether failing stops the run. Otherwise it is a warning."""


class DataCheckResults(BaseModel):
    checks: list[DataCheck]

    @property
    def failures(self) -> list[DataCheck]:
        return [check for check in self.checks if check.blocking and not check.passed]

    @property
    def warnings(self) -> list[DataCheck]:
        return [check for check in self.checks if not check.blocking and not check.passed]


class GuardCheckResults(BaseModel):
    """The data checks that depend on previous runs or on the `guard` settings."""

    inputs_hash: str
    """The hash of those settings, of the baseline's run ids and of the approved pairs."""
    comparisons: list[DataCheck]
    """With previous runs. `guard.accept` overrides a blocking failure."""
    custom: list[DataCheck]
    """One for each of `guard.expectations`."""


class SceneSummary(BaseModel):
    key: str
    shown: str
    links: int


class PropertySummary(BaseModel):
    key: str
    shown: str
    products: int
    values: int
    """Distinct values that became pairs."""
    examples: list[str]
    notes: list[str]
    """How it was split or binned, or why it was dropped."""
    dropped: bool


class SkippedRowCount(BaseModel):
    """The number of rows that were skipped, merged or padded for one reason."""

    reason: str
    """For display only: a `SkipReason`, prefixed with "of FILE" for the rows of a link file."""
    rows: int

    def __str__(self) -> str:
        if self.rows == 1:
            return f"1 row {self.reason}".replace("were", "was")
        return f"{self.rows:,} rows {self.reason}"


class CatalogueSummary(BaseModel):
    """How a source was read, and the counts of its products, scenes and properties."""

    source: str
    layout: str
    """For display only, such as `Shopify export, CSV, utf-8, delimiter ','`."""
    id_column: str | None
    title_column: str | None
    scene_columns: list[str]
    likely_scene_columns: list[str] = []
    """Suggestions, if no scene column was found."""
    products: int
    labelled: int
    labelled_without_scenes: int = 0
    """The labelled products that have other tags only, and so are negatives for every scene."""
    links: int
    unconfirmed_links: int = 0
    """The links that rulegen predicted. Every other count excludes them."""
    without_pairs: int = 0
    """Products with no title word and no property."""
    scenes: list[SceneSummary]
    """In descending order of link count."""
    properties: list[PropertySummary]
    """In descending order of product count."""
    bookkeeping: list[str] = []
    """The ignored metadata columns of a platform's export."""
    rows: list[SkippedRowCount] = []
    warnings: list[str] = []
