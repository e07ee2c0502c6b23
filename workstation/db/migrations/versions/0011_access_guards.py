"""Add the forced change of the first password and each node's areas, and rename keys named like a user."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table_name, column_name in (("users", "must_change_password"), ("sign_ins", "is_restricted")):
        op.add_column(
            table_name, sa.Column(column_name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    # An empty list is sufficient: a node may always use an area in which it has a camera.
    op.add_column("nodes", sa.Column("permitted_area_ids", sa.JSON(), nullable=False, server_default="[]"))

    connection = op.get_bind()
    taken_names = {"command line", *connection.scalars(sa.text("SELECT folded_name FROM users"))}
    for key_id, name in connection.execute(sa.text("SELECT id, name FROM api_keys")).all():
        if unicodedata.normalize("NFKC", name).casefold() in taken_names:
            parameters = {"id": key_id, "name": f"{name[:58]} (key)"}  # A name has at most 64 characters.
            connection.execute(sa.text("UPDATE api_keys SET name = :name WHERE id = :id"), parameters)
