"""Converts draft labels to the files that posekit, CVAT and Label Studio import."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.geometry import box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeleton import Skeleton
from posekit.labelling.drafts import Draft

MODEL_VERSION = "posekit"
"""Label Studio shows this beside each of the model's predictions."""
_LABEL_STUDIO_POINT_WIDTH = 0.3
"""The size of a keypoint's dot in Label Studio, in percent of the photo's width."""


@dataclass(frozen=True)
class DraftedPhoto:
    """A picture that was saved in the new data set, with its labels."""

    name: str
    """Its path below the format's photo folder."""
    size: tuple[int, int]
    """Its width and height, in pixels."""
    draft: Draft | None
    """Its labels, or None if it is left blank."""


@dataclass(frozen=True)
class Project:
    """Everything that the label files of the new data set describe."""

    name: str
    """The name of the output folder."""
    subject: str
    """The name of the category, such as "person"."""
    skeleton: Skeleton | None
    """The skeleton, or None if there is neither a model nor earlier labels to take one from."""
    photos: Sequence[DraftedPhoto]

    @property
    def keypoint_names(self) -> Sequence[str]:
        return () if self.skeleton is None else self.skeleton.names


@dataclass(frozen=True)
class LabelFormat:
    """How a data set is laid out for one labelling tool."""

    photo_folder: str
    """The folder for the pictures, below the output folder."""
    files: Callable[[Project], dict[str, bytes]]
    """A function that returns the content of each label file, by its path."""


def _coco_files(project: Project) -> dict[str, bytes]:
    images = []
    annotations: list[dict[str, Any]] = []
    for number, photo in enumerate(project.photos, start=1):
        width, height = photo.size
        image = {"id": number, "file_name": photo.name, "width": width, "height": height}
        images.append(image | {"labelled": photo.draft is not None})
        if photo.draft is not None:
            for row in _coco_rows(photo.draft):
                annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **row})
    category: dict[str, Any] = {"id": 1, "name": project.subject, "supercategory": "", "keypoints": []}
    skeleton = project.skeleton
    if skeleton is not None:
        edges = [[first + 1, second + 1] for first, second in skeleton.edges]
        category |= {"keypoints": skeleton.names, "skeleton": edges, "sigmas": skeleton.sigmas}
    info = {"description": "Model-labelled with posekit", "model_labelled": True}
    document = {"info": info, "images": images, "annotations": annotations, "categories": [category]}
    return {"annotations/person_keypoints_default.json": orjson.dumps(document)}


def _coco_rows(draft: Draft) -> Iterator[dict[str, Any]]:
    for xy, visibility, unsure, box, score in zip(*draft.to_lists(), strict=True):
        size = box_sizes(np.array(box))
        keypoints = []
        for (x, y), flag in zip(xy, visibility, strict=True):
            keypoints += [round(x, 3), round(y, 3), flag]
        row: dict[str, Any] = {
            "keypoints": keypoints,
            "num_keypoints": sum(flag > 0 for flag in visibility),
            "bbox": np.round([*box[:2], *size], 3).tolist(),
            "area": round(AREA_PER_BOX * float(size.prod()), 1),
            "iscrowd": 0,
            "segmentation": [],
        }
        if any(unsure):
            row["unsure"] = np.flatnonzero(unsure).tolist()
        if not math.isnan(score) and round(score, 4) != 0:
            row["score"] = round(score, 4)
        yield row


def _cvat_files(project: Project) -> dict[str, bytes]:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    _cvat_task(SubElement(root, "meta"), project)
    for number, photo in enumerate(project.photos):
        width, height = map(str, photo.size)
        image = SubElement(root, "image", id=str(number), name=photo.name, width=width, height=height)
        for group, (xy, visibility, box) in enumerate(_subjects(photo), start=1):
            _cvat_subject(image, project, group, xy, visibility, box)
    return {"annotations.xml": _xml(root)}


def _cvat_task(meta: Element, project: Project) -> None:
    """Add the task's description, which declares the kinds of label."""
    task = SubElement(meta, "task")
    SubElement(task, "name").text = project.name
    SubElement(task, "size").text = str(len(project.photos))
    SubElement(task, "mode").text = "annotation"
    labels = SubElement(task, "labels")
    if project.skeleton is not None:
        _cvat_label(labels, name=project.subject, type="skeleton", svg=_cvat_drawing(project.skeleton))
        _cvat_label(labels, name=f"{project.subject}_box", type="rectangle")
    for name in project.keypoint_names:
        _cvat_label(labels, name=name, type="points", parent=project.subject)


