"""Add each camera's view change and time of last coverage, and the cause of a drill's failure."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("cameras", sa.Column("view_change_id", sa.Text()))
    op.add_column("cameras", sa.Column("confirmed_view_change_id", sa.Text()))
    op.add_column("cameras", sa.Column("last_coverage_at", sa.DateTime()))
    op.add_column("drills", sa.Column("failure_reason", sa.Text()))
    op.execute("UPDATE drills SET failure_reason = 'No alarm arrived within 30 s' WHERE answered_at IS NULL")
