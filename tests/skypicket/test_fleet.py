"""A site is commissioned from the browser: a real workstation, node, models and simulated ONVIF camera."""

import base64
from contextlib import contextmanager

import cv2
import numpy as np
from playwright.sync_api import expect

from edge_node.daemon.node import run_node
from edge_node.detection.model_file import BUILT_IN_MODELS
from edge_node.uplink.outbox import Outbox
from shared.models import compute_model_hash
from tests.support.browser import BrowserSession, click_button, follow_links, get_base_url, serve_workstation
from tests.support.cameras import CAMERA_PASSWORD, run_camera
from tests.support.network import find_free_port
from tests.support.onvif import OnvifCameraHandler, answer_probes, format_probe_match
from tests.support.polling import wait_until
from workstation.settings import Settings


@contextmanager
def run_empty_node(broker, directory):
    with (
        Outbox.open_for_node("mast", directory) as outbox,
        run_node("mast", broker.issue_node_credentials("mast"), outbox, [], directory, accelerator="cpu"),
    ):
        yield


def add_discovered_camera(page):
    page.goto("/")
    expect(page.get_by_role("heading", name="Add a camera")).to_be_visible()
    click_button(page, "Search the node's network")
    click_button(page, "Select Gate <b>")
    page.get_by_label("ONVIF user").fill("admin")
    page.get_by_label("ONVIF password").fill(CAMERA_PASSWORD)
    click_button(page, "List profiles")
    click_button(page, "Use main stream")
    expect(page.locator("#test-result")).to_contain_text("recognised within about")
    expect(page.get_by_label("Test image")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Gate")
    click_button(page, "Add camera")
    expect(page.locator("#camera-status")).to_contain_text("Watching")


def roll_out_file(page, name, content):
    page.goto("/models")
    page.get_by_label("File").set_input_files({"name": f"{name}.onnx", "mimeType": "", "buffer": content})
    click_button(page, "Upload")
    page.locator("#models tr", has_text=name).get_by_role("button", name="Roll out").click()


def test_site_is_commissioned_from_the_browser(browser, broker, tmp_path, monkeypatch):
    broker_fields = {f"broker_{name}": value for name, value in broker.workstation_config}
    settings = Settings(data_dir=tmp_path / "site", port=find_free_port(), **broker_fields)
    new_model = BUILT_IN_MODELS["yolox-nano"]

    def call_api(path, method="GET", **body):
        headers = {"Origin": get_base_url(settings)}
        response = page.request.fetch(f"/api/v1/{path}", method=method, data=body or None, headers=headers)
        assert response.ok, response.text()
        return response.json() if response.body() else None

    with (
        serve_workstation(settings),
        run_camera(OnvifCameraHandler) as camera,
        answer_probes(monkeypatch, format_probe_match(f"http://127.0.0.1:{camera.server_port}/onvif")),
    ):
        session = BrowserSession(browser, settings, "administrator", "Ana")
        page = session.page
        with run_empty_node(broker, tmp_path / "node"):
            wait_until(lambda: call_api("nodes")["items"])
            add_discovered_camera(page)

            zones = [{"kind": "private", "points": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}]
            call_api("cameras/1/settings", "PUT", version="unset", sensitivity="normal", zones=zones)
            wait_until(lambda: call_api("cameras/1")["settings"] == "applied")
            jpeg = base64.b64decode(call_api("cameras/test", "POST", camera_id=1)["image"])
            image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
            assert image[:, :8].max() < 10 < image[:, -8:].min()

            connection_count = len(camera.authorizations)
            follow_links(page, "Edit")
            page.get_by_label("Name", exact=True).fill("North gate")
            click_button(page, "Save")
            page.wait_for_url("/cameras/1")
            call_api("cameras", "POST", name="Spare", source="/dev/video99")
            wait_until(lambda: call_api("cameras/2")["state"] == "offline")
            call_api("cameras/2", "DELETE")
            roll_out_file(page, "Broken", new_model.read_bytes()[:1000] + b"\x0a\x09skypicket")
            expect(page.locator("#node-models")).to_contain_text("previous model keeps running")
            assert (call_api("cameras/1")["state"], len(camera.authorizations)) == (
                "online",
                connection_count,
            )

            roll_out_file(page, "Nano", new_model.read_bytes())
            expect(page.locator("#node-models")).to_contain_text("Applied")

        connection_count = len(camera.authorizations)
        with run_empty_node(broker, tmp_path / "node"):
            wait_until(lambda: len(camera.authorizations) > connection_count)
            wait_until(lambda: call_api("cameras/1")["state"] == "online")
            assert call_api("nodes")["items"][0]["model_hash"] == compute_model_hash(new_model)
            click_button(page, "Roll back")
            own_hash = compute_model_hash(BUILT_IN_MODELS["picket"])
            wait_until(lambda: call_api("nodes")["items"][0]["model_hash"] == own_hash)
        assert [camera["name"] for camera in call_api("cameras")["items"]] == ["North gate"]
        page.context.close()
    assert session.errors == []
