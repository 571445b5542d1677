"""Choosing sides and peaks over time, on a generated gait whose true sides are known."""

import numpy as np
import pytest

from posekit import Skeleton
from posekit.core.skeletons import COCO, LSP
from posekit.methods.mpn.decode import decode
from posekit.methods.mpn.options import MpnDecoding
from posekit.prediction.tracking.limb_paths import GUESS_CONFIDENCE, LimbPaths, limbs_of
from posekit.prediction.tracking.peaks import Peaks, pairs_of, peaks_of_heatmaps

LEGS = Skeleton.create(["left_knee", "right_knee", "left_ankle", "right_ankle"], [(0, 2), (1, 3)])
CROP, RATE = (192, 256), 30


def legs_at(frame):
    swing = np.sin(2 * np.pi * frame / RATE + 1) * np.array([20, -20, 45, -45])
    return np.column_stack([96 + swing, [150, 150, 215, 215]])


def blobs(xy):
    x, y = (np.arange(side // 4) * 4 + 1.5 for side in CROP)
    return np.exp(-((x - xy[:, :1, None]) ** 2 + (y[:, None] - xy[:, 1:, None]) ** 2) / 128)


def chosen(heatmaps, lag):
    paths, seen, result = LimbPaths(LEGS), [], []
    for frame, maps in enumerate(heatmaps):
        maps = maps[None].astype(np.float32)
        xy, confidence = decode(maps, MpnDecoding())
        peaks = peaks_of_heatmaps(maps, xy, confidence, pairs_of(LEGS), CROP)
        paths.push(Peaks(peaks.xy[0], peaks.confidence[0]), 230.0, frame / RATE)
        seen.append((xy[0], confidence[0]))
        while len(seen) > (lag if frame < len(heatmaps) - 1 else 0):
            paths.pop(*seen[0])
            result.append(seen.pop(0))
    return map(np.array, zip(*result, strict=True))


TRUTH = np.array([legs_at(frame) for frame in range(90)])


@pytest.mark.parametrize("lag", [0, 30])
def test_a_network_that_is_right_is_left_alone(lag):
    xy, confidence = chosen([0.9 * blobs(legs) for legs in TRUTH], lag)
    assert np.abs(xy - TRUTH).max() < (0.01 if lag else 5) and confidence.min() > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_swaps_and_both_sides_on_one_leg_are_undone(seed):
    rng, heatmaps = np.random.default_rng(seed), []
    for legs in TRUTH:
        right, wrong = blobs(legs), blobs(legs[LEGS.flip_index])
        fault = rng.choice(3, p=[0.6, 0.25, 0.15])
        one_leg = 0.7 * right[[0, 0, 2, 2]] + 0.25 * right[[1, 1, 3, 3]]
        heatmaps.append([0.8 * right, 0.8 * wrong, one_leg][fault])
    xy, _ = chosen(heatmaps, lag=30)
    errors = np.linalg.norm(xy - TRUTH, axis=-1)[3:]  # the first frames have no past to go by
    assert errors.max() < 25 and np.mean(errors < 3) > 0.93  # two peaks merge where the legs cross


@pytest.mark.parametrize("lag", [0, 30])
def test_a_joint_that_nothing_supports_is_a_guess_with_a_low_confidence(lag):
    heatmaps = [0.9 * blobs(legs) for legs in TRUTH]
    heatmaps[32][2] = 0.5 * blobs(np.array([[20.0, 30]]))[0]
    xy, confidence = chosen(heatmaps, lag)
    assert np.linalg.norm(xy[32, 2] - TRUTH[32, 2]) < (2 if lag else 6)
    assert np.argwhere(confidence <= GUESS_CONFIDENCE).tolist() == [[32, 2]]


def test_a_wrong_first_side_does_not_last():
    standing = legs_at(2)
    xy, _ = chosen([0.9 * blobs(standing[LEGS.flip_index] if at < 5 else standing) for at in range(90)], 30)
    assert np.abs(xy - standing).max() < 0.01


@pytest.mark.parametrize("skeleton", [COCO, LSP])
def test_a_knee_goes_with_its_ankle_and_an_elbow_with_its_wrist(skeleton):
    limbs = [{skeleton.names[skeleton.flip_pairs[pair][0]] for pair in limb} for limb in limbs_of(skeleton)]
    assert {"left_knee", "left_ankle"} in limbs and {"left_elbow", "left_wrist"} in limbs
    assert sorted(set(limbs_of(skeleton).ravel())) == list(range(len(skeleton.flip_pairs)))
