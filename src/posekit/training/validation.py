"""Scoring during training, by the same path that `posekit evaluate` takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch.distributed

from posekit.core.poses import Poses
from posekit.evaluation.protocols import protocol_for
from posekit.media.draw import draw_poses
from posekit.media.photos import write_photo
from posekit.media.warp import letterbox
from posekit.metrics.score import Score
from posekit.training.module import PoseModule

OVERLAYS, OVERLAY_SIDE = (3, 4), 320
THRESHOLD_PHOTOS = 48


def validate(module: PoseModule, picture: Path | None = None) -> Score:
    """Every rank runs its share of the photos, each exactly once, and gets the whole score."""
    sources, ranks = module.plan.sources, module.trainer.world_size
    protocol = protocol_for(sources.scored, sources.scored_split, module.estimator(), module.plan.config.data.metric)
    own = protocol.photos[module.global_rank :: ranks]
    shares = [dict(zip(own, protocol.predict(own), strict=True))] * ranks
    if ranks > 1:
        torch.distributed.all_gather_object(shares, shares[0])
    results = {photo: poses for share in shares for photo, poses in share.items()}
    if picture is not None and module.global_rank == 0:
        shown = np.unique(np.linspace(0, len(results) - 1, np.prod(OVERLAYS)).astype(int)).tolist()
        _draw([(protocol.cases.read(photo), results[photo]) for photo in shown], module.spec.threshold, picture)
    return protocol.score(results)


def settle_threshold(module: PoseModule) -> None:
    """A short run's scores are low, and a fixed threshold would then report nobody. Uses training photos only."""
    sources = module.plan.sources
    split = sources.train[0]
    protocol = protocol_for(replace(sources.scored, splits={"train": split}), "train", module.estimator(), "coco")
    people = np.bincount(split.photo_of_person[split.posed], minlength=len(split))
    photos = np.flatnonzero(people)[:: max(1, np.count_nonzero(people) // THRESHOLD_PHOTOS)].tolist()
    found = zip(photos, protocol.predict(photos), strict=True)
    best = np.concatenate([np.sort(poses.score)[-people[photo] :] for photo, poses in found])
    if len(best):
        threshold = min(module.spec.threshold, max(0.01, round(float(np.median(best)) / 2, 2)))
        module.spec = replace(module.spec, threshold=threshold)


def _draw(results: list[tuple[np.ndarray, Poses]], threshold: float, file: Path) -> None:
    sheet = np.zeros((np.prod(OVERLAYS), OVERLAY_SIDE, OVERLAY_SIDE, 3), np.uint8)
    for tile, (image, poses) in zip(sheet, results, strict=False):
        fitted, matrix = letterbox(image, OVERLAY_SIDE, OVERLAY_SIDE)
        tile[:] = draw_poses(fitted, poses[poses.score >= threshold].transformed(matrix))
    write_photo(file, np.vstack([np.hstack(list(row)) for row in np.split(sheet, OVERLAYS[0])]))
