import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from posekit.core.skeleton import Skeleton
from posekit.datasets.subsets import with_skeleton
from posekit.media.photos import read_photo, write_photo
from posekit.sampling import photos
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.colour import colour_matrix
from posekit.sampling.crops import Crops
from posekit.sampling.sample import ABSENT, LABELLED, UNKNOWN, Sample
from posekit.sampling.scenes import Scenes

SKELETON = Skeleton.create(["left_hand", "right_hand", "head"])
JOINTS = np.array([[380.3, 360.6], [240.8, 350.2], [300.5, 220.4]])
MOVES = Augmentation(zoom=(0.7, 1.3), degrees=60, shift=0.05, mirror=0.5)


def one(samples, number=0):
    return Sample(*(field[0] for field in samples.batch([number])))


@pytest.fixture(scope="module")
def marked(tmp_path_factory, labelled):
    """Photos with a blob on each joint, in that joint's colour channel."""
    rows, columns = np.mgrid[:640, :640]
    blobs = [255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 128) for x, y in JOINTS]
    file = tmp_path_factory.mktemp("marked") / "photo.png"
    write_photo(file, np.dstack(blobs).round().astype(np.uint8))
    boxes = np.array([[200.0, 180, 420, 400]] * 4)
    return labelled(SKELETON, [JOINTS[None]] * 4, files=np.array([str(file)] * 4), boxes=boxes)


@pytest.mark.parametrize(
    ("kind", "size", "options"),
    [
        (Crops, (96, 128), MOVES),
        (Crops, (128, 160), replace(MOVES, zoom=(0.9, 1.1), stretch=1.3)),
        (Scenes, (192, 192), MOVES),
        (Scenes, (256, 256), replace(MOVES, person_size=70, mosaic=1.0)),
    ],
)
def test_marks_and_keypoints_still_coincide(marked, kind, size, options):
    samples, sides, errors = kind([marked], [1], size, options, seed=0), set(), []
    for number in range(30):
        sample = one(samples, number)
        for xy in sample.xy[(sample.state == LABELLED).all(1)]:
            if np.linalg.norm(xy[0] - xy[1]) < 30 or (sample.state == ABSENT).any():
                continue
            sides.add(mirrored := sample.image[round(xy[0, 1]), round(xy[0, 0])].argmax() == 1)
            assert xy[0, 0] > xy[1, 0]  # whatever its colour, a left hand stays a left hand
            for point, channel in zip(xy, [1, 0, 2] if mirrored else [0, 1, 2], strict=True):
                near = np.hypot(*(np.mgrid[: size[1], : size[0]] - point[::-1, None, None])) < 8
                moments = cv2.moments(np.float32(near * (sample.image[..., channel] - 130.0).clip(0)))
                errors.append(
                    np.abs([moments["m10"], moments["m01"]] / np.float64(moments["m00"]) - point).max()
                )
    assert np.quantile(errors, 0.95) < 0.25 and max(errors) < 1.5  # a tile's edge can cut a blob
    assert sides == {True, False}


@pytest.mark.parametrize("kind", [Crops, Scenes])
def test_a_sample_depends_on_its_seed_and_number_alone(marked, kind):
    options = replace(MOVES, colour=1.0, blur=0.5, cutout=0.5, mosaic=0.5, half_body=0.3, empty=0.2)
    samples, other = (kind([marked], [1], (64, 64), options, seed) for seed in (0, 1))
    forwards = [one(samples, number).image.tobytes() for number in range(12)]
    samples.photos[0].keep_in_memory()
    for same in (samples, pickle.loads(pickle.dumps(samples))):
        assert [one(same, number).image.tobytes() for number in reversed(range(12))] == forwards[::-1]
    assert len({*forwards, *(one(other, number).image.tobytes() for number in range(12))}) == 24


@pytest.mark.parametrize("kind", [Crops, Scenes])
def test_a_sample_is_the_same_in_any_batch(marked, kind):
    options = replace(MOVES, zoom=(0.15, 1.3), colour=1.0, mosaic=0.7, empty=0.3)
    mixed = replace(marked, crowd=np.array([True, False, False, False]))
    samples = kind([mixed, replace(marked, everyone_labelled=False)], [1, 1], (320, 320), options, 0)
    batch = samples.batch(range(24))
    for number in range(24):
        for together, alone in zip(batch, one(samples, number), strict=True):
            np.testing.assert_array_equal(together[number], alone)


def test_any_angle_turns_the_picture_and_its_labels_all_the_way_round(marked):
    batch = Crops([marked], [1], (128, 128), Augmentation(any_angle=1.0), 0).batch(range(40))
    quadrants = set()
    for image, [xy] in zip(batch.image, batch.xy, strict=True):
        columns, rows = xy.round().astype(int).T
        assert (image[rows, columns, [0, 1, 2]] > 200).all()
        quadrants.add(tuple(xy[2] > xy[:2].mean(axis=0)))
    assert len(quadrants) == 4


