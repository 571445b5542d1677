import numpy as np
import pytest

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import LSP, MPII
from posekit.metrics.pck import pck, pckh

PERSON = np.zeros((14, 2))
PERSON[LSP.names.index("right_hip")] = (60, 80)


def test_the_tolerance_is_a_fifth_of_the_torso_and_includes_its_edge(labelled, predicted):
    guess = PERSON + np.array([20, 0])
    guess[LSP.names.index("left_wrist"), 0] += 0.01

    score = pck(labelled(LSP, [[PERSON]]), predicted(LSP, [[guess]]))

    assert score.value == pytest.approx(100 * 13 / 14)
    assert [score.details[column] for column in ("Wrist", "Head", "U.Body", "L.Body")] == pytest.approx(
        [50, 100, 500 / 6, 100]
    )
    assert score.details["per_joint"]["left_wrist"] == 0


def test_the_highest_scoring_pose_counts_and_a_missing_one_is_wrong(labelled, predicted):
    poses = [[PERSON, PERSON + 99], [PERSON + 99, PERSON], [], []]
    assert pck(labelled(LSP, [[PERSON]] * 4), predicted(LSP, poses, [0.1, 0.9, 0.1, 0.9])).value == 25


def test_several_people_are_matched_and_other_skeletons_use_the_box(labelled, predicted):
    skeleton = Skeleton.create(["tip", "base"])
    sticks = np.array([[[0, 0], [100, 100]], [[300, 0], [400, 100]]])
    guesses = sticks[::-1] + np.array([[10, 0], [11, 0]])
    score = pck(labelled(skeleton, [sticks]), predicted(skeleton, [guesses]))
    assert score.details["per_joint"] == {"tip": 100, "base": 0}
    assert "box" in score.protocol


def test_pckh_pools_joints_and_leaves_out_pelvis_and_thorax(labelled, predicted):
    whole, ankle = np.zeros((16, 2)), np.full((16, 2), np.nan)
    ankle[[0, 6, 7]] = 0
    truth = labelled(MPII, [[whole], [ankle]], head_sizes=np.array([10.0, 10.0]))
    score = pckh(truth, predicted(MPII, [[whole + np.array([3, 4])], [whole + 4]]))
    assert score.value == pytest.approx(100 * 14 / 15)
    assert score.details["Ankle"] == 75


def test_pckh_needs_head_sizes(labelled, predicted):
    with pytest.raises(PosekitError, match="head sizes"):
        pckh(labelled(LSP, [[PERSON]]), predicted(LSP, [[PERSON]]))
