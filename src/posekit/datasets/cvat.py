"""Reads CVAT's XML 1.1, with skeletons or plain points."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.builder import NO_BOX
from posekit.datasets.cvat_photos import Photo, Shape, is_outside, photos_in
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import Status
from posekit.datasets.faults import refusal
from posekit.datasets.named_skeletons import skeleton_named, tidy_name
from posekit.datasets.reading import Reading, examples
from posekit.datasets.shapes import Box, Drawing, Point, drop_point, subjects_from_shapes
from posekit.datasets.subjects import UNLABELLED, LabelledPhoto, Subject, build_from_subjects


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def read_cvat(reading: Reading, documents: dict[Path, Element]) -> Dataset:
    reading.format = "cvat"
    photos: list[Photo] = []
    skeletons: dict[str, Skeleton] = {}
    for file in reading.in_split_order(list(documents)):
        with reading.noting_faults(file):
            own = photos_in(reading, file, documents[file])
            used = {shape.label for photo in own for shape in _tagged(photo, "skeleton")}
            for label, skeleton in _declared_skeletons(documents[file], used).items():
                first = skeletons.setdefault(label, skeleton)
                if set(first.names) != set(skeleton.names):
                    raise PosekitError(
                        f"Its skeleton {label!r} is not that of the other files.", "Export one project."
                    )
            photos += own

    source = next(iter(documents))
    plain_points = sorted({shape.label for photo in photos for shape in _tagged(photo, "points")})
    if any(_tagged(photo, "skeleton") for photo in photos):
        if plain_points:
            reading.notes.append(f"Left out the points that belong to no skeleton: {examples(plain_points)}.")
        _leave_out_stale_frames(reading, photos, "skeleton")
        labelled = _from_skeletons(reading, photos, skeletons)
    elif plain_points:
        _leave_out_stale_frames(reading, photos, "points")
        labelled = _from_plain_points(reading, photos)
    else:
        reading.raise_errors()
        cause = "It has no skeletons and no points, so no keypoints."
        raise refusal(source, cause, "Label with CVAT's skeleton tool.")
    dataset = build_from_subjects(reading, source, labelled, skeletons)
    # CVAT marks a shape as "semi-auto" once somebody has touched it.
    makers = {shape.get("source") for root in documents.values() for shape in root.iter("skeleton")}
    if makers == {"auto"}:
        note = "A model made these labels and nobody has changed any, so they may hold its mistakes."
        reading.notes.append(note)
        return replace(dataset, model_labelled=True)
    return dataset


def _tagged(photo: Photo, tag: str) -> list[Shape]:
    """Lists the photo's shapes of one XML tag: "skeleton", "points" or "box"."""
    return [shape for shape in photo.shapes if shape.element.tag == tag]


def _leave_out_stale_frames(reading: Reading, photos: Sequence[Photo], tag: str) -> None:
    """Leaves out the frames in which every shape only repeats its track's last keyframe, with a warning.

    CVAT copies that keyframe to the video's end, unless the track is switched to outside.
    """
    stale = Counter[Path]()
    left_out = Counter[Path]()
    for photo in photos:
        shapes = [shape for shape in _tagged(photo, tag) if not is_outside(shape.element)]
        if not any(shape.is_stale for shape in shapes):
            continue
        stale[photo.entry.source] += 1
        # A plain point that the labeller had no need to move has no keyframes of its own.
        if all(shape.is_stale for shape in shapes):
            photo.entry.status = Status.FAULTY
            left_out[photo.entry.source] += 1
    affected = stale if tag == "skeleton" else left_out
    for file, count in affected.items():
        total = sum(photo.entry.source == file for photo in photos)
        reading.warn(
            file,
            f"In {count} of {total} frames a track only repeats its last keyframe, so that pose is not used.",
            "End each track with a keyframe, or switch it to outside.",
        )


def _declared_skeletons(root: Element, labels: set[str]) -> dict[str, Skeleton]:
    """Builds the skeletons of these labels from the file's <meta> section."""
    declared = root.findall("meta//labels/label")
    skeletons = {}
    for label in labels:
        points = [entry.findtext("name", "") for entry in declared if entry.findtext("parent") == label]
        if names := list(dict.fromkeys(points)):
            drawings = (entry.findtext("svg") for entry in declared if entry.findtext("name") == label)
            skeletons[label] = skeleton_named(names, _edges(next(drawings, None) or "", names))
    return skeletons


