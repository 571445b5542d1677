"""Defines an evaluation's protocol: what a model is shown of a split, and how its poses are scored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.subsets import select_photos
from posekit.evaluation.boxes import detected_boxes, label_boxes
from posekit.evaluation.cases import MPII_METRICS, cases_of, describe_cases
from posekit.evaluation.crops import GROUP_SCALE, SINGLE_SCALE, RoughLocation, find_in_crops, poses_in_group
from posekit.evaluation.held_out import photos_to_score, seen_photos
from posekit.inference.estimator import Estimator
from posekit.inference.parallel import estimate_each
from posekit.media.frames import read_each
from posekit.methods.method import Method
from posekit.methods.registry import method_named
from posekit.metrics.measure import checked_metric, measure
from posekit.metrics.predictions import Predictions, shared_joints
from posekit.metrics.score import Score

_TEST_SCALES = {"mpii-ap": GROUP_SCALE, "pckh": SINGLE_SCALE}
_MAX_PHOTO_READERS = 8
"""The most threads that decode photos."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model and a split, set up to be run and scored under one protocol. Build it with `evaluation_for`."""

    dataset: Dataset
    split_name: str
    metric: str
    cases: Split
    """The split's photos. Under MPII's metrics, a photo is listed once for each group or single person."""
    estimator: Estimator
    """The model, with its threshold set to 0 so that every pose is scored."""
    boxes: list[Array] | None
    """Each case's boxes, if a refiner runs alone on given boxes."""
    box_source: str
    """Where the refiner's boxes come from, in words for the protocol."""

    @property
    def photos(self) -> list[int]:
        """The indices of all the cases. The methods below identify a photo by such an index."""
        return list(range(len(self.cases)))

    def predict(self, photos: Iterable[int]) -> list[Poses]:
        return [poses for _, poses in self.stream(photos)]

    def stream(self, photos: Iterable[int]) -> Iterator[tuple[int, Poses]]:
        """Yield each photo with its poses, in order. The next photos are decoded while the network runs."""

        def estimate(estimator: Estimator, batch: list[tuple[int, Pixels | None]]) -> list[Poses]:
            images = {photo: image for photo, image in batch if image is not None}
            found = replace(self, estimator=estimator).estimate(list(images), list(images.values()))
            by_photo = dict(zip(images, found, strict=True))
            return [by_photo.get(photo, Poses.empty(estimator.skeleton)) for photo, _ in batch]

        readers = min(_MAX_PHOTO_READERS, usable_cores())
        readings = read_each(self._read, photos, readers, max(readers, self.estimator.batch_size))
        images = ((photo, reading.result()) for photo, reading in readings)
        for (photo, _), poses in estimate_each(estimate, self.estimator, images, len(self.cases), _bytes_of):
            yield photo, poses

    def predictions(self, results: Mapping[int, Poses]) -> Predictions:
        """Convert the photos' poses to the flat form that the metrics take, on the data set's skeleton."""
        return Predictions.from_poses([results[photo] for photo in sorted(results)], self.cases.skeleton)

    def score(self, results: Mapping[int, Poses]) -> Score:
        """Score the photos that are in `results`. The score's protocol says how many they were."""
        photos = sorted(results)
        cases = self.cases if len(photos) == len(self.cases) else select_photos(self.cases, np.array(photos))
        score = measure(self.metric, cases, self.predictions(results), self.estimator.default_threshold)
        conditions = (*self._conditions(), *score.conditions)
        return replace(score, scored_on=self._describe(cases), conditions=conditions)

    def _describe(self, cases: Split) -> str:
        """Describe the scored photos, with a warning if the model trained on any of them."""
        description = describe_cases(self.dataset, self.split_name, cases, self.metric)
        is_seen = seen_photos(self.dataset, cases, self.estimator)
        seen = len(np.unique(cases.photo_ids[is_seen]))
        if not seen:
            return description
        which = "these photos" if seen == len(np.unique(cases.photo_ids)) else f"{seen} of these photos"
        return f"{description}, FLATTERED: the model trained on {which}"

    def _read(self, photo: int) -> Pixels | None:
        """Decode a photo, or return None if it has no boxes and so needs no pixels."""
        if self.boxes is not None and not len(self.boxes[photo]):
            return None
        return self.cases.read(photo)

    def estimate(self, photos: Sequence[int], images: Sequence[Pixels]) -> list[Poses]:
        """Predict these cases, given their pixels."""
        if not photos:
            return []
        boxes = None if self.boxes is None else [self.boxes[photo] for photo in photos]
        if self.metric not in MPII_METRICS:
            return self.estimator.estimate(images, boxes)
        locations = [RoughLocation.of(self.cases, photo) for photo in photos]
        if self.estimator.finder is None:
            found = self.estimator.estimate(images, boxes)
        else:
            found = find_in_crops(self.estimator.finder, images, locations, _TEST_SCALES[self.metric])
            if self.estimator.refiner is not None:
                # The refiner crops from the photos, which are sharper and don't cut limbs off.
                found_boxes = [np.column_stack([poses.boxes, poses.score]) for poses in found]
                found = self.estimator.estimate(images, found_boxes)
        if self.metric == "pckh":
            return found
        return [poses_in_group(poses, location) for poses, location in zip(found, locations, strict=True)]

    def _conditions(self) -> Iterator[str]:
        """Yield the phrases of the protocol that say how the model was run."""
        finder = self.estimator.finder
        refiner = self.estimator.refiner
        if finder is not None:
            scale = _TEST_SCALES.get(self.metric)
            yield from finder.conditions(f"crops at scale {scale}" if scale else "the whole image")
        if refiner is not None:
            yield from refiner.conditions(self.box_source)
        yield "flip test" if refiner is not None and refiner.flips else "no flip test"


