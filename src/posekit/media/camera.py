"""Frames from a camera on this machine."""

import time
from collections.abc import Generator

import cv2

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.words import counted
from posekit.media.frames import Frame


def camera_frames(camera: int, wanted: range) -> Generator[Frame]:
    """Give a generator of a camera's `wanted` frames.

    The camera is opened at once, in the calling thread, since macOS asks for permission only on the main one.
    """
    capture = cv2.VideoCapture(camera)
    if not capture.isOpened():
        capture.release()
        raise PosekitError(
            f"Can't open camera {camera}. Check that it is plugged in, that no other program uses it, "
            "and that this terminal may use cameras."
        )
    return _captured(capture, camera, wanted)


def _captured(capture: cv2.VideoCapture, camera: int, wanted: range) -> Generator[Frame]:
    """Yield frames, timed by their arrival, since drivers' own clocks are often missing or wrong."""
    try:
        start = None
        for number in range(wanted.stop):
            captured, pixels = capture.read()
            if not captured:
                raise PosekitError(
                    f"Camera {camera} stopped after {counted(number, 'frame')}. Check its connection."
                )
            now = time.perf_counter()
            if start is None:
                start = now
            if number in wanted:
                rgb: Array = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                yield Frame(rgb, number, now - start)
    finally:
        capture.release()
