import numpy as np
import pytest

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.arrays import make_dataset
from posekit.datasets.checks import ready_for_training
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import fingerprint


@pytest.mark.parametrize("seed", range(3))
def test_arrays_give_what_the_same_labels_in_a_file_do(tmp_path, make_labels, seed):
    labels = make_labels(seed, occlusion=True)
    from_file = load_dataset(labels.coco(tmp_path, photos="{}"))
    splits = {
        name: {tmp_path / name / photo.name: (photo.points, photo.boxes) for photo in photos}
        for name, photos in labels.splits.items()
    }
    made = ready_for_training(make_dataset(from_file.skeleton, **splits, name="cats", subject="cat"))
    assert (made.name, made.subject, made.root) == ("cats", "cat", None)
    for name, split in made.splits.items():
        for field in ("files", "sizes", "first_person", "xy", "visibility"):
            np.testing.assert_array_equal(getattr(split, field), getattr(from_file.splits[name], field))
        np.testing.assert_allclose(split.boxes, from_file.splits[name].boxes)
        assert fingerprint(split)


def test_lists_nan_and_photos_of_nobody(tmp_path, labels):
    labels.coco(tmp_path, photos="")
    train = {str(tmp_path / "1.jpg"): [[[10, 10, 2], [np.nan, np.nan, 2]]], tmp_path / "2.jpg": []}
    split = make_dataset(Skeleton.create(["a", "b"]), train, bystanders=True).splits["train"]
    assert (split.visibility.tolist(), split.boxes.tolist()) == ([[2, 0]], [[-6, -6, 26, 26]])
    assert (split.posed_counts.tolist(), split.everyone_labelled) == ([1, 0], False)


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("1.jpg", np.ones((1, 2, 2)), r"shape \(1, 2, 2\). Give \(subjects, 2, 3\)"),
        ("1.jpg", np.ones((2, 3)), r"shape \(2, 3\)"),
        ("1.jpg", (np.ones((1, 2, 3)), np.ones((2, 4))), r"boxes have the shape \(2, 4\)"),
        ("1.jpg", (np.ones((1, 2, 3)), [[30, 30, 5, 5]]), "not a width and a height"),
        ("1.jpg", "nose", "wrong form"),
        ("1.jpg", np.zeros((1, 2, 3)), "No photo has labelled keypoints"),
        ("absent.jpg", np.ones((1, 2, 3)), r"absent\.jpg does not exist"),
    ],
)
def test_mistakes_are_named(tmp_path, labels, name, given, cause):
    labels.splits["train"][0].save(tmp_path)
    with pytest.raises(PosekitError, match=cause):
        make_dataset(Skeleton.create(["a", "b"]), {tmp_path / name: given})
