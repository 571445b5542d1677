"""Follows people with the refiner alone. Each crop comes from the last pose, so the finder seldom runs."""

import math
from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_overlaps, invert, transform
from posekit.core.poses import Poses
from posekit.core.similarity import greedy_survivors, pose_similarity
from posekit.core.subjects import shows_people
from posekit.methods.finder import Finder
from posekit.methods.refiner import Refiner, mean_confidence
from posekit.prediction.tracking.peaks import Peaks, pairs_of, peaks_of_heatmaps
from posekit.prediction.tracking.search_regions import SearchRegion, tilt_of

FINDER_EVERY = 6
"""The most frames between two runs of the finder. It also runs if nobody is followed or a pose weakens."""
MAX_STEP_SECONDS = 0.45
"""The longest time between two runs of the finder. Nobody is followed across a longer gap between frames."""
LOST_SEARCH_SECONDS = 0.3
"""How long the refiner goes on searching for a person whom it has lost."""
WEAKENED_SHARE = 0.8
"""A pose has weakened if its confidence is below this share of that person's usual confidence."""
MIN_KEYPOINT_SHARE = 0.2
"""A pose is followed only if more than this share of its keypoints are seen."""
SAME_BOX_IOU = 0.4
"""A detection belongs to a followed person if their boxes have at least this IoU."""
SAME_POSE_OKS = 0.5
"""Two poses with a higher OKS than this show the same person."""
NEW_REGION_DISCOUNT = 0.8
"""A factor on a new detection's score, so that it replaces a followed duplicate only if clearly better."""


@dataclass
class _Observation:
    """The pose that the refiner found in one search region, in the picture's pixels."""

    region: SearchRegion
    xy: Array
    confidence: Array
    peaks: Peaks
    mean_confidence: float
    weights: Array
    """The confidences, with 0 for the keypoints that are below the refiner's threshold."""

    @property
    def score(self) -> float:
        return self.region.box_score * self.mean_confidence

    @property
    def can_be_followed(self) -> bool:
        """Whether enough keypoints are seen to place the next crop."""
        return int(np.count_nonzero(self.weights)) > MIN_KEYPOINT_SHARE * len(self.weights)

    @property
    def weakened(self) -> bool:
        """Whether the pose is so much less confident than usual that its crop may be losing the person."""
        if not self.can_be_followed:
            return True
        return self.mean_confidence < WEAKENED_SHARE * self.region.usual_confidence


