"""Running a model over a data set, and scoring it."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder, origin_of
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.evaluation.coco_results import write_coco_results
from posekit.evaluation.mpii_files import write_groups, write_singles, write_test_singles
from posekit.evaluation.protocols import Evaluation, evaluation_for
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.model_files import Model
from posekit.media.progress import with_progress
from posekit.metrics.score import Score

_MPII_WRITERS = {"mpii-ap": write_groups, "pckh": write_singles}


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
    """Do what `posekit evaluate` does. For further options, pass what `load` and `load_dataset` give.

    `out` names a folder for the result, the predictions and an error report.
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
    """Predict every photo, with a progress bar where standard error is a terminal."""
    results = evaluation.stream(evaluation.photos)
    return dict(with_progress(results, "Evaluating", len(evaluation.cases)) if progress else results)


def write_results(
    folder: OutputFolder,
    evaluation: Evaluation,
    results: Mapping[int, Poses],
    score: Score | None,
    models: Sequence[Model],
) -> list[Path]:
    """Write the predictions and, given a score, that and the error report."""
    create = partial(folder.create, origin=_origin(evaluation, models))
    with create("predictions", ".mat" if evaluation.metric in _MPII_WRITERS else ".json") as submission:
        write_submission(submission.draft, evaluation, results)
    if score is None:
        return [submission.path]
    from posekit.reports.errors import write_error_report  # Jinja is slow to import

    with create("result", ".json") as result:
        result.draft.write_text(score.to_json() + "\n", "utf-8")
    names = " + ".join(Path(name).absolute().name for name in models) or "The model"
    with create("report", ".html") as report:
        title, threshold = f"{names} on {evaluation.dataset.name}", evaluation.estimator.default_threshold
        write_error_report(
            report.draft,
            title,
            score,
            evaluation.cases,
            evaluation.predictions(results),
            threshold,
            evaluation.dataset.subject,
        )
    return [result.path, submission.path, report.path]


def write_submission(path: Path, evaluation: Evaluation, results: Mapping[int, Poses]) -> None:
    """Write the predictions in the benchmark's own format."""
    release = evaluation.dataset.mpii_release
    if release and (evaluation.metric, evaluation.split_name) == ("pckh", "test"):
        write_test_singles(path, evaluation.cases, evaluation.predictions(results), release)
    elif (evaluation.metric, evaluation.split_name) == ("mpii-ap", "test"):
        write_groups(
            path, evaluation.cases, evaluation.predictions(results), evaluation.dataset.absent_test_groups
        )
    elif evaluation.metric in _MPII_WRITERS:
        _MPII_WRITERS[evaluation.metric](path, evaluation.cases, evaluation.predictions(results))
    else:
        poses = [results[photo] for photo in evaluation.photos]
        write_coco_results(path, evaluation.cases, poses, evaluation.dataset.category_ids[0])


def _origin(evaluation: Evaluation, models: Sequence[Model]) -> str:
    """A repeat replaces only the results of the same models, data and protocol."""
    dataset, specs = evaluation.dataset, [stage.spec for stage in evaluation.estimator.stages]
    return origin_of(
        *(
            map(Path, models) if models else [os.urandom(8)]
        ),  # nothing identifies a loaded estimator's weights
        dataset.root or dataset.name,
        Path(evaluation.cases.files[0]).parent,
        evaluation.split_name,
        evaluation.metric,
        evaluation.box_source,
        [(spec.size, spec.decoding) for spec in specs],
    )
