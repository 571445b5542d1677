"""Photos that nobody labelled must not be learnt as background."""

import pytest

from posekit.datasets.load import load_dataset


@pytest.fixture(params=["coco", "yolo", "cvat", "labelme"])
def write(request, tmp_path, make_labels):
    """Writes 20 photos, of which the last few have no labels."""

    def folder(unlabelled):
        labels = make_labels(counts=[20], subjects=1)
        for photo in labels.splits["train"][20 - unlabelled :]:
            photo.points, photo.boxes = photo.points[:0], photo.boxes[:0]
        getattr(labels, request.param)(tmp_path)
        for file in tmp_path.rglob("*.txt"):
            if not file.read_text():
                file.unlink()
        return tmp_path

    return folder


def photo_count(root, **options):
    return len(load_dataset(root, **options).splits["train"])


def test_many_are_left_out_until_they_are_declared_empty(write, notes):
    root = write(12)
    assert load_dataset(root).splits["train"].photo_ids.tolist() == list(range(1, 9))
    assert "Left out 12 of 20 photos without labels" in notes(root)
    assert "show no cat, write `unlabelled_photos: empty` in skeleton.yaml" in notes(root)
    (root / "skeleton.yaml").write_text("unlabelled_photos: empty")
    (root / ".other.yaml").write_text("sigmas: 0.1")
    assert photo_count(root) == photo_count(root, skeleton_file=root / ".other.yaml") == 20
    assert "without labels" not in notes(root)


def test_a_few_are_empty_until_they_are_declared_unlabelled(write, notes):
    root = write(2)
    assert photo_count(root) == 20
    assert "Took 2 of 20 photos without labels (19.jpg, 20.jpg) to show no cat" in notes(root)
    (root / "skeleton.yaml").write_text("unlabelled_photos: skip")
    assert photo_count(root) == 18


def test_photos_that_the_labels_call_empty_are_kept(tmp_path, make_labels):
    def declare(document):
        for image in document["images"]:
            image["labelled"] = True

    labels = make_labels(counts=[10], subjects=1)
    for photo in labels.splits["train"][2:]:
        photo.id, photo.points, photo.boxes = 2 * photo.id + 1, photo.points[:0], photo.boxes[:0]
    for root in (
        labels.coco(tmp_path / "a", declare),
        labels.yolo(tmp_path / "b"),
        labels.label_studio(tmp_path / "c"),
    ):
        assert photo_count(root) == 10