def _bytes_of(reading: tuple[int, Pixels | None]) -> int:
    _, image = reading
    return 0 if image is None else image.nbytes


def evaluation_for(
    dataset: Dataset,
    split_name: str | None,
    estimator: Estimator,
    metric: str | None = None,
    boxes: str | Path | None = None,
    ablation: str | None = None,
) -> Evaluation:
    """Check the choices, fill in their defaults and build the Evaluation. `evaluate` describes each one."""
    dataset, split_name = photos_to_score(dataset, split_name, estimator)
    metric = checked_metric(metric or dataset.metric)
    cases = cases_of(dataset.splits[split_name], metric)
    shared_joints(cases.skeleton, estimator.skeleton)  # raises if they share none, before the model is run
    estimator = replace(_with_ablation(estimator, ablation), threshold=0.0)
    if estimator.finder is None:
        given_boxes, box_source = _refiner_boxes(dataset, split_name, cases, metric, boxes)
    else:
        if boxes not in (None, "image"):
            raise PosekitError(
                "A finder finds the people itself. Leave --boxes out, or evaluate an MPN on its own."
            )
        given_boxes = None
        box_source = f"boxes from the {estimator.finder.title}"
        if metric == "pckh":
            estimator.finder = estimator.finder.for_single_person()
    return Evaluation(dataset, split_name, metric, cases, estimator, given_boxes, box_source)


def _with_ablation(estimator: Estimator, ablation: str | None) -> Estimator:
    """Return the estimator with the ablation's decoding options set in its first stage."""
    if not ablation or ablation == "full":
        return estimator
    stage = estimator.stages[0]
    changes = ablation_changes(method_named(stage.spec.method), ablation)
    changed: Any = stage.with_spec(decoding={**stage.spec.decoding, **changes})
    return replace(estimator, finder=changed) if estimator.finder else replace(estimator, refiner=changed)


def ablation_changes(method: Method, ablation: str) -> Mapping[str, Any]:
    """Return the decoding options that an ablation of this method sets."""
    if ablation not in method.ablations:
        raise PosekitError(
            f"This model's decoding has no ablation {ablation!r}, only {', '.join(method.ablations)}. "
            "no_scale and no_global change the paper's parse, which only model=ppn uses."
        )
    return method.ablations[ablation]


def _refiner_boxes(
    dataset: Dataset, split_name: str, cases: Split, metric: str, choice: str | Path | None
) -> tuple[list[Array] | None, str]:
    """Return each case's boxes for a refiner that runs alone (None for the whole photo), and their source."""
    if not choice:
        choice = "image" if dataset.metric == "pck" else "labels"
    if choice == "image":
        return None, "the whole image as its box"
    if choice == "labels":
        source = "boxes from the labels" if cases.centres is None else "crops from objpos and scale"
        return label_boxes(cases, everyone=metric in MPII_METRICS), source
    path = Path(choice)
    if not path.is_file():
        raise PosekitError(f"There is no file {path}. --boxes takes labels, image or a COCO detections file.")
    if metric == "pckh":
        raise PosekitError(
            "PCKh scores one given person, and detections don't say which that is. Use --boxes labels."
        )
    detected = detected_boxes(path, dataset.splits[split_name], cases, dataset.category_ids)
    return detected, f"boxes from {path.name}"
