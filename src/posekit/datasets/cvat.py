"""CVAT's XML 1.1, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.builder import NO_BOX, VIDEO_FRAME, SplitBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import refusal
from posekit.datasets.folder import split_named
from posekit.datasets.named_skeletons import in_settled_order, skeleton_named, tidy_name
from posekit.datasets.reading import Reading


class _Photo(NamedTuple):
    name: str
    number: str
    subset: str
    size: tuple[str | None, str | None]
    is_frame: bool
    people: Sequence[tuple[str | None, Element, Element | None]]
    """Label, skeleton, and the box grouped with it."""


def read_cvat(reading: Reading, documents: dict[Path, Element]) -> Dataset:
    reading.format = "cvat"
    builders: dict[str, SplitBuilder] = {}
    for file_split, file in reading.one_file_a_split(list(documents)).items():
        with reading.noting_faults(file):
            photos = [*_images(documents[file]), *_frames(documents[file])]
            _note_unlabelled_frames(reading, documents[file], len(photos))
            labels, skeleton = _chosen_skeleton(reading, file, documents[file], photos)
            joints = {name: index for index, name in enumerate(skeleton.names)}
            # A project's tasks each count their photos from 0, and then the numbers are no ids.
            numbered = len({photo.number for photo in photos}) == len(photos)
            for photo in photos:
                split = split_named(photo.subset) or file_split
                if split not in builders:
                    builders[split] = SplitBuilder(reading, file, split, skeleton)
                elif builders[split].skeleton != skeleton:
                    raise refusal(
                        file,
                        f"Its skeleton is not that of {builders[split].source}.",
                        "Export them as one project.",
                    )
                with reading.noting_faults(file, photo.name):
                    photo_id = int(photo.number) if numbered else None
                    name = (
                        f"{photo.subset}/{photo.name}"
                        if photo.subset and "/" not in photo.name
                        else photo.name
                    )
                    index = builders[split].add_photo(name, photo_id, photo.size, needs_people=photo.is_frame)
                    for label, person, box in photo.people:
                        if label in labels:
                            corners = (
                                NO_BOX
                                if box is None
                                else [box.attrib[key] for key in ("xtl", "ytl", "xbr", "ybr")]
                            )
                            builders[split].add_person(index, _points(person, joints), corners)
    return reading.dataset({split: builder.build() for split, builder in builders.items()})


def _images(root: Element) -> Iterator[_Photo]:
    of_video = root.findtext("meta/*/mode") == "interpolation"
    for position, image in enumerate(root.iterfind("image")):
        name = image.attrib["name"]
        boxes = {box.get("group_id"): box for box in image.iterfind("box") if box.get("group_id", "0") != "0"}
        people = [
            (person.get("label"), person, boxes.get(person.get("group_id")))
            for person in image.iterfind("skeleton")
        ]
        size, is_frame = (image.get("width"), image.get("height")), of_video or bool(VIDEO_FRAME.search(name))
        yield _Photo(name, image.get("id", str(position)), image.get("subset", ""), size, is_frame, people)


def _frames(root: Element) -> Iterator[_Photo]:
    people = defaultdict(list)
    for track in root.iterfind("track"):
        for person in track.iterfind("skeleton"):
            people[track.get("subset", ""), int(person.attrib["frame"])].append(
                (track.get("label"), person, None)
            )
    for subset, number in sorted(people):
        yield _Photo(f"frame_{number:06}", str(number), subset, (None, None), True, people[subset, number])


def _note_unlabelled_frames(reading: Reading, root: Element, listed: int) -> None:
    """A video task lists only the frames that its tracks touch."""
    frames = root.findtext("meta/*/size", "")
    if root.find("track") is not None and frames.isdecimal() and int(frames) > listed:
        reading.notes.append(f"Left out {int(frames) - listed} frames that nobody labelled.")


def _chosen_skeleton(
    reading: Reading, file: Path, root: Element, photos: list[_Photo]
) -> tuple[list[str], Skeleton]:
    used: dict[str, set[str]] = defaultdict(set)
    for photo in photos:
        for label, person, _ in photo.people:
            used[str(label)].update(point.attrib["label"] for point in person.iterfind("points"))
    if not used:
        raise refusal(file, "It has no skeletons, so no keypoints.", "Label with CVAT's skeleton tool.")
    declared = root.findall("meta//labels/label")
    names = {}
    for label, points in used.items():
        listed = [entry.findtext("name", "") for entry in declared if entry.findtext("parent") == label]
        names[label] = list(dict.fromkeys(listed)) or in_settled_order(points)
    chosen = reading.chosen_categories(file, {label: (label, joints) for label, joints in names.items()})
    drawing = next((entry.findtext("svg") for entry in declared if entry.findtext("name") == chosen[0]), None)
    return chosen, skeleton_named(names[chosen[0]], _edges(drawing or "", names[chosen[0]]))


def _edges(drawing: str, names: list[str]) -> list[tuple[int, int]]:
    """CVAT keeps the edges only in the skeleton's SVG drawing."""
    try:
        shapes = list(ElementTree.fromstring(f"<svg>{drawing}</svg>").iter())
    except ElementTree.ParseError as error:
        raise PosekitError(f"The skeleton's <svg> is damaged: {error}. Export the labels again.") from None
    joints = {
        shape.get("data-node-id"): names.index(shape.get("data-label-name"))
        for shape in shapes
        if shape.get("data-label-name") in names
    }
    ends = [
        (shape.get("data-node-from"), shape.get("data-node-to"))
        for shape in shapes
        if shape.get("data-node-to")
    ]
    return [(joints[start], joints[end]) for start, end in ends if start in joints and end in joints]


def _points(person: Element, joints: dict[str, int]) -> list[float]:
    values = [0.0] * 3 * len(joints)
    for point in person.iterfind("points"):
        if (name := tidy_name(point.attrib["label"])) not in joints:
            raise PosekitError(f"The point {name!r} is not in its skeleton. Export the labels again.")
        if "1" not in (person.get("outside"), point.get("outside")):
            x, y = map(float, point.attrib["points"].split(","))
            values[3 * joints[name] : 3 * joints[name] + 3] = x, y, 1 if point.get("occluded") == "1" else 2
    return values
