"""MP4 files that play in a browser: H.264 in 4:2:0, with the sound of the video they came from."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.container import OutputContainer

from posekit.core.arrays import Array, Pixels
from posekit.media.video import clock_origin, open_video

_TICK = Fraction(1, 90_000)
"""The unit of timestamps, in seconds."""
_FALLBACK_RATE = 25
"""Sets how long the frame of a one-frame video lasts."""
# The encoder shares the cores with the model, so it uses the fastest preset. B-frames stay off.
_X264 = {"preset": "ultrafast", "crf": "23"}
# FFmpeg's codes for colour standards.
_BT601 = 6
_BT709 = 1
_LIMITED_RANGE = 1
_BROWSER_SOUND = ("aac", "mp3")


class VideoWriter:
    """Writes RGB frames to an MP4 file, each at its own time, with the sound of the video `sound_from`."""

    def __init__(self, path: Path, sound_from: Path | None = None) -> None:
        self._file = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        self._stream = self._file.add_stream("libx264", options=_X264, time_base=_TICK)
        self._sound = None if sound_from is None else _Sound(sound_from, self._file)
        self._stamp: int | None = None
        self._step = round(1 / (_FALLBACK_RATE * _TICK))

    def write(self, pixels: Pixels, time: float) -> None:
        """Add a frame that is shown at `time`, in seconds."""
        # OpenCV converts in a quarter of FFmpeg's time. It always uses BT.601, which the stream must declare.
        planes: Array = cv2.cvtColor(_with_even_sides(pixels), cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        stamp = round(time / _TICK)
        frame.pts = stamp
        frame.time_base = _TICK
        if self._stamp is None:
            self._configure(frame)
        else:
            self._step = stamp - self._stamp
        self._stamp = stamp
        self._encode(frame)
        if self._sound is not None:
            self._sound.copy_until(time)

    def close(self, *, complete: bool = True) -> None:
        """Finish the file. Unless the video is `complete`, its sound is cut off after the last frame."""
        with self._file:
            if self._stamp is not None:
                self._encode(None)
                if self._sound is not None:
                    end_of_last_frame = float((self._stamp + self._step) * _TICK)
                    self._sound.copy_until(math.inf if complete else end_of_last_frame)
            if self._sound is not None:
                self._sound.close()

    def _configure(self, first_frame: av.VideoFrame) -> None:
        codec = self._stream.codec_context
        codec.width, codec.height = first_frame.width, first_frame.height
        codec.pix_fmt = "yuv420p"
        codec.colorspace = _BT601
        codec.color_range = _LIMITED_RANGE
        codec.color_primaries = codec.color_trc = _BT709
        codec.thread_type = "FRAME"

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step  # matters only for the last frame: the others end at the next one
            self._file.mux(packet)


def _with_even_sides(pixels: Pixels) -> Array:
    """Pad a picture to the even sides that 4:2:0 needs. Unlike resizing, that moves no pixel."""
    below, right = pixels.shape[0] % 2, pixels.shape[1] % 2
    if not (below or right):
        return pixels
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)


class _Sound:
    """Copies a video's sound as the pictures advance, so that neither piles up in the muxer."""

    def __init__(self, path: Path, file: OutputContainer) -> None:
        self._source = open_video(path, path)
        self._file = file
        self._packets: Iterator[av.Packet] = iter(())
        self._reached: Fraction | float = -math.inf
        track = next((track for track in self._source.streams.audio if track.codec_context), None)
        if track is not None and track.codec_context.sample_rate:
            playable = track.codec_context.codec.canonical_name in _BROWSER_SOUND
            stream = file.add_stream_from_template(track) if playable else file.add_stream("aac", 48_000)
            self._packets = self._read(track, stream, playable, path)

    def copy_until(self, time: float) -> None:
        while self._reached < time and (packet := next(self._packets, None)) is not None:
            # The muxer refuses a packet that goes back in time.
            if packet.dts is not None and packet.time_base and packet.dts * packet.time_base > self._reached:
                self._reached = packet.dts * packet.time_base
                self._file.mux(packet)

    def close(self) -> None:
        self._source.close()

    def _read(
        self, track: av.AudioStream, stream: av.AudioStream, copy: bool, path: Path
    ) -> Iterator[av.Packet]:
        """Yield the track's packets for `stream`: as they are with `copy`, or else encoded anew."""
        shift = round(clock_origin(self._source) / (track.time_base or 1))
        try:
            for packet in self._source.demux(track):
                if packet.pts is not None and packet.dts is not None:
                    packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
                if copy:
                    packet.stream = stream
                    yield packet
                else:
                    with suppress(av.InvalidDataError):  # one damaged packet is only a click
                        for sound in track.decode(packet):
                            yield from stream.encode(sound)
        except (av.FFmpegError, ValueError) as error:
            warnings.warn(
                f"The sound of {path} is damaged ({error}), so the overlay video's sound ends early.",
                stacklevel=1,
            )
        if not copy:
            yield from stream.encode(None)
