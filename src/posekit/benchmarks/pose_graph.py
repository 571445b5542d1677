"""The section of `posekit ratios` that compares an export with --poses to posekit itself."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import onnxruntime

from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.core.arrays import Pixels
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.core.timing import seconds_in_turns
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.subsets import select_photos
from posekit.evaluation.cases import choose_split
from posekit.export.pose_graph import INPUT, OUTPUTS
from posekit.export.poses import differences, export_poses
from posekit.inference.loading import load
from posekit.inference.model_files import resolve_model
from posekit.metrics.coco import coco_ap
from posekit.metrics.predictions import Predictions

PHOTOS = 100


def pose_graph(setting: Setting) -> Iterator[Finding]:
    """Run the bundled pair as one file in plain ONNX Runtime, and in posekit on the same runtime."""
    split = empty_to_crowded(setting.dataset)
    photos = [split.read(photo) for photo in range(len(split))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting.threads
    for precision, half in (("int8", False), ("float", True)):
        file = export_poses("default", setting.scratch / f"{precision}.onnx", half=half)
        session = onnxruntime.InferenceSession(file.path, options)
        finder = resolve_model("default", "finder", int8=not half)
        refiner = resolve_model("default", "refiner", int8=not half)
        estimator = load(finder, refiner, runtime="onnxruntime", threads=setting.threads)
        rivals = {
            "graph": partial(_run_graph, session, estimator.skeleton, photos),
            "posekit": partial(estimator, list(photos)),
        }
        ms = {name: 1e3 * time / len(photos) for name, time in seconds_in_turns(rivals, turns=1).items()}
        what = f"One file from picture to poses, in {precision}"
        yield Ratio(what, "ms", ms["graph"], ms["posekit"], "posekit on ONNX Runtime")
        yield f"{what}: {agreement(split, rivals['posekit'](), rivals['graph']())}."


def empty_to_crowded(dataset: Dataset) -> Split:
    """Choose scoring photos that range evenly from the emptiest to the most crowded."""
    split = dataset.splits[choose_split(dataset, None)]
    ranks = np.unique(np.linspace(0, len(split) - 1, PHOTOS).astype(int))
    return select_photos(split, np.argsort(split.posed_counts, kind="stable")[ranks])


def agreement(split: Split, expected: list[Poses], found: list[Poses]) -> str:
    """Describe how the graph's poses in the split's photos differ from posekit's."""
    unpaired, gap = differences(expected, found)
    found_ap, expected_ap = (
        coco_ap(split, Predictions.from_poses(poses, split.skeleton)).value for poses in (found, expected)
    )
    return (
        f"on {len(split)} photos with up to {split.posed_counts.max()} people, the median joint is "
        f"{gap:.2f} px from posekit's, {unpaired} of {sum(map(len, expected))} poses have no partner, "
        f"and AP at the default threshold is {found_ap:.1f} against {expected_ap:.1f}"
    )


def _run_graph(
    session: onnxruntime.InferenceSession, skeleton: Skeleton, photos: list[Pixels]
) -> list[Poses]:
    return [Poses(skeleton, *session.run(OUTPUTS, {INPUT: photo})) for photo in photos]
