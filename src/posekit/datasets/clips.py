"""Reads from photos' names which of them are frames of one clip, and their frame numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from posekit.datasets.duplicates import ROBOFLOW_COPY
from posekit.datasets.folder import folded, stem_and_suffix
from posekit.media.photos import PHOTO_SUFFIXES

CVAT_FRAME = re.compile(r"frame_\d{6}(\.\w+)?$")
"""CVAT names a video's frames like this, and exports all of them, labelled or not."""
UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}|[0-9a-f]{32})-")
"""Label Studio puts this before the name of an upload."""

_NUMBER = re.compile(r"(\d{1,18})")
_CAMERA = re.compile(r"(cam|camera|view)[ _-]?\d{1,2}(?!\d)")
_COUNTER_VALUES = 8
"""A number in the names that takes at least this many values may count frames.

One that takes fewer, and follows one that takes more, names a view or a variant of the same frame.
"""


class ClipFrame(NamedTuple):
    """A photo's place in a clip, which is a series of numbered photos such as the frames of one video."""

    folder: str
    clip: str
    """The file's name up to the frame number, or all of it if it has none."""
    number: int | None


def original_stem(file: str) -> str:
    """Returns a photo's name without its folder, its suffix, and what Roboflow or Label Studio added."""
    name = folded(file).rpartition("/")[2]
    stem, suffix = stem_and_suffix(name)
    if copy := ROBOFLOW_COPY.search(name):
        name = copy[1]
    elif suffix in PHOTO_SUFFIXES:
        name = stem
    return UPLOAD_PREFIX.sub("", name)


def frames_of(files: Sequence[str]) -> list[ClipFrame]:
    """Finds each file's clip and frame number. Several cameras' views of one moment are one frame."""
    # Split at the numbers, a name has its text at the even positions and its numbers at the odd ones.
    pieces = [_NUMBER.split(_without_camera(original_stem(file))) for file in files]
    named_alike = defaultdict(list)
    for photo, file in enumerate(files):
        folder = file.replace("\\", "/").rpartition("/")[0]
        text_between_numbers = tuple(pieces[photo][::2])
        named_alike[folder, text_between_numbers].append(photo)

    frames = {}
    for (folder, _), photos in named_alike.items():
        counter = _counter_position([pieces[photo] for photo in photos])
        for photo in photos:
            number = None if counter is None else int(pieces[photo][counter])
            frames[photo] = ClipFrame(folder, "".join(pieces[photo][:counter]), number)
    return [frames[photo] for photo in range(len(files))]


def _without_camera(stem: str) -> str:
    """Drops the camera's number, as in cam2, unless it is the only number in the name."""
    shorter = _CAMERA.sub(r"\1", stem)
    return shorter if _NUMBER.search(shorter) else stem


def _counter_position(names: list[list[str]]) -> int | None:
    """Finds which piece of these names counts the frames: the last number that takes many values."""
    positions = range(1, len(names[0]), 2)
    variety = {position: len({name[position] for name in names}) for position in positions}
    return max(
        reversed(positions), key=lambda position: min(variety[position], _COUNTER_VALUES), default=None
    )
