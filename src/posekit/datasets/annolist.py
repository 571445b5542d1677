"""Parses the MPII toolkit's `annolist`, the form of the release, of truth files and of prediction files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.skeletons import MPII
from posekit.datasets.faults import MALFORMED, DataError, Fault

HEAD_SIZE_PER_DIAGONAL = 0.6
HEAD_SIZE_PER_SCALE = 25.0


@dataclass(frozen=True, eq=False)
class AnnolistEntry:
    """The P people of one photo or group, in posekit's 0-based pixels. What a file omits is NaN."""

    name: str
    """The photo's file name, or empty where the file gives none."""
    xy: Array
    """(P, 16, 2), 0 where a joint is absent."""
    visibility: Array
    """(P, 16): 0 absent, 1 occluded, 2 visible."""
    scores: Array
    """(P, 16) each joint's confidence, in a file of predictions."""
    head_boxes: Array
    """(P, 4) as x1, y1, x2, y2."""
    centres: Array
    """(P, 2), from `objpos`."""
    scales: Array
    """(P,) the person's height over 200."""

    @property
    def head_sizes(self) -> Array:
        """(P,) the length that PCKh divides by: from the head box, or without one from the scale."""
        diagonals = np.linalg.norm(self.head_boxes[:, 2:] - self.head_boxes[:, :2], axis=1)
        return np.where(diagonals > 0, HEAD_SIZE_PER_DIAGONAL * diagonals, HEAD_SIZE_PER_SCALE * self.scales)


def parse_annolist(annolist: Array, file: Path) -> list[AnnolistEntry]:
    entries = []
    for position, entry in enumerate(annolist.ravel(), start=1):
        try:
            entries.append(_entry(entry))
        except MALFORMED as error:
            raise DataError(Fault.of(file, error, f"annolist({position})")) from None
    return entries


def members(struct: Any, *names: str) -> Array:
    """Returns the elements of struct.name1.name2..., flat. A field that is absent or empty gives none."""
    for name in names:
        if name not in _field_names(struct) or not struct.size:
            return np.zeros(0)
        struct = (struct if isinstance(struct, np.void) else struct.flat[0])[name]
    return np.ravel(struct)


def _field_names(struct: Any) -> tuple[str, ...]:
    return getattr(getattr(struct, "dtype", None), "names", None) or ()


def _number(struct: Any, *names: str) -> float:
    """Reads one field as a float, or NaN. Head boxes are stored unsigned, and `is_visible` may be text."""
    values = members(struct, *names)
    return float(values[0]) if len(values) else np.nan


def _entry(entry: np.void) -> AnnolistEntry:
    people = members(entry, "annorect")
    if not _field_names(people):
        people = people[:0]
    xy = np.zeros((len(people), len(MPII), 2))
    scores = np.full((len(people), len(MPII)), np.nan)
    visibility = np.zeros(scores.shape, np.uint8)
    for index, person in enumerate(people):
        for point in members(person, "annopoints", "point"):
            joint, x, y = (_number(point, name) for name in ("id", "x", "y"))
            if not np.isfinite(x + y):
                continue
            if joint not in range(len(MPII)):
                raise PosekitError(f"A point has the id {joint:g}.", "Number MPII's joints from 0 to 15.")
            xy[index, int(joint)] = x - 1, y - 1
            visibility[index, int(joint)] = 1 if _number(point, "is_visible") == 0 else 2
            scores[index, int(joint)] = _number(point, "score")
    head_boxes = [[_number(person, corner) for corner in ("x1", "y1", "x2", "y2")] for person in people]
    centres = [[_number(person, "objpos", axis) for axis in "xy"] for person in people]
    return AnnolistEntry(
        name="".join(members(entry, "image", "name").tolist()),
        xy=xy,
        visibility=visibility,
        scores=scores,
        head_boxes=np.reshape(head_boxes, (-1, 4)) - 1,
        centres=np.reshape(centres, (-1, 2)) - 1,
        scales=np.array([_number(person, "scale") for person in people]),
    )
