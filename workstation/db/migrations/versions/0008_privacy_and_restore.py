"""Add camera identities, known settings versions, and the flags for a restore and for plaintext secrets."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _add_flag(table_name: str, column_name: str) -> None:
    op.add_column(table_name, sa.Column(column_name, sa.Boolean(), nullable=False, server_default=sa.false()))


def upgrade() -> None:
    op.add_column("cameras", sa.Column("uid", sa.Text()))
    _add_flag("cameras", "has_privacy_hold")
    op.add_column("cameras", sa.Column("superseded_versions", sa.Text(), nullable=False, server_default=""))
    op.execute(
        "UPDATE cameras SET superseded_versions = applied_version WHERE applied_version <> wanted_version"
    )
    for table_name in ("users", "api_keys", "nodes", "destinations"):
        _add_flag(table_name, "awaits_confirmation")
    _add_flag("site", "has_plaintext_secrets")
    # The secrets of a deleted output remain in free pages, and only the audit log shows that it existed.
    op.execute(
        "UPDATE site SET has_plaintext_secrets = EXISTS (SELECT 1 FROM destinations) "
        "OR EXISTS (SELECT 1 FROM audit_entries WHERE action = 'output.removed')"
    )
