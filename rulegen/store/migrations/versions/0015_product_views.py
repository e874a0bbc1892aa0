"""The product views with the tables behind them, and the aliases of scenes."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "scene_aliases",
        sa.Column("alias", sa.Text(), primary_key=True),
        sa.Column("scene", sa.Text(), nullable=False),
        sa.Column("shown_scene", sa.Text(), nullable=False),
    )
    op.create_table(
        "product_loads",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("source_hash", sa.Text(), nullable=False),
        sa.Column("is_complete", sa.Boolean(), nullable=False),
    )
    _create_load_table(
        "loaded_products",
        sa.Column("product_id", sa.Text(), primary_key=True),
        sa.Column("title", sa.Text()),
        sa.Column("is_labelled", sa.Integer(), nullable=False),
    )
    _create_load_table(
        "loaded_links",
        sa.Column("product_id", sa.Text(), primary_key=True),
        sa.Column("scene", sa.Text(), primary_key=True),
        sa.Column("shown_scene", sa.Text(), nullable=False),
    )
    _create_load_table(
        "loaded_vocabulary",
        sa.Column("pair_index", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Text())
            for name in ("property", "value", "shown_property", "shown_value")
        ),
        sa.Column("number", sa.Double()),
    )
    _create_load_table(
        "loaded_pairs",
        sa.Column("product_id", sa.Text(), primary_key=True),
        sa.Column("pair_index", sa.Integer(), primary_key=True),
    )
    for name, query in _build_view_queries().items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _create_load_table(name: str, *columns: sa.Column) -> None:
    load_id = sa.Column("load_id", sa.Integer(), primary_key=True)
    op.create_table(name, load_id, *columns, sqlite_with_rowid=False)


def _build_view_queries() -> dict[str, str]:
    product_load, pair_load = (
        f"(SELECT max(id) FROM product_loads WHERE part = '{part}' AND is_complete)"
        for part in ("products", "pairs")
    )
    return {
        "products": f"""
            SELECT p.product_id, p.title, p.is_labelled, l.run_id
            FROM loaded_products p JOIN product_loads l ON l.id = p.load_id
            WHERE p.load_id = {product_load}
            UNION ALL
            SELECT g.product_id, NULLIF(t.title, ''), NULL, NULL
            FROM (
                SELECT DISTINCT product_id FROM links_given k
                WHERE NOT EXISTS (SELECT 1 FROM pending_outputs o WHERE o.id = k.output_id)
            ) g
            LEFT JOIN product_titles t ON t.product_id = g.product_id
            WHERE NOT EXISTS (
                SELECT 1 FROM loaded_products p
                WHERE p.load_id = {product_load} AND p.product_id = g.product_id
            )
        """,
        "product_scenes": f"""
            SELECT s.product_id, s.shown_scene AS scene, s.scene AS scene_key,
                'positive' AS label, NULL AS rule_id, NULL AS state, v.verdict
            FROM loaded_links s
            LEFT JOIN link_verdicts v ON v.product_id = s.product_id AND v.scene_key = s.scene
            WHERE s.load_id = {product_load}
            UNION ALL
            SELECT g.product_id, g.scene, g.scene_key, g.label, g.rule_id, g.state, g.verdict
            FROM given_links g
            WHERE g.state IN ('written', 'returned', 'stale') AND NOT EXISTS (
                SELECT 1 FROM loaded_links s WHERE s.load_id = {product_load}
                    AND s.product_id = g.product_id AND s.scene = g.scene_key
            )
        """,
        "product_pairs": f"""
            SELECT p.product_id, v.kind, v.shown_property AS property, v.property AS property_key,
                v.shown_value AS value, v.value AS value_key, v.number, l.run_id
            FROM loaded_pairs p
            JOIN loaded_vocabulary v ON v.load_id = p.load_id AND v.pair_index = p.pair_index
            JOIN product_loads l ON l.id = p.load_id
            WHERE p.load_id = {pair_load}
        """,
    }
