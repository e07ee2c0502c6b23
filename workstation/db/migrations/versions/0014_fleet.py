"""Add managed cameras, models and their roll-out, disabled users, and old and new values in the audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for table_name, column_name, default in (
        ("users", "is_disabled", sa.false()),
        ("nodes", "has_assigned_model", sa.false()),
        ("cameras", "is_managed", sa.false()),
        ("cameras", "is_enabled", sa.true()),
        ("cameras", "is_removed", sa.false()),
    ):
        op.add_column(
            table_name, sa.Column(column_name, sa.Boolean(), nullable=False, server_default=default)
        )
    for table_name, column_names in {
        "nodes": ("model_revision", "applied_model_revision", "audited_model_revision"),
        "cameras": ("definition_revision", "applied_definition_revision"),
    }.items():
        for column_name in column_names:
            op.add_column(table_name, sa.Column(column_name, _INTEGER, nullable=False, server_default="0"))
    for table_name, column_names in {
        "nodes": ("software_version", "model_hash", "model_error", "assigned_model_hash"),
        "cameras": ("assigned_name", "default_area"),
        "alarms": ("model_hash",),
    }.items():
        for column_name in column_names:
            op.add_column(table_name, sa.Column(column_name, sa.Text()))
    op.add_column("nodes", sa.Column("model_received_bytes", _INTEGER))
    op.add_column("nodes", sa.Column("previous_model_hashes", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("audit_entries", sa.Column("changes", sa.JSON()))
    op.create_table(
        "camera_connections",
        sa.Column("camera_id", _INTEGER, sa.ForeignKey("cameras.id"), primary_key=True, autoincrement=False),
        sa.Column("fields", sa.Text(), nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("id", _INTEGER, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("sha256", sa.Text(), nullable=False, unique=True),
        sa.Column("size_bytes", _INTEGER, nullable=False),
        sa.Column("uploaded_at", sa.DateTime(), nullable=False),
        sa.Column("uploaded_by", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
