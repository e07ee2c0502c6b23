"""Add the tracks of each alarm, which acknowledgements and outcomes apply to."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("alarms", sa.Column("revision", _INTEGER, nullable=False, server_default="0"))
    op.add_column("alarms", sa.Column("sighting", _INTEGER))
    op.add_column("alarms", sa.Column("reopened_at", sa.DateTime()))
    op.create_table(
        "alarm_tracks",
        sa.Column("alarm_id", _INTEGER, sa.ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("track_id", _INTEGER, sa.ForeignKey("tracks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("camera_id", _INTEGER, nullable=False),
        sa.Column("first_seen_at", sa.DateTime(), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(), nullable=False),
        sa.Column("revision", _INTEGER, nullable=False),
        sa.Column("sighting", _INTEGER, nullable=False),
        sa.Column("outcome", sa.Text()),
    )
    op.create_index("ix_alarm_tracks_track_id", "alarm_tracks", ["track_id"])
    op.create_index("ix_alarm_tracks_alarm_id_last_seen_at", "alarm_tracks", ["alarm_id", "last_seen_at"])
