"""Prepares an input catalogue with the schema of an earlier run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from upath import UPath

from rulegen.catalogue.preparation import PreparedCatalogue, prepare_catalogue
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.loading import load_settings
from rulegen.config.settings import Settings
from rulegen.console import show_progress
from rulegen.errors import SettingsError
from rulegen.io import spark
from rulegen.io.dataframes import create_scratch_directory, materialise_frame
from rulegen.io.parquet import read_parquet_batches
from rulegen.io.paths import resolve_source
from rulegen.links.demo_guard import DemoGuard
from rulegen.links.exception_checks import check_exception_properties, check_exception_values
from rulegen.links.run_schema import load_run_schema
from rulegen.rules.products import MATCHING_COLUMNS
from rulegen.store import StoredRule
from rulegen.workspace import Run, Workspace, artifacts
from rulegen.workspace.credentials import require_spark_address

PER_FILE_SETTINGS = dict.fromkeys(["encoding", "delimiter", "decimal", "sheet", "links"])


@dataclass(frozen=True)
class CatalogueInput:
    """A path, URL or data frame, with changes to the run's settings for reading it."""

    catalogue: Any
    assignments: Sequence[str] | None = None
    overrides: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class PreparedInput:
    """A prepared catalogue. Its products are in `directory` until `prepare_input` exits."""

    directory: UPath
    prepared: PreparedCatalogue
    warnings: list[str]
    settings: CatalogueSettings
    """The settings that it was read with."""

    @property
    def summary(self) -> CatalogueSummary:
        return self.prepared.summary

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the prepared products, each batch sorted by id."""
        with show_progress("Matching rules", self.summary.products) as advance:
            for batch in read_parquet_batches(self.directory):
                yield batch.sort_by("id")
                advance(batch.num_rows)


def get_run_input(
    run: Run, assignments: Sequence[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> CatalogueInput:
    """Return the catalogue of `run` with its reader settings, and the given changes."""
    reader_settings = {
        f"catalogue.{name}": getattr(run.settings.catalogue, name) for name in PER_FILE_SETTINGS
    }
    return CatalogueInput(run.catalogue, assignments, reader_settings | dict(overrides or {}))


@contextmanager
def prepare_input(
    run: Run, source: CatalogueInput, rules: Sequence[StoredRule], checks_exceptions: bool = True
) -> Iterator[PreparedInput]:
    """Yield `source`, prepared with the schema of `run` and checked for what `rules` need.

    With `checks_exceptions`, raise `CatalogueError` if an exception would exclude nothing.
    """
    catalogue = resolve_source(source.catalogue)
    DemoGuard(run).check_catalogue(catalogue)
    inherited = run.settings.catalogue.model_copy(update=PER_FILE_SETTINGS)
    base = run.settings.model_copy(update={"catalogue": inherited})
    settings = load_settings(
        assignments=source.assignments, overrides=source.overrides, base_settings=base
    )
    if _get_fixed_settings(settings) != _get_fixed_settings(base):
        raise SettingsError(
            f"Run {run.id} has fixed its rules, splits and ranges. Only spark.* and the options "
            "that read a file can be set here. Give the others to `rulegen run`."
        )
    schema = load_run_schema(run, [stored.rule for stored in rules])
    require_spark_address(settings)
    # In the workspace, because a cluster's workers can reach it.
    with create_scratch_directory(Workspace.from_run(run).root / artifacts.SCRATCH) as scratch:
        with show_progress("Reading the catalogue"):
            session = spark.get_spark_session(settings.spark)
            prepared = prepare_catalogue(session, catalogue, settings.catalogue, scratch, schema)
            if checks_exceptions:
                check_exception_properties(prepared, schema, rules)
            # In the order of the store's index, so that recording a batch changes few of its pages.
            columns = "id", "title", "image_url", *MATCHING_COLUMNS
            products = prepared.products.select(*columns).orderBy("id")
            materialise_frame(products, scratch / "matched")
        warnings = [*prepared.summary.warnings, *_describe_missing_properties(prepared, rules)]
        if checks_exceptions:
            warnings += check_exception_values(run, prepared, scratch / "matched", rules)
        warnings += [
            f"{count}." for count in prepared.summary.rows if count.reason == SkipReason.ARCHIVED
        ]
        yield PreparedInput(scratch / "matched", prepared, warnings, settings.catalogue)


def _get_fixed_settings(settings: Settings) -> tuple[object, ...]:
    """Return the values in `settings` that a later file cannot change."""
    return settings.model_dump(exclude={"catalogue", "spark"}), settings.catalogue.property


def _describe_missing_properties(
    prepared: PreparedCatalogue, rules: Sequence[StoredRule]
) -> list[str]:
    """Return a warning if some of `rules` use a property that `prepared` lacks."""
    required_pairs = (
        [condition.pairs[0] for condition in stored.rule.body if not condition.is_negated]
        for stored in rules
    )
    missing_by_rule = list(filter(None, map(prepared.find_missing_properties, required_pairs)))
    if not missing_by_rule:
        return []
    rule_counts = Counter(name for names in missing_by_rule for name in names)
    return [
        f"{len(missing_by_rule):,} of the {len(rules):,} rules can give no link, because they use "
        f"a property that is missing from {prepared.summary.source}: "
        f"{', '.join(name for name, _ in rule_counts.most_common())}. "
        "If the export left a column out, export it again."
    ]
