"""Seed a database with a synthetic history, generated in SQL, for `benchmarks.api_pages`.

The distribution is deliberately skewed. Camera 1 has 20% of all detections and no drone; camera 2 has half of
the first 10% and none later; airplanes are rare, and only one early track is a helicopter.
"""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, Connection, DateTime, and_, case, cast, func, insert, literal, select
from sqlalchemy.sql import literal_column

from workstation.db.base import Base
from workstation.db.database import Database

HISTORY_START = datetime(2027, 1, 1, tzinfo=UTC)
DETECTIONS_PER_TRACK = 50  # 10 s at five detections per second.
DETECTIONS_PER_EVENT = 10
CONCURRENT_TRACK_COUNT = 20
CAMERAS_PER_NODE = 5
LARGE_TABLE_NAMES = ("detections", "tracks", "events", "alarms", "alarm_cameras")


class HistoryGenerator:
    """Inserts rows with INSERT ... SELECT. The `get_*` and `is_*` methods take and return SQL expressions."""

    def __init__(
        self, connection: Connection, *, detection_count: int, camera_count: int, days: float
    ) -> None:
        self.connection, self.camera_count = connection, camera_count
        self.track_count = detection_count // DETECTIONS_PER_TRACK
        self.group_interval_ms = max(1, int(days * 86_400_000 * CONCURRENT_TRACK_COUNT / self.track_count))
        self.is_sqlite = connection.dialect.name == "sqlite"

    def insert_history(self) -> None:
        index = self.make_index_column(self.camera_count // CAMERAS_PER_NODE + 1)
        self.insert_rows(
            "nodes", id=index + 1, name="node-" + cast(index + 1, Base.metadata.tables["nodes"].c.name.type)
        )
        index = self.make_index_column(self.camera_count)
        name_suffix = cast(index + 1, Base.metadata.tables["nodes"].c.name.type)
        self.insert_rows("areas", id=index + 1, name="Area " + name_suffix)
        self.insert_rows(
            "cameras",
            id=index + 1,
            name="Camera " + name_suffix,
            simulated=True,
            **self.get_parent_ids(index + 1),
        )
        self.insert_tracks()
        self.insert_events()
        self.insert_detections()
        self.insert_alarms()

    def insert_tracks(self) -> None:
        track_index = self.make_index_column(self.track_count)
        self.insert_rows(
            "tracks",
            id=track_index + 1,
            uid=track_index,
            camera_id=self.get_camera_id(track_index),
            started_at=self.get_timestamp(track_index),
            last_seen_at=self.get_timestamp(track_index, DETECTIONS_PER_TRACK - 1),
            confirmed_at=case((self.is_drone(track_index), self.get_timestamp(track_index))),
        )

    def insert_events(self) -> None:
        index = self.make_index_column(self.track_count * DETECTIONS_PER_TRACK // DETECTIONS_PER_EVENT)
        track_index = index // (DETECTIONS_PER_TRACK // DETECTIONS_PER_EVENT)
        timestamps = dict.fromkeys(("sent_at", "received_at"), self.get_timestamp(track_index))
        camera_id = self.get_camera_id(track_index)
        constant_columns = {"width": 1920, "height": 1080, "drone_count": 0}
        self.insert_rows(
            "events",
            id=index + 1,
            uid=index,
            camera_id=camera_id,
            simulated=True,
            drill=False,
            **constant_columns,
            **timestamps,
            **self.get_parent_ids(camera_id),
        )

    def insert_detections(self) -> None:
        index = self.make_index_column(self.track_count * DETECTIONS_PER_TRACK)
        track_index, detection_index = (
            index // (CONCURRENT_TRACK_COUNT * DETECTIONS_PER_TRACK) * CONCURRENT_TRACK_COUNT
            + index % CONCURRENT_TRACK_COUNT,
            index // CONCURRENT_TRACK_COUNT % DETECTIONS_PER_TRACK,
        )
        rare_labels = (
            (track_index == 1, "helicopter"),
            (self.is_drone(track_index), "drone"),
            (track_index % 997 == 0, "airplane"),
        )
        self.insert_rows(
            "detections",
            id=index + 1,
            event_id=(track_index * DETECTIONS_PER_TRACK + detection_index) // DETECTIONS_PER_EVENT + 1,
            track_id=track_index + 1,
            camera_id=self.get_camera_id(track_index),
            time=self.get_timestamp(track_index, detection_index),
            label=case(*rare_labels, (track_index % 3 == 0, "unknown"), else_="bird"),
            confirmed=self.is_drone(track_index),
            suppressed=False,
            score=0.9,
            left=detection_index * 7,
            top=80,
            width=12,
            height=8,
        )

    def insert_alarms(self) -> None:
        """Insert one alarm per drone, and as many faults. A few are suppressed or unacknowledged."""
        index = self.make_index_column(self.track_count // 5)
        track_index, is_fault = index * 5 + 3 - index % 2 * 3, index % 2 == 1
        camera_id, timestamp = self.get_camera_id(track_index), self.get_timestamp(track_index)
        is_unacknowledged, is_suppressed = index % 503 == 0, and_(index % 58 == 2, index % 503 != 0)
        is_handled = and_(~is_unacknowledged, ~is_suppressed)
        self.insert_rows(
            "alarms",
            id=index + 1,
            kind=case((is_fault, "camera_fault"), (index % 994 == 4, "drill"), else_="drone"),
            camera_id=camera_id,
            area_id=self.get_parent_ids(camera_id)["area_id"],
            suppressed_by=case((is_suppressed, "zone")),
            last_seen_at=self.get_timestamp(track_index, DETECTIONS_PER_TRACK - 1),
            ongoing=index == self.track_count // 5 - 1,
            waiting=is_unacknowledged,
            acknowledged_at=case((is_handled, timestamp)),
            acknowledged_by=case((is_handled, "Ana")),
            outcome=case((and_(is_handled, ~is_fault), case((index % 7 == 0, "bird"), else_="drone"))),
            **dict.fromkeys(("raised_at", "started_at", "announced_at"), timestamp),
        )
        self.insert_rows("alarm_cameras", alarm_id=index + 1, camera_id=camera_id)

    def is_drone(self, track_index):
        return track_index % 10 == 3

    def get_camera_id(self, track_index):
        is_early_odd_track = and_(track_index < self.track_count // 10, track_index % 2 == 1)
        return case(
            (track_index % 5 == 0, 1),
            (is_early_odd_track, 2),
            else_=3 + track_index * 7919 // 3 % (self.camera_count - 2),
        )

    def get_parent_ids(self, camera_id):
        return {"node_id": camera_id // CAMERAS_PER_NODE + 1, "area_id": (camera_id - 1) // 4 + 1}

    def get_timestamp(self, track_index, detection_index=0):
        milliseconds = (
            track_index // CONCURRENT_TRACK_COUNT * self.group_interval_ms
            + detection_index * 200
            + int(HISTORY_START.timestamp() * 1000)
        )
        if self.is_sqlite:
            return func.strftime("%Y-%m-%d %H:%M:%f000", milliseconds / 1000.0, "unixepoch")
        return cast(literal("epoch"), DateTime) + milliseconds * literal_column("interval '1 ms'")

    def make_index_column(self, row_count: int):
        """Return a column of the integers from 0 to `row_count` - 1."""
        recursive_cte = select(cast(0, BigInteger).label("n")).cte("numbers", recursive=True, nesting=True)
        recursive_term = select(recursive_cte.c.n + 1).where(recursive_cte.c.n < row_count - 1)
        return select(recursive_cte.union_all(recursive_term)).subquery().c.n

    def insert_rows(self, table_name: str, **columns: object) -> None:
        values = [value if hasattr(value, "label") else literal(value) for value in columns.values()]
        self.connection.execute(
            insert(Base.metadata.tables[table_name]).from_select([*columns], select(*values))
        )


def seed_database(database: Database, *, detection_count: int, camera_count: int, days: float) -> None:
    """Insert `days` of history into the empty `database`, then vacuum or checkpoint it."""
    indexes = [index for name in LARGE_TABLE_NAMES for index in Base.metadata.tables[name].indexes]
    with (
        database.write_engine.connect() as connection,
        connection.execution_options(disable_timeouts=True).begin(),
    ):
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")  # Skip foreign keys.
            connection.exec_driver_sql("SET LOCAL maintenance_work_mem = '512MB'")
        for index in indexes:  # Rebuilding an index is much faster than updating it per row.
            index.drop(connection)
        HistoryGenerator(
            connection, detection_count=detection_count, camera_count=camera_count, days=days
        ).insert_history()
        for index in indexes:
            index.create(connection)
    raw_connection = database.write_engine.raw_connection()
    if database.write_engine.dialect.name == "postgresql":
        raw_connection.driver_connection.rollback()
        raw_connection.driver_connection.autocommit = True
        raw_connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have.
    else:
        raw_connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    raw_connection.close()
