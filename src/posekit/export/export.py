"""Writing a model as one checked ONNX file."""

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
    path: Path
    parity: Parity
    """Of the float graph, which is also the one that int8 starts from."""
    int8: Int8Trial | None

    def __fspath__(self) -> str:
        return str(self.path)


def _silently(photos: Sequence[int], description: str) -> Iterable[int]:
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
    progress: Progress = _silently,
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
    kind = ".int8" if int8 else ".half" if half else ""
    target = target_file([source], out, kind, _origin(source))
    dataset = data if data is None or isinstance(data, Dataset) else load_dataset(data)
    int8_data = divide_photos(dataset) if int8 and dataset is not None else None
    trust_packages(trust)
    network = load_network(source)

    for leftover in target.parent.glob(".exporting-*"):  # where 0.2.0 kept its drafts
        remove(leftover)
    with OutputFolder(target.parent).create(target.stem, target.suffix, _origin(source)) as output:
        draft = output.draft
        graph = build_graph(network, half)
        draft.write_bytes(graph.SerializeToString())
        spec, exact = open_model(draft, threads=threads)
        parity = check_parity(network, spec, exact, parity_photos(dataset), HALF if half else FLOAT)
        trial = None
        if int8_data is not None:
            calibration, held_out = int8_data
            graph = quantise(graph, exact, graph_inputs(spec, exact, calibration, CALIBRATION_PHOTOS))
            describe(graph, spec)
            draft.write_bytes(graph.SerializeToString())
            trial = run_trial(spec, exact, open_model(draft, threads=threads)[1], held_out, progress)
            if trial.collapsed:
                raise PosekitError(
                    f"The model collapses in int8: {trial.accuracy}. Nothing was written. "
                    "Export it without --int8; --half also makes the file smaller."
                )
    return Exported(output.path, parity, trial)


export = export_onnx


def target_file(sources: Sequence[Path], out: str | Path | None, kind: str, origin: str) -> Path:
    """Give the file to write: `out`, or one beside the first model that is not a bundled one."""
    source = next((each for each in sources if each.parent != BUNDLED_FOLDER), sources[0])
    plain = source.name == CHECKPOINT or len(sources) > 1
    name = f"{'model' if plain else source.stem}{kind}.onnx"
    if out is None:
        target = (Path() if source.parent == BUNDLED_FOLDER else source.parent) / name
    else:
        target = Path(out).expanduser()
        target = target / name if target.is_dir() else target
    if not is_onnx(target):
        raise PosekitError(f"The exported file's name must end in .onnx, and {target} does not.")
    if target.exists() and any(map(target.samefile, sources)):
        raise PosekitError(
            f"Writing {target} would overwrite the model itself. Give another name with --out."
        )
    if out is not None and target == Path(out).expanduser():
        require_free(target, origin)
    return target


def _origin(source: Path) -> str:
    return origin_of("export", source)


def parity_photos(dataset: Dataset | None) -> list[Pixels]:
    count, rng = sum(BATCH_SHAPES), np.random.default_rng(0)
    if dataset is None:
        return [scene(rng)[0] for _ in range(count)]
    split = dataset.splits.get("train") or max(dataset.splits.values(), key=len)
    return [split.read(photo) for photo in rng.permutation(len(split))[:count]]
