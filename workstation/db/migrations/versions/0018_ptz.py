"""Add the settings of pan-tilt-zoom cameras, and the directions and identifications that they report."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "ptz_settings",
        sa.Column("camera_id", _INTEGER, sa.ForeignKey("cameras.id"), primary_key=True, autoincrement=False),
        sa.Column("fields", sa.JSON(), nullable=False),
    )
    op.add_column("cameras", sa.Column("has_ptz", sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("bearing", "elevation", "angular_size"):
        op.add_column("detections", sa.Column(name, sa.Double()))
    op.add_column("advisories", sa.Column("identified_as", sa.Text()))
    op.add_column("advisories", sa.Column("identifying_track_id", _INTEGER))
    op.add_column("advisories", sa.Column("settled_until", sa.DateTime()))
