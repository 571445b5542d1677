"""Scores a file of predictions, whichever tool wrote it."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.label_files import read_mat
from posekit.datasets.load import load_dataset
from posekit.datasets.notes import skeleton_notes
from posekit.evaluation import mpii_files
from posekit.evaluation.cases import MPII_METRICS, cases_of, choose_split, describe_cases, protocol_count
from posekit.evaluation.coco_results import Categories, read_coco_results
from posekit.metrics.measure import checked_metric, measure
from posekit.metrics.score import Score


@dataclass(frozen=True)
class _Truth:
    """The labels to score against, with the metric to use and their description for the protocol."""

    cases: Split
    metric: str
    description: str
    categories: Categories = (1,)


def score_file(
    predictions: str | Path,
    truth: str | Path,
    metric: str | None = None,
    split: str | None = None,
    *,
    category: str | None = None,
    skeleton_file: Path | None = None,
    bystanders: bool = False,
) -> Score:
    """Score a COCO results file, or a .mat file of MPII's toolkit, as `posekit score` does.

    `truth` is another such .mat file or any data set, of which only the labels are read. The keyword-only
    arguments are those of `load_dataset`.
    """
    path = Path(predictions)
    if metric:
        metric = checked_metric(metric)
    if path.suffix.lower() == ".csv":
        raise PosekitError(f"{path} is CSV, and `score` reads COCO JSON or .mat. Predict with --format coco.")
    variables = read_mat(path) if _is_mat(path) else {}
    annolist = mpii_files.find_annolist(variables)
    labels = _toolkit_truth(Path(truth), metric)
    if labels is None:
        dataset = load_dataset(truth, category, skeleton_file, bystanders, needs_photos=False)
        notes_on_skeleton = skeleton_notes(dataset.skeleton)
        for note in dataset.notes:
            if note not in notes_on_skeleton:
                warnings.warn(note, stacklevel=2)
        if metric is None and dataset.metric in MPII_METRICS and _is_mat(path):
            metric = "pckh" if annolist is None else "mpii-ap"
        labels = _dataset_truth(dataset, split, metric or dataset.metric)

    if annolist is not None:
        found = mpii_files.group_predictions(path, annolist, labels.cases)
    elif _is_mat(path):
        found = mpii_files.single_predictions(path, variables, labels.cases)
    elif labels.metric in MPII_METRICS:
        raise PosekitError(
            f"{labels.metric} scores MPII's groups or single people, which {path} doesn't tell apart. "
            "Give an annolist or `preds` in a .mat file, or choose --metric coco."
        )
    else:
        found = read_coco_results(path, labels.cases, labels.categories)
    score = measure(labels.metric, labels.cases, found)
    source = f"predictions from {path.name}, with boxes and flip test as its maker chose"
    return replace(score, scored_on=labels.description, conditions=(source, *score.conditions))


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _toolkit_truth(path: Path, metric: str | None) -> _Truth | None:
    """Read the labels from a .mat file of MPII's toolkit, or return None if this is no such file."""
    variables = read_mat(path) if _is_mat(path) else {}
    annolist = mpii_files.find_annolist(variables)
    if annolist is not None:
        cases = mpii_files.group_truth(path, annolist)
        groups = protocol_count(len(cases), "group", "groups")
        people = protocol_count(len(cases.xy), "person", "people")
        return _Truth(cases, metric or "mpii-ap", f"{path.name} ({groups}, {people})")
    if "pos_gt_src" in variables:
        cases = mpii_files.single_truth(path, variables)
        people = protocol_count(len(cases), "person", "people")
        return _Truth(cases, metric or "pckh", f"{path.name} ({people})")
    return None


def _dataset_truth(dataset: Dataset, split: str | None, metric: str) -> _Truth:
    split = choose_split(dataset, split)
    cases = cases_of(dataset.splits[split], metric)
    return _Truth(cases, metric, describe_cases(dataset, split, cases, metric), dataset.category_ids)
