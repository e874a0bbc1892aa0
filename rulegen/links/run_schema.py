"""Loads a run's schema for reading later files and single products. Imports no Spark."""

from collections.abc import Iterable

from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.schema_drift import add_reference_profiles
from rulegen.rules.rule import Rule
from rulegen.store import Store
from rulegen.workspace import Run, Workspace, artifacts


def load_run_schema(run: Run, rules: Iterable[Rule]) -> CatalogueSchema:
    """Return the schema of `run`, with profiles of its scene columns and of what `rules` use.

    It has the store's scene aliases, since an export may have added some after the run.
    """
    schema = run.load(artifacts.SCHEMA)
    with Store.open(Workspace.from_run(run)) as store:
        schema.scene_aliases = store.exports.load_scene_aliases()
    return add_reference_profiles(
        schema,
        run.load(artifacts.SUMMARY),
        run.get_path(artifacts.VOCABULARY),
        [pair for rule in rules for pair in rule.pairs],
    )
