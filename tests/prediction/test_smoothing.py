import numpy as np
import pytest

from posekit.core.poses import Poses
from posekit.core.skeletons import COCO
from posekit.prediction.smoothing import Smoother


@pytest.mark.parametrize("seed", range(5))
def test_swapped_sides_are_never_averaged(seed):
    rng, smoother = np.random.default_rng(seed), Smoother()
    body = np.column_stack([np.full(17, 100.0), np.linspace(0, 400, 17)])
    for left, right in COCO.flip_pairs:
        body[left, 0], body[right] = 135, (65, body[left, 1])
    for frame in range(60):
        xy = body + np.array([frame / 2, 0]) + rng.normal(0, 1, body.shape)
        for pair in map(list, COCO.flip_pairs):
            if rng.random() < 0.3:
                xy[pair] = xy[pair[::-1]]
        box = np.array([[0.0, 0, 200, 400]])
        smooth = smoother(
            Poses(COCO, xy[None], np.ones((1, 17)), np.ones(1), box, np.ones(1, int)), frame / 30
        )
        assert np.abs(smooth.xy[0] - xy).max() < 10
