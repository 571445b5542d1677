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

# Indices of COCO's joints. A right joint follows its left one, so a limb's joints are two apart.
_FACE_JOINTS = slice(0, 5)
_EARS = slice(3, 5)
_SHOULDERS = slice(5, 7)
_HIPS = slice(11, 13)
_LEFT_SHOULDER, _RIGHT_SHOULDER = 5, 6
_LEFT_HIP, _RIGHT_HIP = 11, 12

# Lengths and positions in this module are shares of the figure's height.
_HEAD_RADIUS = 0.095
_FACE = np.array([[0, 0.025], [0.04, -0.02], [-0.04, -0.02], [0.095, 0], [-0.095, 0]])
"""The nose, eyes and ears, from the centre of the head."""
_OUTLINE = (25, 25, 30)
_NOSE_COLOUR = (220, 40, 40)
_SHIFT = 4  # OpenCV draws at sixteenths of a pixel


@dataclass(frozen=True, eq=False)
class StickFigure:
    """A cartoon person in one pose. To animate one, `dataclasses.replace` its centre and angles."""

    centre: Array
    """The middle of the hips, in pixels."""
    height: float
    angles: Array
    """Between LOWEST_ANGLES and HIGHEST_ANGLES."""
    colours: Array
    """(3, 3): the RGB of shirt, trousers and skin."""

    @classmethod
    def random(cls, rng: np.random.Generator, centre: Array, height: float) -> StickFigure:
        # The colours are drawn as hue, saturation and value.
        clothes = np.stack([rng.integers(0, 180, 2), rng.integers(170, 256, 2), rng.integers(170, 256, 2)], 1)
        skin = [rng.integers(8, 18), rng.integers(60, 130), rng.integers(190, 256)]
        colours = cv2.cvtColor(np.array([[*clothes, skin]], np.uint8), cv2.COLOR_HSV2RGB)[0]
        return cls(np.asarray(centre, float), height, rng.uniform(LOWEST_ANGLES, HIGHEST_ANGLES), colours)

    @property
    def xy(self) -> Array:
        """The joints' positions, (17, 2)."""
        lean, tilt = self.angles[:2]
        joints = np.zeros((len(COCO), 2))
        # The head stands 0.12 above the top of the torso, and tilts about it.
        joints[_FACE_JOINTS] = _turned(_FACE + np.array([0, -0.12]), tilt) + np.array([0, -0.3])
        for side, (arm, elbow, thigh, knee) in enumerate(self.angles[2:].reshape(2, 4)):
            mirror = [1, 1] if side == 0 else [-1, 1]
            joints[_limb_joints(_LEFT_SHOULDER + side)] = _limb((0.11, -0.28), 0.155, arm, elbow) * mirror
            joints[_limb_joints(_LEFT_HIP + side)] = _limb((0.065, 0), 0.22, thigh, knee) * mirror
        return self.centre + self.height * _turned(joints, lean)

    def joints_of(self, skeleton: Skeleton) -> Array:
        """Gives the positions of COCO's or MPII's joints, (K, 2)."""
        xy = self.xy
        thorax = xy[_SHOULDERS].mean(axis=0)
        head = xy[_EARS].mean(axis=0)
        up = _HEAD_RADIUS * self.height * (head - thorax) / np.linalg.norm(head - thorax)
        places = dict(zip(COCO.names, xy, strict=True))
        places |= {
            "pelvis": xy[_HIPS].mean(axis=0),
            "thorax": thorax,
            "neck": head - up,
            "head_top": head + up,
        }
        return np.array([places[name] for name in skeleton.names])

    @property
    def box(self) -> Array:
        xy = self.xy
        head = xy[_EARS].mean(axis=0)
        radius = _HEAD_RADIUS * self.height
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
            top, middle, end = xy[_limb_joints(first)]
            stroke(top, middle, width, cloth)
            stroke(middle, end, 0.8 * width, (cloth + 255) / 2)
            stroke(end, end, 1.15 * width, tip)

        for hip in (_LEFT_HIP, _RIGHT_HIP):
            limb(hip, 0.065, trousers, trousers / 3)
        corners = xy[[_LEFT_SHOULDER, _RIGHT_SHOULDER, _RIGHT_HIP, _LEFT_HIP]]
        torso = [np.rint(corners * (1 << _SHIFT)).astype(np.int32)]
        cv2.polylines(canvas, torso, True, _OUTLINE, 3, cv2.LINE_AA, _SHIFT)
        cv2.fillPoly(canvas, torso, shirt.tolist(), cv2.LINE_AA, _SHIFT)
        for shoulder in (_LEFT_SHOULDER, _RIGHT_SHOULDER):
            limb(shoulder, 0.055, shirt, skin)
        head = xy[_EARS].mean(axis=0)
        stroke(xy[_SHOULDERS].mean(axis=0), head, 0.05, skin)
        stroke(head, head, 2 * _HEAD_RADIUS, skin)
        nose, left_eye, right_eye, left_ear, right_ear = xy[_FACE_JOINTS]
        stroke(nose, nose, 0.02, np.array(_NOSE_COLOUR))
        for eye in (left_eye, right_eye):
            stroke(eye, eye, 0.02, np.array(_OUTLINE))
        for ear in (left_ear, right_ear):
            stroke(ear, ear, 0.035, skin)


def _limb_joints(first: int) -> slice:
    """Indexes a limb's three joints, from its shoulder or hip."""
    return slice(first, first + 5, 2)


def _limb(start: tuple[float, float], length: float, angle: float, bend: float) -> Array:
    """Gives the three joints of a left limb with two bones of `length`, (3, 2)."""
    bones = [length * np.array([np.sin(turn), np.cos(turn)]) for turn in (angle, angle + bend)]
    return np.cumsum(np.array([start, *bones]), axis=0)


def _turned(points: Array, angle: float) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])
