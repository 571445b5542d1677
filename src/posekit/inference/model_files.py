"""Finding a model's file, and reading it without running anything in it."""

import os
import pickle
import zipfile
from pathlib import Path
from typing import Any, Literal

from posekit.core.errors import PosekitError, needing_full_install
from posekit.core.spec import ModelSpec
from posekit.inference.onnx_file import SPEC_KEY, OnnxFile

Role = Literal["finder", "refiner"]

CHECKPOINT = "last.ckpt"
_WEIGHTS = Path(__file__).parents[1] / "weights"
BUNDLED: dict[Role, Path] = {"finder": _WEIGHTS / "ppn_fast.onnx", "refiner": _WEIGHTS / "mpn_fast.onnx"}
MAX_SIDE = 8192
"""The longest side of a network's input, in pixels."""
MAX_FILE_BYTES = 2**31
"""Protobuf's own limit, and so that of an ONNX file."""

_KINDS = "A model is a run folder, its last.ckpt, an .onnx file from `posekit export`, or `default`."


def resolve_model(model: str | Path, role: Role = "finder") -> Path:
    """The file that a run folder, a checkpoint, an ONNX file or a bundled model's name stands for."""
    if not isinstance(model, str | os.PathLike):
        raise PosekitError(f"{model!r} names no model. {_KINDS}")
    path = Path(model).expanduser()
    by_name = {} if path.exists() else {file.stem: file for file in BUNDLED.values()}
    if bundled := (by_name | {"default": BUNDLED[role]}).get(str(model)):
        if not bundled.is_file():
            raise PosekitError(f"The bundled model {bundled} is missing. Install posekit again.")
        return bundled
    if path.is_dir():
        if not (path / CHECKPOINT).is_file():
            raise PosekitError(f"The folder {path} holds no last.ckpt. {_KINDS}")
        return path / CHECKPOINT
    if not path.is_file():
        raise PosekitError(f"The model {path} does not exist. {_KINDS}")
    if not path.stat().st_size:
        raise unusable(path, "it is empty")
    return path


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def read_spec(path: Path) -> ModelSpec:
    return (read_onnx(path) if is_onnx(path) else read_checkpoint(path))[0]


def read_onnx(path: Path) -> tuple[ModelSpec, OnnxFile]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise unusable(path, "it is larger than the 2 GiB that an ONNX file can be")
    try:
        file = OnnxFile.parse(path.read_bytes())
    except ValueError as error:
        raise unusable(path, error) from error
    return _parse_spec(path, file.metadata.get(SPEC_KEY)), file


def read_checkpoint(path: Path) -> tuple[ModelSpec, dict[str, Any]]:
    """The description, and the network's weights by their own names."""
    if not zipfile.is_zipfile(path):
        raise unusable(path, "it is cut short, or is no checkpoint")
    with needing_full_install(f"The checkpoint {path}"):
        import torch
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise unusable(path, "it holds more than weights and plain data, which could run code") from error
    except Exception as error:  # a damaged archive fails in many ways
        raise unusable(path, "it is damaged, or is no checkpoint") from error
    spec = _parse_spec(path, stored.get(SPEC_KEY) if isinstance(stored, dict) else None)
    if not isinstance(weights := stored.get("state_dict"), dict):
        raise unusable(path, "it holds no weights")
    prefix = "network."
    return spec, {
        name.removeprefix(prefix): value for name, value in weights.items() if str(name).startswith(prefix)
    }


def unusable(path: Path, cause: object) -> PosekitError:
    return PosekitError(f"Cannot use the model {path}: {str(cause).strip().rstrip('.')}. {_KINDS}")


def _parse_spec(path: Path, text: object) -> ModelSpec:
    if not isinstance(text, str):
        raise unusable(path, "posekit did not write it, so nothing says what its outputs mean")
    try:
        spec = ModelSpec.from_json(text)
    except PosekitError as error:
        raise PosekitError(f"{path}: {error}") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise unusable(path, f"its description is damaged ({error!r})") from error
    if not (isinstance(spec.threshold, int | float) and isinstance(spec.decoding, dict)):
        raise unusable(path, "its description is damaged (the threshold or the decoding options)")
    if len(spec.size) != 2 or not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in spec.size):
        raise unusable(path, f"its input size {spec.size} is not two sides of 1 to {MAX_SIDE} pixels")
    return spec
