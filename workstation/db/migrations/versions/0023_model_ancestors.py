"""Add the hashes of the files that a model derives from."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("models", sa.Column("ancestor_hashes", sa.JSON(), nullable=False, server_default="[]"))
