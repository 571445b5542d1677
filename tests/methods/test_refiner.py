import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from posekit.core.geometry import crop_matrix, invert, transform
from posekit.core.skeleton import Skeleton
from posekit.core.spec import ModelSpec
from posekit.media.warp import warp
from posekit.methods.mpn.decode import decode
from posekit.methods.mpn.method import MpnRefiner
from posekit.methods.mpn.options import MpnDecoding
from posekit.methods.mpn.targets import gaussians

SKELETON = Skeleton.create(["nose", "left_hand", "right_hand"])
SIZE = (192, 256)


class SpotFinder:
    """A perfect MPN for pictures in which each colour channel holds one spot.

    The red spot is the nose. Of the other two, the one further right is the left hand, as for a
    person who faces the camera. Like the real runtimes, it reuses its output's memory.
    """

    name = "spots"

    def __init__(self, batch_size=4, drift=0):
        self.batch_size, self.drift, self.batches = batch_size, drift, []
        self.maps = np.empty((batch_size, 3, 64, 48), np.float32)

    def __call__(self, images):
        self.batches.append(len(images))
        for maps, image in zip(self.maps, images, strict=False):
            cells = cv2.resize(
                np.roll(image, self.drift, axis=1) / 255, (48, 64), interpolation=cv2.INTER_AREA
            )
            nose, *hands = cells.transpose(2, 0, 1)
            maps[:] = [nose, *sorted(hands, key=lambda hand: -hand.max(axis=0).argmax())]
        return [self.maps[: len(images)]]


def person(seed):
    """A picture, its joints, and their box with a score."""
    random = np.random.default_rng(seed)
    centre, height = random.uniform(180, 220, 2), random.uniform(120, 260)
    xy = centre + height * (
        np.array([[0, -0.3], [0.2, 0.1], [-0.2, 0.2]]) + random.uniform(-0.1, 0.1, (3, 2))
    )
    across, down = (np.exp(-0.5 * ((np.arange(400)[:, None] - own) / (0.04 * height)) ** 2) for own in xy.T)
    image = (255 * down[:, None] * across).round().astype(np.uint8)
    return (
        image,
        xy,
        np.array(
            [[*(centre - height * np.array([0.35, 0.5])), *(centre + height * np.array([0.35, 0.5])), 0.5]]
        ),
    )


def stage(runtime=None, skeleton=SKELETON, **decoding):
    return MpnRefiner(ModelSpec("mpn", None, {}, decoding, skeleton, SIZE), runtime or SpotFinder())


def errors(top_down, count):
    images, xy, boxes = zip(*map(person, range(count)), strict=True)
    return np.concatenate([poses.xy for poses in top_down(images, boxes)]) - xy


def test_labels_come_back_through_crop_rotation_and_mirror():
    random = np.random.default_rng(0)
    for _ in range(100):
        centre, zoom = random.uniform(0, 900, 2), random.uniform(0.3, 3)
        xy = centre + random.uniform(-55, 55, (3, 2)) / zoom
        matrix = crop_matrix(centre, zoom, SIZE, random.uniform(-180, 180), random.random() < 0.5)
        maps = gaussians(torch.tensor(transform(matrix, xy)).float(), 64, 48, sigma=2).numpy()
        found = transform(invert(matrix), decode(maps[None], MpnDecoding())[0][0])
        assert np.abs(found - xy).max() * zoom < 0.05


@pytest.mark.parametrize("mirror", [False, True])
def test_a_spot_and_its_point_stay_together_in_a_turned_crop(mirror):
    image, xy, _ = person(0)
    matrix = crop_matrix(xy.mean(axis=0), 0.9, SIZE, degrees=25, mirror=mirror)
    found = decode(SpotFinder()(warp(image, matrix, SIZE)[None])[0], MpnDecoding())[0][0]
    assert np.abs(transform(invert(matrix), found) - xy[[0, 2, 1] if mirror else ...]).max() < 0.1


@pytest.mark.parametrize("flip_test", [False, True])
def test_joints_are_found_in_the_photos_pixels(flip_test):
    assert np.abs(errors(stage(flip_test=flip_test), 10)).max() < 0.1


@pytest.mark.parametrize(("subpixel", "limit"), [("dark", 0.01), ("quarter", 0.25)])
def test_the_flip_test_cancels_a_networks_drift_and_adds_no_bias(subpixel, limit):
    assert errors(stage(SpotFinder(drift=2), subpixel=subpixel), 10)[..., 0].mean() > 1
    both = errors(stage(SpotFinder(drift=2), subpixel=subpixel, flip_test=True), 40)
    assert np.abs(both.mean(axis=(0, 1))).max() < limit


def test_a_skeleton_without_known_sides_is_never_mirrored():
    top_down = stage(skeleton=Skeleton.create(["a", "b", "c"]), flip_test=True)
    errors(top_down, 1)
    assert top_down.runtime.batches == [1]


def test_crops_are_batched_across_photos_and_nobody_stays_nobody():
    (first, _, box), (second, xy, other) = person(0), person(1)
    top_down, nobody = stage(oks_nms=None), np.zeros((0, 5))
    poses = top_down([first, first, second], [box.repeat(3, axis=0), nobody, other.repeat(6, axis=0)])
    assert [len(people) for people in poses] == [3, 0, 6]
    assert np.abs(poses[2].xy - xy).max() < 0.1
    assert top_down([first], [nobody])[0].skeleton == SKELETON
    assert top_down([], []) == []
    assert top_down.runtime.batches == [4, 4, 1]


def test_the_better_of_two_boxes_on_one_person_survives():
    image, _, box = person(0)
    better = box + np.array([3, -2, 4, 1, 0.3])
    (poses,) = stage()([image], [np.concatenate([box, better])])
    assert poses.boxes.tolist() == better[:, :4].tolist()
    assert poses.score == pytest.approx(0.8 * poses.confidence.mean())
    assert poses.confidence.min() > 0.9


def test_it_needs_no_torch():
    code = "import sys, posekit.methods.mpn.method; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
