"""The devices and processes of one run, whether torchrun, srun or posekit itself started them.

Lightning's own launcher runs the whole command again for each rank, and so would repeat a sweep.
"""

import atexit
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch
from omegaconf import DictConfig, ListConfig
from pytorch_lightning.plugins.environments import SLURMEnvironment
from torch import distributed

from posekit.core.errors import PosekitError
from posekit.inference.runtimes.torch_runtime import device_counts
from posekit.training.processes import Children, portable
from posekit.training.signals import Interrupted

T = TypeVar("T")

STEP_TIMEOUT = timedelta(minutes=30)
WAIT_TIMEOUT = timedelta(days=14)
"""Rank 0 may have to wait for another job's whole training."""
GRACE_SECONDS = 30
"""After one rank has failed, for the others to end by themselves."""


@dataclass(frozen=True)
class Ranks:
    devices: tuple[torch.device, ...]
    """One for each rank of this node."""
    local_rank: int = 0
    nodes: int = 1
    node: int = 0
    group: Any = None

    @property
    def count(self) -> int:
        return self.nodes * len(self.devices)

    @property
    def rank(self) -> int:
        return self.node * len(self.devices) + self.local_rank

    @property
    def device(self) -> torch.device:
        return self.devices[self.local_rank]

    def largest(self, value: int) -> int:
        """Give all ranks the largest of their values, so that they all act alike."""
        if self.group is None:
            return value
        shared = torch.tensor(int(value))
        distributed.all_reduce(shared, distributed.ReduceOp.MAX, self.group)
        return int(shared)

    def first(self, work: Callable[[], T]) -> T:
        """Only rank 0 does it. Every rank gets its result, or its error."""
        if self.group is None:
            return work()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[0] = portable(error)
        distributed.broadcast_object_list(outcome, group=self.group)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]


def chosen_devices(accelerator: str, wanted: Any) -> tuple[torch.device, ...]:
    """`wanted` is a count, a list of GPUs, or "auto" for all."""
    found = device_counts()
    kind = {"gpu": "cuda", "auto": next(kind for kind in found if found[kind])}.get(accelerator, accelerator)
    if not found[kind]:
        raise PosekitError(f"trainer.accelerator={accelerator}, but PyTorch finds none. Use trainer=cpu.")
    listed = isinstance(wanted, list | ListConfig)
    indices = list(wanted if listed else range(found[kind] if wanted == "auto" else wanted))
    if kind == "cpu" and not listed:
        return (torch.device("cpu"),) * len(indices)
    if kind == "cpu" or max(indices) >= found[kind] or len(set(indices)) < len(indices):
        have = "no GPU is in use" if kind == "cpu" else f"this machine has {found[kind]} {kind} devices"
        raise PosekitError(f"trainer.devices={wanted} can't be met: {have}.")
    return tuple(torch.device(kind, index) for index in indices)


def require_even_shares(config: DictConfig, ranks: int) -> None:
    if config.batch_size % ranks:
        raise PosekitError(f"batch_size={config.batch_size} can't be shared evenly among {ranks} devices.")


def launched_ranks(options: DictConfig) -> Ranks | None:
    """Joins the others, if torchrun or srun started this process as one of several."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        names = ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK", "GROUP_RANK")
        count, each, local_rank, node = (int(os.environ[name]) for name in names)
    # An interactive `srun -n 4 --pty bash` states four tasks, but only one of them has a shell.
    elif "SLURM_STEP_NUM_TASKS" in os.environ and not ("SLURM_PTY_PORT" in os.environ and os.isatty(0)):
        names = ("SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES", "SLURM_LOCALID", "SLURM_NODEID")
        count, nodes, local_rank, node = (int(os.environ[name]) for name in names)
        each = count // nodes
    else:
        count = 1
    if count == 1:
        if options.nodes > 1:
            raise PosekitError(f"trainer.nodes={options.nodes} needs torchrun, or -m hydra/launcher=slurm.")
        return None
    listed = isinstance(options.devices, ListConfig) and len(options.devices) == each
    devices = chosen_devices(options.accelerator, options.devices if listed else each)
    return _joined(Ranks(devices, local_rank, count // each, node), _meeting_point())


def launch(devices: tuple[torch.device, ...], work: Callable[[Ranks], T]) -> T:
    """Do `work` in one process for each device."""
    children = Children()
    outcomes: list[Any] = []
    with TemporaryDirectory() as folder, children.supervised():
        for rank in range(len(devices)):
            children.start(
                rank, partial(_as_rank, work, Ranks(devices, rank), Path(folder, "store").as_uri())
            )
        failures: list[Exception] = []
        while children.running and (done := children.next_done(GRACE_SECONDS if failures else None)):
            (failures if isinstance(done[1], Exception) else outcomes).append(done[1])
    if failures:
        # The ranks that merely lost a peer have less to tell.
        failure = next((error for error in failures if isinstance(error, PosekitError)), failures[0])
        if isinstance(failure, Interrupted) and children.stop.signal:
            raise Interrupted(children.stop.signal, failure.step)
        raise failure
    return outcomes[0]


def _as_rank(work: Callable[[Ranks], T], ranks: Ranks, meeting_point: str) -> T:
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return work(_joined(ranks, meeting_point))


def _meeting_point() -> str:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return "env://"
    # Lightning refuses a plain `srun -n N`, which doesn't state this.
    each = int(os.environ["SLURM_STEP_NUM_TASKS"]) // int(os.environ["SLURM_STEP_NUM_NODES"])
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(each))
    slurm = SLURMEnvironment(auto_requeue=False)
    return f"tcp://{slurm.main_address}:{slurm.main_port}"


@cache
def _joined(ranks: Ranks, meeting_point: str) -> Ranks:
    """Once for each process, so the jobs of a sweep under torchrun share their group."""
    # Lightning then knows that the processes exist already.
    os.environ.update(LOCAL_RANK=str(ranks.local_rank), NODE_RANK=str(ranks.node))
    on_cuda = ranks.device.type == "cuda"
    if on_cuda:
        torch.cuda.set_device(ranks.device)
    backend = "nccl" if on_cuda and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL
    distributed.init_process_group(backend, meeting_point, STEP_TIMEOUT, ranks.count, ranks.rank)
    atexit.register(distributed.destroy_process_group)
    return replace(ranks, group=distributed.new_group(backend="gloo", timeout=WAIT_TIMEOUT))
