"""Reads and writes the .mat files of MPII's toolkit.

An `annolist` holds groups of people. For single people, `preds` holds the predictions and `pos_gt_src` the
labels. Coordinates in these files count from 1, and predictions pair up with the truth by their order.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import bounding_boxes, box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeletons import MPII
from posekit.core.words import counted
from posekit.datasets.annolist import HEAD_SIZE_PER_DIAGONAL, AnnolistEntry, members, parse_annolist
from posekit.datasets.dataset import Split
from posekit.datasets.label_files import read_mat
from posekit.metrics.predictions import Predictions, shared_joints

Variables = dict[str, Any]
"""The contents of a .mat file, by variable name."""
_EMPTY = np.zeros((0, 0))
"""MATLAB's `[]`, which stands for a missing field."""
_LAYOUTS = ((0, 1, 2), (2, 0, 1), (2, 1, 0))
"""The axis orders that turn each layout in use, (N, K, 2), (K, 2, N) and (2, K, N), into (N, K, 2)."""


def find_annolist(variables: Variables) -> Array | None:
    """Return the first variable that has an annolist's structure, whatever its name is."""
    for values in variables.values():
        if "annorect" in (values.dtype.names or ()):
            return values
    return None


def group_truth(path: Path, annolist: Array) -> Split:
    """Convert an annolist of labels to a split with a photo for each group."""
    entries = _entries(path, annolist)
    return _truth(
        path,
        names=[entry.name for entry in entries],
        counts=[len(entry.xy) for entry in entries],
        xy=_joined(entries, "xy"),
        visibility=_joined(entries, "visibility"),
        head_sizes=_joined(entries, "head_sizes"),
    )


def single_truth(path: Path, variables: Variables) -> Split:
    """Convert the single-person labels to a split with a photo for each person."""
    xy = _joint_array(path, variables, "pos_gt_src", len(MPII))
    corners = _numeric(path, variables, "headboxes_src")
    missing = _numeric(path, variables, "jnt_missing")
    if corners.size != 4 * len(xy) or missing.shape != (len(MPII), len(xy)):
        raise PosekitError(
            f"{path}: `headboxes_src` must be (2, 2, {len(xy)}), `jnt_missing` (16, {len(xy)})."
        )
    top_left, bottom_right = corners.reshape(2, 2, -1)
    head_sizes = HEAD_SIZE_PER_DIAGONAL * np.linalg.norm(bottom_right - top_left, axis=0)
    labelled = (missing.T == 0) & np.isfinite(xy).all(axis=-1)
    xy = np.where(labelled[..., None], xy, 0)
    visibility = np.where(labelled, 2, 0)  # this format doesn't tell occluded from visible
    return _truth(path, [""] * len(xy), [1] * len(xy), xy, visibility, head_sizes)


def group_predictions(path: Path, annolist: Array, truth: Split) -> Predictions:
    """Read an annolist of predictions. A keypoint without a score gets 1, and a pose the mean of all 16."""
    entries = _entries(path, annolist)
    _require_pairing(path, len(entries), truth)
    for position, (entry, file) in enumerate(zip(entries, truth.files.tolist(), strict=True), 1):
        if entry.name and file and Path(entry.name).stem != Path(file).stem:
            raise PosekitError(
                f"{path}: entry {position} is for {entry.name}, and the truth's for {Path(file).name}. "
                "List the entries in the truth's order."
            )
    given = _joined(entries, "visibility") > 0
    confidence = np.where(given, np.nan_to_num(_joined(entries, "scores"), nan=1.0), np.nan)
    return Predictions(
        photo=np.repeat(np.arange(len(entries)), [len(entry.xy) for entry in entries]),
        xy=np.where(given[..., None], _joined(entries, "xy"), np.nan),
        confidence=confidence,
        score=np.where(given, confidence, 0).mean(axis=1),
        known_joints=np.ones(len(MPII), bool),
    ).with_joints(shared_joints(truth.skeleton, MPII))


def single_predictions(path: Path, variables: Variables, truth: Split) -> Predictions:
    """Read an array of predictions with one pose for each of the truth's photos."""
    name = next((name for name in ("preds", "pred", "pos_gt_src") if name in variables), None)
    if name is None:
        raise PosekitError(
            f"{path} holds neither an annolist nor `preds`. Save the predictions as one of them."
        )
    xy = _joint_array(path, variables, name, len(truth.skeleton))
    _require_pairing(path, len(xy), truth)
    people, joints, _ = xy.shape
    return Predictions(
        np.arange(people), xy, np.ones((people, joints)), np.ones(people), np.ones(joints, bool)
    )


def write_groups(
    path: Path, truth: Split, predictions: Predictions, absent: Sequence[tuple[int, str]] = ()
) -> None:
    """Write an annolist with an entry for each group.

    `absent` gives the index and photo name of each further group, which gets an entry without people.
    """
    predictions = predictions.with_joints(MPII.positions_in(truth.skeleton))
    groups: list[list[tuple[Any, ...]]] = [[] for _ in range(len(truth))]
    for photo, xy, confidence in zip(predictions.photo, predictions.xy, predictions.confidence, strict=True):
        groups[photo].append((_annopoints(xy, confidence, confidence > 0),))
    images = [{"name": Path(file).name} for file in truth.files.tolist()]
    entries = [(image, _structs(people, "annopoints")) for image, people in zip(images, groups, strict=True)]
    for index, name in absent:
        entries.insert(index, ({"name": name}, _structs([], "annopoints")))
    _save(path, pred=_structs(entries, "image", "annorect"))


