"""A factory for events with unidentified objects."""

from shared.messages import Crop, Snapshot, SnapshotObject
from tests.support.messages import make_event, make_jpeg

ADVISORY_FIELDS = {"label": "unknown", "confirmed": False, "advisory": True}


def make_advisory_event(*offsets_seconds, object_count=1, snapshot=True, **fields):
    """Return an event like `make_event`'s, with the same track ids, whose objects are unidentified."""
    event = make_event(*offsets_seconds, drone_count=object_count, **fields)
    tracks = [
        track.model_copy(
            update={"detections": [item.model_copy(update=ADVISORY_FIELDS) for item in track.detections]}
        )
        for track in event.tracks
    ]
    event_snapshot = Snapshot(
        time=event.snapshot.time,
        jpeg=event.snapshot.jpeg,
        objects=[SnapshotObject(**dict(item) | ADVISORY_FIELDS) for item in event.snapshot.objects],
        crop=Crop(box=(42, 20, 128, 128), jpeg=make_jpeg(120)),
    )
    return event.model_copy(
        update={"drone_count": 0, "tracks": tracks, "snapshot": event_snapshot if snapshot else None}
    )
