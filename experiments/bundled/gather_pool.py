"""Gather the unlabelled photos that the bundled models learn from: gather_pool.py POOL OUT TEST_SET...

POOL is a folder of folders of photos. OUT gets links to them in `photos/`, PASCAL VOC's boxes of people as
`boxes.json`, and in `nobody/` some of VOC's photos without people, which are kept out of training.
Photos that show a part of a TEST_SET's test photo are left out.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from defusedxml import ElementTree

import posekit
from posekit.core.arrays import Array
from posekit.media.progress import with_progress

NOBODY_EVERY = 10
"""Of the photos without people, one in so many is kept out, and every second one is learnt from."""
LONGEST_SIDE = 480
SAME_PHOTO = 15
"""Matching corners that agree on one shift and zoom."""


class KnownPhotos:
    """Finds copies by their corners, since a test photo may be a small crop of a pool photo."""

    def __init__(self, files: Sequence[str]) -> None:
        self._points, descriptors = zip(*(_corners(file, 150) for file in files), strict=True)
        self._owners = np.repeat(np.arange(len(files)), list(map(len, descriptors)))
        self._points = np.concatenate(self._points)
        locality_hash = {"algorithm": 6, "table_number": 6, "key_size": 20, "multi_probe_level": 0}
        self._index = cv2.flann.Index(np.concatenate(descriptors), locality_hash)

    def __contains__(self, file: Path) -> bool:
        points, descriptors = _corners(str(file), 800)
        if len(points) < SAME_PHOTO:
            return False
        nearest, distances = (each[:, 0] for each in self._index.knnSearch(descriptors, 1))
        close = (nearest >= 0) & (distances < 50)
        points, nearest = points[close], nearest[close]
        for owner in np.flatnonzero(np.bincount(self._owners[nearest]) >= SAME_PHOTO):
            own = self._owners[nearest] == owner
            _, agree = cv2.estimateAffinePartial2D(points[own], self._points[nearest[own]])
            if agree is not None and len(set(nearest[own][agree[:, 0] > 0])) >= SAME_PHOTO:
                return True
        return False


def _corners(file: str, most: int) -> tuple[Array, Array]:
    grey = cv2.imread(file, cv2.IMREAD_GRAYSCALE)
    zoom = min(1.0, LONGEST_SIDE / max(grey.shape))
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    found, descriptors = cv2.ORB.create(most, edgeThreshold=16).detectAndCompute(grey, None)
    points = np.array([each.pt for each in found], np.float32).reshape(-1, 2)
    return points, np.zeros((0, 32), np.uint8) if descriptors is None else descriptors


def voc_boxes(photo: Path) -> list[list[float]] | None:
    """Give the boxes of people as x, y, width and height, or None for a photo that is not VOC's."""
    labels = photo.parent.parent / "Annotations" / f"{photo.stem}.xml"
    if not labels.is_file():
        return None
    people = [
        each for each in ElementTree.parse(labels).findall("object") if each.findtext("name") == "person"
    ]
    corners = [
        [float(person.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
        for person in people
    ]
    return [[left - 1, top - 1, right - left + 1, bottom - top + 1] for left, top, right, bottom in corners]


def photos_in(pool: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(pool, followlinks=True):
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names) if name.lower().endswith((".jpg", ".jpeg")))


def main(pool: Path, out: Path, *test_sets: Path) -> None:
    splits = [
        split
        for each in test_sets
        for name, split in posekit.load_dataset(each).splits.items()
        if name != "train"
    ]
    known = KnownPhotos([file for split in splits for file in split.files.tolist()])
    images, annotations, empty = [], [], 0
    for photo in with_progress(list(photos_in(pool)), "Gathering"):
        boxes, name = voc_boxes(photo), "_".join(photo.relative_to(pool).parts).replace(" ", "_")
        if boxes != [] and photo in known:
            print(f"Left out {photo}, which shows a test photo.")
            continue
        empty += boxes == []
        kept_out = boxes == [] and not empty % NOBODY_EVERY
        if boxes == [] and not empty % 2 and not kept_out:
            continue
        link = out / ("nobody" if kept_out else "photos") / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(photo.resolve())
        if boxes is not None:
            annotations += [{"image_id": len(images), "category_id": 1, "bbox": box} for box in boxes]
            images.append({"id": len(images), "file_name": name})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (out / "boxes.json").write_text(json.dumps(document), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
