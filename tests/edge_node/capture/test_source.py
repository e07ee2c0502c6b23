"""Tests of video source addresses, options and password redaction."""

from contextlib import nullcontext

import av
import pytest

from edge_node.capture.source import NETWORK_OPTIONS, RTSP_OPTIONS, VideoSource
from edge_node.capture.tls import get_default_ca_path
from shared.errors import UserError

TLS_OPTIONS = {"tls_verify": "1", "ca_file": str(get_default_ca_path())}


@pytest.fixture
def get_open_arguments(monkeypatch):
    """Return a function that returns the address and options with which a source calls `av.open`."""
    monkeypatch.setattr(
        av, "open", lambda address, mode, **options: nullcontext(options | {"address": address})
    )

    def get_arguments(source):
        with source.open_container() as arguments:
            return arguments

    return get_arguments


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://admin:SECRET@cam.example:554/main", "cam.example:554"),
        ("rtsp://admin:SECRET@#SECRET@cam.example/main", "cam.example"),
        ("rtsp://admin:SECRET/SECRET@cam.example/main", "camera"),
        ("rtsp://admin:123/SECRET@cam.example/main", "camera"),
        ("rtsp://cam.example/user=admin&password=SECRET", "cam.example"),
        ("http://cam.example?pwd=SECRET", "cam.example"),
        ("http://admin:SECRET@cam.example/video?pwd=SECRET@SECRET", "camera"),
    ],
)
def test_password_is_redacted_from_name_and_repr(address, name):
    source = VideoSource(address)
    assert source.is_live
    assert source.name == name
    assert "SECRET" not in f"{source} {source!r}"


@pytest.mark.parametrize(
    "address",
    [
        "rtsp:/admin:SECRET@cam.example",
        "admin:SECRET@cam.example/main",
        "rstp://a:SECRET@cam",
        "cam/?pwd=SECRET",
        "cam:554/user=admin&password=SECRET&channel=1",
    ],
)
def test_malformed_address_error_omits_password(address):
    with pytest.raises(UserError) as error_info:
        VideoSource(address).validate_options()
    assert "SECRET" not in str(error_info.value)


@pytest.mark.parametrize(
    ("password", "expected_password"), [("é@#", "%C3%A9%40%23"), ("%E9%25", "%E9%25"), ("\udce9", "%E9")]
)
def test_password_bytes_are_percent_encoded_once(get_open_arguments, password, expected_password):
    arguments = get_open_arguments(VideoSource(f"rtsp://admin:{password}@cam.example"))
    assert arguments["address"] == f"rtsp://admin:{expected_password}@cam.example"


def test_absent_device_is_valid_live_source():
    source = VideoSource("/dev/video99")
    source.validate_options()
    assert (source.is_live, source.name) == (True, "video99")


def test_device_mode_is_passed_to_video4linux(get_open_arguments):
    """Check only the arguments of `av.open`, so that no device is needed."""
    options = get_open_arguments(VideoSource("/dev/video0", size="1280x720", fps=120, input_format="mjpeg"))
    assert options["format"] == "v4l2"
    assert options["container_options"] == {
        "video_size": "1280x720",
        "framerate": "120",
        "input_format": "mjpeg",
    }


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        (VideoSource("rtsp://cam.example", fps=30), "no device"),
        (VideoSource("/dev/video0", transport="udp"), "not an RTSP URL"),
    ],
)
def test_inapplicable_option_is_rejected(source, expected_message):
    with pytest.raises(UserError, match=expected_message):
        source.validate_options()


@pytest.mark.parametrize(
    ("scheme", "transport", "expected_options"),
    [
        ("http", None, NETWORK_OPTIONS),
        ("https", None, NETWORK_OPTIONS | TLS_OPTIONS),
        ("rtsp", None, NETWORK_OPTIONS | RTSP_OPTIONS),
        ("RTSPS", "udp", NETWORK_OPTIONS | RTSP_OPTIONS | TLS_OPTIONS | {"rtsp_transport": "udp"}),
    ],
)
def test_rtsp_options_are_passed_only_for_rtsp_urls(get_open_arguments, scheme, transport, expected_options):
    arguments = get_open_arguments(VideoSource(f"{scheme}://cam.example", transport=transport))
    assert arguments["container_options"] == expected_options
