"""Each feature's time from Python and as a command, on small and large inputs."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch

import posekit
from posekit.benchmarks.commands import POSEKIT, command
from posekit.benchmarks.frames import crowded_photo
from posekit.benchmarks.machine import machine_name
from posekit.benchmarks.runs import training_rate
from posekit.benchmarks.stages import Stopwatch
from posekit.core.arrays import Array
from posekit.core.geometry import box_centres, box_sizes, crop_matrix, zoom_to_fit
from posekit.core.words import counted
from posekit.datasets.checks import find_faults
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.figures import write_figures
from posekit.evaluation.score_files import score_file
from posekit.inference.estimator import Estimator
from posekit.media.photos import write_photo
from posekit.media.warp import warp
from posekit.tables.formats import markdown
from posekit.tables.sweep import sweep_report
from posekit.tables.table import Cell, Number, Table
from posekit.training.config import compose_config
from posekit.training.earlier_runs import plan_run
from posekit.training.plan import training_samples
from posekit.training.records import read_runs
from posekit.training.request import Request
from posekit.training.schema import checked

Row = list[Cell]

TILE = (160, 192)
"""The width and height of each person's part of a tiled crowd."""
PHOTO_SIZES = {"a thumbnail": (96, 72), "12 megapixels": (4000, 3000), "48 megapixels": (8000, 6000)}
MODELS = ("ppn_fast", "mpn_fast", "ppn", "mpn")
SIZE = 256
BATCH = 16
# The first steps touch fresh memory and are slow, so the median needs more than a few.
SHORT_RUN = [f"size={SIZE}", f"batch_size={BATCH}", "steps=20", "data.limit=32", "threshold=0.5"]
SHORT_RUN += ["logger=csv", "logger.every=1", "trainer.validations=1"]
LEAST_SECONDS = 0.5
"""A quick call is repeated for this long."""


def measure_features(data: Path, scratch: Path) -> list[Table]:
    """Give a table of the features and a table of training speeds. `data` is a COCO folder."""
    small = write_figures(scratch / "figures", train=8, val=8)
    rows = list(_prediction_rows(posekit.load_dataset(data), scratch))
    for folder in (small, data):
        rows += _data_set_rows(folder, scratch)
    rows += _export_rows(data, scratch)

    runs = scratch / "runs"
    training = Table(
        f"Training from random weights, at size={SIZE} and in batches of {BATCH}",
        ["Model", "The loader alone (samples/s)", "Whole steps (samples/s)"],
        [_training_row(model, data, runs / model) for model in MODELS],
    )
    rows.append(_row(f"table of {len(MODELS)} runs", partial(_table_of, runs), ("table", runs)))
    features = Table(
        f"Each feature on {machine_name(torch.device('cpu'), torch.get_num_threads())}",
        ["Feature", "From Python (ms)", "In the networks", "As a command (s)"],
        rows,
        [
            "From Python, the packages are imported and the model is loaded already. A command starts cold, "
            "and also writes its files: an overlay, a contact sheet, a plot.",
            "A crowd is tiles of training photos, each around one person. Their neighbours are found too.",
        ],
    )
    return [features, training]


def _prediction_rows(dataset: Dataset, scratch: Path) -> Iterator[Row]:
    photo = crowded_photo(dataset)
    rng = np.random.default_rng(0)
    for name, (width, height) in PHOTO_SIZES.items():
        grain = rng.integers(0, 8, (height, width, 3), np.uint8)  # a smooth JPEG decodes too easily
        yield _prediction_row(name, cv2.add(cv2.resize(photo, (width, height)), grain), scratch)
    for count in (0, 1, 10, 100):
        name = f"a crowd of {count}"
        picture = _tiled(dataset.splits["train"], count)
        size = {"size": max(picture.shape)} if count == 100 else {}
        yield _prediction_row(name, picture, scratch, model="ppn_fast", **size)
        yield _prediction_row(name, picture, scratch, **size)


def _prediction_row(name: str, picture: Array, scratch: Path, **options: object) -> Row:
    """`options` are arguments of `posekit.load`, which the command takes under the same names."""
    file = scratch / "photo.jpg"
    write_photo(file, picture)
    estimator = posekit.load(**options)  # type: ignore[arg-type]
    flags = [word for option, value in options.items() for word in (f"--{option}", str(value))]
    what = f"{' '.join(['predict', *flags])}, {name} ({len(estimator(file))} found)"
    words = ("predict", file, "--out", scratch / "predictions", *flags)
    return _row(what, partial(estimator, file), words, estimator)


