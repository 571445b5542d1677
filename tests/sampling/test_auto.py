import numpy as np
import pytest

from posekit import Skeleton
from posekit.sampling.auto import resolve_auto

ANIMAL = Skeleton.create(["snout", "left_ear", "right_ear", "tail"])
BODY = np.array([0.5, 0.3 - 0.1j, 0.3 + 0.1j, -0.5])
AUTO = {"any_angle": "auto", "crop": "auto"}


def animals(labelled, degrees, length=60):
    points = 320 + 320j + length * BODY * np.exp(1j * np.radians(degrees))[:, None]
    return labelled(ANIMAL, np.stack([points.real, points.imag], axis=-1)[:, None])


@pytest.mark.parametrize("seed", range(5))
def test_only_subjects_that_lie_every_way_are_turned_freely(labelled, seed):
    rng = np.random.default_rng(seed)
    from_above = rng.uniform(0, 360, 30)
    along_the_walls = rng.choice([0, 90, 180, 270], 30) + rng.normal(0, 10, 30)
    from_the_side = rng.choice([0, 180], 30) + rng.normal(0, 15, 30)
    chances = [
        resolve_auto(AUTO, animals(labelled, degrees), (512, 512))["any_angle"]
        for degrees in (from_above, along_the_walls, from_the_side)
    ]
    assert chances == [1, 1, 0]


def test_a_single_joint_has_no_angle(labelled):
    split = labelled(Skeleton.create(["centre"]), [[(50, 60)], [(90, 20)]])
    assert resolve_auto(AUTO, split, (512, 512))["any_angle"] == 0


@pytest.mark.parametrize(("length", "crop"), [(20, 128), (150, 224), (400, None)])
def test_small_subjects_are_learnt_from_crops(labelled, length, crop):
    split = animals(labelled, np.zeros(5), length)
    assert resolve_auto(AUTO, split, (512, 512))["crop"] == crop
    assert resolve_auto({"any_angle": 0, "crop": 96}, split, (512, 512)) == {"any_angle": 0, "crop": 96}
