"""Updates the configuration that refers to a camera by name: the `camera_ids` of HTTP outputs."""

import logging
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Camera
from workstation.db.models.outputs import Output
from workstation.db.secret_key import SecretKeyError

log = logging.getLogger(__name__)


def update_name_references(session: Session, new_names: Mapping[Camera, str]) -> None:
    """Move the entry of each camera in `new_names` to its new name. Call it before renaming the cameras.

    Names are unique only within a node, so an entry that a camera of another node uses is never changed.
    """
    renames = {camera.name: name for camera, name in new_names.items()}
    node_ids = {camera.node_id for camera in new_names}
    other_names = set(
        session.scalars(select(Camera.name).where(~Camera.retired, Camera.node_id.not_in(node_ids)))
    )
    try:
        outputs = session.scalars(select(Output)).all()
    except SecretKeyError as error:  # A heartbeat must be stored even without the key.
        log.warning("The camera_ids of the outputs keep the old names %s: %s", list(renames), error)
        return
    for output in outputs:
        old_ids = output.target.get("camera_ids", {})
        moved_ids = {renames[name]: value for name, value in old_ids.items() if name in renames}
        new_ids = (
            {name: value for name, value in old_ids.items() if name not in renames}
            | moved_ids
            | {name: value for name, value in old_ids.items() if name in other_names}
        )
        if new_ids != old_ids:
            output.target = output.target | {"camera_ids": new_ids}
            output.revision += 1
