"""A corrupted label file parses to valid boxes, or is rejected with an error that names its path."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import UserError
from skypicket.lab.datasets.dataset import load_dataset
from tests.skypicket.lab.datasets.test_formats import (
    PNG_BYTES,
    VOC_XML,
    YOLO_ROW,
    make_coco_json,
    make_mot_files,
    make_yolo_files,
)
from tests.support.fuzzing import configure_fuzzing, corrupt_bytes, mutate_document

MOT_METADATA_FILES = {"s/seqinfo.ini": "[Sequence]\nimDir=img1\n", "s/gt/labels.txt": "drone\n"}
FILES_BY_FORMAT = {
    "yolo": make_yolo_files(YOLO_ROW),
    "coco": {"coco.json": make_coco_json(), "a.png": PNG_BYTES},
    "voc": {"a.xml": f'<?xml version="1.0" encoding="utf-8"?>\n{VOC_XML}', "a.png": PNG_BYTES},
    "mot": make_mot_files("1,1,20,10,40,20,1,1,1\n") | MOT_METADATA_FILES,
    "clips": {"gate1.csv": "frame,class,x,y,w,h,track\n0,drone,20,10,40,20,1\n", "gate1.mp4": b""},
}
PARSED_DOCUMENTS = {"coco.json": json.loads(make_coco_json()), "data.yaml": {"names": {"0": "drone"}}}


def write_files(directory, files):
    for file_name, content in files.items():
        (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        (directory / file_name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
@configure_fuzzing(20)
@given(st.data())
def test_corrupted_label_file_parses_or_raises_user_error(tmp_path_factory, format_name, data):
    directory = tmp_path_factory.getbasetemp() / f"fuzzed {format_name}"
    files = dict(FILES_BY_FORMAT[format_name])
    file_name = data.draw(
        st.sampled_from([file_name for file_name, content in files.items() if isinstance(content, str)])
    )
    corrupted_bytes = corrupt_bytes(files[file_name].encode())
    files[file_name] = data.draw(
        corrupted_bytes | mutate_document(PARSED_DOCUMENTS[file_name]).map(json.dumps)
        if file_name in PARSED_DOCUMENTS
        else corrupted_bytes
    )
    write_files(directory, files)
    try:
        dataset = load_dataset(directory)
    except UserError as error:
        assert str(directory) in str(error)
        return
    annotation_lists = [sample.annotations for sample in dataset.images] + [
        annotations for clip in dataset.clips for annotations in clip.annotations_by_frame.values()
    ]
    assert all(
        np.isfinite(annotation.box).all() and (annotation.box[:2] <= annotation.box[2:]).all()
        for annotations in annotation_lists
        for annotation in annotations
    )
    assert all(frame_index >= 0 for clip in dataset.clips for frame_index in clip.annotations_by_frame)


@pytest.mark.parametrize(
    ("format_name", "file_name", "content"),
    [
        ("coco", "coco.json", "[" * 9999),
        ("coco", "coco.json", make_coco_json(bbox=[10**400, 1, 1, 1])),
        ("coco", "coco.json", make_coco_json("x" * 5000)),
        ("yolo", "data.yaml", "names: " + "[" * 999),
        ("mot", "s/gt/gt.txt", "1,inf,20,10,40,20"),
        ("mot", "s/seqinfo.ini", "[Sequence]\nimDir=a\0"),
        ("clips", "gate1.csv", "frame,class,x,y,w,h\n-1,drone,20,10,40,20"),
    ],
    ids=lambda value: value[:10],
)
def test_extreme_label_values_raise_user_error(tmp_path, format_name, file_name, content):
    write_files(tmp_path, FILES_BY_FORMAT[format_name] | {file_name: content})
    with pytest.raises(UserError, match=str(tmp_path)):
        load_dataset(tmp_path)
