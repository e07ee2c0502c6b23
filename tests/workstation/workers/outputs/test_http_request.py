"""Tests of templated HTTP requests, with the manual's examples for video management systems."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

from tests.support.messages import START_TIME, make_event
from tests.support.outputs import SECRET_TOKEN

AWKWARD_NAME = """A", "x": "\\ {{site}} <b>&c=%41 ]]> ü/?#"""
MANUAL_PATH = Path(__file__).parents[4] / "docs/integrator/video-systems.md"


def test_text_stays_text(site, http_receiver, make_output):
    cases = (
        (
            "application/json",
            '{"a": {"n": {{drone_count}}, "b": "{{ area }}"}}',
            lambda body: json.loads(body)["a"]["b"],
        ),
        ("application/x-www-form-urlencoded", "a={{area}}", lambda body: parse_qs(body)["a"][0]),
        (
            "application/xml",
            '<a b="{{area}}">{{area}}</a>',
            lambda body: ElementTree.fromstring(body).get("b"),
        ),
        ("text/plain", "{{area}}", str),
    )
    target = {"kind": "http", "url": http_receiver.url + "?q={{area}}", "headers": {"X-Key": SECRET_TOKEN}}
    outputs = [
        make_output(target | {"body": template, "content_type": content_type}, content_type)
        for content_type, template, _ in cases
    ]
    site.replay_events(make_event(0, camera=AWKWARD_NAME))
    for output in outputs:
        output.flush_queue()
    for request, (content_type, _, parse_body) in zip(http_receiver.requests, cases, strict=True):
        headers = {name.lower(): value for name, value in request.headers.items()}
        assert parse_body(request.body.decode()) == AWKWARD_NAME, content_type
        assert parse_qs(urlsplit(request.path).query) == {"q": [AWKWARD_NAME]}
        assert (headers["content-type"], headers["x-key"]) == (content_type, SECRET_TOKEN)


def test_camera_name_cannot_change_path(site, http_receiver, make_output):
    output = make_output({"kind": "http", "url": http_receiver.url + "/{{camera}}/create"})
    site.replay_events(make_event(0, camera=".."))
    output.flush_queue()
    assert http_receiver.requests[0].path == f"/{SECRET_TOKEN}/%2E%2E/create"


def test_invalid_template_is_rejected(site, http_receiver):
    for fields, expected_message in (
        ({"body": '{"a": {{title}}}'}, "need quotes"),
        ({"body": '{"a": "\\{{title}}"}'}, "not valid JSON"),
        ({"body": '"{{%s}}"' % SECRET_TOKEN}, "placeholder is unknown"),  # noqa: UP031
        ({"url": "http://{{area}}/"}, "cannot have a placeholder"),
        ({"body": "<![CDATA[{{area}}]]>", "content_type": "application/xml"}, "CDATA"),
        ({"body": "{}", "method": "GET"}, "cannot have a body"),
        ({"headers": {"A": "b\r\nC: d"}}, "not allowed"),
        ({"headers": {"Content-Length": "1"}}, "cannot set"),
        ({"kind": "http_relay"}, "needs its own URL or body"),
        ({"password": SECRET_TOKEN}, "requires a user name"),
        ({"kind": "http_relay", "off_url": http_receiver.url + "/{{camera}}/off"}, "off has no alarm"),
        ({"kind": "http_relay", "url": http_receiver.url + "/{{area}}", "off_body": "0"}, "off has no alarm"),
    ):
        target = {"kind": "http", "url": http_receiver.url} | fields
        response = site.api.post("/api/v1/outputs", json={"name": "A", "target": target})
        assert (response.is_client_error, SECRET_TOKEN in response.text) == (True, False), fields
        assert expected_message in response.text


def test_unknown_camera_does_not_block_other_alarms(site, http_receiver, make_output):
    output = make_output({"kind": "http", "url": http_receiver.url + "/{{camera}}"})
    http_receiver.queued_responses = [404]
    site.replay_events(make_event(0), make_event(1, camera="Roof"))
    output.run_worker(2)
    assert [(delivery["state"], delivery["detail"]) for delivery in output.deliveries] == [
        ("waiting", "HTTP 404 (camera Gate)"),
        ("delivered", "Sent for Roof"),
    ]


def test_each_camera_of_alarm_gets_request(site, http_receiver, make_output):
    target = {"kind": "http", "url": http_receiver.url + "/{{camera}}", "camera_ids": {"Roof": "7"}}
    output = make_output(target, changes=["acknowledged"])
    site.replay_events(make_event(0, area="Yard"), make_event(1, camera="Roof", area="Yard"))
    site.post_json("alarms/1/acknowledge")
    output.flush_queue()
    assert output.send_test_notification() == ("delivered", "Sent for Roof")
    assert [request.path.rpartition("/")[2] for request in http_receiver.requests] == ["Gate", "7", "7"]


def test_examples_in_manual_send_documented_requests(site, http_receiver, make_output):
    outputs = []
    for example in map(json.loads, re.findall(r"```json\n(.*?)```", MANUAL_PATH.read_text(), re.S)):
        url = re.sub(r"^https?://[^/]+", f"http://{http_receiver.address}", example["target"]["url"])
        outputs.append(make_output(example["target"] | {"url": url}, example["name"], **example["filter"]))
    site.replay_events(make_event(0, camera="East mast"))
    for output in outputs:
        output.flush_queue()
    nx_request, frigate_request = http_receiver.requests
    url = urlsplit(nx_request.path)
    query = {name: value for name, [value] in parse_qs(url.query).items()}
    assert (nx_request.method, url.path, query["caption"]) == (
        "GET",
        "/api/createEvent",
        "Drone at East mast",
    )
    assert int(query["timestamp"]) == START_TIME.timestamp() * 1000
    assert json.loads(query["metadata"]) == {"cameraRefs": ["00000000-0000-0000-0000-000000000001"]}
    assert (frigate_request.method, frigate_request.path) == ("POST", "/api/events/east_mast/drone/create")
    assert frigate_request.json == {
        "sub_label": "Skypicket alarm 1",
        "duration": 60,
        "include_recording": True,
    }
