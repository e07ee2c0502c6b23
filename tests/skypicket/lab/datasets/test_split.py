"""Folds of sites, scenes and sequences, and the sites file."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import skypicket.lab
from shared.errors import UserError
from skypicket.lab.datasets.dataset import load_dataset

FOLDS = (1, 2, 3)
SITES_TOML = """
[sites.roof]
fold = 2
files = ["clip_{001..004}.mp4", "stills/a1.jpg"]

[sites.gate]
fold = 3
files = ["gate"]
"""


def write_images(directory, file_names, get_scene=None):
    for file_name in file_names:
        (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        (directory / file_name).touch()
    images = [
        {"id": index, "file_name": file_name} | ({"scene": get_scene(file_name)} if get_scene else {})
        for index, file_name in enumerate(file_names)
    ]
    (directory / "coco.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))


def write_clips(directory, stems):
    directory.mkdir(parents=True, exist_ok=True)
    for stem in stems:
        (directory / f"{stem}.mp4").touch()
        (directory / f"{stem}.csv").write_text("frame,class,x,y,w,h\n")


def list_splits(root, fold):
    """Return the relative paths in the training and the validation split."""
    splits = (load_dataset(root).get_split(held_out=held_out, fold=fold) for held_out in (False, True))
    return [[sample.path.relative_to(root).as_posix() for sample in split.samples] for split in splits]


def get_folds(root):
    return {
        path.relative_to(root).as_posix(): fold for path, fold in load_dataset(root).assign_folds().items()
    }


def test_each_scene_is_held_out_whole_by_exactly_one_fold(tmp_path):
    file_names = [f"{index}.jpg" for index in range(90)]
    write_images(tmp_path, file_names, lambda name: int(Path(name).stem) // 3)
    held_out_names = []
    for fold in FOLDS:
        training_names, validation_names = list_splits(tmp_path, fold)
        assert sorted(training_names + validation_names) == sorted(file_names)
        assert set(Counter(int(Path(name).stem) // 3 for name in validation_names).values()) == {3}
        held_out_names += validation_names
    assert sorted(held_out_names) == sorted(file_names)
    assert list_splits(tmp_path, "none") == [file_names, []]


@pytest.mark.parametrize("video_count", [2, 3, 8])
@pytest.mark.parametrize(
    "template",
    [
        "clip{video}_mp4-{frame}_jpg.rf.{video}e{frame}f.jpg",
        "clip{video}/{frame:06}.png",
        "{video:04x}{frame:04x}-clip{video}_frame{frame}_left.jpg",
    ],
)
def test_frames_of_one_video_share_a_split(tmp_path, template, video_count):
    videos_by_name = {
        template.format(video=video, frame=frame): video
        for video in range(video_count)
        for frame in range(12)
    }
    write_images(tmp_path, videos_by_name)
    training_videos, validation_videos = (
        {videos_by_name[name] for name in names} for names in list_splits(tmp_path, 1)
    )
    assert training_videos and validation_videos
    assert sorted([*training_videos, *validation_videos]) == list(range(video_count))


def test_augmented_copies_of_one_image_share_a_split(tmp_path):
    write_images(
        tmp_path, [f"{source}_jpg.rf.{digest}.jpg" for source in "abcdefg" for digest in ("0f", "9c", "d2")]
    )
    for names in list_splits(tmp_path, 1):
        assert set(Counter(name[0] for name in names).values()) == {3}


def test_only_sequence_is_divided_with_gaps(tmp_path):
    names = [f"frame{frame}.jpg" for frame in range(60)]
    write_images(tmp_path, names)
    assert list_splits(tmp_path, 1) == [names[:15] + names[20:35], names[40:]]
    assert list_splits(tmp_path, 2) == [names[:15] + names[40:], names[20:35]]


def test_folds_survive_a_new_collection_new_scenes_and_a_move(tmp_path):
    root = tmp_path / "data"
    write_clips(root / "clips", [f"swarm-{number:02}" for number in range(1, 73)])
    write_images(root / "stills", [f"video{video}/{frame}.jpg" for video in range(12) for frame in range(2)])
    original_folds = get_folds(root)
    assert all(
        original_folds[f"clips/swarm-{number:02}.mp4"] == original_folds[f"clips/swarm-{number + 1:02}.mp4"]
        for number in range(1, 73, 2)
    )
    write_images(root / "another", [f"frame{frame}.jpg" for frame in range(500)])
    write_clips(root / "clips", ["airfield", "swarm-99"])
    assert original_folds.items() < get_folds(root.rename(tmp_path / "moved")).items()


def test_only_clip_is_not_held_out(tmp_path):
    write_clips(tmp_path, ["gate"])
    assert [list_splits(tmp_path, fold) for fold in FOLDS] == [[["gate.mp4"], []]] * 3


def test_scenes_fold_is_the_split_of_the_first_release(tmp_path):
    names = [f"frame{frame:02}.jpg" for frame in range(20)]
    write_images(tmp_path, names)
    assert list_splits(tmp_path, "scenes")[1] == names[3::7]


def test_sites_file_decides_folds_and_overrides_validation_directories(tmp_path):
    write_clips(tmp_path / "val", [f"clip_{number:03}" for number in range(1, 5)])
    write_clips(tmp_path / "gate", ["clip_005", "gull"])
    write_images(tmp_path / "stills", ["a1.jpg", "a2.jpg"], lambda name: name[0])
    with pytest.raises(UserError, match="are its only fold"):
        list_splits(tmp_path, 2)
    (tmp_path / "sites.toml").write_text(SITES_TOML)
    training_names, validation_names = list_splits(tmp_path, 2)
    assert training_names == ["gate/clip_005.mp4", "gate/gull.mp4"]
    assert len(validation_names) == 6
    with pytest.raises(UserError, match="--fold 4: expected 1 to 3"):
        list_splits(tmp_path, 4)


def test_site_without_files_is_reported(tmp_path, caplog):
    write_clips(tmp_path, ["clip_001", "clip_009"])
    (tmp_path / "sites.toml").write_text(SITES_TOML)
    list_splits(tmp_path, 1)
    assert "belongs to the site gate" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("[sites", r"sites\.toml: Expected"),
        ("[sites.roof]\nfiles = ['a']", r"sites\.roof\.fold: Field required"),
        ("[sites.roof]\nfold = 4\nfiles = ['a']", "site roof has fold = 4, but fold_count is 3"),
        ("folds = 2", "folds: Extra inputs"),
    ],
)
def test_invalid_sites_file_is_rejected(tmp_path, content, expected_error):
    write_clips(tmp_path, ["gate"])
    (tmp_path / "sites.toml").write_text(content)
    with pytest.raises(UserError, match=expected_error):
        load_dataset(tmp_path)


def test_recipe_sites_cover_every_training_clip(dataset_directory):
    sites_path = Path(skypicket.lab.__file__).parent / "training/sites.toml"
    dataset = load_dataset(dataset_directory / "train", sites_path=sites_path)
    assert all(dataset.site_map.find_site(clip.path) for clip in dataset.clips)
    folds_by_path, folds_by_collection = dataset.assign_folds(), defaultdict(set)
    for sample in dataset.samples:
        folds_by_collection[sample.collection].add(folds_by_path[sample.path])
    assert all(folds == set(FOLDS) for folds in folds_by_collection.values())


def test_only_site_can_be_evaluated_but_leaves_nothing_to_train_on(tmp_path):
    write_clips(tmp_path, ["clip_001"])
    (tmp_path / "sites.toml").write_text(SITES_TOML)
    dataset = load_dataset(tmp_path)
    assert dataset.get_split(held_out=True, fold=2).clips == dataset.clips
    with pytest.raises(UserError, match="--fold 2 holds out all of"):
        dataset.get_split(held_out=False, fold=2)
