"""Add API key scopes, login session details, login attempts and search indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# Excludes nodes:write: existing keys could not provision nodes, and an upgrade must not grant that.
ADMINISTRATOR_SCOPES = [
    *("alarms:write", "audit:read", "cameras:write", "detections:read", "evidence:read", "map:write"),
    *("nodes:read", "outputs:write", "site:write", "statistics:read", "suppressions:write"),
]


def upgrade() -> None:
    _upgrade_api_keys()
    _upgrade_login_sessions()
    _create_search_indexes()


def _upgrade_api_keys() -> None:
    op.add_column("api_keys", sa.Column("scopes", sa.JSON(none_as_null=True)))
    op.add_column("api_keys", sa.Column("per_minute", INTEGER, nullable=False, server_default="3000"))
    api_keys = sa.table("api_keys", sa.column("role"), sa.column("scopes", sa.JSON()))
    op.execute(
        api_keys.update().where(api_keys.c.role == "administrator").values(scopes=ADMINISTRATOR_SCOPES)
    )


def _upgrade_login_sessions() -> None:
    if op.get_bind().dialect.name == "sqlite":  # The API exposes these ids, so none may be reused.
        op.execute("CREATE TEMPORARY TABLE sign_ins_copy AS SELECT * FROM sign_ins")
        op.execute("DELETE FROM sign_ins")
        for table in ("users", "sign_ins"):
            with op.batch_alter_table(table, recreate="always", table_kwargs={"sqlite_autoincrement": True}):
                pass
        op.execute("INSERT INTO sign_ins SELECT * FROM sign_ins_copy")
        op.execute("DROP TABLE sign_ins_copy")
    op.add_column("sign_ins", sa.Column("address", sa.Text()))
    op.add_column("sign_ins", sa.Column("browser", sa.Text()))
    op.create_table(
        "sign_in_attempts",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("name_mark", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sign_in_attempts")),
    )


def _create_search_indexes() -> None:
    op.drop_index("ix_detections_time_id", "detections")
    kind_columns = ["confirmed", "label", "time", "id"]
    op.create_index("detections_by_kind", "detections", kind_columns)
    op.create_index("detections_by_camera_and_kind", "detections", ["camera_id", *kind_columns])
    op.create_index("tracks_by_start", "tracks", ["started_at", "id"])
    op.create_index("tracks_by_camera", "tracks", ["camera_id", "started_at", "id"])
    is_confirmed = sa.text("confirmed_at IS NOT NULL")
    for name, leading_columns in (("confirmed_tracks", []), ("confirmed_tracks_by_camera", ["camera_id"])):
        columns = [*leading_columns, "started_at", "id"]
        op.create_index(name, "tracks", columns, sqlite_where=is_confirmed, postgresql_where=is_confirmed)
