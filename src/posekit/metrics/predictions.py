"""A whole split's predictions, in flat arrays like its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton


@dataclass(frozen=True, eq=False)
class Predictions:
    """D predicted poses, sorted by photo, with the K joints of the ground truth's skeleton."""

    photo: Array
    """(D,) the index of each pose's photo in the ground truth."""
    xy: Array
    """(D, K, 2), NaN for a joint without a position."""
    confidence: Array
    """(D, K), NaN for a joint that was lost."""
    score: Array
    """(D,) each pose's score."""
    known_joints: Array
    """(K,) False for a joint that the model doesn't have. The metrics leave those out."""

    @classmethod
    def from_poses(cls, photos: Sequence[Poses], skeleton: Skeleton) -> Predictions:
        """Collect the `Poses` of each photo of a split, and match their joints by name to its `skeleton`."""
        xy = np.concatenate([poses.xy for poses in photos], dtype=float)
        confidence = np.concatenate([poses.confidence for poses in photos], dtype=float)
        return cls(
            photo=np.repeat(np.arange(len(photos)), [len(poses) for poses in photos]),
            xy=xy,
            confidence=np.where(confidence > 0, confidence, np.nan),
            score=np.concatenate([poses.score for poses in photos], dtype=float),
            known_joints=np.ones(xy.shape[1], bool),
        ).with_joints(shared_joints(skeleton, photos[0].skeleton))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, poses: Array | slice) -> Predictions:
        return Predictions(
            self.photo[poses], self.xy[poses], self.confidence[poses], self.score[poses], self.known_joints
        )

    def with_joints(self, positions: Array) -> Predictions:
        """Take the joints at these `positions`, where -1 stands for a joint that the predictions lack."""
        known = (positions >= 0) & self.known_joints[positions]
        xy = self.xy[:, positions]
        confidence = self.confidence[:, positions]
        xy[:, ~known] = np.nan
        confidence[:, ~known] = np.nan
        return Predictions(self.photo, xy, confidence, self.score, known)

    @cached_property
    def rank(self) -> Array:
        """Each pose's position among the poses of its photo, counted from 0, as (D,)."""
        return np.arange(len(self)) - np.searchsorted(self.photo, self.photo)

    def best_first(self, limit: int | None = None) -> Predictions:
        """Sort each photo's poses by falling score, and keep at most `limit`. Ties keep their order."""
        order = np.lexsort((-self.score, self.photo))
        if limit is not None:
            order = order[self.rank < limit]
        return self[order]


def shared_joints(labelled: Skeleton, predicted: Skeleton) -> Array:
    """For each labelled joint, return the index of the predicted joint of that name, or -1."""
    positions = labelled.positions_in(predicted)
    if (positions < 0).all():
        raise PosekitError(
            f"The predicted joints ({', '.join(predicted.names[:3])}, ...) share no name with the labelled "
            f"ones ({', '.join(labelled.names[:3])}, ...). Use a model trained on this data, or rename the "
            "data's joints with --skeleton."
        )
    return positions
