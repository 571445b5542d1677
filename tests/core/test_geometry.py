import cv2
import numpy as np
import pytest

from posekit.core.geometry import crop_matrix, invert, mirrors, transform, transform_boxes
from posekit.core.poses import Poses
from posekit.core.similarity import greedy_survivors
from posekit.core.skeletons import COCO
from posekit.media.warp import letterbox


@pytest.mark.parametrize("seed", range(5))
def test_a_crop_inverts_as_opencv_says(seed):
    rng = np.random.default_rng(seed)
    centre = rng.uniform(0, 500, 2)
    matrix = crop_matrix(centre, rng.uniform(0.2, 3), (48, 64), rng.uniform(-180, 180), bool(seed % 2))
    np.testing.assert_allclose(invert(matrix), cv2.invertAffineTransform(matrix), atol=1e-9)
    np.testing.assert_allclose(transform(matrix, centre), [23.5, 31.5])
    assert mirrors(matrix) == bool(seed % 2)


@pytest.mark.parametrize("side", [96, 160, 320])
def test_a_letterbox_matrix_follows_the_pixels(side):
    rows, columns = np.mgrid[:133, :201]
    blob = 255 * np.exp(-((columns - 70.3) ** 2 + (rows - 40.8) ** 2) / 72)
    fitted, matrix = letterbox(np.dstack([blob] * 3).round().astype(np.uint8), side, 32)
    moments = cv2.moments(fitted[: round(side * 133 / 201), :, 0])
    centroid = [moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]]
    np.testing.assert_allclose(centroid, transform(matrix, np.array([70.3, 40.8])), atol=0.05)
    assert fitted.shape[1] == side and fitted.shape[0] % 32 == 0


def test_a_quarter_turn_swaps_the_sides_of_a_box():
    matrix = crop_matrix(np.array([20.0, 50.0]), 1.0, (101, 101), 90)
    np.testing.assert_allclose(transform_boxes(matrix, np.array([10.0, 20, 30, 80])), [20, 40, 80, 60])


@pytest.mark.parametrize("seed", range(10))
def test_survivors_are_those_of_the_greedy_loop(seed):
    clashes = np.triu(np.random.default_rng(seed).random((40, 40)) < 0.08, 1)
    expected = []
    for item in range(40):
        if not any(clashes[better, item] for better in expected):
            expected.append(item)
    assert np.flatnonzero(greedy_survivors(40, *np.nonzero(clashes))).tolist() == expected


def test_poses_slice_as_a_whole_and_mirror_with_their_sides():
    rng = np.random.default_rng(0)
    poses = Poses(
        COCO, rng.random((3, 17, 2)), rng.random((3, 17)), np.array([0.9, 0.2, 0.6]), np.ones((3, 4))
    )
    np.testing.assert_array_equal(poses[poses.score > 0.5].xy, poses.xy[[0, 2]])
    assert (len(poses[1]), len(poses[poses.score > 1]), len(list(poses))) == (1, 0, 3)
    mirrored = poses.transformed(np.array([[-1.0, 0, 9], [0, 1, 0]]))
    left, right = COCO.names.index("left_wrist"), COCO.names.index("right_wrist")
    np.testing.assert_allclose(mirrored.xy[:, left, 0], 9 - poses.xy[:, right, 0])
