"""Reads Label Studio's JSON and JSON-MIN exports."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from posekit.core.errors import PosekitError
from posekit.datasets.builder import NO_BOX
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import refusal
from posekit.datasets.folder import stem_and_suffix
from posekit.datasets.named_skeletons import tidy_name
from posekit.datasets.reading import Reading
from posekit.datasets.shapes import Box, Drawing, Point, drop_point, subjects_from_shapes
from posekit.datasets.subjects import build_from_subjects
from posekit.media.photos import PHOTO_SUFFIXES

Entry = dict[str, Any]

_POINT_TYPES = ("keypointlabels", "keypoint")
_BOX_TYPES = ("rectanglelabels", "rectangle")


def is_label_studio(document: Any) -> bool:
    if isinstance(document, dict):  # a cloud storage holds one file for each task
        return "data" in document and "annotations" in document
    if not isinstance(document, list):
        return False
    tasks = [task for task in document if isinstance(task, dict)]
    return any("data" in task for task in tasks[:10]) or any("annotation_id" in task for task in tasks)


def read_label_studio(reading: Reading, documents: dict[Path, Any]) -> Dataset:
    reading.format = "label-studio"
    tasks = {file: _tasks(documents[file]) for file in reading.in_split_order(list(documents))}
    entries = [task for own in tasks.values() for task in own if isinstance(task, dict)]
    # Once anybody has begun to label, a prediction that they have not accepted is no label.
    has_annotations = any(task.get("annotations") for task in entries)
    model_labelled = not has_annotations and any(task.get("predictions") for task in entries)
    if model_labelled:
        reading.notes.append("No task has been submitted, so these labels are a model's predictions.")
    drawings = []
    for file, own in tasks.items():
        for position, task in enumerate(own):
            task_id = task.get("id", position) if isinstance(task, dict) else position
            place = f"task {task_id}"
            with reading.noting_faults(file, place):
                labelled = task | {"annotations": task.get("predictions")} if model_labelled else task
                drawings.append(_drawing(reading, file, place, labelled))
    source = next(iter(documents))
    if not any(isinstance(shape, Point) for drawing in drawings for shape in drawing.shapes):
        reading.raise_errors()
        raise refusal(source, "It has no keypoints.", "Label with KeyPointLabels, and export as JSON.")
    dataset = build_from_subjects(reading, source, subjects_from_shapes(reading, drawings), {}, relative=True)
    return replace(dataset, model_labelled=model_labelled)


def _tasks(document: Any) -> list[Any]:
    """Gives the tasks in the full export's form. JSON-MIN has one flat row for each annotation."""
    if isinstance(document, dict):
        return [document]
    if any(isinstance(task, dict) and "data" in task and "annotation_id" not in task for task in document):
        return document
    tasks: dict[str, Entry] = {}
    for position, row in enumerate(document):
        task_id = row.get("id", position)
        task = tasks.setdefault(str(task_id), {"id": task_id, "data": row, "annotations": []})
        items = list(_regions_in_row(row))
        if items:  # a skipped task looks like an empty one here
            task["annotations"].append({"result": items})
    return list(tasks.values())


def _regions_in_row(row: Entry) -> Iterator[Entry]:
    """Yields the points and boxes of a JSON-MIN row, in the full export's form."""
    for values in row.values():
        if not isinstance(values, list):
            continue
        for value in values:
            if isinstance(value, dict) and "original_width" in value and value.keys() & {"x", *_POINT_TYPES}:
                kind = "rectanglelabels" if "height" in value else "keypointlabels"
                yield value | {"type": kind, "value": value}


def _drawing(reading: Reading, file: Path, place: str, task: Entry) -> Drawing:
    """Reads one task: its annotation that is marked as ground truth, or else its last one."""
    name = _photo_name(task["data"])
    entry = PhotoEntry(name, file, reading.split_of(file), task.get("id"), is_upload=True)
    drawing = Drawing(entry, place, [])
    done = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
    if not done:
        entry.status = Status.NOT_DONE
        return drawing
    ground_truths = [annotation for annotation in done if annotation.get("ground_truth")]
    chosen = ground_truths[-1] if ground_truths else done[-1]
    items = chosen["result"]
    sized = next((item for item in items if "original_width" in item), None)
    if sized:
        entry.size = (sized["original_width"], sized["original_height"])
    _add_shapes(reading, drawing, items)
    if not drawing.shapes and any(item.get("type") in _POINT_TYPES for item in items):
        entry.status = Status.FAULTY  # its subject's only points were dropped
    return drawing


def _add_shapes(reading: Reading, drawing: Drawing, items: list[Entry]) -> None:
    """Adds an annotation's boxes and points. A point belongs to its parent box, or to one related to it."""
    box_ids = {item.get("id") for item in items if item.get("type") in _BOX_TYPES}
    related_box = _related_boxes(items, box_ids)
    # With separate KeyPoint and Labels tags, a region's label is a second item with the same id.
    labels = {item.get("id"): item["value"].get("labels") for item in items if item.get("type") == "labels"}
    for item in items:
        kind = item.get("type")
        if kind not in (*_POINT_TYPES, *_BOX_TYPES):
            continue
        value = item.get("value") or {}
        own_labels = value.get(kind) or labels.get(item.get("id")) or ()
        label = str(next(iter(own_labels), ""))
        if kind in _BOX_TYPES:
            drawing.shapes.append(Box(label, _corners(value), item.get("id")))
        elif not label.strip():
            drop_point(reading, drawing, "label")
        elif any(value.get(axis) is None or math.isnan(float(value[axis])) for axis in "xy"):
            drop_point(reading, drawing, "position")
        else:
            parent = item.get("parentID")
            group = parent if parent is not None and parent in box_ids else related_box.get(item.get("id"))
            x, y = float(value["x"]) / 100, float(value["y"]) / 100  # from percentages
            drawing.shapes.append(Point(tidy_name(label), x, y, 2, group))


def _related_boxes(items: list[Entry], box_ids: set[Any]) -> dict[Any, Any]:
    """Maps a region's id to the box that a relation joins it to, in either direction."""
    related = {}
    for item in items:
        if item.get("type") != "relation":
            continue
        start, end = item["from_id"], item["to_id"]
        if end in box_ids:
            related[start] = end
        if start in box_ids:
            related[end] = start
    return related


def _photo_name(data: Entry) -> str:
    """Finds the photo in an upload's path, a URL, or /data/local-files/?d=path. Nothing is downloaded."""
    usual_keys_first = sorted(data.items(), key=lambda entry: entry[0] not in ("image", "img"))
    for _, value in usual_keys_first:
        if not isinstance(value, str):
            continue
        address = urlsplit(value)
        for name in (*parse_qs(address.query).get("d", ()), unquote(address.path), value):
            if stem_and_suffix(name)[1] in PHOTO_SUFFIXES:
                # An upload's folder is only the project's number.
                return name.rpartition("/")[2] if name.startswith("/data/upload/") else name
    raise PosekitError("Its `data` names no photo.", "Export a project whose tasks are photo files.")


def _corners(value: Entry) -> tuple[float, ...]:
    """Converts a rectangle from percentages to shares of the photo. A rotated one gives NO_BOX."""
    x, y, width, height = (float(value[key]) / 100 for key in ("x", "y", "width", "height"))
    return NO_BOX if float(value.get("rotation") or 0) else (x, y, x + width, y + height)
