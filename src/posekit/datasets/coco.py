"""COCO keypoints, as COCO, CVAT, Roboflow, coco-annotator and CrowdPose write them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.builder import NO_BOX, VIDEO_FRAME, SplitBuilder
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.faults import MALFORMED, Fault, refusal
from posekit.datasets.named_skeletons import numbered_names, skeleton_named
from posekit.datasets.reading import Reading

Entry = dict[str, Any]


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and "annotations" in document and "images" in document


def has_keypoints(document: Entry) -> bool:
    return any(
        isinstance(entry, dict) and entry.get("keypoints")
        for section in ("categories", "annotations")
        if isinstance(document.get(section), list)
        for entry in document[section]
    )


def read_coco(reading: Reading, documents: dict[Path, Entry]) -> Dataset:
    reading.format = "coco"
    for file, document in documents.items():
        if isinstance(info := document.get("info"), dict) and info.get("contributor") == "Label Studio":
            cause = "It is Label Studio's COCO export, which merges everyone in a photo into one person."
            raise refusal(file, cause, "Export the project as JSON instead.")
    with_keypoints = [file for file, document in documents.items() if has_keypoints(document)]
    if not with_keypoints:
        raise refusal(
            next(iter(documents)),
            "It has no keypoints: no category names any, and no annotation holds any.",
            "Label with a skeleton, and export as COCO Keypoints.",
        )
    splits: dict[str, Split] = {}
    category_ids: dict[int | str, None] = {}
    for name, file in reading.one_file_a_split(with_keypoints).items():
        with reading.noting_faults(file):
            document = documents.pop(file)
            categories = _chosen_categories(reading, file, document)
            builder = SplitBuilder(reading, file, name, _skeleton(reading, categories[0]))
            _add_people(builder, document, _add_photos(builder, document["images"]), categories)
            del document
            splits[name] = builder.build()
            category_ids |= dict.fromkeys(category["id"] for category in categories)
    return reading.dataset(splits, category_ids=tuple(category_ids))


def _chosen_categories(reading: Reading, file: Path, document: Entry) -> list[Entry]:
    declared = {str(category["id"]): category for category in document.get("categories") or ()}
    default_id = next(iter(declared), 1)
    examples = {
        entry.get("category_id", default_id): entry["keypoints"]
        for entry in document["annotations"]
        if isinstance(entry, dict) and entry.get("keypoints")
    }
    categories = {key: category for key, category in declared.items() if category.get("keypoints")}
    for category_id, points in examples.items():
        if (key := str(category_id)) not in categories and (key in declared or not declared):
            categories[key] = declared.get(key, {"id": category_id}) | {
                "keypoints": numbered_names(len(points) // 3)
            }
    if reading.category is None:  # a category that was never used is no reason to make the user choose
        categories = {
            key: categories[key] for key in categories if key in set(map(str, examples))
        } or categories
    if not categories:
        raise PosekitError("The annotations' categories are not in `categories`. List them there.")
    described = {key: (str(entry.get("name", key)), entry["keypoints"]) for key, entry in categories.items()}
    return [categories[key] for key in reading.chosen_categories(file, described)]


def _skeleton(reading: Reading, category: Entry) -> Skeleton:
    if not isinstance(category["keypoints"], list):
        raise PosekitError("A category's `keypoints` is not a list. List the keypoints' names there.")
    names = [str(name) for name in category["keypoints"]]
    edges = [[int(joint) for joint in edge] for edge in category.get("skeleton") or ()]
    first = 0 if any(0 in edge for edge in edges) else 1
    edges = [[joint - first for joint in edge] for edge in edges]
    if any(not 0 <= joint < len(names) for edge in edges for joint in edge):
        # CrowdPose ships COCO's edges with its own joints, so even those in range are wrong.
        reading.notes.append(f"Ignored the file's edges, which name more than its {len(names)} keypoints.")
        edges = []
    return skeleton_named(names, edges, sigmas=category.get("sigmas"))


def _add_photos(builder: SplitBuilder, images: Sequence[Entry]) -> dict[str, int]:
    """Ids are compared as text, since some tools write 7 for the photo and "7" for its people."""
    photos: dict[str, int] = {}
    for position, image in enumerate(images):
        try:
            photo_id = image["id"]
            name = image.get("file_name") or image.get("path") or str(photo_id)
            size = (image.get("width"), image.get("height"))
            photo = builder.add_photo(name, photo_id, size, needs_people=VIDEO_FRAME.search(name) is not None)
            if photos.setdefault(str(photo_id), photo) != photo:
                raise PosekitError(f"The id {photo_id!r} belongs to another photo too. Give each its own.")
        except MALFORMED as error:
            builder.reading.faults.append(Fault.of(builder.source, error, f"images[{position}]"))
    return photos


def _add_people(
    builder: SplitBuilder, document: Entry, photos: dict[str, int], categories: list[Entry]
) -> None:
    wanted = {str(category["id"]) for category in categories}
    declared = {str(category["id"]) for category in document.get("categories") or ()}
    default_id, unlabelled = categories[0]["id"], [0] * 3 * len(builder.skeleton)
    for position, entry in enumerate(document["annotations"]):
        try:
            if (category := str(entry.get("category_id", default_id))) not in wanted:
                if declared and category not in declared and entry.get("keypoints"):
                    raise PosekitError(f"Its category {category} is not in `categories`. List it there.")
                continue
            if (photo := photos.get(str(entry["image_id"]))) is None:
                raise PosekitError(
                    f"No photo has its image_id {entry['image_id']!r}. Add the photo to `images`."
                )
            x, y, width, height = map(float, entry.get("bbox") or NO_BOX)
            box, points = (x, y, x + width, y + height), entry.get("keypoints") or unlabelled
            builder.add_person(photo, points, box, entry.get("area") or 0, entry.get("iscrowd") or False)
        except MALFORMED as error:
            builder.reading.faults.append(Fault.of(builder.source, error, f"annotations[{position}]"))
