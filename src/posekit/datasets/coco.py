"""Reads COCO keypoints, as COCO, CVAT, Roboflow, coco-annotator, CrowdPose and PoseTrack write them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO
from posekit.core.words import counted
from posekit.datasets.builder import NO_BOX, DatasetBuilder
from posekit.datasets.clips import CVAT_FRAME
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import MALFORMED, Fault, refusal
from posekit.datasets.named_skeletons import numbered_names, skeleton_named
from posekit.datasets.reading import Reading, examples

Entry = dict[str, Any]


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and "annotations" in document and "images" in document


def read_coco(reading: Reading, documents: dict[Path, Entry]) -> Dataset:
    reading.format = "coco"
    files = _files_with_keypoints(reading, documents)
    model_labelled = [file for file in files if _info(documents[file]).get("model_labelled") is True]
    if model_labelled:
        names = examples([reading.relative(file) for file in model_labelled])
        reading.notes.append(f"A model made the labels in {names}, so they may hold its mistakes.")
    builder = None
    all_categories = []
    for file in reading.in_split_order(files):
        with reading.noting_faults(file):
            document = documents.pop(file)  # its memory is freed as soon as it has been read
            categories = _chosen_categories(reading, file, document)
            skeleton = _skeleton(reading, categories[0])
            if builder is None:
                builder = DatasetBuilder(reading, skeleton)
            joint_order = _joint_order(skeleton, builder.skeleton)
            photos = _add_photos(builder, file, document, file in model_labelled)
            _add_subjects(builder, file, document, photos, categories, joint_order)
            all_categories += categories
            del document
    if builder is None:
        reading.raise_errors()
    assert builder is not None
    return builder.build(
        category_ids=tuple(dict.fromkeys(category["id"] for category in all_categories)),
        subject=reading.subject_of([str(category.get("name") or "") for category in all_categories]),
        model_labelled=bool(model_labelled),
    )


def is_photo_list(file: Path, document: Any) -> bool:
    return file.name.startswith("image_info") and isinstance(document, dict) and "images" in document


def read_photo_list(reading: Reading, file: Path, document: Entry) -> Dataset:
    """Reads the list of COCO's test photos, whose labels are withheld."""
    reading.format = "coco"
    builder = DatasetBuilder(reading, COCO)
    _add_photos(builder, file, document, model_labelled=False)
    for entry in builder.entries:
        entry.split = "test"
        entry.status = Status.DONE
    return builder.build(needs_labels=False, subject="person")


def _info(document: Entry) -> Entry:
    return document["info"] if isinstance(document.get("info"), dict) else {}


def _files_with_keypoints(reading: Reading, documents: dict[Path, Entry]) -> list[Path]:
    files = []
    for file, document in documents.items():
        if _info(document).get("contributor") == "Label Studio":
            cause = "It is Label Studio's COCO export, which merges everyone in a photo into one person."
            raise refusal(file, cause, "Export the project as JSON instead.")
        if _has_keypoints(document.get("categories")) or _has_keypoints(document.get("annotations")):
            files.append(file)
    if not files:
        raise refusal(
            next(iter(documents)),
            "It has no keypoints: no category names any, and no annotation holds any.",
            "Label with a skeleton, and export as COCO Keypoints.",
        )
    if others := [reading.relative(file) for file in documents if file not in files]:
        reading.notes.append(f"Left out {examples(others)}, without keypoints.")
    return files


def _has_keypoints(section: Any) -> bool:
    if not isinstance(section, list):
        return False
    return any(isinstance(entry, dict) and entry.get("keypoints") for entry in section)


def _flat(keypoints: Sequence[Any]) -> Sequence[Any]:
    """Flattens the [[x, y, v], ...] that some converters write in place of COCO's flat list."""
    if not keypoints or not isinstance(keypoints[0], list):
        return keypoints
    if any(len(point) != 3 for point in keypoints):
        raise PosekitError(
            "One of its keypoints does not have three values.", "Write each as [x, y, visibility]."
        )
    return [value for point in keypoints for value in point]


