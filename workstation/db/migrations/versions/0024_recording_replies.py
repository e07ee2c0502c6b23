"""Add whether a node has answered a request for a recording."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column(
        "recording_requests", sa.Column("is_answered", sa.Boolean(), nullable=False, server_default=sa.true())
    )
