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
        "leftWrist right_wrist",
        "Left-Paw right_paw",
        "FLpaw FRpaw",
        "hlpaw hrpaw",
        "RL_paw RR_paw",
        "leftear Right_Ear",
        "L_wrist right_wrist",
        "wristLeft right_wrist",
        "Lwrist RIGHT_WRIST",
    ],
)
def test_sides_are_read_from_names(pair):
    left, right = pair.split()
    skeleton = Skeleton.create([right, "leg", "tail", left])
    assert (skeleton.flip_pairs, skeleton.can_mirror) == (((3, 0),), True)


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_spellings_is_paired(seed):
    rng = np.random.default_rng(seed)
    styles = [
        lambda side, part: f"{side}_{part}",
        lambda side, part: f"{side}{part.title()}",
        lambda side, part: f"{side} {part}".title(),
        lambda side, part: f"{part}-{side}".upper(),
        lambda side, part: f"{side[0]}_{part}",
        lambda side, part: f"{part}{side[0].upper()}",
        lambda side, part: f"{side}{part}",
    ]
    parts = ["ear", "heel", "wrist", "leg", "rib"]
    names = [styles[rng.integers(len(styles))](side, part) for part in parts for side in ("left", "right")]
    skeleton = Skeleton.create([*names, "rear", "tail"])
    assert skeleton.flip_pairs == ((0, 1), (2, 3), (4, 5), (6, 7), (8, 9))
    assert skeleton.can_mirror


@pytest.mark.parametrize(
    "lone", ["left_wrist rigth_wrist", "left_wrist right_wirst", "pawR", "L_hip", "Lknee", "FLpaw", "leftear"]
)
def test_a_side_without_a_partner_turns_mirroring_off_unless_the_pairs_are_given(lone):
    names = ["left_eye", "right_eye", *lone.split()]
    skeleton = Skeleton.create(names)
    assert (skeleton.flip_pairs, skeleton.can_mirror) == (((0, 1),), False)
    assert Skeleton.create(names, flip_pairs=[(0, 1)]).can_mirror


def test_ordinary_words_name_no_side():
    names = ["left_eye", "right_eye", "upright", "cleft", "spine_L5", "Rear", "Leg", "TAIL", "lower_lip", "R"]
    assert Skeleton.create(names).can_mirror


@pytest.mark.parametrize("can_mirror", [False, True])
def test_a_stored_skeleton_is_not_worked_out_again(can_mirror):
    stored = Skeleton.create(["leftWrist", "right_wrist"]).to_dict()
    stored |= {"flip_pairs": (), "can_mirror": can_mirror}
    assert Skeleton.from_dict(stored).to_dict() == stored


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
