"""A whole split's predictions, in flat arrays like its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton


@dataclass(frozen=True, eq=False)
class Predictions:
    """D poses, sorted by photo, with the K joints of the truth."""

    photo: Array
    """(D,) indices into the truth's photos."""
    xy: Array
    """(D, K, 2), NaN for a joint without a position."""
    confidence: Array
    """(D, K), NaN for a joint that was lost."""
    score: Array
    """(D,)."""
    known_joints: Array
    """(K,) False for a joint that the model doesn't have. The metrics leave those out."""

    @classmethod
    def from_poses(cls, photos: Sequence[Poses], skeleton: Skeleton) -> "Predictions":
        """One `Poses` for each photo of a split with this skeleton."""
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

    def __getitem__(self, poses: Array | slice) -> "Predictions":
        return Predictions(
            self.photo[poses], self.xy[poses], self.confidence[poses], self.score[poses], self.known_joints
        )

    def with_joints(self, positions: Array) -> "Predictions":
        """Rearrange the joints; -1 stands for one that the predictions lack."""
        known = (positions >= 0) & self.known_joints[positions]
        xy, confidence = self.xy[:, positions], self.confidence[:, positions]
        xy[:, ~known] = confidence[:, ~known] = np.nan
        return Predictions(self.photo, xy, confidence, self.score, known)

    @property
    def rank(self) -> Array:
        """(D,) each pose's place within its photo."""
        return np.arange(len(self)) - np.searchsorted(self.photo, self.photo)

    def best_first(self, limit: int | None = None) -> "Predictions":
        """Each photo's poses by falling score, at most `limit` of them. Ties keep their order."""
        order = np.lexsort((-self.score, self.photo))
        return self[order if limit is None else order[self.rank < limit]]


def shared_joints(labelled: Skeleton, predicted: Skeleton) -> Array:
    """For each labelled joint, the predicted joint of that name, or -1."""
    positions = labelled.positions_in(predicted)
    if (positions < 0).all():
        raise PosekitError(
            f"The predicted joints ({', '.join(predicted.names[:3])}, ...) share no name with the labelled "
            f"ones ({', '.join(labelled.names[:3])}, ...). Use a model trained on this data, or rename the "
            "data's joints with --skeleton."
        )
    return positions
