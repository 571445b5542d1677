"""Reads MPII Human Pose: the official release, and the JSON that HRNet made of it."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import boxes_from
from posekit.core.skeletons import MPII
from posekit.core.words import counted
from posekit.datasets.annolist import HEAD_SIZE_PER_SCALE, AnnolistEntry, members, parse_annolist
from posekit.datasets.builder import NO_BOX, DatasetBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry
from posekit.datasets.faults import refusal
from posekit.datasets.label_files import read_json, read_mat
from posekit.datasets.reading import Reading

VALIDATION_GROUPS = Path(__file__).with_name("mpii_validation.json")
_BOX_PER_SCALE = np.array([120.0, 200.0])
"""A person's rough width and height in pixels at a `scale` of 1. MPII's `scale` is the height over 200."""
_NEVER_SHIPPED = ("002878268.jpg", "013401523.jpg", "040348287.jpg")
"""The release lists these, but its archive of photos lacks them."""
_PHOTO_NAME = re.compile(r"(^|/)\d{9}\.jpg$")


def is_hrnet(document: Any) -> bool:
    return isinstance(document, list) and any(
        isinstance(entry, dict) and "joints_vis" in entry for entry in document[:10]
    )


def read_hrnet(reading: Reading, documents: dict[Path, list[dict[str, Any]]]) -> Dataset:
    """Reads HRNet's JSON files, which have an entry for each person, in 1-based pixels."""
    reading.format = "mpii-hrnet"
    # trainval.json repeats the other files, so it is read only if it is alone.
    files = [file for file in documents if file.stem.lower() != "trainval"] or list(documents)
    # These files hold only some of each photo's people.
    builder = DatasetBuilder(reading, MPII, everyone_labelled=False)
    for file in files:
        split = reading.split_of(file)
        photos: dict[str, int] = {}
        for position, entry in enumerate(documents[file]):
            with reading.noting_faults(file, f"entry {position}"):
                xy, labelled = _hrnet_joints(entry)
                head_size = HEAD_SIZE_PER_SCALE * float(entry["scale"])
                x, y = map(float, entry["center"])
                if not np.isfinite(head_size + x + y):
                    raise PosekitError("Its `scale` or `center` is not a number.", "Use HRNet's own file.")
                extras = {"head_sizes": head_size, "centres": (x - 1, y - 1), "single": True}
                name = entry["image"]
                if name not in photos:
                    if not isinstance(name, str):
                        raise PosekitError("Its `image` is not a name.", "Use HRNet's own file.")
                    photos[name] = builder.add_photo(PhotoEntry(name, file, split))
                visibility = np.where(labelled, 2, 0)
                points = np.column_stack([xy, visibility]).ravel().tolist()
                builder.add_subject(photos[name], points, extras=extras)
    # Users convert their own photos to this form too.
    is_mpii = all(_PHOTO_NAME.search(entry.name) for entry in builder.entries)
    return builder.build(metric="pckh", subject="person", benchmark="MPII" if is_mpii else None)


def _hrnet_joints(entry: dict[str, Any]) -> tuple[Array, Array]:
    """Gives a person's joints in 0-based pixels, (16, 2), and which of them are labelled, (16,)."""
    xy = np.array(entry["joints"], np.float64) - 1
    labelled = np.array(entry["joints_vis"], np.float64) > 0
    if xy.shape != (len(MPII), 2) or labelled.shape != (len(MPII),):
        raise PosekitError("Its joints are not MPII's.", "Give 16 `joints` as [x, y], and 16 `joints_vis`.")
    return xy, labelled


def read_release(reading: Reading, file: Path, release: Array) -> Dataset:
    """Reads the RELEASE struct of MPII's own MATLAB file.

    MPII has two tasks: one scores well separated single people, and the other groups of people. The release
    has no validation split, so val is made of the groups in VALIDATION_GROUPS and of the people in HRNet's
    valid.json, if that lies beside it.
    """
    reading.format = "mpii"
    entries = parse_annolist(members(release, "annolist"), file)
    is_training = members(release, "img_train")
    separated = members(release, "single_person")
    if not len(entries) == len(is_training) == len(separated):
        raise refusal(
            file,
            "Its annolist, img_train and single_person differ in length.",
            "Use MPII's own release file.",
        )
    all_groups = _toolkit_groups(reading, file, len(entries))
    validation_centres = _validation_centres()
    validation_people = _validation_people(reading, file)

    builder = DatasetBuilder(reading, MPII, keep_every_row=True)
    next_group = 0
    test_groups: list[str | None] = []  # for each, its photo's name if it can't be predicted
    for index, entry in enumerate(entries):
        has_people = entry.visibility.any() if is_training[index] else np.isfinite(entry.scales).any()
        with reading.noting_faults(file, f"annolist({index + 1})"):
            singles = np.ravel(separated[index]).astype(int) - 1
            single = np.isin(np.arange(len(entry.xy)), singles)
            photo_groups = all_groups[index] if all_groups else []
            groups = [group for group in photo_groups if set(group).isdisjoint(singles)]
            is_absent = not has_people or entry.name in _NEVER_SHIPPED
            if not is_training[index]:
                test_groups += [entry.name if is_absent else None] * len(groups)
            if is_absent:
                continue
            split = "train" if is_training[index] else "test"
            if entry.name in validation_centres or entry.name in validation_people:
                split = "val"
                groups = _nearest_groups(entry, groups, validation_centres.get(entry.name, []))
                if validation_people:
                    single = _same_people(entry, validation_people.get(entry.name, []))
            group_of = np.full(len(entry.xy), -1)
            for group in groups:
                group_of[group] = next_group
                next_group += 1
            photo = builder.add_photo(PhotoEntry(entry.name, file, split))
            _add_people(builder, photo, entry, single, group_of if all_groups else None)
    metric = "mpii-ap" if all_groups else "pckh"
    absent = tuple((place, name) for place, name in enumerate(test_groups) if name)
    return builder.build(
        metric=metric, subject="person", benchmark="MPII", mpii_release=file, absent_test_groups=absent
    )


