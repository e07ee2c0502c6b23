"""Add the process registry, and each node's disk fault and quota of new entities."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("nodes", sa.Column("disk_fault", sa.Text()))
    op.add_column("nodes", sa.Column("disk_fault_at", sa.DateTime()))
    op.add_column("nodes", sa.Column("naming_since", sa.DateTime()))
    op.add_column("nodes", sa.Column("names_added", INTEGER, nullable=False, server_default="0"))
    op.create_table(
        "processes",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("connected", sa.Boolean(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("watched", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_processes")),
    )
