"""Draft labels as the files that posekit, CVAT and Label Studio import."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import orjson

from posekit.core.geometry import box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeleton import Skeleton
from posekit.labelling.drafts import Draft

MODEL_VERSION = "posekit"
"""Label Studio shows this beside each of the model's predictions."""


@dataclass(frozen=True)
class DraftedPhoto:
    name: str
    size: tuple[int, int]
    draft: Draft | None
    """None for a photo that is left blank."""


@dataclass(frozen=True)
class Project:
    name: str
    """Of its folder."""
    subject: str
    skeleton: Skeleton | None
    photos: Sequence[DraftedPhoto]


@dataclass(frozen=True)
class LabelFormat:
    photo_folder: str
    files: Callable[[Project], dict[str, bytes]]
    """Gives each label file's path and content."""


def _coco_files(project: Project) -> dict[str, bytes]:
    images = []
    annotations: list[dict[str, Any]] = []
    for number, photo in enumerate(project.photos, start=1):
        width, height = photo.size
        image = {"id": number, "file_name": photo.name, "width": width, "height": height}
        images.append(image | {"labelled": photo.draft is not None})
        for row in _coco_rows(photo.draft) if photo.draft else ():
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **row})
    category: dict[str, Any] = {"id": 1, "name": project.subject, "supercategory": "", "keypoints": []}
    if skeleton := project.skeleton:
        edges = [[first + 1, second + 1] for first, second in skeleton.edges]
        category |= {"keypoints": skeleton.names, "skeleton": edges, "sigmas": skeleton.sigmas}
    info = {"description": "Model-labelled with posekit", "model_labelled": True}
    document = {"info": info, "images": images, "annotations": annotations, "categories": [category]}
    return {"annotations/person_keypoints_default.json": orjson.dumps(document)}


def _coco_rows(draft: Draft) -> Iterator[dict[str, Any]]:
    for xy, visibility, unsure, box, score in zip(*draft.to_lists(), strict=True):
        size = box_sizes(np.array(box))
        points = [[round(x, 3), round(y, 3), flag] for (x, y), flag in zip(xy, visibility, strict=True)]
        row = {
            "keypoints": [value for point in points for value in point],
            "num_keypoints": sum(flag > 0 for flag in visibility),
            "bbox": np.round([*box[:2], *size], 3).tolist(),
            "area": round(AREA_PER_BOX * float(size.prod()), 1),
            "iscrowd": 0,
            "segmentation": [],
        }
        extras = {
            "unsure": np.flatnonzero(unsure).tolist(),
            "score": not math.isnan(score) and round(score, 4),
        }
        yield row | {name: value for name, value in extras.items() if value}


def _cvat_files(project: Project) -> dict[str, bytes]:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    for tag, text in {"name": project.name, "size": len(project.photos), "mode": "annotation"}.items():
        SubElement(task, tag).text = str(text)
    labels, names = SubElement(task, "labels"), project.skeleton.names if project.skeleton else ()
    if project.skeleton:
        _cvat_label(labels, name=project.subject, type="skeleton", svg=_cvat_drawing(project.skeleton))
        _cvat_label(labels, name=f"{project.subject}_box", type="rectangle")
    for name in names:
        _cvat_label(labels, name=name, type="points", parent=project.subject)
    for number, photo in enumerate(project.photos):
        width, height = map(str, photo.size)
        image = SubElement(root, "image", id=str(number), name=photo.name, width=width, height=height)
        for group, (xy, visibility, box) in enumerate(_subjects(photo), start=1):
            shared = {"source": "auto", "z_order": "0", "group_id": str(group)}
            corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), (f"{value:.3f}" for value in box), strict=True))
            SubElement(image, "box", corners | shared, label=f"{project.subject}_box", occluded="0")
            shape = SubElement(image, "skeleton", shared, label=project.subject)
            for name, point, flag in zip(names, xy, visibility, strict=True):
                # A hidden point still needs a place, from which the labeller can drag it.
                x, y = point if flag else ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
                state = {"outside": str(int(flag == 0)), "occluded": str(int(flag == 1))}
                SubElement(shape, "points", state, label=name, source="auto", points=f"{x:.3f},{y:.3f}")
    return {"annotations.xml": _xml(root)}


def _cvat_label(labels: Element, **fields: str) -> None:
    label = SubElement(labels, "label")
    for tag, text in (fields | {"attributes": ""}).items():
        SubElement(label, tag).text = text


def _cvat_drawing(skeleton: Skeleton) -> str:
    """CVAT keeps a skeleton's edges in an SVG, whose points here lie on a circle."""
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
        address = f"/data/local-files/?d={quote(f'{project.name}/images/{photo.name}')}"
        task: dict[str, Any] = {"id": number, "data": {"image": address}}
        if photo.draft is not None:
            task["predictions"] = [{"model_version": MODEL_VERSION, "result": [*_regions(project, photo)]}]
        tasks.append(task)
    view = Element("View")
    names = project.skeleton.names if project.skeleton else ()
    for tag, name, values in (
        ("RectangleLabels", "box", [project.subject]),
        ("KeyPointLabels", "joint", names),
    ):
        control = SubElement(view, tag, name=name, toName="image")
        for value in values:
            SubElement(control, "Label", value=value)
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    return {"tasks.json": orjson.dumps(tasks), "labeling_config.xml": _xml(view, declared=False)}


def _regions(project: Project, photo: DraftedPhoto) -> Iterator[dict[str, Any]]:
    assert project.skeleton is not None
    (width, height), percent = photo.size, 100 / np.array(photo.size)
    shared = {"to_name": "image", "original_width": width, "original_height": height, "image_rotation": 0}
    for number, (xy, visibility, box) in enumerate(_subjects(photo)):
        (left, top), (across, down) = (box[:2] * percent).tolist(), (box_sizes(box) * percent).tolist()
        value = {"x": left, "y": top, "width": across, "height": down, "rotation": 0}
        owner = f"subject{number}"
        kind = {"id": owner, "type": "rectanglelabels", "from_name": "box"}
        yield shared | kind | {"value": value | {"rectanglelabels": [project.subject]}}
        for joint in np.flatnonzero(visibility).tolist():
            x, y = (xy[joint] * percent).tolist()
            kind = {
                "id": f"{owner}_{joint}",
                "type": "keypointlabels",
                "from_name": "joint",
                "parentID": owner,
            }
            point = {"x": x, "y": y, "width": 0.3, "keypointlabels": [project.skeleton.names[joint]]}
            yield shared | kind | {"value": point}


def _subjects(photo: DraftedPhoto) -> Iterator[tuple[Any, Any, Any]]:
    """Give the poses without the regions to ignore, which would only be in a labeller's way."""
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
