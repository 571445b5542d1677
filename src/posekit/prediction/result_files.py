"""Writes COCO JSON, tidy CSV and OpenPose JSON, one prediction at a time."""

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
"""A writer: a function that saves one prediction."""

CSV_COLUMNS = ("source", "frame", "time", "person", "track_id", "score", "keypoint", "x", "y", "confidence")
OPENPOSE_JOINTS = (
    "nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
    "left_wrist", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
    "right_eye", "left_eye", "right_ear", "left_ear",
)  # fmt: skip
_OPENPOSE_LIMB_JOINTS = frozenset(OPENPOSE_JOINTS[2:14])
"""The shoulders, elbows, wrists, hips, knees and ankles."""
_OPENPOSE_NECK = OPENPOSE_JOINTS.index("neck")
_OPENPOSE_SHOULDERS = [OPENPOSE_JOINTS.index("right_shoulder"), OPENPOSE_JOINTS.index("left_shoulder")]
_OPENPOSE_UNUSED: dict[str, list[float]] = {
    "face_keypoints_2d": [],
    "face_keypoints_3d": [],
    "pose_keypoints_3d": [],
    "hand_left_keypoints_2d": [],
    "hand_left_keypoints_3d": [],
    "hand_right_keypoints_2d": [],
    "hand_right_keypoints_3d": [],
}
"""Readers of OpenPose's files expect these keys, which it leaves empty unless asked to fill them."""
_JSON_INTEGER_LIMIT = 2**53
"""JSON readers may round integers from this size on."""


@contextmanager
def coco_file(path: Path, sources: list[Source]) -> Iterator[Write]:
    """Open a writer of a COCO results file.

    A frame's image id is its number, and a photo's is its name. If all the photos are named by distinct
    numbers, as COCO's are, those numbers are the ids.
    """
    numbers = [_number_in_name(source) for source in sources]
    named_by_numbers = None not in numbers and len(set(numbers)) == len(numbers)
    is_first_row = True

    def image_id_of(prediction: Prediction) -> int | str:
        if prediction.frame is not None:
            return prediction.frame
        number = _number_in_name(prediction.source) if named_by_numbers else None
        return prediction.source.name if number is None else number

    def write(prediction: Prediction) -> None:
        nonlocal is_first_row
        for row in coco_rows(prediction.poses, image_id_of(prediction), boxes=True):
            if is_first_row:
                row[NAMES_KEY] = prediction.poses.skeleton.names
            if prediction.time is None:
                row["file_name"] = prediction.source.name
            else:
                row["time"] = round(prediction.time, 6)
            separator = b"\n" if is_first_row else b",\n"
            file.write(separator + orjson.dumps(row))
            is_first_row = False

    with path.open("wb") as file:
        file.write(b"[")
        try:
            yield write
        finally:
            file.write(b"\n]\n")


def _number_in_name(source: Source) -> int | None:
    """Return the number that a file is named by, such as 42 for 000042.jpg, or None."""
    stem = PurePosixPath(source.name).stem
    if stem.isdecimal() and int(stem) < _JSON_INTEGER_LIMIT:
        return int(stem)
    return None


@contextmanager
def csv_file(path: Path) -> Iterator[Write]:
    """Open a writer of a CSV with a row for each keypoint of each person. A lost keypoint has no position."""

    def write(prediction: Prediction) -> None:
        poses = prediction.poses
        source = csv_cell(prediction.source.name)
        frame_and_time = "," if prediction.time is None else f"{prediction.frame},{prediction.time:.6f}"
        names = [csv_cell(name) for name in poses.skeleton.names]
        rows = []
        for person, (track, score) in enumerate(zip(_track_ids(poses), poses.score.tolist(), strict=True)):
            track_cell = "" if track == UNTRACKED else track
            person_cells = f"{source},{frame_and_time},{person},{track_cell},{score:.4f}"
            joints = zip(names, poses.xy[person].tolist(), poses.confidence[person].tolist(), strict=True)
            for name, (x, y), confidence in joints:
                if confidence:
                    rows.append(f"{person_cells},{name},{x:.2f},{y:.2f},{confidence:.4g}\n")
                else:
                    rows.append(f"{person_cells},{name},,,0\n")
        file.write("".join(rows))
        if prediction.source.live:  # somebody may be reading the file, and a recording can't be redone
            file.flush()

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(CSV_COLUMNS) + "\n")
        yield write


@lru_cache(maxsize=2048)
def csv_cell(text: str) -> str:
    """Escape text for a CSV cell. A leading apostrophe keeps a spreadsheet from running it as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    # Quoted at semicolons and tabs too, where a spreadsheet in another locale would start a cell.
    if any(mark in text for mark in ',;\t"\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


def write_openpose(path: Path, poses: Poses) -> None:
    """Write one picture's poses as an OpenPose JSON file."""
    people = [
        {"person_id": [track], "pose_keypoints_2d": joints.ravel().tolist(), **_OPENPOSE_UNUSED}
        for track, joints in zip(_track_ids(poses), _openpose_joints(poses), strict=True)
    ]
    path.write_bytes(orjson.dumps({"version": 1.3, "people": people}))


def _openpose_joints(poses: Poses) -> Array:
    """Return each keypoint's x, y and confidence, (N, K, 3), with zeros for a missing one.

    A skeleton with human limbs is converted to OpenPose's 18 keypoints. Any other keeps its own.
    """
    joints = np.concatenate([poses.xy, poses.confidence[..., None]], axis=-1, dtype=float)
    names = poses.skeleton.names
    if _OPENPOSE_LIMB_JOINTS.issubset(names):
        order = np.array([names.index(name) if name in names else -1 for name in OPENPOSE_JOINTS])
        joints = joints[:, order]
        joints[:, order < 0] = 0
        # OpenPose's neck lies between the shoulders, lower than MPII's or LSP's.
        shoulders = joints[:, _OPENPOSE_SHOULDERS]
        joints[:, _OPENPOSE_NECK, :2] = shoulders[..., :2].mean(axis=1)
        joints[:, _OPENPOSE_NECK, 2] = shoulders[..., 2].min(axis=1)
    return np.where(joints[..., 2:] > 0, joints.round(4), 0.0)


def _track_ids(poses: Poses) -> list[int]:
    return [UNTRACKED] * len(poses) if poses.track_ids is None else poses.track_ids.tolist()
