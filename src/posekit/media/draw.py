"""Poses drawn over their picture."""

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.style import INK, MIN_CONFIDENCE, Colour, PersonStrokes, figures
from posekit.media.photos import Photo, as_pixels

_SHIFT = 4  # OpenCV takes sub-pixel positions as integers, with this many bits after the point
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_poses(
    image: Photo, poses: Poses, *, colour: Colour | None = None, min_confidence: float = MIN_CONFIDENCE
) -> Pixels:
    """An RGB copy of `image`, with a colour for each person or track, or `colour` for all. Left is pale."""
    canvas = as_pixels(image).copy()
    for person, figure in enumerate(figures(poses, min_confidence, colour)):
        _draw_figure(canvas, figure)
        if poses.track_ids is not None and poses.track_ids[person] >= 0:
            _draw_tag(canvas, figure, str(poses.track_ids[person]))
    return canvas


def _fixed_point(points: Array) -> Array:
    return np.rint(points.clip(-1e6, 1e6) * (1 << _SHIFT)).astype(np.int32)


def _draw_figure(canvas: Pixels, figure: PersonStrokes) -> None:
    width = max(1, round(figure.width))
    sides = [
        (side.colour, list(_fixed_point(side.limbs)), side.joints) for side in (figure.full, figure.pale)
    ]
    if width > 1:  # a dark rim keeps pale limbs visible on a pale wall, but would swamp thin ones
        for _, limbs, _ in sides:
            cv2.polylines(canvas, limbs, False, INK, width + 2, cv2.LINE_AA, _SHIFT)
    for colour, limbs, _ in sides:
        cv2.polylines(canvas, limbs, False, colour, width, cv2.LINE_AA, _SHIFT)
    radius = round(max(1.2, 0.95 * figure.width) * (1 << _SHIFT))
    for colour, _, joints in sides:
        for joint in _fixed_point(joints).tolist():
            cv2.circle(canvas, joint, radius + (1 << _SHIFT), INK, cv2.FILLED, cv2.LINE_AA, _SHIFT)
            cv2.circle(canvas, joint, radius, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def _draw_tag(canvas: Pixels, figure: PersonStrokes, text: str) -> None:
    """Above the topmost joint, and inside the picture."""
    joints = np.concatenate([figure.full.joints, figure.pale.joints])
    if not len(joints):
        return
    scale = max(0.4, figure.width / 7)
    weight, margin = max(1, round(2 * scale)), round(6 * scale)
    (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    size = np.array([width, height]) + 2 * margin
    corner = joints[joints[:, 1].argmin()] - [size[0] / 2, size[1] + 10 * figure.width]
    x, y = corner.clip(0, np.maximum(canvas.shape[1::-1] - size, 0)).astype(int).tolist()
    cv2.rectangle(canvas, (x, y, *size.tolist()), figure.full.colour, cv2.FILLED)
    cv2.putText(canvas, text, (x + margin, y + margin + height), _FONT, scale, INK, weight, cv2.LINE_AA)
