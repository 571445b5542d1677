"""Builds a Dataset from subjects whose points go by name, as most labelling tools store them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from posekit.core.skeleton import Skeleton
from posekit.datasets.builder import NO_BOX, DatasetBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import Fault, refusal
from posekit.datasets.named_skeletons import in_standard_order, skeleton_named
from posekit.datasets.reading import Reading, examples

TOLERATED_SHARE = 1 / 3
"""Up to this share of the photos may have a slip. Beyond it, the labelling follows some other scheme."""
UNLABELLED = (0.0, 0.0, 0)
"""The x, y and visibility of a joint that has no label."""


@dataclass
class Subject:
    """One labelled person, animal or object, with its points by name."""

    category: str = ""
    """Empty where the labels name none."""
    box: Sequence[float] = NO_BOX
    points: dict[str, tuple[float, float, int]] = field(default_factory=dict)
    """Each joint's x, y and visibility."""
    unsure: Collection[str] = ()
    """The joints about which the labels say nothing at all."""
    is_ignored: bool = False
    """True for a subject that is there, but whose points can't be trusted."""


class LabelledPhoto(NamedTuple):
    entry: PhotoEntry
    subjects: list[Subject]


class Slip(NamedTuple):
    """A mistake that spoils one photo's labels."""

    entry: PhotoEntry
    fault: Fault


def report_slips(reading: Reading, slips: Sequence[Slip], labelled_photos: int) -> None:
    """Leaves out the photos with slips. A few are warnings, and many are errors."""
    are_few = len(slips) <= TOLERATED_SHARE * labelled_photos
    for entry, fault in slips:
        entry.status = Status.FAULTY
        if are_few:
            reading.warn(fault.file, f"{fault.cause} The photo is left out.", fault.fix)
        else:
            reading.faults.append(fault)


def build_from_subjects(
    reading: Reading,
    source: Path,
    photos: Sequence[LabelledPhoto],
    skeletons: Mapping[str, Skeleton],
    *,
    relative: bool = False,
) -> Dataset:
    """Builds a Dataset of the chosen categories.

    A category that is not in `skeletons` gets a skeleton of the joints that its subjects have.
    """
    joints = _joints_of_categories(photos, skeletons)
    if not joints:
        reading.raise_errors()
        raise refusal(source, "It has no labelled keypoints.", "Label some, and export them again.")
    chosen = reading.chosen_categories(source, {name: (name, names) for name, names in joints.items()})
    categories = {subject.category for photo in photos for subject in photo.subjects}
    only_boxes = categories - {*joints, ""}
    if only_boxes:
        reading.notes.append(f"Left out the categories without keypoints: {examples(sorted(only_boxes))}.")
    names = joints[chosen[0]]
    skeleton = skeletons.get(chosen[0]) or skeleton_named(names)

    builder = DatasetBuilder(reading, skeleton, relative=relative, last_entry_wins=True)
    for entry, subjects in photos:
        with reading.noting_faults(entry.source, entry.name):
            photo = builder.add_photo(entry)
            if subjects and entry.status is Status.UNKNOWN:
                entry.status = Status.DONE
            for subject in subjects:
                if subject.category in chosen:
                    points = [value for name in names for value in subject.points.get(name, UNLABELLED)]
                    unsure = [joint for joint, name in enumerate(names) if name in subject.unsure]
                    builder.add_subject(photo, points, subject.box, crowd=subject.is_ignored, unsure=unsure)
    return builder.build(subject=reading.subject_of(chosen))


def _joints_of_categories(
    photos: Sequence[LabelledPhoto], skeletons: Mapping[str, Skeleton]
) -> dict[str, Sequence[str]]:
    """Lists the joint names of each category that has any labelled point."""
    used: dict[str, set[str]] = defaultdict(set)
    for photo in photos:
        for subject in photo.subjects:
            if subject.points:
                used[subject.category].update(subject.points)
    fullest = max(used.values(), key=len, default=set())
    joints: dict[str, Sequence[str]] = {}
    for category, names in used.items():
        if category in skeletons:
            joints[category] = skeletons[category].names
        else:  # a rare category may simply never have shown some joint
            joints[category] = in_standard_order(fullest if names <= fullest else names)
    return joints
