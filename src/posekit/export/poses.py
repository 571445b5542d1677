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

from posekit.core.arrays import Pixels
from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder, origin_of, require_free
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.export.export import export_onnx, parity_photos, target_file
from posekit.export.parity import pose_errors
from posekit.export.pose_graph import INPUT, OUTPUTS, build_pose_graph
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.model_files import Model, is_onnx, read_onnx, resolve_model
from posekit.inference.onnx_file import POSES_KEY
from posekit.methods.method import Role

FREE_GAP, FREE_UNPAIRED, NOISE_MARGIN = 0.5, 2, 3
"""The graph resizes with other rounding, which moves pixels by a grey level. So it may differ from the model
by half a pixel and two people, and by three times what such noise does to the model itself."""


@dataclass(frozen=True)
class ExportedPoses:
    path: Path
    joints_path: Path
    people: int
    """Those whom posekit finds in the check's pictures."""
    unpaired: int
    """Those whom only one side finds."""
    median_gap: float
    """Between the two sides' joints, in pixels; NaN without people."""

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
    dataset = data if data is None or isinstance(data, Dataset) else load_dataset(data)
    with TemporaryDirectory() as scratch:
        files = [
            source
            if is_onnx(source)
            else export_onnx(source, Path(scratch, f"{at}.onnx"), half=half, trust=trust).path
            for at, source in enumerate(sources)
        ]
        refiner = files[1] if len(files) > 1 else None
        estimator = load(files[0], refiner, threshold, size, runtime="onnxruntime", trust=trust)
        graph = build_pose_graph(
            estimator, [onnx.load_model_from_string(read_onnx(file)[1].content) for file in files]
        )
    skeleton = estimator.skeleton
    joints = orjson.dumps(
        {"names": skeleton.names, "edges": skeleton.edges, "flip_pairs": skeleton.flip_pairs}
    )
    graph.producer_name, graph.producer_version = "posekit", version("posekit")
    onnx.helper.set_model_props(graph, {POSES_KEY: joints.decode()})
    content = graph.SerializeToString()
    findings = _check(content, estimator, parity_photos(dataset))

    folder = OutputFolder(target.parent)
    with folder.create(target.stem, target.suffix, origin) as written:
        written.draft.write_bytes(content)
    with folder.create(written.path.stem, ".json", origin) as beside:
        beside.draft.write_bytes(joints + b"\n")
    return ExportedPoses(written.path, beside.path, *findings)


def _check(content: bytes, estimator: Estimator, photos: Sequence[Pixels]) -> tuple[int, int, float]:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    # Each picture has another width, so that a frozen shape shows.
    pictures = [
        np.ascontiguousarray(photo[:, : max(1, photo.shape[1] - at)]) for at, photo in enumerate(photos)
    ]
    pictures.append(np.zeros((90, 160, 3), np.uint8))
    rng = np.random.default_rng(0)
    noisy = [picture - rng.integers(0, 2, picture.shape, np.uint8) * (picture > 0) for picture in pictures]
    expected = estimator.estimate(pictures)
    found = [Poses(estimator.skeleton, *session.run(OUTPUTS, {INPUT: picture})) for picture in pictures]
    unpaired, gap = _differences(expected, found)
    noise_unpaired, noise_gap = _differences(expected, estimator.estimate(noisy))
    people = sum(map(len, expected))
    if unpaired > FREE_UNPAIRED + NOISE_MARGIN * noise_unpaired or gap > FREE_GAP + NOISE_MARGIN * noise_gap:
        raise PosekitError(
            f"The joined graph does not match the model: of {people} people, {unpaired} are on one side "
            f"only, and the median joint is {gap:.1f} px off. Nothing was written. Export without --poses."
        )
    return people, unpaired, gap


def _differences(expected: Sequence[Poses], found: Sequence[Poses]) -> tuple[int, float]:
    """Give the people whom only one side has, and the median distance between the others' joints."""
    errors = np.concatenate(list(map(pose_errors, expected, found)))
    paired = np.isfinite(errors).any(axis=1)
    return int((~paired).sum()), float(np.median(errors[paired])) if paired.any() else np.nan
