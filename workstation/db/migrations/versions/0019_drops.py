"""Add possible drops, and their count in each alarm."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "drops",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("event_id", _INTEGER, sa.ForeignKey("events.id", ondelete="CASCADE"), nullable=False),
        sa.Column("track_id", _INTEGER, sa.ForeignKey("tracks.id", ondelete="CASCADE"), nullable=False),
        sa.Column("suppressed", sa.Boolean(), nullable=False),
        sa.Column("released_at", sa.DateTime(), nullable=False),
        sa.Column("drone_box", sa.JSON(), nullable=False),
        sa.Column("fall_path", sa.JSON(), nullable=False),
    )
    for column_name in ("event_id", "track_id"):
        op.create_index(f"ix_drops_{column_name}", "drops", [column_name])
    op.add_column("alarms", sa.Column("drop_count", _INTEGER, nullable=False, server_default="0"))
    op.add_column("alarms", sa.Column("last_drop_at", sa.DateTime()))
    op.add_column("alarms", sa.Column("drop_revision", _INTEGER))
