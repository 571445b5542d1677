"""Running a model over a data set, and scoring it."""

from collections.abc import Mapping
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.evaluation.coco_results import write_coco_results
from posekit.evaluation.mpii_files import write_groups, write_singles
from posekit.evaluation.protocols import Protocol, protocol_for
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.progress import with_progress
from posekit.metrics.score import Score

_MPII_WRITERS = {"mpii-ap": write_groups, "pckh": write_singles}


def evaluate(
    model: str | Path | Estimator,
    data: str | Path | Dataset,
    split: str | None = None,
    *,
    refine: str | Path | None = None,
    boxes: str | Path | None = None,
    metric: str | None = None,
    ablation: str | None = None,
    progress: bool = True,
) -> Score:
    """What `posekit evaluate` does. For further options, pass what `load` and `load_dataset` give."""
    if isinstance(model, Estimator) and refine is not None:
        raise PosekitError("This Estimator is already loaded. Give `refine` to `posekit.load`.")
    estimator = model if isinstance(model, Estimator) else load(model, refine)
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    protocol = protocol_for(dataset, split, estimator, metric, boxes, ablation)
    return protocol.score(run(protocol, progress))


def run(protocol: Protocol, progress: bool = True) -> dict[int, Poses]:
    """Predict every photo, with a progress bar where standard error is a terminal."""
    results = protocol.stream(protocol.photos)
    return dict(with_progress(results, "Evaluating", len(protocol.cases)) if progress else results)


def submission_suffix(protocol: Protocol) -> str:
    return ".mat" if protocol.metric in _MPII_WRITERS else ".json"


def write_submission(path: Path, protocol: Protocol, results: Mapping[int, Poses]) -> None:
    """The predictions in the benchmark's own format."""
    if protocol.metric in _MPII_WRITERS:
        _MPII_WRITERS[protocol.metric](path, protocol.cases, protocol.predictions(results))
    else:
        poses = [results[photo] for photo in protocol.photos]
        write_coco_results(path, protocol.cases, poses, protocol.dataset.category_ids[0])
