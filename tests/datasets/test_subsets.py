import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from posekit.core.skeleton import Skeleton
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import fingerprint, select_photos, with_skeleton


def test_selected_photos_bring_their_people(tmp_path, labels):
    split = load_dataset(labels.coco(tmp_path)).splits["train"]
    split = replace(split, head_sizes=split.areas)
    chosen = select_photos(split, [3, 0, 0])
    for new, old in enumerate([3, 0, 0]):
        np.testing.assert_array_equal(chosen.xy[chosen.people(new)], split.xy[split.people(old)])
    np.testing.assert_array_equal(chosen.head_sizes, chosen.areas)
    assert len(select_photos(split, []).xy) == 0


def test_joints_are_matched_by_name(tmp_path, labels):
    split = load_dataset(labels.coco(tmp_path)).splits["train"]
    other = with_skeleton(split, Skeleton.create(["tail", "wing", "head"]))
    np.testing.assert_array_equal(other.xy[:, [0, 2]], split.xy[:, [3, 0]])
    assert not other.visibility[:, 1].any()
    assert other.known_joints.tolist() == [True, False, True]
    assert with_skeleton(other, split.skeleton).known_joints.tolist() == [True, False, False, True]


def test_unsure_joints_follow_their_subjects_and_names(tmp_path, labels):
    plain = load_dataset(labels.coco(tmp_path)).splits["train"]
    split = replace(plain, unsure=plain.visibility == 0)
    other = with_skeleton(select_photos(split, [3, 0]), Skeleton.create(["tail", "wing", "left_paw"]))
    assert other.unsure.any()
    np.testing.assert_array_equal(other.unsure, (other.visibility == 0) & [True, False, True])
    assert fingerprint(split) != fingerprint(plain)


def test_the_fingerprint_follows_labels_and_photos_but_not_the_folder(tmp_path, labels, monkeypatch):
    monkeypatch.setattr("posekit.datasets.cache.WORTH_KEEPING", 1)
    split = load_dataset(labels.coco(tmp_path / "a")).splits["train"]
    copy = load_dataset(shutil.copytree(tmp_path / "a", tmp_path / "b")).splits["train"]
    assert fingerprint(copy) == fingerprint(split) == fingerprint(split)
    assert fingerprint(replace(split, xy=split.xy + 0.01)) != fingerprint(split)
    with Path(copy.files[0]).open("ab") as photo:
        photo.write(b"\0")
    assert fingerprint(copy) != fingerprint(split)
