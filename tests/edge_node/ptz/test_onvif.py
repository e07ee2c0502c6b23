"""Discovery and media profiles, against a simulated camera on loopback."""

import asyncio

import pytest

from edge_node.capture.errors import CameraLoginError
from edge_node.daemon.setup import create_managed_task, create_restricted_source
from edge_node.ptz.client import list_media_profiles
from edge_node.ptz.discovery import discover_devices
from shared.definitions import CameraConnection, CameraDefinition
from shared.errors import UserError
from shared.requests import DiscoveredDevice, OnvifLogin
from tests.support.cameras import CAMERA_PASSWORD, run_camera, write_certificate
from tests.support.onvif import OnvifCameraHandler, answer_probes, format_probe_match


def fetch_profiles(server, password=CAMERA_PASSWORD):
    login = OnvifLogin(onvif_address=f"127.0.0.1:{server.server_port}", username="admin", password=password)
    return asyncio.run(list_media_profiles(login))


def test_discovery_lists_each_device_once_and_skips_malformed_answers(monkeypatch):
    address = "http://127.0.0.1:8000/onvif/device_service"  # Discovery does not connect to it.
    answers = ["<", format_probe_match("file:///x"), format_probe_match("http://[::1]/onvif", address)]
    with answer_probes(monkeypatch, *answers):
        assert discover_devices() == [
            DiscoveredDevice(onvif_address=address, name="Gate <b>", hardware="C-200")
        ]


def test_profiles_are_sorted_by_resolution_and_have_no_login_despite_wrong_clock():
    with run_camera(OnvifCameraHandler) as server:
        profiles = fetch_profiles(server)
    assert [(profile.token, profile.width, profile.source) for profile in profiles] == [
        ("main", 640, f"http://127.0.0.1:{server.server_port}/main"),
        ("sub", 320, f"http://127.0.0.1:{server.server_port}/sub"),
    ]


def test_profile_errors_name_their_cause():
    with run_camera(OnvifCameraHandler) as server, pytest.raises(CameraLoginError, match="rejects the login"):
        fetch_profiles(server, "mistyped")
    with pytest.raises(UserError, match="does not answer"):
        fetch_profiles(server)
    with run_camera() as other_server, pytest.raises(UserError, match="invalid answer"):
        fetch_profiles(other_server)


def test_https_device_gets_requests_only_if_its_pin_or_a_ca_verifies_it(tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "camera.pem", "camera", address="127.0.0.1", is_ca=True)
    request_paths = []

    class RecordingHandler(OnvifCameraHandler):
        def do_POST(self):
            request_paths.append(self.path)
            super().do_POST()

    def fetch_sources(tls_fingerprint, host="127.0.0.1"):
        login = OnvifLogin(
            onvif_address=f"https://{host}:{server.server_port}",
            username="admin",
            password=CAMERA_PASSWORD,
            tls_fingerprint=tls_fingerprint,
        )
        return [profile.source for profile in asyncio.run(list_media_profiles(login))]

    with run_camera(RecordingHandler, certificate=certificate) as server:
        with pytest.raises(UserError, match="untrusted certificate"):
            fetch_sources(None)
        with pytest.raises(UserError, match="does not match tls_fingerprint"):
            fetch_sources("0" * 64)
        assert request_paths == []
        assert fetch_sources(certificate.fingerprint, "localhost")[0].startswith("http://localhost:")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.path))
        assert len(fetch_sources(None)) == 2
    with pytest.raises(UserError, match="does not answer"):
        fetch_sources(None)


@pytest.mark.parametrize(
    ("scheme", "onvif_scheme", "is_source_pinned"),
    [("rtsp", "https", False), ("rtsps", "https", True), ("rtsps", "http", True)],
)
def test_fingerprint_pins_each_tls_address_of_a_connection(scheme, onvif_scheme, is_source_pinned):
    connection = CameraConnection(
        source=f"{scheme}://camera.example/main",  # Neither address is opened.
        onvif_address=f"{onvif_scheme}://camera.example",
        tls_fingerprint="a" * 64,
        fixed=False,
    )
    source = create_restricted_source(connection)
    source.validate_options()
    assert bool(source.tls_fingerprint) == is_source_pinned
    definition = CameraDefinition(uid="a", revision=1, name="Gate", connection=connection)
    task = create_managed_task(definition, 1, model=None)
    assert task.ptz.login.tls_fingerprint == "a" * 64
