"""Add advisories, and their deliveries to outputs."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "advisories",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("track_id", _INTEGER, sa.ForeignKey("tracks.id", ondelete="CASCADE"), nullable=False),
        sa.Column("camera_id", _INTEGER, sa.ForeignKey("cameras.id"), nullable=False),
        sa.Column("area_id", _INTEGER, sa.ForeignKey("areas.id"), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(), nullable=False),
        sa.Column("notified_at", sa.DateTime()),
        sa.Column("suppressed_by", sa.Text()),
        sa.Column("box", sa.JSON(), nullable=False),
        sa.Column("width", _INTEGER, nullable=False),
        sa.Column("height", _INTEGER, nullable=False),
        sa.Column("snapshot_id", _INTEGER, sa.ForeignKey("snapshots.id", ondelete="SET NULL")),
        sa.UniqueConstraint("track_id", name=op.f("uq_advisories_track_id")),
        sqlite_autoincrement=True,
    )
    for column_names in (["started_at", "id"], ["last_seen_at"], ["notified_at"], ["snapshot_id"]):
        op.create_index(f"ix_advisories_{'_'.join(column_names)}", "advisories", column_names)
    op.add_column("deliveries", sa.Column("advisory_id", _INTEGER))
