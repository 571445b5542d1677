"""Turns a model's poses into a photo's draft labels, leaving out what the model is unsure of."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_overlaps
from posekit.core.poses import Poses
from posekit.core.similarity import pose_similarity, suppress_duplicates
from posekit.inference.estimator import Estimator
from posekit.methods.refiner import Refiner

SURE_CONFIDENCE = 0.3
"""A keypoint with at least this confidence is labelled."""
ABSENT_CONFIDENCE = 0.1
"""A keypoint below this confidence is taken to be out of sight. Between the two, it is marked as unsure."""
DOUBTFUL_SHARE = 0.5
"""A pose whose score is below the threshold, but reaches this share of it, becomes a region to ignore."""
MIN_KEYPOINT_SHARE = 0.2
"""A pose is labelled only if at least this share of its keypoints are."""
SAME_POSE_OKS = 0.5
"""Two poses with a higher OKS than this show the same subject."""
ALREADY_LABELLED_OKS = SAME_POSE_OKS / 2
"""A pose with a higher OKS than this to an existing label is not added as a new subject."""
SAME_BOX_IOU = 0.5
"""Two boxes with a higher IoU than this show the same subject."""

_VISIBLE = 2
"""COCO's visibility flag for a keypoint that is labelled and in view."""


@dataclass(frozen=True)
class Draft:
    """One picture's labels, for N subjects with K keypoints each.

    A subject without any labelled keypoint is a region that training ignores. Index a draft to choose
    subjects, and add two to join them.
    """

    xy: Array
    """The keypoints' positions, (N, K, 2)."""
    visibility: Array
    """COCO's flags, (N, K): 0 for unlabelled, 1 for occluded and 2 for visible."""
    unsure: Array
    """Which keypoints are unlabelled though they may well be in view, (N, K)."""
    boxes: Array
    """The boxes as x1, y1, x2, y2, (N, 4)."""
    score: Array
    """The model's scores, (N,), with NaN for a label that was there already."""

    @classmethod
    def empty(cls, joints: int) -> Draft:
        flags = np.zeros((0, joints), int)
        return cls(np.zeros((0, joints, 2)), flags, flags.astype(bool), np.zeros((0, 4)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, subjects: Array) -> Draft:
        return Draft(*(values[subjects] for values in self._arrays()))

    def __add__(self, other: Draft) -> Draft:
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return Draft(*(np.concatenate(pair) for pair in pairs))

    @property
    def posed(self) -> Array:
        """Which subjects have a labelled keypoint, (N,)."""
        return self.visibility.sum(axis=1) > 0

    def to_lists(self) -> list[Any]:
        return [values.tolist() for values in self._arrays()]

    @classmethod
    def from_lists(cls, stored: list[Any], joints: int) -> Draft:
        """Rebuild a draft from what `to_lists` returned."""
        templates = cls.empty(joints)._arrays()  # lists keep neither dtypes nor, when empty, shapes
        arrays = [
            np.array(values, template.dtype).reshape(-1, *template.shape[1:])
            for values, template in zip(stored, templates, strict=True)
        ]
        return cls(*arrays)

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]


