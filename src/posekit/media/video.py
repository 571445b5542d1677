"""Upright RGB frames, with their true times, from a video file or a network camera."""

import time
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.video.reformatter import VideoReformatter

from posekit.core.errors import PosekitError
from posekit.core.words import counted
from posekit.media.depth import eight_bits, white_level
from posekit.media.frames import Frame
from posekit.media.photos import check_size, upright

_NETWORK_TIMEOUT = 10.0
"""How many seconds to wait for a network camera."""
_LEAST_STEP = 1e-4
"""Each frame's time is at least this many seconds after the one before."""
_FALLBACK_RATE = 25
"""The frames a second of a video that states no rate."""
_UNSTAMPED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
"""These formats carry no timestamps, and FFmpeg would make some up at 25 frames a second."""
_THREADED_FROM = 1_000_000
"""Frames of this many pixels or more are decoded in several threads.

Smaller ones decode in a fraction of the model's time, and threads would only slow the model down.
"""
# The EXIF orientation that turns a frame as a display matrix with these signs does.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


def open_video(location: Path | str, name: object) -> InputContainer:
    """Open a file's path or a camera's address. Messages say `name`, as an address may hold a password."""
    try:
        if isinstance(location, Path):
            # Absolute, or FFmpeg would read the start of 12:30.mp4 as a protocol.
            container = av.open(str(location.absolute()), "r")
        else:
            # Guessing at the rate would hold the first frames back, and spoil their times of arrival.
            container = av.open(location, "r", options={"fpsprobesize": "0"}, timeout=_NETWORK_TIMEOUT)
    except av.FFmpegError as error:
        raise _unreadable(name, error.strerror) from None
    if not container.streams.video or _picture_stream(container).codec_context is None:
        container.close()
        raise _unreadable(name, "it holds no pictures in a known format")
    return container


def clock_origin(container: InputContainer) -> float:
    """Give the timestamp, in seconds, that counts as time 0.

    Broadcast formats count from an arbitrary moment, and the others from the start of the video.
    """
    stream = _picture_stream(container)
    starts_anywhere = Flags.ts_discont in Flags(container.format.flags)
    if starts_anywhere and stream.start_time and stream.time_base:
        return float(stream.start_time * stream.time_base)
    return 0.0


def stated_length(path: Path) -> int | None:
    """Give the number of frames that the file claims to have. Only trust it for a progress bar."""
    with open_video(path, path) as container:
        stream = _picture_stream(container)
        if stream.frames:
            return stream.frames
        seconds = (container.duration or 0) / av.time_base
        return round(seconds / _period(stream)) or None


def video_frames(location: Path | str, name: object, wanted: range | None = None) -> Generator[Frame]:
    """Yield each frame that can be decoded, or the `wanted` ones, as a player shows it and at one size."""
    with open_video(location, name) as container:
        stream = _picture_stream(container)
        codec = stream.codec_context
        check_size(codec.width or 1, codec.height or 1, name)
        codec.thread_type = "AUTO"
        codec.thread_count = 0 if codec.width * codec.height >= _THREADED_FROM else 1  # 0 lets FFmpeg choose
        faults: list[str] = []
        converter = VideoReformatter()
        live = not isinstance(location, Path) and not container.duration
        frames = _decoded(container, faults)
        unstamped = live and container.format.name in _UNSTAMPED_FORMATS
        timed_frames = _on_arrival(frames) if unstamped else _timed(frames, container)
        number = -1
        white = 0.0
        for number, (frame, seconds) in enumerate(timed_frames):
            if number == 0:
                width = round(frame.width * (stream.sample_aspect_ratio or 1))  # makes the pixels square
                height = frame.height
                check_size(width, height, name)
                orientation = _orientation(frame)
            if wanted is not None and number not in wanted:
                continue
            deep = _has_16_bit_samples(frame)
            pixel_format = "rgb48le" if deep else "rgb24"
            stored = converter.reformat(frame, width, height, pixel_format, threads=1).to_ndarray()
            if deep:
                white = max(white, white_level(stored))  # never lower again, or dark frames would flash
                stored = eight_bits(stored, white)
            yield Frame(upright(stored, orientation), number, seconds)
            if wanted is not None and number == wanted[-1]:
                return
    # A live stream has no end, so getting here means that the connection was lost.
    broke_off = live or (bool(faults) and not isinstance(location, Path))
    _report_ending(name, number + 1, wanted, faults, broke_off)


