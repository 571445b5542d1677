import numpy as np
import pytest

from posekit.core.skeletons import COCO
from posekit.datasets.load import load_dataset


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "/content/drive/old"},
        {"path": "../datasets/cats"},
        {"train": "/content/cats/images/train", "val": "C:\\cats\\images\\val"},
        {"train": ["images/train"], "test": ""},
        {"path": "images", "train": "train", "val": "val"},
        {"photos": "{}/images", "train": "../train/images", "val": "../val/images", "test": "../test/images"},
        {"photos": "{}/images", "train": "Train", "val": "val"},
        {"values": 2},
    ],
)
def test_ways_to_name_the_splits(tmp_path, labels, settings):
    labels.assert_read_from(labels.yolo(tmp_path / "cats", **settings))


def test_list_files(tmp_path, labels):
    labels.yolo(tmp_path, train="train.txt", val="val.txt")
    (tmp_path / "train.txt").write_text("".join(f"./images/train/{n}.jpg\n" for n in range(1, 5)))
    (tmp_path / "val.txt").write_text("data/images/val/5.jpg\r\n\r\n/old/machine/images/val/6.jpg")
    labels.assert_read_from(tmp_path)


@pytest.mark.parametrize("val", [None, "images/train"])
def test_a_missing_or_repeated_val_is_no_split(tmp_path, labels, val):
    assert list(load_dataset(labels.yolo(tmp_path, val=val)).splits) == ["train"]


@pytest.mark.parametrize("values", [2, 3])
def test_without_a_yaml_the_rows_tell_their_shape(tmp_path, make_labels, values):
    labels = make_labels(names=[f"point_{joint}" for joint in range(6)])
    (labels.yolo(tmp_path, values) / "data.yaml").unlink()
    assert not labels.assert_read_from(tmp_path).skeleton.can_mirror


def test_with_two_values_a_negative_point_is_missing(tmp_path, labels):
    labels.splits["train"][0].points[0, 1] = -9, -9, 0
    split = load_dataset(labels.yolo(tmp_path, values=2)).splits["train"]
    assert (split.visibility[0].tolist(), split.xy[0, 1].tolist()) == ([2, 0, 2, 2], [0, 0])


@pytest.mark.parametrize("flip_idx", [[3, 1, 2, 0], [[0, 3]]])
def test_flip_idx_and_sigmas(tmp_path, labels, flip_idx):
    labels.yolo(tmp_path, kpt_names=None, flip_idx=flip_idx, kpt_oks_sigmas=[0.1, 0.2, 0.3, 0.4])
    skeleton = load_dataset(tmp_path).skeleton
    assert (skeleton.flip_pairs, skeleton.sigmas) == (((0, 3),), (0.1, 0.2, 0.3, 0.4))


def test_a_flip_idx_that_is_not_its_own_inverse(tmp_path, labels, refusal):
    assert "data.yaml: flip_idx[1] is 2, but flip_idx[2] is not 1" in refusal(
        labels.yolo(tmp_path, flip_idx=[0, 2, 3, 1])
    )


def test_a_flip_idx_that_was_never_filled_in_teaches_no_wrong_sides(tmp_path, labels):
    same = {"flip_idx": [0, 1, 2, 3]}
    assert load_dataset(labels.yolo(tmp_path / "a", **same)).skeleton.flip_pairs == ((1, 2),)
    assert not load_dataset(
        labels.yolo(tmp_path / "b", kpt_names=None, roboflow={}, **same)
    ).skeleton.can_mirror
    assert load_dataset(labels.yolo(tmp_path / "c", kpt_names=None, **same)).skeleton.can_mirror


def test_seventeen_unnamed_points_with_cocos_flip_idx_are_cocos(tmp_path, make_labels):
    flip_idx = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
    assert (
        load_dataset(make_labels(names=COCO.names).yolo(tmp_path, kpt_names=None, flip_idx=flip_idx)).skeleton
        == COCO
    )


def test_classes(tmp_path, labels, refusal):
    labels.yolo(tmp_path, names=["cat", "kite"], kpt_names={0: labels.names, 1: list("abcd")})
    with (tmp_path / "labels" / "train" / "1.txt").open("a") as file:
        file.write("\n1" + " 0.5" * 4 + " 0.4 0.6 2" * 4)
    assert "--category: cat (4 keypoints), kite (4 keypoints)" in refusal(tmp_path)
    labels.assert_read_from(tmp_path, category="cat")
    assert len(load_dataset(tmp_path, category="kite").splits["train"].xy) == 1


