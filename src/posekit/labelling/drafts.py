"""A photo's draft labels: a model's poses, without what it is unsure of."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_overlaps
from posekit.core.poses import Poses
from posekit.core.similarity import pose_similarity, suppress_duplicates
from posekit.inference.estimator import Estimator
from posekit.methods.refiner import Refiner

SURE, ABSENT = 0.3, 0.1
"""A joint of at least the first confidence is labelled. Below the second it is taken to be out of sight."""
DOUBTFUL = 0.5
"""A candidate with this share of the threshold is no label, but its box is no background either."""
FEWEST_JOINTS = 0.2
"""The share of its joints that a pose needs for a label."""
SAME_POSE, SAME_BOX = 0.5, 0.5
"""Poses with this OKS, or boxes with this IoU, show one subject."""


@dataclass(frozen=True)
class Draft:
    """N subjects with K joints. One without a labelled joint is a region to ignore."""

    xy: Array
    """(N, K, 2)."""
    visibility: Array
    """(N, K): 0 unlabelled, 1 occluded, 2 visible."""
    unsure: Array
    """(N, K): unlabelled, though it may well be there."""
    boxes: Array
    score: Array
    """(N,) the model's, or NaN for a label that was there already."""

    @classmethod
    def empty(cls, joints: int) -> "Draft":
        flags = np.zeros((0, joints), int)
        return cls(np.zeros((0, joints, 2)), flags, flags.astype(bool), np.zeros((0, 4)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, subjects: Array) -> "Draft":
        return Draft(*(values[subjects] for values in self._arrays()))

    def __add__(self, other: "Draft") -> "Draft":
        return Draft(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    @property
    def posed(self) -> Array:
        return self.visibility.sum(axis=1) > 0

    def to_lists(self) -> list[Any]:
        return [values.tolist() for values in self._arrays()]

    @classmethod
    def from_lists(cls, stored: list[Any], joints: int) -> "Draft":
        kinds = cls.empty(joints)._arrays()
        return cls(
            *(
                np.array(own, like.dtype).reshape(-1, *like.shape[1:])
                for own, like in zip(stored, kinds, strict=True)
            )
        )

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]


class Drafter:
    """Runs an estimator at its most careful, which means with the flip test."""

    def __init__(self, estimator: Estimator) -> None:
        refiner = estimator.refiner
        self.refiner: Refiner | None = refiner and refiner.with_spec(
            decoding=refiner.spec.decoding | {"flip_test": True, "oks_nms": None}
        )
        self.finder, self.threshold, self.skeleton = estimator.finder, estimator.threshold, estimator.skeleton
        self.fingerprint = estimator.fingerprint
        # A short run is unsure of every joint, and its own threshold says by how much.
        self.sure = min(SURE, estimator.stages[-1].spec.threshold)

    def __call__(self, image: Pixels, boxes: Array | None = None) -> Draft:
        """`boxes`, (N, 4), are the known subjects of the photo, in place of the finder's."""
        poses = self._poses(image, boxes)
        draft = self._draft(poses, image)
        if boxes is not None:
            return draft
        doubles = box_overlaps(draft.boxes, draft.boxes[draft.posed]).max(axis=1, initial=0) > SAME_BOX
        return draft[draft.posed | ~doubles]

    def completed(self, image: Pixels, given: Draft, known_joints: Array) -> Draft:
        """Keep the labels that are `given`, and add the joints and the subjects that their data set lacks."""
        posed = np.flatnonzero(given.posed)
        labelled = Poses(
            self.skeleton, given.xy, (given.visibility > 0) * 1.0, np.ones(len(given)), given.boxes
        )
        given = replace(
            given, xy=given.xy.copy(), visibility=given.visibility.copy(), unsure=given.unsure.copy()
        )
        given.unsure[posed] |= ~known_joints
        if len(posed) and not known_joints.all() and self.refiner is not None:
            guesses = self._poses(image, given.boxes[posed])
            filled, agrees = self._draft(guesses, image), pose_similarity(guesses, labelled[posed]).diagonal()
            for subject, row in zip(
                posed[agrees > SAME_POSE], np.flatnonzero(agrees > SAME_POSE), strict=True
            ):
                for name in ("xy", "visibility", "unsure"):
                    getattr(given, name)[subject, ~known_joints] = getattr(filled, name)[row, ~known_joints]
        found = self(image)
        as_poses = Poses(self.skeleton, found.xy, (found.visibility > 0) * 1.0, found.score, found.boxes)
        same_pose = pose_similarity(as_poses, labelled).max(axis=1, initial=0) > SAME_POSE / 2
        same_box = box_overlaps(found.boxes, given.boxes).max(axis=1, initial=0) > SAME_BOX
        return given + found[~(same_pose | same_box)]

    def _poses(self, image: Pixels, boxes: Array | None) -> Poses:
        if boxes is not None:
            assert self.refiner is not None
            return self.refiner([image], [np.column_stack([boxes, np.ones(len(boxes))])])[0]
        estimator = Estimator(self.finder, self.refiner, DOUBTFUL * self.threshold)
        return suppress_duplicates(estimator.estimate([image])[0], SAME_POSE)

    def _draft(self, poses: Poses, image: Pixels) -> Draft:
        inside = ((poses.xy >= -0.5) & (poses.xy < np.array(image.shape[1::-1]) - 0.5)).all(axis=-1)
        labelled = inside & (poses.confidence >= self.sure)
        convincing = (poses.score >= self.threshold) & (labelled.mean(axis=1) >= FEWEST_JOINTS)
        labelled &= convincing[:, None]
        unsure = inside & ~labelled & (poses.confidence >= ABSENT * self.sure / SURE) & convincing[:, None]
        return Draft(poses.xy * labelled[..., None], 2 * labelled, unsure, poses.boxes, poses.score)
