"""`posekit.Tracker`: poses with lasting ids and steady sides, for the frames of one video or camera."""

import math
from collections import deque
from dataclasses import replace
from numbers import Real
from time import perf_counter
from weakref import WeakKeyDictionary

import numpy as np

from posekit.core.arrays import Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_sizes
from posekit.core.poses import Poses
from posekit.inference.estimator import Estimator
from posekit.media.photos import Photo, as_pixels
from posekit.prediction.tracking.following import Follower
from posekit.prediction.tracking.identities import Identities, Track
from posekit.prediction.tracking.limb_paths import LimbPaths
from posekit.prediction.tracking.one_euro import OneEuroSmoother
from posekit.prediction.tracking.peaks import peaks_of_poses


class Tracker:
    """Call it with each frame of one video or camera, in order. It uses only the past.

    `max_subjects` keeps that many subjects, and gives no id above it. `smooth` filters the joints.
    """

    def __init__(
        self, estimator: Estimator, *, max_subjects: int | None = None, smooth: bool = False
    ) -> None:
        if not isinstance(estimator, Estimator):
            raise PosekitError(f"Give an estimator from `posekit.load`, not {estimator!r}.")
        check_max_subjects(max_subjects)
        self.estimator, self.max_subjects = estimator, max_subjects
        finder, refiner = estimator.finder, estimator.refiner
        self._follower = finder and refiner and Follower(finder, refiner, estimator.threshold, max_subjects)
        self._identities = Identities(max_subjects)
        self._paths: WeakKeyDictionary[Track, LimbPaths] = WeakKeyDictionary()
        self._smoother = OneEuroSmoother() if smooth else None
        self._waiting: deque[tuple[Poses, list[Track], float]] = deque()
        self._time = -math.inf

    def __call__(self, frame: Photo, time: float | None = None) -> Poses:
        """Take an RGB uint8 array and its time in seconds, which is by default the moment of this call."""
        self.push(as_pixels(frame), perf_counter() if time is None else time)
        return self.pop()

    @property
    def batch_size(self) -> int:
        """How many frames are worth estimating at once."""
        return 1 if self._follower else self.estimator.batch_size

    def push(self, frame: Pixels, time: float, found: Poses | None = None) -> None:
        """Look at one more frame. The more are pushed before one is popped, the better its sides are chosen.

        `found` is the estimator's result for this frame, if a batch has given that already.
        """
        self._advance_to(time)
        if self._follower:
            poses, peaks = self._follower(frame, time)
        else:
            poses = (self.estimator.estimate([frame])[0] if found is None else found).best(self.max_subjects)
            peaks = peaks_of_poses(poses)
        tracks = self._identities.update(frame, poses, time)
        if poses.skeleton.flip_pairs:
            sizes = np.maximum(box_sizes(poses.boxes).max(axis=1), 1.0).tolist()
            for track, seen, size in zip(tracks, peaks, sizes, strict=True):
                if track not in self._paths:
                    self._paths[track] = LimbPaths(poses.skeleton)
                self._paths[track].push(seen, size, float(time))
        self._waiting.append((poses, tracks, time))

    def pop(self) -> Poses:
        """Give the poses of the earliest frame that was pushed and not yet popped."""
        poses, tracks, time = self._waiting.popleft()
        xy, confidence = poses.xy.copy(), poses.confidence.copy()
        for person, track in enumerate(tracks):
            if track in self._paths:
                self._paths[track].pop(xy[person], confidence[person])
        ids = np.array([track.id for track in tracks], dtype=int)
        poses = replace(poses, xy=xy, confidence=confidence, track_ids=ids)
        return self._smoother(poses, time) if self._smoother else poses

    def _advance_to(self, time: float) -> None:
        if not isinstance(time, Real) or not self._time < time < math.inf:
            before = f", later than the frame before at {self._time}" if self._time > -math.inf else ""
            raise PosekitError(
                f"A frame's time is a number of seconds{before}, and not {time!r}. "
                "Use a new Tracker for each video."
            )
        self._time = time


def check_max_subjects(count: int | None) -> None:
    if count is not None and (not isinstance(count, int) or count < 1):
        raise PosekitError(f"The most subjects in a picture is a whole number from 1, not {count!r}.")
