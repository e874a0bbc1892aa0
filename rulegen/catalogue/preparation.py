"""Prepares a catalogue: reads it, infers its schema, and converts its products to pairs."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from upath import UPath

from rulegen.catalogue.aggregation import (
    FeatureStatistics,
    aggregate_feature_counts,
    build_catalogue_summary,
)
from rulegen.catalogue.batch_preparation import (
    FEATURE_COUNT_SCHEMA,
    WORKER_OUTPUT_SCHEMA,
    Total,
    prepare_batches,
)
from rulegen.catalogue.columns import SCENE_COLUMN_NAMES
from rulegen.catalogue.features import PAIR_KINDS
from rulegen.catalogue.inference.adaptation import adapt_schema
from rulegen.catalogue.inference.decimal_mark import infer_decimal_mark
from rulegen.catalogue.inference.equivalence import find_exact_title_words
from rulegen.catalogue.inference.exclusion import MAX_VALUE_LENGTH
from rulegen.catalogue.inference.inferrer import SchemaInferrer
from rulegen.catalogue.inference.leakage import LEAKAGE_REASON
from rulegen.catalogue.inference.learning_filters import set_learning_filters
from rulegen.catalogue.inference.profiling import sample_cell_lists
from rulegen.catalogue.inference.scene_sources import resolve_scene_sources, suggest_scene_columns
from rulegen.catalogue.inference.structured_columns import (
    StructureInferrer,
    prune_json_label_copies,
    prune_structured_properties,
)
from rulegen.catalogue.layouts import LayoutDetector, RecordLayout
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.source import (
    ReaderSource,
    get_source_name,
    read_raw_rows,
    validate_json_lines,
)
from rulegen.catalogue.reference_profile import TITLE_KEY
from rulegen.catalogue.row_merging import SparkWorkerError, merge_rows
from rulegen.catalogue.schema import READER_VERSION, CatalogueSchema, SceneSource, strip_unit
from rulegen.catalogue.source_metadata import Platform, SkipReason
from rulegen.catalogue.structures.expansion import expand_batches
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.io.dataframes import get_sql_functions, map_batches, materialise_frame
from rulegen.io.spark import to_spark_path
from rulegen.rules.pair import Pair
from rulegen.rules.products import PRODUCT_SCHEMA
from rulegen.text.formatting import format_count, format_name_list
from rulegen.text.normalisation import normalise_text


@dataclass(frozen=True)
class PreparedCatalogue:
    """The result of `prepare_catalogue`. The scratch directory must outlive its data frames."""

    keyed_products: DataFrame
    """`PRODUCT_SCHEMA` and `key`, the hash of the id."""
    vocabulary: DataFrame
    returned_links: DataFrame
    """The `product_id` and `scene` of the unconfirmed links that the source contained."""
    schema: CatalogueSchema
    summary: CatalogueSummary
    raw_rows: DataFrame
    """One raw row for each product, with structured cells expanded and the others as written."""
    layout: RecordLayout | None
    platform: Platform | None
    """The platform that exported the source, if one was detected."""
    skipped_row_counts: Counter[SkipReason]
    inferrer: SchemaInferrer
    present_properties: set[str]
    """The properties that have pairs. Title words are represented by `TITLE_KEY`."""
    numeric_properties: set[str]
    """The properties that have numbers, each with its unit appended."""
    column_names: set[str]
    """The normalised names of the source's columns, including the empty ones."""

    @property
    def products(self) -> DataFrame:
        return self.keyed_products.select(*PRODUCT_SCHEMA.names)

    def build_range_pairs(self) -> list[Pair]:
        """Return the range pairs of all properties that are not dropped."""
        return [
            pair
            for entry in self.summary.properties
            if not entry.dropped
            for pair in self.schema.build_range_pairs(entry.key, entry.shown)
        ]

    def find_missing_properties(self, pairs: Iterable[Pair]) -> list[str]:
        """Return the sorted display names of the properties of `pairs` that no product has."""
        missing_names = set()
        for pair in pairs:
            available = self.numeric_properties if pair.kind == "range" else self.present_properties
            if pair.property not in available:
                missing_names.add(pair.shown_property or pair.property or "title")
        return sorted(missing_names)


