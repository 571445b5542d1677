"""How fast runs train, and how fast the models in a table's rows predict."""

import csv
import statistics
from functools import partial
from pathlib import Path

import torch

from posekit.benchmarks.cost import network_cost
from posekit.benchmarks.machine import machine_name
from posekit.benchmarks.stages import WARM_ROUNDS
from posekit.core.arrays import Pixels
from posekit.core.timing import seconds_in_turns
from posekit.inference.loading import load
from posekit.inference.model_files import CHECKPOINT
from posekit.inference.runtimes.torch_runtime import choose_device
from posekit.media.warp import letterbox
from posekit.tables.plan import TablePlan
from posekit.training.length import samples_per_step
from posekit.training.plan import Plan
from posekit.training.run import trial_run
from posekit.training.run_folder import RunFolder

TRIAL_STEPS = 9
"""The first steps are slow, so the median needs a few."""
TRIAL_PHOTOS = 32


def training_rate(run: Path) -> float:
    """Give a run's median training speed, in samples a second."""
    with RunFolder(run).metrics.open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["name"] == "train/samples_per_second"]
    return statistics.median(float(row["value"]) for row in rows)


def training_hours(plan: Plan) -> float:
    """Estimate a run's training time from a few steps on its own devices."""
    if plan.length.steps is None:
        return (plan.length.minutes or 0) / 60
    config = plan.config.copy()
    config.data.limit = min(config.data.limit or TRIAL_PHOTOS, TRIAL_PHOTOS)
    with trial_run(config, plan.request, min(TRIAL_STEPS, plan.length.steps)) as run:
        return plan.length.steps * samples_per_step(config) / training_rate(run.folder) / 3600


def time_rows(plan: TablePlan, runs: Path, photo: Pixels, seconds: float) -> None:
    """Add each row's cost and speed to the plan, from its last finished run that still has a checkpoint."""
    jobs = {
        job.row: job for job in plan.jobs if job.result(runs).score and (runs / job.run / CHECKPOINT).exists()
    }
    rivals = {}
    frames = {}
    for row, job in jobs.items():
        estimator = load(runs / job.run, decoding=job.scoring.decoding)
        assert estimator.finder is not None
        spec = estimator.finder.spec
        cost = network_cost(spec)
        frame, _ = letterbox(photo, *spec.size)
        plan.costs[row] = {
            "Parameters (M)": cost.parameters / 1e6,
            "Multiply-adds (G)": cost.multiply_adds / 1e9,
        }
        for count in (1, estimator.batch_size):
            name = f"{count} {row}"
            rivals[name] = partial(estimator.estimate, [frame] * count)
            frames[name] = (row, count)
            for _ in range(WARM_ROUNDS):
                rivals[name]()
    for name, time in seconds_in_turns(rivals, seconds, turns=3).items():
        row, count = frames[name]
        plan.costs[row]["FPS"] = max(count / time, plan.costs[row].get("FPS", 0.0))
        plan.timed_on = machine_name(choose_device(None), torch.get_num_threads())
