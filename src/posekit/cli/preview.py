"""The window of `posekit predict --show`. It uses Tk, since the headless OpenCV has no windows."""

import time
from collections.abc import Callable
from contextlib import suppress

import cv2

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import resize_matrix
from posekit.media.draw import draw_poses
from posekit.prediction.streaming import Prediction

_REDRAW_EVERY = 1 / 40
"""The fewest seconds between two drawn frames of a video."""
_SCREEN_SHARE = 0.8
"""The largest share of the screen's width or height that the window takes."""


class Preview:
    """A window that shows each picture with its poses. Closing it, Escape and Q all call `on_close`."""

    def __init__(self, on_close: Callable[[], None]) -> None:
        try:
            import tkinter
        except ImportError as error:
            raise PosekitError(
                "--show needs Python's Tk. Install python3-tk, or python-tk with Homebrew."
            ) from error
        try:
            self._window = tkinter.Tk(className="posekit")
        except tkinter.TclError as error:
            raise PosekitError(f"--show can't open a window: {error}. Leave it out.") from error
        self._picture = tkinter.PhotoImage(master=self._window)
        tkinter.Label(self._window, image=self._picture, borderwidth=0).pack()
        self._window.protocol("WM_DELETE_WINDOW", on_close)
        for key in ("<Escape>", "q"):
            self._window.bind(key, lambda _: on_close())
        self._drawn_at = 0.0

    def show(self, prediction: Prediction) -> None:
        if prediction.frame is None or time.perf_counter() - self._drawn_at >= _REDRAW_EVERY:
            self._draw(prediction)
            self._drawn_at = time.perf_counter()
        self._window.update()

    def wait(self, is_closed: Callable[[], bool]) -> None:
        """Keep the window open until `is_closed` returns True."""
        while not is_closed():
            self._window.update()
            time.sleep(_REDRAW_EVERY)

    def close(self) -> None:
        with suppress(Exception):  # Tk's own error, if the display has gone
            self._window.destroy()

    def _draw(self, prediction: Prediction) -> None:
        height, width = prediction.image.shape[:2]
        room = min(self._window.winfo_screenwidth() / width, self._window.winfo_screenheight() / height)
        zoom = min(1.0, _SCREEN_SHARE * room)
        size = (max(1, round(width * zoom)), max(1, round(height * zoom)))
        poses = prediction.steady_poses or prediction.poses
        fitted: Array = cv2.resize(prediction.image, size)
        pixels = draw_poses(fitted, poses.transformed(resize_matrix((width, height), size)))
        ppm = b"P6 %d %d 255 %b" % (*size, pixels.tobytes())  # an uncompressed format that Tk reads
        self._picture.configure(data=ppm, width=size[0], height=size[1])
        self._window.title(f"{prediction.source.name} - posekit")