def test_bad_rows_are_listed_with_file_and_line(tmp_path, labels, refusal):
    rows = ["0 0.5 0.5 0.2 0.2", "", "0 50 50 20 20" + " 45 45 2" * 4, "0 0,5 0,5 0,2 0,2" + " 0 0 0" * 4]
    (labels.yolo(tmp_path) / "labels" / "val" / "5.txt").write_text("\n".join(rows))
    message = refusal(tmp_path)
    assert "5.txt: line 1: The row has 5 values" in message
    assert "5.txt: line 3: Its coordinates look like pixels" in message
    assert "5.txt: line 4: " in message


def test_a_detection_export_is_refused(tmp_path, labels, refusal):
    assert "no `kpt_shape`" in refusal(labels.yolo(tmp_path, kpt_shape=None))


def test_real_rows_land_on_cocos_own_labels(reference_data):
    yolo = load_dataset(reference_data / "samples" / "yolo_coco8").splits["train"]
    assert yolo.photo_ids[0] == 36
    np.testing.assert_allclose(yolo.xy[0, :3], [[250, 244], [265, 223], [235, 235]], atol=0.01)


@pytest.mark.parametrize("settings", [{"val": "../v2/images/val"}, {"path": "../v2"}, {"path": "{}/v2"}])
def test_a_path_that_exists_as_written_wins(tmp_path, make_labels, settings):
    make_labels(1).yolo(tmp_path / "v2")
    make_labels(0).yolo(tmp_path / "v1", **{key: path.format(tmp_path) for key, path in settings.items()})
    dataset = load_dataset(tmp_path / "v1")
    assert dataset.splits["val"].files[0] == str(tmp_path / "v2/images/val/5.jpg")
    assert any("outside the data folder" in note for note in dataset.notes)


@pytest.mark.parametrize("key", ["Validation", "valid"])
def test_other_keys_for_val(tmp_path, labels, key):
    (tmp_path / "classes.txt").write_text("cat")
    labels.assert_read_from(labels.yolo(tmp_path, val=None, classes="classes.txt", **{key: "images/val"}))


@pytest.mark.parametrize("photos", ["images/{}", "{}/images"])
def test_labelled_photos_of_no_split_are_used_or_named(tmp_path, make_labels, photos, notes):
    labels = make_labels(subjects=1)
    labels.splits["batch2"] = labels.splits.pop("val")
    file = labels.yolo(tmp_path, photos=photos) / "data.yaml"
    assert len(load_dataset(tmp_path).splits["train"]) == 6
    file.write_text(file.read_text().replace("batch2: ", "# "))
    assert "2 label files there with no photo in any split" in notes(tmp_path)
    file.unlink()
    assert len(load_dataset(tmp_path).splits["train"]) == 6


def test_the_yaml_for_pose_is_chosen_wherever_it_lies(tmp_path, labels):
    root = labels.yolo(tmp_path / "cats", path="/content/cats")
    (root / "data.yaml").rename(root / "pose.yaml")
    (root / "data.yaml").write_text("train: images/train\nnames: [cat]")
    (root / "model.yaml").write_text("kpt_shape: [17, 3]\nbackbone: []")
    labels.assert_read_from(root)
    (root / "data.yaml").unlink()
    (root / "pose.yaml").rename(tmp_path / "pose.yaml")
    labels.assert_read_from(tmp_path)
    labels.assert_read_from(root)
    (tmp_path / "pose.yaml").rename(root / "pose.yaml")
    (tmp_path / "README.md").touch()
    labels.assert_read_from(tmp_path)


def test_without_a_yaml_confidences_are_not_taken_for_coordinates(tmp_path, make_labels):
    labels = make_labels(names=[f"point_{joint}" for joint in range(4)])
    (labels.yolo(tmp_path) / "data.yaml").unlink()
    for file in tmp_path.rglob("*.txt"):
        file.write_text(file.read_text().replace(" 2.000000", " 0.97"))
    labels.assert_read_from(tmp_path)


def test_a_class_with_fewer_named_points_loses_its_padding(tmp_path, labels):
    labels.yolo(tmp_path, names=["cat", "stick"], kpt_names={0: labels.names, 1: ["tip", "end"]})
    (tmp_path / "labels/train/1.txt").write_text("1 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 2" + " 0 0 0" * 2)
    dataset = load_dataset(tmp_path, category="stick")
    assert (dataset.subject, dataset.skeleton.names) == ("stick", ("tip", "end"))