class Follower:
    """Finds the poses in successive frames, with a search region for each person. It assigns no ids."""

    def __init__(self, finder: Finder, refiner: Refiner, threshold: float, max_subjects: int | None) -> None:
        self.finder = finder
        self.refiner = refiner
        self.threshold = threshold
        self.max_subjects = max_subjects
        self.skeleton = refiner.spec.skeleton
        self._pairs = pairs_of(self.skeleton)
        # Only people have a known upright. An animal's refiner has learnt the angles that its videos show.
        self._rotates_crops = shows_people(refiner.spec)
        self._regions: list[SearchRegion] = []
        self._last_finder_time = -math.inf
        self._frames_since_finder = 0

    def __call__(self, image: Pixels, time: float) -> tuple[Poses, list[Peaks]]:
        """Return the poses in the next frame, and each person's heatmap peaks."""
        regions = [region for region in self._regions if time - region.time <= MAX_STEP_SECONDS]
        observations = self._observe(image, regions, time)
        self._frames_since_finder += 1
        if self._needs_finder(observations, time):
            self._last_finder_time = time
            self._frames_since_finder = 0
            new_regions = self._detect(image, observations, time)
            observations += self._observe(image, new_regions, time)

        accepted = [each for each in observations if self._is_accepted(each)]
        reported = self._without_duplicates(accepted)[: self.max_subjects]
        scores = [each.score for each in reported]  # read first, since updating a region changes its score
        self._update_regions(observations, reported, time)
        return self._poses(reported, scores), [each.peaks for each in reported]

    def _is_accepted(self, observation: _Observation) -> bool:
        if observation.score >= self.threshold:
            return observation.can_be_followed or observation.region.is_new
        return False

    def _needs_finder(self, observations: list[_Observation], time: float) -> bool:
        if not any(self._is_accepted(each) for each in observations):
            return True
        if self._frames_since_finder >= FINDER_EVERY or time - self._last_finder_time > MAX_STEP_SECONDS:
            return True
        if self._frames_since_finder <= 1:
            return False
        # Somebody who was lost before the finder last ran has been searched for already.
        return any(each.weakened and each.region.time >= self._last_finder_time for each in observations)

    def _detect(self, image: Pixels, observations: list[_Observation], time: float) -> list[SearchRegion]:
        """Run the finder, and return a new region for each detected person who is not being followed well.

        The other detections are added to the regions that they overlap.
        """
        detections = self.finder([image], self.threshold)[0]
        unmatched = list(range(len(detections)))
        for observation in observations:
            if unmatched and not observation.weakened:
                region = observation.region
                overlaps = box_overlaps(region.box[None], detections.boxes[unmatched])[0]
                if overlaps.max() >= SAME_BOX_IOU:
                    person = unmatched.pop(int(overlaps.argmax()))
                    region.add_detection(detections.boxes[person], float(detections.score[person]))
        if self.max_subjects and sum(self._is_accepted(each) for each in observations) >= self.max_subjects:
            return []
        return [
            SearchRegion(detections.boxes[person], float(detections.score[person]), time)
            for person in unmatched
        ]

    def _observe(self, image: Pixels, regions: list[SearchRegion], time: float) -> list[_Observation]:
        """Run the refiner on a crop of each region."""
        refiner = self.refiner
        joint_threshold = refiner.options.joint_threshold
        observations = []
        for start in range(0, len(regions), refiner.runtime.batch_size):
            batch = regions[start : start + refiner.runtime.batch_size]
            matrices = [self._crop_matrix(region, time) for region in batch]
            heatmaps = refiner.heatmaps([(image, matrix) for matrix in matrices])
            xy, confidences = refiner.decode(heatmaps)
            peaks = peaks_of_heatmaps(heatmaps, xy, confidences, self._pairs, refiner.spec.size)
            mean_confidences = mean_confidence(confidences, joint_threshold).tolist()
            for person, region in enumerate(batch):
                to_picture = invert(matrices[person])
                confidence = confidences[person]
                is_seen = confidence >= joint_threshold
                observation = _Observation(
                    region=region,
                    xy=transform(to_picture, xy[person]),
                    confidence=confidence,
                    peaks=Peaks(transform(to_picture, peaks.xy[person]), peaks.confidence[person]),
                    mean_confidence=mean_confidences[person],
                    weights=confidence * is_seen,
                )
                observations.append(observation)
        return observations

    def _crop_matrix(self, region: SearchRegion, time: float) -> Array:
        rotation, box = region.predict(time)
        matrix = self.refiner.crop_matrix(box)
        matrix[:, :2] = matrix[:, :2] @ rotation
        return matrix

    def _without_duplicates(self, observations: list[_Observation]) -> list[_Observation]:
        """Keep the best observation of each person, by OKS-NMS, and sort them best first."""
        if len(observations) < 2:
            return observations
        observations.sort(key=_priority, reverse=True)
        poses = self._poses(observations, [each.score for each in observations])
        # Two crops of one person may disagree about left and right.
        flip = self.skeleton.flip_index
        swapped = Poses(self.skeleton, poses.xy[:, flip], poses.confidence[:, flip], poses.score, poses.boxes)
        similarity = np.maximum(pose_similarity(poses, poses), pose_similarity(poses, swapped))
        better, worse = np.nonzero(np.triu(similarity > SAME_POSE_OKS, 1))
        kept = greedy_survivors(len(observations), better, worse)
        for duplicate in np.flatnonzero(~kept):
            region = observations[duplicate].region
            if region.is_new:
                # Its box came from the finder, so it is a detection of the person who was kept.
                survivor = observations[(similarity[duplicate] * kept).argmax()]
                survivor.region.add_detection(region.box, region.box_score)
        return [each for each, keep in zip(observations, kept, strict=True) if keep]

    def _update_regions(
        self, observations: list[_Observation], reported: list[_Observation], time: float
    ) -> None:
        """Choose the next frame's regions: those of the reported people, and of people who were just lost."""
        self._regions = []
        for each in reported:
            if each.can_be_followed:
                tilt = tilt_of(self.skeleton, each.xy, each.weights) if self._rotates_crops else 0.0
                each.region.update(each.xy, each.weights, each.mean_confidence, tilt, time)
                self._regions.append(each.region)
        for each in observations:
            is_lost = each.region.time < time and not self._is_accepted(each)
            if is_lost and time - each.region.time < LOST_SEARCH_SECONDS:
                self._regions.append(each.region)
        for region in self._regions:
            region.detected_box = None

    def _poses(self, observations: list[_Observation], scores: list[float]) -> Poses:
        if not observations:
            return Poses.empty(self.skeleton)
        return Poses(
            self.skeleton,
            np.array([each.xy for each in observations], float),
            np.array([each.confidence for each in observations], float),
            np.array(scores),
            np.array([each.region.box for each in observations]),
        )


def _priority(observation: _Observation) -> float:
    """Return the score by which duplicates are ranked."""
    discount = NEW_REGION_DISCOUNT if observation.region.is_new else 1
    return observation.score * discount
