"""The label format readers, on one 200x100 image with one drone in each tool's directory layout."""

import json

import cv2
import numpy as np
import pytest

from shared.errors import UserError
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.in_memory import subsample_to_memory_limit

PNG_BYTES = cv2.imencode(".png", np.zeros((100, 200, 3), np.uint8))[1].tobytes()
EXPECTED_DRONE = ("drone", [20, 10, 60, 30])
YOLO_ROW = "0 0.2 0.2 0.2 0.2\n"
ROBOFLOW_YAML = "train: ../train/images\nval: ../valid/images\n\nnc: 1\nnames: ['Drone']\n"
VOC_XML = """<annotation>
  <filename>C:\\old\\name.jpg</filename>
  <object>
    <name>UAV</name>
    <bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60.0</xmax><ymax>30</ymax></bndbox>
  </object>
</annotation>"""


def make_coco_json(file_name="a.png", **annotation):
    return json.dumps(
        {
            "categories": [{"id": 0, "name": "the-whole-project"}, {"id": 1, "name": "drones"}],
            "images": [{"id": 7, "file_name": file_name}],
            "annotations": [{"image_id": 7, "category_id": 1, "bbox": [20, 10, 40, 20], **annotation}],
        }
    )


def make_yolo_files(row, yaml_text=ROBOFLOW_YAML):
    return {"data.yaml": yaml_text, "train/images/a.png": PNG_BYTES, "train/labels/a.txt": row}


def make_mot_files(rows):
    return {"s/img1/000001.jpg": PNG_BYTES, "s/gt/gt.txt": rows}


@pytest.fixture
def write_and_load_dataset(tmp_path):
    def write_and_load(files, class_mappings=()):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path, class_mappings)

    return write_and_load


def list_annotations(dataset):
    return [
        [(annotation.class_name, annotation.box.round(3).tolist()) for annotation in sample.annotations]
        for sample in dataset.images
    ]


