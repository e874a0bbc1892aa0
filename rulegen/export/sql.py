"""The rules as one SQL query over the table of products' pairs.

The same text runs on SQLite, PostgreSQL, DuckDB, Apache Spark and Sail. They have no escape
sequence, character function or name of the double type in common. So strings are percent-encoded
and decoded by the query, and numbers are literals with an exponent.
"""

import sys
from collections.abc import Collection, Iterable, Sequence

from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule

_Cell = str | int | float

# Spark substitutes ${name}, also inside a string.
_PERCENT_ENCODING = str.maketrans({character: f"%{ord(character):X}" for character in "%'\\$"})

_QUERY_TEMPLATE = r"""-- The new links that {count} rules give.
-- It reads product_pairs, from `rulegen export pairs`. Its strings are percent-encoded.
WITH encoded_heads (rule_id, scene_key, scene, condition_count, preference) AS (
{heads}
), encoded_bodies (
    rule_id, condition_index, min_count, is_negated, pair_index, kind, property, value, low, high
) AS (
{bodies}
), encoded_exemptions (product_id, scene_key) AS (
{exemptions}
), quoting AS (
    -- Both literals are valid with backslash escapes (Spark) and without them (standard SQL).
    SELECT SUBSTR('\\', 1, 1) AS backslash, '\'' -- '
    AS quoted
), symbols AS (
    SELECT backslash, SUBSTR(REPLACE(quoted, backslash, ''), 1, 1) AS apostrophe FROM quoting
), rule_heads AS (
    SELECT rule_id, condition_count, preference,
        {decoded[scene_key]},
        {decoded[scene]}
    FROM encoded_heads CROSS JOIN symbols
), rule_bodies AS (
    SELECT rule_id, condition_index, min_count, is_negated, pair_index, kind, low, high,
        {decoded[property]},
        {decoded[value]}
    FROM encoded_bodies CROSS JOIN symbols
), exemptions AS (
    SELECT
        {decoded[product_id]},
        {decoded[scene_key]}
    FROM encoded_exemptions CROSS JOIN symbols
), pair_matches AS (
    SELECT p.product_id, b.rule_id, b.condition_index, b.min_count, b.is_negated, b.pair_index
    FROM product_pairs p
    JOIN rule_bodies b ON b.kind = p.kind
        AND b.property = COALESCE(p.property, '') AND b.value = COALESCE(p.value, '')
    WHERE b.kind <> 'number'
    UNION ALL
    -- Several numbers of one product can lie in one range.
    SELECT DISTINCT
        p.product_id, b.rule_id, b.condition_index, b.min_count, b.is_negated, b.pair_index
    FROM product_pairs p
    JOIN rule_bodies b ON b.kind = p.kind AND b.property = p.property
    WHERE b.kind = 'number' AND p.number >= b.low AND p.number < b.high
), condition_matches AS (
    -- For an exception, a row means that the product has the excluded pair.
    SELECT product_id, rule_id, is_negated FROM pair_matches
    GROUP BY product_id, rule_id, condition_index, min_count, is_negated
    HAVING COUNT(*) >= min_count
), rule_matches AS (
    SELECT product_id, rule_id, COUNT(*) AS condition_count FROM condition_matches
    GROUP BY product_id, rule_id
    HAVING MAX(is_negated) = 0
), best AS (
    SELECT m.product_id, MIN(h.preference) AS preference
    FROM rule_matches m
    JOIN rule_heads h ON h.rule_id = m.rule_id AND h.condition_count = m.condition_count
    GROUP BY m.product_id, h.scene_key
), blocked AS (
    -- The view product_pairs of the store holds other values and would give wrong links. It has a
    -- column value_key, so the query fails on it with an ambiguous name.
    SELECT product_id, value AS scene_key
    FROM product_pairs CROSS JOIN (SELECT 1 AS value_key) view_guard
    WHERE kind IN ('scene', 'removed') AND value_key = 1
    UNION SELECT product_id, scene_key FROM exemptions
)
SELECT best.product_id, h.scene, h.rule_id
FROM best
JOIN rule_heads h ON h.preference = best.preference
LEFT JOIN blocked ON blocked.product_id = best.product_id AND blocked.scene_key = h.scene_key
WHERE blocked.product_id IS NULL
ORDER BY 1, 2;
"""
_NO_EXEMPTIONS = "    SELECT '' AS product_id, '' AS scene_key WHERE 1 = 0"


def build_link_query(rules: Sequence[Rule], blocked_links: Collection[tuple[str, str]]) -> str:
    """Return a query for the new links that `rules` predict, except `blocked_links`.

    If several rules predict one link, the query names the first of them in `rules`.
    """
    scenes = {rule.scene for rule in rules}
    heads: list[Sequence[_Cell]] = []
    bodies: list[Sequence[_Cell]] = []
    for preference, rule in enumerate(rules, 1):
        condition_count = sum(not condition.is_negated for condition in rule.body)
        heads.append((rule.id, rule.scene, rule.shown_scene, condition_count, preference))
        for condition_index, condition in enumerate(rule.body, 1):
            cells = (rule.id, condition_index, condition.min_count, int(condition.is_negated))
            bodies += [
                (*cells, pair_index, *_build_pair_cells(pair))
                for pair_index, pair in enumerate(condition.pairs, 1)
            ]
    exemptions = sorted(link for link in blocked_links if link[1] in scenes)
    text_columns = ("scene_key", "scene", "property", "value", "product_id")
    return _QUERY_TEMPLATE.format(
        count=len(rules),
        heads=_format_values(heads),
        bodies=_format_values(bodies),
        exemptions=_format_values(exemptions) if exemptions else _NO_EXEMPTIONS,
        decoded={column: _build_decode_expression(column) for column in text_columns},
    )


def _build_pair_cells(pair: Pair) -> tuple[_Cell, ...]:
    """Return the kind, property, value, low and high of `pair`, for the table `rule_bodies`."""
    if pair.kind != "range":
        return pair.kind, pair.property, pair.value, 0.0, 0.0
    # PostgreSQL would give a column of nulls the type text.
    low = -sys.float_info.max if pair.low is None else float(pair.low)
    high = sys.float_info.max if pair.high is None else float(pair.high)
    return "number", pair.property, "", low, high


def _build_decode_expression(column: str) -> str:
    """Return the select item that reverses `_PERCENT_ENCODING` on `column`."""
    return (
        f"REPLACE(REPLACE(REPLACE(REPLACE({column},\n"
        f"            '%27', apostrophe), '%5C', backslash), '%24', '$'), '%25', '%') AS {column}"
    )


def _format_values(rows: Iterable[Sequence[_Cell]]) -> str:
    lines = (f"    ({', '.join(map(_format_literal, row))})" for row in rows)
    return "    VALUES\n" + ",\n".join(lines)


def _format_literal(cell: _Cell) -> str:
    if isinstance(cell, str):
        return f"'{cell.translate(_PERCENT_ENCODING)}'"
    # Without an exponent, a database may parse 0.1 as a decimal and round it.
    return f"{cell!r}e0" if isinstance(cell, float) and "e" not in repr(cell) else repr(cell)
