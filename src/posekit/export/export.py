"""Writes a model as one ONNX file, after checking that it matches the checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posekit.core.arrays import Pixels
from posekit.core.errors import PosekitError
from posekit.core.files import remove
from posekit.core.output_folder import OutputFolder, origin_of, require_free
from posekit.datasets.dataset import Dataset
from posekit.datasets.figures import scene
from posekit.datasets.load import load_dataset
from posekit.export.graph import build_graph, describe
from posekit.export.int8 import (
    CALIBRATION_PHOTOS,
    Int8Trial,
    Progress,
    divide_photos,
    graph_inputs,
    run_trial,
)
from posekit.export.parity import BATCH_SHAPES, FLOAT, HALF, Parity, check_parity
from posekit.export.quantise import quantise
from posekit.inference.loading import trust_packages
from posekit.inference.model_files import BUNDLED_FOLDER, CHECKPOINT, Model, is_onnx, resolve_model
from posekit.inference.networks import load_network
from posekit.inference.runtimes.choice import open_model


@dataclass(frozen=True)
class Exported:
    """The result of an export. It can be used as the path of the file."""

    path: Path
    parity: Parity
    """How closely the float graph matches the checkpoint. An int8 export starts from that graph too."""
    int8: Int8Trial | None
    """What int8 costs in accuracy and gains in speed, or None for a float export."""

    def __fspath__(self) -> str:
        return str(self.path)


def _no_progress(photos: Sequence[int], description: str) -> Iterable[int]:
    return photos


def export_onnx(
    model: Model,
    out: str | Path | None = None,
    *,
    half: bool = False,
    int8: bool = False,
    data: str | Path | Dataset | None = None,
    threads: int | None = None,
    trust: str | Iterable[str] | None = None,
    progress: Progress = _no_progress,
) -> Exported:
    """Write a run, a checkpoint or a float ONNX file as ONNX. If a check fails, nothing is written.

    `half` stores the weights in float16. `int8` calibrates on the training photos of `data`, and
    tries the result on others. `data` also gives the parity check real photos.
    """
    if half and int8:
        raise PosekitError("Choose either --half or --int8: each is a way to store the weights.")
    if int8 and data is None:
        raise PosekitError("--int8 calibrates on training photos. Give them with --data PATH.")
    source = resolve_model(model)
    origin = origin_of("export", source)
    target = target_file([source], out, _precision_suffix(half, int8), origin)
    dataset = optional_dataset(data)
    int8_data = divide_photos(dataset) if int8 and dataset is not None else None
    trust_packages(trust)
    network = load_network(source)

    for leftover in target.parent.glob(".exporting-*"):  # drafts that an older posekit may have left
        remove(leftover)
    with OutputFolder(target.parent).create(target.stem, target.suffix, origin) as output:
        draft = output.draft
        graph = build_graph(network, half)
        draft.write_bytes(graph.SerializeToString())
        # OpenVINO may run a half file in bfloat16, and that rounding is no fault of the file.
        spec, float_runtime = open_model(draft, "onnxruntime" if half else None, threads=threads)
        parity = check_parity(network, spec, float_runtime, parity_photos(dataset), HALF if half else FLOAT)
        trial = None
        if int8_data is not None:
            calibration, held_out = int8_data
            batches = graph_inputs(spec, float_runtime, calibration, CALIBRATION_PHOTOS)
            graph = quantise(graph, float_runtime, batches)
            describe(graph, spec)
            draft.write_bytes(graph.SerializeToString())
            _, int8_runtime = open_model(draft, threads=threads)
            trial = run_trial(spec, float_runtime, int8_runtime, held_out, progress)
            if trial.collapsed:
                raise PosekitError(
                    f"The model collapses in int8: {trial.accuracy}. Nothing was written. "
                    "Export it without --int8; --half also makes the file smaller."
                )
    return Exported(output.path, parity, trial)


export = export_onnx


def _precision_suffix(half: bool, int8: bool) -> str:
    if int8:
        return ".int8"
    return ".half" if half else ""


def optional_dataset(data: str | Path | Dataset | None) -> Dataset | None:
    """Load `data` if it is a path, and otherwise return it unchanged."""
    if data is None or isinstance(data, Dataset):
        return data
    return load_dataset(data)


def target_file(sources: Sequence[Path], out: str | Path | None, kind: str, origin: str) -> Path:
    """Choose the file to write. `out` may name it or its folder. `kind`, such as ".int8", goes in its name.

    Without `out`, it lies beside the first model that is not a bundled one, or else in the current folder.
    """
    source = next((path for path in sources if path.parent != BUNDLED_FOLDER), sources[0])
    stem = "model" if source.name == CHECKPOINT or len(sources) > 1 else source.stem
    name = f"{stem}{kind}.onnx"
    if out is None:
        folder = Path() if source.parent == BUNDLED_FOLDER else source.parent
        target = folder / name
    else:
        target = Path(out).expanduser()
        if target.is_dir():
            target /= name
    if not is_onnx(target):
        raise PosekitError(f"The exported file's name must end in .onnx, and {target} does not.")
    if target.exists() and any(map(target.samefile, sources)):
        raise PosekitError(
            f"Writing {target} would overwrite the model itself. Give another name with --out."
        )
    if out is not None and target == Path(out).expanduser():
        require_free(target, origin)
    return target


def parity_photos(dataset: Dataset | None) -> list[Pixels]:
    """Pick the photos of a parity check: from the data set if there is one, and otherwise generated ones."""
    count = sum(BATCH_SHAPES.keys())
    rng = np.random.default_rng(0)
    if dataset is None:
        return [scene(rng)[0] for _ in range(count)]
    has_training_photos = bool(dataset.splits.get("train"))
    split = dataset.splits["train"] if has_training_photos else max(dataset.splits.values(), key=len)
    return [split.read(photo) for photo in rng.permutation(len(split))[:count]]
