"""Add area aliases, the area and sensitivity that a node reports, and the cancellation of a flight."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "area_aliases",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("area_id", _INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["area_id"], ["areas.id"], name="fk_area_aliases_area_id"),
        sa.PrimaryKeyConstraint("id", name="pk_area_aliases"),
        sa.UniqueConstraint("name", name="uq_area_aliases_name"),
    )
    op.add_column("cameras", sa.Column("reported_area", sa.Text(), nullable=True))
    op.add_column("cameras", sa.Column("reported_sensitivity", sa.Text(), nullable=True))
    op.execute("UPDATE cameras SET reported_area = (SELECT name FROM areas WHERE areas.id = cameras.area_id)")
    op.add_column("suppression_windows", sa.Column("cancelled_at", sa.DateTime(), nullable=True))