def _chosen_categories(reading: Reading, file: Path, document: Entry) -> list[Entry]:
    """Chooses the categories to read. One that names no keypoints, but has some, gets numbered names."""
    declared = {str(category["id"]): category for category in document.get("categories") or ()}
    categories = {key: category for key, category in declared.items() if category.get("keypoints")}
    default_id = next(iter(declared), 1)
    used = set()
    with_points = set()
    for entry in document["annotations"]:
        category_id = entry.get("category_id", default_id) if isinstance(entry, dict) else None
        key = str(category_id)
        if category_id is None or key in with_points:
            continue
        used.add(key)
        points = entry.get("keypoints")
        if not isinstance(points, list) or not points:
            continue
        is_nested = isinstance(points[0], list)
        if is_nested or any(points[2::3]):  # every third value is a visibility
            with_points.add(key)
        if key not in categories and (key in declared or not declared):
            names = numbered_names(len(points) if is_nested else len(points) // 3)
            categories[key] = declared.get(key, {"id": category_id}) | {"keypoints": names}
    if not categories:
        raise PosekitError("The annotations' categories are not in `categories`.", "List them there.")
    # The boxes of a category without points would become regions that the loss and the score ignore.
    if reading.category is None and with_points & categories.keys():
        categories = {key: category for key, category in categories.items() if key in with_points}
        without_points = used - with_points
        if others := [declared[key].get("name", key) for key in declared if key in without_points]:
            reading.notes.append(f"Left out the categories without keypoints: {examples(others)}.")
    described = {key: (str(entry.get("name", key)), entry["keypoints"]) for key, entry in categories.items()}
    return [categories[key] for key in reading.chosen_categories(file, described)]


def _skeleton(reading: Reading, category: Entry) -> Skeleton:
    if not isinstance(category["keypoints"], list):
        raise PosekitError("A category's `keypoints` is not a list.", "List the keypoints' names there.")
    names = [str(name) for name in category["keypoints"]]
    edges = [[int(joint) for joint in edge] for edge in category.get("skeleton") or ()]
    first = 0 if any(0 in edge for edge in edges) else 1  # COCO counts from 1, but some tools from 0
    edges = [[joint - first for joint in edge] for edge in edges]
    if any(not 0 <= joint < len(names) for edge in edges for joint in edge):
        # CrowdPose ships COCO's edges with its own joints, so even those in range are wrong.
        keypoints = counted(len(names), "keypoint")
        reading.notes.append(f"Ignored the file's edges, which name more than its {keypoints}.")
        edges = []
    return skeleton_named(names, edges, sigmas=category.get("sigmas"))


def _joint_order(own: Skeleton, shared: Skeleton) -> list[int] | None:
    """Gives the position in this file of each of the data set's joints, or None if the order is the same."""
    if own.names == shared.names:
        return None
    order = shared.positions_in(own).tolist()
    if sorted(order) != list(range(len(own))):
        differing = ", ".join(sorted(set(own.names) ^ set(shared.names)))
        raise PosekitError(
            f"It differs from the other label files in the keypoints {differing}.",
            "Export them with one skeleton.",
        )
    return order


def _add_photos(builder: DatasetBuilder, file: Path, document: Entry, model_labelled: bool) -> dict[str, int]:
    """Adds the file's photos, and returns the builder's number for each of their ids.

    Ids are compared as text, since some tools write 7 for the photo and "7" for its subjects.
    """
    split = builder.reading.split_of(file)
    photos: dict[str, int] = {}
    for position, image in enumerate(document["images"]):
        try:
            photo_id = image["id"]
            name = image.get("file_name") or image.get("path") or str(photo_id)
            key = str(photo_id)
            if key not in photos:
                size = (image.get("width"), image.get("height"))
                status = _status(image, name, model_labelled)
                photos[key] = builder.add_photo(PhotoEntry(name, file, split, photo_id, size, status))
            elif builder.entries[photos[key]].name != name:
                raise PosekitError(f"The id {photo_id!r} belongs to another photo too.", "Give each its own.")
        except MALFORMED as error:
            builder.reading.faults.append(Fault.of(file, error, f"images[{position}]"))
    return photos


def _status(image: Entry, name: str, model_labelled: bool) -> Status:
    is_frame = CVAT_FRAME.search(name) is not None
    labelled = image.get("labelled", image.get("is_labeled"))  # the second is PoseTrack's
    if labelled not in (None, True, False):
        raise PosekitError(f"Its `labelled` is {labelled!r}.", "Write true or false.")
    if labelled is not None:
        return Status.DONE if labelled else Status.NOT_DONE
    if model_labelled:
        return Status.DONE
    return Status.PROBABLY_NOT_DONE if is_frame else Status.UNKNOWN


def _add_subjects(
    builder: DatasetBuilder,
    file: Path,
    document: Entry,
    photos: dict[str, int],
    categories: list[Entry],
    joint_order: list[int] | None,
) -> None:
    wanted = {str(category["id"]) for category in categories}
    declared = {str(category["id"]) for category in document.get("categories") or ()}
    with_subject = set()
    empty_annotations = []
    for position, entry in enumerate(document["annotations"]):
        try:
            photo = photos.get(str(entry.get("image_id")))
            if photo is not None and builder.entries[photo].status is Status.UNKNOWN:
                builder.entries[photo].status = Status.DONE  # somebody looked at it, whatever they found
            category = str(entry.get("category_id", categories[0]["id"]))
            if category not in wanted:
                if declared and category not in declared and entry.get("keypoints"):
                    raise PosekitError(f"Its category {category} is not in `categories`.", "List it there.")
            elif photo is None:
                raise PosekitError(
                    f"No photo has its image_id {entry['image_id']!r}.", "Add the photo to `images`."
                )
            elif entry.get("keypoints") or any(map(float, entry.get("bbox") or ())):
                _add_subject(builder, photo, entry, joint_order)
                with_subject.add(photo)
            else:
                is_track = "track_id" in (entry.get("attributes") or entry)
                empty_annotations.append((photo, is_track))
        except MALFORMED as error:
            builder.reading.faults.append(Fault.of(file, error, f"annotations[{position}]"))
    # coco-annotator leaves harmless empty annotations beside real ones. CVAT's are subjects that it lost.
    lost = [photo for photo, is_track in empty_annotations if is_track or photo not in with_subject]
    if lost:
        _leave_out_lost(builder, file, lost)


def _leave_out_lost(builder: DatasetBuilder, file: Path, photos: list[int]) -> None:
    """Leaves out the photos of subjects whose labels the export lost. `photos` has an item for each."""
    for photo in photos:
        builder.entries[photo].status = Status.FAULTY
    names = list(dict.fromkeys(builder.entries[photo].name for photo in photos))
    builder.reading.warn(
        file,
        f"It has {counted(len(photos), 'annotation')} with no keypoints and no box. "
        f"Left out {counted(len(names), 'photo')} for that: {examples(names)}.",
        "Label or delete them, or export CVAT's tracks as 'CVAT for video'.",
    )


def _add_subject(builder: DatasetBuilder, photo: int, entry: Entry, joint_order: list[int] | None) -> None:
    joints = len(builder.skeleton)
    x, y, width, height = map(float, entry.get("bbox") or NO_BOX)
    points = _flat(entry.get("keypoints") or [0] * 3 * joints)
    unsure = entry.get("unsure") or []
    if not _is_list_of_joints(unsure, joints):
        raise PosekitError(
            "Its `unsure` is not a list of keypoints.", f"Give indices from 0 to {joints - 1}."
        )
    if joint_order is not None and len(points) == 3 * joints:
        points = [value for joint in joint_order for value in points[3 * joint : 3 * joint + 3]]
        unsure = [joint_order.index(joint) for joint in unsure]
    box = (x, y, x + width, y + height)
    area = entry.get("area") or 0
    is_crowd = entry.get("iscrowd") or False
    builder.add_subject(photo, points, box, area, is_crowd, unsure)


def _is_list_of_joints(value: Any, joints: int) -> bool:
    return isinstance(value, list) and all(type(joint) is int and 0 <= joint < joints for joint in value)