@dataclass(frozen=True)
class PreviousRunState:
    """The state of previous runs that affects the preparation of a new run."""

    schema: CatalogueSchema | None = None
    """Its bin edges are reused while they still fit the data."""
    approved_pairs: Collection[Pair] = ()
    """The pairs of approved rules. Their properties are not dropped."""
    unconfirmed_links_path: UPath | None = None
    """A Parquet directory of `product_id` and normalised `scene`: the links to exclude."""
    on_changed_ids: Callable[[Mapping[str, str]], None] | None = None
    """Gets the new product id of each id that the reader of `schema` gave, if any differ. It is
    called before `unconfirmed_links_path` is read."""
    tracked_pairs: Collection[Pair] = ()
    """The pairs of approved, refused and written rules. They keep their meaning."""
    scene_aliases: Mapping[str, str] = field(default_factory=dict)


def prepare_catalogue(
    spark: SparkSession,
    source: ReaderSource,
    settings: CatalogueSettings,
    scratch: UPath | Path,
    schema: CatalogueSchema | None = None,
    previous_state: PreviousRunState = PreviousRunState(),
) -> PreparedCatalogue:
    """Read `source` and convert its products to pairs, with intermediate files under `scratch`.

    If `schema` is a run's, it is reused, so that the pairs are that run's. If it is None, a schema
    is inferred from `source`, `settings` and `previous_state`.
    """
    directory = UPath(scratch) / uuid.uuid4().hex
    context = _create_read_context(source, settings, schema, previous_state.schema)
    raw_rows, product_count = _read_products(spark, source, settings, schema, context, directory)
    if context.new_ids and previous_state.on_changed_ids:
        # An id that still names a product is not a former id.
        product_ids = set(raw_rows.select("id").toArrow()["id"].to_pylist())
        if new_ids := {old: new for old, new in context.new_ids.items() if old not in product_ids}:
            previous_state.on_changed_ids(new_ids)

    file_schema, inferrer, warnings = resolve_file_schema(
        sample_cell_lists(raw_rows, product_count), settings, context, schema, previous_state
    )
    profile, structured_columns = inferrer.profile, file_schema.structured_columns
    if structured_columns.get_column_names():
        expand = partial(expand_batches, columns=structured_columns)
        raw_rows = raw_rows.mapInArrow(expand, raw_rows.schema)

    if len(profile.columns) > product_count:
        # Each partition indexes and emits nearly all features of a table with few, wide rows.
        raw_rows = raw_rows.coalesce(1)
    if previous_state.unconfirmed_links_path:
        raw_rows = _join_unconfirmed_links(raw_rows, previous_state.unconfirmed_links_path)
    worker_output = materialise_frame(
        map_batches(
            raw_rows,
            partial(prepare_batches, schema=file_schema, job_id=directory.name),
            WORKER_OUTPUT_SCHEMA,
        ),
        directory / "worker_output",
    )
    feature_counts = aggregate_feature_counts(
        worker_output.where("kind IS NOT NULL").select(*FEATURE_COUNT_SCHEMA.names)
    )
    statistics = FeatureStatistics(feature_counts, context.source_name)

    summary = build_catalogue_summary(statistics, context, profile, file_schema)
    summary.warnings += warnings
    if not schema:
        summary.warnings += _get_unused_setting_warnings(settings, file_schema, summary)
        summary.warnings += _check_requested_properties(settings, file_schema, statistics, summary)
        if not (summary.links or summary.unconfirmed_links):
            summary.likely_scene_columns = suggest_scene_columns(inferrer, file_schema.properties)
    present_properties = {entry.key for entry in summary.properties if entry.values}
    if statistics.get_total(Total.TITLED):
        present_properties.add(TITLE_KEY)
    layout = context.layout_detector.detected_layout
    column_names = [*context.columns, *(layout.other_columns if layout else ())]
    return PreparedCatalogue(
        keyed_products=worker_output.where("kind IS NULL").select(*PRODUCT_SCHEMA.names, "key"),
        vocabulary=feature_counts.where(feature_counts["kind"].isin(*PAIR_KINDS)),
        returned_links=worker_output.selectExpr(
            "id AS product_id", "explode(removed_scenes) AS scene"
        ),
        schema=file_schema,
        summary=summary,
        raw_rows=raw_rows,
        layout=layout,
        platform=context.platform,
        skipped_row_counts=context.skipped_row_counts,
        inferrer=inferrer,
        present_properties=present_properties,
        numeric_properties=statistics.get_numeric_properties(),
        column_names={normalise_text(str(name)) for name in column_names},
    )


