"""Label Studio's JSON export."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from posekit.core.errors import PosekitError
from posekit.datasets.builder import NO_BOX, SplitBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import refusal
from posekit.datasets.folder import stem_and_suffix
from posekit.datasets.named_skeletons import in_settled_order, skeleton_named, tidy_name
from posekit.datasets.reading import Reading
from posekit.media.photos import PHOTO_SUFFIXES

Entry = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^(.*/)?[0-9a-f]{8}-")


@dataclass
class _Person:
    """In shares of the photo's size."""

    category: str = ""
    box: tuple[float, ...] = NO_BOX
    points: dict[str, tuple[float, float, int]] = field(default_factory=dict)

    def holds(self, x: float, y: float) -> bool:
        return self.box[0] <= x <= self.box[2] and self.box[1] <= y <= self.box[3]


@dataclass
class _Task:
    id: int | str | None
    name: str
    size: tuple[Any, Any]
    people: list[_Person]


def is_label_studio(document: Any) -> bool:
    return isinstance(document, list) and any(
        isinstance(task, dict) and "data" in task for task in document[:10]
    )


def read_label_studio(reading: Reading, documents: dict[Path, list[Entry]]) -> Dataset:
    reading.format = "label-studio"
    files = reading.one_file_a_split(list(documents))
    tasks = {split: _labelled_tasks(reading, file, documents[file]) for split, file in files.items()}
    people = [person for own in tasks.values() for task in own for person in task.people]
    categories, names = _chosen_joints(reading, next(iter(documents)), people)
    splits = {}
    for split, file in files.items():
        builder = SplitBuilder(reading, file, split, skeleton_named(names))
        for task in tasks[split]:
            with reading.noting_faults(file, f"task {task.id}"):
                # Label Studio puts 8 hex digits before the name of an upload; the user's own copy lacks them.
                names_tried = (task.name, _UPLOAD_PREFIX.sub("", task.name))
                found = (name for name in names_tried if reading.find_photo(name, file.parent, split))
                name = next(found, task.name)
                photo = builder.add_photo(name, task.id, task.size)
                for person in task.people:
                    if person.category in categories:
                        points = [value for joint in names for value in person.points.get(joint, (0, 0, 0))]
                        builder.add_person(photo, points, person.box)
        splits[split] = builder.build(relative=True)
    return reading.dataset(splits)


def _labelled_tasks(reading: Reading, file: Path, entries: list[Entry]) -> list[_Task]:
    tasks, unlabelled = [], 0
    for position, entry in enumerate(entries):
        with reading.noting_faults(
            file, f"task {entry.get('id', position) if isinstance(entry, dict) else position}"
        ):
            done = [
                annotation
                for annotation in entry.get("annotations") or ()
                if not annotation.get("was_cancelled")
            ]
            if not done:
                unlabelled += 1
                continue
            items = max(reversed(done), key=lambda annotation: bool(annotation.get("ground_truth")))["result"]
            sizes = (
                (item["original_width"], item["original_height"])
                for item in items
                if "original_width" in item
            )
            tasks.append(
                _Task(entry.get("id"), _photo_name(entry["data"]), next(sizes, (0, 0)), _people(items))
            )
    if unlabelled:
        reading.notes.append(f"Left out {unlabelled} tasks that nobody labelled.")
    return tasks


def _photo_name(data: Entry) -> str:
    """From an upload's path, a URL, or /data/local-files/?d=path. Nothing is ever downloaded."""
    for _, value in sorted(data.items(), key=lambda entry: entry[0] not in ("image", "img")):
        if isinstance(value, str):
            address = urlsplit(value)
            for name in (*parse_qs(address.query).get("d", ()), unquote(address.path), value):
                if stem_and_suffix(name)[1] in PHOTO_SUFFIXES:
                    return name
    raise PosekitError("Its `data` names no photo. Export a project whose tasks are photo files.")


def _people(items: list[Entry]) -> list[_Person]:
    people = {
        item["id"]: _in_rectangle(item["value"])
        for item in items
        if item.get("type") in ("rectanglelabels", "rectangle")
    }
    links = [(item["from_id"], item["to_id"]) for item in items if item.get("type") == "relation"]
    related = {point: box for link in links for point, box in (link, link[::-1]) if box in people}
    unboxed = _Person()
    for item in items:
        if item.get("type") != "keypointlabels":
            continue
        value = item["value"]
        name, x, y = tidy_name(value["keypointlabels"][0]), float(value["x"]) / 100, float(value["y"]) / 100
        if (
            parent := people.get(item.get("parentID")) or people.get(related.get(item.get("id")))
        ) is not None:
            owners = [parent]
        elif len(people) > 1:
            owners = [person for person in people.values() if person.holds(x, y)]
        else:
            owners = [*people.values()] or [unboxed]
        if len(owners) != 1 or name in owners[0].points:
            raise PosekitError(
                f"Nothing says whose point {name!r} is. "
                "Draw a rectangle for each person, and drag their points under it in the Regions panel."
            )
        owners[0].points[name] = (x, y, 2)
    return [*people.values(), *([unboxed] if unboxed.points else [])]


def _in_rectangle(value: Entry) -> _Person:
    x, y, width, height = (float(value[key]) / 100 for key in ("x", "y", "width", "height"))
    category = str(next(iter(value.get("rectanglelabels") or ()), ""))
    return _Person(category, NO_BOX if value.get("rotation") else (x, y, x + width, y + height))


def _chosen_joints(reading: Reading, file: Path, people: list[_Person]) -> tuple[list[str], list[str]]:
    used: dict[str, set[str]] = defaultdict(set)
    for person in people:
        if person.points:
            used[person.category].update(person.points)
    if not used:
        reading.raise_faults()
        raise refusal(file, "It has no keypoints.", "Label with KeyPointLabels, and export as JSON.")
    # The export lists no skeleton, and a rare category may simply never have shown some joint.
    fullest = max(used.values(), key=len)
    joints = {
        category: in_settled_order(fullest if own <= fullest else own) for category, own in used.items()
    }
    chosen = reading.chosen_categories(
        file, {category: (category, names) for category, names in joints.items()}
    )
    return chosen, joints[chosen[0]]
