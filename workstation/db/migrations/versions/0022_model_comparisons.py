"""Add the comparisons of models, with their overrides."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "model_comparisons",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("model_sha256", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("lost_drone_count", _INTEGER, nullable=False),
        sa.Column("overridden_at", sa.DateTime()),
        sa.Column("overridden_by", sa.Text()),
        sa.Column("override_reason", sa.Text()),
        sa.UniqueConstraint("model_sha256", "uid"),
    )