def _beside(reading: Reading, file: Path, name: str) -> Path | None:
    """Finds a file of this name beside the release file, in the data folder, or in its annot folder."""
    folders = (file.parent, reading.root, reading.root / "annot")
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _toolkit_groups(reading: Reading, file: Path, photos: int) -> list[list[Array]]:
    """Lists each photo's groups, as 0-based indices of people. It is empty without the toolkit's file."""
    groups_file = _beside(reading, file, "groups_v12.mat")
    if groups_file is None:
        reading.notes.append(
            "Scoring by PCKh: multi-person AP needs the toolkit's groups_v12.mat beside the labels."
        )
        return []
    cells = np.ravel(read_mat(groups_file).get("groups", []))
    if len(cells) != photos:
        raise refusal(
            groups_file,
            f"It lists {counted(len(cells), 'photo')}, and the release {photos:,}.",
            "Use the toolkit's own file.",
        )
    return [_groups_in(cell) for cell in cells]


def _groups_in(cell: Array) -> list[Array]:
    return [np.ravel(group).astype(int) - 1 for group in np.ravel(cell) if np.size(group)]


def _validation_centres() -> dict[str, list[tuple[float, float]]]:
    """Gives the 0-based centres of the published validation groups, by photo name."""
    centres = defaultdict(list)
    for name, x, y in read_json(VALIDATION_GROUPS)["groups"]:
        centres[name].append((x - 1, y - 1))
    return centres


def _validation_people(reading: Reading, file: Path) -> dict[str, list[tuple[Array, Array]]]:
    """Gives the joints of the people in HRNet's valid.json by photo name, if there is such a file."""
    people = defaultdict(list)
    if valid := _beside(reading, file, "valid.json"):
        with reading.noting_faults(valid):
            for entry in read_json(valid):
                people[entry["image"]].append(_hrnet_joints(entry))
    return people


def _nearest_groups(
    entry: AnnolistEntry, groups: list[Array], centres: list[tuple[float, float]]
) -> list[Array]:
    """Picks the group that is nearest to each of `centres`.

    The published split identifies a group only by the middle of the box around its members' positions.
    """
    if not groups:
        return []
    positions = [entry.centres[group] for group in groups]
    middles = np.array([(own.min(axis=0) + own.max(axis=0)) / 2 for own in positions])
    nearest = []
    for centre in centres:
        distances = np.nan_to_num(np.linalg.norm(middles - centre, axis=1), nan=np.inf)
        nearest.append(int(distances.argmin()))
    return [groups[index] for index in dict.fromkeys(nearest)]


def _same_people(entry: AnnolistEntry, listed: list[tuple[Array, Array]]) -> Array:
    """Marks the photo's people who are in HRNet's list, matching each by the nearest joints."""
    nearest = [np.abs(entry.xy - xy)[:, labelled].sum(axis=(1, 2)).argmin() for xy, labelled in listed]
    return np.isin(np.arange(len(entry.xy)), nearest)


def _add_people(
    builder: DatasetBuilder, photo: int, entry: AnnolistEntry, single: Array, groups: Array | None
) -> None:
    rough_boxes = boxes_from(entry.centres, entry.scales[:, None] * _BOX_PER_SCALE)
    head_sizes = np.nan_to_num(entry.head_sizes)
    for person, (xy, visibility) in enumerate(zip(entry.xy, entry.visibility, strict=True)):
        centre = entry.centres[person]
        if visibility.any() and not np.isfinite(centre).all():
            centre = xy[visibility > 0].mean(axis=0)
        extras = {"head_sizes": head_sizes[person], "centres": centre, "single": single[person]}
        if groups is not None:
            extras["groups"] = groups[person]
        box = NO_BOX if visibility.any() else rough_boxes[person].tolist()
        builder.add_subject(photo, np.column_stack([xy, visibility]).ravel().tolist(), box, extras=extras)
