"""Shared helpers of the control room benchmarks: a workstation process, a simulated node and Chromium."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import httpx2
import numpy as np
from playwright.sync_api import BrowserContext, sync_playwright

from shared.commands import Commands, PreviewLease
from shared.media import Preview
from shared.messages import (
    CameraStatus,
    Crop,
    Detection,
    Event,
    Heartbeat,
    Snapshot,
    SnapshotObject,
    Track,
    generate_id,
)
from shared.mqtt import MqttClient
from shared.topics import get_commands_topic, get_events_topic, get_heartbeats_topic, get_previews_topic
from workstation.clock import get_utc_now
from workstation.http.middleware import SESSION_COOKIE_NAME
from workstation.server.accounts import add_user
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.settings import Settings

FRAME_WIDTH, FRAME_HEIGHT = 1920, 1080
NODE_ID = "mast"


@dataclass(frozen=True)
class WorkstationProcess:
    url: str
    session_cookie: str  # Of an administrator's login session.
    data_dir: Path
    pid: int


@contextmanager
def run_workstation_process(
    data_dir: Path, environment: Mapping[str, str] | None = None
) -> Iterator[WorkstationProcess]:
    """Run `skypicket workstation` with the embedded broker and SQLite, unless `environment` sets others."""
    environment = os.environ | dict(environment or {})
    settings = Settings(data_dir=data_dir, database_url=environment.get("SKYPICKET_DATABASE_URL"))
    user_name = f"Bench {generate_id()[:8]}"  # A data directory may be reused.
    administrator = add_user(settings, name=user_name, role="administrator")
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        sys.executable,
        "-m",
        "skypicket",
        "workstation",
        "--data-dir",
        str(data_dir),
        "--port",
        str(port),
    ]
    with (
        subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
        ) as process,
        httpx2.Client(trust_env=False) as client,
    ):
        try:
            while not _is_healthy(client, url):
                if process.poll() is not None:
                    raise SystemExit(
                        f"The workstation exited during start-up with status {process.returncode}"
                    )
                time.sleep(0.1)
            client.post(
                f"{url}/sign-in", data={"name": administrator.name, "password": administrator.password}
            )
            yield WorkstationProcess(url, client.cookies[SESSION_COOKIE_NAME], data_dir, process.pid)
        finally:
            process.terminate()


def _is_healthy(client: httpx2.Client, url: str) -> bool:
    with suppress(httpx2.TransportError):
        return client.get(f"{url}/healthz").is_success
    return False


@contextmanager
def launch_chromium(workstation: WorkstationProcess) -> Iterator[BrowserContext]:
    """Yield a browser context that is logged in to `workstation` as an administrator."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        context = browser.new_context(
            base_url=workstation.url, viewport={"width": FRAME_WIDTH, "height": FRAME_HEIGHT}
        )
        context.add_cookies(
            [{"name": SESSION_COOKIE_NAME, "value": workstation.session_cookie, "url": workstation.url}]
        )
        yield context
        browser.close()


@cache
def make_sky_jpeg(width: int) -> bytes:
    """Return a 16:9 JPEG of a sky gradient above noise, which is about as large as a real camera's JPEG."""
    height = width * FRAME_HEIGHT // FRAME_WIDTH
    image = np.linspace((190, 140, 90), (225, 215, 200), height)[:, None].repeat(width, axis=1)
    ground = image[height * 2 // 3 :]
    ground[:] = np.random.default_rng(0).normal(0, 22, (*ground.shape[:2], 1)) + np.array([60, 90, 75])
    _, jpeg = cv2.imencode(".jpg", image.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])
    return jpeg.tobytes()


def format_camera_name(index: int) -> str:
    return f"Camera {index + 1:02}"


def make_camera_event(camera_name: str, *, area: str, has_drone: bool) -> Event:
    """Return a drone event with a full-size snapshot if `has_drone`, otherwise one second of a bird track."""
    now, track_id = get_utc_now(), generate_id()
    detection_fields = _make_snapshot_object(0, has_drone).model_dump(exclude={"track"})
    snapshot_objects = [SnapshotObject(track=track_id, **detection_fields)]
    crop = Crop(box=(284, 235, 256, 144), jpeg=make_sky_jpeg(256))
    return Event(
        id=generate_id(),
        sent_at=now,
        camera=camera_name,
        area=area,
        simulated=True,
        width=FRAME_WIDTH,
        height=FRAME_HEIGHT,
        drone_count=has_drone,
        tracks=[Track(id=track_id, detections=[Detection(time=now, **detection_fields)] * 5)],
        snapshot=Snapshot(time=now, jpeg=make_sky_jpeg(FRAME_WIDTH), objects=snapshot_objects, crop=crop)
        if has_drone
        else None,
    )


