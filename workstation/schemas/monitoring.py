"""The health response, and the operator-facing problem messages that `/healthz` publishes."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from workstation.db.errors import WriteFailureCause

BROKER_UNREACHABLE_PROBLEM = "The workstation cannot reach the message broker, so no alarm can arrive."
PROCESS_DISCONNECTED_PROBLEM = (
    "This workstation process cannot reach the message broker. Alarms arrive through the others, "
    "but live previews do not."
)
STORAGE_FAILING_PROBLEM = "The workstation is failing to store events, so alarms may be missing."
CAMERA_OVERLOADED_PROBLEM = "A camera's node is overloaded and loses frames, so drones may be missed."
DATABASE_STALLED_PROBLEM = "The database is not responding, so alarms may be missing."
DISK_FULL_PROBLEM = (
    "The workstation's disk is full. Alarms are stored; snapshots and routine events stay on the nodes."
)
WRITE_FAILURE_PROBLEMS: dict[WriteFailureCause, str] = {
    "disk_full": "A write failed because the database's disk is full. Free disk space.",
    "read_only": "A write failed because the database is read-only.",
    "io_error": "A write failed because of an error on the database's disk.",
}


class UnstoredAlarm(BaseModel):
    """A drone incursion in one area that the database refused to store."""

    uid: str
    raised_at: datetime
    area: str
    cameras: list[str]
    started_at: datetime
    last_seen_at: datetime
    drone_count: int
    simulated: bool


class UnstoredAlarmProblem(str):
    """A problem message that omits all names, since `/healthz` is public. The dashboard displays `alarms`."""

    alarms: list[UnstoredAlarm]

    @classmethod
    def from_alarms(cls, alarms: list[UnstoredAlarm]) -> UnstoredAlarmProblem:
        problem = cls("A node reports a drone, and its alarm cannot be stored.")
        problem.alarms = alarms
        return problem


class HealthResponse(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"healthy": True, "problems": []}]})

    healthy: bool
    problems: list[str]
