"""The requests that precede adding a camera: discovery, media profiles and the connection test."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video
from edge_node.daemon.camera_manager import CameraManager
from edge_node.daemon.child_call import call_in_child_process
from edge_node.daemon.requests import RequestServer
from edge_node.daemon.setup import create_restricted_source
from edge_node.ptz.discovery import discover_devices
from edge_node.recording.privacy_masks import apply_privacy_masks
from edge_node.recording.snapshots import encode_preview
from shared.commands import Zone
from shared.requests import (
    DISCOVER_DEVICES,
    LIST_MEDIA_PROFILES,
    TEST_CONNECTION,
    ConnectionTestParameters,
    ConnectionTestResult,
    DiscoveryResult,
    MediaProfileList,
    OnvifLogin,
)

SAMPLE_SECONDS = 1.0  # Of stream time, over which the frame rate is measured.
IMAGE_WIDTH = 1280


def register_commissioning_handlers(server: RequestServer, cameras: CameraManager) -> None:
    server.register_handler(DISCOVER_DEVICES, lambda _: DiscoveryResult(devices=discover_devices()))
    server.register_handler(LIST_MEDIA_PROFILES, _list_media_profiles)
    server.register_handler(TEST_CONNECTION, partial(_test_connection, cameras))


def _list_media_profiles(login: OnvifLogin) -> MediaProfileList:
    # The child's exit frees the parsed WSDL files, which the node would otherwise hold.
    return call_in_child_process(
        partial(_fetch_media_profiles, login), "The ONVIF request", LIST_MEDIA_PROFILES.timeout_seconds
    )


def _fetch_media_profiles(login: OnvifLogin) -> MediaProfileList:
    from edge_node.ptz.client import list_media_profiles

    return MediaProfileList(profiles=asyncio.run(list_media_profiles(login)))


def _test_connection(cameras: CameraManager, parameters: ConnectionTestParameters) -> ConnectionTestResult:
    source = create_restricted_source(parameters.connection)
    zones = cameras.list_private_zones(source.compute_digest(), parameters.camera_uid)
    return call_in_child_process(
        partial(_sample_source, source, zones), f"The test of {source}", TEST_CONNECTION.timeout_seconds
    )


def _sample_source(source: VideoSource, zones: Sequence[Zone]) -> ConnectionTestResult:
    """Read `source` for SAMPLE_SECONDS, and return its last frame with `zones` masked."""
    with closing(read_video(source, threads=1)) as frames:
        first_frame = frame = next(frames)
        for frame in frames:
            if frame.time - first_frame.time >= SAMPLE_SECONDS:
                break
    elapsed_seconds = frame.time - first_frame.time
    return ConnectionTestResult(
        width=frame.width,
        height=frame.height,
        fps=round((frame.index - first_frame.index) / elapsed_seconds, 1) if elapsed_seconds > 0 else 0,
        jpeg=encode_preview(apply_privacy_masks(frame, zones), IMAGE_WIDTH),
    )
