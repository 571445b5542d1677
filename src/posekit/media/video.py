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
from posekit.media.depth import eight_bits, white_level
from posekit.media.frames import Frame
from posekit.media.photos import check_size, upright

_NETWORK_PATIENCE = 10.0
_LEAST_STEP = 1e-4
_UNSTAMPED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
"""These carry no times, and FFmpeg would make some up at 25 frames a second."""
_THREADED_FROM = 1_000_000
"""Pixels. Smaller frames decode in a fraction of the network's time, and threads would only disturb it."""
# The EXIF orientation that turns a frame as a display matrix with these signs does.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


def open_video(location: Path | str, name: object) -> InputContainer:
    """A file's path or a camera's address. Messages say `name`, because an address may hold a password."""
    try:
        if isinstance(location, Path):
            # Absolute, or FFmpeg would read the start of 12:30.mp4 as a protocol.
            container = av.open(str(location.absolute()), "r")
        else:
            # Guessing at the rate would hold the first frames back, and spoil their times of arrival.
            container = av.open(location, "r", options={"fpsprobesize": "0"}, timeout=_NETWORK_PATIENCE)
    except av.FFmpegError as error:
        raise _unreadable(name, error.strerror) from None
    if not container.streams.video or _picture_stream(container).codec_context is None:
        container.close()
        raise _unreadable(name, "it holds no pictures in a known format")
    return container


def clock_origin(container: InputContainer) -> float:
    """Broadcast formats count from an arbitrary moment, and the others from the start of the video."""
    stream = _picture_stream(container)
    arbitrary = Flags.ts_discont in Flags(container.format.flags)
    return (
        float(stream.start_time * stream.time_base)
        if arbitrary and stream.start_time and stream.time_base
        else 0.0
    )


def stated_length(path: Path) -> int | None:
    """The number of frames that the file claims: good for a progress bar, and nothing else."""
    with open_video(path, path) as container:
        stream = _picture_stream(container)
        return stream.frames or round((container.duration or 0) / av.time_base / _period(stream)) or None


def video_frames(location: Path | str, name: object, wanted: range | None = None) -> Generator[Frame]:
    """Yield each frame that can be decoded, or the `wanted` ones, as a player shows it and at one size."""
    with open_video(location, name) as container:
        stream = _picture_stream(container)
        codec = stream.codec_context
        check_size(codec.width or 1, codec.height or 1, name)
        codec.thread_type = "AUTO"
        codec.thread_count = 0 if codec.width * codec.height >= _THREADED_FROM else 1
        faults: list[str] = []
        converter = VideoReformatter()
        live = not isinstance(location, Path) and not container.duration
        frames = _decoded(container, faults)
        unstamped = live and container.format.name in _UNSTAMPED_FORMATS
        number, white = -1, 0.0
        for number, (frame, seconds) in enumerate(
            _on_arrival(frames) if unstamped else _timed(frames, container)
        ):
            if number == 0:
                width, height = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
                check_size(width, height, name)
                orientation = _orientation(frame)
            if wanted is not None and number not in wanted:
                continue
            deep = _has_16_bit_samples(frame)
            stored = converter.reformat(
                frame, width, height, "rgb48le" if deep else "rgb24", threads=1
            ).to_ndarray()
            if deep:
                white = max(white, white_level(stored))  # never lower again, or dark frames would flash
                stored = eight_bits(stored, white)
            yield Frame(upright(stored, orientation), number, seconds)
            if wanted is not None and number == wanted[-1]:
                return
    if number < 0:
        raise _unreadable(name, "no frame of it can be decoded")
    if live or (faults and not isinstance(location, Path)):
        cause = f" ({faults[0]})" if faults else ""
        raise PosekitError(
            f"The stream from {name} broke off after {number + 1} frames{cause}. Check the connection."
        )
    if wanted is not None and number < wanted.start:
        raise PosekitError(f"{name} has {number + 1} frames, so none from frame {wanted.start} on.")
    if faults:
        warnings.warn(
            f"{name} is damaged or cut short ({faults[0]}). {number + 1} frames were read.", stacklevel=1
        )


def _has_16_bit_samples(frame: av.VideoFrame) -> bool:
    """Only raw sensor values may fill a part of their range. YUV and 12-bit formats state theirs."""
    return frame.format.components[0].bits == 16 and not frame.format.name.startswith(
        ("yuv", "p0", "p2", "p4")
    )


def _on_arrival(frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
    start, previous = None, -_LEAST_STEP
    for frame in frames:
        now = time.perf_counter()
        start = start or now
        previous = max(now - start, previous + _LEAST_STEP)
        yield frame, previous


def _unreadable(name: object, cause: object) -> PosekitError:
    return PosekitError(f"Can't read the video {name}: {cause}. Check that it plays in a video player.")


def _picture_stream(container: InputContainer) -> Any:
    return container.streams.best("video") or container.streams.video[0]


def _period(stream: av.VideoStream) -> float:
    return float(1 / (stream.guessed_rate or stream.average_rate or 25))


def _decoded(container: InputContainer, faults: list[str]) -> Iterator[av.VideoFrame]:
    stream = _picture_stream(container)

    def decode(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return stream.decode(packet)
        except av.FFmpegError as error:
            faults[:1] = [str(error.strerror)]
            return []

    # A truncated file's last packet is withheld: its error would cost a threaded decoder the frames in hand.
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
    yield from decode(None)


def _timed(
    frames: Iterator[av.VideoFrame], container: InputContainer
) -> Iterator[tuple[av.VideoFrame, float]]:
    stream = _picture_stream(container)
    period, origin, tick = _period(stream), clock_origin(container), stream.time_base
    # AVI stores no display times, and FFmpeg's guesses at them come out of order.
    in_file_order = container.format.name == "avi"
    previous = None
    for frame in frames:
        stamp = frame.dts if in_file_order else frame.pts
        if previous is None:
            origin = float(stamp * tick) if in_file_order and stamp else origin
            seconds = 0.0 if stamp is None else float(stamp * tick) - origin
        elif stamp is None:
            seconds = previous + period
        else:
            if float(stamp * tick) - origin < previous - 2 * period:  # joined recordings restart the clock
                origin = float(stamp * tick) - previous - period
            seconds = max(float(stamp * tick) - origin, previous + _LEAST_STEP)
        previous = seconds
        yield frame, seconds


def _orientation(frame: av.VideoFrame) -> int:
    """`frame.rotation` would miss the mirror in a front camera's matrix."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return _ORIENTATIONS.get(tuple(np.rint(turn / max(np.abs(turn).max(), 1)).astype(int).tolist()), 1)
