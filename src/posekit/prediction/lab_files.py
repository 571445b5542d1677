"""DeepLabCut's CSV and SLEAP's .slp, which the tools for analysing behaviour read.

Both must know every track before their first frame, so the poses wait in a temporary file.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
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
    source: Source
    frame: int | None
    shape: tuple[int, ...]
    ids: list[int]
    """In a photo, the subjects count from 1."""
    joints: Array
    """(N, K, 3): x, y and confidence. A lost joint's x and y are NaN."""
    scores: list[float]


Finish = Callable[[Iterator[_Picture], Skeleton, list[int]], None]


@contextmanager
def dlc_file(path: Path, single: bool) -> Iterator[Write]:
    """Write a row for each picture. A `single` subject gets DeepLabCut's layout for one animal."""

    def finish(pictures: Iterator[_Picture], skeleton: Skeleton, ids: list[int]) -> None:
        ids, names = ids or [1], [csv_cell(name) for name in skeleton.names]
        columns = [
            (track, name, axis) for track in ids for name in names for axis in ("x", "y", "likelihood")
        ]
        header = {
            "scorer": ["posekit"] * len(columns),
            "individuals": [_individual(track) for track, _, _ in columns],
            "bodyparts": [name for _, name, _ in columns],
            "coords": [axis for _, _, axis in columns],
        }
        if single:
            del header["individuals"]
        absent = ",,," * len(names)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(",".join([title, *cells]) + "\n" for title, cells in header.items())
            for picture in pictures:
                cells = dict(zip(picture.ids, map(_dlc_cells, picture.joints), strict=True))
                index = csv_cell(picture.source.name) if picture.frame is None else picture.frame
                file.write(f"{index}{''.join(cells.get(track, absent) for track in ids)}\n")

    with _gathering(path, finish) as write:
        yield write


def _dlc_cells(joints: Array) -> str:
    return "".join(f",{x:.2f},{y:.2f},{sure:.4g}" if sure else ",,,0" for x, y, sure in joints.tolist())


def require_sleap() -> None:
    if not find_spec("sleap_io"):
        raise PosekitError("--format slp needs the package sleap-io. Add it with `pip install sleap-io`.")


@contextmanager
def slp_file(path: Path) -> Iterator[Write]:
    """Write predicted instances that point at their video or photos. sleap-io holds them all in memory."""
    import sleap_io as sleap

    def finish(pictures: Iterator[_Picture], skeleton: Skeleton, ids: list[int]) -> None:
        nodes = sleap.Skeleton(
            list(skeleton.names), [*skeleton.edges], [*skeleton.flip_pairs], name="posekit"
        )
        tracks = {track: sleap.Track(_individual(track)) for track in ids}
        videos: dict[Source, sleap.Video] = {}
        frames = []
        for source, frame, shape, own_ids, joints, scores in pictures:
            if source not in videos:
                # A stream's address may hold a password.
                name = source.name if source.live else os.path.abspath(source.location)  # noqa: PTH100
                videos[source] = sleap.Video(name, open_backend=False)
            videos[source].backend_metadata["shape"] = ((frame or 0) + 1, *shape)
            instances = [
                sleap.PredictedInstance.from_numpy(
                    points[:, :2], nodes, points[:, 2], score, None if frame is None else tracks.get(track)
                )
                for track, points, score in zip(own_ids, joints, scores, strict=True)
            ]
            frames.append(sleap.LabeledFrame(videos[source], frame or 0, instances))
        used = [] if all(source.kind == "photo" for source in videos) else list(tracks.values())
        sleap.save_slp(sleap.Labels(frames, list(videos.values()), [nodes], used), str(path), verbose=False)

    with _gathering(path, finish) as write:
        yield write


def _individual(track: int) -> str:
    return f"individual{track}"


@contextmanager
def _gathering(path: Path, finish: Finish) -> Iterator[Write]:
    ids: set[int] = set()
    skeleton = None

    def write(prediction: Prediction) -> None:
        nonlocal skeleton
        poses, skeleton = prediction.poses, prediction.poses.skeleton
        own = list(range(1, len(poses) + 1)) if poses.track_ids is None else poses.track_ids.tolist()
        ids.update(own)
        confidence = poses.confidence[..., None]
        joints = np.concatenate([np.where(confidence > 0, poses.xy, np.nan), confidence], axis=-1)
        shape = prediction.image.shape
        pickle.dump(
            _Picture(prediction.source, prediction.frame, shape, own, joints, poses.score.tolist()), spool
        )

    with TemporaryFile(dir=path.parent) as spool:
        yield write
        if skeleton is not None:
            finish(_unspooled(spool), skeleton, sorted(ids - {UNTRACKED}))


def _unspooled(spool: IO[bytes]) -> Iterator[_Picture]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)
