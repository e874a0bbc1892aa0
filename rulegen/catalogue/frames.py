"""Prepares a pandas frame in memory as a run prepares a catalogue, without a Spark session."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from rulegen.catalogue.batch_preparation import BatchPreparer
from rulegen.catalogue.features import PAIR_KINDS, FeatureExtractor
from rulegen.catalogue.inference.leakage import LEAKAGE_REASON
from rulegen.catalogue.inference.profiling import PROFILE_SIZE
from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.preparation import resolve_file_schema
from rulegen.catalogue.raw_rows import RawRow, to_raw_batches
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.source import convert_to_list
from rulegen.catalogue.sample import Sample, Scene
from rulegen.catalogue.sampling import group_products, is_pruned
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.structures.expansion import expand_batches
from rulegen.config.catalogue import CatalogueSettings, PropertySettings
from rulegen.rules.pair import Pair
from rulegen.rules.products import PairEncoder

_TARGET_PROPERTY = "rulegen target"


def build_frame_sample(
    frame: pd.DataFrame,
    links: csr_array,
    scenes: list[Scene],
    settings: CatalogueSettings,
    min_product_count: int,
) -> tuple[Sample, CatalogueSchema]:
    """Return a sample with every row of `frame`, and the schema that was inferred from `frame`.

    `links` is boolean, with the shape (row_count, len(scenes)). Every row counts as labelled. A
    pair is kept if at least `min_product_count` rows have it.
    """
    schema, display_names = _infer_schema(frame, links, settings)
    products, preparer = _prepare_products(frame, schema)
    pairs = [pair for pair in _list_pairs(preparer) if not is_pruned(pair, schema)]
    for name, property_schema in schema.properties.items():
        if not (property_schema.dropped or property_schema.pruned):
            pairs += schema.build_range_pairs(name, display_names.get(name, name))
    pairs.sort(key=Pair.key)
    product_counts = PairEncoder(pairs)(products).sum(axis=0)
    frequent_pairs = [
        pair
        for pair, count in zip(pairs, product_counts, strict=True)
        if min_product_count <= count < len(frame)
    ]
    pairs = list(filter(schema.is_learnable, frequent_pairs))
    sample = Sample(
        pairs=pairs,
        scenes=scenes,
        pair_matrix=PairEncoder(pairs)(products),
        links=links,
        group=group_products(products, frequent_pairs, schema),
        weight=np.ones(len(frame), np.int64),
        unlabelled=csr_array((0, len(pairs)), dtype=bool),
        unlabelled_weight=1.0,
        censored=csr_array(links.shape, dtype=bool),
    )
    return sample, schema


def prepare_frame(frame: pd.DataFrame, schema: CatalogueSchema) -> pa.Table:
    """Return one product for each row of `frame`, in order, with the pairs of `schema`."""
    return _prepare_products(frame, schema)[0]


def _infer_schema(
    frame: pd.DataFrame, links: csr_array, settings: CatalogueSettings
) -> tuple[CatalogueSchema, dict[str, str]]:
    """Return the schema of `frame`, and the display name of each property."""
    row_indices = np.sort(np.random.default_rng(0).permutation(len(frame))[:PROFILE_SIZE])
    detector = LayoutDetector(settings.id_column, settings.title_column, requires_id=False)
    rows = list(_read_rows(frame.iloc[row_indices], detector))
    # Inference of free text keeps the common words that depend on the scenes.
    for row, scene_indices in zip(rows, links[row_indices].tolil().rows, strict=True):
        row.add_cells(_TARGET_PROPERTY, [f"class{index}" for index in scene_indices])
    cell_lists = pa.concat_arrays([batch["cells"] for batch in to_raw_batches(rows)])
    context = ReadContext("X", detector, columns=[_TARGET_PROPERTY])
    settings = settings.model_copy(update={"scenes": [_TARGET_PROPERTY]})
    schema, inferrer, _ = resolve_file_schema(cell_lists, settings, context)
    # Every column of a frame is present at prediction time, so none of them is leakage.
    leaked_properties = {
        name: inferrer.property_settings.get(name, PropertySettings()).model_copy(
            update={"keep": True}
        )
        for name, property_schema in schema.properties.items()
        if LEAKAGE_REASON in (property_schema.dropped, property_schema.pruned)
    }
    if leaked_properties:
        settings = settings.model_copy(
            update={"property": inferrer.property_settings | leaked_properties}
        )
        schema, inferrer, _ = resolve_file_schema(cell_lists, settings, context)
    return schema, {name: column.display_name for name, column in inferrer.profile.columns.items()}


def _read_rows(frame: pd.DataFrame, detector: LayoutDetector) -> Iterator[RawRow]:
    """Yield a raw row for each row of `frame`. Its id is its index, so that none is merged."""
    names = [str(name) for name in frame.columns]
    columns = [convert_to_list(frame.iloc[:, index]) for index in range(len(names))]
    for index, cells in enumerate(zip(*columns, strict=True)):
        yield detector.parse_record(dict(zip(names, cells, strict=True)))._replace(id=str(index))


def _prepare_products(
    frame: pd.DataFrame, schema: CatalogueSchema
) -> tuple[pa.Table, BatchPreparer]:
    """Return the products of `frame` with their `key`, and the preparer that counted features."""
    detector = LayoutDetector(
        schema.id_column, schema.title_column, requires_named_columns=False, requires_id=False
    )
    batches = to_raw_batches(_read_rows(frame, detector))
    if schema.structured_columns.get_column_names():
        batches = expand_batches(batches, schema.structured_columns)
    preparer = BatchPreparer(FeatureExtractor(schema))
    products = pa.Table.from_batches(
        preparer.prepare_batch(batch).append_column("key", batch["key"])
        for batch in batches
        if batch.num_rows
    )
    return products.combine_chunks(), preparer


def _list_pairs(preparer: BatchPreparer) -> list[Pair]:
    """Return the pairs that `preparer` has seen, each in its most common spelling."""
    features = list(preparer.feature_indices)
    pairs: dict[int, Pair] = {}
    for index in np.argsort(-preparer.spelling_counts, kind="stable"):
        kind, name, value, display_name, display_value, pair_id, *_ = features[index]
        if kind in PAIR_KINDS and pair_id not in pairs:
            pairs[pair_id] = Pair(kind, name, value, None, None, display_name, display_value)  # type: ignore[arg-type]
    return list(pairs.values())
