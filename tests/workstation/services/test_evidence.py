"""Clip reassembly, snapshot crops, and incident and dataset exports."""

import csv
import hashlib
import io
import random
from zipfile import ZipFile

import cv2
import pytest

from shared.media import MAX_CHUNK_BYTES, chunks_of
from shared.messages import Crop
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.dataset import load_dataset
from tests.support.messages import START_TIME, get_time_at, make_event, make_jpeg
from workstation.services.evidence.dataset_export import DATASET_CLASSES, read_jpeg_size

MP4_BYTES = random.Random(0).randbytes(2 * MAX_CHUNK_BYTES + 5)


def add_snapshot_crop(event):
    crop = Crop(box=(74, 66, 64, 36), jpeg=make_jpeg(201))
    return event.model_copy(update={"snapshot": event.snapshot.model_copy(update={"crop": crop})})


def ingest_event_with_clip(site, event, mp4=MP4_BYTES):
    site.replay_events(event)
    site.ingest_messages(*chunks_of(mp4, event=event.id, now=START_TIME))


def read_archive_members(response):
    assert response.status_code == 200, response.text
    archive = ZipFile(io.BytesIO(response.content))
    return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("seed", range(6))
def test_clip_is_reassembled_from_shuffled_and_duplicate_chunks(site, seed):
    rng, event = random.Random(seed), make_event(0)
    messages = [event, *chunks_of(MP4_BYTES, event=event.id, now=START_TIME)]
    messages += rng.choices(messages, k=3)
    rng.shuffle(messages)
    for message in messages:
        assert site.ingest_messages(message).committed == [message.id]
    url = site.get_alarm()["clip_url"]
    assert site.api.get(url).content == MP4_BYTES
    range_response = site.api.get(url, headers={"Range": "bytes=10-19"})
    assert (range_response.status_code, range_response.content, range_response.headers["content-type"]) == (
        206,
        MP4_BYTES[10:20],
        "video/mp4",
    )


def test_alarm_has_clip_of_earliest_alert(site):
    site.now = get_time_at(20)
    for second in (10, 0, 20):
        event = make_event(second)
        site.ingest_messages(event)
        site.ingest_messages(*chunks_of(b"clip %d" % second, event=event.id, now=START_TIME))
    assert site.api.get(site.get_alarm()["clip_url"]).content == b"clip 0"


def test_clip_write_failure_raises_and_resent_chunk_is_committed(site):
    event = make_event(0)
    [chunk] = chunks_of(b"clip", event=event.id, now=START_TIME)
    site.settings.evidence_dir.write_text("a regular file instead of the directory")
    with pytest.raises(NotADirectoryError):
        site.ingest_messages(chunk)
    site.settings.evidence_dir.unlink()
    site.ingest_messages(event)
    assert site.ingest_messages(chunk).committed == [chunk.id]
    assert site.api.get(site.get_alarm()["clip_url"]).content == b"clip"


def test_incident_export_contains_report_media_tracks_and_hashes(site):
    camera = '=1+1;=2 "é" <b>'
    ingest_event_with_clip(site, add_snapshot_crop(make_event(0, 1, camera=camera)))
    site.post_json("alarms/1/close", outcome="drone", note="Package <i>found</i>")
    files = read_archive_members(site.api.get("/api/v1/alarms/1/export.zip"))
    del files["SHA256SUMS.sig"]
    checksums = dict(line.split("  ")[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert checksums == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    assert (files["snapshot-1.jpg"], files["crop-1.jpg"], files["clip-1.mp4"]) == (
        make_jpeg(0),
        make_jpeg(201),
        MP4_BYTES,
    )
    rows = list(csv.DictReader(io.StringIO(files["tracks.csv"].decode("utf-8-sig"))))
    assert [(row["camera"], row["left"]) for row in rows] == [(f"'{camera}", "100.0")] * 2
    report = files["report.html"].decode()
    assert "Package &lt;i&gt;found" in report
    assert "<b>" not in report
    assert b'points="106,84 106,84"' in files["path.svg"]
    assert [entry["actor"] for entry in site.list_items("audit", action="alarm.exported")] == ["Control room"]


def test_incident_report_lists_modified_and_missing_files(site):
    ingest_event_with_clip(site, make_event(0))
    next(site.settings.evidence_dir.rglob("*.jpg")).write_bytes(make_jpeg(99))
    next(site.settings.evidence_dir.rglob("*.mp4")).unlink()
    report = read_archive_members(site.api.get("/api/v1/alarms/1/export.zip"))["report.html"].decode()
    assert "snapshot-1.jpg has changed" in report
    assert "clip-1.mp4 is missing" in report


def test_dataset_export_of_closed_alarms_loads_in_lab(site, tmp_path):
    assert site.api.get("/api/v1/data-set.zip").status_code == 404
    outcomes = ["drone", "authorised", "bird", "aircraft", "other"]
    for alarm_id, outcome in enumerate(outcomes, 1):
        site.replay_events(add_snapshot_crop(make_event(alarm_id, camera=outcome)))
        site.post_json(f"alarms/{alarm_id}/close", outcome=outcome)
    site.replay_events(make_event(9, camera="Still open"))
    ZipFile(io.BytesIO(site.api.get("/api/v1/data-set.zip").content)).extractall(tmp_path / "dataset")

    images = load_dataset(tmp_path / "dataset").images
    assert {image.scene: [annotation.class_name for annotation in image.annotations] for image in images} == {
        "alarm-1": ["drone"],
        "alarm-2": ["drone"],
        "alarm-3": ["bird"],
        "alarm-4": ["airplane"],
        "alarm-5": [],
    }
    downscaled_frame, native_crop = images[-2:]
    assert downscaled_frame.annotations[0].box == pytest.approx([10, 8, 11.2, 8.8])
    assert native_crop.annotations[0].box == pytest.approx([26, 14, 38, 22])
    assert all(cv2.imread(str(image.path)).shape == (36, 64, 3) for image in images)
    assert DATASET_CLASSES == CLASS_NAMES


def test_read_jpeg_size_of_truncated_file_is_none_or_correct():
    assert {read_jpeg_size(make_jpeg(0)[:length]) for length in range(300)} == {None, (64, 36)}


def test_crop_is_cacheable_and_url_contains_content_hash(site):
    site.replay_events(add_snapshot_crop(make_event(0)))
    crop_url = site.get_alarm()["snapshot"]["crop_url"]
    response = site.api.get(crop_url)
    assert (response.content, response.headers["cache-control"]) == (make_jpeg(201), "private, max-age=3600")
    assert crop_url.endswith(hashlib.sha256(response.content).hexdigest()[:12])


def test_concurrent_clip_assembly_creates_one_clip(site, monkeypatch):
    site.replay_events(event := make_event(0))
    [chunk] = chunks_of(b"clip", event=event.id, now=START_TIME)
    write_file = site.app_state.evidence_store.write_file

    def write_file_after_concurrent_assembly(*arguments):
        monkeypatch.undo()
        assert site.ingest_messages(chunk).committed == [chunk.id]
        return write_file(*arguments)

    monkeypatch.setattr(site.app_state.evidence_store, "write_file", write_file_after_concurrent_assembly)
    assert site.ingest_messages(chunk).committed == [chunk.id]
    assert site.api.get(site.get_alarm()["clip_url"]).content == b"clip"
