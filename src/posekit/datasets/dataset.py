"""Holds labelled photos in flat arrays that loader workers share without copying."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import boxes_from
from posekit.core.skeleton import Skeleton
from posekit.media.photos import read_photo

MPII_HEIGHT_PER_HEAD_SIZE = 8.0
_MPII_CROP_SHIFT = np.array([0.0, 15 / 200])
"""How far MPII's crops are moved down to hold the ankles, in person heights, as in the stacked hourglass."""


@dataclass(frozen=True, eq=False)
class Split:
    """N photos with P subjects in all, sorted by photo. Coordinates are those of the upright photo.

    Names that say "person" or "people" stand for any kind of subject.
    """

    skeleton: Skeleton
    files: Array
    """(N,) paths, as strings."""
    photo_ids: Array
    """(N,) the user's ids, all integers or all strings."""
    sizes: Array
    """(N, 2) width and height."""
    first_person: Array
    """(N + 1,) the index of each photo's first person, and then P."""
    xy: Array
    """(P, K, 2), 0 where unlabelled."""
    visibility: Array
    """(P, K): 0 unlabelled, 1 occluded, 2 visible."""
    boxes: Array
    """(P, 4) as x1, y1, x2, y2."""
    areas: Array
    """(P,) each subject's area in pixels, which sets the scale of OKS."""
    crowd: Array
    """(P,) True for a crowd. The loss and the score ignore crowds, and people without a labelled joint."""
    known_joints: Array
    """(K,) False for a joint that this data set never labels."""
    everyone_labelled: bool = True
    """False where bystanders have no labels, so that the background can't be trusted."""
    head_sizes: Array | None = None
    """(P,) MPII: the length that PCKh divides by, 0.6 x the head box's diagonal, or else 25 x `scale`."""
    centres: Array | None = None
    """(P, 2) MPII: the person's rough position (`objpos`), which the benchmark lets a method use."""
    groups: Array | None = None
    """(P,) MPII: the number of the person's multi-person group, or -1."""
    single: Array | None = None
    """(P,) MPII: whether the person counts in the single-person task."""
    unsure: Array | None = None
    """(P, K) True for an unlabelled joint about which nothing is known, not even that it is absent."""
    left_out: tuple[tuple[str, int | str | None], ...] = ()
    """The file and id of each photo that is listed but not used, such as an unlabelled frame."""

    def __len__(self) -> int:
        return len(self.files)

    def people(self, photo: int) -> slice:
        """Gives the slice of the per-person arrays that belongs to a photo."""
        return slice(int(self.first_person[photo]), int(self.first_person[photo + 1]))

    def read(self, photo: int) -> Pixels:
        return read_photo(self.files[photo])

    @property
    def photo_of_person(self) -> Array:
        """(P,) the index of each person's photo."""
        return np.repeat(np.arange(len(self)), np.diff(self.first_person))

    @property
    def posed(self) -> Array:
        """(P,) True for the people to learn from and to score: no crowds, and with a labelled joint."""
        return ~self.crowd & (self.visibility > 0).any(axis=1)

    @cached_property
    def crop_boxes(self) -> Array:
        """(P, 4) the boxes that a refiner crops. MPII's come from `objpos` and `scale`, not the joints."""
        if self.centres is None or self.head_sizes is None:
            return self.boxes
        heights = MPII_HEIGHT_PER_HEAD_SIZE * self.head_sizes[:, None]
        squares = boxes_from(self.centres + heights * _MPII_CROP_SHIFT, heights)
        is_usable = np.isfinite(squares).all(axis=1, keepdims=True) & (heights > 0)
        return np.where(is_usable, squares, self.boxes)

    @property
    def posed_counts(self) -> Array:
        """(N,) the number of `posed` people in each photo."""
        return np.bincount(self.photo_of_person[self.posed], minlength=len(self))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos of any format, in up to three splits that share one skeleton."""

    name: str
    format: str
    skeleton: Skeleton
    splits: dict[str, Split]
    """Any of "train", "val" and "test"."""
    metric: str = "coco"
    """The metric that the data set is usually scored by: "coco", "mpii-ap", "pckh" or "pck"."""
    notes: list[str] = field(default_factory=list)
    """What a run should tell the user, such as frames that were left out."""
    category_ids: tuple[int | str, ...] = (1,)
    """The user's COCO categories that were read. There are several where they share the skeleton."""
    root: Path | None = None
    """The user's data folder, into which nothing may be written."""
    subject: str | None = None
    """What is labelled, such as "person" or "mouse". None if the labels give no name, or pool several."""
    benchmark: str | None = None
    """One of "COCO", "MPII" or "LSP" if the data is that benchmark or a subset of it."""
    model_labelled: bool = False
    """True if the labels say that a model made them."""
    mpii_release: Path | None = None
    """MPII's release file, if that was read. A submission to MPII must follow its order."""
    absent_test_groups: tuple[tuple[int, str], ...] = ()
    """The index and photo of each MPII test group that can't be predicted. A submission lists them too."""
