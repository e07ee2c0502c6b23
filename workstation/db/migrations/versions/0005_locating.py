"""Add camera poses and the site plan."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "placements",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("camera_id", _INTEGER, nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("until", sa.DateTime(), nullable=True),
        sa.Column("turned_at", sa.DateTime(), nullable=True),
        sa.Column("latitude", sa.Double(), nullable=False),
        sa.Column("longitude", sa.Double(), nullable=False),
        sa.Column("height", sa.Double(), nullable=False),
        sa.Column("heading", sa.Double(), nullable=False),
        sa.Column("tilt", sa.Double(), nullable=False),
        sa.Column("field_of_view", sa.Double(), nullable=False),
        sa.Column("pointing_error", sa.Double(), nullable=False),
        sa.Column("position_error", sa.Double(), nullable=False),
        sa.Column("ground_altitude", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name="fk_placements_camera_id"),
        sa.PrimaryKeyConstraint("id", name="pk_placements"),
    )
    op.create_index("ix_placements_camera_id", "placements", ["camera_id"])
    op.create_table(
        "plans",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("picture", sa.LargeBinary(), nullable=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("width", _INTEGER, nullable=False),
        sa.Column("height", _INTEGER, nullable=False),
        sa.Column("anchors", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_plans"),
    )
