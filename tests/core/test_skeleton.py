import json

import numpy as np
import pytest

from posekit import PosekitError, Skeleton
from posekit.core.skeleton import ROOT
from posekit.core.skeletons import COCO
from posekit.core.spec import ModelSpec


@pytest.mark.parametrize(
    "pair",
    [
        "left_x right_x",
        "L_X R_X",
        "xLeft xRight",
        "Lwrist Rwrist",
        "l-ankle r-ankle",
        "earL2 earR2",
        "LEFT right",
    ],
)
def test_sides_are_read_from_names(pair):
    left, right = pair.split()
    assert Skeleton.create([right, "leg", "tail", left]).flip_pairs == ((3, 0),)


def test_without_sides_nothing_is_mirrored_unless_the_user_says_so():
    assert not Skeleton.create(["1", "2"]).can_mirror
    assert Skeleton.create(["tip", "base"], flip_pairs=[]).can_mirror


@pytest.mark.parametrize("seed", range(20))
def test_any_edges_give_a_tree_along_them(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 30))
    edges = rng.integers(count, size=(rng.integers(40), 2)).tolist()
    skeleton = Skeleton.create([str(joint) for joint in range(count)], edges)
    reached = {ROOT}
    for joint in skeleton.parse_order:
        parent = skeleton.parents[joint]
        assert parent in reached
        assert parent == ROOT or [joint, parent] in edges or [parent, joint] in edges
        reached.add(joint)
    assert len(reached) == count + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["a", "a"]}, "used twice"),
        ({"names": ["a", "b"], "edges": [[0, 2]]}, "edge"),
        ({"names": ["a", "b"], "parents": [1, 0]}, "tree"),
        ({"names": ["a", "b"], "sigmas": [0.1]}, "sigmas"),
        ({"names": ["a", "b", "c"], "flip_pairs": [[0, 1], [1, 2]]}, "more than one"),
    ],
)
def test_a_bad_skeleton_names_its_fault(options, cause):
    with pytest.raises(PosekitError, match=cause):
        Skeleton.create(**options)


def test_a_spec_survives_storage_and_a_newer_one_is_refused():
    spec = ModelSpec("ppn", "resnet18", {"widths": [8]}, {}, COCO, (64, 64))
    assert ModelSpec.from_json(spec.to_json()) == spec
    with pytest.raises(PosekitError, match="newer"):
        ModelSpec.from_json(json.dumps(json.loads(spec.to_json()) | {"format_version": 99}))


def test_joints_match_in_any_spelling_but_the_same_one_wins():
    ours = Skeleton.create(["Left Eye", "right-ear", "A", "a", "B", "tail"])
    assert ours.positions_in(Skeleton.create(["a", "rightEar", "left_eye", "b"])).tolist() == [
        2,
        1,
        -1,
        0,
        3,
        -1,
    ]
