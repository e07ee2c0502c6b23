"""Add the HTTP status of a delivery's last attempt, which earlier revisions stored only as text."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("deliveries", sa.Column("http_status", _INTEGER, nullable=True))
    # The queue acts on status 500 alone.
    op.execute("UPDATE deliveries SET http_status = 500 WHERE detail = 'HTTP 500'")
