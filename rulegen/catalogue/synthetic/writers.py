"""Writes a synthetic shop's products, in chunks, and its planted rules."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rulegen.catalogue.synthetic.planted_rules import PlantedNegation, PlantedSet, PlantedValue
from rulegen.catalogue.synthetic.properties import MISSING_INDEX
from rulegen.catalogue.synthetic.shop import ProductChunk, Shop
from rulegen.console import show_progress
from rulegen.errors import SettingsError
from rulegen.io.atomic import open_atomic

_encode_json = partial(json.dumps, ensure_ascii=False)


def write_catalogue(shop: Shop, path: str | Path, products: int, batch: int = 0) -> None:
    """Write `products` products of `shop` to `path`. Each `batch` is an independent sample.

    The extension of `path` selects the format: .jsonl, .jsonl.gz or .parquet.
    """
    path = Path(path)
    if not path.name.lower().endswith((".jsonl", ".ndjson", ".json", ".gz", ".parquet")):
        raise SettingsError(f"{path}: end the name with .jsonl, .jsonl.gz or .parquet.")
    chunks = _track_progress(shop.generate_chunks(products, batch), products)
    with open_atomic(path) as file:
        if path.suffix.lower() == ".parquet":
            _write_parquet(shop, chunks, file)
        else:
            _write_json_lines(shop, chunks, file, use_gzip=path.suffix.lower() == ".gz")


def write_planted_rules(shop: Shop, path: str | Path) -> None:
    """Write `shop.rules` to `path` as a JSON array of `scene` and `body`, a value by property."""
    rules = [
        {"scene": rule.scene, "body": {name: _encode_value(value) for name, value in rule.body}}
        for rule in shop.rules
    ]
    with open_atomic(str(path)) as file:
        file.write(_encode_json(rules, indent=1).encode() + b"\n")


def _encode_value(value: PlantedValue) -> str | dict[str, object]:
    match value:
        case PlantedSet():
            return {"in": value.values, "at_least": value.min_count}
        case PlantedNegation():
            return {"not": value.value}
    return value


def _write_parquet(shop: Shop, chunks: Iterable[ProductChunk], file: IO[bytes]) -> None:
    """Write `chunks` to `file` as Parquet, with the properties of `shop` in one struct column."""
    values_by_property = {
        name: pa.array(distribution.values) for name, distribution in shop.properties.items()
    }
    attributes_type = pa.struct(
        [(name, values.type) for name, values in values_by_property.items()]
    )
    schema = pa.schema(
        {
            "id": pa.string(),
            "title": pa.string(),
            "attributes": attributes_type,
            "scenes": pa.list_(pa.string()),
        }
    )
    with pq.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            attributes = pa.StructArray.from_arrays(
                _take_values(values_by_property, chunk), list(values_by_property)
            )
            table = pa.table([chunk.ids, chunk.titles, attributes, chunk.scenes], schema)
            writer.write_table(table)


def _write_json_lines(
    shop: Shop, chunks: Iterable[ProductChunk], file: IO[bytes], use_gzip: bool
) -> None:
    """Write `chunks` to `file` as JSON Lines. Each distinct value is encoded only once."""
    members_by_property = {
        name: pa.array(
            [f"{_encode_json(name)}: {_encode_json(value)}" for value in distribution.values]
        )
        for name, distribution in shop.properties.items()
    }
    # Without a file name or timestamp in the gzip header, the output is reproducible.
    with (
        gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0)
        if use_gzip
        else nullcontext(file)
    ) as output:
        for chunk in chunks:
            output.write(_encode_chunk(chunk, members_by_property))


def _encode_chunk(chunk: ProductChunk, members_by_property: dict[str, pa.Array]) -> pa.Buffer:
    """Return `chunk` as JSON Lines. `members_by_property` holds `"name": value` for each value."""
    members = _take_values(members_by_property, chunk)
    attributes = pc.binary_join_element_wise(*members, ", ", null_handling="skip")
    scene_names = chunk.scenes.values.dictionary_encode()
    quoted_names = pa.array(map(_encode_json, scene_names.dictionary.to_pylist()), pa.string())
    scenes = pa.ListArray.from_arrays(chunk.scenes.offsets, quoted_names.take(scene_names.indices))
    # Ids and titles come from the fixed vocabulary, which needs no JSON escaping.
    lines = pc.binary_join_element_wise(
        *('{"id": "', chunk.ids, '", "title": "', chunk.titles),
        *('", "attributes": {', attributes),
        *('}, "scenes": [', pc.binary_join(scenes, ", "), "]}\n"),
        "",
    )
    line_list = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
    return pc.binary_join(line_list, "")[0].as_buffer()


def _take_values(values_by_property: dict[str, pa.Array], chunk: ProductChunk) -> list[pa.Array]:
    """Return, for each property, its entry for each product of `chunk`, or null if missing."""
    return [
        values_by_property[name].take(pa.array(indices, mask=indices == MISSING_INDEX))
        for name, indices in chunk.value_indices.items()
    ]


def _track_progress(chunks: Iterable[ProductChunk], product_count: int) -> Iterator[ProductChunk]:
    """Yield `chunks`, advancing a progress bar of `product_count` products."""
    with show_progress("Generating products", product_count) as advance_progress:
        for chunk in chunks:
            yield chunk
            advance_progress(len(chunk.ids))
