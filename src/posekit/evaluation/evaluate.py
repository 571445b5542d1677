"""Defines `posekit.evaluate`, which runs a model over a data set, scores it and writes the results."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder, origin_of
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.evaluation.cases import MPII_METRICS
from posekit.evaluation.coco_results import write_coco_results
from posekit.evaluation.mpii_files import write_groups, write_singles, write_test_singles
from posekit.evaluation.protocols import Evaluation, evaluation_for
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.model_files import Model
from posekit.media.progress import with_progress
from posekit.metrics.score import Score


def evaluate(
    model: Model | Estimator,
    data: str | Path | Dataset,
    split: str | None = None,
    *,
    refine: Model | None = None,
    boxes: str | Path | None = None,
    metric: str | None = None,
    ablation: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Score:
    """Run a model over labelled photos and score it, as `posekit evaluate` does.

    For further options, pass an Estimator from `posekit.load` or a Dataset from `posekit.load_dataset`.

    Args:
        model: An Estimator, or anything that `posekit.load` takes as its model.
        data: A Dataset, or the path of one.
        split: The split to score. The default is "val", or else "test". If the data has only one split,
            a model that trained on it is scored on the photos that its run set aside.
        refine: A refiner to run on each person whom `model` finds. It can't be added to an Estimator.
        boxes: The boxes for a refiner that runs without a finder: "labels", "image" for the whole photo,
            or the path of a COCO detections file. The default is "labels", or "image" on LSP.
        metric: "coco", "crowding", "mpii-ap", "pckh" or "pck". The default is the data set's own.
        ablation: A variant of the PPN's parse: "full" (the default), "no_scale" or "no_global".
        out: A folder for the result, the predictions and an error report. None writes nothing.
        progress: Whether to show a progress bar, if standard error is a terminal.

    Returns:
        The score in percent, with its details and the protocol under which it was measured.
    """
    if isinstance(model, Estimator) and refine is not None:
        raise PosekitError("This Estimator is already loaded. Give `refine` to `posekit.load`.")
    estimator = model if isinstance(model, Estimator) else load(model, refine)
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    evaluation = evaluation_for(dataset, split, estimator, metric, boxes, ablation)
    folder = None if out is None else OutputFolder(Path(out))
    results = run(evaluation, progress)
    score = evaluation.score(results)
    if folder is not None:
        models = [] if isinstance(model, Estimator) else [name for name in (model, refine) if name]
        write_results(folder, evaluation, results, score, models)
    return score


def run(evaluation: Evaluation, progress: bool = True) -> dict[int, Poses]:
    """Return the poses of every case, by its index. A progress bar shows if standard error is a terminal."""
    results = evaluation.stream(evaluation.photos)
    if progress:
        return dict(with_progress(results, "Evaluating", len(evaluation.cases)))
    return dict(results)


def write_results(
    folder: OutputFolder,
    evaluation: Evaluation,
    results: Mapping[int, Poses],
    score: Score | None,
    models: Sequence[Model],
) -> list[Path]:
    """Write the predictions and, if there is a score, that and the error report. Return the files' paths.

    `models` are the names that the estimator was loaded from, if they are known.
    """
    create = partial(folder.create, origin=_origin(evaluation, models))
    suffix = ".mat" if evaluation.metric in MPII_METRICS else ".json"
    with create("predictions", suffix) as submission:
        write_submission(submission.draft, evaluation, results)
    if score is None:
        return [submission.path]
    from posekit.reports.errors import write_error_report  # Jinja is slow to import

    with create("result", ".json") as result:
        result.draft.write_text(score.to_json() + "\n", "utf-8")
    model_name = " + ".join(Path(name).absolute().name for name in models) if models else "The model"
    with create("report", ".html") as report:
        write_error_report(
            report.draft,
            f"{model_name} on {evaluation.dataset.name}",
            score,
            evaluation.cases,
            evaluation.predictions(results),
            evaluation.estimator.default_threshold,
            evaluation.dataset.subject,
        )
    return [result.path, submission.path, report.path]


def write_submission(path: Path, evaluation: Evaluation, results: Mapping[int, Poses]) -> None:
    """Write the predictions in the benchmark's own format."""
    dataset = evaluation.dataset
    cases = evaluation.cases
    if evaluation.metric not in MPII_METRICS:
        poses = [results[photo] for photo in evaluation.photos]
        write_coco_results(path, cases, poses, dataset.category_ids[0])
        return
    predictions = evaluation.predictions(results)
    is_test = evaluation.split_name == "test"
    if evaluation.metric == "mpii-ap":
        write_groups(path, cases, predictions, dataset.absent_test_groups if is_test else ())
    elif is_test and dataset.mpii_release is not None:
        write_test_singles(path, cases, predictions, dataset.mpii_release)
    else:
        write_singles(path, cases, predictions)


def _origin(evaluation: Evaluation, models: Sequence[Model]) -> str:
    """Identify the models, data and protocol. A later run replaces these results only if these match."""
    dataset = evaluation.dataset
    specs = [stage.spec for stage in evaluation.estimator.stages]
    # An estimator that came without its models' names gets a random identity, and so replaces nothing.
    model_identities: list[object] = [Path(model) for model in models] if models else [os.urandom(8)]
    return origin_of(
        *model_identities,
        dataset.name if dataset.root is None else dataset.root,
        Path(evaluation.cases.files[0]).parent,
        evaluation.split_name,
        evaluation.metric,
        evaluation.box_source,
        [(spec.size, spec.decoding) for spec in specs],
    )