def _report_ending(
    name: object, count: int, wanted: range | None, faults: list[str], broke_off: bool
) -> None:
    """Raise an error or warn if a video that gave `count` frames did not end as it should."""
    if count == 0:
        raise _unreadable(name, "no frame of it can be decoded")
    frames = counted(count, "frame")
    if broke_off:
        cause = f" ({faults[0]})" if faults else ""
        raise PosekitError(f"The stream from {name} broke off after {frames}{cause}. Check the connection.")
    if wanted is not None and count <= wanted.start:
        raise PosekitError(f"{name} has {frames}, so none from frame {wanted.start} on.")
    if faults:
        warnings.warn(f"{name} is damaged or cut short ({faults[0]}). Read {frames} of it.", stacklevel=1)


def _has_16_bit_samples(frame: av.VideoFrame) -> bool:
    """Say whether a frame holds raw 16-bit sensor values, which may fill only a part of their range.

    YUV and 12-bit formats state their range, so FFmpeg can scale them itself.
    """
    is_yuv = frame.format.name.startswith(("yuv", "p0", "p2", "p4"))
    return frame.format.components[0].bits == 16 and not is_yuv


def _on_arrival(frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
    """Yield each frame with the seconds since the first one arrived."""
    start = None
    seconds = -_LEAST_STEP
    for frame in frames:
        now = time.perf_counter()
        if start is None:
            start = now
        seconds = max(now - start, seconds + _LEAST_STEP)
        yield frame, seconds


def _unreadable(name: object, cause: object) -> PosekitError:
    return PosekitError(f"Can't read the video {name}: {cause}. Check that it plays in a video player.")


def _picture_stream(container: InputContainer) -> Any:
    return container.streams.best("video") or container.streams.video[0]


def _period(stream: av.VideoStream) -> float:
    """Give the usual time between two frames, in seconds."""
    rate = stream.guessed_rate or stream.average_rate or _FALLBACK_RATE
    return float(1 / rate)


def _decoded(container: InputContainer, faults: list[str]) -> Iterator[av.VideoFrame]:
    """Yield the frames that can be decoded, skipping damage. `faults` is left holding the latest error."""
    stream = _picture_stream(container)

    def decode(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return stream.decode(packet)
        except av.FFmpegError as error:
            faults[:1] = [str(error.strerror)]
            return []

    # An incomplete packet is decoded only once another follows. At the end of a truncated file, its error
    # would make a threaded decoder lose the frames that it still holds.
    incomplete = None
    try:
        for packet in container.demux(stream):
            if not packet.size:  # would tell the decoder that the video has ended
                continue
            if incomplete is not None:
                yield from decode(incomplete)
            incomplete = packet if packet.is_corrupt else None
            if packet.is_corrupt:
                faults[:1] = ["a frame is incomplete"]
            else:
                yield from decode(packet)
    except av.FFmpegError as error:
        faults[:1] = [str(error.strerror)]
    yield from decode(None)  # flushes the decoder


def _timed(
    frames: Iterator[av.VideoFrame], container: InputContainer
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Yield each frame with its timestamp in seconds, mended where it is missing or goes backwards."""
    stream = _picture_stream(container)
    period = _period(stream)
    origin = clock_origin(container)
    tick = stream.time_base
    # AVI stores no display times, and FFmpeg's guesses at them come out of order.
    in_file_order = container.format.name == "avi"
    previous: float | None = None
    for frame in frames:
        stamp = frame.dts if in_file_order else frame.pts
        if stamp is None:
            seconds = 0.0 if previous is None else previous + period
        elif previous is None:
            if in_file_order and stamp:
                origin = float(stamp * tick)
            seconds = float(stamp * tick) - origin
        else:
            stated = float(stamp * tick)
            if stated - origin < previous - 2 * period:  # joined recordings restart the clock
                origin = stated - previous - period
            seconds = max(stated - origin, previous + _LEAST_STEP)
        previous = seconds
        yield frame, seconds


def _orientation(frame: av.VideoFrame) -> int:
    """Give the EXIF orientation that equals the frame's display matrix.

    `frame.rotation` would miss the mirroring in a front camera's matrix.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)  # the top-left 2x2 of 3x3
    signs = np.rint(linear / max(np.abs(linear).max(), 1)).astype(int)
    return _ORIENTATIONS.get(tuple(signs.tolist()), 1)
