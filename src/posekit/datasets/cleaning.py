"""Cleans the labels of any format, as a table with one row for each subject."""

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import bounding_boxes, box_sizes

MAX_COORDINATE = 1e6
"""A label that is further than this many pixels from the origin is a mistake."""
BODY_MARGIN = 0.08
"""How far a body reaches beyond its joints, as a share of their longer extent."""
LONE_POINT_SIDE = 32.0
"""The side, in pixels, of the box of a subject that has a single point and no box."""
MIN_CONFIDENCE = 0.5
"""Where a model's confidence stands in place of a visibility, a point below this is not a label."""

# The table's columns.
ENTRY = 0
"""The builder's number for the photo's entry."""
BOX = slice(1, 5)
"""x1, y1, x2, y2."""
AREA = 5
CROWD = 6
JOINTS = 7
"""From here on come x, y and visibility of each joint."""


def points_of(rows: Array) -> Array:
    """Gives a (P, K, 3) view of the rows' joints."""
    return rows[:, JOINTS:].reshape(len(rows), (rows.shape[1] - JOINTS) // 3, 3)


def is_posed(rows: Array) -> Array:
    """Marks the rows that have a labelled joint."""
    visibility: Array = rows[:, JOINTS + 2 :: 3]
    return visibility.max(axis=1) > 0


def convert_confidences(rows: Array) -> Array | None:
    """Turns confidences into visibilities in place, and returns the (P, K) points that were too unsure.

    Returns None if no row holds a confidence, which is any value between 0 and 1.
    """
    third = points_of(rows)[..., 2]
    is_fraction = (third > 0) & (third < 1)
    if not is_fraction.any():
        return None
    unsure = is_fraction & (third < MIN_CONFIDENCE)
    third[is_fraction.any(axis=1, keepdims=True) & (third >= MIN_CONFIDENCE)] = 2
    third[unsure] = 0
    return unsure


def clear_unlabelled(rows: Array) -> None:
    """Writes zeros over unlabelled points, and over boxes and areas that are not numbers."""
    points = points_of(rows)
    points[~(points[..., 2] > 0) | np.isnan(points[..., 0]) | np.isnan(points[..., 1])] = 0
    rows[np.isnan(rows[:, BOX]).any(axis=1), BOX] = 0
    rows[~(rows[:, AREA] < MAX_COORDINATE**2), AREA] = 0


def is_absurd(rows: Array) -> Array:
    """Marks the rows with a coordinate beyond MAX_COORDINATE."""
    absurd = np.zeros(len(rows), bool)
    for values in (rows[:, BOX], rows[:, JOINTS:]):
        absurd |= (values.max(axis=1) > MAX_COORDINATE) | (values.min(axis=1) < -MAX_COORDINATE)
    return absurd


def has_box(rows: Array) -> Array:
    """Marks the rows whose box has both a width and a height."""
    boxes = rows[:, BOX]
    return (boxes[:, :2] != boxes[:, 2:]).all(axis=1)


def is_repeat(rows: Array, photo_of_row: Array) -> Array:
    """Marks each row that equals an earlier one of its photo. The rows are sorted by photo."""
    repeats = np.zeros(len(rows), bool)
    seen: set[bytes] = set()
    current = None
    for row, photo in enumerate(photo_of_row.tolist()):
        if photo != current:
            seen = set()
            current = photo
        labels = rows[row, BOX.start :].tobytes()
        repeats[row] = labels in seen
        seen.add(labels)
    return repeats


def join_loose_boxes(rows: Array, photo_of_row: Array) -> Array:
    """Gives each subject that lacks a box the one loose box around it, and marks those boxes' rows.

    A loose box is a row without points. Left apart, it would be a region to ignore, on top of the very
    subject that it outlines. The rows are sorted by photo.
    """
    points = points_of(rows)
    posed = is_posed(rows)
    joined = np.zeros(len(rows), bool)
    is_loose_box = ~posed & ~(rows[:, CROWD] > 0)
    candidates = np.flatnonzero(posed & np.isin(photo_of_row, photo_of_row[is_loose_box]))
    tight = bounding_boxes(points[candidates, :, :2], points[candidates, :, 2] > 0)
    lacks_box = _is_empty_or_tight(rows[candidates, BOX], tight, tolerance=1e-4)
    for row, extent in zip(candidates[lacks_box], tight[lacks_box], strict=True):
        photo = photo_of_row[row]
        start, end = np.searchsorted(photo_of_row, [photo, photo + 1])
        others = np.arange(start, end)
        boxes = rows[others, BOX]
        surrounds = (boxes[:, :2] <= extent[:2]).all(axis=1) & (boxes[:, 2:] >= extent[2:]).all(axis=1)
        around = others[surrounds & is_loose_box[others] & ~joined[others]]
        if len(around) == 1:
            rows[row, BOX] = rows[around[0], BOX]
            rows[row, AREA] = rows[around[0], AREA]
            joined[around] = True
    return joined


def subject_boxes(xy: Array, labelled: Array, given: Array) -> Array:
    """Gives each subject's box, (P, 4). A given one that is empty or only hugs the joints is replaced.

    The new box is that of the joints with a margin, since a body reaches beyond its joints.
    """
    tight = bounding_boxes(np.asfortranarray(xy), np.asfortranarray(labelled))  # faster along subjects
    extent = box_sizes(tight).max(axis=1, keepdims=True)
    margin = np.where(extent > 0, BODY_MARGIN * extent, LONE_POINT_SIDE / 2)
    grown = tight + margin * [-1, -1, 1, 1]
    replaced = _is_empty_or_tight(given, tight, tolerance=0.02) & labelled.any(axis=1)
    return np.where(replaced[:, None], grown, given)


def _is_empty_or_tight(boxes: Array, tight: Array, tolerance: float) -> Array:
    """Marks the boxes that are empty, or within `tolerance` of the `tight` box around their points."""
    return (box_sizes(boxes) <= 0).any(axis=1) | (np.abs(boxes - tight) < tolerance).all(axis=1)
