import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from posekit.core.skeleton import Skeleton
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import fingerprint, select_photos, set_aside, with_skeleton


@pytest.fixture
def split_of(tmp_path, labelled):
    """A split of photos of one size, with one person each. Their bytes differ unless given."""

    def make(names, contents=None):
        for name, content in zip(names, contents or names, strict=True):
            (tmp_path / name).write_text(content)
        files = np.array([str(tmp_path / name) for name in names])
        return labelled(Skeleton.create(["a"]), np.ones((len(names), 1, 1, 2)), files=files)

    return make


def names_in(split):
    return [Path(file).name for file in split.files]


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


def test_the_part_set_aside_depends_on_the_names_alone(split_of):
    split = split_of([f"{a}{b}.jpg" for a in "abcdefghij" for b in "vwxyz"])
    train, val = set_aside(split, 0.1)
    assert (len(train), len(val)) == (45, 5)
    assert sorted(names_in(train) + names_in(val)) == names_in(split)
    assert sorted(names_in(set_aside(select_photos(split, slice(None, None, -1)), 0.1)[1])) == names_in(val)


def test_copies_stay_together(split_of):
    variants = split_of([f"{stem}_jpg.rf.{copy}f.jpg" for stem in "abcdefghij" for copy in "abc"])
    twins = split_of(
        [f"{stem}{copy}.jpg" for stem in "abcdefghij" for copy in "xyz"], sorted("abcdefghij" * 3)
    )
    for split in (variants, twins):
        train, val = ({name[0] for name in names_in(part)} for part in set_aside(split, 0.25))
        assert val
        assert not train & val


@pytest.mark.parametrize("videos", ["ab", "abcdefghijkl"])
def test_whole_clips_are_set_aside(split_of, videos):
    split = split_of([f"{video}_frame_{frame}.png" for video in videos for frame in range(12)])
    train, val = ({name[0] for name in names_in(part)} for part in set_aside(split, 0.1))
    assert val
    assert not train & val


def test_a_single_clip_is_cut_once(split_of):
    _, val = set_aside(split_of([f"frame_{frame}.png" for frame in range(30)]), 0.1)
    assert names_in(val) == ["frame_27.png", "frame_28.png", "frame_29.png"]


def test_one_photo_is_too_few(split_of):
    assert [len(part) for part in set_aside(split_of(["a.jpg"]), 0.1)] == [1, 0]


def test_the_fingerprint_follows_labels_and_photos_but_not_the_folder(tmp_path, labels, monkeypatch):
    monkeypatch.setattr("posekit.datasets.cache.WORTH_KEEPING", 1)
    split = load_dataset(labels.coco(tmp_path / "a")).splits["train"]
    copy = load_dataset(shutil.copytree(tmp_path / "a", tmp_path / "b")).splits["train"]
    assert fingerprint(copy) == fingerprint(split) == fingerprint(split)
    assert fingerprint(replace(split, xy=split.xy + 0.01)) != fingerprint(split)
    with Path(copy.files[0]).open("ab") as photo:
        photo.write(b"\0")
    assert fingerprint(copy) != fingerprint(split)