LAYOUTS = {
    "roboflow yolo": {
        **make_yolo_files(YOLO_ROW),
        "README.roboflow.txt": "Exported",
        "train/images/._a.png": "macOS",
    },
    "yolo from windows": make_yolo_files(
        "\ufeff" + YOLO_ROW.replace("\n", " \r\n\r\n"), "\ufeff" + ROBOFLOW_YAML.replace("\n", "\r\n")
    ),
    "yolo polygon": make_yolo_files("0 0.1 0.1 0.3 0.15 0.2 0.3"),
    "ultralytics": {
        "drones.yml": "path: /elsewhere\nnames:\n  0: bird\n  1: UAV\n",
        "images/train/a.1.PNG": PNG_BYTES,
        "labels/train/a.1.txt": "1\t.2\t.2\t.2\t2e-1",
    },
    "yolo in one directory": {
        "data.yaml": ROBOFLOW_YAML,
        "a.png": PNG_BYTES,
        "a.txt": YOLO_ROW,
        "plot.png": PNG_BYTES,
    },
    "label studio yolo": {
        "classes.txt": "bird\r\ndrone\r\n",
        "notes.json": "{}",
        "images/a.png": PNG_BYTES,
        "labels/a.txt": "1" + YOLO_ROW[1:],
    },
    "labelimg yolo": {"labels/classes.txt": "drone", "images/a.png": PNG_BYTES, "labels/a.txt": YOLO_ROW},
    "cvat yolo 1.1": {
        "obj.names": "drone\n",
        "train.txt": "data/obj_train_data/a.PNG",
        "obj_train_data/a.PNG": PNG_BYTES,
        "obj_train_data/a.txt": YOLO_ROW,
    },
    "cvat yolo with track": make_yolo_files("0 0.2 0.2 0.2 0.2 17"),
    "yaml and stale class list": {**make_yolo_files(YOLO_ROW), "train/classes.txt": "kite"},
    "coco and unused class list": {
        "a.json": make_coco_json(),
        "images/a.png": PNG_BYTES,
        "classes.txt": "kite",
    },
    "coco subset with underscores": {
        "annotations/instances_north_gate_day.json": make_coco_json(),
        "images/north_gate_day/a.png": PNG_BYTES,
    },
    "nested voc": {"Annotations/x/y/z/a.xml": VOC_XML, "JPEGImages/x/y/z/a.jpg": PNG_BYTES},
    "mot with semicolons": make_mot_files("1;4;20;10;40;20;1;1;1;;"),
    "roboflow coco": {"train/_annotations.coco.json": make_coco_json(), "train/a.png": PNG_BYTES},
    "coco 2017": {
        "annotations/instances_train2017.json": make_coco_json(),
        "train2017/a.png": PNG_BYTES,
        "val2017/a.png": PNG_BYTES,
    },
    "cvat coco": {"annotations/instances_default.json": make_coco_json(), "images/default/a.png": PNG_BYTES},
    "label studio": {
        "result.json": "\ufeff" + make_coco_json("D:\\upload\\a.png"),
        "images/a.png": PNG_BYTES,
        "notes.json": "{}",
    },
    "coco and yolo": {**make_yolo_files(YOLO_ROW), "train/labels.json": make_coco_json()},
    "voc": {"Annotations/a.xml": VOC_XML, "JPEGImages/a.jpg": PNG_BYTES},
    "labelimg": {"a.xml": VOC_XML, "a.png": PNG_BYTES},
    "voc by filename element": {"xml/a.xml": VOC_XML, "img/name.jpg": PNG_BYTES},
    "mot": make_mot_files("1,4,20,10,40,20,1,1,1\n1,5,0,0,9,9,0,1,1\n"),
    "mot 15": make_mot_files("1, 4, 20.0, 10.0, 40.0, 20.0, 1, -1, -1, -1\r\n,,,,\r\n"),
    "mot from 0": {
        "s/seqinfo.ini": "[Sequence]\nname=100%\nimDir=frames\n",
        "s/frames/frame_0.png": PNG_BYTES,
        "s/gt/gt.txt": "1 4 20 10 40 20",
    },
    "cvat mot": {**make_mot_files("1,4,20,10,40,20,1,2,1"), "s/gt/labels.txt": "bird\nquadcopter\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_parses_to_same_annotation(write_and_load_dataset, layout):
    dataset = write_and_load_dataset(LAYOUTS[layout])
    assert list_annotations(dataset) == [[EXPECTED_DRONE]]
    assert dataset.images[0].path.is_file()


def test_images_without_boxes_load_as_backgrounds(write_and_load_dataset):
    yolo_files = {
        **make_yolo_files(YOLO_ROW),
        "train/images/b.png": PNG_BYTES,
        "train/labels/b.txt": "",
        "train/images/c.png": PNG_BYTES,
    }
    other_format_files = {"v/d.xml": "", "v/d.png": PNG_BYTES, **make_mot_files("")}
    assert sorted(list_annotations(write_and_load_dataset(yolo_files | other_format_files))) == [
        [],
        [],
        [],
        [],
        [EXPECTED_DRONE],
    ]


def test_class_mappings_rename_or_exclude_classes(write_and_load_dataset):
    files = make_yolo_files(YOLO_ROW + "1 0.5 0.5 0.1 0.1", "names: [0, Kite]")
    assert list_annotations(write_and_load_dataset(files, ["0=drone", "KITE = scenery"])) == [
        [EXPECTED_DRONE]
    ]
    with pytest.raises(UserError, match="expected SOURCE=TARGET"):
        write_and_load_dataset(files, ["0=ufo"])


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        (make_yolo_files(YOLO_ROW + "\n0 40 20 40 20"), r"a\.txt, line 3: .* from 0 to 1"),
        (make_yolo_files(YOLO_ROW + "3 .1 .1 .1 .1"), r"a\.txt, line 2: the class number 3"),
        (make_yolo_files("0 .1 .1 .1"), r"a\.txt, line 1: expected"),
        (make_yolo_files("0 0,1 0,1 0,1 0,1"), r"a\.txt, line 1: .*'0,1'"),
        (make_yolo_files("0 .1 .1 .1 .1 .87"), r"a\.txt, line 1: .*whole track number"),
        (make_yolo_files("0 nan .1 .1 .1"), r"a\.txt, line 1"),
        (make_yolo_files(YOLO_ROW.encode("utf-16")), r"a\.txt, which must be UTF-8"),
        (make_yolo_files(YOLO_ROW, "names: [kite]"), r'a\.txt, line 1: .*--class "kite=drone"'),
        (make_yolo_files(YOLO_ROW, "nc: 1\nnames: [drone"), r"data\.yaml: .*line 2"),
        (make_yolo_files(YOLO_ROW, "nc: 1"), r"data\.yaml: 'names' is missing"),
        ({"data.yaml": ROBOFLOW_YAML, "images/a.png": PNG_BYTES}, r"data\.yaml: found no images"),
        ({"a.json": make_coco_json(bbox=[1, 2, 3]), "a.png": PNG_BYTES}, r"a\.json, annotation 1: .*four"),
        ({"a.json": make_coco_json(image_id=8), "a.png": PNG_BYTES}, r"a\.json, annotation 1: no image"),
        ({"a.json": make_coco_json()[:-5], "a.png": PNG_BYTES}, r"a\.json: .*line 1"),
        ({"a.json": make_coco_json()}, r"a\.json: the image a\.png is missing"),
        ({"a.xml": VOC_XML.replace("<xmin>20</xmin>", "")}, r"a\.xml, line 3: .*xmin"),
        ({"a.xml": VOC_XML.replace("60.0", "5")}, r"a\.xml, line 3: .*negative"),
        ({"a.xml": VOC_XML.replace("</name>", "")}, r"a\.xml: .*line 6"),
        ({"a.xml": VOC_XML}, r"a\.xml: found no image"),
        (make_mot_files("1,1,1,1,1,1\n2,1,1,1,1,1"), r"gt\.txt, line 2: frame 2 has no image"),
        (make_mot_files("1,1,1,1,1"), r"gt\.txt, line 1: expected"),
        (make_mot_files("1,1,1,1,1,1,1,2,1"), r"gt\.txt, line 1: the class '2'"),
    ],
)
def test_invalid_label_error_names_file_and_location(write_and_load_dataset, files, expected_error):
    with pytest.raises(UserError, match=expected_error):
        write_and_load_dataset(files)


def test_validation_directories_define_split(write_and_load_dataset):
    dataset = write_and_load_dataset(
        {**make_yolo_files(YOLO_ROW), "valid/images/b.png": PNG_BYTES, "test/images/c.png": PNG_BYTES}
    )
    assert [sample.path.name for sample in dataset.get_split(held_out=False).images] == ["a.png"]
    assert len(dataset.get_split(held_out=True).images) == 2


def test_roboflow_augmented_copies_share_scene(write_and_load_dataset):
    copies = {f"train/images/a_jpg.rf.{digest}.png": PNG_BYTES for digest in ("0f", "9c")}
    images = write_and_load_dataset(make_yolo_files(YOLO_ROW) | copies).images
    assert [sample.scene for sample in images] == ["a"] * 3


def test_dataset_over_memory_limit_is_subsampled_evenly(write_and_load_dataset):
    samples = write_and_load_dataset(
        {**make_mot_files(""), **{f"s/img1/{frame:06}.jpg": PNG_BYTES for frame in range(1, 10)}}
    ).images
    assert subsample_to_memory_limit(samples, max_gigabytes=1) == samples
    assert subsample_to_memory_limit(samples, max_gigabytes=200_000 / 1e9) == samples[::3]
