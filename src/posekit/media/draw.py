"""Poses drawn over their picture."""

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.style import INK, MIN_CONFIDENCE, Colour, PersonStrokes, figures
from posekit.media.photos import Photo, as_pixels

_SHIFT = 4  # OpenCV takes sub-pixel positions as integers, with this many bits after the point
_ONE_PIXEL = 1 << _SHIFT
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_poses(
    image: Photo, poses: Poses, *, colour: Colour | None = None, min_confidence: float = MIN_CONFIDENCE
) -> Pixels:
    """Draw the poses on an RGB copy of `image`.

    Each person or track has its own colour, unless `colour` sets one for all. The left side is paler.
    """
    canvas = as_pixels(image).copy()
    for person, figure in enumerate(figures(poses, min_confidence, colour)):
        _draw_figure(canvas, figure)
        if poses.track_ids is not None and poses.track_ids[person] >= 0:
            _draw_tag(canvas, figure, str(poses.track_ids[person]))
    return canvas


def _fixed_point(points: Array) -> Array:
    return np.rint(points.clip(-1e6, 1e6) * _ONE_PIXEL).astype(np.int32)


def _draw_figure(canvas: Pixels, figure: PersonStrokes) -> None:
    sides = (figure.full, figure.pale)
    width = max(1, round(figure.width))
    limbs_by_side = [list(_fixed_point(side.limbs)) for side in sides]
    if width > 1:  # a dark rim keeps pale limbs visible on a pale wall, but would swamp thin ones
        for limbs in limbs_by_side:
            cv2.polylines(canvas, limbs, False, INK, width + 2, cv2.LINE_AA, _SHIFT)
    for side, limbs in zip(sides, limbs_by_side, strict=True):
        cv2.polylines(canvas, limbs, False, side.colour, width, cv2.LINE_AA, _SHIFT)
    radius = round(max(1.2, 0.95 * figure.width) * _ONE_PIXEL)
    for side in sides:
        for joint in _fixed_point(side.joints).tolist():
            cv2.circle(canvas, joint, radius + _ONE_PIXEL, INK, cv2.FILLED, cv2.LINE_AA, _SHIFT)
            cv2.circle(canvas, joint, radius, side.colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def _draw_tag(canvas: Pixels, figure: PersonStrokes, text: str) -> None:
    """Write `text` in a small box above the person's topmost joint, keeping it inside the picture."""
    joints = np.concatenate([figure.full.joints, figure.pale.joints])
    if not len(joints):
        return
    scale = max(0.4, figure.width / 7)
    weight = max(1, round(2 * scale))
    margin = round(6 * scale)
    (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    size = np.array([width, height]) + 2 * margin
    topmost = joints[joints[:, 1].argmin()]
    corner = topmost - [size[0] / 2, size[1] + 10 * figure.width]
    furthest_corner = np.maximum(canvas.shape[1::-1] - size, 0)
    x, y = corner.clip(0, furthest_corner).astype(int).tolist()
    cv2.rectangle(canvas, (x, y, *size.tolist()), figure.full.colour, cv2.FILLED)
    cv2.putText(canvas, text, (x + margin, y + margin + height), _FONT, scale, INK, weight, cv2.LINE_AA)