@pytest.mark.parametrize("change", ["motion_blur", "backlight"])
def test_a_change_of_the_pixels_leaves_the_labels_alone(marked, change):
    plain, changed = (
        one(Crops([marked], [1], (64, 64), Augmentation(**{change: chance}), 0)) for chance in (0.0, 1.0)
    )
    assert (plain.xy == changed.xy).all() and (plain.image != changed.image).any()


def test_a_close_up_shows_only_the_top_of_a_standing_person(marked):
    lowered_hands = marked.xy + np.array([[0, 120], [0, 120], [0, 0]])
    standing = replace(marked, boxes=np.array([[230.0, 180, 390, 500]] * 4), xy=lowered_hands)
    states = Crops([standing], [1], (96, 128), Augmentation(close_up=1.0), 0).batch(range(16)).state
    assert {tuple(state.ravel()) for state in states} == {(ABSENT, ABSENT, LABELLED)}


def test_a_crop_of_nobody_has_only_absent_joints(marked):
    states = Crops([marked], [1], (64, 64), Augmentation(empty=0.5), 0).batch(range(32)).state
    assert {tuple(state.ravel()) for state in states} == {(ABSENT,) * 3, (LABELLED,) * 3}


def test_colour_changes_differ_between_epochs(marked):
    samples = Scenes([marked], [1], (64, 64), Augmentation(colour=1.0), 0)
    assert len({one(samples, number).image.tobytes() for number in range(12)}) == 12


def test_crowds_and_bystanders_are_not_background(marked):
    crowded = replace(marked, crowd=np.array([True, True, True, False]))
    sample = one(Scenes([crowded], [1], (128, 128), Augmentation(), 0))
    assert not sample.state.any() and not sample.trusted[5:10, 5:10].any() and sample.trusted[:4].all()
    sample = one(Scenes([replace(marked, everyone_labelled=False)], [1], (128, 128), Augmentation(), 0))
    assert sample.trusted[5:10, 5:10].all() and not sample.trusted[:3].any()


def test_a_joint_that_a_set_never_labels_is_unknown(marked):
    wider = with_skeleton(marked, Skeleton.create(["tail", "head"]))
    assert one(Crops([wider], [1], (64, 64), Augmentation(), 0)).state.tolist() == [[UNKNOWN, LABELLED]]


def test_a_skeleton_without_sides_is_never_mirrored(marked):
    sideless = replace(marked, skeleton=Skeleton.create(["1", "2", "3"]))
    sample = one(Crops([sideless], [1], (64, 64), Augmentation(mirror=1.0), 0))
    assert sample.xy[0, 0, 0] > sample.xy[0, 1, 0]


def test_colour_changes_agree_with_pillow_and_keep_grey_grey():
    pixels = np.random.default_rng(0).integers(60, 200, (8, 8, 3), np.uint8)
    for saturation in (0.0, 0.6, 1.3):
        expected = np.array(ImageEnhance.Color(Image.fromarray(pixels)).enhance(saturation))
        assert abs(cv2.transform(pixels, colour_matrix(0, 1, saturation, 0)) - np.int16(expected)).max() <= 2
    grey = cv2.transform(np.full((1, 1, 3), 100, np.uint8), colour_matrix(0.2, 0.5, 1.4, 24))
    assert grey.ravel().tolist() == [101] * 3


def test_mosaics_decode_each_photo_once(marked, labelled, monkeypatch):
    files, decoded = np.repeat(marked.files[0], 64), []
    split = labelled(SKELETON, [JOINTS[None]] * 64, files=files, boxes=np.repeat(marked.boxes[:1], 64, 0))
    monkeypatch.setattr(
        photos, "read_photo", lambda file, size: decoded.append(file) or read_photo(file, size)
    )
    samples = Scenes([split], [1], (192, 192), Augmentation(zoom=(0.3, 0.4), mosaic=1.0), 0)
    people = sum((one(samples, number).state == LABELLED).any(1).sum() for number in range(32))
    assert len(decoded) == 32 and people > 3 * 32


def test_whole_photos_get_pictures_of_their_own_shape(marked, tmp_path):
    write_photo(tmp_path / "wide.png", read_photo(marked.files[0])[:400])
    wide = replace(
        marked, files=np.array([str(tmp_path / "wide.png")] * 4), sizes=np.tile([640, 400], (4, 1))
    )
    sample = one(Scenes([wide], [1], (256, 256), Augmentation(), 0))
    assert sample.image.shape == (160, 256, 3) and sample.trusted.shape == (20, 32)
    np.testing.assert_allclose(sample.xy[0], (JOINTS + 0.5) * 0.4 - 0.5, atol=1e-3)
    assert one(Scenes([wide], [1], (256, 256), Augmentation(crop=256), 0)).image.shape == (256, 256, 3)


@pytest.mark.parametrize("kind", [Crops, Scenes])
def test_batches_keep_one_shape_as_a_cuda_graph_needs(marked, kind):
    options = Augmentation(zoom=(0.2, 2.0), mosaic=0.5, empty=0.3)
    samples = kind([marked], [1], (128, 128), options, 0)
    batches = [samples.batch([number]) for number in range(40)]
    assert len({(batch.state == LABELLED).any(-1).sum() for batch in batches}) > 1
    assert len({tuple((field.shape, field.dtype) for field in batch) for batch in batches}) == 1
