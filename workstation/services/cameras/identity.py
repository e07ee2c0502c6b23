"""Follows renamed cameras by their `uid`, so that each keeps its row, settings, placement and history."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import MAX_NAME_LENGTH, Event, Heartbeat
from workstation.db.models.cameras import Camera, Node
from workstation.services.cameras.name_references import update_name_references


def get_superseded_name(camera: Camera) -> str:
    """Return a unique name for `camera`, whose own name another camera of its node takes."""
    suffix = f" (camera {camera.id})"
    return camera.name[: MAX_NAME_LENGTH - len(suffix)] + suffix


class CameraNameResolver:
    """The current names of the cameras of the nodes `node_names`, by `uid`."""

    def __init__(self, session: Session, *, node_names: Collection[str]) -> None:
        self._session = session
        columns = (Node.name, Camera.uid, Camera.name, Camera.definition_revision, Camera.is_managed)
        query = (
            select(*columns).join_from(Node, Camera).where(Node.name.in_(node_names), Camera.uid.is_not(None))
        )
        rows = session.connection().execute(query).all()
        self._names = {(node_name, uid): name for node_name, uid, name, _, _ in rows}
        self._revisions = {(node_name, uid): revision for node_name, uid, _, revision, _ in rows}
        self._managed_uids = {
            (node_name, name): uid for node_name, uid, name, _, is_managed in rows if is_managed
        }

    def update_heartbeat_cameras(self, node_name: str, heartbeat: Heartbeat) -> Heartbeat:
        """Return `heartbeat` with the stored name of each camera whose definition is pending."""
        if not (
            pending_names := {
                status.uid: self._names[node_name, status.uid]
                for status in heartbeat.cameras
                if status.definition_revision < self._revisions.get((node_name, status.uid), 0)
            }
        ):
            return heartbeat
        statuses = [
            status.model_copy(update={"name": pending_names.get(status.uid, status.name)})
            for status in heartbeat.cameras
        ]
        return heartbeat.model_copy(update={"cameras": statuses})

    def apply_renames(self, node_name: str, heartbeat: Heartbeat) -> None:
        """Give each known camera its name in `heartbeat`. Another holder of that name gets a suffix.

        So does a managed camera whose name a new camera reports: only its `uid` identifies it.
        """
        uids_by_name = {
            status.name: status.uid
            for status in heartbeat.cameras
            if self._names.get((node_name, status.uid), status.name) != status.name
            or self._managed_uids.get((node_name, status.name), status.uid) != status.uid
        }
        if not uids_by_name:
            return
        new_names = {uid: name for name, uid in uids_by_name.items() if uid}
        cameras = self._session.scalars(select(Camera).where(Camera.node.has(name=node_name))).all()
        renames = {camera: name for camera in cameras if (name := new_names.pop(camera.uid or "", None))}
        update_name_references(self._session, renames)
        for camera in cameras:  # In two steps, since cameras may exchange their names.
            if camera.name in uids_by_name:
                self._set_name(node_name, camera, get_superseded_name(camera))
        for camera, name in renames.items():
            self._set_name(node_name, camera, name)

    def update_event_camera(self, node_name: str, event: Event) -> Event:
        """Return `event` with its camera's current name: it may precede or follow a rename's heartbeat."""
        name = self._names.get((node_name, event.camera_uid), event.camera)
        return event if name == event.camera else event.model_copy(update={"camera": name})

    def _set_name(self, node_name: str, camera: Camera, name: str) -> None:
        self._managed_uids.pop((node_name, camera.name), None)
        camera.name = name
        if camera.uid:
            self._names[node_name, camera.uid] = name
        if camera.settings:
            camera.settings = camera.settings | {"camera": name}
        self._session.flush()
