"""Add ADS-B and Remote ID receivers, their reports, and what they establish about tracks and alarms."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("alarms", sa.Column("remote_id", sa.JSON()))
    op.add_column("suppression_windows", sa.Column("serial_numbers", sa.JSON()))
    op.create_table(
        "receivers",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", sa.JSON(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("revision", _INTEGER, nullable=False),
        sa.Column("polled_at", sa.DateTime()),
        sa.Column("detail", sa.Text()),
        sa.Column("healthy_since", sa.DateTime()),
        sa.Column("failing_since", sa.DateTime()),
        sa.Column("test_result", sa.JSON()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "airspace_reports",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("receiver_id", _INTEGER, sa.ForeignKey("receivers.id", ondelete="CASCADE"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("identifier", sa.Text(), nullable=False),
        sa.Column("is_barometric", sa.Boolean(), nullable=False),
        sa.Column("flight", sa.Text()),
        sa.Column("category", sa.Text()),
        *_build_double_columns("latitude", "longitude", "altitude", "speed", "course", "turn_rate"),
        *_build_double_columns("climb_rate", "height", "pilot_latitude", "pilot_longitude"),
    )
    op.create_index("ix_airspace_reports_kind_time", "airspace_reports", ["kind", "time"])
    op.create_table(
        "aircraft_matches",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column(
            "track_id", _INTEGER, sa.ForeignKey("tracks.id", ondelete="CASCADE"), nullable=False, unique=True
        ),
        sa.Column("pose_id", _INTEGER, sa.ForeignKey("placements.id", ondelete="CASCADE"), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("flight", sa.Text()),
        sa.Column("matched_at", sa.DateTime(), nullable=False),
        sa.Column("is_named", sa.Boolean(), nullable=False),
        sa.Column("held_since", sa.DateTime()),
        sa.Column("held_until", sa.DateTime()),
        *_build_double_columns("bearing_error", "elevation_error", "bearing_rate", "elevation_rate"),
    )
    for columns in (["pose_id", "matched_at"], ["matched_at"], ["held_until"]):
        op.create_index(f"ix_aircraft_matches_{'_'.join(columns)}", "aircraft_matches", columns)


def _build_double_columns(*names: str) -> list[sa.Column[float]]:
    return [sa.Column(name, sa.Double[float]()) for name in names]
