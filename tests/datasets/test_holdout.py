import hashlib
from dataclasses import replace

import numpy as np
import pytest

from posekit.core.skeleton import Skeleton
from posekit.datasets.holdout import set_aside


def short_hash(value):
    return hashlib.sha256(str(value).encode()).hexdigest()[:8]


@pytest.fixture
def aside(labelled, monkeypatch):
    """Gives the positions of the names that are set aside. Equal `contents` make copies."""

    def positions(names, share=0.1, folder="/data", contents=None, sizes=None):
        digests = np.array(contents or range(len(names)))
        monkeypatch.setattr("posekit.datasets.duplicates.digests", lambda _: digests)
        files = np.array([f"{folder}/{name}" for name in names])
        split = labelled(Skeleton.create(["a"]), np.ones((len(names), 1, 1, 2)), files=files)
        train, val = set_aside(split if sizes is None else replace(split, sizes=sizes), share)
        assert sorted([*train.photo_ids, *val.photo_ids]) == list(range(len(names)))
        return set(val.photo_ids.tolist())

    return positions


NAMINGS = {
    "plain": lambda clip, frame: f"{clip}_{frame:04}.jpg",
    "folders": lambda clip, frame: f"{clip}/images/img{frame}.png",
    "numbered clips": lambda clip, frame: f"video{ord(clip)}_frame{frame}.png",
    "roboflow": lambda clip, frame: f"{clip}_mp4-{frame:04}_jpg.rf.{short_hash((clip, frame))}.jpg",
    "label studio": lambda clip, frame: f"{short_hash((clip, frame))}-{clip}_{frame:04}.jpg",
    "camera": lambda clip, frame: f"{clip}_{frame:04}_cam1.jpg",
    "size": lambda clip, frame: f"{clip}_{frame:04}_640x480.jpg",
}


@pytest.fixture(params=NAMINGS)
def name(request):
    return NAMINGS[request.param]


def test_many_clips_are_set_aside_whole_wherever_the_folder_lies(aside, name):
    names = [name(clip, frame) for clip in "abcdefghij" for frame in range(20)]
    val = aside(names)
    assert len(val) in (20, 40)
    assert len({photo // 20 for photo in val}) == len(val) // 20
    assert aside(names, folder="/home/me/gym.v1i.2024") == val
    assert {199 - photo for photo in aside(names[::-1])} == val


def test_one_clip_gives_a_few_unbroken_stretches(aside, name):
    val = aside([name("a", frame) for frame in range(200)])
    assert val == {0, 1, 2, *range(32, 36), *range(97, 108)}


@pytest.mark.parametrize(("first", "step"), [(0, 1), (1, 1), (5000, 1), (0, 30), (1_700_000_000_000, 33)])
def test_one_clip_of_any_length_gives_about_the_share(aside, first, step):
    for length in range(20, 301, 14):
        val = aside([f"frame_{first + step * frame}.png" for frame in range(length)])
        assert max(2, 0.05 * length) <= len(val) <= 0.2 * length


@pytest.mark.parametrize("share", [0.05, 0.1, 0.3])
def test_unrelated_numbered_photos_are_drawn_one_by_one(aside, share):
    rng = np.random.default_rng(0)
    numbers = np.sort(rng.choice(500_000, 1500, replace=False))
    sizes = np.column_stack([np.full(1500, 640), rng.choice([427, 480, 360, 426, 425, 512, 640], 1500)])
    val = aside([f"{number:012}.jpg" for number in numbers], share, sizes=sizes)
    assert len(val) == pytest.approx(1500 * share, rel=0.2)
    assert {photo // 150 for photo in val} == set(range(10))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("growth", ["appended", "in between", "unnumbered"])
def test_a_photo_keeps_its_side_as_the_set_grows(aside, seed, growth):
    rng = np.random.default_rng(seed)
    names = {
        "appended": [f"img_{seed + frame}.jpg" for frame in range(300)],
        "in between": [f"img_{frame}.jpg" for frame in rng.choice(20_000, 300, replace=False)],
        "unnumbered": ["".join(rng.choice(list("abcdefgh"), 12)) + ".jpg" for _ in range(300)],
    }[growth]
    before = aside(names[:200])
    for count in (220, 300):
        after = aside(names[:count])
        moved = {photo for photo in after if photo < 200} ^ before
        is_topped_up = len(before) == 200 / 20 or len(after) == count / 20  # to half the share
        assert len(moved) <= (3 if is_topped_up else 0)


@pytest.mark.parametrize("step", [1, 10, 97])
def test_most_frames_of_a_second_video_are_trained_on(aside, name, step):
    first = [name("a", frame) for frame in range(116)]
    val = aside([*first, *(name("b", step * frame) for frame in range(20))])
    assert {photo for photo in val if photo < 116} == aside(first)
    assert len(val - set(range(116))) <= 5


def test_views_of_one_moment_stay_together(aside):
    val = aside([f"a_{frame:04}_cam{camera}.jpg" for frame in range(40) for camera in range(10)])
    assert len(val) == 10 * len({photo // 10 for photo in val}) > 0


def test_copies_stay_together(aside):
    variants = aside([f"{stem}_jpg.rf.{copy}f.jpg" for stem in "abcdefghij" for copy in "abc"], 0.25)
    names = [f"{stem}{copy}.jpg" for stem in "abcdefghij" for copy in "xyz"]
    for val in (variants, aside(names, 0.25, contents=sorted([*range(10)] * 3))):
        assert len(val) == 3 * len({photo // 3 for photo in val}) > 0


def test_a_tiny_set_keeps_photos_on_both_sides_if_it_can(aside):
    assert aside(["a.jpg"]) == set()
    assert aside(["a.jpg", "b.jpg"], contents=[7, 7]) == set()
    assert len(aside(["a.jpg", "b.jpg", "c.jpg", "d.jpg"], contents=[7, 7, 8, 8])) == 2
    for count in range(2, 12):
        assert 0 < len(aside([f"{frame}.jpg" for frame in range(count)])) <= count / 2
