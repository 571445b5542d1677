"""Writes DeepLabCut's CSV and SLEAP's .slp files, which the tools for analysing behaviour read.

Both formats list every track before the first frame, so the poses wait in a temporary file until the end.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.prediction.result_files import Write, csv_cell
from posekit.prediction.sources import Source
from posekit.prediction.streaming import Prediction
from posekit.prediction.tracking.identities import UNTRACKED


class _Picture(NamedTuple):
    """What is kept of one prediction until the file is written."""

    source: Source
    frame: int | None
    shape: tuple[int, ...]
    ids: list[int]
    """The track ids. A photo has none, so its subjects are numbered from 1."""
    joints: Array
    """Each keypoint's x, y and confidence, (N, K, 3). A lost keypoint's x and y are NaN."""
    scores: list[float]


Finish = Callable[[Iterator[_Picture], Skeleton, list[int]], None]
"""A function that writes a whole file, given its pictures, the skeleton and all the track ids."""


@contextmanager
def dlc_file(path: Path, single: bool) -> Iterator[Write]:
    """Open a writer of DeepLabCut's CSV, with a row for each picture and columns for each track.

    `single` chooses DeepLabCut's layout for one animal.
    """

    def finish(pictures: Iterator[_Picture], skeleton: Skeleton, ids: list[int]) -> None:
        if not ids:  # the file needs columns even if nobody was found
            ids = [1]
        absent_subject = ",,," * len(skeleton)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_dlc_header(skeleton, ids, single))
            for picture in pictures:
                cells_by_id = dict(zip(picture.ids, map(_dlc_cells, picture.joints), strict=True))
                cells = "".join(cells_by_id.get(track, absent_subject) for track in ids)
                index = csv_cell(picture.source.name) if picture.frame is None else picture.frame
                file.write(f"{index}{cells}\n")

    with _spooling(path, finish) as write:
        yield write


def _dlc_header(skeleton: Skeleton, ids: list[int], single: bool) -> list[str]:
    names = [csv_cell(name) for name in skeleton.names]
    columns = list(product(ids, names, ("x", "y", "likelihood")))
    header = {
        "scorer": ["posekit"] * len(columns),
        "individuals": [_individual(track) for track, _, _ in columns],
        "bodyparts": [name for _, name, _ in columns],
        "coords": [axis for _, _, axis in columns],
    }
    if single:
        del header["individuals"]
    return [",".join([title, *cells]) + "\n" for title, cells in header.items()]


def _dlc_cells(joints: Array) -> str:
    """Format one subject's keypoints as CSV cells, each with a comma in front."""
    return "".join(
        f",{x:.2f},{y:.2f},{confidence:.4g}" if confidence else ",,,0" for x, y, confidence in joints.tolist()
    )


def require_sleap() -> None:
    if not find_spec("sleap_io"):
        raise PosekitError("--format slp needs the package sleap-io. Add it with `pip install sleap-io`.")


@contextmanager
def slp_file(path: Path) -> Iterator[Write]:
    """Open a writer of SLEAP's predicted instances, which refer to their video or photos by path.

    sleap-io holds them all in memory while the file is written.
    """
    import sleap_io as sleap

    def finish(pictures: Iterator[_Picture], skeleton: Skeleton, ids: list[int]) -> None:
        nodes = sleap.Skeleton(
            list(skeleton.names), [*skeleton.edges], [*skeleton.flip_pairs], name="posekit"
        )
        tracks = {track: sleap.Track(_individual(track)) for track in ids}
        videos: dict[Source, sleap.Video] = {}
        frames = []
        for picture in pictures:
            source = picture.source
            if source not in videos:
                # A stream's address may hold a password.
                name = source.name if source.live else os.path.abspath(source.location)  # noqa: PTH100
                videos[source] = sleap.Video(name, open_backend=False)
            number = 0 if picture.frame is None else picture.frame  # a photo is a video of one frame
            videos[source].backend_metadata["shape"] = (number + 1, *picture.shape)
            instances = []
            for track_id, points, score in zip(picture.ids, picture.joints, picture.scores, strict=True):
                track = None if picture.frame is None else tracks.get(track_id)
                instances.append(
                    sleap.PredictedInstance.from_numpy(points[:, :2], nodes, points[:, 2], score, track)
                )
            frames.append(sleap.LabeledFrame(videos[source], number, instances))
        only_photos = all(source.kind == "photo" for source in videos)
        used_tracks = [] if only_photos else list(tracks.values())
        labels = sleap.Labels(frames, list(videos.values()), [nodes], used_tracks)
        sleap.save_slp(labels, str(path), verbose=False)

    with _spooling(path, finish) as write:
        yield write


def _individual(track: int) -> str:
    return f"individual{track}"


@contextmanager
def _spooling(path: Path, finish: Finish) -> Iterator[Write]:
    """Open a writer that collects the predictions in a temporary file, and gives them to `finish` at last."""
    all_ids: set[int] = set()
    skeleton = None

    def write(prediction: Prediction) -> None:
        nonlocal skeleton
        poses = prediction.poses
        skeleton = poses.skeleton
        ids = list(range(1, len(poses) + 1)) if poses.track_ids is None else poses.track_ids.tolist()
        all_ids.update(ids)
        confidence = poses.confidence[..., None]
        joints = np.concatenate([np.where(confidence > 0, poses.xy, np.nan), confidence], axis=-1)
        scores = poses.score.tolist()
        picture = _Picture(prediction.source, prediction.frame, prediction.image.shape, ids, joints, scores)
        pickle.dump(picture, spool)

    with TemporaryFile(dir=path.parent) as spool:
        yield write
        if skeleton is not None:
            finish(_read_spool(spool), skeleton, sorted(all_ids - {UNTRACKED}))


def _read_spool(spool: IO[bytes]) -> Iterator[_Picture]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)
