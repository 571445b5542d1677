"""One training run, from its config to its result."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from omegaconf import DictConfig, OmegaConf

from posekit.methods.build import build_network
from posekit.metrics.score import Score
from posekit.training.callbacks import Conductor, console
from posekit.training.config import compose_config
from posekit.training.data import PoseData
from posekit.training.loggers import Journal
from posekit.training.module import MpnModule, PpnModule
from posekit.training.plan import Plan, plan_run
from posekit.training.request import Request
from posekit.training.run_folder import RunFolder
from posekit.training.signals import StopRequest
from posekit.training.start import starting_network
from posekit.training.trainer import build_trainer


@dataclass(frozen=True)
class Run:
    folder: Path
    score: Score


def train(
    data: str | Path | Sequence[str | Path] = (),
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
    init: str | Path | None = None,
    fresh: bool = False,
) -> Run:
    """`posekit train`, from Python."""
    paths = tuple(map(str, [data] if isinstance(data, str | Path) else data))
    request = Request(paths, None if out is None else Path(out), None if init is None else str(init), fresh=fresh)
    return run_training(compose_config(overrides), request)


def run_training(config: DictConfig, request: Request) -> Run:
    plan = plan_run(config, request)
    name = f"{plan.variant}-seed{config.seed}"
    folder = RunFolder(request.out if request.out and not request.sweep else (request.out or Path("runs")) / name)
    with folder.claimed(plan.settings, request.fresh):
        if folder.checkpoint.exists() and (result := folder.read("result.json")):
            console.print(f"{folder.path} has finished. Pass --fresh to train it again.")
            return Run(folder.path, Score(**result["score"]))
        folder.write("run.json", {"settings": plan.settings})
        OmegaConf.save(config, folder.path / "config.yaml", resolve=True)
        return Run(folder.path, _fit(plan, folder))


def _fit(plan: Plan, folder: RunFolder) -> Score:
    config, resuming = plan.config, folder.checkpoint.exists()
    torch.manual_seed(config.seed)
    network, origin = (build_network(plan.spec), "its last save") if resuming else starting_network(plan.start, plan.spec)
    for note in plan.sources.notes:
        console.print(note)
    width, height = plan.spec.size
    console.print(f"Training {config.model.name} at {width}x{height} for {plan.length} in {folder.path}, from {origin}.")
    module = (PpnModule if plan.spec.method == "ppn" else MpnModule)(plan, network)
    journal, stop = Journal(folder.path, plan, os.urandom(4).hex()), StopRequest()
    conductor = Conductor(folder, journal, stop)
    data = PoseData(plan.samples, config.batch_size, config.trainer.workers, config.trainer.memory_gb)
    try:
        with stop.listening():
            trainer = build_trainer(config, folder.path, conductor)
            trainer.fit(module, datamodule=data, ckpt_path=folder.checkpoint if resuming else None, weights_only=True)
    finally:
        journal.close(failed=conductor.score is None)
    assert conductor.score is not None
    folder.write("result.json", {"score": asdict(conductor.score), "steps": trainer.global_step, "minutes": module.seconds / 60})
    return conductor.score
