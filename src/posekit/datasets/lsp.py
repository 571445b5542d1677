"""Reads Leeds Sports Pose and its Extended training set."""

from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeletons import LSP
from posekit.datasets.builder import DatasetBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry
from posekit.datasets.faults import refusal
from posekit.datasets.reading import Reading

TRAINING_PHOTOS = 1000
"""LSP's first 1,000 photos are for training, and the others for testing."""


def read_lsp(reading: Reading, file: Path, stored: Array) -> Dataset:
    """Reads the `joints` array of joints.mat. The order of its axes tells LSP from LSP Extended."""
    joints = np.asarray(stored, dtype=np.float64)
    if joints.ndim == 3 and joints.shape[:2] == (3, len(LSP)):
        reading.format = "lsp"
        digits = 4
        people = joints.transpose(2, 1, 0).copy()
        people[..., 2] = np.where(people[..., 2] > 0, 1, 2)  # its flag means "occluded"
        numbers = {
            "train": range(min(TRAINING_PHOTOS, len(people))),
            "test": range(TRAINING_PHOTOS, len(people)),
        }
    elif joints.ndim == 3 and joints.shape[:2] == (len(LSP), 3):
        reading.format = "lsp-extended"
        digits = 5
        people = joints.transpose(2, 0, 1).copy()
        people[..., 2] = np.where(people[..., 2] > 0, 2, 0)  # its flag means "labelled"
        numbers = {"train": range(len(people))}
    else:
        cause = f"`joints` has the shape {joints.shape}, not LSP's (3, 14, N) or LSP Extended's (14, 3, N)."
        raise refusal(file, cause, "Use the data set's own joints.mat.")
    people[..., :2] -= 1  # MATLAB counts pixels from 1
    builder = DatasetBuilder(reading, LSP, everyone_labelled=False)
    for split, indices in numbers.items():
        for index in indices:
            photo = builder.add_photo(PhotoEntry(f"im{index + 1:0{digits}}.jpg", file, split, index + 1))
            builder.add_subject(photo, people[index].ravel().tolist())
    return builder.build(metric="pck", subject="person", benchmark="LSP" if reading.format == "lsp" else None)
