"""Loading a dataset directory: clip CSV files."""

import pytest

from shared.errors import UserError
from skypicket.lab.datasets.dataset import load_dataset

VALID_CSV = "frame,class,x,y,w,h\n3,drone,10,20,30,40\n"


def load_clip_annotations(directory, csv_text, file_name="gate.csv"):
    (directory / file_name).write_bytes(csv_text.encode())
    (directory / file_name).with_suffix(".MP4").touch()
    (clip,) = load_dataset(directory).clips
    return [
        (frame_index, annotation.class_name, annotation.box.tolist())
        for frame_index, annotations in clip.annotations_by_frame.items()
        for annotation in annotations
    ]


@pytest.mark.parametrize(
    "csv_text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.upper(),
        VALID_CSV.replace(",", ", "),
        VALID_CSV + ",,,,,\n\n",
        VALID_CSV.replace(",", "\t"),
        "sep=;\nNorth gate\n" + VALID_CSV.replace(",", ";").replace("10", "10,0"),
        VALID_CSV.replace("3,", "3.0,"),
    ],
)
def test_clip_csv_variants_parse_identically(tmp_path, csv_text):
    assert load_clip_annotations(tmp_path, csv_text, "Tor Süd 1.CSV") == [(3, "drone", [10, 20, 40, 60])]


@pytest.mark.parametrize(
    ("csv_text", "expected_error"),
    [
        (VALID_CSV + "4,kite,1,1,1,1\n", "line 3: the class 'kite'"),
        (VALID_CSV + "4,drone,1,1,1\n", "line 3"),
        (VALID_CSV + "4,drone,1,1,1,5,2,5\n", "line 3: more values"),
        (VALID_CSV + "4,drone,1,1,nan,1\n", "line 3"),
        (VALID_CSV + "4,drone,1,1,-5,1\n", "line 3: .* negative"),
        ("Title\n" + VALID_CSV + "4.5,drone,1,1,1,1\n", "line 4: the frame index must be a whole number"),
        ("3,drone,10,20,30,40\n", "header must be"),
    ],
)
def test_invalid_clip_csv_error_names_file_and_line(tmp_path, csv_text, expected_error):
    with pytest.raises(UserError, match=rf"gate\.csv.*{expected_error}"):
        load_clip_annotations(tmp_path, csv_text)


def test_directory_without_labels_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"found no data\.yaml"):
        load_dataset(tmp_path)