def _make_snapshot_object(frame_index: int, is_drone: bool) -> SnapshotObject:
    box = (400 + 10 * (frame_index % 100), 300, 24, 14)
    return SnapshotObject(
        track="1", box=box, label="drone" if is_drone else "bird", score=0.9, confirmed=is_drone
    )


class SimulatedNode:
    """A node whose cameras each track a bird: one event per second, and previews during a lease."""

    def __init__(self, workstation: WorkstationProcess, camera_count: int) -> None:
        self.camera_names = [format_camera_name(index) for index in range(camera_count)]
        self._lease = PreviewLease(cameras=[])
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._publish_until_stopped)
        broker_config = BrokerCredentialStore(workstation.data_dir).issue_broker_config(NODE_ID)
        self._client = MqttClient(
            broker_config,
            client_id=NODE_ID,
            subscriptions=[get_commands_topic(NODE_ID)],
            on_message=self._handle_commands,
        )

    def __enter__(self) -> SimulatedNode:
        self._client.start()
        while not self._client.is_connected:
            time.sleep(0.05)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._client.stop()

    def publish_drone_event(self, index: int) -> float:
        """Publish an alert in a new area, which raises a new alarm. Return the Unix time of publication."""
        payload = make_camera_event(
            self.camera_names[index % len(self.camera_names)], area=f"Area {index}", has_drone=True
        ).encode()
        published_at = time.time()
        self._client.publish(get_events_topic(NODE_ID), payload)
        return published_at

    def _handle_commands(self, topic: str, payload: bytes) -> None:
        self._lease = Commands.decode(payload).previews or self._lease

    def _publish_until_stopped(self) -> None:
        """Publish for each camera in round-robin order, at four frames per second per camera."""
        started_at = time.monotonic()
        for tick in itertools.count():
            if self._stop_event.wait(started_at + tick / 4 / len(self.camera_names) - time.monotonic()):
                return
            frame_index, camera_index = divmod(tick, len(self.camera_names))
            camera_name, now = self.camera_names[camera_index], get_utc_now()
            if frame_index % 8 == camera_index == 0:
                status_fields = {"state": "online", "simulated": True, "fps": 25, "in_view": {"bird": 1}}
                statuses = [CameraStatus(name=name, area=name, **status_fields) for name in self.camera_names]
                self._client.publish(
                    get_heartbeats_topic(NODE_ID), Heartbeat(sent_at=now, cameras=statuses).encode()
                )
            if frame_index % 4 == camera_index % 4:
                self._client.publish(
                    get_events_topic(NODE_ID),
                    make_camera_event(camera_name, area=camera_name, has_drone=False).encode(),
                )
            if camera_name in self._lease.cameras:
                preview_fields = {
                    "jpeg": make_sky_jpeg(self._lease.width),
                    "objects": [_make_snapshot_object(frame_index, False)],
                }
                preview = Preview(
                    camera=camera_name,
                    time=now,
                    sent_at=now,
                    width=FRAME_WIDTH,
                    height=FRAME_HEIGHT,
                    **preview_fields,
                )
                self._client.publish(get_previews_topic(NODE_ID), preview.encode())


def get_dashboard_websocket_url(workstation: WorkstationProcess) -> str:
    return f"{workstation.url.replace('http', 'ws')}/live?part=watch"


def get_session_headers(workstation: WorkstationProcess) -> dict[str, str]:
    """Return the headers that a logged-in browser sends."""
    return {"Cookie": f"{SESSION_COOKIE_NAME}={workstation.session_cookie}", "Origin": workstation.url}


def print_latency_summary(label: str, latencies_ms: Sequence[float]) -> None:
    median, p95, maximum = np.percentile(latencies_ms, [50, 95, 100])
    print(f"{label:<58} median {median:4.0f}  p95 {p95:4.0f}  max {maximum:4.0f} ms  (n={len(latencies_ms)})")
