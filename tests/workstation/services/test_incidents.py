"""The content and the signature of incident exports, and the commands `verify` and `fingerprint`."""

import csv
import io
import json
from contextlib import closing
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from edge_node.recording.mp4_encoder import Mp4Encoder
from shared.media import chunks_of
from skypicket.cli import app
from tests.support.geolocation import SITE_ORIGINS, MultiCameraFixture, SimulatedDrone, make_camera_pair
from tests.support.messages import START_TIME, make_event, make_heartbeat
from tests.support.workstation import WorkstationFixture, assert_success
from workstation.server.tls import CertificateStore
from workstation.services.backup.create import write_backup
from workstation.services.backup.restore import restore_backup
from workstation.settings import Settings


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export_incident(site, alarm_id=1):
    """Save the export as incident.zip, and return its members by name."""
    Path("incident.zip").write_bytes(site.api.get(f"/api/v1/alarms/{alarm_id}/export.zip").content)
    with ZipFile("incident.zip") as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def run_command(*arguments):
    """Return the command's output, or its error prefixed with "error: "."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return f"error: {result.exception}" if result.exit_code else result.output


def test_manifest_has_versions_and_camera_and_time_span_of_each_file(site):
    with closing(Mp4Encoder(Path("clip.mp4"), {})) as encoder:
        for index in range(120):
            encoder.encode_frame(np.zeros((16, 16, 3), np.uint8), index / 10)
    site.ingest_messages(make_heartbeat("Gate").model_copy(update={"version": "0.2.7"}))
    for second, camera in [(0, "Gate"), (3, "Roof")]:
        site.replay_events(event := make_event(second, camera=camera, area="Gate", model_hash="ab" * 32))
        site.ingest_messages(*chunks_of(Path("clip.mp4").read_bytes(), event=event.id, now=START_TIME))
    members = export_incident(site)
    manifest = json.loads(members["manifest.json"])
    assert [
        (
            file["name"],
            file["camera"],
            *(
                round((datetime.fromisoformat(file[key]) - START_TIME).total_seconds())
                for key in ("started_at", "ended_at")
            ),
        )
        for file in manifest["files"]
    ] == [
        ("snapshot-1.jpg", "Gate", 0, 0),
        ("snapshot-2.jpg", "Roof", 3, 3),
        ("clip-1.mp4", "Gate", -7, 5),
        ("clip-2.mp4", "Roof", -4, 8),
    ]
    expected_hashes = sorted(item["sha256"] for item in site.list_items("alarms/1/evidence"))
    assert sorted(file["sha256"] for file in manifest["files"]) == expected_hashes
    assert (manifest["workstation_version"], manifest["model_hash"]) == (version("skypicket"), "ab" * 32)
    for expected_text in ("clip-2.mp4</a>: Roof on node mast, about", "Skypicket 0.2.7", "ab" * 32):
        assert expected_text in members["report.html"].decode()


@pytest.mark.parametrize(("camera_count", "table_name"), [(2, "positions.csv"), (1, "bearings.csv")])
def test_export_has_locations_and_self_contained_map(site, camera_count, table_name):
    fixture, rng = MultiCameraFixture(site, camera_count), np.random.default_rng(0)
    cameras, point = make_camera_pair(rng, bearing=0)
    fixture.set_noisy_poses(cameras[:camera_count], SITE_ORIGINS[0], rng)
    plan_image = cv2.imencode(".png", np.full((200, 300, 3), 220, np.uint8))[1].tobytes()
    assert_success(site.api.put("/api/v1/plan", content=plan_image))
    anchors = [
        {"x": 10, "y": 10, "position": "51.501, -0.122"},
        {"x": 90, "y": 90, "position": "51.4993, -0.118"},
    ]
    assert_success(site.api.put("/api/v1/plan/anchors", json={"anchors": anchors}))
    alarm_id, _ = fixture.simulate_flights(cameras, [SimulatedDrone.from_midpoint(point, rng, speed=12)], rng)
    members = export_incident(site, alarm_id)
    assert json.loads(members["tracks.geojson"]) == fixture.get_geojson(alarm_id)
    rows = list(csv.DictReader(io.StringIO(members[table_name].decode("utf-8-sig"))))
    assert len(rows) >= 2
    assert all(float(row["latitude"]) == pytest.approx(51.5, abs=0.01) for row in rows)
    assert fixture.get_location(alarm_id)["where_to_look"] in members["report.html"].decode()
    svg = ElementTree.fromstring(members["map.svg"])
    assert svg.find(".//{*}image").get("href").startswith("data:image/png;base64,")
    assert len(svg.findall(".//{*}polyline[@class='flight-path']")) == camera_count - 1


def test_verify_names_signer_and_restored_site_has_same_key(site, tmp_path):
    site.replay_events(make_event(0))
    write_backup(site.settings, backup := io.BytesIO(), site.now)  # Before the first export.
    export_incident(site)
    fingerprint = assert_success(site.api.get("/api/v1/signing-key"))["fingerprint"]
    assert fingerprint in site.create_logged_in_client().get("/site").text
    output = run_command("verify", "incident.zip")
    assert f"Signed by the key {fingerprint}\nThe signer was NOT checked" in output
    assert "That is the key" in run_command("verify", "incident.zip", "--fingerprint", fingerprint.upper())
    assert "64 hexadecimal" in run_command("verify", "incident.zip", "--fingerprint", fingerprint[:8])

    restore_backup(Settings(data_dir=tmp_path / "skypicket-data"), io.BytesIO(backup.getvalue()), site.now)
    assert run_command("fingerprint") == f"{fingerprint}\n"
    assert "That is the key of the site in skypicket-data" in run_command("verify", "incident.zip")

    other_site = WorkstationFixture(Settings(data_dir=tmp_path / "other"))
    with closing(other_site.database):
        other_site.replay_events(make_event(0))
        export_incident(other_site)
    for options in [(), ("--fingerprint", fingerprint), ("--data-dir", site.settings.data_dir)]:
        assert run_command("verify", "incident.zip", *options).startswith("error: incident.zip was signed by")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_verify_names_each_kind_of_alteration(site):
    site.replay_events(make_event(0))
    members = export_incident(site)
    for changes, added_path, expected_text in [
        ({}, None, "is unaltered"),
        ({"report.html": b"Nothing happened"}, None, "'report.html' was changed"),
        ({"snapshot-1.jpg": None}, None, "'snapshot-1.jpg' was removed"),
        ({}, "incident-1/clip-9.mp4", "'clip-9.mp4' was added"),
        ({}, "incident-1/alarm.json", "'incident-1/alarm.json' was added"),
        ({}, "readme.txt", "'readme.txt' was added"),
        ({"SHA256SUMS": members["SHA256SUMS"].partition(b"\n")[2]}, None, "signature does not match"),
        ({"SHA256SUMS.sig": None}, None, "is not signed"),
        ({"signer.pem": b"text"}, None, "is damaged"),
        ({"SHA256SUMS": None}, None, "is not an incident export"),
    ]:
        with ZipFile("altered.zip", "w") as archive:
            for name, content in (members | changes).items():
                if content is not None:
                    archive.writestr(f"incident-1/{name}", content)
            if added_path:
                archive.writestr(added_path, b"added")
        output = run_command("verify", "altered.zip")
        assert expected_text in output
        assert output.startswith("error") == bool(changes or added_path)
    Path("altered.zip").write_bytes(Path("incident.zip").read_bytes()[:-100])
    assert "is damaged" in run_command("verify", "altered.zip")

    next(site.settings.evidence_dir.rglob("*.jpg")).write_bytes(b"changed on the disk")
    export_incident(site)
    assert "error: Evidence was already damaged" in run_command("verify", "incident.zip")


def test_export_without_secret_key_is_unsigned_and_creates_no_key(site):
    site.replay_events(make_event(0))
    CertificateStore(site.settings.data_dir).get_ca_certificate_pem()  # The secret key encrypts the CA's key.
    (key_path := site.settings.data_dir / "secret.key").unlink()
    assert b"this export is not signed" in export_incident(site)["report.html"]
    assert site.api.get("/api/v1/signing-key").status_code == 409
    assert not key_path.exists()
