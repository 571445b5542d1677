"""posekit beside the peer in training: the loader, and whole steps, on the same photos."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from posekit.benchmarks.peer import NAME, Peer
from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.core.geometry import box_centres, box_sizes
from posekit.core.skeletons import COCO
from posekit.core.spec import ModelSpec
from posekit.core.timing import seconds_in_turns
from posekit.datasets.dataset import Split
from posekit.datasets.subsets import select_photos, with_skeleton
from posekit.evaluation.cases import choose_split
from posekit.lightning.depthwise import quick_depthwise
from posekit.lightning.loaders import TrainingBatches
from posekit.lightning.optimizers import build_optimizer
from posekit.lightning.options import OptimizerOptions
from posekit.methods.registry import build_network
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.scenes import Scenes
from posekit.training.config import compose_config, plain
from posekit.training.heap import keep_freed_memory

SIZE = 384
BATCH = 16
PHOTOS = 400

_CHANGES: dict[str, Any] = {"degrees": 30.0, "shift": 0.1, "mirror": 0.5, "colour": 1.0, "crop": SIZE}
# Each pair is posekit's augmentation and the peer's closest one.
# The peer shifts, mirrors and recolours by default.
_AUGMENTATIONS = {
    "one photo": (Augmentation(zoom=(0.5, 1.5), **_CHANGES), {"mosaic": 0.0}),
    "mosaic": (Augmentation(zoom=(0.55, 0.9), mosaic=1.0, **_CHANGES), {"mosaic": 1.0}),
}


def loader(setting: Setting, peer: Peer) -> Iterator[Finding]:
    """Time both data loaders on one core."""
    split, data = _shared_photos(setting)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)
    for (name, (ours, theirs)), kept in itertools.product(_AUGMENTATIONS.items(), (True, False)):
        rivals = {
            "own": _batches(split, ours, kept),
            "peer": peer.work("loader", _options(theirs, kept), data),
        }
        what = f"Loader on one core, {name}, {'kept in memory' if kept else 'read from files'}"
        yield _rates(what, seconds_in_turns(rivals, setting.seconds))
    cv2.setNumThreads(threads)
    yield (
        f"The loaders make batches of {BATCH} at {SIZE} px from {len(split)} photos, zoomed, turned, "
        "shifted, mirrored and recoloured. A mosaic has about four photos; from files, both "
        "decode one photo a sample, and take the others from recent ones."
    )


def training(setting: Setting, peer: Peer) -> Iterator[Finding]:
    """Time whole training steps of ppn_fast and of the peer."""
    split, data = _shared_photos(setting)
    ours, theirs = _AUGMENTATIONS["mosaic"]
    next_batch = _batches(split, ours, kept=True)
    config = compose_config(["model=ppn_fast"])
    spec = ModelSpec("ppn", config.backbone, plain(config.model.architecture), {}, COCO, (SIZE, SIZE))
    network = build_network(spec).to(memory_format=torch.channels_last).train()
    optimizer = build_optimizer(network, OptimizerOptions(**config.optimizer))
    loss_options = plain(config.model.loss)

    def step() -> None:
        optimizer.zero_grad()
        with quick_depthwise(torch.device("cpu")):
            terms = network.losses(next_batch(), loss_options)
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), config.optimizer.clip)
        optimizer.step()

    rivals = {"own": step, "peer": peer.work("training_step", _options(theirs, kept=True), data)}
    yield _rates(f"Training ppn_fast at equal size ({SIZE} px)", seconds_in_turns(rivals, setting.seconds, 3))
    yield (
        f"A training step loads a batch of {BATCH} mosaics, and runs the loss, its gradient, clipping and "
        f"the optimiser ({config.optimizer.kind} for posekit, fused AdamW for the peer), outside either's "
        "trainer."
    )


def _rates(what: str, seconds: dict[str, float]) -> Ratio:
    return Ratio(what, "samples/s", BATCH / seconds["own"], BATCH / seconds["peer"], NAME, "gain")


def _options(augmentation: dict[str, float], kept: bool) -> dict[str, Any]:
    return {"imgsz": SIZE, "batch": BATCH, "degrees": _CHANGES["degrees"], "cache": kept, **augmentation}


def _batches(split: Split, augmentation: Augmentation, kept: bool) -> Callable[[], Any]:
    keep_freed_memory()
    samples = Scenes([split], [1], (SIZE, SIZE), augmentation, seed=0)
    if kept:
        samples.photos[0].keep_in_memory()
    batches = TrainingBatches(samples, BATCH)
    numbers = itertools.count()
    return lambda: batches[next(numbers)]


def _shared_photos(setting: Setting) -> tuple[Split, dict[str, Any]]:
    """Choose training photos, and copy them into the peer's layout. Give the split and the peer's config."""
    whole = setting.dataset.splits[choose_split(setting.dataset, "train")]
    chosen = np.sort(np.random.default_rng(0).permutation(len(whole))[:PHOTOS])
    split = with_skeleton(select_photos(whole, chosen), COCO)
    folder = setting.scratch / "yolo"
    if not folder.exists():
        _write_yolo(split, folder)
    flips = np.asarray(COCO.flip_index).tolist()
    return split, {
        "train": str(folder / "images"),
        "kpt_shape": [len(COCO), 3],
        "flip_idx": flips,
        "channels": 3,
    }


def _write_yolo(split: Split, folder: Path) -> None:
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    sizes = split.sizes[split.photo_of_person]
    boxes = np.hstack([box_centres(split.boxes) / sizes, box_sizes(split.boxes) / sizes]).clip(0, 1)
    joints = np.dstack([(split.xy / sizes[:, None]).clip(0, 1), split.visibility]).reshape(len(sizes), -1)
    rows = np.column_stack([np.zeros(len(sizes)), boxes, joints])
    posed = split.posed
    for photo, file in enumerate(split.files):
        shutil.copyfile(file, folder / "images" / f"{photo}{Path(file).suffix}")
        people = split.people(photo)
        np.savetxt(folder / "labels" / f"{photo}.txt", rows[people][posed[people]], "%.6g")
