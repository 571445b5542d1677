"""Stored runs know their data by its fingerprint. The constants were computed with posekit 0.2.0."""

from pathlib import Path

import numpy as np
import pytest

from posekit.core.skeleton import Skeleton
from posekit.datasets import format1
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import fingerprint

RELEASED = Path(__file__).parents[1] / "released" / "format-1" / "figures"


def fingerprints(path):
    """Gives those of each split, then those of the first split's train and val parts."""
    splits = list(load_dataset(path).splits.values())
    return " ".join(fingerprint(split) for split in (*splits, *format1.set_aside(splits[0], 0.1)))


def test_the_released_figures():
    assert fingerprints(RELEASED) == "5df97012dd99b0a0 55950fc362f42541 d62c0ff6a7c149bd 5f3fd851932a091d"


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("coco", "5a8bb51ed65f9f3b a0bc7b560aeeec64 53cd2393582ff57d e1d2c84a6e6034b3"),
        ("coco_more", "38a196a9baa79cdd 0565ce20a0f55efb b9bc364c0803fe0e"),
        ("lsp", "f5047f4348850af9 e9735a3fa4dc9524 c451ea1b7b9f8946 677b9e4726d1133f"),
        ("mpii/sample", "4a96a658427021c9 5cd98cfb85afe723 ecef0a3f620f5cfa"),
        ("samples/ap10k", "8684d26ec2ea1e46 1df44cfa7636380d e0a594d4fb7c2393"),
        ("samples/yolo_coco8", "9f8ac1bdd51e19a4 d94fe87aa7d22856 bfe3d39c1a27acbd fe514c39c7a8d303"),
    ],
)
def test_real_data(reference_data, folder, expected):
    assert fingerprints(reference_data / folder) == expected


@pytest.mark.parametrize(
    ("clips", "frames", "expected"),
    [("a", 30, [27, 28, 29]), ("abcdefghijkl", 4, [8, 9, 10, 11, 36, 37, 38, 39])],
)
def test_clips(tmp_path, labelled, clips, frames, expected):
    files = [tmp_path / f"{clip}_{frame}.png" for clip in clips for frame in range(frames)]
    for file in files:
        file.write_text(file.name)
    split = labelled(Skeleton.create(["a"]), np.ones((len(files), 1, 1, 2)), files=np.array(files, str))
    assert format1.set_aside(split, 0.1)[1].photo_ids.tolist() == expected
