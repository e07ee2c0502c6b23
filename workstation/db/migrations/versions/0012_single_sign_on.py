"""Add single sign-on, second factors, and the name of a fault alarm's component."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_ID_TYPE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("alarms", sa.Column("component", sa.Text()))
    op.add_column("users", sa.Column("external_id", sa.Text()))
    op.add_column("users", sa.Column("external_groups", sa.JSON(), nullable=False, server_default="[]"))
    op.create_table(
        "identity_providers",
        sa.Column("id", _ID_TYPE, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("client_secret", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text()),
        sa.Column("failing_since", sa.DateTime()),
        sa.Column("checked_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name="pk_identity_providers"),
    )
    op.create_table(
        "second_factors",
        sa.Column("id", _ID_TYPE, nullable=False),
        sa.Column("user_id", _ID_TYPE, nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("is_confirmed", sa.Boolean(), nullable=False),
        sa.Column("last_time_step", _ID_TYPE, nullable=False),
        sa.Column("failure_count", _ID_TYPE, nullable=False),
        sa.Column("failed_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name="pk_second_factors"),
        sa.UniqueConstraint("user_id", name="uq_second_factors_user_id"),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_second_factors_user_id", ondelete="CASCADE"
        ),
    )
