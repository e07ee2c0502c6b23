"""Read-only queries that only the pages need: filter choices, paginated lists and map content."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.cameras import Area, Camera, Node
from workstation.db.models.suppressions import SuppressionWindow
from workstation.db.pagination import KeysetPaginator, Page
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.suppressions import SuppressionResponse
from workstation.services.alarms.search import AlarmSearch


def list_area_names(session: Session) -> list[str]:
    """Return the sorted names of all areas, including those that only old alarms refer to."""
    return list(session.scalars(select(Area.name).order_by(Area.name)))


def list_active_area_names(session: Session) -> list[str]:
    """Return the names of the areas that have a camera that is not retired, in no defined order."""
    return list(session.scalars(select(Area.name).join(Camera).where(~Camera.retired).distinct()))


def list_camera_names(session: Session) -> list[str]:
    """Return the sorted, distinct names of all cameras, including retired ones."""
    return list(session.scalars(select(Camera.name).distinct().order_by(Camera.name)))


def get_camera_ids_by_name(session: Session, camera_ids: Collection[int]) -> dict[tuple[str, str], int]:
    """Map (node name, camera name) to the id for each of `camera_ids` that exists."""
    query = select(Node.name, Camera.name, Camera.id).join(Camera.node).where(Camera.id.in_(camera_ids))
    return {(node, camera): camera_id for node, camera, camera_id in session.execute(query)}


def list_ongoing_drone_alarms(session: Session, *, area_id: int | None) -> list[Alarm]:
    """Return the alarms of `area_id` (None for all areas), newest first, with suppressed ones last."""
    alarms = [
        alarm
        for alarm in session.scalars(select(Alarm).where(Alarm.ongoing))
        if alarm.kind == DRONE_KIND and alarm.suppressed_by != "aircraft" and area_id in (None, alarm.area_id)
    ]
    return sorted(alarms, key=lambda alarm: (bool(alarm.suppressed_by), -alarm.id))


def fetch_alarm_page(
    session: Session, paginator: KeysetPaginator, search: AlarmSearch
) -> Page[AlarmResponse]:
    """Return one page of the alarms that match `search`, latest start first."""
    return paginator.fetch_page(
        session, search.build_query(session), sort_column=Alarm.started_at, to_item=AlarmResponse.from_row
    )


def fetch_suppression_page(session: Session, paginator: KeysetPaginator) -> Page[SuppressionResponse]:
    """Return one page of all suppression windows, latest end first."""
    return paginator.fetch_page(
        session,
        select(SuppressionWindow),
        sort_column=SuppressionWindow.ends_at,
        to_item=SuppressionResponse.from_row,
    )
