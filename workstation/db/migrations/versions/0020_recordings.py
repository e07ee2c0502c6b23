"""Add the camera and time span of each clip, and the requests for ranges of a node's recording."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for name in ("camera_id", "width", "height"):
        op.add_column("clips", sa.Column(name, _INTEGER))
    for name in ("started_at", "ended_at", "margin_start", "margin_end"):
        op.add_column("clips", sa.Column(name, sa.DateTime()))
    op.add_column("clips", sa.Column("request_uid", sa.Text()))
    op.create_index("ix_clips_camera_id_started_at", "clips", ["camera_id", "started_at"])
    op.create_index("ix_clips_request_uid", "clips", ["request_uid"])
    op.create_table(
        "recording_requests",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("uid", sa.Text(), nullable=False, unique=True),
        sa.Column("camera_id", _INTEGER, sa.ForeignKey("cameras.id"), nullable=False, index=True),
        sa.Column("alarm_id", _INTEGER, sa.ForeignKey("alarms.id", ondelete="CASCADE"), index=True),
        sa.Column("requested_at", sa.DateTime(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=False),
        sa.Column("recorded_from", sa.DateTime()),
        sa.Column("recorded_until", sa.DateTime()),
        sqlite_autoincrement=True,
    )
