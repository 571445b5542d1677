"""Finding a model's file, and reading it without running anything in it."""

import os
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError, needing_full_install
from posekit.core.spec import ModelSpec
from posekit.inference.onnx_file import POSES_KEY, SPEC_KEY, OnnxFile
from posekit.methods.method import Role

Model = str | os.PathLike[str]
"""A run folder, a checkpoint, an ONNX file, a bundled model's name, or what `posekit.train` returns."""

HUB_PREFIX = "hf:"
CHECKPOINT = "last.ckpt"
BUNDLED_FOLDER = Path(__file__).parents[1] / "weights"
BUNDLED = {name: BUNDLED_FOLDER / f"{name}.onnx" for name in ("ppn_fast", "mpn_fast")}
"""The bundled models' float files, by name. Some also have a quicker int8 form, NAME.int8.onnx."""
DEFAULTS: dict[Role, str] = {"finder": "ppn_fast", "refiner": "mpn_fast"}
"""The bundled model that "default" means in each role."""
MAX_SIDE = 8192
"""The longest side of a network's input, in pixels."""
MAX_FILE_BYTES = 2**31
"""Protobuf's own limit, and so that of an ONNX file."""

_KINDS = "A model is a run folder, its last.ckpt, an .onnx file from `posekit export`, or `default`."


def is_hub_model(model: Model) -> bool:
    """Say whether it is `hf:OWNER/NAME`, or a folder in Hugging Face's format."""
    if not isinstance(model, str | os.PathLike):
        return False
    folder = Path(model).expanduser()
    in_format = (folder / "config.json").is_file() and not (folder / CHECKPOINT).exists()
    return in_format or os.fspath(model).startswith(HUB_PREFIX)


def bundled_name(model: Model, role: Role) -> str | None:
    """Give the bundled model that a name stands for. A user's own file of that name comes first."""
    if model == "default":
        return DEFAULTS[role]
    return model if isinstance(model, str) and model in BUNDLED and not Path(model).exists() else None


def resolve_model(model: Model, role: Role = "finder", *, int8: bool = False) -> Path:
    """Find a model's file. With `int8`, a bundled model's name gives its int8 form where it has one."""
    if not isinstance(model, str | os.PathLike):
        raise PosekitError(f"{model!r} names no model. {_KINDS}")
    if is_hub_model(model):
        raise PosekitError(
            f"{os.fspath(model)} is a Hugging Face model, which can predict, label and teach, but not be "
            "exported or trained on."
        )
    name = bundled_name(model, role)
    if name:
        bundled = BUNDLED[name]
        quantised = bundled.with_suffix(".int8.onnx")
        if not bundled.is_file():
            raise PosekitError(f"The bundled model {bundled} is missing. Install posekit again.")
        return quantised if int8 and quantised.is_file() else bundled
    path = Path(model).expanduser()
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
    if POSES_KEY in file.metadata:
        raise unusable(
            path, "it was exported with --poses, for ONNX Runtime alone. Give the models that it joins"
        )
    return _parse_spec(path, file.metadata.get(SPEC_KEY)), file


def read_checkpoint(path: Path) -> tuple[ModelSpec, dict[str, Any]]:
    """Read a checkpoint's spec and the weights to predict with, which are the EMA's if it has one."""
    stored = load_checkpoint(path)
    spec = _parse_spec(path, stored.get(SPEC_KEY))
    weights = stored.get("state_dict")
    if not isinstance(weights, dict):
        raise unusable(path, "it holds no weights")
    prefix = "ema." if any(str(name).startswith("ema.") for name in weights) else "network."
    return spec, {
        name.removeprefix(prefix): value for name, value in weights.items() if str(name).startswith(prefix)
    }


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint as plain data, after checking that no byte of it has changed."""
    try:
        with zipfile.ZipFile(path) as archive:
            damaged = archive.testzip()  # PyTorch's own reader ignores the checksums
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        raise unusable(path, "it is cut short or damaged, or is no checkpoint") from error
    if damaged is not None:
        raise unusable(path, "it is damaged: its contents no longer match their checksums")
    with needing_full_install(f"The checkpoint {path}"):
        import torch
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise unusable(path, "it holds more than weights and plain data, which could run code") from error
    except Exception as error:  # a damaged archive fails in many ways
        raise unusable(path, "it is damaged, or is no checkpoint") from error
    return stored if isinstance(stored, dict) else {}


@contextmanager
def explaining_options(path: Path) -> Iterator[None]:
    """Add the file's name to an error about its method or that method's options."""
    try:
        yield
    except PosekitError as error:
        raise PosekitError(f"{path}: {error}") from error
    except (TypeError, ValueError) as error:
        raise unusable(path, f"this posekit does not know its options ({error})") from error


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
