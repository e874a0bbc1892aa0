"""Delivery states and labels of predicted links, pending outputs, and removal counts."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0006"
down_revision = "0005"

_views_0003 = import_module("rulegen.store.migrations.versions.0003_views")


def upgrade() -> None:
    for column in (
        sa.Column("state", sa.Text(), nullable=False, server_default="written"),
        sa.Column("is_censored", sa.Boolean(), nullable=False, server_default=sa.true()),
        sa.Column("output_id", sa.Text()),
        sa.Column("returned_at", sa.DateTime()),
        sa.Column("listed_at", sa.DateTime()),
    ):
        op.add_column("links_given", column)
    op.create_table(
        "pending_outputs",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("location", sa.Text()),
        sa.Column("file_hash", sa.Text()),
    )
    for table in ("runs", "scenes", "measurements"):
        for name in ("returned_links", "removed_links"):
            op.add_column(
                table, sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
            )
    # A Shopify collection writes nothing into a product export.
    op.execute("DELETE FROM exported_rules WHERE target = 'shopify'")
    # Links that were stored together came from one output.
    op.execute("UPDATE links_given SET output_id = CAST(given_at AS TEXT)")
    if workspace_root := context.config.attributes.get("workspace_root"):
        _restore_provenance(workspace_root / "runs")
    _replace_views()


def _restore_provenance(runs_directory: Any) -> None:
    """Fill in `is_censored` and `state` from the files of the runs that are still there."""
    connection = op.get_bind()
    links = sa.table(
        "links_given",
        *map(sa.column, ("product_id", "scene", "state", "is_censored", "given_at", "returned_at")),
    )
    is_link = (links.c.product_id == sa.bindparam("p")) & (links.c.scene == sa.bindparam("s"))
    mark_negative = links.update().where(is_link).values(is_censored=False)
    mark_returned = (
        links.update().where(is_link).values(state="returned", returned_at=links.c.given_at)
    )
    predictions = connection.execute(
        sa.select(links.c.product_id, links.c.scene, links.c.given_at)
    ).all()
    runs = connection.execute(sa.text("SELECT id, published_at FROM runs ORDER BY 2 DESC")).all()
    for run_id, published_at in runs if predictions else ():
        directory = runs_directory / run_id
        returned = [
            {"p": product_id, "s": scene}
            for product_id, scene in _read_rows(directory / "returned-links")
        ]
        censored = set(_read_rows(directory / "unjudged-links"))
        labelled = {
            product_id
            for product_id, scenes in _read_rows(directory / "products", "id", "scenes")
            if scenes
        }
        # Labelled in a run before the prediction, or left a miss by a run after it.
        negatives = [
            {"p": product_id, "s": scene}
            for product_id, scene, given_at in predictions
            if product_id in labelled and published_at <= given_at
        ]
        negatives += [
            link
            for link in returned
            if link["p"] in labelled and (link["p"], link["s"]) not in censored
        ]
        for statement, rows in ((mark_negative, negatives), (mark_returned, returned)):
            if rows:
                connection.execute(statement, rows)


def _read_rows(directory: Any, *columns: str) -> Iterator[tuple]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for path in directory.glob("*.parquet"):
        try:
            table = pq.read_table(pa.BufferReader(path.read_bytes()), columns=list(columns) or None)
        except pa.ArrowInvalid:  # A damaged run must not keep the store from opening.
            continue
        yield from zip(*table.to_pydict().values(), strict=True)


def _replace_views() -> None:
    """Append columns to five views. PostgreSQL keeps the grants of a view that is replaced."""
    removal_columns = (
        "t.returned_links, t.removed_links, "
        "1.0 * t.removed_links / NULLIF(t.returned_links + t.removed_links, 0) AS removal_rate"
    )
    rule_join = "measurements t ON t.run_id = v.run_id AND t.rule_id = v.rule_id"
    views = {
        "published_runs": (_views_0003._build_runs_query(), "runs t ON t.id = v.run_id"),
        "run_scenes": (
            _views_0003._build_scenes_query(),
            "scenes t ON t.run_id = v.run_id AND t.scene = v.scene_key",
        ),
        "rule_measurements": (_views_0003._build_measurements_query(), rule_join),
        "current_rules": (_views_0003._build_rules_query(), rule_join),
    }
    queries = {
        name: f"SELECT v.*, {removal_columns} FROM ({query}) v LEFT JOIN {join}"
        for name, (query, join) in views.items()
    }
    queries["given_links"] = f"""
        SELECT v.*, t.state, CASE WHEN t.is_censored THEN 'censored' ELSE 'negative' END AS label
        FROM ({_views_0003._build_links_query()}) v
        JOIN links_given t ON t.product_id = v.product_id AND t.scene = v.scene_key
        WHERE NOT EXISTS (SELECT 1 FROM pending_outputs o WHERE o.id = t.output_id)
    """
    for name, query in queries.items():
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
