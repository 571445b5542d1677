"""Following people with the refiner: each crop comes from the last pose, and the finder seldom runs."""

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
from posekit.prediction.tracking.leads import Lead, tilt_of
from posekit.prediction.tracking.peaks import Peaks, pairs_of, peaks_of_heatmaps

FINDER_EVERY = 6
"""Frames. The finder also runs while nobody is followed, and when somebody weakens."""
LONGEST_STEP = 0.45
"""Seconds. After this long without it the finder runs anyway, and nobody is followed across such a gap."""
GRACE = 0.3
"""Seconds for which the refiner goes on looking for somebody whom it has lost."""
WEAKER = 0.8
"""A pose with less than this share of its usual confidence has weakened."""
FEWEST_JOINTS = 0.2
"""The share of a pose's joints that must be seen for it to be followed."""
SAME_BOX, SAME_POSE = 0.4, 0.5
"""Boxes with this IoU, or poses with this OKS, show one person."""
NEWCOMER_HANDICAP = 0.8
"""Of two looks at one person, the finder's must be this much better to replace the followed one."""


@dataclass
class _Look:
    """What the refiner saw where a lead pointed."""

    lead: Lead
    xy: Array
    confidence: Array
    peaks: Peaks
    quality: float
    weights: Array
    """The confidences, with 0 for the joints that are not seen."""

    @property
    def score(self) -> float:
        return self.lead.trust * self.quality

    @property
    def can_lead(self) -> bool:
        return int(np.count_nonzero(self.weights)) > FEWEST_JOINTS * len(self.weights)

    @property
    def weakened(self) -> bool:
        return not self.can_lead or self.quality < WEAKER * self.lead.usual_confidence


class Follower:
    def __init__(self, finder: Finder, refiner: Refiner, threshold: float, max_subjects: int | None) -> None:
        self.finder, self.refiner = finder, refiner
        self.threshold, self.max_subjects = threshold, max_subjects
        self.skeleton = refiner.spec.skeleton
        self._pairs = pairs_of(self.skeleton)
        # Only people have a known upright. An animal's refiner has learnt the angles that its films show.
        self._turns_crops = shows_people(refiner.spec)
        self._leads: list[Lead] = []
        self._finder_time, self._frames_since_finder = -math.inf, 0

    def __call__(self, image: Pixels, time: float) -> tuple[Poses, list[Peaks]]:
        leads = [lead for lead in self._leads if time - lead.time <= LONGEST_STEP]
        looks = self._look(image, leads, time)
        self._frames_since_finder += 1
        if self._needs_finder(looks, time):
            self._finder_time, self._frames_since_finder = time, 0
            looks += self._look(image, self._newcomers(image, looks, time), time)

        seen = self._distinct([look for look in looks if self._counts(look)])[: self.max_subjects]
        scores = [look.score for look in seen]
        for look in seen:
            if look.can_lead:
                tilt = tilt_of(self.skeleton, look.xy, look.weights) if self._turns_crops else 0.0
                look.lead.move_to(look.xy, look.weights, look.quality, tilt, time)
        lost = [look.lead for look in looks if look.lead.time < time and not self._counts(look)]
        self._leads = [look.lead for look in seen if look.can_lead]
        self._leads += [lead for lead in lost if time - lead.time < GRACE]
        for lead in self._leads:
            lead.found_box = None
        return self._poses(seen, scores), [look.peaks for look in seen]

    def _counts(self, look: _Look) -> bool:
        return look.score >= self.threshold and (look.can_lead or look.lead.is_new)

    def _needs_finder(self, looks: list[_Look], time: float) -> bool:
        followed = [look for look in looks if self._counts(look)]
        just_weakened = (look.weakened and look.lead.time >= self._finder_time for look in looks)
        return (
            not followed
            or self._frames_since_finder >= FINDER_EVERY
            or time - self._finder_time > LONGEST_STEP
            or (self._frames_since_finder > 1 and any(just_weakened))
        )

    def _newcomers(self, image: Pixels, looks: list[_Look], time: float) -> list[Lead]:
        """Run the finder. It confirms those who are followed well, and gives a lead for each other person."""
        found = self.finder([image], self.threshold)[0]
        free = list(range(len(found)))
        for look in looks:
            if free and not look.weakened:
                overlaps = box_overlaps(look.lead.box[None], found.boxes[free])[0]
                if overlaps.max() >= SAME_BOX:
                    person = free.pop(int(overlaps.argmax()))
                    look.lead.confirm(found.boxes[person], float(found.score[person]))
        if self.max_subjects and sum(self._counts(look) for look in looks) >= self.max_subjects:
            return []
        return [Lead(found.boxes[person], float(found.score[person]), time) for person in free]

    def _look(self, image: Pixels, leads: list[Lead], time: float) -> list[_Look]:
        refiner, looks = self.refiner, []
        least = refiner.options.joint_threshold
        for start in range(0, len(leads), refiner.runtime.batch_size):
            batch = leads[start : start + refiner.runtime.batch_size]
            matrices = [self._crop_matrix(lead, time) for lead in batch]
            heatmaps = refiner.heatmaps([(image, matrix) for matrix in matrices])
            xy, confidence = refiner.decode(heatmaps)
            peaks = peaks_of_heatmaps(heatmaps, xy, confidence, self._pairs, refiner.spec.size)
            qualities = mean_confidence(confidence, least).tolist()
            for person, lead in enumerate(batch):
                back, own = invert(matrices[person]), confidence[person]
                own_peaks = Peaks(transform(back, peaks.xy[person]), peaks.strength[person])
                joints = transform(back, xy[person])
                looks.append(_Look(lead, joints, own, own_peaks, qualities[person], own * (own >= least)))
        return looks

    def _crop_matrix(self, lead: Lead, time: float) -> Array:
        turn, box = lead.crop_at(time)
        matrix = self.refiner.crop_matrix(box)
        matrix[:, :2] = matrix[:, :2] @ turn
        return matrix

    def _distinct(self, looks: list[_Look]) -> list[_Look]:
        """Keep the best look at each person, the best first."""
        if len(looks) < 2:
            return looks
        looks.sort(key=lambda look: -look.score * (NEWCOMER_HANDICAP if look.lead.is_new else 1))
        poses = self._poses(looks, [look.score for look in looks])
        order = self.skeleton.flip_index
        swapped = Poses(
            self.skeleton, poses.xy[:, order], poses.confidence[:, order], poses.score, poses.boxes
        )
        alike = np.maximum(pose_similarity(poses, poses), pose_similarity(poses, swapped))
        kept = greedy_survivors(len(looks), *np.nonzero(np.triu(alike > SAME_POSE, 1)))
        for double in np.flatnonzero(~kept):
            if (lead := looks[double].lead).is_new:
                looks[(alike[double] * kept).argmax()].lead.confirm(lead.box, lead.trust)
        return [look for look, keep in zip(looks, kept, strict=True) if keep]

    def _poses(self, looks: list[_Look], scores: list[float]) -> Poses:
        if not looks:
            return Poses.empty(self.skeleton)
        return Poses(
            self.skeleton,
            np.array([look.xy for look in looks], float),
            np.array([look.confidence for look in looks], float),
            np.array(scores),
            np.array([look.lead.box for look in looks]),
        )
