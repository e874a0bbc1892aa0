"""Loads the current run's products from its files into the tables behind the product views."""

import hashlib
import logging
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.schema import strip_unit
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.keys import list_links
from rulegen.links.recording import MAX_ID_BYTES
from rulegen.rules.products import get_labelled_mask
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.store.product_loads import LoadPart, RowBatch, get_source_hash, replace_load
from rulegen.store.schema import loaded_links, loaded_pairs, loaded_products, loaded_vocabulary
from rulegen.workspace import Run, Workspace, artifacts

logger = logging.getLogger(__name__)


def load_products(
    workspace: Workspace, store: Store, parts: Iterable[LoadPart] = ("products", "pairs")
) -> str:
    """Load each of `parts` of the current run unless it is up to date, and return the run's id."""
    run = open_current_run(workspace, store)
    # A scene rename rewrites the files of a run, and its summary has the scenes' names.
    directory = run.get_path(artifacts.PRODUCTS)
    summary = run.load(artifacts.SUMMARY)
    source = f"{run.id} {directory.fs.du(directory.path)} {summary.scenes}"
    source_hash = hashlib.sha256(source.encode()).hexdigest()
    for part in parts:
        if get_source_hash(store.database, part) != source_hash:
            logger.info("Loading the %s of run %s", part, run.id)
            batches = _read_product_rows(run) if part == "products" else _read_pair_rows(run)
            replace_load(store.database, part, run.id, source_hash, batches)
    return run.id


def _read_product_rows(run: Run) -> Iterator[RowBatch]:
    """Yield the products of `run`, and the links that people made."""
    scene_names = {scene.key: scene.shown for scene in run.load(artifacts.SUMMARY).scenes}
    for products in _read_products(run, ["id", "title", "scenes", "has_other_tags"]):
        titles = map(_to_stored_text, products["title"].to_pylist())
        flags = get_labelled_mask(products).astype(int).tolist()
        yield loaded_products, zip(products["id"].to_pylist(), titles, flags, strict=True)
        links = zip(*(column.to_pylist() for column in list_links(products)), strict=True)
        yield loaded_links, [(key, scene, scene_names.get(scene, scene)) for key, scene in links]


def _read_pair_rows(run: Run) -> Iterator[RowBatch]:
    """Yield the vocabulary of `run` with an entry for each distinct number, and products' pairs."""
    text_columns = ["kind", "property", "value", "shown_property", "shown_value"]
    id_arrays, entry_count = [], 0
    for entries in read_parquet_batches(run.get_path(artifacts.VOCABULARY), ["id", *text_columns]):
        texts = [map(_to_stored_text, entries[name].to_pylist()) for name in text_columns]
        rows = enumerate(zip(*texts, strict=True), entry_count)
        yield loaded_vocabulary, [(index, *row, None) for index, row in rows]
        id_arrays.append(entries["id"])
        entry_count += entries.num_rows
    pair_ids = pa.chunked_array(id_arrays, pa.int64()).combine_chunks()

    number_indices: dict[tuple[str, float], int] = {}
    for products in _read_products(run, ["id", "pairs", "numbers"]):
        indices = pc.index_in(products["pairs"].flatten(), pair_ids).to_pylist()
        yield loaded_pairs, zip(_repeat_ids(products, "pairs"), indices, strict=True)
        numbers = zip(
            *(field.to_pylist() for field in products["numbers"].flatten().flatten()), strict=True
        )
        indices = [
            number_indices.setdefault(number, entry_count + len(number_indices))
            for number in numbers
        ]
        # Two values, such as 1 kg and 1000 g, can be one number.
        yield loaded_pairs, sorted(set(zip(_repeat_ids(products, "numbers"), indices, strict=True)))

    names = {entry.key: entry.shown for entry in run.load(artifacts.SUMMARY).properties}
    yield (
        loaded_vocabulary,
        (
            (index, "range", key, None, _get_display_name(key, names), None, number)
            for (key, number), index in number_indices.items()
        ),
    )


def _read_products(run: Run, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Yield `columns` of the products of `run`, except those whose id the store cannot hold."""
    skipped_count = 0
    for products in read_parquet_batches(run.get_path(artifacts.PRODUCTS), columns):
        is_too_long = pc.greater(pc.binary_length(products["id"]), MAX_ID_BYTES)
        is_invalid = pc.or_(is_too_long, pc.match_substring(products["id"], "\0"))
        skipped_count += is_invalid.true_count
        yield products.filter(pc.invert(is_invalid)).sort_by("id")
    if skipped_count:
        logger.warning(
            "the views omit %d products whose id has a NUL character or more than %d bytes.",
            skipped_count,
            MAX_ID_BYTES,
        )


def _repeat_ids(products: pa.RecordBatch, list_column: str) -> list[str]:
    """Return the product id of each item of `list_column`."""
    return products["id"].take(products[list_column].value_parent_indices()).to_pylist()


def _get_display_name(numeric_property: str, names: dict[str, str]) -> str:
    """Return the display name of `numeric_property`, which may end in a unit."""
    name = numeric_property if numeric_property in names else strip_unit(numeric_property)
    return names.get(name, name) + numeric_property.removeprefix(name)


def _to_stored_text(text: str | None) -> str | None:
    """Return `text` without NUL, which PostgreSQL refuses, or None if it is empty."""
    return text.replace("\0", "") if text else None