def _tiled(split: Split, count: int) -> Array:
    """Make one picture of the largest fully labelled people, each in a tile. For none, it is grey."""
    whole = split.posed & (split.visibility > 0).all(axis=1)
    people = np.argsort(-box_sizes(split.boxes)[:, 1] * whole)[:count]
    columns = 5 if count == 10 else max(1, math.isqrt(count))
    tiles = np.full((max(count, 1), TILE[1], TILE[0], 3), 128, np.uint8)
    for tile, box, photo in zip(tiles, split.boxes[people], split.photo_of_person[people], strict=False):
        warp(split.read(photo), crop_matrix(box_centres(box), zoom_to_fit(box, TILE, 1.1), TILE), TILE, tile)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])


def _data_set_rows(data: Path, scratch: Path) -> Iterator[Row]:
    splits = posekit.load_dataset(data).splits
    photos = counted(len(splits["val"]), "photo")
    out = scratch / f"results of {data.name}"

    estimator = posekit.load()
    evaluate = partial(posekit.evaluate, estimator, data, progress=False)
    yield _row(
        f"evaluate, {photos}", evaluate, ("evaluate", "default", "--data", data, "--out", out), estimator
    )

    results = out / "predictions.json"
    yield _row(f"score, {photos}", partial(score_file, results, data), ("score", results, "--truth", data))

    folder = Path(splits["val"].files[0]).parent
    label = partial(posekit.label, folder, out / "labels", posekit.load())
    yield _row(f"label, {photos}", label, ("label", folder, "--out", out / "labels"))

    what = f"check, {counted(sum(map(len, splits.values())), 'photo')} that it has seen before"
    yield _row(what, lambda: find_faults(posekit.load_dataset(data)), ("check", data, "--out", out))


def _export_rows(data: Path, scratch: Path) -> Iterator[Row]:
    for model in ("ppn_fast", "mpn_fast"):
        out = scratch / f"{model}.onnx"
        export = partial(posekit.export_onnx, model, out)
        yield _row(f"export {model}", export, ("export", model, "--out", out))

        out = scratch / f"{model}.int8.onnx"
        export = partial(posekit.export_onnx, model, out, int8=True, data=data)
        yield _row(
            f"export {model} --int8", export, ("export", model, "--int8", "--data", data, "--out", out)
        )
    out = scratch / "poses.onnx"
    export_poses = partial(posekit.export_poses, "default", out=out)
    yield _row("export default --poses", export_poses, ("export", "default", "--poses", "--out", out))


def _training_row(model: str, data: Path, out: Path) -> Row:
    overrides = [f"model={model}", *SHORT_RUN]
    run = posekit.train(data, overrides, out, init="random")
    plan = plan_run(checked(compose_config(overrides)), Request((str(data),), init="random"))
    samples = training_samples(plan.config, plan.spec, plan.data)
    samples.photos[0].keep_in_memory()
    seconds = [_seconds(partial(samples.batch, range(at * BATCH, (at + 1) * BATCH))) for at in range(50)]
    return [model, Number((BATCH / statistics.median(seconds),), 0), Number((training_rate(run.folder),), 0)]


def _table_of(runs: Path) -> str:
    return markdown(sweep_report("runs", read_runs(runs)).table)


def _row(
    what: str, call: Callable[[], object], words: tuple[object, ...], estimator: Estimator | None = None
) -> Row:
    """Time a feature as the command `words` and as `call`, and the share spent in `estimator`'s networks."""
    as_command = _seconds(command(*POSEKIT, *words))
    times = [_seconds(call)]
    while sum(times) < LEAST_SECONDS:
        times.append(_seconds(call))
    share = f"{_network_share(call, estimator):.0%}" if estimator else ""
    return [what, Number((1e3 * statistics.median(times),), 0), share, Number((as_command,))]


def _network_share(call: Callable[[], object], estimator: Estimator) -> float:
    """This needs a call of its own, since photos don't run side by side under a stopwatch."""
    watches = []
    for stage in estimator.stages:
        stage.runtime = watch = Stopwatch(stage.runtime)
        watches.append(watch)
    seconds = _seconds(call)
    return sum(end - start for watch in watches for start, end in watch.spans) / seconds


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        print("\n".join(map(markdown, measure_features(Path(sys.argv[1]), Path(temporary)))))
