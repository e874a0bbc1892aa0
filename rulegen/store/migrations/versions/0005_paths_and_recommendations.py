"""Chains, suggestions and recommendations, with their views."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _create_chain_tables()
    _create_suggestion_tables()
    _create_recommendation_tables()


def _build_required_columns(column_type: sa.types.TypeEngine, *names: str) -> list[sa.Column]:
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _is_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def _create_chain_tables() -> None:
    op.create_table(
        "chains",
        sa.Column("id", sa.Text(), primary_key=True),
        *_build_required_columns(sa.Text(), "graph", "relation"),
        *_build_required_columns(sa.JSON(), "steps"),
        *_build_required_columns(sa.BigInteger(), "walks", "matches", "hits"),
        *_build_required_columns(sa.Text(), "example"),
        *_build_required_columns(sa.Boolean(), "is_current"),
    )
    op.create_table(
        "chain_scores",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("chain_id", sa.Text(), sa.ForeignKey("chains.id"), nullable=False, index=True),
        sa.Column("score", sa.Integer()),
        sa.Column("action", sa.Text(), nullable=False, index=True),
        sa.Column("undoes", sa.Text()),
        *_build_required_columns(sa.Text(), "reviewer"),
        *_build_required_columns(sa.DateTime(), "made_at"),
        *_build_required_columns(sa.Text(), "comment"),
        sa.CheckConstraint("score BETWEEN 1 AND 5", name="chain_score_from_1_to_5"),
    )
    if _is_sqlite():
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER chain_scores_refuse_{change} BEFORE {change} ON chain_scores "
                "BEGIN SELECT RAISE(ABORT, 'rows of this table are only ever added'); END"
            )
    else:
        op.execute(
            "CREATE TRIGGER chain_scores_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE "
            "ON chain_scores EXECUTE FUNCTION refuse_change()"
        )


def _create_suggestion_tables() -> None:
    op.create_table(
        "suggestions",
        sa.Column("product_id", sa.Text(), primary_key=True),
        sa.Column("scene", sa.Text(), primary_key=True),
        *_build_required_columns(sa.Text(), "title", "shown_scene"),
        sa.Column("score", sa.Double(), nullable=False, index=True),
        *_build_required_columns(sa.JSON(), "path"),
        sa.Column("run_id", sa.Text(), sa.ForeignKey("runs.id"), nullable=False),
    )
    op.execute("""
        CREATE VIEW suggested_links AS
        SELECT s.product_id, s.shown_scene AS scene, s.scene AS scene_key,
            1.0 * CAST(s.score AS NUMERIC) AS score, s.run_id,
            (SELECT v.verdict FROM link_verdicts v
                WHERE v.product_id = s.product_id AND v.scene_key = s.scene) AS verdict
        FROM suggestions s
    """)


def _create_recommendation_tables() -> None:
    op.create_table(
        "recommendation_sets",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("scene", sa.Text()),
        sa.Column("made_at", sa.DateTime()),
    )
    op.create_table(
        "recommendations",
        sa.Column("set_id", sa.Integer(), sa.ForeignKey("recommendation_sets.id"), nullable=False),
        sa.Column("user_id", sa.Text()),
        *_build_required_columns(sa.Integer(), "rank"),
        *_build_required_columns(sa.Text(), "product_id", "title"),
        *_build_required_columns(sa.Double(), "score"),
        *_build_required_columns(sa.Text(), "basis"),
        *(sa.Column(f"because_{number}", sa.Text()) for number in (1, 2, 3)),
    )
    op.create_index("ix_recommendations_user", "recommendations", ["set_id", "user_id"])
    time = (
        "substr(s.made_at, 1, 19)"
        if _is_sqlite()
        else "to_char(s.made_at, 'YYYY-MM-DD HH24:MI:SS')"
    )
    op.execute(f"""
        CREATE VIEW next_products AS
        SELECT r.user_id, s.scene, r.rank, r.product_id, r.title,
            1.0 * CAST(r.score AS NUMERIC) AS score, r.basis,
            r.because_1, r.because_2, r.because_3, {time} AS made_at
        FROM recommendation_sets s JOIN recommendations r ON r.set_id = s.id
        WHERE s.made_at IS NOT NULL
    """)
