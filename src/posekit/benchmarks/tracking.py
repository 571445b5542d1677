"""How well poses hold together over time: `python -m posekit.benchmarks.tracking VIDEO_OR_MOT_FOLDER...`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from posekit.core.arrays import Array
from posekit.core.geometry import box_overlaps
from posekit.core.poses import Poses
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.photos import read_photo
from posekit.prediction.streaming import predict
from posekit.prediction.tracking.identities import UNTRACKED
from posekit.prediction.tracking.tracker import Tracker

JUMP_DEGREES = 20
MOT_RATE = 30
_SIDES = ("left", "right")


@dataclass(frozen=True)
class PersonTrack:
    poses: dict[int, Poses]
    """One person's pose, by frame."""

    @property
    def knees(self) -> Array:
        """The angles of the left and the right knee in degrees, (frames, 2)."""
        return np.array([_knees(pose) for pose in self.poses.values()])

    @property
    def jumps(self) -> int:
        """How many steps between neighbouring frames change a knee's angle by over 20 degrees."""
        return sum(bool((abs(_knees(a) - _knees(b)) > JUMP_DEGREES).any()) for a, b in self._steps())

    @property
    def swaps(self) -> int:
        """How many steps would move the torso or the legs under half as far with their sides exchanged."""
        return sum(
            any(_is_swap(a, b, parts) for parts in (("shoulder", "hip"), ("knee", "ankle")))
            for a, b in self._steps()
        )

    def _steps(self) -> list[tuple[Poses, Poses]]:
        return [(self.poses[a], self.poses[b]) for a, b in pairwise(self.poses) if b == a + 1]


def _knees(pose: Poses) -> Array:
    return np.concatenate([pose.angle(f"{side}_hip", f"{side}_knee", f"{side}_ankle") for side in _SIDES])


def _is_swap(before: Poses, after: Poses, parts: Sequence[str]) -> bool:
    joints = [before.skeleton.names.index(f"{side}_{part}") for part in parts for side in _SIDES]
    straight, exchanged = (
        np.linalg.norm(after.xy[0, joints] - before.xy[0, order], axis=-1).sum()
        for order in (joints, before.skeleton.flip_index[joints])
    )
    return bool(exchanged < straight / 2)


def person_tracks(frames: Iterable[Poses]) -> dict[int, PersonTrack]:
    tracks: dict[int, dict[int, Poses]] = defaultdict(dict)
    for frame, poses in enumerate(frames):
        assert poses.track_ids is not None
        for person, track in enumerate(poses.track_ids.tolist()):
            tracks[track][frame] = poses[person]
    return {track: PersonTrack(poses) for track, poses in tracks.items() if track != UNTRACKED}


def idf1(truth: Array, frames: Sequence[Poses]) -> float:
    """Give Ristani's identity F1 at a box IoU of 0.5. `truth` has the rows of MOT's gt.txt."""
    shared: Counter[tuple[int, int]] = Counter()
    for frame, poses in enumerate(frames, start=1):
        assert poses.track_ids is not None
        rows = truth[truth[:, 0] == frame]
        corners = rows[:, 2:4] - 1.5  # MOT counts from 1, and to a pixel's corner
        for row, person in np.argwhere(
            box_overlaps(np.hstack([corners, corners + rows[:, 4:6]]), poses.boxes) >= 0.5
        ):
            if poses.track_ids[person] != UNTRACKED:
                shared[int(rows[row, 1]), int(poses.track_ids[person])] += 1
    counts = np.zeros(np.max([(0, 0), *shared], axis=0) + 1)
    for pair, count in shared.items():
        counts[pair] = count
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    predicted = sum(map(len, frames))
    return 100 * 2 * matched / (len(truth) + predicted)


def mot_idf1(folder: Path, estimator: Estimator) -> float:
    """Follow a MOTChallenge sequence as a camera would, and count even the poses without an id as found."""
    tracker, photos = Tracker(estimator), sorted((folder / "img1").glob("*.jpg"))
    frames = [tracker(read_photo(photo), number / MOT_RATE) for number, photo in enumerate(photos)]
    truth = np.loadtxt(folder / "gt" / "gt.txt", delimiter=",")
    return idf1(truth[truth[:, 6] > 0], frames)


def main(sources: Sequence[str]) -> None:
    estimator = load()
    for source in map(Path, sources):
        if source.is_dir():
            print(f"{source.name}: IDF1 {mot_idf1(source, estimator):.1f}")
            continue
        for number, track in person_tracks(each.poses for each in predict(source, estimator)).items():
            frames = list(track.poses)
            left, right = np.nanmax(track.knees, 0) - np.nanmin(track.knees, 0)
            print(
                f"{source.name}, id {number}: {len(frames)} frames from {frames[0]} to {frames[-1]}, "
                f"{track.jumps} jumps, {track.swaps} swaps, knees through {left:.0f} and {right:.0f} degrees"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
