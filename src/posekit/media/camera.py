"""Frames from a camera on this machine."""

import time
from collections.abc import Generator

import cv2

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.media.frames import Frame


def camera_frames(camera: int, wanted: range) -> Generator[Frame]:
    """Open the camera at once, in this thread: macOS asks for its permission only from the main one."""
    capture = cv2.VideoCapture(camera)
    if not capture.isOpened():
        capture.release()
        raise PosekitError(
            f"Can't open camera {camera}. Check that it is plugged in, that no other program uses it, "
            "and that this terminal may use cameras."
        )
    return _captured(capture, camera, wanted)


def _captured(capture: cv2.VideoCapture, camera: int, wanted: range) -> Generator[Frame]:
    """Frames are timed on arrival, since drivers' own clocks are often missing or wrong."""
    try:
        start = None
        for number in range(wanted.stop):
            captured, pixels = capture.read()
            if not captured:
                raise PosekitError(f"Camera {camera} stopped after {number} frames. Check its connection.")
            now = time.perf_counter()
            start = start or now
            if number in wanted:
                rgb: Array = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                yield Frame(rgb, number, now - start)
    finally:
        capture.release()
