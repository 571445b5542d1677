"""`posekit.load`: from the names of models to an Estimator."""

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
    """Load a run folder, a checkpoint, an ONNX file or a bundled model.

    "default" is the bundled finder together with the bundled refiner, and "ppn_fast" that finder alone.
    `refine` names an MPN that refines each person whom `model` finds. An MPN as `model` takes the
    whole photo, or given boxes, as its people. "hf:OWNER/NAME" is a Hugging Face detector or ViTPose.
    `threshold` is the least score of a reported person, by default the model's own. `size` is the
    longer side at which a finder sees a photo.
    `runtime` is "onnxruntime", "openvino" or "torch", and `device` "cpu", "mps", "cuda" or "cuda:N".
    `decoding` overrides options of `model`'s decoder. `trust` names the packages that a model which
    uses a plug-in may import.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise PosekitError(f"The threshold is a score from 0 to 1, not {threshold}.")
    trust_packages(trust)
    if model == "default" and refine is None:
        refine = "default"

    weights = []

    def open_stage(name: Model, role: Role) -> Finder | Refiner:
        if is_hub_model(name):
            weights.append(repr((os.fspath(name), *map(file_stamp, sorted(Path(name).glob("*"))))))
            with needing_full_install(f"The model {os.fspath(name)}"):
                from posekit.inference.hub import open_hub_model
            return open_hub_model(name, device, threads)
        path = resolve_model(name, role, int8=device in (None, "cpu") and runtime != "torch")
        weights.append(file_stamp(path))
        spec, running = open_model(path, runtime, device, threads)
        with explaining_options(path):
            return method_named(spec.method).build_stage(spec, running)

    first = open_stage(model, "finder")
    if refine is None and isinstance(first, Finder) and not first.finds_joints:
        refine = "default"
    if size is not None:
        first = _resized(first, size, model)
    if decoding:
        kind = first.Decoding if isinstance(first, Refiner) else method_named(first.spec.method).Decoding
        options = checked_options(kind, {**first.spec.decoding, **decoding})
        first = first.with_spec(decoding=option_values(options))
    estimator = (
        _alone(first) if refine is None else _chained(first, open_stage(refine, "refiner"), model, refine)
    )
    threshold = estimator.default_threshold if threshold is None else threshold
    return replace(estimator, threshold=threshold, weights=tuple(weights))


def trust_packages(names: str | Iterable[str] | None) -> None:
    allow([names] if isinstance(names, str) else names or ())


def estimator_of(spec: ModelSpec, runtime: Runtime) -> Estimator:
    """Give one model alone, at its own threshold."""
    return _alone(method_named(spec.method).build_stage(spec, runtime))


def _alone(stage: Finder | Refiner) -> Estimator:
    if isinstance(stage, Finder):
        return Estimator(stage, None, stage.spec.threshold)
    return Estimator(None, stage, stage.spec.threshold)


def _chained(first: Finder | Refiner, second: Finder | Refiner, model: Model, refine: Model) -> Estimator:
    model, refine = os.fspath(model), os.fspath(refine)
    if not isinstance(first, Finder):
        raise PosekitError(f"{model} is a refiner, which finds nobody to refine. Give a PPN as the model.")
    if not isinstance(second, Refiner):
        raise PosekitError(f"{refine} is a finder, which cannot refine. Give an MPN, or `default`.")
    if not first.finds_joints:
        first = first.for_subject("person" if shows_people(second.spec) else second.spec.subject or "person")
    elif not can_refine(first.spec, second.spec):
        raise PosekitError(
            f"The refiner's subjects are not the finder's: {refine} knows {describe_subjects(second.spec)}, "
            f"and {model} finds {describe_subjects(first.spec)}. Train a refiner on the same labels, with "
            "model=mpn_fast. If they are people, use the bundled finder."
        )
    return Estimator(first, second, 0.0)


def _resized(stage: Finder | Refiner, size: int, model: Model) -> Finder | Refiner:
    if not MIN_SIDE <= size <= MAX_SIDE or size != int(size):
        raise PosekitError(f"The size is a whole number of pixels from {MIN_SIDE} to {MAX_SIDE}, not {size}.")
    if isinstance(stage, Finder) and not stage.spec.fixed_size:
        return stage.with_spec(size=(int(size), int(size)))
    width, height = stage.spec.size
    if size != max(width, height):
        raise PosekitError(f"{os.fspath(model)} takes only {width}x{height} pixels. Leave the size out.")
    return stage
