"""Tests of certificates, logins and error messages, with cameras on loopback."""

import itertools
from contextlib import closing

import pytest

from edge_node.capture import video
from edge_node.capture.errors import CameraLoginError
from edge_node.capture.tls import TlsEndpoint
from edge_node.capture.video import read_video
from edge_node.config import parse_camera_options
from shared.errors import UserError
from tests.support.cameras import CAMERA_PASSWORD, RtspDigestHandler, run_camera, write_certificate
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until


def read_frames(address, count=3, **options):
    with closing(read_video(parse_camera_options(source=address, **options).to_source())) as frames:
        return list(itertools.islice(frames, count))


def get_url(server, scheme="https", path="video", password=CAMERA_PASSWORD):
    return f"{scheme}://admin:{password}@127.0.0.1:{server.server_port}/{path}"


def wait_for_publisher(server, path="live"):
    def is_publishing():
        try:
            return read_frames(server.get_url(path))
        except UserError:
            return False

    wait_until(is_publishing)


@pytest.fixture
def ca(tmp_path):
    return write_certificate(tmp_path / "ca.pem", "Camera CA", is_ca=True)


@pytest.mark.parametrize("valid_days", [1, -1], ids=["valid", "expired"])
def test_self_signed_camera_needs_its_fingerprint(tmp_path, ca, valid_days):
    certificate = write_certificate(tmp_path / "camera.pem", "192.168.1.64", valid_days=valid_days)
    with run_camera(certificate=certificate, algorithms=["MD5"]) as server:
        with pytest.raises(UserError, match="untrusted certificate") as error_info:
            read_frames(get_url(server))
        with pytest.raises(UserError, match="does not match tls_fingerprint"):
            read_frames(get_url(server), tls_fingerprint=ca.fingerprint)
        assert not server.authorizations
        for fingerprint in (certificate.fingerprint, str(error_info.value).split()[-1]):
            assert len(read_frames(get_url(server), tls_fingerprint=fingerprint)) == 3


def test_ca_verifies_issuer_and_host(tmp_path, ca, monkeypatch):
    other_certificate = write_certificate(tmp_path / "other.pem", "Other", address="127.0.0.2", issuer=ca)
    with run_camera(certificate=other_certificate) as server, pytest.raises(UserError, match="mismatch"):
        read_frames(get_url(server), tls_ca=ca.path)
    certificate = write_certificate(tmp_path / "camera.pem", "Gate", address="127.0.0.1", issuer=ca)
    with run_camera(certificate=certificate) as server:
        with pytest.raises(UserError, match="untrusted certificate"):
            read_frames(get_url(server))
        assert len(read_frames(get_url(server), tls_ca=ca.path)) == 3
        monkeypatch.setenv("SSL_CERT_FILE", str(ca.path))
        assert len(read_frames(get_url(server))) == 3


@pytest.mark.parametrize("label", ["CERTIFICATE", "TRUSTED CERTIFICATE"])
def test_diagnosis_accepts_private_ca_and_rejects_another(tmp_path, ca, label):
    certificate = write_certificate(tmp_path / "camera.pem", "Gate", address="127.0.0.1", issuer=ca)
    other_ca = write_certificate(tmp_path / "other.pem", "Other CA", is_ca=True)
    ca.path.write_text("# Caméra\n" + ca.path.read_text().replace("CERTIFICATE", label), encoding="utf-8")
    with run_camera(certificate=certificate) as server:
        endpoint = TlsEndpoint("Gate", "127.0.0.1", server.server_port, timeout=30)
        endpoint.connect_verified(ca.path).close()
        with pytest.raises(UserError, match="untrusted certificate"):
            endpoint.connect_verified(other_ca.path)


