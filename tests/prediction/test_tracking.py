"""Tracking and smoothing, on generated walkers seen through a noisy detector. `-s` shows the figures."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from posekit import Poses
from posekit.core.geometry import bounding_boxes
from posekit.core.skeletons import COCO
from posekit.prediction.tracking.identities import UNTRACKED, Identities
from posekit.prediction.tracking.one_euro import OneEuroSmoother
from posekit.prediction.tracking.smoothing import HALF_WINDOW_FRAMES, Smoother

# COCO's joints of a person of height 1: x, y, and how far each swings while walking.
BODY = np.array([
    (0, -0.43, 0), (0.02, -0.45, 0), (-0.02, -0.45, 0), (0.04, -0.44, 0), (-0.04, -0.44, 0),
    (0.1, -0.32, 0), (-0.1, -0.32, 0), (0.13, -0.15, 0.05), (-0.13, -0.15, -0.05),
    (0.13, 0, 0.12), (-0.13, 0, -0.12), (0.06, 0, 0), (-0.06, 0, 0),
    (0.06, 0.25, -0.08), (-0.06, 0.25, 0.08), (0.06, 0.48, -0.16), (-0.06, 0.48, 0.16),
])  # fmt: skip


@dataclass
class Walker:
    place: tuple[float, float]
    """At time 0."""
    height: float = 200.0
    speed: float = 0.0
    """Heights a second."""
    phase: float = 0.0
    braking: float = 0.0
    colour: tuple[int, int, int] | None = None

    def at(self, time):
        xy = BODY[:, :2].copy()
        swing = BODY[:, 2] * np.sin(6 * time + self.phase) * min(1, abs(self.speed) * 2)
        xy[:, 0] += swing + self.speed * (time - self.braking * time**2 / 2)
        return xy * self.height + self.place


def detect(rng, walkers, time, noise=0.015, lost=0.1, mirrored=0.05):
    """Noise on each joint and on the whole person, lost joints, and now and then left and right swapped."""
    xy = np.array([walker.at(time) for walker in walkers]).reshape(-1, 17, 2)
    heights = np.array([walker.height for walker in walkers])[:, None, None]
    xy += noise * heights * (rng.normal(size=xy.shape) + rng.normal(size=(len(xy), 1, 2)) / 2)
    xy = np.where(rng.random((len(xy), 1, 1)) < mirrored, xy[:, COCO.flip_index], xy)
    boxes = bounding_boxes(xy, np.ones(xy.shape[:2], bool))
    confidence = rng.uniform(0.4, 1, xy.shape[:2]) * (rng.random(xy.shape[:2]) >= lost)
    return Poses(COCO, xy * (confidence[..., None] > 0), confidence, np.full(len(xy), 0.6), boxes)


BLANK = np.zeros((400, 1200, 3), np.uint8)


def paint(walkers, time):
    """Walkers without a colour all look alike."""
    image = BLANK.copy() if any(walker.colour for walker in walkers) else BLANK
    for walker in filter(lambda walker: walker.colour, walkers):
        (left, top), (right, bottom) = np.percentile(walker.at(time), [0, 100], axis=0).astype(int)
        image[top - 10 : bottom + 10, left - 10 : right + 10] = walker.colour
    return image


def ids_by_walker(rng, walkers, times, visible):
    tracker, tracks = Identities(), [[] for _ in walkers]
    for time in times:
        seen = [index for index in rng.permutation(len(walkers)) if visible(index, time)]
        image = paint([walkers[i] for i in seen], time)
        found = tracker.update(image, detect(rng, [walkers[i] for i in seen], time), time)
        for index, track in zip(seen, found, strict=True):
            tracks[index].append(track)
    return [[track.id for track in each if track.id != UNTRACKED] for each in tracks]


def crossing_is_kept(seed, rate):
    """Two people of much the same height meet or overtake at time 0, which hides the one behind."""
    rng = np.random.default_rng(seed)
    first = rng.uniform(0.5, 1.5)
    second = rng.choice([-rng.uniform(0.4, 1.5), 0, first * 0.3], p=[0.6, 0.2, 0.2])
    walkers = [
        Walker((0, rng.normal(0, 8)), rng.uniform(180, 220), speed, rng.uniform(0, 6), rng.uniform(-0.3, 0.3))
        for speed in rng.permutation([first, second])
    ]

    def visible(index, time):
        apart = abs(walkers[0].at(time)[0, 0] - walkers[1].at(time)[0, 0])
        return rng.random() > 0.1 and (index == 0 or apart > 25)

    times = np.arange(-1.5, 1.5, 1 / rate)
    ids = ids_by_walker(rng, walkers, times + rng.uniform(-0.3, 0.3, len(times)) / rate, visible)
    return sorted(map(sorted, map(set, ids))) == [[1], [2]]


@pytest.mark.parametrize(("rate", "crossings"), [(10, 200), (30, 100)])
def test_ids_survive_crossings(rate, crossings):
    kept = np.mean([crossing_is_kept(seed, rate) for seed in range(crossings)])
    print(f"\n{rate} frames a second: no switch in {kept:.1%} of {crossings} crossings")
    assert kept >= 0.95


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("gap", "expected"), [(1.2, 1), (3.0, 2)])
def test_a_person_keeps_their_id_over_a_short_absence_from_the_picture_only(seed, gap, expected):
    walkers = [Walker((0, 0), speed=0.8), Walker((900, 30))]
    leaver, stayer = ids_by_walker(
        np.random.default_rng(seed),
        walkers,
        np.arange(-2, 4, 0.1),
        lambda index, time: index or not 0 < time < gap,
    )
    assert len(set(leaver)) == expected and len(set(stayer)) == 1 and not set(leaver) & set(stayer)


RED, BLUE = (200, 40, 40), (40, 40, 200)


@pytest.mark.parametrize(("colour", "expected"), [(RED, 1), (BLUE, 2)])
def test_after_seconds_in_hiding_the_colours_say_who_it_is(colour, expected):
    walkers = [Walker((600, 200), speed=0.5, colour=RED), Walker((560, 200), colour=colour)]
    ids = ids_by_walker(
        np.random.default_rng(0), walkers, np.arange(-1, 5, 0.1), lambda i, time: time > 4 if i else time < 0
    )
    assert [set(each) for each in ids] == [{1}, {expected}]


def test_two_who_meet_and_turn_back_keep_their_ids():
    walkers = [Walker((600 + 10 * way, 200), braking=-2e6 * way, speed=1e-6, colour=colour)
               for way, colour in ((-1, RED), (1, BLUE))]  # fmt: skip
    ids = ids_by_walker(
        np.random.default_rng(0), walkers, np.arange(-1.5, 1.5, 0.1), lambda _, time: abs(time) > 0.45
    )
    assert [len(set(each)) for each in ids] == [1, 1] and ids[0][0] != ids[1][0]


def test_a_newcomer_elsewhere_does_not_inherit_an_id():
    walkers = [Walker((0, 0)), Walker((500, 0))]
    ids = ids_by_walker(
        np.random.default_rng(0), walkers, np.arange(-1, 1, 0.1), lambda i, time: i == (time > 0)
    )
    assert [set(each) for each in ids] == [{1}, {2}]


def test_a_lost_track_does_not_push_others_along_onto_a_newcomer():
    walkers = [Walker((-90, 0)), Walker((0, 0)), Walker((75, 0))]
    present = (lambda time: time < 0, lambda time: True, lambda time: time > 0.35)
    ids = ids_by_walker(np.random.default_rng(0), walkers, np.arange(-1, 1, 0.1), lambda i, t: present[i](t))
    assert len(set(ids[1])) == 1


def test_somebody_seen_once_can_t_claim_the_whole_picture():
    rng, tracker = np.random.default_rng(0), Identities()
    sightings = [replace(detect(rng, [Walker((x, 0))], 0), score=np.ones(1)) for x in (0, 500)]
    assert [tracker.update(BLANK, poses, time)[0].id for time, poses in enumerate(sightings)] == [1, 2]


def test_a_sprinter_at_ten_frames_a_second():
    ids = ids_by_walker(
        np.random.default_rng(0), [Walker((0, 0), speed=5)], np.arange(0, 2, 0.1), lambda *_: True
    )
    assert ids == [[1] * 20]


def test_flickers_and_brief_doubles_get_no_id():
    walkers = [Walker((0, 0)), Walker((8, 0)), Walker((700, 0))]
    real, double, flicker = ids_by_walker(
        np.random.default_rng(0),
        walkers,
        np.arange(60) / 10,
        lambda i, time: i == 0 or round(time * 10) % 10 > 7,
    )
    assert set(real) | set(double) == {1} and len(real) + len(double) == 60 and not flicker


def test_a_hundred_people():
    walkers = [Walker((150 * (n % 20), 260 * (n // 20)), speed=0.5, phase=n) for n in range(100)]
    ids = ids_by_walker(np.random.default_rng(0), walkers, np.arange(0, 1, 0.1), lambda *_: True)
    assert sorted(each[0] for each in ids) == list(range(1, 101)) and all(len(set(each)) == 1 for each in ids)


def smoothed(walker, times, noise, live=True):
    rng = np.random.default_rng(0)
    raw = [
        replace(detect(rng, [walker], time, noise, lost=0, mirrored=0), track_ids=np.ones(1, int))
        for time in times
    ]
    smooth = list(map(OneEuroSmoother(), raw, times, strict=True)) if live else smoothed_in_a_file(raw, times)
    return (np.array([poses.xy[0] for poses in each]) for each in (raw, smooth))


def smoothed_in_a_file(frames, times):
    smoother, smooth = Smoother(), []
    for number, (poses, time) in enumerate(zip(frames, times, strict=True)):
        smoother.push(poses, time)
        if number >= HALF_WINDOW_FRAMES:
            smooth.append(smoother.pop())
    return smooth + [smoother.pop() for _ in frames[len(smooth) :]]


@pytest.mark.parametrize("speed", [0.1, 0.8, 3.0])
@pytest.mark.parametrize(
    "times", [np.arange(0, 4, 1 / 30), np.cumsum(np.random.default_rng(0).uniform(0.01, 0.06, 120))]
)
def test_a_file_is_smoothed_without_lag_and_keeps_its_peaks(speed, times):
    raw, smooth = smoothed(Walker((0, 0), speed=speed), times, noise=0, live=False)
    assert np.abs(smooth - raw)[:, 0].max() < 0.01  # the nose moves evenly
    assert (
        np.abs(smooth - raw)[HALF_WINDOW_FRAMES:-HALF_WINDOW_FRAMES].max() < 0.64
    )  # an ankle swings through up to 64 px


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_swapped_sides_are_never_averaged(seed, live):
    rng, times = np.random.default_rng(seed), np.arange(60) / 30
    frames = []
    for time in times:
        poses = detect(rng, [Walker((15 * time, 0), height=400)], 0, noise=0.002, lost=0, mirrored=0)
        for pair in map(list, COCO.flip_pairs):
            if rng.random() < 0.3:
                poses.xy[0, pair] = poses.xy[0, pair[::-1]]
        frames.append(replace(poses, track_ids=np.ones(1, int)))
    smooth = map(OneEuroSmoother(), frames, times, strict=True) if live else smoothed_in_a_file(frames, times)
    assert max(np.abs(after.xy - before.xy).max() for before, after in zip(frames, smooth, strict=True)) < 15


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("rate", [10, 30, 60])
def test_smoothing_halves_the_jitter_of_a_still_person(rate, live):
    raw, smooth = (xy[rate:] for xy in smoothed(Walker((0, 0)), np.arange(0, 10, 1 / rate), 0.01, live))
    spread = smooth.std(axis=0).mean() / raw.std(axis=0).mean()
    steps = np.abs(np.diff(smooth, axis=0)).mean() / np.abs(np.diff(raw, axis=0)).mean()
    print(f"\n{rate} Hz, live={live}: {spread:.0%} of the spread is left, and {steps:.0%} of the steps")
    assert spread <= 0.55 and steps <= 0.5


@pytest.mark.parametrize(("speed", "most"), [(0.1, 0.2), (0.8, 0.04), (3.0, 0.012)])
def test_the_lag_shrinks_with_speed_whatever_the_frame_times(speed, most):
    walker, lags = Walker((0, 0), speed=speed), []
    for times in (np.arange(0, 4, 0.1), np.cumsum(np.random.default_rng(0).uniform(0.01, 0.06, 120))):
        raw, smooth = smoothed(walker, times, noise=0)
        lags.append((raw - smooth)[-10:, 0, 0].mean() / (speed * walker.height))
    print(f"\n{speed} heights a second: the lag is {1000 * lags[0]:.0f} ms")
    assert 0 < lags[0] < most and lags[1] == pytest.approx(lags[0], rel=0.05)


def test_a_lost_joint_does_not_drag_its_return():
    rng, smoother, walker = np.random.default_rng(0), OneEuroSmoother(), Walker((300, 300))
    for frame in range(30):
        poses = replace(detect(rng, [walker], 0, noise=0, lost=0.3, mirrored=0), track_ids=np.array([1]))
        found = poses.confidence[0] > 0
        assert np.allclose(smoother(poses, frame / 30).xy[0, found], walker.at(0)[found])
