"""Add the fault of a pan-tilt-zoom camera that cannot be steered."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("cameras", sa.Column("ptz_fault", sa.Text()))
    for name in ("ptz_fault_started_at", "ptz_last_fault_at"):
        op.add_column("cameras", sa.Column(name, sa.DateTime()))
