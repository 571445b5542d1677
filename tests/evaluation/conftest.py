"""Photos of white squares, each standing for a person, and models that really look for them."""

import json

import cv2
import numpy as np
import pytest

from posekit.core.poses import Poses
from posekit.core.skeletons import MPII
from posekit.core.spec import ModelSpec
from posekit.datasets.dataset import Dataset
from posekit.inference.estimator import Estimator
from posekit.methods.mpn.method import MpnRefiner
from posekit.methods.ppn.method import PpnFinder

# Joints in units of the square's side, around its centre.
BODY = np.random.default_rng(0).uniform(-0.45, 0.45, (16, 2))
BODY -= BODY.mean(axis=0)
# Centre x, centre y, side. The second photo is empty; the third's group is wider than a crop.
SCENES = [[(100, 120, 81), (260, 150, 81), (430, 130, 81)], [], [(60, 200, 61), (220, 220, 61)]]


def squares(image):
    _, _, stats, centres = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))
    return centres[1:], np.sqrt(stats[1:, cv2.CC_STAT_AREA])


class HeatMaps:
    name, batch_size = "squares", 2

    def __call__(self, crops):
        maps = []
        for crop in crops:
            centres, sides = squares(crop)
            middle = np.abs(centres - len(crop) / 2).sum(axis=1).argmin() if len(sides) else None
            joints = 0 * BODY if middle is None else centres[middle] + BODY * sides[middle]
            cells = np.arange(len(crop) // 4) * 4 + 1.5
            x, y = ((cells - joints[:, axis, None]) ** 2 for axis in (0, 1))
            maps.append(np.exp(-(x[:, None] + y[..., None]) / 128))
        return [np.array(maps, np.float32)]


@pytest.fixture
def seen():
    """The PPN's decoding options, picture side and squares' sides, for each picture that it was shown."""
    return []


@pytest.fixture
def ppn(monkeypatch, seen):
    def find(self, images, threshold):
        found = []
        for image in images:
            centres, sides = squares(image)
            seen.append((self.spec.decoding, len(image), sides))
            score = 0.2 / (1 + np.abs(centres - len(image) / 2).sum(axis=1) / 1000)
            boxes = np.hstack([centres - sides[:, None] / 2, centres + sides[:, None] / 2])
            poses = Poses(
                MPII, centres[:, None] + BODY * sides[:, None, None], np.ones((len(sides), 16)), score, boxes
            )
            found.append(poses[poses.score >= threshold])
        return found

    monkeypatch.setattr(PpnFinder, "__call__", find)
    return Estimator(PpnFinder(ModelSpec("ppn", "resnet18", {}, {}, MPII, (384, 384)), HeatMaps()), None, 0.3)


@pytest.fixture
def mpn():
    return Estimator(None, MpnRefiner(ModelSpec("mpn", None, {}, {}, MPII, (128, 128)), HeatMaps()), 0.3)


@pytest.fixture
def scenes(tmp_path, labelled):
    """An MPII-like data set. The same labels lie in its folder as COCO JSON."""
    folder = tmp_path / "squares"
    folder.mkdir()
    files = [folder / f"{name}.png" for name in "abc"]
    for file, scene in zip(files, SCENES, strict=True):
        image = np.zeros((400, 640, 3), np.uint8)
        for x, y, side in scene:
            image[y - side // 2 : y + side // 2 + 1, x - side // 2 : x + side // 2 + 1] = 255
        cv2.imwrite(str(file), image)
    people = np.array([person for scene in SCENES for person in scene], float)
    centres, sides = people[:, :2], people[:, 2:]
    split = labelled(
        MPII,
        [[(x, y) + BODY * side for x, y, side in scene] for scene in SCENES],
        files=np.array(files, str),
        photo_ids=np.array([30, 20, 10]),
        boxes=np.hstack([centres - sides / 2, centres + sides / 2]),
        head_sizes=25 * sides[:, 0] / 200,
        centres=centres,
        groups=np.array([0, 0, -1, 1, 1]),
        single=np.array([False, False, True, True, True]),
    )
    document = {
        "images": [{"id": id, "file_name": file.name} for id, file in zip([30, 20, 10], files, strict=True)],
        "categories": [{"id": 7, "name": "square", "keypoints": MPII.names}],
        "annotations": [
            {"image_id": int(id), "category_id": 7, "keypoints": np.c_[xy, np.full(16, 2)].ravel().tolist()}
            for id, xy in zip(split.photo_ids[split.photo_of_person], split.xy, strict=True)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return Dataset("squares", "coco", MPII, {"train": split, "val": split}, root=folder)