def resolve_file_schema(
    cell_lists: pa.ListArray,
    settings: CatalogueSettings,
    context: ReadContext,
    schema: CatalogueSchema | None = None,
    previous_state: PreviousRunState = PreviousRunState(),
) -> tuple[CatalogueSchema, SchemaInferrer, list[str]]:
    """Return the schema for the file whose sample is `cell_lists`, its inferrer, and warnings.

    `schema` and `previous_state` are as in `prepare_catalogue`. This needs no Spark session.
    """
    approved_properties = {pair.property for pair in previous_state.approved_pairs}
    structure_inferrer = StructureInferrer(settings, schema, approved_properties, context)
    structured_columns, profile = structure_inferrer.expand_profile(cell_lists)
    decimal, warnings = infer_decimal_mark(settings.decimal, schema, profile, context)
    scene_sources = resolve_scene_sources(
        settings, schema.scenes if schema else [], profile, context, structured_columns.flag_columns
    )
    inferrer = SchemaInferrer(profile, scene_sources, settings.property, decimal)
    file_schema = (
        inferrer.extend_schema(schema)
        if schema
        else _infer_schema(inferrer, context, previous_state)
    )
    file_schema.structured_columns = structured_columns
    if not schema:
        prune_json_label_copies(file_schema, inferrer)
        prune_structured_properties(file_schema, approved_properties)
        set_learning_filters(file_schema, inferrer, context.platform, settings)
    if file_schema.profiles:
        file_schema, format_warnings = adapt_schema(file_schema, inferrer, context, settings)
        warnings += format_warnings
    return file_schema, inferrer, warnings


def _create_read_context(
    source: ReaderSource,
    settings: CatalogueSettings,
    run_schema: CatalogueSchema | None,
    previous_schema: CatalogueSchema | None,
) -> ReadContext:
    """Return the context for `source`, with what `run_schema` or `previous_schema` determines."""
    known_schema = run_schema or previous_schema or CatalogueSchema()
    is_upgrade = not run_schema and known_schema.reader_version == 1
    return ReadContext(
        get_source_name(source),
        _create_layout_detector(settings, run_schema),
        has_run_schema=run_schema is not None,
        known_properties=[
            *known_schema.properties,
            *(scene.property for scene in known_schema.scenes),
        ],
        parent_column=known_schema.parent_column,
        former_id_column=known_schema.id_column if is_upgrade else None,
    )


def _create_layout_detector(
    settings: CatalogueSettings, run_schema: CatalogueSchema | None
) -> LayoutDetector:
    """Return a detector for the id and title columns in `settings`, or else in `run_schema`."""
    if run_schema is None:
        return LayoutDetector(settings.id_column, settings.title_column)
    id_column = settings.id_column or run_schema.id_column
    title_column = settings.title_column or run_schema.title_column
    is_run_id_column = id_column == run_schema.id_column
    return LayoutDetector(
        id_column,
        title_column,
        requires_named_columns=not is_run_id_column or title_column != run_schema.title_column,
        is_id_column_from_run=is_run_id_column,
        is_released=run_schema.reader_version == 1,
    )


def _read_products(
    spark: SparkSession,
    source: ReaderSource,
    settings: CatalogueSettings,
    run_schema: CatalogueSchema | None,
    context: ReadContext,
    directory: UPath,
) -> tuple[DataFrame, int]:
    """Return one raw row for each product of `source`, stored in `directory`, and their count."""
    rows = read_raw_rows(spark, source, settings, context, directory / "rows")
    scene_sources = [SceneSource.parse(text) for text in settings.scenes]
    if run_schema:
        scene_sources += run_schema.scenes
    scene_columns = {scene_source.property for scene_source in scene_sources}
    try:
        products, product_count, skipped_row_counts = merge_rows(
            rows,
            context.source_name,
            scene_columns or set(SCENE_COLUMN_NAMES.split()),
            directory,
            keeps_archived=context.layout_detector.is_released,
        )
    except SparkWorkerError:
        if context.is_json_lines_directory:
            validate_json_lines(str(source), context.layout_detector)
        raise
    context.skipped_row_counts += skipped_row_counts
    return products, product_count


