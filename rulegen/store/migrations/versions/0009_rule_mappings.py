"""Marks the measurements of rules that map a property's values to scenes."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("measurements", sa.Column("mapping", sa.Text))
