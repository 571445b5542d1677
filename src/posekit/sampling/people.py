"""Holds the labels of all training splits in one table, and transforms them into training pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import transform_boxes
from posekit.datasets.dataset import Split
from posekit.sampling.sample import ABSENT, LABELLED, UNKNOWN


class People(NamedTuple):
    """The label fields of a `Sample`."""

    xy: Array
    state: Array
    boxes: Array
    head_sizes: Array

    def padded(
        self, shape: tuple[int, int], places: tuple[Array, Array | int], kept: Array | slice
    ) -> People:
        """Scatter the `kept` people into zero-padded arrays, with the dtypes of a batch.

        `shape` is (pictures, rows), and `places` gives each kept person's picture and row.
        """
        arrays = []
        for field, dtype in zip(self, (np.float32, np.uint8, np.float32, np.float32), strict=True):
            array = np.zeros((*shape, *field.shape[1:]), dtype)
            array[places] = field[kept]
            arrays.append(array)
        return People(*arrays)


class PeopleTable:
    """The labels of all splits, with one row for each person. `first_row` says where each split starts."""

    def __init__(self, splits: Sequence[Split]) -> None:
        skeleton = splits[0].skeleton
        self.first_row: list[int] = np.cumsum([0, *(len(split.xy) for split in splits)]).tolist()
        self.xy = np.concatenate([split.xy for split in splits], dtype=np.float32)
        self.state = np.concatenate([_states(split) for split in splits])
        self.boxes = np.concatenate([split.boxes for split in splits])
        self.head_sizes = np.concatenate([_head_sizes(split) for split in splits])
        self.posed = np.concatenate([split.posed for split in splits])
        self.joint_counts = (self.state == LABELLED).sum(1)
        self._joint_orders = np.stack([np.arange(len(skeleton)), skeleton.flip_index])

    def in_view(self, rows: Array, matrices: Array, views: Array) -> People:
        """Return the labels of N people as their pictures show them.

        Each is transformed by their own matrix, (N, 2, 3), and clipped to their own view, a box (N, 4).
        A mirroring matrix swaps left and right, and a joint outside the view becomes ABSENT.
        """
        determinants = matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0]
        joint_orders = self._joint_orders.take(determinants < 0, axis=0)  # row 1 is the mirrored order
        joints = rows[:, None] * self.xy.shape[1] + joint_orders  # as indices into the flattened table
        xy = self.xy.reshape(-1, 2).take(joints, axis=0) @ matrices[:, :, :2].mT + matrices[:, None, :, 2]
        low = views[:, None, :2]
        high = views[:, None, 2:]
        inside = (xy >= low) & (xy < high)
        # States are ordered UNKNOWN < ABSENT < LABELLED, so an unknown joint stays unknown.
        highest_state = np.where(inside[..., 0] & inside[..., 1], LABELLED, ABSENT)
        state = np.minimum(self.state.take(joints), highest_state)
        xy[state != LABELLED] = 0
        corners = transform_boxes(matrices, self.boxes[rows]).reshape(-1, 2, 2)
        boxes = np.minimum(np.maximum(corners, low), high).reshape(-1, 4)
        return People(xy, state, boxes, self.head_sizes[rows] * np.sqrt(abs(determinants)))


def _states(split: Split) -> Array:
    known = split.known_joints if split.unsure is None else split.known_joints & ~split.unsure
    state_without_label = np.where(known, ABSENT, UNKNOWN)
    return np.where(split.visibility > 0, LABELLED, state_without_label).astype(np.uint8)


def _head_sizes(split: Split) -> Array:
    return np.zeros(len(split.xy)) if split.head_sizes is None else np.nan_to_num(split.head_sizes)