@pytest.mark.parametrize("trust", ["tls_ca", "tls_fingerprint"])
def test_redirect_to_untrusted_server_is_not_followed(tmp_path, trust):
    certificate = write_certificate(tmp_path / "camera.pem", "Gate", address="127.0.0.1")
    options = {trust: certificate.path if trust == "tls_ca" else certificate.fingerprint}
    with (
        run_camera(
            certificate=write_certificate(tmp_path / "b.pem", "B", address="127.0.0.1")
        ) as other_server,
        run_camera(certificate=certificate, redirect_url=get_url(other_server)) as server,
        pytest.raises(UserError, match="cannot be read"),
    ):
        read_frames(get_url(server, path="redirect"), **options)
    assert server.authorizations
    assert not other_server.authorizations


def test_port_without_tls_is_named():
    with run_camera() as server, pytest.raises(UserError, match="failed the TLS handshake"):
        read_frames(get_url(server))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"source": "https://cam.example", "tls_fingerprint": "AB:CD"}, "64 hexadecimal digits"),
        ({"source": "rtsp://cam.example", "tls_fingerprint": "0" * 64}, "not an https or rtsps URL"),
        ({"source": "https://cam.example", "tls_ca": __file__}, "holds no PEM certificate"),
        ({"source": "https://cam.example", "tls_ca": "missing.pem"}, "cannot be read"),
        ({"source": "https://cam.example", "tls_ca": "a", "tls_fingerprint": "0" * 64}, "only one"),
    ],
)
def test_invalid_tls_option_is_rejected(options, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_camera_options(**options).to_source().validate_options()


def test_rtsps_certificate_is_verified(find_executable, encode_test_video, tmp_path, ca):
    certificate = write_certificate(tmp_path / "camera.pem", "Gate", address="127.0.0.1", issuer=ca)
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path, certificate.path)
    with server.run_server(), server.publish_video(encode_test_video("a.mp4", "-g 5 -bf 0")):
        wait_for_publisher(server)
        url = server.get_url(is_encrypted=True)
        with pytest.raises(UserError, match="untrusted certificate"):
            read_frames(url)
        with pytest.raises(UserError, match="does not match tls_fingerprint"):
            read_frames(url, tls_fingerprint=ca.fingerprint)
        assert len(read_frames(url, tls_ca=ca.path)) == 3
        assert len(read_frames(url, tls_fingerprint=certificate.fingerprint)) == 3


@pytest.mark.parametrize("algorithms", [["SHA-256"], ["SHA-256", "MD5"]])
def test_sha256_digest_connects_over_http(algorithms):
    with run_camera(algorithms=algorithms) as server:
        assert len(read_frames(get_url(server, "http"))) == 3
        with pytest.raises(CameraLoginError, match="check the user name and password"):
            read_frames(get_url(server, "http", password="wrong"))


def test_sha256_digest_connects_over_rtsp(find_executable, encode_test_video, tmp_path):
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path)
    with (
        server.run_server(),
        server.publish_video(encode_test_video("a.mp4", "-g 5 -bf 0"), "public"),
        run_camera(RtspDigestHandler, algorithms=["SHA-256"], upstream_port=server.port) as camera,
    ):
        wait_for_publisher(server, "public")
        assert len(read_frames(get_url(camera, "rtsp", "public"))) == 3


@pytest.mark.parametrize("path", ["snapshot.jpg", "unsized.cgi"])
def test_snapshot_url_yields_no_frame(path):
    with run_camera() as server, pytest.raises(UserError, match=r"single snapshot.*RTSP or MJPEG URL"):
        read_frames(get_url(server, "http", path), count=1)


def test_missing_key_frame_error_names_camera_setting(
    find_executable, encode_test_video, tmp_path, monkeypatch
):
    monkeypatch.setattr(video, "DECODE_TIMEOUT_SECONDS", 0.5)
    path = encode_test_video(
        "a.mp4", "-x264-params keyint=infinite:bframes=0", "-f lavfi -i color=s=64x48:d=300"
    )
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path)

    def is_key_frame_missing():
        try:
            read_frames(server.get_url())
        except UserError as error:
            return "no key frame" in str(error) and "interval" in str(error)

    with server.run_server(), server.publish_video(path):
        wait_until(is_key_frame_missing)