class Drafter:
    """Makes a picture's draft with an estimator. The refiner runs with the flip test, for accuracy."""

    def __init__(self, estimator: Estimator) -> None:
        self.finder = estimator.finder
        self.refiner: Refiner | None = None
        if estimator.refiner is not None:
            # Without NMS, every given box keeps its pose, in order.
            decoding = estimator.refiner.spec.decoding | {"flip_test": True, "oks_nms": None}
            self.refiner = estimator.refiner.with_spec(decoding=decoding)
        self.threshold = estimator.threshold
        self.skeleton = estimator.skeleton
        self.fingerprint = estimator.fingerprint
        # A briefly trained model has low confidence in every keypoint, and its own threshold says how low.
        self.sure_confidence = min(SURE_CONFIDENCE, estimator.stages[-1].spec.threshold)
        self.absent_confidence = ABSENT_CONFIDENCE * self.sure_confidence / SURE_CONFIDENCE

    def __call__(self, image: Pixels, boxes: Array | None = None) -> Draft:
        """Draft a picture's labels. If `boxes` (N, 4) are given, they replace the finder's."""
        draft = self._draft(self._poses(image, boxes), image)
        if boxes is not None:
            return draft
        # A region to ignore is dropped if it only repeats a labelled subject.
        overlaps = box_overlaps(draft.boxes, draft.boxes[draft.posed])
        covers_a_label = overlaps.max(axis=1, initial=0) > SAME_BOX_IOU
        return draft[draft.posed | ~covers_a_label]

    def completed(self, image: Pixels, given: Draft, known_joints: Array) -> Draft:
        """Keep the `given` labels, and add the keypoints and the subjects that their data set lacks.

        `known_joints` (K,) says which keypoints that data set labels.
        """
        given_poses = self._as_poses(given)
        filled = self._with_missing_keypoints(image, given, ~known_joints)
        found = self(image)
        similarity = pose_similarity(self._as_poses(found), given_poses)
        same_pose = similarity.max(axis=1, initial=0) > ALREADY_LABELLED_OKS
        same_box = box_overlaps(found.boxes, given.boxes).max(axis=1, initial=0) > SAME_BOX_IOU
        return filled + found[~(same_pose | same_box)]

    def _with_missing_keypoints(self, image: Pixels, given: Draft, missing: Array) -> Draft:
        """Fill in the `missing` kinds of keypoint (K,) from the refiner's pose in each subject's box.

        Where that pose disagrees with the subject's labels, they are marked as unsure instead.
        """
        posed = np.flatnonzero(given.posed)
        xy = given.xy.copy()
        visibility = given.visibility.copy()
        unsure = given.unsure.copy()
        unsure[posed] |= missing
        if len(posed) and missing.any() and self.refiner is not None:
            poses = self._poses(image, given.boxes[posed])
            predicted = self._draft(poses, image)
            agreement = pose_similarity(poses, self._as_poses(given[posed])).diagonal()
            for row in np.flatnonzero(agreement > SAME_POSE_OKS):
                subject = posed[row]
                xy[subject, missing] = predicted.xy[row, missing]
                visibility[subject, missing] = predicted.visibility[row, missing]
                unsure[subject, missing] = predicted.unsure[row, missing]
        return replace(given, xy=xy, visibility=visibility, unsure=unsure)

    def _as_poses(self, draft: Draft) -> Poses:
        """Convert labels to poses, to compare them by OKS. A labelled keypoint has a confidence of 1."""
        confidence = (draft.visibility > 0).astype(float)
        return Poses(self.skeleton, draft.xy, confidence, draft.score, draft.boxes)

    def _poses(self, image: Pixels, boxes: Array | None) -> Poses:
        """Return a pose for each given box or, without boxes, all the poses down to the doubtful ones."""
        if boxes is not None:
            assert self.refiner is not None
            scored_boxes = np.column_stack([boxes, np.ones(len(boxes))])
            return self.refiner([image], [scored_boxes])[0]
        estimator = Estimator(self.finder, self.refiner, DOUBTFUL_SHARE * self.threshold)
        return suppress_duplicates(estimator.estimate([image])[0], SAME_POSE_OKS)

    def _draft(self, poses: Poses, image: Pixels) -> Draft:
        """Decide for each keypoint whether it is labelled, unsure or absent."""
        height, width = image.shape[:2]
        inside = ((poses.xy >= -0.5) & (poses.xy < np.array([width, height]) - 0.5)).all(axis=-1)
        sure = inside & (poses.confidence >= self.sure_confidence)
        possible = inside & (poses.confidence >= self.absent_confidence)
        accepted = (poses.score >= self.threshold) & (sure.mean(axis=1) >= MIN_KEYPOINT_SHARE)
        labelled = sure & accepted[:, None]
        unsure = possible & ~sure & accepted[:, None]
        visibility = np.where(labelled, _VISIBLE, 0)
        return Draft(poses.xy * labelled[..., None], visibility, unsure, poses.boxes, poses.score)
