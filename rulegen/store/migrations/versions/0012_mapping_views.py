"""Appends `mapping` to the view `current_rules`."""

from importlib import import_module

from alembic import op

revision = "0012"
down_revision = "0011"

_views_0010 = import_module("rulegen.store.migrations.versions.0010_condition_views")


def upgrade() -> None:
    query = _build_rules_query()
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW current_rules")
        op.execute(f"CREATE VIEW current_rules AS {query}")
    else:  # This keeps the grants.
        op.execute(f"CREATE OR REPLACE VIEW current_rules AS {query}")


def _build_rules_query() -> str:
    return f"""
        SELECT w.*, x.mapping FROM ({_views_0010._build_rules_query()}) w
        LEFT JOIN measurements x ON x.run_id = w.run_id AND x.rule_id = w.rule_id
    """
