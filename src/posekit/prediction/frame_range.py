"""Which frames of a video to look at."""

import re
import sys

from posekit.core.errors import PosekitError

ALL_FRAMES = range(sys.maxsize)
_WRITTEN = re.compile(r"(\d{0,15}):(\d{0,15})(?::(\d{0,15}))?", re.ASCII)


def frame_range(frames: str | slice | range | None) -> range:
    """Take a slice, a range, or one written as START:STOP:STEP. Frames count from 0, and STOP is left out."""
    if frames is None:
        return ALL_FRAMES
    parts = None
    if isinstance(frames, slice | range):
        parts = [frames.start, frames.stop, frames.step]
    elif isinstance(frames, str) and (written := _WRITTEN.fullmatch(frames.strip())):
        parts = [int(part) if part else None for part in written.groups()]
    if parts is None or parts[2] == 0 or not all(part is None or _is_count(part) for part in parts):
        raise PosekitError(
            f"The frames are START:STOP:STEP in whole numbers from 0, such as 100:200 or ::5, not {frames!r}."
        )
    chosen = ALL_FRAMES[slice(*parts)]
    if not chosen:
        raise PosekitError(f"{frames!r} names no frame. STOP is left out, so it must be above START.")
    return chosen


def _is_count(part: object) -> bool:
    return hasattr(part, "__index__") and part.__index__() >= 0
