"""Resolution of node, camera and area names to ids. A row is created when a message first names it."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import BindParameter, bindparam, select
from sqlalchemy.orm import Session

from workstation.db.inserts import get_or_create_row
from workstation.db.models.airspace import Receiver
from workstation.db.models.cameras import Area, AreaAlias, Camera, Node

MAX_NEW_ENTITIES_PER_DAY = 512  # Cameras and areas per node: four times what the largest node needs.

# Built once: for a small batch, building a statement costs more than running it.
_NAMES_PARAMETER: BindParameter[str] = bindparam("names", expanding=True)
_CAMERA_IDS_QUERY = (
    select(Node.name, Node.id, Camera.name, Camera.id, Camera.area_id, Camera.reported_area)
    .add_columns(select(Receiver.id).filter_by(kind="adsb", enabled=True).exists())
    .join_from(Node, Camera)
    .where(Node.name.in_(_NAMES_PARAMETER))
)
_AREA_IDS_QUERY = select(Area.name, Area.id).where(Area.name.in_(_NAMES_PARAMETER))
_ALIAS_IDS_QUERY = select(AreaAlias.name, AreaAlias.area_id).where(AreaAlias.name.in_(_NAMES_PARAMETER))


class CameraReference(NamedTuple):
    """A camera as a message names it."""

    camera: str
    area: str
    simulated: bool


class EntityResolver:
    """Maps the names in one batch of messages to row ids."""

    def __init__(self, session: Session, *, node_names: Collection[str], area_names: Collection[str]) -> None:
        self._session = session
        self.node_ids: dict[str, int] = {}
        self.camera_ids: dict[tuple[str, str], int] = {}  # By (node name, camera name).
        self.node_areas: set[tuple[str, int]] = set()  # (node name, area id) of each stored camera.
        self._assigned_area_ids: dict[tuple[str, str, str | None], int] = {}  # Also by the reported area.
        connection = session.connection()
        camera_rows = connection.execute(_CAMERA_IDS_QUERY, {"names": list(node_names)}).all()
        # Read with the cameras, so that a site without a receiver runs no statement for aircraft.
        self.has_adsb_receiver = any(row[-1] for row in camera_rows)
        for node_name, node_id, camera_name, camera_id, area_id, reported_area, _ in camera_rows:
            self.node_ids[node_name], self.camera_ids[node_name, camera_name] = node_id, camera_id
            self.node_areas.add((node_name, area_id))
            self._assigned_area_ids[node_name, camera_name, reported_area] = area_id
        self.area_ids: dict[str, int] = {}
        for query in (_AREA_IDS_QUERY, _ALIAS_IDS_QUERY):
            if unresolved_names := [name for name in area_names if name not in self.area_ids]:
                rows = connection.execute(query, {"names": unresolved_names})
                self.area_ids |= {row[0]: row[1] for row in rows}

    def get_area_id(self, node_name: str, camera_name: str, area_name: str) -> int:
        """Return the area of a camera whose node reports `area_name`.

        A camera stays in its area for as long as it reports the same name, whatever has been renamed since.
        """
        return self._assigned_area_ids.get((node_name, camera_name, area_name)) or self.area_ids[area_name]

    def try_create_entities(
        self, node_name: str, references: Sequence[CameraReference], now: datetime
    ) -> bool:
        """Create the missing node, areas and cameras. Return False if that would exceed the node's quota."""
        new_area_names = [
            name
            for name in dict.fromkeys(reference.area for reference in references)
            if name not in self.area_ids
        ]
        new_cameras = {
            reference.camera: reference
            for reference in references
            if (node_name, reference.camera) not in self.camera_ids
        }
        if node_name in self.node_ids and not (new_area_names or new_cameras):
            return True
        node = get_or_create_row(self._session, Node, name=node_name)
        quota_started_at = node.entity_quota_started_at
        if quota_started_at is None or abs(now - quota_started_at) >= timedelta(days=1):
            node.entity_quota_started_at, node.new_entity_count = now, 0
        if node.new_entity_count + len(new_area_names) + len(new_cameras) > MAX_NEW_ENTITIES_PER_DAY:
            return False
        node.new_entity_count += len(new_area_names) + len(new_cameras)
        self.node_ids[node_name] = node.id
        areas = [Area(name=name) for name in new_area_names]
        self._insert_rows(areas)
        self.area_ids |= {area.name: area.id for area in areas}
        cameras = [
            Camera(
                node_id=node.id,
                name=name,
                area_id=self.area_ids[area],
                reported_area=area,
                simulated=simulated,
            )
            for name, area, simulated in new_cameras.values()
        ]
        self._insert_rows(cameras)
        self.camera_ids |= {(node_name, camera.name): camera.id for camera in cameras}
        return True

    def _insert_rows(self, rows: Sequence[Area | Camera]) -> None:
        self._session.add_all(rows)
        self._session.flush()
