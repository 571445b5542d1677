"""A protocol: what a model is shown of a split, and how its answers are scored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.subsets import select_photos
from posekit.evaluation.boxes import detected_boxes, label_boxes
from posekit.evaluation.cases import MPII_METRICS, cases_of, choose_split, describe_cases
from posekit.evaluation.crops import GROUP_SCALE, SINGLE_SCALE, Place, find_in_crops, members
from posekit.inference.bottom_up import BottomUp
from posekit.inference.estimator import Estimator
from posekit.media.frames import read_each
from posekit.methods.ppn.options import ABLATIONS
from posekit.metrics.measure import checked_metric, measure
from posekit.metrics.predictions import Predictions, shared_joints
from posekit.metrics.score import Score

_TEST_SCALES = {"mpii-ap": GROUP_SCALE, "pckh": SINGLE_SCALE}


@dataclass(frozen=True, eq=False)
class Protocol:
    """Build one with `protocol_for`."""

    dataset: Dataset
    split_name: str
    metric: str
    cases: Split
    """The split's photos; under MPII's metrics, a photo for each group or single person."""
    estimator: Estimator
    """At threshold 0."""
    boxes: list[Array] | None
    """Each case's boxes, where a top-down model is given any."""
    box_source: str

    @property
    def photos(self) -> list[int]:
        """Indices into `cases`."""
        return list(range(len(self.cases)))

    def predict(self, photos: Iterable[int]) -> list[Poses]:
        return [poses for _, poses in self.stream(photos)]

    def stream(self, photos: Iterable[int]) -> Iterator[tuple[int, Poses]]:
        """Each photo with its poses, in order. The next photos are decoded while the network runs."""
        size = self.estimator.batch_size
        readings = read_each(self._read, photos, threads=min(size, 8), depth=size)
        while batch := list(islice(readings, size)):
            images = {photo: image for photo, reading in batch if (image := reading.result()) is not None}
            found = dict(zip(images, self._estimate(list(images), list(images.values())), strict=True))
            for photo, _ in batch:
                yield photo, found[photo] if photo in found else Poses.empty(self.estimator.skeleton)

    def predictions(self, results: Mapping[int, Poses]) -> Predictions:
        return Predictions.from_poses([results[photo] for photo in sorted(results)], self.cases.skeleton)

    def score(self, results: Mapping[int, Poses]) -> Score:
        """Only the photos in `results` are scored, and the protocol says how many they were."""
        photos = sorted(results)
        cases = self.cases if len(photos) == len(self.cases) else select_photos(self.cases, np.array(photos))
        data = describe_cases(self.dataset, self.split_name, cases, self.metric)
        score = measure(self.metric, cases, self.predictions(results), self.estimator.default_threshold)
        return replace(score, protocol=data).noting(*self._conditions(), score.protocol)

    def _read(self, photo: int) -> Pixels | None:
        return None if self.boxes is not None and not len(self.boxes[photo]) else self.cases.read(photo)

    def _estimate(self, photos: Sequence[int], images: Sequence[Pixels]) -> list[Poses]:
        if not photos:
            return []
        boxes = None if self.boxes is None else [self.boxes[photo] for photo in photos]
        if self.metric not in MPII_METRICS:
            return self.estimator.estimate(images, boxes)
        places = [Place.of(self.cases, photo) for photo in photos]
        if self.estimator.finder is None:
            found = self.estimator.estimate(images, boxes)
        else:
            found = find_in_crops(self.estimator.finder, images, places, _TEST_SCALES[self.metric])
            if self.estimator.refiner is not None:
                # From the photos, which are sharper than the crops and don't cut limbs off.
                found = self.estimator.estimate(images, [np.column_stack([p.boxes, p.score]) for p in found])
        if self.metric == "pckh":
            return found
        return [members(poses, place) for poses, place in zip(found, places, strict=True)]

    def _conditions(self) -> Iterator[str]:
        finder, refiner = self.estimator.finder, self.estimator.refiner
        if finder is not None:
            mode = " in single-person mode" if finder.spec.decoding.get("single_person") else ""
            scale = _TEST_SCALES.get(self.metric)
            view = f"crops at scale {scale}" if scale else "the whole image"
            yield f"PPN{mode} at {max(finder.spec.size)} px on {view}"
            for name, changes in ABLATIONS.items():
                if changes and changes.items() <= finder.spec.decoding.items():
                    yield f"ablation {name}"
        if refiner is not None:
            yield "MPN at {}x{} px on {}".format(*refiner.spec.size, self.box_source)
        flipped = refiner is not None and refiner.options.flip_test and refiner.spec.skeleton.can_mirror
        yield "flip test" if flipped else "no flip test"


def protocol_for(
    dataset: Dataset,
    split_name: str | None,
    estimator: Estimator,
    metric: str | None = None,
    boxes: str | Path | None = None,
    ablation: str | None = None,
) -> Protocol:
    """`boxes` is "labels", "image" or a COCO detections file, for an MPN on its own."""
    split_name = choose_split(dataset, split_name)
    metric = checked_metric(metric or dataset.metric)
    cases = cases_of(dataset.splits[split_name], metric)
    shared_joints(cases.skeleton, estimator.skeleton)
    finder = _decoding_for(estimator.finder, metric, ablation)
    given, source = _boxes(dataset, split_name, cases, metric, boxes) if finder is None else _no_boxes(boxes)
    estimator = replace(estimator, finder=finder, threshold=0.0)
    return Protocol(dataset, split_name, metric, cases, estimator, given, source)


def _decoding_for(finder: BottomUp | None, metric: str, ablation: str | None) -> BottomUp | None:
    if ablation is not None and ablation not in ABLATIONS:
        raise PosekitError(f"There is no ablation {ablation!r}. Choose one of {', '.join(ABLATIONS)}.")
    changes = ABLATIONS[ablation or "full"]
    if finder is None and changes:
        raise PosekitError("--ablation changes a PPN's parse. An MPN's ablations are chosen in training.")
    changes = changes | ({"single_person": True} if metric == "pckh" else {})
    if finder is None or not changes:
        return finder
    return BottomUp(replace(finder.spec, decoding=finder.spec.decoding | changes), finder.runtime)


def _boxes(
    dataset: Dataset, split_name: str, cases: Split, metric: str, choice: str | Path | None
) -> tuple[list[Array] | None, str]:
    choice = choice or ("image" if dataset.metric == "pck" else "labels")
    if choice == "image":
        return None, "the whole image as its box"
    if choice == "labels":
        return label_boxes(cases, everyone=metric in MPII_METRICS), "boxes from the labels"
    path = Path(choice)
    if not path.is_file():
        raise PosekitError(f"There is no file {path}. --boxes takes labels, image or a COCO detections file.")
    if metric == "pckh":
        raise PosekitError("PCKh asks for one given person, whom detections can't name. Use --boxes labels.")
    detected = detected_boxes(path, dataset.splits[split_name], cases, dataset.category_ids)
    return detected, f"boxes from {path.name}"


def _no_boxes(choice: str | Path | None) -> tuple[None, str]:
    if choice not in (None, "image"):
        raise PosekitError("A PPN finds the people itself. Leave --boxes out, or evaluate an MPN on its own.")
    return None, "boxes from the PPN"
