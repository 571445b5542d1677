"""Reads the boxes that a user has already, from a detection data set in COCO's format."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.datasets.coco import is_coco
from posekit.datasets.faults import MALFORMED
from posekit.datasets.label_files import read_json


class KnownBoxes:
    """Looks up a photo's boxes of one subject in a COCO file.

    A photo that the file lists without any such box is taken to show nobody.
    """

    def __init__(self, file: Path, subject: str) -> None:
        document = read_json(file)
        if not is_coco(document):
            raise PosekitError(f"{file} is no COCO label file. Give one with `images` and `annotations`.")
        try:
            names = {category["id"]: str(category["name"]).lower() for category in document["categories"]}
            # A file's only category serves whatever its name is.
            wanted = {key for key, name in names.items() if name == subject.lower() or len(names) == 1}
            self._boxes_by_path = _boxes_by_path(document, wanted)
        except MALFORMED as error:
            raise PosekitError(
                f"{file} has an entry of the wrong form ({error!r}). Export it again."
            ) from error
        if not wanted:
            raise PosekitError(f"{file} has no category {subject!r}, only {', '.join(names.values())}.")
        self._matched_photos: dict[tuple[str, ...], Path] = {}

    def of(self, photo: Path) -> Array | None:
        """Return the photo's boxes, (N, 4), or None if the file doesn't list it.

        Its entry is the one whose `file_name` is the longest ending of the photo's path.
        """
        parts = photo.absolute().parts
        endings = (parts[start:] for start in range(len(parts)))
        entry = next((ending for ending in endings if ending in self._boxes_by_path), None)
        if entry is None:
            return None
        first_match = self._matched_photos.setdefault(entry, photo)
        if first_match != photo:
            raise PosekitError(
                f"The boxes of {'/'.join(entry)} could be those of {first_match} or {photo}. "
                "Add the photo's folder to its `file_name` in the boxes file."
            )
        return self._boxes_by_path[entry]


def _boxes_by_path(document: dict[str, Any], categories: set[Any]) -> dict[tuple[str, ...], Array]:
    """Map the parts of each image's path to its boxes of these categories, as x1, y1, x2, y2."""
    by_id = defaultdict(list)
    for entry in document["annotations"]:
        if entry["category_id"] in categories and not entry.get("iscrowd"):
            x, y, width, height = entry["bbox"]
            by_id[entry["image_id"]].append([x, y, x + width, y + height])
    by_path = {}
    for image in document["images"]:
        parts = tuple(image["file_name"].replace("\\", "/").split("/"))
        # "same_kind" refuses text, which the sums above would have joined instead of added.
        by_path[parts] = np.reshape(by_id[image["id"]], (-1, 4)).astype(float, casting="same_kind")
    return by_path
