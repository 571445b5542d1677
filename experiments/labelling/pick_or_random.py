"""Compare `label --pick` with a random choice: pick_or_random.py DATA OUT [OVERRIDE...]

For each seed, a model learns from 20 random training photos of DATA. It then trains on with 20 more, which
are either picked or drawn at random. DATA's own labels stand in for the corrections.
"""

import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import posekit
from posekit.core.arrays import Array
from posekit.datasets.dataset import Dataset
from posekit.datasets.holdout import set_aside
from posekit.datasets.subsets import select_photos
from posekit.training.run import Run

PHOTOS = 20
SEEDS = (0, 1, 2)
VALIDATION_SHARE = 0.3


def with_validation(dataset: Dataset) -> Dataset:
    if "val" in dataset.splits:
        return dataset
    train, val = set_aside(dataset.splits["train"], VALIDATION_SHARE)
    return replace(dataset, splits={"train": train, "val": val})


def picked(files: Array, unlabelled: Array, run: Run, labelled: Path, out: Path) -> Array:
    """Return the indices of the photos that `label --pick` chooses among the unlabelled ones."""
    posekit.label(files[unlabelled].tolist(), out, posekit.load(run), pick=PHOTOS, labelled=[labelled])
    names = {photo.stem for photo in (out / "images").rglob("*.*")}
    return np.array([index for index in unlabelled if Path(files[index]).stem in names])


def compare(dataset: Dataset, seed: int, out: Path, overrides: list[str]) -> dict[str, Run]:
    pool = dataset.splits["train"]

    def train(name: str, photos: Array, init: Run | None = None) -> Run:
        data = replace(dataset, splits={**dataset.splits, "train": select_photos(pool, np.sort(photos))})
        return posekit.train(data, [f"seed={seed}", "logger=csv", *overrides], out / name, init)

    labelled, unlabelled = np.split(np.random.default_rng(seed).permutation(len(pool)), [PHOTOS])
    first = train("first", labelled)
    # --labelled takes a data set on disk, and looks only at its pictures.
    posekit.label(pool.files[labelled].tolist(), out / "labelled", posekit.load(first))
    chosen = picked(pool.files, unlabelled, first, out / "labelled", out / "picks")
    return {
        "the first 20": first,
        "20 more at random": train("random", np.concatenate([labelled, unlabelled[:PHOTOS]]), first),
        "20 more by --pick": train("picked", np.concatenate([labelled, chosen]), first),
    }


def main(data: str, out: str, *overrides: str) -> None:
    dataset = with_validation(posekit.load_dataset(data))
    results = defaultdict(list)
    for seed in SEEDS:
        for name, run in compare(dataset, seed, Path(out, f"seed{seed}"), list(overrides)).items():
            results[name, run.score.metric].append(run.score.value)
            results[name, "median pixel error"].append(run.score.details["PixelError"])
    for (name, measure), values in results.items():
        print(f"{name}, {measure}: {statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
