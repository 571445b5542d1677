"""`posekit export --poses`: one checked ONNX file from a picture to its poses, and its joints as JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import orjson

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder, origin_of, require_free
from posekit.core.poses import Poses
from posekit.core.words import counted
from posekit.datasets.dataset import Dataset
from posekit.export.export import export_onnx, optional_dataset, parity_photos, target_file
from posekit.export.parity import pose_errors
from posekit.export.pose_graph import INPUT, OUTPUTS, build_pose_graph
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.model_files import Model, is_onnx, read_onnx, resolve_model
from posekit.inference.onnx_file import POSES_KEY
from posekit.methods.method import Role

# The graph rounds differently when it resizes, which changes pixels by one grey level. So its results may
# differ from the model's by a fixed allowance, plus a multiple of what such noise does to the model itself.
ALLOWED_GAP = 0.5
"""The allowance for the median distance between joints, in pixels."""
ALLOWED_UNPAIRED = 2
"""The allowance for people whom only the graph or only the model finds."""
NOISE_MARGIN = 3


@dataclass(frozen=True)
class ExportedPoses:
    """The result of an export with --poses. It can be used as the path of the ONNX file."""

    path: Path
    joints_path: Path
    """The JSON file with the skeleton's joint names, edges and flip pairs."""
    people: int
    """How many people the model finds in the check's pictures."""
    unpaired: int
    """How many people only the model or only the graph finds."""
    median_gap: float
    """The median distance between the model's joints and the graph's, in pixels; NaN without people."""

    def __fspath__(self) -> str:
        return str(self.path)


def export_poses(
    model: Model = "default",
    out: str | Path | None = None,
    *,
    refine: Model | None = None,
    threshold: float | None = None,
    size: int | None = None,
    half: bool = False,
    data: str | Path | Dataset | None = None,
    trust: str | Iterable[str] | None = None,
) -> ExportedPoses:
    """Write what `load(model, refine, threshold, size)` does as one graph. If its check fails, write nothing.

    An ONNX file is taken as it is, so export with `int8` first for an int8 graph. The bundled models are
    int8, or float16 with `half`. `data` gives the check real photos.
    """
    names: dict[Role, Model] = {"finder": model}
    if refine is not None or model == "default":
        names["refiner"] = refine or "default"
    sources = [resolve_model(name, role, int8=not half) for role, name in names.items()]
    origin = origin_of("export poses", *sources)
    target = target_file(sources, out, ".poses", origin)
    if out is not None:
        require_free(target.with_suffix(".json"), origin)
    dataset = optional_dataset(data)
    with TemporaryDirectory() as scratch:
        files = []
        for index, source in enumerate(sources):
            if is_onnx(source):
                files.append(source)
            else:
                files.append(export_onnx(source, Path(scratch, f"{index}.onnx"), half=half, trust=trust).path)
        refiner = files[1] if len(files) > 1 else None
        estimator = load(files[0], refiner, threshold, size, runtime="onnxruntime", trust=trust)
        networks = [onnx.load_model_from_string(read_onnx(file)[1].content) for file in files]
        graph = build_pose_graph(estimator, networks)
    skeleton = estimator.skeleton
    joints = orjson.dumps(
        {"names": skeleton.names, "edges": skeleton.edges, "flip_pairs": skeleton.flip_pairs}
    )
    graph.producer_name = "posekit"
    graph.producer_version = version("posekit")
    onnx.helper.set_model_props(graph, {POSES_KEY: joints.decode()})
    content = graph.SerializeToString()
    people, unpaired, median_gap = _check(content, estimator, parity_photos(dataset))

    folder = OutputFolder(target.parent)
    with folder.create(target.stem, target.suffix, origin) as written:
        written.draft.write_bytes(content)
    with folder.create(written.path.stem, ".json", origin) as beside:
        beside.draft.write_bytes(joints + b"\n")
    return ExportedPoses(written.path, beside.path, people, unpaired, median_gap)


def _check(content: bytes, estimator: Estimator, photos: Sequence[Pixels]) -> tuple[int, int, float]:
    """Compare the serialised graph with the estimator, and raise a PosekitError if they differ too much.

    Returns the `people`, `unpaired` and `median_gap` of `ExportedPoses`.
    """
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    # Each picture has another width, to catch a shape that tracing has turned into a constant.
    pictures = []
    for index, photo in enumerate(photos):
        width = max(1, photo.shape[1] - index)
        pictures.append(np.ascontiguousarray(photo[:, :width]))
    pictures.append(np.zeros((90, 160, 3), np.uint8))  # a picture of nobody
    rng = np.random.default_rng(0)
    noisy = [_with_noise(picture, rng) for picture in pictures]
    expected = estimator.estimate(pictures)
    found = [Poses(estimator.skeleton, *session.run(OUTPUTS, {INPUT: picture})) for picture in pictures]
    unpaired, gap = differences(expected, found)
    noise_unpaired, noise_gap = differences(expected, estimator.estimate(noisy))
    people = sum(map(len, expected))
    too_many_unpaired = unpaired > ALLOWED_UNPAIRED + NOISE_MARGIN * noise_unpaired
    too_far_apart = gap > ALLOWED_GAP + NOISE_MARGIN * noise_gap
    if too_many_unpaired or too_far_apart:
        raise PosekitError(
            f"The exported graph does not match the model, which finds {counted(people, 'person', 'people')} "
            f"in the check's pictures: the two disagree about {counted(unpaired, 'person', 'people')}, and "
            f"the median joint is {gap:.1f} px off. Nothing was written. Export without --poses."
        )
    return people, unpaired, gap


def _with_noise(picture: Pixels, rng: np.random.Generator) -> Array:
    """Darken a random half of the values by one grey level. Zeros are left alone, as they would wrap."""
    return picture - rng.integers(0, 2, picture.shape, np.uint8) * (picture > 0)


def differences(expected: Sequence[Poses], found: Sequence[Poses]) -> tuple[int, float]:
    """Return how many people only one of the two has, and the median distance between the others' joints."""
    errors = np.concatenate(list(map(pose_errors, expected, found, strict=True)))
    paired = np.isfinite(errors).any(axis=1)
    median_gap = float(np.median(errors[paired])) if paired.any() else np.nan
    return int((~paired).sum()), median_gap
