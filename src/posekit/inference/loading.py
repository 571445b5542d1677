"""Defines `posekit.load`, which builds an Estimator from the names or paths of models."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError, needing_full_install
from posekit.core.files import file_stamp
from posekit.core.options import checked_options, option_values
from posekit.core.spec import ModelSpec
from posekit.core.subjects import can_refine, describe_subjects, shows_people
from posekit.inference.estimator import Estimator
from posekit.inference.model_files import MAX_SIDE, Model, explaining_options, is_hub_model, resolve_model
from posekit.inference.runtimes.choice import open_model
from posekit.methods.finder import Finder
from posekit.methods.method import Role
from posekit.methods.plugins import allow
from posekit.methods.refiner import Refiner
from posekit.methods.registry import method_named
from posekit.methods.runtime import Runtime

MIN_SIDE = 32
"""The smallest `size` that a finder can be given, in pixels."""


def load(
    model: Model = "default",
    refine: Model | None = None,
    threshold: float | None = None,
    size: int | None = None,
    *,
    runtime: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    decoding: Mapping[str, Any] | None = None,
    trust: str | Iterable[str] | None = None,
) -> Estimator:
    """Load a model, and return an Estimator, which gives the poses in a photo when called with one.

    An estimator has a finder (such as a PPN), which finds the people in a whole photo, or a refiner (such
    as an MPN), which places one person's keypoints in a crop, or both.

    Args:
        model: A run folder, a checkpoint, an ONNX file, a bundled model's name, or "hf:OWNER/NAME" for a
            Hugging Face detector or ViTPose. "default" is the bundled finder with the bundled refiner, and
            "ppn_fast" is that finder alone. A refiner alone takes the whole photo, or given boxes, as its
            people.
        refine: A refiner to run on each person whom `model` finds. "default" is the bundled one, which is
            also used for a detector that finds only boxes.
        threshold: The lowest score of a reported person, from 0 to 1. The default is the model's own or,
            with two stages, the product of theirs.
        size: The longer side at which a finder sees a photo, in pixels. The default is the model's own.
        runtime: "onnxruntime", "openvino" or "torch". The default is the fastest for the file and device.
        device: "cpu", "mps", "cuda" or "cuda:N". By default an ONNX file runs on the CPU, and any other
            model on the best device.
        threads: The number of CPU threads. The default uses all the cores.
        decoding: Options that override those of `model`'s decoder, such as `{"flip_test": True}` for an MPN.
        trust: The names of the packages that a model which uses a plug-in may import.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise PosekitError(f"The threshold is a score from 0 to 1, not {threshold}.")
    trust_packages(trust)
    if model == "default" and refine is None:
        refine = "default"

    first, first_stamp = _open_stage(model, "finder", runtime, device, threads)
    if refine is None and isinstance(first, Finder) and not first.finds_joints:
        refine = "default"
    if size is not None:
        first = _resized(first, size, model)
    if decoding:
        first = _with_decoding(first, decoding)

    stamps = [first_stamp]
    if refine is None:
        estimator = _one_stage(first)
    else:
        second, second_stamp = _open_stage(refine, "refiner", runtime, device, threads)
        stamps.append(second_stamp)
        estimator = _two_stages(first, second, model, refine)
    if threshold is None:
        threshold = estimator.default_threshold
    return replace(estimator, threshold=threshold, weights=tuple(stamps))


def trust_packages(names: str | Iterable[str] | None) -> None:
    """Allow models that use a plug-in to import this package, or these packages."""
    if names is None:
        names = []
    elif isinstance(names, str):
        names = [names]
    allow(names)


def estimator_of(spec: ModelSpec, runtime: Runtime) -> Estimator:
    """Build an estimator of one network that is already in a runtime, with the model's own threshold."""
    return _one_stage(method_named(spec.method).build_stage(spec, runtime))


def _open_stage(
    model: Model, role: Role, runtime: str | None, device: str | None, threads: int | None
) -> tuple[Finder | Refiner, str]:
    """Open one model, and return it with a text that changes when its files do.

    `role` only says which bundled model "default" stands for.
    """
    if is_hub_model(model):
        file_stamps = [file_stamp(file) for file in sorted(Path(model).glob("*"))]
        with needing_full_install(f"The model {os.fspath(model)}"):
            from posekit.inference.hub import open_hub_model
        return open_hub_model(model, device, threads), repr((os.fspath(model), *file_stamps))
    can_run_int8 = device in (None, "cpu") and runtime != "torch"
    path = resolve_model(model, role, int8=can_run_int8)
    stamp = file_stamp(path)
    spec, opened_runtime = open_model(path, runtime, device, threads)
    with explaining_options(path):
        return method_named(spec.method).build_stage(spec, opened_runtime), stamp


def _with_decoding(stage: Finder | Refiner, overrides: Mapping[str, Any]) -> Finder | Refiner:
    options_class = stage.Decoding if isinstance(stage, Refiner) else method_named(stage.spec.method).Decoding
    options = checked_options(options_class, {**stage.spec.decoding, **overrides})
    return stage.with_spec(decoding=option_values(options))


def _one_stage(stage: Finder | Refiner) -> Estimator:
    if isinstance(stage, Finder):
        return Estimator(stage, None, stage.spec.threshold)
    return Estimator(None, stage, stage.spec.threshold)


def _two_stages(first: Finder | Refiner, second: Finder | Refiner, model: Model, refine: Model) -> Estimator:
    """Join a finder and a refiner, if they suit each other. The caller sets the threshold."""
    model = os.fspath(model)
    refine = os.fspath(refine)
    if not isinstance(first, Finder):
        raise PosekitError(f"{model} is a refiner, which finds nobody to refine. Give a PPN as the model.")
    if not isinstance(second, Refiner):
        raise PosekitError(f"{refine} is a finder, which cannot refine. Give an MPN, or `default`.")
    if not first.finds_joints:
        # A detector knows many classes, and must look for the one that the refiner was trained on.
        subject = second.spec.subject
        if not subject or shows_people(second.spec):
            subject = "person"
        first = first.for_subject(subject)
    elif not can_refine(first.spec, second.spec):
        raise PosekitError(
            f"The refiner's subjects are not the finder's: {refine} knows {describe_subjects(second.spec)}, "
            f"and {model} finds {describe_subjects(first.spec)}. Train a refiner on the same labels, with "
            "model=mpn_fast. If they are people, use the bundled finder."
        )
    return Estimator(first, second, 0.0)


def _resized(stage: Finder | Refiner, size: int, model: Model) -> Finder | Refiner:
    """Set a finder's input size. A stage whose size is fixed accepts only that size."""
    if not MIN_SIDE <= size <= MAX_SIDE or size != int(size):
        raise PosekitError(f"The size is a whole number of pixels from {MIN_SIDE} to {MAX_SIDE}, not {size}.")
    if isinstance(stage, Finder) and not stage.spec.fixed_size:
        return stage.with_spec(size=(int(size), int(size)))
    width, height = stage.spec.size
    if size != max(width, height):
        raise PosekitError(f"{os.fspath(model)} takes only {width}x{height} pixels. Leave the size out.")
    return stage
