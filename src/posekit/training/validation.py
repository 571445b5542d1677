"""Scoring during training, by the same path that `posekit evaluate` takes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.evaluation.protocols import Protocol, protocol_for
from posekit.inference.loading import estimator_of
from posekit.inference.torch_runtime import TorchRuntime
from posekit.media.draw import draw_poses
from posekit.media.photos import write_photo
from posekit.media.warp import letterbox
from posekit.methods.network import PoseNetwork
from posekit.metrics.score import Score
from posekit.training.module import PoseModule
from posekit.training.plan import Plan
from posekit.training.ranks import Ranks

OVERLAYS, OVERLAY_SIDE = (3, 4), 320
THRESHOLD_PHOTOS = 48


def scoring_protocol(plan: Plan, spec: ModelSpec, network: PoseNetwork, device: torch.device) -> Protocol:
    scoring = plan.scoring
    estimator = estimator_of(replace(spec, decoding=scoring.decoding), TorchRuntime(network, device))
    return protocol_for(
        plan.sources.scored, scoring.split, estimator, scoring.metric, ablation=scoring.ablation
    )


def validate(
    protocol: Protocol, ranks: Ranks, picture: Path | None, stopped: Callable[[], object] = lambda: False
) -> Score | None:
    """Every rank runs its share of the photos, each exactly once, and gets the score; None if one stopped."""
    own = protocol.stream(protocol.photos[ranks.rank :: ranks.count])
    shares = [dict(takewhile(lambda _: not stopped(), own))] * ranks.count
    if ranks.count > 1:
        distributed.all_gather_object(shares, shares[0], ranks.group)
    results = {photo: poses for share in shares for photo, poses in share.items()}
    if len(results) < len(protocol.photos):
        return None

    def conclude() -> Score:
        if picture is not None:
            shown = np.unique(np.linspace(0, len(results) - 1, np.prod(OVERLAYS)).astype(int)).tolist()
            _draw(
                [(protocol.cases.read(photo), results[photo]) for photo in shown],
                protocol.estimator.default_threshold,
                picture,
            )
        return protocol.score(results)

    return ranks.first(conclude)


def settle_threshold(module: PoseModule) -> None:
    """A short run's scores are low, so a fixed threshold would report nobody. Uses training photos only."""
    sources = module.plan.sources
    split = sources.train[0]
    estimator = estimator_of(module.spec, TorchRuntime(module.network, module.device))
    protocol = protocol_for(replace(sources.scored, splits={"train": split}), "train", estimator, "coco")
    people = split.posed_counts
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
