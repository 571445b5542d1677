"""Poses and draws one cartoon person with COCO's joints.

A figure faces the viewer, so its left is on the picture's right. Colours never tell the sides
apart, because a mirrored picture would then contradict its mirrored labels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import bounding_boxes
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO

# Radians from straight down, positive away from the body: lean, head tilt, then for the left and
# for the right: upper arm, elbow's bend, thigh, knee's bend.
LOWEST_ANGLES = np.array([-0.2, -0.3, *[0.2, -0.7, 0.0, -0.6] * 2])
HIGHEST_ANGLES = np.array([0.2, 0.3, *[2.0, 1.3, 0.55, 0.2] * 2])

_HEAD_RADIUS = 0.095
_FACE = np.array([[0, 0.025], [0.04, -0.02], [-0.04, -0.02], [0.095, 0], [-0.095, 0]])
_OUTLINE = (25, 25, 30)
_SHIFT = 4  # OpenCV draws at sixteenths of a pixel


@dataclass(frozen=True, eq=False)
class StickFigure:
    """To animate one, `dataclasses.replace` its centre and angles."""

    centre: Array
    """The middle of the hips, in pixels."""
    height: float
    angles: Array
    """Between LOWEST_ANGLES and HIGHEST_ANGLES."""
    colours: Array
    """(3, 3): the RGB of shirt, trousers and skin."""

    @classmethod
    def random(cls, rng: np.random.Generator, centre: Array, height: float) -> "StickFigure":
        clothes = np.stack([rng.integers(0, 180, 2), rng.integers(170, 256, 2), rng.integers(170, 256, 2)], 1)
        skin = [rng.integers(8, 18), rng.integers(60, 130), rng.integers(190, 256)]
        colours = cv2.cvtColor(np.array([[*clothes, skin]], np.uint8), cv2.COLOR_HSV2RGB)[0]
        return cls(np.asarray(centre, float), height, rng.uniform(LOWEST_ANGLES, HIGHEST_ANGLES), colours)

    @property
    def xy(self) -> Array:
        """The joints' positions, (17, 2)."""
        lean, tilt = self.angles[:2]
        joints = np.zeros((len(COCO), 2))
        joints[:5] = _turned(_FACE + np.array([0, -0.12]), tilt) + np.array([0, -0.3])
        for side, (arm, elbow, thigh, knee) in enumerate(self.angles[2:].reshape(2, 4)):
            for first, start, length, upper, bend in (
                (5, (0.11, -0.28), 0.155, arm, elbow),
                (11, (0.065, 0), 0.22, thigh, knee),
            ):
                steps = [start, *(length * np.array([np.sin(a), np.cos(a)]) for a in (upper, upper + bend))]
                joints[first + side : first + 6 : 2] = np.cumsum(np.array(steps), axis=0) * [1 - 2 * side, 1]
        return self.centre + self.height * _turned(joints, lean)

    def joints_of(self, skeleton: Skeleton) -> Array:
        """Give the positions of COCO's or MPII's joints."""
        xy = self.xy
        thorax, head = xy[5:7].mean(axis=0), xy[3:5].mean(axis=0)
        up = _HEAD_RADIUS * self.height * (head - thorax) / np.linalg.norm(head - thorax)
        places = dict(zip(COCO.names, xy, strict=True))
        places |= {
            "pelvis": xy[11:13].mean(axis=0),
            "thorax": thorax,
            "neck": head - up,
            "head_top": head + up,
        }
        return np.array([places[name] for name in skeleton.names])

    @property
    def box(self) -> Array:
        xy = self.xy
        head, radius = xy[3:5].mean(axis=0), _HEAD_RADIUS * self.height
        outline = np.concatenate(
            [xy - 0.04 * self.height, xy + 0.04 * self.height, [head - radius, head + radius]]
        )
        return bounding_boxes(outline, np.ones(len(outline), bool))

    def draw(self, canvas: Pixels) -> None:
        xy = self.xy
        shirt, trousers, skin = self.colours.astype(float)

        def stroke(start: Array, end: Array, width: float, colour: Array) -> None:
            ends = np.rint(np.array([start, end]) * (1 << _SHIFT)).astype(int).tolist()
            thickness = max(1, round(width * self.height))
            cv2.line(canvas, ends[0], ends[1], _OUTLINE, thickness + 2, cv2.LINE_AA, _SHIFT)
            cv2.line(canvas, ends[0], ends[1], colour.tolist(), thickness, cv2.LINE_AA, _SHIFT)

        def limb(first: int, width: float, cloth: Array, tip: Array) -> None:
            top, middle, end = xy[first : first + 5 : 2]
            stroke(top, middle, width, cloth)
            stroke(middle, end, 0.8 * width, (cloth + 255) / 2)
            stroke(end, end, 1.15 * width, tip)

        for hip in (11, 12):
            limb(hip, 0.065, trousers, trousers / 3)
        torso = [np.rint(xy[[5, 6, 12, 11]] * (1 << _SHIFT)).astype(np.int32)]
        cv2.polylines(canvas, torso, True, _OUTLINE, 3, cv2.LINE_AA, _SHIFT)
        cv2.fillPoly(canvas, torso, shirt.tolist(), cv2.LINE_AA, _SHIFT)
        for shoulder in (5, 6):
            limb(shoulder, 0.055, shirt, skin)
        head = xy[3:5].mean(axis=0)
        stroke(xy[5:7].mean(axis=0), head, 0.05, skin)
        stroke(head, head, 2 * _HEAD_RADIUS, skin)
        for joint, colour in enumerate([np.array([220, 40, 40]), *[np.array(_OUTLINE)] * 2, skin, skin]):
            stroke(xy[joint], xy[joint], 0.035 if joint > 2 else 0.02, colour)


def _turned(points: Array, angle: float) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])
