"""A factory for the chunks of a clip that has a description."""

from datetime import timedelta

from shared.media import ClipDescription, chunks_of
from shared.messages import generate_id


def make_video_chunks(mp4, *, start, seconds=15, alert=None, camera_uid="gate", size=(640, 360), **fields):
    """Return the chunks of `mp4` from `start`, in the camera of `alert`: an event with a snapshot."""
    if alert:
        fields |= {"alert": alert.id, "alert_time": alert.snapshot.time}
    description = ClipDescription(
        id=generate_id(),
        start=start,
        end=start + timedelta(seconds=seconds),
        width=size[0],
        height=size[1],
        **fields,
    )
    updates = {"description": description, "camera_uid": (alert and alert.camera_uid) or camera_uid}
    return [chunk.model_copy(update=updates) for chunk in chunks_of(mp4, event=description.id, now=start)]