def _infer_schema(
    inferrer: SchemaInferrer, context: ReadContext, previous_state: PreviousRunState
) -> CatalogueSchema:
    """Return a new schema that retains the properties of `previous_state.approved_pairs`."""
    layout = context.layout_detector.detected_layout
    pairs = previous_state.approved_pairs
    stored_pairs = {*pairs, *previous_state.tracked_pairs}
    required_properties = {pair.property for pair in pairs if pair.kind != "word"}
    required_properties |= {strip_unit(pair.property) for pair in pairs if pair.kind == "range"}
    return CatalogueSchema(
        id_column=layout and layout.id_column,
        title_column=layout and (layout.title_column or layout.title_property),
        reader_version=READER_VERSION,
        parent_column=context.parent_column,
        decimal=inferrer.decimal,
        scenes=inferrer.scene_sources,
        scene_aliases=dict(previous_state.scene_aliases),
        properties=inferrer.infer_property_schemas(
            previous_state.schema or CatalogueSchema(),
            required_properties - {TITLE_KEY},
            stored_pairs,
        ),
        merges_plurals=True,
        exact_words=find_exact_title_words(previous_state.schema, stored_pairs),
    )


def _join_unconfirmed_links(raw_rows: DataFrame, links_path: UPath) -> DataFrame:
    """Return `raw_rows` with the column `unconfirmed_scenes`, from the links at `links_path`."""
    spark = raw_rows.sparkSession
    links = spark.read.parquet(to_spark_path(links_path, spark))
    links = links.withColumnRenamed("product_id", "id")
    scenes = get_sql_functions(links).collect_set("scene").alias("unconfirmed_scenes")
    return raw_rows.join(links.groupBy("id").agg(scenes), "id", "left")


def _check_requested_properties(
    settings: CatalogueSettings,
    schema: CatalogueSchema,
    statistics: FeatureStatistics,
    summary: CatalogueSummary,
) -> list[str]:
    """Return a warning for each property that `settings` request and `schema` drops as leakage.

    Raise CatalogueError if a requested property has no words, and more products with a URL or an
    overlong value in it than with a pair.
    """
    requested_names = {
        normalise_text(name) for name, entry in settings.property.items() if entry.is_requested()
    }
    requested_names -= {source.property for source in schema.scenes}
    warnings = []
    for entry in summary.properties:
        if entry.key not in requested_names:
            continue
        property_schema = schema.properties[entry.key]
        skipped_count = statistics.count_products("skipped", entry.key)
        if property_schema.dropped == LEAKAGE_REASON:
            warnings.append(
                f"The settings for '{entry.shown}' were not applied, because it is "
                f"{LEAKAGE_REASON}. Set its `keep` to true or false."
            )
        elif not property_schema.text and (
            statistics.count_products("has", entry.key) < skipped_count
        ):
            raise CatalogueError(
                f"{summary.source}: the settings keep '{entry.shown}', but on "
                f"{format_count(skipped_count, 'product')} it has a URL or a value of over "
                f"{MAX_VALUE_LENGTH} characters, which cannot become a pair. Set its "
                "`separators` to split it, `words = true` to use its words, or `keep = false`."
            )
    return warnings


def _get_unused_setting_warnings(
    settings: CatalogueSettings, schema: CatalogueSchema, summary: CatalogueSummary
) -> list[str]:
    """Return warnings about the scenes and properties in `settings` that `summary` lacks."""
    scene_keys = {scene.key for scene in summary.scenes}
    unused_scenes = [
        value for source in schema.scenes for value in source.values if value not in scene_keys
    ]
    unused_scenes += [
        f"{prefix}*"
        for source in schema.scenes
        for prefix in source.prefixes
        if not any(key.startswith(prefix) for key in scene_keys)
    ]
    property_keys = {entry.key for entry in summary.properties}
    property_keys |= {source.property for source in schema.scenes}
    property_keys |= schema.structured_columns.get_column_names()
    unused_properties = [
        name for name in settings.property if normalise_text(name) not in property_keys
    ]
    return [
        f"{subject} {format_name_list(names)}, which no product has."
        for subject, names in (
            ("--scenes lists", unused_scenes),
            ("The settings name", unused_properties),
        )
        if names
    ]
