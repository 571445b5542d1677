"""The reference data's awkward label sets give what their expected.txt asks for."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from posekit.cli.main import app
from posekit.datasets.load import load_dataset
from posekit.evaluation.score_files import score_file

USUAL = [[40, 20], [80, 50], [60, 80]]


@pytest.mark.parametrize(
    ("folder", "photos", "first_pose", "said"),
    [
        ("coco-nested-triplets", [4], USUAL, ""),
        ("coco-one-file-a-task", [4], USUAL, ""),
        ("cvat-coco-lost-tracks", [1], USUAL, "3 annotations with no keypoints and no box"),
        ("cvat-named-points", [4], USUAL, ""),
        ("cvat-track-never-ended", [3], USUAL, "In 17 of 20 frames"),
        ("cvat-video-format-of-photos", [4], USUAL, "order of their names"),
        ("cvat-yolo-subset-dropped", [4, 4], None, "`Validation` as val"),
        ("deeplabcut-csv", [4], USUAL, ""),
        ("labelme-points", [4], USUAL, ""),
        ("ls-click-order", [4], USUAL, "in which they were clicked"),
        ("ls-json-min", [4], USUAL, ""),
        ("ls-point-clicked-twice", [3], USUAL, "task 3: One subject has the point 'head' twice"),
        ("ls-upload-names-with-spaces", [4], USUAL, "side view (1).png"),
        ("yolo-box-corner-as-centre", [4], None, "8 of 12 keypoints lie outside their boxes"),
        ("yolo-box-only-class", [4], USUAL, "without keypoints: pitch"),
        ("yolo-confidence-as-visibility", [4], [[110, 20], [140, 50], [0, 0]], "labels point_2"),
        ("yolo-duplicate-rows", [4], None, "4 train labels that exactly repeated"),
        ("yolo-identity-flip", [4], None, "mirrors photos and swaps no keypoints"),
        ("yolo-val-labels-elsewhere", [4], None, "no label file for the 4 val photos"),
        ("yolo-val-labels-elsewhere", [4], None, "labels/test"),
        ("yolo-yaml-beside-data-folder", [4, 4], None, ""),
    ],
)
def test_sets_with_one_subject_a_photo(reference_data, folder, photos, first_pose, said):
    root = reference_data / "awkward" / folder
    splits = load_dataset(root).splits
    assert [split.posed.tolist() for split in splits.values()] == [[True] * count for count in photos]
    assert [len(split) for split in splits.values()] == photos
    if first_pose:
        np.testing.assert_allclose(splits["train"].xy[0], first_pose)
    result = CliRunner().invoke(app, ["check", str(root), "--json"])
    assert result.exit_code == 0
    assert said in str(json.loads(result.stdout))


def test_frame_numbers_follow_the_photos_names(reference_data):
    split = load_dataset(reference_data / "awkward/cvat-video-format-of-photos").splits["train"]
    heads = {file[-7:-4]: x for file, x in zip(split.files, split.xy[:, 0, 0], strict=True)}
    assert heads == {"ant": 40, "bee": 50, "cow": 60, "doe": 70}


def test_a_class_without_points_does_not_lift_the_score(reference_data):
    root = reference_data / "awkward/yolo-box-only-class"
    assert score_file(root / "results.json", root).value == pytest.approx(50)


def test_pooled_classes_are_named(reference_data, notes):
    root = reference_data / "awkward/yolo-classes-two-skeletons"
    assert "Pooled 2 categories as one subject: kite, stick" in notes(root)
    assert "stick never uses the points 2, 3" in notes(root)
    sticks = load_dataset(root, category="stick").splits["train"]
    np.testing.assert_allclose(sticks.xy[:, :2], [[[120, 20], [180, 80]]] * 4)


def test_points_far_from_the_only_rectangle_are_not_its_own(reference_data, refusal):
    assert "'adult_nose' belongs to no rectangle" in refusal(
        reference_data / "awkward/ls-unboxed-animal-merged"
    )
