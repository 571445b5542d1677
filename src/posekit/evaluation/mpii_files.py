"""The MPII toolkit's .mat files: `annolist` for groups, `preds` and `pos_gt_src` for single people.

They are 1-based, and pair up with the truth by position.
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
from posekit.datasets.annolist import HEAD_SIZE_PER_DIAGONAL, AnnolistEntry, members, parse_annolist
from posekit.datasets.dataset import Split
from posekit.datasets.label_files import read_mat
from posekit.metrics.predictions import Predictions, shared_joints

Variables = dict[str, Any]
_EMPTY = np.zeros((0, 0))


def find_annolist(variables: Variables) -> Array | None:
    for values in variables.values():
        if "annorect" in (values.dtype.names or ()):
            return values
    return None


def group_truth(path: Path, annolist: Array) -> Split:
    entries = _entries(path, annolist)
    xy, visibility, head_sizes = (_joined(entries, name) for name in ("xy", "visibility", "head_sizes"))
    counts = [len(entry.xy) for entry in entries]
    return _truth(path, [entry.name for entry in entries], counts, xy, visibility, head_sizes)


def single_truth(path: Path, variables: Variables) -> Split:
    xy = _joint_array(path, variables, "pos_gt_src", len(MPII))
    corners, missing = (_numeric(path, variables, name) for name in ("headboxes_src", "jnt_missing"))
    if corners.size != 4 * len(xy) or missing.shape != (len(MPII), len(xy)):
        raise PosekitError(
            f"{path}: `headboxes_src` must be (2, 2, {len(xy)}), `jnt_missing` (16, {len(xy)})."
        )
    first, second = corners.reshape(2, 2, -1)
    head_sizes = HEAD_SIZE_PER_DIAGONAL * np.linalg.norm(second - first, axis=0)
    labelled = (missing.T == 0) & np.isfinite(xy).all(axis=-1)
    xy = np.where(labelled[..., None], xy, 0)
    return _truth(path, [""] * len(xy), [1] * len(xy), xy, 2 * labelled, head_sizes)


def group_predictions(path: Path, annolist: Array, truth: Split) -> Predictions:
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
    """`absent` gives the places and photos of further groups, which get nobody."""
    predictions = predictions.with_joints(MPII.positions_in(truth.skeleton))
    people: list[list[tuple[Any, ...]]] = [[] for _ in range(len(truth))]
    for photo, xy, confidence in zip(
        predictions.photo, predictions.xy + 1, predictions.confidence, strict=True
    ):
        people[photo].append((_annopoints(xy, confidence, confidence > 0),))
    names = [{"name": Path(file).name} for file in truth.files.tolist()]
    entries = [(name, _structs(own, "annopoints")) for name, own in zip(names, people, strict=True)]
    for place, name in absent:
        entries.insert(place, ({"name": name}, _structs([], "annopoints")))
    _save(path, pred=_structs(entries, "image", "annorect"))


def write_singles(path: Path, truth: Split, predictions: Predictions) -> None:
    best = predictions.best_first(1).with_joints(MPII.positions_in(truth.skeleton))
    preds = np.full((len(truth), len(MPII), 2), np.nan)
    preds[best.photo] = best.xy + 1
    _save(path, preds=preds)


def write_test_singles(path: Path, truth: Split, predictions: Predictions, release_file: Path) -> None:
    """Write the annolist that MPII's organisers score: every test photo, with every person in their place."""
    assert truth.centres is not None
    best = predictions.best_first(1).with_joints(MPII.positions_in(truth.skeleton))
    found = {
        (Path(truth.files[case]).name, *truth.centres[case]): _annopoints(
            xy, confidence, np.isfinite(xy[:, 0])
        )
        for case, xy, confidence in zip(best.photo, best.xy + 1, best.confidence, strict=True)
    }
    release, entries = read_mat(release_file)["RELEASE"], []
    for entry in parse_annolist(
        members(release, "annolist")[members(release, "img_train") == 0], release_file
    ):
        # The toolkit counts only the people who have an `objpos`.
        people = [
            (
                {"x": x + 1, "y": y + 1} if np.isfinite(x + y) else _EMPTY,
                found.get((entry.name, x, y), _EMPTY),
            )
            for x, y in entry.centres
        ]
        entries.append(({"name": entry.name}, _structs(people, "objpos", "annopoints")))
    _save(path, pred=_structs(entries, "image", "annorect"))


def _annopoints(xy: Array, confidence: Array, given: Array) -> dict[str, Array]:
    points = [(float(joint), *xy[joint], confidence[joint]) for joint in np.flatnonzero(given)]
    return {"point": _structs(points, "id", "x", "y", "score")}


def _save(path: Path, **variables: Array) -> None:
    from scipy.io import savemat

    savemat(path, variables, do_compression=True)


def _structs(rows: list[Any], *names: str) -> Array:
    return np.array(rows, [(name, object) for name in names]).reshape(1, -1)


def _entries(path: Path, annolist: Array) -> list[AnnolistEntry]:
    if not annolist.size:
        raise PosekitError(f"The annolist of {path} is empty. Give it an entry for each group.")
    return parse_annolist(annolist, path)


def _joined(entries: Sequence[AnnolistEntry], field: str) -> Array:
    return np.concatenate([getattr(entry, field) for entry in entries])


def _numeric(path: Path, variables: Variables, name: str) -> Array:
    values = variables.get(name)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise PosekitError(f"{path} needs `{name}` as an array of numbers.")
    return values.astype(float)


def _joint_array(path: Path, variables: Variables, name: str, joints: int) -> Array:
    """(N, joints, 2), from any of the three layouts in use. A third value of each joint is a score."""
    values = np.atleast_3d(_numeric(path, variables, name))
    for axes in ((0, 1, 2), (2, 0, 1), (2, 1, 0)) if values.ndim == 3 else ():
        if (xy := values.transpose(axes)).shape[1:] in ((joints, 2), (joints, 3)):
            return xy[..., :2] - 1
    raise PosekitError(f"{path}: `{name}` has the shape {values.shape}. Save it as (people, {joints}, 2).")


def _require_pairing(path: Path, count: int, truth: Split) -> None:
    if count != len(truth):
        raise PosekitError(
            f"{path} has {count} entries and the truth has {len(truth)}, but they pair up by position. "
            "Check --truth, --split and --metric."
        )


def _truth(
    path: Path, names: list[str], counts: list[int], xy: Array, visibility: Array, head_sizes: Array
) -> Split:
    if (~(head_sizes > 0) & visibility.any(axis=1)).any():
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
