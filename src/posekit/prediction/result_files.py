"""COCO JSON, tidy CSV and OpenPose JSON, written as the predictions come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.prediction.coco_rows import NAMES_KEY, coco_rows
from posekit.prediction.sources import Source
from posekit.prediction.streaming import Prediction
from posekit.prediction.tracking.identities import UNTRACKED

Write = Callable[[Prediction], None]

CSV_COLUMNS = ("source", "frame", "time", "person", "track_id", "score", "keypoint", "x", "y", "confidence")
OPENPOSE_JOINTS = (
    "nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
    "left_wrist", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
    "right_eye", "left_eye", "right_ear", "left_ear",
)  # fmt: skip
# Readers of OpenPose's files expect these, which it leaves empty unless asked for faces, hands or 3D.
_OPENPOSE_UNUSED: dict[str, list[float]] = {
    key: []
    for part in ("face", "hand_left", "hand_right")
    for key in (f"{part}_keypoints_2d", f"{part}_keypoints_3d", "pose_keypoints_3d")
}


@contextmanager
def coco_file(path: Path, sources: list[Source]) -> Iterator[Write]:
    """Image ids are frame numbers, or photos' names: as numbers where all of them are, as in COCO."""
    numbers = [_number(source) for source in sources]
    numbered = None not in numbers and len(set(numbers)) == len(numbers)
    separator = b"\n"

    def write(prediction: Prediction) -> None:
        nonlocal separator
        source, frame = prediction.source, prediction.frame
        number = _number(source) if frame is None and numbered else frame
        extras = (
            {"file_name": source.name} if prediction.time is None else {"time": round(prediction.time, 6)}
        )
        for row in coco_rows(prediction.poses, source.name if number is None else number, boxes=True):
            if separator == b"\n":
                row[NAMES_KEY] = prediction.poses.skeleton.names
            file.write(separator + orjson.dumps(row | extras))
            separator = b",\n"

    with path.open("wb") as file:
        file.write(b"[")
        try:
            yield write
        finally:
            file.write(b"\n]\n")


def _number(source: Source) -> int | None:
    stem = PurePosixPath(source.name).stem
    return int(stem) if stem.isdecimal() and int(stem) < 2**53 else None  # JSON readers round larger ones


@contextmanager
def csv_file(path: Path) -> Iterator[Write]:
    """One row for each joint of each person. A lost joint has no position."""

    def write(prediction: Prediction) -> None:
        poses = prediction.poses
        when = "," if prediction.time is None else f"{prediction.frame},{prediction.time:.6f}"
        source, *names = map(csv_cell, (prediction.source.name, *poses.skeleton.names))
        rows = []
        for person, (track, score) in enumerate(zip(_track_ids(poses), poses.score.tolist(), strict=True)):
            who = f"{source},{when},{person},{'' if track == UNTRACKED else track},{score:.4f}"
            joints = zip(names, poses.xy[person].tolist(), poses.confidence[person].tolist(), strict=True)
            rows += [
                f"{who},{name},{x:.2f},{y:.2f},{confidence:.4g}\n" if confidence else f"{who},{name},,,0\n"
                for name, (x, y), confidence in joints
            ]
        file.write("".join(rows))
        if prediction.source.live:  # for whoever follows the file, and because a recording can't be redone
            file.flush()

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(CSV_COLUMNS) + "\n")
        yield write


@lru_cache(maxsize=2048)
def csv_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    # Quoted at semicolons and tabs too, where a spreadsheet in another locale would start a cell.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;\t"\r\n') else text


def write_openpose(path: Path, poses: Poses) -> None:
    people = [
        {"person_id": [track], "pose_keypoints_2d": joints.ravel().tolist(), **_OPENPOSE_UNUSED}
        for track, joints in zip(_track_ids(poses), _openpose_joints(poses), strict=True)
    ]
    path.write_bytes(orjson.dumps({"version": 1.3, "people": people}))


def _openpose_joints(poses: Poses) -> Array:
    """OpenPose's 18 for a skeleton with human limbs, and any other skeleton's own."""
    joints = np.concatenate([poses.xy, poses.confidence[..., None]], axis=-1, dtype=float)
    names = poses.skeleton.names
    if set(OPENPOSE_JOINTS[2:14]) <= set(names):
        order = np.array([names.index(name) if name in names else -1 for name in OPENPOSE_JOINTS])
        joints = joints[:, order] * (order >= 0)[:, None]
        shoulders = joints[:, [2, 5]]  # OpenPose's neck lies between them, lower than MPII's or LSP's
        joints[:, 1, :2], joints[:, 1, 2] = shoulders[..., :2].mean(axis=1), shoulders[..., 2].min(axis=1)
    return np.where(joints[..., 2:] > 0, joints.round(4), 0.0)


def _track_ids(poses: Poses) -> list[int]:
    return [UNTRACKED] * len(poses) if poses.track_ids is None else poses.track_ids.tolist()