def _cvat_subject(
    image: Element, project: Project, group: int, xy: Array, visibility: Array, box: Array
) -> None:
    """Add one subject's box and skeleton, which share a group id."""
    x1, y1, x2, y2 = box
    shared = {"source": "auto", "z_order": "0", "group_id": str(group)}
    corners = {"xtl": f"{x1:.3f}", "ytl": f"{y1:.3f}", "xbr": f"{x2:.3f}", "ybr": f"{y2:.3f}"}
    SubElement(image, "box", corners | shared, label=f"{project.subject}_box", occluded="0")
    shape = SubElement(image, "skeleton", shared, label=project.subject)
    # An unlabelled point still needs a position, from which the labeller can drag it.
    centre = ((x1 + x2) / 2, (y1 + y2) / 2)
    for name, point, flag in zip(project.keypoint_names, xy, visibility, strict=True):
        x, y = point if flag else centre
        state = {"outside": "1" if flag == 0 else "0", "occluded": "1" if flag == 1 else "0"}
        SubElement(shape, "points", state, label=name, source="auto", points=f"{x:.3f},{y:.3f}")


def _cvat_label(labels: Element, **fields: str) -> None:
    label = SubElement(labels, "label")
    for tag, text in (fields | {"attributes": ""}).items():
        SubElement(label, tag).text = text


def _cvat_drawing(skeleton: Skeleton) -> str:
    """Return the SVG in which CVAT keeps a skeleton's edges. The points lie on a circle, in 100x100 units."""
    angles = np.linspace(0, 2 * np.pi, len(skeleton), endpoint=False)
    places = [(f"{50 + 40 * math.sin(angle):.1f}", f"{50 - 40 * math.cos(angle):.1f}") for angle in angles]
    shapes = []
    for first, second in skeleton.edges:
        ends = dict(zip(("x1", "y1", "x2", "y2"), (*places[first], *places[second]), strict=True))
        nodes = {"data-type": "edge", "data-node-from": str(first + 1), "data-node-to": str(second + 1)}
        shapes.append(Element("line", ends | nodes))
    for number, (name, (x, y)) in enumerate(zip(skeleton.names, places, strict=True), start=1):
        node = {"data-element-id": str(number), "data-node-id": str(number), "data-label-name": name}
        shapes.append(Element("circle", {"r": "0.75", "cx": x, "cy": y, "data-type": "element node"} | node))
    return "\n".join(tostring(shape, "unicode", short_empty_elements=False) for shape in shapes)


def _label_studio_files(project: Project) -> dict[str, bytes]:
    tasks = []
    for number, photo in enumerate(project.photos, start=1):
        path = quote(f"{project.name}/images/{photo.name}")
        task: dict[str, Any] = {"id": number, "data": {"image": f"/data/local-files/?d={path}"}}
        if photo.draft is not None:
            regions = list(_label_studio_regions(project, photo))
            task["predictions"] = [{"model_version": MODEL_VERSION, "result": regions}]
        tasks.append(task)
    return {"tasks.json": orjson.dumps(tasks), "labeling_config.xml": _label_studio_config(project)}


def _label_studio_config(project: Project) -> bytes:
    """Return the XML that sets up Label Studio's editor for boxes and keypoints."""
    view = Element("View")
    boxes = SubElement(view, "RectangleLabels", name="box", toName="image")
    SubElement(boxes, "Label", value=project.subject)
    keypoints = SubElement(view, "KeyPointLabels", name="joint", toName="image")
    for name in project.keypoint_names:
        SubElement(keypoints, "Label", value=name)
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    return _xml(view, declared=False)


def _label_studio_regions(project: Project, photo: DraftedPhoto) -> Iterator[dict[str, Any]]:
    """Yield each subject's box, and then its keypoints as children of it, in percent of the photo's size."""
    width, height = photo.size
    percent_per_pixel = 100 / np.array(photo.size)
    shared = {"to_name": "image", "original_width": width, "original_height": height, "image_rotation": 0}
    for number, (xy, visibility, box) in enumerate(_subjects(photo)):
        box_id = f"subject{number}"
        left, top = (box[:2] * percent_per_pixel).tolist()
        box_width, box_height = (box_sizes(box) * percent_per_pixel).tolist()
        rectangle = {"x": left, "y": top, "width": box_width, "height": box_height, "rotation": 0}
        yield {
            **shared,
            "id": box_id,
            "type": "rectanglelabels",
            "from_name": "box",
            "value": {**rectangle, "rectanglelabels": [project.subject]},
        }
        for joint in np.flatnonzero(visibility).tolist():
            x, y = (xy[joint] * percent_per_pixel).tolist()
            name = project.keypoint_names[joint]
            yield {
                **shared,
                "id": f"{box_id}_{joint}",
                "type": "keypointlabels",
                "from_name": "joint",
                "parentID": box_id,
                "value": {"x": x, "y": y, "width": _LABEL_STUDIO_POINT_WIDTH, "keypointlabels": [name]},
            }


def _subjects(photo: DraftedPhoto) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each subject's keypoints, visibility and box. Regions to ignore would only hinder a labeller."""
    if photo.draft is not None:
        posed = photo.draft[photo.draft.posed]
        yield from zip(posed.xy, posed.visibility, posed.boxes, strict=True)


def _xml(root: Element, declared: bool = True) -> bytes:
    indent(root)
    return tostring(root, "utf-8", xml_declaration=declared)


FORMATS = {
    "coco": LabelFormat("images/default", _coco_files),
    "cvat": LabelFormat("images", _cvat_files),
    "label-studio": LabelFormat("images", _label_studio_files),
}
