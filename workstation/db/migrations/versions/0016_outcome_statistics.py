"""Add the outcome to the indexes of the statistics, so that counts by outcome read no table row."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.drop_index("ix_alarms_camera_id_charted_quarter", "alarms")
    op.drop_index("ix_alarms_charted_quarter_response_seconds", "alarms")
    is_counted = sa.text("charted_quarter IS NOT NULL")
    for name, column_names in (
        ("counted_alarms", ["charted_quarter", "outcome", "response_seconds"]),
        ("counted_alarms_by_area", ["area_id", "outcome", "charted_quarter"]),
        ("counted_alarms_by_camera", ["camera_id", "outcome", "charted_quarter"]),
    ):
        op.create_index(name, "alarms", column_names, sqlite_where=is_counted, postgresql_where=is_counted)
