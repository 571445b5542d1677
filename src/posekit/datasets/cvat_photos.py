"""Lists the photos of a CVAT XML file with their shapes, whether it is for images or for video."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from posekit.core.words import counted
from posekit.datasets.clips import CVAT_FRAME
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import refusal
from posekit.datasets.folder import split_named, stem_and_suffix, walk
from posekit.datasets.reading import Reading
from posekit.media.photos import PHOTO_SUFFIXES


class Shape(NamedTuple):
    """A skeleton, box or set of points on one photo. Shapes that the labeller grouped share a `group`."""

    element: Element
    label: str
    group: str | None
    is_stale: bool = False
    """True if it only repeats the last keyframe of a track that was never ended."""


class Photo(NamedTuple):
    entry: PhotoEntry
    shapes: list[Shape]


def photos_in(reading: Reading, file: Path, root: Element) -> list[Photo]:
    """Lists the photos of one XML file: its <image> elements, and the frames of its <track> elements."""
    photos = [*_images(reading, file, root), *_frames(reading, file, root)]
    # A project's tasks each count their photos from 0, and then the numbers are no ids.
    if len({photo.entry.id for photo in photos}) < len(photos):
        for photo in photos:
            photo.entry.id = None
    return photos


def is_outside(element: Element) -> bool:
    """Tells whether a shape is switched off. A skeleton also is when all its points are."""
    points = element.findall("points")
    return element.get("outside") == "1" or (bool(points) and all(map(is_outside, points)))


def _group(element: Element) -> str | None:
    return None if element.get("group_id", "0") == "0" else element.get("group_id")


def _entry(reading: Reading, file: Path, name: str, number: int, subset: str, status: Status) -> PhotoEntry:
    if subset and "/" not in name:
        name = f"{subset}/{name}"
    split = split_named(subset) or reading.split_of(file)
    return PhotoEntry(name, file, split, number, status=status)


def _images(reading: Reading, file: Path, root: Element) -> Iterator[Photo]:
    of_video = root.findtext("meta/*/mode") == "interpolation"
    for position, image in enumerate(root.iterfind("image")):
        name = image.attrib["name"]
        status = Status.PROBABLY_NOT_DONE if of_video or CVAT_FRAME.search(name) else Status.UNKNOWN
        if len(image) and status is Status.UNKNOWN:  # any shape or tag shows that somebody looked at it
            status = Status.DONE
        entry = _entry(reading, file, name, int(image.get("id", position)), image.get("subset", ""), status)
        entry.size = (float(image.get("width") or 0), float(image.get("height") or 0))
        yield Photo(entry, [Shape(element, element.get("label", ""), _group(element)) for element in image])


def _frames(reading: Reading, file: Path, root: Element) -> Iterator[Photo]:
    """Yields the frames of a video export that have more than boxes on them."""
    shapes = defaultdict(list)
    for track in root.iterfind("track"):
        for frame, shape in _shapes_of_track(track):
            shapes[track.get("subset", ""), frame].append(shape)
    frames = sorted(key for key, own in shapes.items() if any(shape.element.tag != "box" for shape in own))
    if not frames:
        return
    length = root.findtext("meta/*/size", "")
    if length.isdecimal() and int(length) > len(frames):
        reading.notes.append(f"Left out {counted(int(length) - len(frames), 'frame')} that nobody labelled.")
    photo_names = _photos_of_task(reading, file, root, last_frame=max(frame for _, frame in frames))
    for subset, frame in frames:
        name = photo_names[frame] if photo_names else f"frame_{frame:06}"
        entry = _entry(reading, file, name, frame, subset, Status.PROBABLY_NOT_DONE)
        yield Photo(entry, shapes[subset, frame])


def _shapes_of_track(track: Element) -> Iterator[tuple[int, Shape]]:
    """Yields each frame number of a track with its shape, marking those that repeat the last keyframe."""
    elements = sorted(track.iterfind("*[@frame]"), key=lambda element: int(element.attrib["frame"]))
    keyframes = [index for index, element in enumerate(elements) if _is_keyframe(element)]
    last_keyframe = max(keyframes, default=len(elements))
    for index, element in enumerate(elements):
        is_stale = index > last_keyframe and _positions(element) == _positions(elements[last_keyframe])
        yield int(element.attrib["frame"]), Shape(element, track.get("label", ""), _group(track), is_stale)


def _is_keyframe(element: Element) -> bool:
    """Tells whether a shape is a keyframe, or any point of it is, as a skeleton's points have their own."""
    return any(part.get("keyframe") == "1" for part in element.iter())


def _positions(element: Element) -> list[str | None]:
    return [part.get("points") for part in element.iter()]


def _photos_of_task(reading: Reading, file: Path, root: Element, last_frame: int) -> list[str]:
    """Names each frame's photo, if a task of photos was exported for video and they kept their own names."""
    if root.findtext("meta/*/mode") != "annotation":
        return []
    names = sorted(
        Path(folder, name).relative_to(file.parent).as_posix()
        for folder, names in walk(file.parent)
        for name in names
        if stem_and_suffix(name)[1] in PHOTO_SUFFIXES
    )
    if not names or any(CVAT_FRAME.search(name) for name in names):
        return []
    if str(len(names)) != root.findtext("meta/*/size") or last_frame >= len(names):
        cause = "It is a task of photos exported for video, so it has frame numbers in place of their names."
        raise refusal(file, cause, "Export it as 'CVAT for images'.")
    reading.notes.append(
        "The labels have only frame numbers, so the photos were taken in the order of their names, as CVAT "
        "does by default. If the task was sorted otherwise, export it as 'CVAT for images'."
    )
    return names
