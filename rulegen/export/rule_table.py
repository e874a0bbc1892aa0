"""The rules as a table, with the columns of `rulegen rules`."""

from collections.abc import Sequence
from typing import IO, Any

from rulegen.io.writers import TABLE_WRITERS, TableRows
from rulegen.rules.condition import Condition, condition_to_dict
from rulegen.rules.pair import Pair
from rulegen.store import StoredRule
from rulegen.store.listing import RULE_COLUMNS, rule_to_dict, rule_to_structured_dict

_PAIR_TEXT_FIELDS = ("kind", "property", "value")
_PAIR_NUMBER_FIELDS = ("low", "high")


def write_rule_table(rules: Sequence[StoredRule], format: str, file: IO[bytes]) -> None:
    """Write `rules` to `file` in `format`. JSON and Parquet also get `pairs` and `conditions`."""
    rows = []
    for stored in rules:
        if format in ("csv", "xlsx"):
            row = rule_to_dict(stored)
            rows.append(row | {"body": " AND ".join(row["body"])})
        else:
            pairs = list(map(_build_pairs_entry, stored.rule.body))
            rows.append(rule_to_structured_dict(stored) | {"pairs": pairs})
    if format == "parquet":
        _write_parquet(rows, file)
    else:
        TABLE_WRITERS[format](TableRows(list(rows[0]), (list(row.values()) for row in rows)), file)


def _build_pairs_entry(condition: Condition) -> dict[str, Any]:
    """Return the entry of `pairs` for `condition`.

    A set or an exception has its own `kind` and a placeholder value, so that a program which
    treats `pairs` as a conjunction fails or matches nothing.
    """
    if isinstance(condition, Pair):
        return condition_to_dict(condition)["pairs"][0]
    entry = {"kind": condition.kind, "property": condition.property, "value": "see conditions"}
    return entry | dict.fromkeys(_PAIR_NUMBER_FIELDS)


def _write_parquet(rows: list[dict[str, Any]], file: IO[bytes]) -> None:
    """Write `rows` with a fixed schema, so that an all-null column keeps its type."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pair_types = dict.fromkeys(_PAIR_TEXT_FIELDS, pa.string()) | dict.fromkeys(
        _PAIR_NUMBER_FIELDS, pa.float64()
    )
    types = dict.fromkeys(RULE_COLUMNS, pa.float64())
    types |= dict.fromkeys(["id", "scene", "status", "decay", "held_back"], pa.string())
    types |= dict.fromkeys(["hits", "matches", "unlabelled_matches"], pa.int64())
    pairs_type = pa.list_(pa.struct(pair_types))
    condition_types = {"min_count": pa.int64(), "is_negated": pa.bool_(), "pairs": pairs_type}
    types |= {"body": pa.list_(pa.string()), "pairs": pairs_type}
    types |= {"conditions": pa.list_(pa.struct(condition_types))}
    pq.write_table(pa.Table.from_pylist(rows, pa.schema(types)), file)
