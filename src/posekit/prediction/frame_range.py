"""Parses the user's choice of which frames of a video to use."""

import re
import sys

from posekit.core.errors import PosekitError

ALL_FRAMES = range(sys.maxsize)
_START_STOP_STEP = re.compile(r"(\d{0,15}):(\d{0,15})(?::(\d{0,15}))?", re.ASCII)


def frame_range(frames: str | slice | range | None) -> range:
    """Convert a slice, a range or "START:STOP:STEP" to a range of frame numbers. None means all frames.

    Frames count from 0, and STOP is left out.
    """
    if frames is None:
        return ALL_FRAMES
    wanted = _as_slice(frames)
    if wanted is None or not _is_valid(wanted):
        raise PosekitError(
            "Give the frames as START:STOP:STEP in whole numbers from 0, such as 100:200 or ::5, "
            f"not {frames!r}."
        )
    chosen = ALL_FRAMES[wanted]
    if not chosen:
        raise PosekitError(f"{frames!r} names no frame. STOP is left out, so it must be above START.")
    return chosen


def _as_slice(frames: object) -> slice | None:
    if isinstance(frames, slice | range):
        return slice(frames.start, frames.stop, frames.step)
    if isinstance(frames, str) and (match := _START_STOP_STEP.fullmatch(frames.strip())):
        start, stop, step = (int(part) if part else None for part in match.groups())
        return slice(start, stop, step)
    return None


def _is_valid(frames: slice) -> bool:
    given = [part for part in (frames.start, frames.stop, frames.step) if part is not None]
    return frames.step != 0 and all(_is_whole_number(part) for part in given)


def _is_whole_number(part: object) -> bool:
    """Say whether this is an integer of 0 or more. NumPy's integers count too."""
    return hasattr(part, "__index__") and part.__index__() >= 0
