"""`posekit.load`: from the names of models to an Estimator."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.inference.bottom_up import BottomUp
from posekit.inference.estimator import Estimator
from posekit.inference.model_files import MAX_SIDE, resolve_model, unusable
from posekit.inference.runtime import Runtime
from posekit.inference.runtimes import open_model
from posekit.inference.top_down import TopDown
from posekit.methods.plugins import allow

MIN_SIDE = 32


def load(
    model: str | Path = "default",
    refine: str | Path | None = None,
    threshold: float | None = None,
    size: int | None = None,
    *,
    runtime: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    decoding: Mapping[str, Any] | None = None,
    trust: str | Iterable[str] | None = None,
) -> Estimator:
    """Load a run folder, a checkpoint, an ONNX file or "default", the bundled model.

    `refine` names an MPN that refines each person whom `model` finds. An MPN as `model` takes the
    whole photo, or given boxes, as its people. `threshold` is the least score of a reported person,
    by default the model's own. `size` is the longer side at which a PPN sees a photo.
    `runtime` is "onnxruntime", "openvino" or "torch", and `device` "cpu", "mps", "cuda" or "cuda:N".
    `decoding` overrides options of `model`'s decoder. `trust` names the packages that a model which
    uses a plug-in may import.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise PosekitError(f"The threshold is a score from 0 to 1, not {threshold}.")
    trust_packages(trust)
    path = resolve_model(model, "finder")
    refiner_path = None if refine is None else resolve_model(refine, "refiner")

    spec, running = open_model(path, runtime, device, threads)
    if size is not None:
        spec = _resized(spec, size, path)
    estimator = _single_stage(path, replace(spec, decoding={**spec.decoding, **(decoding or {})}), running)
    if refiner_path is not None:
        if estimator.finder is None:
            raise PosekitError(f"{path} is an MPN, which finds nobody to refine. Give a PPN as the model.")
        second = _single_stage(refiner_path, *open_model(refiner_path, runtime, device, threads))
        if second.refiner is None:
            raise PosekitError(f"{refiner_path} is a PPN, which cannot refine. Give an MPN, or `default`.")
        estimator = replace(second, finder=estimator.finder)
    return replace(estimator, threshold=estimator.default_threshold if threshold is None else threshold)


def trust_packages(names: str | Iterable[str] | None) -> None:
    allow([names] if isinstance(names, str) else names or ())


def estimator_of(spec: ModelSpec, runtime: Runtime) -> Estimator:
    """One model alone, at its own threshold."""
    if spec.method == "ppn":
        return Estimator(BottomUp(spec, runtime), None, spec.threshold)
    if spec.method == "mpn":
        return Estimator(None, TopDown(spec, runtime), spec.threshold)
    raise ValueError(f"unknown method {spec.method!r}")


def _single_stage(path: Path, spec: ModelSpec, runtime: Runtime) -> Estimator:
    try:
        return estimator_of(spec, runtime)
    except (TypeError, ValueError) as error:
        raise unusable(path, f"this posekit does not know its options ({error})") from error


def _resized(spec: ModelSpec, size: int, path: Path) -> ModelSpec:
    if not MIN_SIDE <= size <= MAX_SIDE or size != int(size):
        raise PosekitError(f"The size is a whole number of pixels from {MIN_SIDE} to {MAX_SIDE}, not {size}.")
    if spec.method != "ppn" or spec.fixed_size:
        if size != max(spec.size):
            raise PosekitError(f"{path} takes only {spec.size[0]}x{spec.size[1]} pixels. Leave the size out.")
        return spec
    return replace(spec, size=(int(size), int(size)))
