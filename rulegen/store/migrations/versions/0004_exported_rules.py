"""The rules that were exported to an external system."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "exported_rules",
        sa.Column("rule_id", sa.Text(), sa.ForeignKey("rules.id"), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("exported_at", sa.DateTime(), nullable=False),
    )