def _edges(drawing: str, names: list[str]) -> list[tuple[int, int]]:
    """Reads a skeleton's edges from its SVG drawing, the only place where CVAT keeps them."""
    try:
        shapes = list(ElementTree.fromstring(f"<svg>{drawing}</svg>").iter())
    except ElementTree.ParseError as error:
        raise PosekitError(f"The skeleton's <svg> is damaged: {error}.", "Export the labels again.") from None
    joints = {
        shape.get("data-node-id"): names.index(shape.get("data-label-name"))
        for shape in shapes
        if shape.get("data-label-name") in names
    }
    lines = [shape for shape in shapes if shape.get("data-node-to")]
    ends = [(line.get("data-node-from"), line.get("data-node-to")) for line in lines]
    return [(joints[start], joints[end]) for start, end in ends if start in joints and end in joints]


def _from_skeletons(
    reading: Reading, photos: Sequence[Photo], skeletons: dict[str, Skeleton]
) -> list[LabelledPhoto]:
    labelled = []
    for photo in photos:
        with reading.noting_faults(photo.entry.source, photo.entry.name):
            # A tracked box has keyframes of its own, and need not fit the pose between them.
            boxes = {
                shape.group: _corners(shape.element)
                for shape in _tagged(photo, "box")
                if shape.group and "frame" not in shape.element.attrib
            }
            subjects = []
            for shape in _tagged(photo, "skeleton"):
                points = _skeleton_points(shape.element, skeletons.get(shape.label))
                box = boxes.get(shape.group or "", NO_BOX)
                subjects.append(Subject(shape.label, box, points, is_ignored=shape.is_stale))
            labelled.append(LabelledPhoto(photo.entry, subjects))
    return labelled


def _skeleton_points(element: Element, skeleton: Skeleton | None) -> dict[str, tuple[float, float, int]]:
    points = {}
    for point in element.iterfind("points"):
        name = tidy_name(point.attrib["label"])
        if skeleton and name not in skeleton.names:
            raise PosekitError(f"The point {name!r} is not in its skeleton.", "Export the labels again.")
        if "1" in (element.get("outside"), point.get("outside")):
            points[name] = UNLABELLED
        else:
            ((x, y),) = _positions(point)
            points[name] = (x, y, _visibility(point))
    return points


def _from_plain_points(reading: Reading, photos: Sequence[Photo]) -> list[LabelledPhoto]:
    """Groups points that were placed without the skeleton tool into subjects.

    A label either names one keypoint, or a subject whose points were all clicked into one shape.
    """
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for photo in photos:
        for shape in _tagged(photo, "points"):
            point_count = shape.element.get("points", "").count(",")  # they are written as x,y;x,y
            counts[shape.label][point_count] += 1
    usual_counts = [own.most_common(1)[0][0] for own in counts.values()]
    shapes_are_subjects = any(count > 1 for count in usual_counts)

    drawings = []
    for photo in photos:
        drawing = Drawing(photo.entry, photo.entry.name, [])
        with reading.noting_faults(photo.entry.source, photo.entry.name):
            for position, (element, label, group, _) in enumerate(photo.shapes):
                if is_outside(element) or photo.entry.status is Status.FAULTY:
                    continue
                if element.tag == "box":
                    box_group = None if shapes_are_subjects else group
                    drawing.shapes.append(Box(label, _corners(element), box_group))
                elif element.tag == "points" and not (label and element.get("points")):
                    drop_point(reading, drawing, "position" if label else "label")
                elif element.tag == "points":
                    own_group = position if shapes_are_subjects else group
                    for x, y in _positions(element):
                        drawing.shapes.append(Point(tidy_name(label), x, y, _visibility(element), own_group))
            drawings.append(drawing)
    return subjects_from_shapes(reading, drawings, numbered=shapes_are_subjects)


def _positions(element: Element) -> list[tuple[float, float]]:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";"))
    return [(float(x), float(y)) for x, y in pairs]


def _visibility(element: Element) -> int:
    return 1 if element.get("occluded") == "1" else 2


def _corners(box: Element) -> list[float]:
    return [float(box.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")]
