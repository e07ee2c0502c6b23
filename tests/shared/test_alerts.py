"""Tests that the parsed and the raw-payload definitions of an alert agree."""

import itertools
import random
from datetime import UTC, datetime

from shared.alerts import has_drone, is_alert, scan_for_drone
from shared.messages import Event, update_sent_at

NOW = datetime(2027, 1, 1, tzinfo=UTC)
FLAGS = ("confirmed", "suppressed")
INDICATORS = list(itertools.product(FLAGS, ("count", "snapshot", "detection")))


def make_event(rng, indicators, drill):
    """Return an event that sets exactly `indicators`, among unflagged objects and misleading text."""

    def make_objects(source, **fields):
        flags = [{flag: True} for flag in FLAGS if (flag, source) in indicators] + [{}] * rng.randint(1, 3)
        unflagged = {"box": (1, 2, 3, 4), "label": "drone", "score": 1, "confirmed": False, **fields}
        return [unflagged | overrides for overrides in rng.sample(flags, len(flags))]

    def make_count(flag):
        return rng.randint(1, 100) if (flag, "count") in indicators else 0

    has_snapshot = any(source == "snapshot" for _, source in indicators) or rng.random() < 0.5
    snapshot = {"time": NOW, "jpeg": b"\xff\xd8\xff", "objects": make_objects("snapshot", track="1")}
    return Event(
        id="event",
        sent_at=NOW,
        camera='"confirmed":true',
        area='"suppressed_count":1',
        drill=drill,
        width=64,
        height=48,
        drone_count=make_count("confirmed"),
        suppressed_count=make_count("suppressed"),
        tracks=[{"id": "1", "detections": make_objects("detection", time=NOW)}],
        snapshot=snapshot if has_snapshot else None,
    )


def test_any_indicator_makes_alert_and_payload_scan_agrees():
    rng = random.Random(1)
    for indicator_mask, drill in itertools.product(
        itertools.product((False, True), repeat=6), (None, "drill")
    ):
        indicators = set(itertools.compress(INDICATORS, indicator_mask))
        event = make_event(rng, indicators, drill)
        assert is_alert(event) == bool(indicators or drill)
        for flag in FLAGS:
            expected = any(indicator_flag == flag for indicator_flag, _ in indicators)
            assert has_drone(event, flag) == expected
            assert scan_for_drone(event.encode(), flag) == expected
            assert scan_for_drone(update_sent_at(event.encode(), NOW), flag) == expected
