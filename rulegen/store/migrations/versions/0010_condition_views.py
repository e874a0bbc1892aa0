"""Adds `current_rule_conditions`, and keeps one row for each condition in `current_rule_pairs`."""

from importlib import import_module

from alembic import op

revision = "0010"
down_revision = "0009"

_views_0003 = import_module("rulegen.store.migrations.versions.0003_views")

_PAIR_COUNT = "(SELECT count(*) FROM rule_pairs p WHERE p.rule_id = u.id)"
_CONDITION_COUNT = _PAIR_COUNT.replace("*", "DISTINCT p.condition_index")
# No product has this value. A null could make a comparison pass, as in NOT EXISTS (... <> ...).
_PLACEHOLDER = "'see current_rule_conditions'"


def upgrade() -> None:
    op.execute(f"CREATE VIEW current_rule_conditions AS {_build_conditions_query()}")
    views = {"current_rules": _build_rules_query(), "current_rule_pairs": _build_pairs_query()}
    for name, query in views.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # This keeps the grants.
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")


def _build_rules_query() -> str:
    """Return the query of revision 0006, in which `pairs` now counts conditions."""
    query = _views_0003._build_rules_query().replace(_PAIR_COUNT, _CONDITION_COUNT)
    return f"""
        SELECT v.*, t.returned_links, t.removed_links,
            1.0 * t.removed_links / NULLIF(t.returned_links + t.removed_links, 0) AS removal_rate
        FROM ({query}) v LEFT JOIN measurements t ON t.run_id = v.run_id AND t.rule_id = v.rule_id
    """


def _build_conditions_query() -> str:
    return f"""
        SELECT p.rule_id, p.condition_index + 1 AS position, p.min_count,
            {_views_0003._cast_boolean("p.is_negated")} AS is_negated, p.kind,
            NULLIF(COALESCE(NULLIF(p.shown_property, ''), p.property), '') AS property,
            NULLIF(COALESCE(NULLIF(p.shown_value, ''), p.value), '') AS value,
            NULLIF(p.property, '') AS property_key, NULLIF(p.value, '') AS value_key,
            {_views_0003._cast_numeric("p.low")} AS low,
            {_views_0003._cast_numeric("p.high")} AS high
        FROM rule_pairs p
        WHERE p.rule_id IN (SELECT rule_id FROM current_rules)
    """


def _build_pairs_query() -> str:
    """Return a row for each condition. No product satisfies that of a set or an exception."""
    is_pair = "count(*) = 1 AND c.is_negated = 0"
    return f"""
        SELECT c.rule_id, c.position,
            CASE WHEN {is_pair} THEN min(c.kind) WHEN c.is_negated = 1 THEN 'not' ELSE 'set' END
                AS kind,
            min(c.property) AS property,
            CASE WHEN {is_pair} THEN min(c.value) ELSE {_PLACEHOLDER} END AS value,
            min(c.property_key) AS property_key,
            CASE WHEN {is_pair} THEN min(c.value_key) ELSE {_PLACEHOLDER} END AS value_key,
            CASE WHEN {is_pair} THEN min(c.low) END AS low,
            CASE WHEN {is_pair} THEN min(c.high) END AS high
        FROM current_rule_conditions c
        GROUP BY c.rule_id, c.position, c.is_negated
    """
