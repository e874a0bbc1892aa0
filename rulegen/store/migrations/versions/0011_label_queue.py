"""The label queue, which takes over the suggestions, and the estimates of live precision."""

from datetime import UTC, datetime
from importlib import import_module

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_views_0003 = import_module("rulegen.store.migrations.versions.0003_views")


def upgrade() -> None:
    _copy_suggestions(_create_question_table())
    op.create_table(
        "product_titles",
        sa.Column("product_id", sa.Text(), primary_key=True),
        *_build_required_columns(sa.Text(), "title"),
    )
    op.create_table(
        "live_estimates",
        sa.Column("scope", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("scene", sa.Text()),
        *(sa.Column(f"precision{suffix}", sa.Double()) for suffix in ("", "_low", "_high")),
        *_build_required_columns(
            sa.BigInteger(),
            "link_count",
            "checked_count",
            "yes_count",
            "skipped_count",
            "unsampled_count",
        ),
        *_build_required_columns(sa.DateTime(), "measured_at"),
    )
    _create_views()
    op.drop_table("suggestions")


def _build_required_columns(column_type: sa.types.TypeEngine, *names: str) -> list[sa.Column]:
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _create_question_table() -> sa.Table:
    table = op.create_table(
        "label_questions",
        sa.Column("id", sa.Integer(), primary_key=True),
        *_build_required_columns(sa.Text(), "kind", "product_id", "scene", "shown_scene", "title"),
        *_build_required_columns(sa.Boolean(), "is_linked", "is_manual_link"),
        sa.Column("probability", sa.Double()),
        *_build_required_columns(sa.Double(), "priority"),
        *_build_required_columns(sa.Text(), "reason_code"),
        *_build_required_columns(sa.JSON(), "reason_parameters"),
        sa.Column("run_id", sa.Text(), sa.ForeignKey("runs.id")),
        *_build_required_columns(sa.DateTime(), "asked_at"),
        sa.Column("draw_id", sa.Text()),
        sa.Column("inclusion_probability", sa.Double()),
        sa.Column("draw_parameters", sa.JSON()),
        sa.Column("answer", sa.Text()),
        sa.Column("reviewer", sa.Text()),
        sa.Column("answered_at", sa.DateTime()),
        sa.Column("action", sa.Text(), index=True),
        sa.Column("undo_data", sa.JSON()),
        sa.CheckConstraint("answer IN ('yes', 'no')", name="known_answer"),
    )
    op.create_index("ix_label_questions_link", "label_questions", ["product_id", "scene"])
    op.create_index("ix_label_questions_priority", "label_questions", ["kind", "priority"])
    return table


def _copy_suggestions(questions: sa.Table) -> None:
    """Insert each suggestion into `questions`, with the verdict on its link as the answer."""
    query = sa.text("""
        SELECT s.*, d.verdict, d.reviewer, d.made_at
        FROM suggestions s LEFT JOIN link_decisions d
        ON d.product_id = s.product_id AND d.scene = s.scene AND d.verdict <> 'open'
            AND d.revision = (
                SELECT MAX(l.revision) FROM link_decisions l
                WHERE l.product_id = s.product_id AND l.scene = s.scene
            )
        ORDER BY s.product_id, s.scene
    """).columns(path=sa.JSON(), made_at=sa.DateTime())
    migration_time = datetime.now(UTC).replace(tzinfo=None)
    rows = [
        {
            "kind": "suggestion",
            "product_id": row.product_id,
            "scene": row.scene,
            "shown_scene": row.shown_scene,
            "title": row.title,
            "is_linked": False,
            "is_manual_link": False,
            "probability": row.score,
            "priority": row.score,
            "reason_code": "graph_path",
            "reason_parameters": {"path": row.path},
            "run_id": row.run_id,
            "asked_at": row.made_at or migration_time,
            "answer": {"confirmed": "yes", "exempt": "no"}.get(row.verdict),
            "reviewer": row.reviewer,
            "answered_at": row.made_at,
        }
        for row in op.get_bind().execute(query)
    ]
    op.bulk_insert(questions, rows)


def _create_views() -> None:
    cast_numeric, cast_time = _views_0003._cast_numeric, _views_0003._cast_time
    suggestion_query = f"""
        SELECT q.product_id, q.shown_scene AS scene, q.scene AS scene_key,
            {cast_numeric("q.probability")} AS score, q.run_id,
            (SELECT v.verdict FROM link_verdicts v
                WHERE v.product_id = q.product_id AND v.scene_key = q.scene) AS verdict
        FROM label_questions q WHERE q.kind = 'suggestion'
    """
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW suggested_links")
    # PostgreSQL keeps the grants of a view that is replaced.
    replace_clause = "" if op.get_bind().dialect.name == "sqlite" else "OR REPLACE"
    op.execute(f"CREATE {replace_clause} VIEW suggested_links AS {suggestion_query}")
    op.execute(f"""
        CREATE VIEW label_queue AS
        SELECT q.kind, q.product_id, q.title, q.shown_scene AS scene, q.scene AS scene_key,
            {cast_numeric("q.probability")} AS probability,
            {cast_numeric("q.inclusion_probability")} AS inclusion_probability,
            {cast_time("q.asked_at")} AS asked_at, q.answer, q.reviewer,
            {cast_time("q.answered_at")} AS answered_at
        FROM label_questions q
    """)
    op.execute(f"""
        CREATE VIEW live_precision AS
        SELECT e.scope, e.scene, CASE WHEN e.scope = 'rule' THEN e.key END AS rule_id,
            {cast_numeric("e.precision")} AS precision,
            {cast_numeric("e.precision_low")} AS precision_low,
            {cast_numeric("e.precision_high")} AS precision_high,
            e.checked_count, e.yes_count, e.skipped_count, e.link_count, e.unsampled_count,
            {cast_time("e.measured_at")} AS measured_at
        FROM live_estimates e
    """)
