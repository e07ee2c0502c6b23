"""The change log's stored format is independent of the REST schema."""

import pytest
from sqlalchemy import select

from tests.support.messages import make_event
from workstation.db.models.changes import AlarmChange
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.changes import AlarmRecord, deserialize_alarm, serialize_alarm


class ExtendedAlarm(AlarmResponse):
    """The REST schema of a later release."""

    assignee: str | None
    priority: int = 3


@pytest.fixture
def stored_alarm(site):
    site.replay_events(make_event(0, model_hash="a" * 64))
    with site.database.open_read_session() as session:
        return session.scalars(select(AlarmChange.alarm).order_by(AlarmChange.number.desc())).first()


def test_stored_alarm_equals_api_response(site, stored_alarm):
    assert deserialize_alarm(stored_alarm).model_dump(mode="json") == site.get_alarm()


def test_every_api_field_is_stored():
    assert AlarmResponse.model_fields.keys() <= AlarmRecord.model_fields.keys()


def test_new_api_fields_neither_break_old_rows_nor_change_new_rows(site, stored_alarm):
    alarm = deserialize_alarm(stored_alarm, ExtendedAlarm)
    assert alarm.model_dump(mode="json") == site.get_alarm() | {"assignee": None, "priority": 3}
    assert serialize_alarm(alarm) == stored_alarm


def test_row_without_optional_stored_fields_deserializes(site, stored_alarm):
    del stored_alarm["late"], stored_alarm["snapshot"]["crop_url"], stored_alarm["snapshot"]["crop_box"]
    assert deserialize_alarm(stored_alarm).model_dump(mode="json") == site.get_alarm()
