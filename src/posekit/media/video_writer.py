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
# The encoder shares the cores with the network, so it is the fastest there is. B-frames stay off.
_X264 = {"preset": "ultrafast", "crf": "23"}
_BT601, _BT709, _LIMITED_RANGE = 6, 1, 1
_BROWSER_SOUND = ("aac", "mp3")


class VideoWriter:
    def __init__(self, path: Path, sound_from: Path | None = None) -> None:
        self._file = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        self._stream = self._file.add_stream("libx264", options=_X264, time_base=_TICK)
        self._sound = None if sound_from is None else _Sound(sound_from, self._file)
        self._stamp: int | None = None
        self._step = round(1 / (25 * _TICK))

    def write(self, pixels: Pixels, time: float) -> None:
        even: Array = pixels
        if pixels.shape[0] % 2 or pixels.shape[1] % 2:  # 4:2:0 needs even sides; padding moves no pixel
            even = cv2.copyMakeBorder(
                pixels, 0, pixels.shape[0] % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE
            )
        # OpenCV converts in a quarter of FFmpeg's time, always by BT.601, which the stream has to say.
        planes: Array = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        frame.pts, frame.time_base = round(time / _TICK), _TICK
        if self._stamp is None:
            codec = self._stream.codec_context
            codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "yuv420p"
            codec.colorspace, codec.color_range = _BT601, _LIMITED_RANGE
            codec.color_primaries = codec.color_trc = _BT709
            codec.thread_type = "FRAME"
        else:
            self._step = frame.pts - self._stamp
        self._stamp = frame.pts
        self._encode(frame)
        if self._sound is not None:
            self._sound.copy_until(time)

    def close(self, *, complete: bool = True) -> None:
        """The sound of an incomplete video ends with its last frame."""
        with self._file:
            if self._stamp is not None:
                self._encode(None)
                if self._sound is not None:
                    self._sound.copy_until(
                        math.inf if complete else float((self._stamp + self._step) * _TICK)
                    )
            if self._sound is not None:
                self._sound.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step  # counts only for the last frame, which no later one ends
            self._file.mux(packet)


class _Sound:
    """Copies a video's sound as the pictures advance, so that neither piles up in the muxer."""

    def __init__(self, path: Path, file: OutputContainer) -> None:
        self._source, self._file = open_video(path, path), file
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
                f"The sound of {path} is damaged ({error}), so its overlay's ends early.", stacklevel=1
            )
        if not copy:
            yield from stream.encode(None)
