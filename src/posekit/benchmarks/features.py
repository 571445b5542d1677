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

from posekit.benchmarks.commands import POSEKIT, command
from posekit.benchmarks.frames import crowded_photo
from posekit.benchmarks.machine import machine_name
from posekit.benchmarks.runs import training_rate
from posekit.benchmarks.stages import Stopwatch
from posekit.core.arrays import Array
from posekit.core.geometry import box_centres, box_sizes, crop_matrix, zoom_to_fit
from posekit.datasets.checks import find_faults
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.figures import write_figures
from posekit.datasets.load import load_dataset
from posekit.evaluation.evaluate import evaluate
from posekit.evaluation.score_files import score_file
from posekit.export.export import export
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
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
from posekit.training.train import train

Row = list[Cell]

TILE = (160, 192)
PHOTO_SIZES = {"a thumbnail": (96, 72), "12 megapixels": (4000, 3000), "48 megapixels": (8000, 6000)}
MODELS = ("ppn_fast", "mpn_fast", "ppn", "mpn")
SIZE, BATCH = 256, 16
# The first steps touch fresh memory and are slow, so the median needs more than a few.
SHORT_RUN = [f"size={SIZE}", f"batch_size={BATCH}", "steps=20", "data.limit=32", "threshold=0.5"]
SHORT_RUN += ["logger=csv", "logger.every=1", "trainer.validations=1"]


def measure_features(data: Path, scratch: Path) -> list[Table]:
    small = write_figures(scratch / "figures", train=8, val=8)
    rows = [*_predictions(load_dataset(data), scratch)]
    for folder in (small, data):
        rows += _scoring(folder, scratch)
    for model in ("ppn_fast", "mpn_fast"):
        out = scratch / f"{model}.onnx"
        rows.append(_row(f"export {model}", partial(export, model, out), ("export", model, "--out", out)))
    runs = scratch / "runs"
    training = Table(
        f"Training from random weights, at size={SIZE} and in batches of {BATCH}",
        ["Model", "The loader alone (samples/s)", "Whole steps (samples/s)"],
        [_training(model, data, runs / model) for model in MODELS],
    )
    report = lambda: markdown(sweep_report("runs", read_runs(runs)).table)  # noqa: E731
    rows.append(_row(f"table of {len(MODELS)} runs", report, ("table", runs)))
    features = Table(
        f"Each feature on {machine_name(torch.device('cpu'), torch.get_num_threads())}",
        ["Feature", "From Python (ms)", "In the networks", "As a command (s)"],
        rows,
        [
            "From Python, the packages are imported and the model is loaded already. A command starts cold, "
            "and writes its files: an overlay, a contact sheet, a plot.",
            "A crowd is tiles of training photos, each around one person. Their neighbours are found too.",
        ],
    )
    return [features, training]


def _training(model: str, data: Path, out: Path) -> Row:
    overrides = [f"model={model}", *SHORT_RUN]
    run = train(data, overrides, out, init="random")
    plan = plan_run(checked(compose_config(overrides)), Request((str(data),), init="random"))
    samples = training_samples(plan.config, plan.spec, plan.data)
    samples.photos[0].keep_in_memory()
    seconds = [_seconds(partial(samples.batch, range(at * BATCH, (at + 1) * BATCH))) for at in range(50)]
    return [model, Number((BATCH / statistics.median(seconds),), 0), Number((training_rate(run.folder),), 0)]


def _predictions(dataset: Dataset, scratch: Path) -> Iterator[Row]:
    photo, rng = crowded_photo(dataset), np.random.default_rng(0)
    pictures: dict[str, Array] = {}
    for name, size in PHOTO_SIZES.items():  # with grain, without which a large JPEG decodes too easily
        pictures[name] = cv2.add(cv2.resize(photo, size), rng.integers(0, 8, (*size[::-1], 3), np.uint8))
    crowds = {f"a crowd of {count}": _tiled(dataset.splits["train"], count) for count in (0, 1, 10, 100)}
    for name, picture in (pictures | crowds).items():
        write_photo(file := scratch / "photo.jpg", picture)
        side = max(picture.shape) if name == "a crowd of 100" else None
        for refine in (None, "default") if name in crowds else (None,):
            estimator = load(refine=refine, size=side)
            options = [*(["--refine", refine] if refine else []), *(["--size", side] if side else [])]
            what = " ".join(map(str, ["predict", *options])) + f", {name} ({len(estimator(file))} found)"
            words = ("predict", file, "--out", scratch / "predictions", *options)
            yield _row(what, partial(estimator, file), words, estimator)


def _tiled(split: Split, count: int) -> Array:
    """The largest fully labelled people, each in a tile."""
    whole = split.posed & (split.visibility > 0).all(axis=1)
    people = np.argsort(-box_sizes(split.boxes)[:, 1] * whole)[:count]
    columns = 5 if count == 10 else max(1, math.isqrt(count))
    tiles = np.full((max(count, 1), TILE[1], TILE[0], 3), 128, np.uint8)
    for tile, box, photo in zip(tiles, split.boxes[people], split.photo_of_person[people], strict=False):
        warp(split.read(photo), crop_matrix(box_centres(box), zoom_to_fit(box, TILE, 1.1), TILE), TILE, tile)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])


def _scoring(data: Path, scratch: Path) -> Iterator[Row]:
    splits, estimator, out = load_dataset(data).splits, load(), scratch / f"scores of {data.name}"
    yield _row(
        f"evaluate, {len(splits['val']):,} photos",
        partial(evaluate, estimator, data, progress=False),
        ("evaluate", "default", "--data", data, "--out", out),
        estimator,
    )
    results = out / "predictions.json"
    what = f"score, {len(splits['val']):,} photos"
    yield _row(what, partial(score_file, results, data), ("score", results, "--truth", data))
    what = f"check, {sum(map(len, splits.values())):,} photos that it has seen before"
    yield _row(what, lambda: find_faults(load_dataset(data)), ("check", data, "--out", out))


def _row(
    what: str, call: Callable[[], object], words: tuple[object, ...], estimator: Estimator | None = None
) -> Row:
    watches = []
    for stage in (estimator.finder, estimator.refiner) if estimator else ():
        if stage is not None:
            stage.runtime = watch = Stopwatch(stage.runtime)
            watches.append(watch)
    as_command, times = _seconds(command(*POSEKIT, *words)), [_seconds(call)]
    while sum(times) < 0.5:
        times.append(_seconds(call))
    inside = sum(end - start for watch in watches for start, end in watch.spans) / sum(times)
    share = f"{inside:.0%}" if estimator else ""
    return [what, Number((1e3 * statistics.median(times),), 0), share, Number((as_command,))]


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        page = "\n".join(map(markdown, measure_features(Path(sys.argv[1]), Path(temporary))))
    Path(sys.argv[2]).write_text(page, "utf-8")
    print(page)
