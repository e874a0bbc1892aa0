"""Merges the raw rows that share a product id, and counts the rows that were skipped."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from upath import UPath

from rulegen.catalogue.columns import ROW_NUMBER_PATTERN
from rulegen.catalogue.features import parse_cell_items
from rulegen.catalogue.raw_rows import RowRole
from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.errors import CatalogueError
from rulegen.io.dataframes import RecordBatches, get_sql_functions, map_batches, materialise_frame
from rulegen.text.normalisation import normalise_text

_CONTENT_HASH_SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "title", "content_hash")])
_ROWS_PER_PARTITION = 250_000
_MAX_PARTITION_COUNT = 8
_MAX_TITLE_COMPARISONS = 1000


class SparkWorkerError(CatalogueError):
    """An error raised on a Spark worker, which does not know the line number."""


class _RowCounts(NamedTuple):
    rows_by_role: Counter[int]
    ids_by_role: Counter[int]
    skipped_rows_by_reason: Counter[SkipReason]
    has_archived_rows: bool


def merge_rows(
    rows: DataFrame,
    source_name: str,
    scene_columns: set[str],
    scratch_directory: UPath,
    keeps_archived: bool,
) -> tuple[DataFrame, int, Counter[SkipReason]]:
    """Return one of the raw `rows` per product, the product count, and the skipped row counts.

    Raise CatalogueError if there is no product, or if two different products share an id. Rows
    that differ only in `scene_columns` are the same product. Archived products are skipped, unless
    `keeps_archived`.
    """
    counts = _count_rows(rows)
    products, product_count, skipped_row_counts = _merge_counted_rows(
        rows, counts, source_name, scene_columns, scratch_directory
    )
    if counts.has_archived_rows and not keeps_archived:
        products = products.where("NOT is_archived")
        active_count = products.count()
        if not active_count:
            raise CatalogueError(
                f"{source_name} has no products that are not archived. Export the active products."
            )
        skipped_row_counts[SkipReason.ARCHIVED] += product_count - active_count
        product_count = active_count
    return products, product_count, skipped_row_counts


def _merge_counted_rows(
    rows: DataFrame,
    counts: _RowCounts,
    source_name: str,
    scene_columns: set[str],
    scratch_directory: UPath,
) -> tuple[DataFrame, int, Counter[SkipReason]]:
    """Return the result of `merge_rows`, with archived products, for `rows` and their `counts`."""
    F = get_sql_functions(rows)
    role_column = F.col("role")
    row_counts, id_counts, skipped_row_counts, _ = counts
    rows = rows.where(role_column < int(RowRole.SKIPPED))
    if row_counts.keys() <= {RowRole.LINK}:
        raise CatalogueError(f"{source_name} has no products. Export them again.")
    if len(row_counts) == 1 and row_counts == id_counts:
        return rows, row_counts.total(), skipped_row_counts

    if duplicate_count := row_counts[RowRole.PRODUCT] - id_counts[RowRole.PRODUCT]:
        product_rows = rows.where(role_column == int(RowRole.PRODUCT))
        _check_duplicate_contents(product_rows, source_name, scene_columns)
        skipped_row_counts[SkipReason.DUPLICATE] += duplicate_count
    merged = _merge_by_id(rows, row_counts.total(), scratch_directory)
    _check_merged_titles(merged, source_name)
    is_product = role_column != int(RowRole.LINK)
    [(product_count, orphan_link_count)] = merged.agg(
        F.count(F.when(is_product, 1)), F.sum(F.when(~is_product, F.col("row_count")).otherwise(0))
    ).collect()
    skipped_row_counts[SkipReason.UNKNOWN_PRODUCT] += orphan_link_count
    skipped_row_counts[SkipReason.MERGED] += (
        row_counts[RowRole.PRODUCT] + row_counts[RowRole.PART] - duplicate_count - product_count
    )
    products = merged.where(is_product).drop("row_count", "last_title")
    return products, product_count, +skipped_row_counts  # Unary plus removes the zero counts.


def _count_rows(rows: DataFrame) -> _RowCounts:
    """Return the counts of `rows` by role, of distinct ids by role, and of skips by reason.

    Raise SparkWorkerError if `rows` contains an error row.
    """
    F = get_sql_functions(rows)
    message_column = F.when(F.col("role") >= int(RowRole.SKIPPED), F.col("title")).alias("message")
    groups = rows.groupBy("role", message_column).agg(
        F.count("id"), F.count_distinct("key"), F.max("is_archived")
    )
    row_counts: Counter[int] = Counter()
    id_counts: Counter[int] = Counter()
    skipped_row_counts: Counter[SkipReason] = Counter()
    has_archived_rows = False
    for role, message, row_count, id_count, is_archived in groups.collect():
        has_archived_rows |= is_archived
        if role == RowRole.ERROR:
            raise SparkWorkerError(message)
        if role == RowRole.SKIPPED:
            skipped_row_counts[SkipReason(message)] += row_count
        else:
            row_counts[role], id_counts[role] = row_count, id_count
    return _RowCounts(row_counts, id_counts, skipped_row_counts, has_archived_rows)


def _merge_by_id(rows: DataFrame, row_count: int, scratch_directory: UPath) -> DataFrame:
    """Return `rows` grouped by id, with the additional columns `last_title` and `row_count`."""
    F = get_sql_functions(rows)
    title = F.when(F.col("title") != "", F.col("title"))
    titled_row_image = F.when(F.col("title") != "", F.col("image_url"))
    skus = F.sort_array(F.array_distinct(F.flatten(F.collect_list("variant_skus"))))
    # The embedded engine holds every group in memory, so a large catalogue is hash-partitioned.
    partition_count = min(_MAX_PARTITION_COUNT, 1 + row_count // _ROWS_PER_PARTITION)
    for partition_index in range(partition_count):
        groups = rows.where(F.col("key") % partition_count == partition_index).groupBy("id", "key")
        partition = groups.agg(
            F.coalesce(F.min(title), F.lit("")).alias("title"),
            F.max(title).alias("last_title"),
            F.min("role").alias("role"),
            F.flatten(F.collect_list("cells")).alias("cells"),
            F.coalesce(F.min(titled_row_image), F.min("image_url")).alias("image_url"),
            skus.alias("variant_skus"),
            F.max("is_archived").alias("is_archived"),
            F.count("id").alias("row_count"),
        )
        # Each call appends to the directory, and returns a frame of all its files.
        merged = materialise_frame(partition, scratch_directory / "merged")
    return merged


def _check_duplicate_contents(rows: DataFrame, source_name: str, scene_columns: set[str]) -> None:
    """Raise CatalogueError if two `rows` share an id and differ outside `scene_columns`."""
    F = get_sql_functions(rows)
    duplicate_keys = rows.groupBy("key").count().where(F.col("count") > 1).select("key")
    hashes = map_batches(
        rows.join(duplicate_keys, "key", "left_semi"),
        partial(_hash_contents, scene_columns),
        _CONTENT_HASH_SCHEMA,
    )
    is_conflict = (F.min("content_hash") != F.max("content_hash")).alias("is_conflict")
    groups = hashes.groupBy("id").agg(F.min("title"), F.max("title"), is_conflict)
    if conflicts := groups.where("is_conflict").orderBy("id").limit(1).collect():
        product_id, first_title, last_title, _ = conflicts[0]
        raise _build_conflict_error(source_name, product_id, first_title, last_title)


def _check_merged_titles(merged: DataFrame, source_name: str) -> None:
    """Raise CatalogueError if a product of `merged` combines rows with different titles."""
    candidates = merged.select("id", "title", "last_title").where("title != last_title")
    rows = candidates.orderBy("id").limit(_MAX_TITLE_COMPARISONS).collect()
    for product_id, first_title, last_title in rows:
        if first_title.strip() and normalise_text(first_title) != normalise_text(last_title):
            raise _build_conflict_error(source_name, product_id, first_title, last_title)


def _build_conflict_error(
    source_name: str, product_id: str, first_title: str, last_title: str
) -> CatalogueError:
    titles = f" ('{first_title[:60]}' and '{last_title[:60]}')" if first_title != last_title else ""
    return CatalogueError(
        f"{source_name}: the id '{product_id}' is on two different products{titles}. "
        "Give each a unique id, or name a column of unique ids with --id-column."
    )


def _hash_contents(scene_columns: set[str], batches: RecordBatches) -> Iterator[pa.RecordBatch]:
    """Yield the id, title and content hash of each raw row of `batches`.

    The hash excludes `scene_columns`, because a source may repeat a product once for each link,
    and row numbers.
    """
    default_schema = PropertySchema()
    for batch in batches:
        content_hashes = []
        for title, cells in zip(
            batch["title"].to_pylist(), batch["cells"].to_pylist(), strict=True
        ):
            items = {
                (name, item.value)
                for cell in cells
                if (name := normalise_text(cell["property"])) not in scene_columns
                and not (cell["value"].isdecimal() and ROW_NUMBER_PATTERN.fullmatch(name))
                for item in parse_cell_items(cell["value"], default_schema, ".")
            }
            content = repr((normalise_text(title), sorted(items)))
            content_hashes.append(hashlib.blake2b(content.encode(), digest_size=8).hexdigest())
        text_columns = [batch[name].cast(pa.string()) for name in ("id", "title")]
        yield pa.record_batch([*text_columns, content_hashes], _CONTENT_HASH_SCHEMA)