def write_singles(path: Path, truth: Split, predictions: Predictions) -> None:
    """Write each case's best pose as `preds`, (cases, 16, 2), with NaN where there is none."""
    best = predictions.best_first(1).with_joints(MPII.positions_in(truth.skeleton))
    preds = np.full((len(truth), len(MPII), 2), np.nan)
    preds[best.photo] = best.xy + 1
    _save(path, preds=preds)


def write_test_singles(path: Path, truth: Split, predictions: Predictions, release_file: Path) -> None:
    """Write the annolist that MPII's organisers score: every test photo, with every person in their place."""
    assert truth.centres is not None
    best = predictions.best_first(1).with_joints(MPII.positions_in(truth.skeleton))
    points_by_person = {}  # a person is known by their photo's name and their position
    for case, xy, confidence in zip(best.photo, best.xy, best.confidence, strict=True):
        x, y = truth.centres[case]
        points_by_person[Path(truth.files[case]).name, x, y] = _annopoints(
            xy, confidence, np.isfinite(xy[:, 0])
        )

    release = read_mat(release_file)["RELEASE"]
    is_test = members(release, "img_train") == 0
    entries = []
    for entry in parse_annolist(members(release, "annolist")[is_test], release_file):
        people = []
        for x, y in entry.centres:
            # The toolkit counts only the people who have an `objpos`.
            objpos = {"x": x + 1, "y": y + 1} if np.isfinite(x + y) else _EMPTY
            people.append((objpos, points_by_person.get((entry.name, x, y), _EMPTY)))
        entries.append(({"name": entry.name}, _structs(people, "objpos", "annopoints")))
    _save(path, pred=_structs(entries, "image", "annorect"))


def _annopoints(xy: Array, confidence: Array, given: Array) -> dict[str, Array]:
    """Convert the `given` keypoints of one pose to an annolist's `annopoints`, which count from 1."""
    one_based = xy + 1
    points = [(float(joint), *one_based[joint], confidence[joint]) for joint in np.flatnonzero(given)]
    return {"point": _structs(points, "id", "x", "y", "score")}


def _save(path: Path, **variables: Array) -> None:
    from scipy.io import savemat

    savemat(path, variables, do_compression=True)


def _structs(rows: list[Any], *names: str) -> Array:
    """Convert tuples to what SciPy saves as a 1xN MATLAB struct array with these field names."""
    return np.array(rows, [(name, object) for name in names]).reshape(1, -1)


def _entries(path: Path, annolist: Array) -> list[AnnolistEntry]:
    if not annolist.size:
        raise PosekitError(f"The annolist of {path} is empty. Give it an entry for each group.")
    return parse_annolist(annolist, path)


def _joined(entries: Sequence[AnnolistEntry], field: str) -> Array:
    """Concatenate one field of all the entries, giving a row for each person."""
    return np.concatenate([getattr(entry, field) for entry in entries])


def _numeric(path: Path, variables: Variables, name: str) -> Array:
    values = variables.get(name)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise PosekitError(f"{path} needs `{name}` as an array of numbers.")
    return values.astype(float)


def _joint_array(path: Path, variables: Variables, name: str, joints: int) -> Array:
    """Read keypoints in any of the layouts in use, and return them as (N, joints, 2), counting from 0.

    A keypoint may have a score as its third value, which is dropped.
    """
    values = np.atleast_3d(_numeric(path, variables, name))
    if values.ndim == 3:
        for axes in _LAYOUTS:
            xy = values.transpose(axes)
            if xy.shape[1:] in ((joints, 2), (joints, 3)):
                return xy[..., :2] - 1
    raise PosekitError(f"{path}: `{name}` has the shape {values.shape}. Save it as (people, {joints}, 2).")


def _require_pairing(path: Path, count: int, truth: Split) -> None:
    if count != len(truth):
        raise PosekitError(
            f"{path} has {counted(count, 'entry', 'entries')} and the truth has {len(truth):,}, but they "
            "pair up by position. Check --truth, --split and --metric."
        )


def _truth(
    path: Path, names: list[str], counts: list[int], xy: Array, visibility: Array, head_sizes: Array
) -> Split:
    """Build a split from each photo's name and count of people, and each person's labels."""
    has_head_box = head_sizes > 0  # false for NaN too
    if (visibility.any(axis=1) & ~has_head_box).any():
        raise PosekitError(f"A person in {path} has no head box. Is this the truth, and not the predictions?")
    boxes = bounding_boxes(xy, visibility > 0)
    return Split(
        skeleton=MPII,
        files=np.array(names, str),
        photo_ids=np.arange(len(names)),
        sizes=np.zeros((len(names), 2), int),
        first_person=np.cumsum([0, *counts]),
        xy=xy,
        visibility=visibility,
        boxes=boxes,
        areas=AREA_PER_BOX * box_sizes(boxes).prod(axis=-1),
        crowd=np.zeros(len(xy), bool),
        known_joints=np.ones(len(MPII), bool),
        head_sizes=head_sizes,
    )
