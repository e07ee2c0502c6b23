"""Create the initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_ABORT_SQL = "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
APPEND_ONLY_DDL = {
    "sqlite": [
        f"CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit_entries {_ABORT_SQL}",
        f"CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit_entries {_ABORT_SQL}",
        # INSERT OR REPLACE deletes without firing the trigger above.
        "CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit_entries "
        f"WHEN EXISTS (SELECT 1 FROM audit_entries WHERE id = NEW.id) {_ABORT_SQL}",
    ],
    "postgresql": [
        "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION 'the audit log is append-only'; END $$",
        "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_entries "
        "FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()",
    ],
}


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_api_keys_token_hash")),
    )
    op.create_table(
        "areas",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_areas")),
        sa.UniqueConstraint("name", name=op.f("uq_areas_name")),
    )
    op.create_table(
        "audit_entries",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("actor_kind", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("alarm_id", INTEGER, nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_entries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_entries_action_time"), "audit_entries", ["action", "time"])
    op.create_index(op.f("ix_audit_entries_actor_time"), "audit_entries", ["actor", "time"])
    op.create_index(op.f("ix_audit_entries_alarm_id"), "audit_entries", ["alarm_id"])
    op.create_index(op.f("ix_audit_entries_time_id"), "audit_entries", ["time", "id"])
    op.create_table(
        "change_counter",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("last_number", INTEGER, nullable=False),
        sa.Column("last_news", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_change_counter")),
    )
    op.create_table(
        "nodes",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("heard_at", sa.DateTime(), nullable=True),
        sa.Column("heard_since", sa.DateTime(), nullable=True),
        sa.Column("removed_at", sa.DateTime(), nullable=True),
        sa.Column("clock_ahead_seconds", sa.Double(), nullable=False),
        sa.Column("outbox_backlog", INTEGER, nullable=False),
        sa.Column("provider", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_nodes")),
        sa.UniqueConstraint("name", name=op.f("uq_nodes_name")),
    )
    op.create_table(
        "set_aside_messages",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("size_bytes", INTEGER, nullable=False),
        sa.Column("payload_start", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_set_aside_messages")),
    )
    op.create_table(
        "site",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_site")),
    )
    op.create_table(
        "users",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("folded_name", name=op.f("uq_users_folded_name")),
    )
    op.create_table(
        "cameras",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("node_id", INTEGER, nullable=False),
        sa.Column("area_id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("fps", sa.Double(), nullable=False),
        sa.Column("dropped_frames", INTEGER, nullable=False),
        sa.Column("in_view", sa.JSON(), nullable=False),
        sa.Column("troubled_since", sa.DateTime(), nullable=True),
        sa.Column("troubled_at", sa.DateTime(), nullable=True),
        sa.Column("watching_at", sa.DateTime(), nullable=True),
        sa.Column("gap_cause", sa.Text(), nullable=True),
        sa.Column("settings", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("wanted_version", sa.Text(), nullable=True),
        sa.Column("applied_version", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["area_id"], ["areas.id"], name=op.f("fk_cameras_area_id")),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_cameras_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cameras")),
        sa.UniqueConstraint("node_id", "name", name=op.f("uq_cameras_node_id_name")),
    )
    op.create_table(
        "clip_chunks",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("node_id", INTEGER, nullable=False),
        sa.Column("event_uid", sa.Text(), nullable=False),
        sa.Column("count", INTEGER, nullable=False),
        sa.Column("index", INTEGER, nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_clip_chunks_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clip_chunks")),
        sa.UniqueConstraint(
            "node_id",
            "event_uid",
            "count",
            "index",
            name=op.f("uq_clip_chunks_node_id_event_uid_count_index"),
        ),
    )
    op.create_table(
        "clips",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("node_id", INTEGER, nullable=False),
        sa.Column("event_uid", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size_bytes", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_clips_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clips")),
        sa.UniqueConstraint("node_id", "event_uid", name=op.f("uq_clips_node_id_event_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_clips_sha256"), "clips", ["sha256"])
    op.create_table(
        "sign_ins",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("used_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_sign_ins_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sign_ins")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_sign_ins_token_hash")),
    )
    op.create_index(op.f("ix_sign_ins_user_id"), "sign_ins", ["user_id"])
    op.create_table(
        "coverage_gaps",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_coverage_gaps_camera_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_coverage_gaps")),
    )
    op.create_index(op.f("ix_coverage_gaps_ended_at"), "coverage_gaps", ["ended_at"])
    op.create_table(
        "drills",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.Column("ordered_at", sa.DateTime(), nullable=False),
        sa.Column("ordered_by", sa.Text(), nullable=False),
        sa.Column("answered_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_drills_camera_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_drills")),
        sa.UniqueConstraint("uid", name=op.f("uq_drills_uid")),
    )
    op.create_index(op.f("ix_drills_camera_id"), "drills", ["camera_id"])
    op.create_index(op.f("ix_drills_ordered_at"), "drills", ["ordered_at"])
    op.create_table(
        "events",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("node_id", INTEGER, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.Column("area_id", INTEGER, nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("drill", sa.Boolean(), nullable=False),
        sa.Column("width", INTEGER, nullable=False),
        sa.Column("height", INTEGER, nullable=False),
        sa.Column("drone_count", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["area_id"], ["areas.id"], name=op.f("fk_events_area_id")),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_events_camera_id")),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_events_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
        sa.UniqueConstraint("node_id", "uid", name=op.f("uq_events_node_id_uid")),
    )
    op.create_table(
        "suppression_windows",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("area_id", INTEGER, nullable=True),
        sa.Column("camera_id", INTEGER, nullable=True),
        sa.Column("drone_count", INTEGER, nullable=True),
        sa.Column("starts_at", sa.DateTime(), nullable=False),
        sa.Column("ends_at", sa.DateTime(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["area_id"], ["areas.id"], name=op.f("fk_suppression_windows_area_id")),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_suppression_windows_camera_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_suppression_windows")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_suppression_windows_ends_at"), "suppression_windows", ["ends_at"])
    op.create_table(
        "tracks",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(), nullable=False),
        sa.Column("confirmed_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_tracks_camera_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tracks")),
        sa.UniqueConstraint("camera_id", "uid", name=op.f("uq_tracks_camera_id_uid")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "detections",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("event_id", INTEGER, nullable=False),
        sa.Column("track_id", INTEGER, nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("suppressed", sa.Boolean(), nullable=False),
        sa.Column("left", sa.Double(), nullable=False),
        sa.Column("top", sa.Double(), nullable=False),
        sa.Column("width", sa.Double(), nullable=False),
        sa.Column("height", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_detections_camera_id")),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("fk_detections_event_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["track_id"], ["tracks.id"], name=op.f("fk_detections_track_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_detections")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_detections_camera_id_time_id"), "detections", ["camera_id", "time", "id"])
    op.create_index(op.f("ix_detections_event_id"), "detections", ["event_id"])
    op.create_index(op.f("ix_detections_time_id"), "detections", ["time", "id"])
    op.create_index(op.f("ix_detections_track_id"), "detections", ["track_id"])
    op.create_table(
        "snapshots",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("event_id", INTEGER, nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size_bytes", INTEGER, nullable=False),
        sa.Column("drone_count", INTEGER, nullable=False),
        sa.Column("objects", sa.JSON(), nullable=False),
        sa.Column("crop_sha256", sa.Text(), nullable=True),
        sa.Column("crop_box", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("fk_snapshots_event_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_snapshots")),
        sa.UniqueConstraint("event_id", name=op.f("uq_snapshots_event_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_snapshots_crop_sha256"), "snapshots", ["crop_sha256"])
    op.create_index(op.f("ix_snapshots_sha256"), "snapshots", ["sha256"])
    op.create_table(
        "alarms",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("area_id", INTEGER, nullable=True),
        sa.Column("camera_id", INTEGER, nullable=True),
        sa.Column("node_id", INTEGER, nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("suppressed_by", sa.Text(), nullable=True),
        sa.Column("raised_at", sa.DateTime(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(), nullable=False),
        sa.Column("ongoing", sa.Boolean(), nullable=False),
        sa.Column("drone_count", INTEGER, nullable=False),
        sa.Column("snapshot_id", INTEGER, nullable=True),
        sa.Column("clip_id", INTEGER, nullable=True),
        sa.Column("announced_at", sa.DateTime(), nullable=False),
        sa.Column("escalated_at", sa.DateTime(), nullable=True),
        sa.Column("acknowledged_at", sa.DateTime(), nullable=True),
        sa.Column("acknowledged_by", sa.Text(), nullable=True),
        sa.Column("acknowledged_count", INTEGER, nullable=False),
        sa.Column("response_seconds", sa.Double(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("note_by", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("closed_at", sa.DateTime(), nullable=True),
        sa.Column("closed_by", sa.Text(), nullable=True),
        sa.Column("keep", sa.Boolean(), nullable=False),
        sa.Column("merged_into_id", INTEGER, nullable=True),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.Column("charted_quarter", INTEGER, nullable=True),
        sa.ForeignKeyConstraint(["area_id"], ["areas.id"], name=op.f("fk_alarms_area_id")),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_alarms_camera_id")),
        sa.ForeignKeyConstraint(["clip_id"], ["clips.id"], name=op.f("fk_alarms_clip_id")),
        sa.ForeignKeyConstraint(
            ["merged_into_id"], ["alarms.id"], name=op.f("fk_alarms_merged_into_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_alarms_node_id")),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name=op.f("fk_alarms_snapshot_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alarms")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "alarms_by_outcome",
        "alarms",
        ["outcome", "started_at"],
        sqlite_where=sa.text("outcome IS NOT NULL"),
        postgresql_where=sa.text("outcome IS NOT NULL"),
    )
    op.create_index(op.f("ix_alarms_area_id_last_seen_at"), "alarms", ["area_id", "last_seen_at"])
    op.create_index(op.f("ix_alarms_area_id_started_at"), "alarms", ["area_id", "started_at"])
    op.create_index(op.f("ix_alarms_camera_id_charted_quarter"), "alarms", ["camera_id", "charted_quarter"])
    op.create_index(
        op.f("ix_alarms_charted_quarter_response_seconds"), "alarms", ["charted_quarter", "response_seconds"]
    )
    op.create_index(op.f("ix_alarms_clip_id"), "alarms", ["clip_id"])
    op.create_index(op.f("ix_alarms_kind_started_at"), "alarms", ["kind", "started_at"])
    op.create_index(op.f("ix_alarms_last_seen_at_started_at"), "alarms", ["last_seen_at", "started_at"])
    op.create_index(op.f("ix_alarms_snapshot_id"), "alarms", ["snapshot_id"])
    op.create_index(op.f("ix_alarms_started_at_id"), "alarms", ["started_at", "id"])
    op.create_index(
        "merged_alarms",
        "alarms",
        ["merged_into_id"],
        sqlite_where=sa.text("merged_into_id IS NOT NULL"),
        postgresql_where=sa.text("merged_into_id IS NOT NULL"),
    )
    op.create_index(
        "one_ongoing_drone_alarm_per_area",
        "alarms",
        ["area_id"],
        unique=True,
        sqlite_where=sa.text("ongoing = 1 AND kind = 'drone' AND suppressed_by IS NULL"),
        postgresql_where=sa.text("ongoing = true AND kind = 'drone' AND suppressed_by IS NULL"),
    )
    op.create_index(
        "ongoing_alarms",
        "alarms",
        ["started_at"],
        sqlite_where=sa.text("ongoing = 1"),
        postgresql_where=sa.text("ongoing = true"),
    )
    op.create_index(
        "suppressed_alarms",
        "alarms",
        ["started_at"],
        sqlite_where=sa.text("suppressed_by IS NOT NULL"),
        postgresql_where=sa.text("suppressed_by IS NOT NULL"),
    )
    op.create_index(
        "waiting_alarms",
        "alarms",
        ["started_at"],
        sqlite_where=sa.text("waiting = 1"),
        postgresql_where=sa.text("waiting = true"),
    )
    op.create_index(
        "waiting_alarms_by_kind",
        "alarms",
        ["kind", "escalated_at", "announced_at"],
        sqlite_where=sa.text("waiting = 1"),
        postgresql_where=sa.text("waiting = true"),
    )
    op.create_table(
        "alarm_cameras",
        sa.Column("alarm_id", INTEGER, nullable=False),
        sa.Column("camera_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(
            ["alarm_id"], ["alarms.id"], name=op.f("fk_alarm_cameras_alarm_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["camera_id"], ["cameras.id"], name=op.f("fk_alarm_cameras_camera_id")),
        sa.PrimaryKeyConstraint("alarm_id", "camera_id", name=op.f("pk_alarm_cameras")),
    )
    op.create_index(op.f("ix_alarm_cameras_camera_id_alarm_id"), "alarm_cameras", ["camera_id", "alarm_id"])
    op.create_table(
        "alarm_events",
        sa.Column("alarm_id", INTEGER, nullable=False),
        sa.Column("event_id", INTEGER, nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("drone_count", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["alarm_id"], ["alarms.id"], name=op.f("fk_alarm_events_alarm_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], name=op.f("fk_alarm_events_event_id")),
        sa.PrimaryKeyConstraint("alarm_id", "event_id", name=op.f("pk_alarm_events")),
    )
    op.create_index(op.f("ix_alarm_events_alarm_id_seen_at"), "alarm_events", ["alarm_id", "seen_at"])
    op.create_index(op.f("ix_alarm_events_event_id"), "alarm_events", ["event_id"])
    op.create_table(
        "changes",
        sa.Column("number", INTEGER, autoincrement=False, nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("alarm_id", INTEGER, nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.Column("alarm", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["alarm_id"], ["alarms.id"], name=op.f("fk_changes_alarm_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_changes")),
    )
    op.create_index(op.f("ix_changes_alarm_id_what"), "changes", ["alarm_id", "what"])
    op.execute("INSERT INTO change_counter (id, last_number, last_news) VALUES (1, 0, 0)")
    op.execute("INSERT INTO site (id, policy) VALUES (1, '{}')")
    for statement in APPEND_ONLY_DDL[op.get_context().dialect.name]:
        op.execute(statement)
