"""The parameters of an export, validated before any work starts."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, Literal, get_args

from rulegen.errors import SettingsError
from rulegen.io.atomic import open_atomic
from rulegen.io.writers import TABLE_WRITERS, infer_output_format

ExportFormat = Literal[
    "csv",
    "xlsx",
    "parquet",
    "json",
    "sql",
    "pairs",
    "shopify",
    "akeneo",
    "elasticsearch",
    "shopify-csv",
    "woocommerce",
    "magento",
    "matrixify",
]
LINK_FORMATS = ("shopify-csv", "woocommerce", "magento", "matrixify")
"""The import files that carry links, and not rules."""
SHOP_FORMATS = ("shopify", "akeneo", "elasticsearch", *LINK_FORMATS)
_BINARY_FORMAT_FILE_NAMES = {
    "xlsx": "rules.xlsx",
    "parquet": "rules.parquet",
    "pairs": "product_pairs.parquet",
}


@dataclass(frozen=True)
class ExportRequest:
    """The options of `rulegen export`. An invalid combination raises a `RulegenError`."""

    format: ExportFormat
    output_path: str | None = None
    """None for standard output."""
    catalogue: Any = None
    """None for the current run's."""
    include_candidates: bool = False
    fields_path: str | None = None
    collections_path: str | None = None
    """The shop's current Shopify collections, which the export updates."""
    approximate: bool = False
    remove_stale: bool = False
    remove_rejected: bool | None = None
    """None for the format's default."""
    report_directory: str | None = None
    """For the files that list what was not exported. None for the directory of `output_path`."""
    dry_run: bool = False
    """Write the output, but record nothing in the store."""
    setting_overrides: Sequence[str] | None = None
    reader_overrides: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.format not in get_args(ExportFormat):
            formats = ", ".join(get_args(ExportFormat))
            raise SettingsError(f"There is no format {self.format}. Choose from {formats}.")
        if self.catalogue is not None and self.format not in ("pairs", *SHOP_FORMATS):
            raise SettingsError(
                f"The format {self.format} reads no catalogue. To name the file to write, "
                "use --output."
            )
        if self.collections_path and self.format != "shopify":
            raise SettingsError(f"--collections goes with shopify, not with {self.format}.")
        if (self.remove_stale or self.remove_rejected is not None) and (
            self.format not in LINK_FORMATS
        ):
            raise SettingsError(
                f"The format {self.format} holds no links to remove. These do: "
                f"{', '.join(LINK_FORMATS)}."
            )
        if self.output_path is None and self.format in _BINARY_FORMAT_FILE_NAMES:
            raise SettingsError(
                f"Name the file to write, as --output {_BINARY_FORMAT_FILE_NAMES[self.format]}."
            )
        if self.output_path is None:
            return
        if self.format == "matrixify":
            infer_output_format(self.output_path, "csv", "xlsx")
        elif self.format in LINK_FORMATS:
            infer_output_format(self.output_path, "csv")
        elif self.format == "pairs":
            infer_output_format(self.output_path, "parquet")
        elif (
            self.format in TABLE_WRITERS
            and PurePath(self.output_path).suffix[1:].lower() in TABLE_WRITERS
        ):
            infer_output_format(self.output_path, self.format)

    @property
    def removes_rejected_links(self) -> bool:
        """Matrixify's file is the only one that removes nothing by default."""
        if self.remove_rejected is None:
            return self.remove_stale or self.format != "matrixify"
        return self.remove_rejected

    def get_report_path(self, suffix: str) -> str | None:
        """Return the path of the report whose name ends in `suffix`, or None without an output."""
        from upath import UPath

        if not self.output_path:
            return None
        path = UPath(self.output_path).with_suffix(suffix)
        return str(UPath(self.report_directory) / path.name if self.report_directory else path)

    def check_output_is_not_input(self, *inputs: object) -> None:
        """Raise `SettingsError` if `output_path` is one of the paths among `inputs`."""
        input_paths = {Path(path).resolve() for path in inputs if isinstance(path, str)}
        if self.output_path and Path(self.output_path).resolve() in input_paths:
            raise SettingsError(
                f"--output would replace {self.output_path}, which is an input. Name another file."
            )

    @contextmanager
    def open_output(
        self, open_file: Callable[[str], AbstractContextManager[IO[bytes]]] = open_atomic
    ) -> Iterator[IO[bytes]]:
        """Yield `output_path`, opened with `open_file`, or else standard output."""
        if self.output_path is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open_file(self.output_path) as file:
                yield file
