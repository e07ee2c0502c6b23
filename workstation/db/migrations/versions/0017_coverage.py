"""Add image sizes, the coverage plan, planned cameras and orientation refinements."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("cameras", sa.Column("image_width", _INTEGER))
    op.add_column("cameras", sa.Column("image_height", _INTEGER))
    op.add_column(
        "cameras", sa.Column("is_refinement_enabled", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.create_table(
        "coverage_plans",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("drone_size", sa.Double(), nullable=False),
        sa.Column("drone_height", sa.Double(), nullable=False),
        sa.Column("perimeter", sa.JSON(), nullable=False),
    )
    op.create_table(
        "planned_cameras",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("latitude", "longitude", "height", "heading", "tilt", "field_of_view")
        ),
        sa.Column("image_width", _INTEGER, nullable=False),
        sa.Column("image_height", _INTEGER, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "refinements",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("first_pose_id", _INTEGER, sa.ForeignKey("placements.id"), nullable=False),
        sa.Column("second_pose_id", _INTEGER, sa.ForeignKey("placements.id"), nullable=False),
        sa.Column("sampled_until", sa.DateTime(), nullable=False),
        sa.Column("segments", sa.JSON(), nullable=False),
        sa.Column("correction", sa.JSON()),
        sa.Column("flight_count", _INTEGER, nullable=False),
        sa.UniqueConstraint(
            "first_pose_id", "second_pose_id", name=op.f("uq_refinements_first_pose_id_second_pose_id")
        ),
    )
    op.create_index("ix_refinements_second_pose_id", "refinements", ["second_pose_id"])
