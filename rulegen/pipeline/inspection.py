"""Reads a catalogue without creating a run, for `rulegen inspect`."""

from rulegen.catalogue.preparation import prepare_catalogue
from rulegen.catalogue.readers.source import ReaderSource
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.config.settings import Settings
from rulegen.io.dataframes import create_scratch_directory
from rulegen.io.spark import get_spark_session
from rulegen.workspace import Workspace, artifacts


def inspect_catalogue(
    workspace: Workspace, catalogue: ReaderSource, settings: Settings
) -> tuple[CatalogueSummary, CatalogueSchema]:
    """Return the summary and the inferred schema of `catalogue`."""
    # A cluster's workers can reach the workspace. Otherwise nothing is written to it.
    is_cluster = settings.spark.master or settings.spark.remote
    scratch_parent = workspace.root / artifacts.SCRATCH if is_cluster else None
    with create_scratch_directory(scratch_parent) as scratch_directory:
        prepared = prepare_catalogue(
            get_spark_session(settings.spark), catalogue, settings.catalogue, scratch_directory
        )
    return prepared.summary, prepared.schema
