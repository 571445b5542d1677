"""The error report's pictures: a cut-out of the photo, and shapes to lay over it in the photo's pixels."""

import base64
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, box_sizes, boxes_from
from posekit.core.skeleton import Skeleton
from posekit.reports.errors_analysis import Errors, Verdict

_LONGER_SIDE = 720


@dataclass(frozen=True)
class Mark:
    """A predicted joint that is worse than jitter, and where it should be."""

    joint: str
    verdict: Verdict
    at: list[float]
    """The predicted x and y."""
    label: list[float]
    """The labelled x and y."""
    pixels: float
    """The distance between the two."""


@dataclass(frozen=True)
class ReportPhoto:
    """Everything that the template needs to show one photo."""

    name: str
    jpeg: str
    """The cut-out, in base64."""
    view: list[float]
    """x, y, width and height of the cut-out."""
    layers: dict[str, tuple[str, str]]
    """The SVG paths of the limbs and of the joints, for "truth", "predicted" and "false"."""
    missed: list[list[float]]
    """The boxes of the missed people, as x, y, width, height."""
    marks: list[Mark]
    people: int
    false_people: int
    oks: float | None


def picture(errors: Errors, photo: int) -> ReportPhoto:
    """Cut out the part of a photo that holds its people, and gather the shapes to draw over it."""
    truth = errors.truth
    poses = errors.poses
    people = truth.people(photo)
    pose_rows = np.flatnonzero(poses.photo == photo)
    scored = (errors.found | errors.missed)[people]
    labels = np.where(truth.visibility[people, :, None] > 0, truth.xy[people], np.nan)
    reported = np.where(np.isnan(poses.confidence[pose_rows, :, None]), np.nan, poses.xy[pose_rows])
    boxes = truth.boxes[people]
    false = errors.false[pose_rows]
    points = np.concatenate([part.reshape(-1, 2) for part in (boxes[scored], labels, reported[false])])
    jpeg, view = _cut_out(truth.read(photo), points[np.isfinite(points).all(axis=1)])
    layers = {"truth": labels, "predicted": reported[~false], "false": reported[false]}
    return ReportPhoto(
        name=Path(truth.files[photo]).name,
        jpeg=jpeg,
        view=view,
        layers={name: _paths(truth.skeleton, xy) for name, xy in layers.items()},
        missed=np.hstack([boxes[:, :2], box_sizes(boxes)])[errors.missed[people]].round(1).tolist(),
        marks=_marks(errors, people),
        people=int(scored.sum()),
        false_people=int(false.sum()),
        oks=float(errors.oks[people][scored].mean()) if scored.any() else None,
    )


def _marks(errors: Errors, people: slice) -> list[Mark]:
    wrong = (errors.verdicts[people] > Verdict.JITTER) & np.isfinite(errors.distances[people])
    return [
        Mark(
            errors.truth.skeleton.names[joint],
            Verdict(errors.verdicts[person, joint]),
            errors.poses.xy[errors.pose_of[person], joint].round(1).tolist(),
            errors.truth.xy[person, joint].round(1).tolist(),
            float(errors.distances[person, joint]),
        )
        for person, joint in np.argwhere(wrong) + np.array([people.start, 0])
    ]


def _paths(skeleton: Skeleton, xy: Array) -> tuple[str, str]:
    """Return the SVG paths of the limbs and of the joints of poses (N, K, 2), skipping NaN joints."""

    def path(command: str, rows: Array) -> str:
        return "".join(command.format(*row) for row in rows[np.isfinite(rows).all(axis=1)])

    limbs = xy[:, np.array(skeleton.edges, int)].reshape(-1, 4)
    limb_path = path("M{:.1f} {:.1f}L{:.1f} {:.1f}", limbs)
    joint_path = path("M{:.1f} {:.1f}h0", xy.reshape(-1, 2))  # a line of length 0 with round caps is a dot
    return limb_path, joint_path


def _cut_out(image: Pixels, points: Array) -> tuple[str, list[float]]:
    """Cut out the part around `points`, with some of their surroundings, in 4:3 where the photo allows.

    Returns it as a base64 JPEG, and its x, y, width and height in the photo.
    """
    size = np.array(image.shape[1::-1])
    points = points.clip(0, size) if len(points) else np.array([[0, 0], size])
    box = np.concatenate([points.min(axis=0), points.max(axis=0)])
    aspect = np.array([4, 3])
    scale = max((1.25 * box_sizes(box) / aspect).max(), 40)  # with a margin, and at least 160x120 pixels
    extent = np.minimum(aspect * scale, size)
    centre = box_centres(box).clip(extent / 2, size - extent / 2)
    left, top, right, bottom = boxes_from(centre, extent).round().astype(int).tolist()
    part: Array = image[top:bottom, left:right]
    zoom = _LONGER_SIDE / extent.max()
    if zoom < 1:
        part = cv2.resize(part, np.ceil(zoom * extent).astype(int).tolist(), interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(part, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return base64.b64encode(jpeg.tobytes()).decode(), [left - 0.5, top - 0.5, right - left, bottom - top]
