"""Lets a comment belong to a chain or a link as well as to a rule, and makes it undoable."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "item_comments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("item_id", sa.Text, nullable=False, index=True),
        sa.Column("action", sa.Text, nullable=False, index=True),
        sa.Column("undoes", sa.Text),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("made_at", sa.DateTime, nullable=False),
        sa.Column("comment", sa.Text, nullable=False),
    )
    op.execute(
        "INSERT INTO item_comments (item_id, action, reviewer, made_at, comment) "
        "SELECT rule_id, '', reviewer, made_at, comment FROM comments ORDER BY id"
    )
    op.drop_table("comments")
