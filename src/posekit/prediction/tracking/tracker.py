"""Defines `posekit.Tracker`, which estimates and tracks the poses in one video or camera, frame by frame."""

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
from posekit.prediction.tracking.peaks import Peaks, peaks_of_poses


class Tracker:
    """Estimates the poses in each frame of one video or camera, and gives each person a track id.

    Call it with each frame in order, and use a new one for each video. It also corrects left-right swaps.
    It sees only past frames, so `posekit.predict` gives steadier results on a file.

    Args:
        estimator: The model to run, from `posekit.load`.
        max_subjects: The most subjects to keep in a frame, which is also the highest id. None keeps all.
        smooth: Whether to smooth the keypoints and boxes, with a One Euro filter.
    """

    def __init__(
        self, estimator: Estimator, *, max_subjects: int | None = None, smooth: bool = False
    ) -> None:
        if not isinstance(estimator, Estimator):
            raise PosekitError(f"Give an estimator from `posekit.load`, not {estimator!r}.")
        check_max_subjects(max_subjects)
        self.estimator = estimator
        self.max_subjects = max_subjects
        self._follower: Follower | None = None
        if estimator.finder is not None and estimator.refiner is not None:
            self._follower = Follower(estimator.finder, estimator.refiner, estimator.threshold, max_subjects)
        self._identities = Identities(max_subjects)
        # The keys are weak, so that a track's paths go when it has ended and its last frame is popped.
        self._paths: WeakKeyDictionary[Track, LimbPaths] = WeakKeyDictionary()
        self._smoother = OneEuroSmoother() if smooth else None
        self._pending: deque[tuple[Poses, list[Track], float]] = deque()
        self._time = -math.inf

    def __call__(self, frame: Photo, time: float | None = None) -> Poses:
        """Return the poses in the next frame, with their `track_ids`.

        Args:
            frame: An RGB uint8 array, a PIL image or a photo's path.
            time: The frame's time in seconds, which must be later than the last frame's. The default is
                the moment of this call, which suits a live camera but not a file.
        """
        self.push(as_pixels(frame), perf_counter() if time is None else time)
        return self.pop()

    @property
    def batch_size(self) -> int:
        """How many frames can be estimated at once. It is 1 if a frame's crops depend on the one before."""
        return 1 if self._follower else self.estimator.batch_size

    def push(self, frame: Pixels, time: float, found: Poses | None = None) -> None:
        """Process the next frame, and hold its poses until they are popped.

        The more frames are pushed before one is popped, the better its left and right are told apart.

        Args:
            frame: An RGB uint8 array.
            time: The frame's time in seconds, which must be later than the last frame's.
            found: The estimator's result for this frame, if it was already computed in a batch.
        """
        self._advance_to(time)
        poses, peaks = self._estimate(frame, time, found)
        tracks = self._identities.update(frame, poses, time)
        if poses.skeleton.flip_pairs:
            sizes = np.maximum(box_sizes(poses.boxes).max(axis=1), 1.0).tolist()
            for track, person_peaks, size in zip(tracks, peaks, sizes, strict=True):
                if track not in self._paths:
                    self._paths[track] = LimbPaths(poses.skeleton)
                self._paths[track].push(person_peaks, size, float(time))
        self._pending.append((poses, tracks, time))

    def pop(self) -> Poses:
        """Return the poses of the earliest frame that was pushed and not yet popped."""
        poses, tracks, time = self._pending.popleft()
        xy = poses.xy.copy()
        confidence = poses.confidence.copy()
        for person, track in enumerate(tracks):
            if track in self._paths:
                self._paths[track].pop(xy[person], confidence[person])
        ids = np.array([track.id for track in tracks], dtype=int)
        poses = replace(poses, xy=xy, confidence=confidence, track_ids=ids)
        return self._smoother(poses, time) if self._smoother else poses

    def _estimate(self, frame: Pixels, time: float, found: Poses | None) -> tuple[Poses, list[Peaks]]:
        if self._follower:
            return self._follower(frame, time)
        if found is None:
            found = self.estimator.estimate([frame])[0]
        poses = found.best(self.max_subjects)
        return poses, peaks_of_poses(poses)

    def _advance_to(self, time: float) -> None:
        if not isinstance(time, Real) or not self._time < time < math.inf:
            before = f", later than the frame before at {self._time}" if self._time > -math.inf else ""
            raise PosekitError(
                f"A frame's time must be a number of seconds{before}, not {time!r}. "
                "Use a new Tracker for each video."
            )
        self._time = time


def check_max_subjects(count: int | None) -> None:
    if count is not None and (not isinstance(count, int) or count < 1):
        raise PosekitError(f"`max_subjects` (--max-subjects) must be a whole number from 1, not {count!r}.")
