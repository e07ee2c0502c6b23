"""Find outputs that have been failing for long enough to raise a fault alarm."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from workstation.db.models.outputs import Output
from workstation.db.secret_key import SecretKeyError

OUTPUT_FAILURE_GRACE_PERIOD = timedelta(seconds=60)


@dataclass(frozen=True)
class FailingOutput:
    """The data of an `output_failing` alarm. `delivers_alarms` is False for a ping output."""

    subject: str
    name: str
    since: datetime
    reason: str
    delivers_alarms: bool


def get_output_alarm_subject(output_id: int) -> str:
    """Return the `Alarm.subject` of fault alarms about the output."""
    return f"output {output_id}"


def list_failing_outputs(session: Session, now: datetime) -> list[FailingOutput]:
    """Return the outputs that have been failing for at least `OUTPUT_FAILURE_GRACE_PERIOD`."""
    query = select(Output).where(Output.failing_since <= now - OUTPUT_FAILURE_GRACE_PERIOD)
    return [
        FailingOutput(
            subject=get_output_alarm_subject(output.id),
            name=output.name,
            since=output.failing_since or now,
            reason=f"{output.name}: {output.problem}",
            delivers_alarms=_delivers_alarms(output),
        )
        for output in session.scalars(query.options(defer(Output.target), defer(Output.signing_secret)))
    ]


def _delivers_alarms(output: Output) -> bool:
    try:
        return bool(output.target["kind"] != "ping")
    except SecretKeyError:  # It must not stop the fault checks.
        return True
