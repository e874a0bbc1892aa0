"""The log of scene renames."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "scene_renames",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("old_scene", sa.Text(), nullable=False),
        sa.Column("new_scene", sa.Text(), nullable=False),
        sa.Column("reviewer", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(), nullable=False),
    )
