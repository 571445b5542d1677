import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image
from typer.testing import CliRunner

from posekit.cli.main import app
from posekit.core.errors import PosekitError
from posekit.datasets import checks
from posekit.datasets.checks import find_faults, ready_for_training
from posekit.datasets.load import load_dataset


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_the_json_of_a_clean_set(tmp_path, labels):
    result = check(labels.yolo(tmp_path), "--json")
    report = json.loads(result.stdout)
    people = {name: sum(len(photo.points) for photo in photos) for name, photos in labels.splits.items()}
    assert (result.exit_code, report["format"], report["problems"]) == (0, "yolo", [])
    assert (report["keypoints"], report["flip_pairs"]) == (labels.names, [["left_paw", "right_paw"]])
    assert report["splits"] == {
        "train": {"images": 4, "people": people["train"]},
        "val": {"images": 2, "people": people["val"]},
    }


def test_all_faults_come_at_once(tmp_path, labels):
    labels.splits["train"].append(
        replace(labels.splits["train"][0], name="7.jpg", pixels=labels.splits["train"][0].pixels // 2)
    )
    photos = labels.yolo(tmp_path) / "images"
    (photos / "val" / "5.jpg").unlink()
    (photos / "train" / "2.jpg").write_text("not a photo")
    (photos / "train" / "3.jpg").write_bytes((photos / "train" / "3.jpg").read_bytes()[:900])
    (tmp_path / "labels" / "train" / "4.txt").write_text("0 0.5")
    shutil.copy(photos / "train" / "1.jpg", photos / "val" / "6.jpg")
    result = check(tmp_path, "--json")
    problems = json.loads(result.stdout)["problems"]
    assert result.exit_code == 1
    assert {problem["file"][-5:]: problem["severity"] for problem in problems} == {
        "5.txt": "error", "2.jpg": "error", "3.jpg": "error", "4.txt": "error", "6.jpg": "warning",
    }  # fmt: skip
    assert all(problem["cause"] and problem["fix"] for problem in problems)
    assert check(tmp_path).stdout.count("error: ") == 4


def test_the_json_keeps_its_form_when_nothing_can_be_read(tmp_path):
    result = check(tmp_path / "nothing", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["format"], report["splits"], len(report["problems"])) == (1, None, {}, 1)


def test_names_stay_text_and_the_sheet_stays_out_of_the_data(tmp_path, make_labels):
    root = make_labels(names=["[red]left[/]", "[red]right[/]", "=1+1"]).coco(tmp_path / "data")
    assert "[red]left[/] <> [red]right[/]" in check(root, "--out", tmp_path / "sheet.png").stdout
    assert Image.open(tmp_path / "sheet.png").width == 1280
    with pytest.raises(PosekitError, match="inside the data folder"):
        check(root, "--out", root / "train2017" / "1.jpg")


def test_photos_are_decoded_once_per_data_set(tmp_path, labels, monkeypatch):
    read, decoded = checks.read_photo, []
    monkeypatch.setattr(checks, "read_photo", lambda file: decoded.append(file) or read(file))
    for folder in "ab":
        ready_for_training(load_dataset(labels.coco(tmp_path / folder)))
    assert len(decoded) == 6
    photo = tmp_path / "a" / "val2017" / "5.jpg"
    photo.write_bytes(photo.read_bytes()[:900])
    with pytest.raises(PosekitError, match=r"5\.jpg"):
        ready_for_training(load_dataset(tmp_path / "a"))


def test_training_leaves_out_photos_that_are_scored(tmp_path, labels):
    labels.splits["train"][1].name, labels.splits["val"][0].name = "cat_jpg.rf.aa.jpg", "cat_jpg.rf.bb.jpg"
    dataset = ready_for_training(load_dataset(labels.roboflow_coco(tmp_path)))
    assert [split.photo_ids.tolist() for split in dataset.splits.values()] == [[1, 3, 4], [5, 6]]
    assert "Left out 1 train photo that is also in val." in dataset.notes


def test_a_sole_split_is_trained_on_whatever_its_name(reference_data):
    assert list(ready_for_training(load_dataset(reference_data / "samples" / "ap10k")).splits) == ["train"]


@pytest.mark.parametrize(
    ("scale", "shift", "cause"),
    [(0.005, 0, "divided by the photo's size"), (1, 500, "far outside the photo")],
)
def test_keypoints_in_the_wrong_units(tmp_path, labels, scale, shift, cause):
    for photo in labels.splits["train"]:
        photo.points[..., :2] = photo.points[..., :2] * scale + shift
    with pytest.raises(PosekitError, match=cause):
        ready_for_training(load_dataset(labels.coco(tmp_path)))


def test_a_joint_that_is_never_labelled_is_a_warning(tmp_path, labels):
    for photo in labels.splits["train"]:
        photo.points[:, 3] = 0
    (fault,) = find_faults(load_dataset(labels.coco(tmp_path)))
    assert (fault.severity, "labels tail" in fault.cause) == ("warning", True)


def test_subjects_go_by_their_categorys_name(tmp_path, make_labels):
    assert "cat: 4 " in check(make_labels(subjects=1).coco(tmp_path)).stdout


def test_frames_that_repeat_one_pose_are_a_warning(tmp_path, make_labels):
    labels = make_labels(counts=[12], subjects=1)
    for photo in labels.splits["train"]:
        first = labels.splits["train"][0]
        photo.name, photo.points, photo.boxes = f"frame_{photo.id:06}.png", first.points, first.boxes
    assert "repeats the poses of 10 frames" in check(labels.coco(tmp_path), "--json").stdout
