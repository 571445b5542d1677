"""Boxes that a user has already, from a detection data set in COCO's format."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.datasets.coco import is_coco
from posekit.datasets.faults import MALFORMED
from posekit.datasets.label_files import read_json


class KnownBoxes:
    """A photo that the file lists without any box of the subject shows nobody."""

    def __init__(self, file: Path, subject: str) -> None:
        document = read_json(file)
        if not is_coco(document):
            raise PosekitError(f"{file} is no COCO label file. Give one with `images` and `annotations`.")
        try:
            names = {category["id"]: str(category["name"]).lower() for category in document["categories"]}
            wanted = {key for key, name in names.items() if name == subject.lower() or len(names) == 1}
            boxes = defaultdict(list)
            for entry in document["annotations"]:
                if entry["category_id"] in wanted and not entry.get("iscrowd"):
                    x, y, width, height = entry["bbox"]
                    boxes[entry["image_id"]].append([x, y, x + width, y + height])
            self._by_path = {
                tuple(image["file_name"].replace("\\", "/").split("/")): np.reshape(
                    boxes[image["id"]], (-1, 4)
                )
                * 1.0
                for image in document["images"]
            }
        except MALFORMED as error:
            raise PosekitError(
                f"{file} has an entry of the wrong form ({error!r}). Export it again."
            ) from error
        if not wanted:
            raise PosekitError(f"{file} has no category {subject!r}, only {', '.join(names.values())}.")
        self._matched: dict[tuple[str, ...], Path] = {}

    def of(self, photo: Path) -> Array | None:
        """Give the boxes of the entry whose name is the longest ending of this path, if there is one."""
        parts = photo.absolute().parts
        endings = (parts[start:] for start in range(len(parts)))
        if (name := next(filter(self._by_path.__contains__, endings), None)) is None:
            return None
        if (first := self._matched.setdefault(name, photo)) != photo:
            raise PosekitError(
                f"The boxes of {'/'.join(name)} could be those of {first} or {photo}. Name its folder."
            )
        return self._by_path[name]
