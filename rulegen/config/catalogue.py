"""Settings for reading, preparing and checking a catalogue."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from rulegen.config.expectations import ExpectationSettings
from rulegen.config.section import SettingsSection


class PropertySettings(SettingsSection):
    """Overrides for one property. Unset values are inferred from the catalogue."""

    keep: bool | None = None
    """Whether the property becomes pairs. For a scene column: whether rules may use its other tags
    as conditions, which is the default unless `scenes` lists the tags."""
    separators: list[str] | None = None
    """The separators between the items of a cell, such as `["|"]`. `[]` disables splitting."""
    cuts: list[float] | None = None
    """The bin edges of the property's numeric ranges. `[]` disables ranges."""
    words: bool | None = None
    """Whether the words of its text become pairs, as for descriptions and ingredient lists."""

    def is_requested(self) -> bool:
        """Return whether these settings ask for pairs of a property that a reader would ignore."""
        return (
            bool(self.keep or self.words or self.separators or self.cuts) and self.keep is not False
        )

    @field_validator("separators")
    @classmethod
    def _reject_empty_separator(cls, separators: list[str] | None) -> list[str] | None:
        if separators and "" in separators:
            raise ValueError("a separator needs at least one character")
        return separators


class CatalogueSettings(SettingsSection):
    """The `[catalogue]` table: the format and columns of the input."""

    scenes: list[str] = Field(default_factory=list)
    """The properties that hold scenes: `Tags`, `Tags=Camping,Office` or `Tags=scene:*`."""
    labelled_by: Literal["scenes", "tags"] | None = None
    """Which products are labelled: those with one of the `scenes`, or those with any of the `tags`
    in a scene column. The default is `tags` for `Tags=Camping,Office`, and otherwise `scenes`."""
    id_column: str | None = None
    """The column of product ids. Detected by name if unset."""
    title_column: str | None = None
    """The column of titles. Detected by name if unset."""
    links: str | None = None
    """A second file, with a product id and a scene in each row."""
    encoding: str | None = None
    """The encoding of a text file, such as `gb18030` or `cp1252`. Detected if unset."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The column delimiter of a text table. Detected if unset."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which decides what `1,299` means. Inferred from the file if unset."""
    sheet: str | None = None
    """The sheet to read, in a workbook with several."""
    property: dict[str, PropertySettings] = Field(default_factory=dict)
    """Overrides for single properties, as `[catalogue.property."Fabric"]`."""
    learn_from: list[Literal["logistics", "exact_prices", "sizes"]] = Field(default_factory=list)
    """The kinds of pairs to learn from that are omitted by default."""
    sample_size: int = Field(100_000, ge=100)
    """The approximate maximum number of labelled products that training holds in memory."""

    @field_validator("scenes", "learn_from", mode="before")
    @classmethod
    def _wrap_single_item(cls, items: object) -> object:
        return [items] if isinstance(items, str) else items

    @field_validator("delimiter", mode="before")
    @classmethod
    def _parse_tab_alias(cls, delimiter: object) -> object:
        return "\t" if delimiter in ("tab", "\\t") else delimiter

    @field_validator("encoding")
    @classmethod
    def _canonicalise_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("not a known encoding; try utf-8, gb18030 or cp1252") from None
        return encoding and codecs.lookup(encoding).name


class SparkSettings(SettingsSection):
    """The `[spark]` table: the engine that prepares catalogues."""

    master: str | None = None
    """An Apache Spark master, such as `local[*]`. Without one, the embedded engine runs."""
    remote: str | None = None
    """A Spark Connect address, such as `sc://localhost:15002`."""


class GuardSettings(SettingsSection):
    """The `[guard]` table: the data checks that stop a run before it is published."""

    max_product_loss: float = Field(0.2, ge=0, le=1)
    """The maximum fraction of its products, or labelled products, that a catalogue may lose."""
    max_scene_loss: float = Field(0.5, ge=0, le=1)
    """The maximum fraction of its links that a scene may lose."""
    max_property_loss: float = Field(0.5, ge=0, le=1)
    """The maximum fraction of its products that a frequent property may lose."""
    baseline_runs: int = Field(14, ge=1)
    """The number of most recent runs that losses are measured against."""
    detect_scene_renames: bool = True
    """Stop when the products of one scene have moved to another scene name."""
    expectations: list[ExpectationSettings] = Field(default_factory=list)
    """Further data checks, each a `[[guard.expectations]]` table."""
    accept: bool = False
    """Publish regardless of losses. `--accept-changes` sets it for one run."""
