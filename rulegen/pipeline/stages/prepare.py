"""The prepare stage."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from upath import UPath

from rulegen.catalogue.preparation import PreviousRunState, prepare_catalogue
from rulegen.catalogue.sample import Sample
from rulegen.catalogue.sampling import MIN_PRODUCTS_PER_PAIR, draw_sample
from rulegen.config.settings import Settings
from rulegen.errors import WorkspaceError
from rulegen.io.dataframes import materialise_frame, remove_directory
from rulegen.io.paths import LOCAL_PROTOCOLS
from rulegen.io.spark import get_spark_session
from rulegen.links.labels import encode_cells
from rulegen.links.predictions import has_predictions
from rulegen.links.provenance import (
    add_feedback,
    resolve_feedback,
    resolve_provenance,
    write_label_masks,
)
from rulegen.pipeline.id_migration import copy_links_to_new_ids
from rulegen.pipeline.store_snapshot import refresh_link_snapshot
from rulegen.rules.history import RuleHistory
from rulegen.workspace import Run, artifacts


def prepare_run(run: Run) -> None:
    """Convert the catalogue of `run` to pairs, resolve its labels, and draw the training sample.

    A run with no history file, as in the benchmark, is treated as a first run.
    """
    settings, scratch_directory = run.settings, run.get_path(".prepare")
    has_history = run.get_path(artifacts.HISTORY).exists()
    history = run.load(artifacts.HISTORY) if has_history else RuleHistory()
    refresh_link_snapshot(run, history)
    stored_rules = [*history.approved, *history.candidates, *history.refused]
    stored_rules += [rule for rule, _ in history.scores]
    remove_directory(scratch_directory)
    run.get_path(artifacts.ID_MIGRATION).unlink(missing_ok=True)  # From a previous attempt.
    try:
        prepared = prepare_catalogue(
            get_spark_session(settings.spark),
            run.catalogue,
            settings.catalogue,
            scratch_directory,
            previous_state=_load_previous_state(run, history),
        )
        _replace_parquet(prepared.products, run.get_path(artifacts.PRODUCTS), scratch_directory)
        _replace_parquet(prepared.vocabulary, run.get_path(artifacts.VOCABULARY), scratch_directory)
        for name in (artifacts.RETURNED_LINKS, artifacts.CENSORED_LINKS, artifacts.REMOVED_LINKS):
            remove_directory(run.get_path(name))  # A previous attempt may have written it.
        if prepared.summary.unconfirmed_links:
            _replace_parquet(
                prepared.returned_links, run.get_path(artifacts.RETURNED_LINKS), scratch_directory
            )
        provenance = resolve_provenance(run)
        write_label_masks(run, provenance)
        sample, product_ids = draw_sample(
            prepared,
            run.get_path(artifacts.VOCABULARY),
            settings.catalogue.sample_size,
            min_product_count=min(MIN_PRODUCTS_PER_PAIR, get_lowest_min_hits(settings)),
            stored_pairs=(pair for rule in stored_rules for pair in rule.pairs),
        )
        sample = _drop_new_scenes(sample, history)
        scene_keys = [scene.key for scene in sample.scenes]
        sample = replace(
            sample, censored=encode_cells(provenance.censored, product_ids, scene_keys)
        )
        feedback = resolve_feedback(run, _get_previous_run(run, history), provenance)
        sample = add_feedback(sample, product_ids, feedback, run)
    finally:
        remove_directory(scratch_directory)
    run.save(artifacts.SAMPLE, sample)
    run.save(artifacts.SCHEMA, prepared.schema)
    run.save(artifacts.SUMMARY, prepared.summary)


def get_lowest_min_hits(settings: Settings) -> int:
    """Return the lowest `min_hits` in `settings`, per-scene overrides included."""
    overrides = [scene.min_hits for scene in settings.scene.values() if scene.min_hits]
    return min([settings.min_hits, *overrides])


def _drop_new_scenes(sample: Sample, history: RuleHistory) -> Sample:
    """Return `sample` without the new scenes, since a product that lacks one is no negative."""
    keys = {scene.key for scene in history.new_scenes}
    columns = [index for index, scene in enumerate(sample.scenes) if scene.key not in keys]
    if len(columns) == len(sample.scenes):
        return sample
    scenes = [sample.scenes[column] for column in columns]
    return replace(sample, scenes=scenes, links=sample.links[:, columns])


def _get_previous_run(run: Run, history: RuleHistory) -> Run | None:
    if history.previous_run is None:
        return None
    return replace(
        run, id=history.previous_run, directory=run.directory.parent / history.previous_run
    )


def _load_previous_state(run: Run, history: RuleHistory) -> PreviousRunState:
    """Return the previous schema, approved pairs and predicted links that constrain `run`."""
    schema = None
    if previous_run := _get_previous_run(run, history):
        with suppress(WorkspaceError):  # A damaged run must not block the run that replaces it.
            schema = previous_run.load(artifacts.SCHEMA)
    return PreviousRunState(
        schema=schema,
        approved_pairs=[pair for rule in history.approved for pair in rule.pairs],
        tracked_pairs=[pair for rule in history.tracked_rules for pair in rule.pairs],
        unconfirmed_links_path=run.get_path(artifacts.PREDICTED_LINKS)
        if has_predictions(run)
        else None,
        scene_aliases=history.scene_aliases,
        on_changed_ids=partial(copy_links_to_new_ids, run, history),
    )


def _replace_parquet(frame: DataFrame, directory: UPath, scratch_directory: UPath) -> None:
    """Write `frame` in `scratch_directory`, then move it to `directory` once it is complete."""
    staged_directory = scratch_directory / directory.name
    materialise_frame(frame, staged_directory)
    staged_directory.mkdir(exist_ok=True)
    remove_directory(directory)
    if directory.protocol in LOCAL_PROTOCOLS:
        staged_directory.rename(directory)
    else:  # An object store has no directories to rename.
        for part_path in staged_directory.iterdir():
            part_path.fs.mv(part_path.path, (directory / part_path.name).path)
