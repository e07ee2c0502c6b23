"""Tests that detection and track searches equal in-memory filtering, whichever index a query uses."""

import random
from datetime import datetime

from tests.support.messages import get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases

# Tuples of node, camera and area.
CAMERAS = [("mast", "Gate", "North"), ("pole", "Gate", "South"), ("pole", "Roof", "North")]


def fetch_all_pages(site, collection, filters, limit):
    items, cursor_parameters = [], {}
    while cursor_parameters is not None:
        page = assert_success(
            site.api.get(f"/api/v1/{collection}", params={**filters, **cursor_parameters, "limit": limit})
        )
        items += page["items"]
        cursor_parameters = page["next_cursor"] and {"cursor": page["next_cursor"]}
    return items


def matches_filter(item, filter_name, value, alarms):
    timestamp = datetime.fromisoformat(item.get("time") or item["started_at"])
    if filter_name in ("since", "until"):
        return (timestamp >= datetime.fromisoformat(value)) == (filter_name == "since")
    if filter_name == "confirmed":
        return bool(item.get("confirmed") or item.get("confirmed_at")) == value
    if filter_name != "alarm_id":
        return item[filter_name] == value
    alarm = alarms[value]
    started_at = datetime.fromisoformat(alarm["started_at"])
    last_seen_at = datetime.fromisoformat(alarm["last_seen_at"])
    if "time" not in item:
        timestamp = item["confirmed_at"] and datetime.fromisoformat(item["confirmed_at"])
    return (
        (item["node"], item["camera"], alarm["area"]) in CAMERAS
        and timestamp
        and started_at <= timestamp <= last_seen_at
    )


@on_both_databases
def test_search_equals_in_memory_filtering_for_random_filters_and_page_sizes(site):
    rng = random.Random(1)
    for index in range(18):
        node, camera, area = rng.choice(CAMERAS)
        # Three events per timestamp, in two bursts.
        offset_seconds = index // 3 * 5 + index // 9 * 100
        event_options = {
            "drone_count": rng.choice([0, 1, 2]),
            "suppressed": index % 7 == 6,
            "track_prefix": f"t{index}",
        }
        site.replay_events(
            make_event(
                offset_seconds, offset_seconds + 1, camera=camera, area=area, snapshot=False, **event_options
            ),
            node=node,
        )
    alarms = {alarm["id"]: alarm for alarm in site.list_items("alarms", kind="drone")}
    timestamps = [get_time_at(offset_seconds).isoformat() for offset_seconds in (0, 5, 6, 115, 121)]
    common_choices = {
        "camera": ["Gate", "Roof", "None"],
        "confirmed": [True, False],
        "since": timestamps,
        "until": timestamps,
    }
    for collection, choices in {
        "detections": common_choices
        | {"label": ["drone", "bird", "kite"], "track": [1, 9, 99], "alarm_id": [*alarms]},
        "tracks": common_choices | {"alarm_id": [*alarms]},
    }.items():
        all_items, non_empty_result_count = site.list_items(collection), 0
        if collection == "tracks":
            assert {track["label"] for track in all_items} == {"drone", "bird"}
            assert assert_success(site.api.get("/api/v1/tracks/1")) in all_items
        for _ in range(35):
            filters = {key: rng.choice(choices[key]) for key in rng.sample([*choices], rng.randint(1, 3))}
            expected = [
                item
                for item in all_items
                if all(matches_filter(item, key, value, alarms) for key, value in filters.items())
            ]
            assert fetch_all_pages(site, collection, filters, rng.choice([5, 11])) == expected, filters
            non_empty_result_count += bool(expected)
        assert non_empty_result_count > 15
