"""Groups the rows of `rule_pairs` into conditions. Each existing pair is a condition."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for column in (
        sa.Column("condition_index", sa.Integer, nullable=False, server_default="0"),
        sa.Column("min_count", sa.Integer, nullable=False, server_default="1"),
        sa.Column("is_negated", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("rule_pairs", column)
    op.execute("UPDATE rule_pairs SET condition_index = position")
