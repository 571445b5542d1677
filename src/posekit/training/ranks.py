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
from typing import Any

import torch
from omegaconf import DictConfig, ListConfig
from pytorch_lightning.plugins.environments import SLURMEnvironment
from torch import distributed

from posekit.core.errors import PosekitError
from posekit.core.words import counted
from posekit.inference.runtimes.torch_runtime import device_counts
from posekit.training.processes import Children, portable
from posekit.training.signals import Interrupted

STEP_TIMEOUT = timedelta(minutes=30)
WAIT_TIMEOUT = timedelta(days=14)
"""How long the other ranks wait for rank 0, which may be waiting for another job's whole training."""
GRACE_SECONDS = 30
"""How long the other ranks get to end by themselves after one has failed."""


@dataclass(frozen=True)
class Ranks:
    """This process's place among the ranks of a run, and the means to coordinate with the others."""

    devices: tuple[torch.device, ...]
    """The device of each rank on this node."""
    local_rank: int = 0
    nodes: int = 1
    node: int = 0
    group: Any = None
    """The gloo process group for coordination, or None in a process that has joined no others."""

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

    def first[T](self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 only, and give every rank its result, or raise its error on every rank."""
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
    """Return the device of each rank. `wanted` is a count, a list of GPUs, or "auto" for all."""
    found = device_counts()
    if accelerator == "auto":
        kind = next(name for name, count in found.items() if count)
    elif accelerator == "gpu":
        kind = "cuda"
    else:
        kind = accelerator
    if not found[kind]:
        raise PosekitError(f"trainer.accelerator={accelerator}, but PyTorch finds none. Use trainer=cpu.")

    is_list = isinstance(wanted, list | ListConfig)
    if is_list:
        indices = list(wanted)
    elif wanted == "auto":
        indices = list(range(found[kind]))
    else:
        indices = list(range(wanted))
    if kind == "cpu":
        if is_list:
            raise PosekitError(f"trainer.devices={wanted} can't be met: no GPU is in use.")
        return (torch.device("cpu"),) * len(indices)
    if max(indices) >= found[kind] or len(set(indices)) < len(indices):
        available = counted(found[kind], f"{kind} device")
        raise PosekitError(f"trainer.devices={wanted} can't be met: this machine has {available}.")
    return tuple(torch.device(kind, index) for index in indices)


def require_even_shares(config: DictConfig, ranks: int) -> None:
    if config.batch_size % ranks:
        raise PosekitError(f"batch_size={config.batch_size} can't be shared evenly among {ranks} devices.")


def launched_ranks(options: DictConfig) -> Ranks | None:
    """Join the other ranks if torchrun or srun started this process as one of several, else return None."""
    environment = os.environ
    # An interactive `srun -n 4 --pty bash` states four tasks, but only one of them has a shell.
    in_slurm_shell = "SLURM_PTY_PORT" in environment and os.isatty(0)
    if "TORCHELASTIC_RUN_ID" in environment:
        count = int(environment["WORLD_SIZE"])
        per_node = int(environment["LOCAL_WORLD_SIZE"])
        local_rank = int(environment["LOCAL_RANK"])
        node = int(environment["GROUP_RANK"])
    elif "SLURM_STEP_NUM_TASKS" in environment and not in_slurm_shell:
        count = int(environment["SLURM_STEP_NUM_TASKS"])
        per_node = count // int(environment["SLURM_STEP_NUM_NODES"])
        local_rank = int(environment["SLURM_LOCALID"])
        node = int(environment["SLURM_NODEID"])
    else:
        count = 1
    if count == 1:
        if options.nodes > 1:
            raise PosekitError(f"trainer.nodes={options.nodes} needs torchrun, or -m hydra/launcher=slurm.")
        return None
    lists_each_device = isinstance(options.devices, ListConfig) and len(options.devices) == per_node
    devices = chosen_devices(options.accelerator, options.devices if lists_each_device else per_node)
    return _joined(Ranks(devices, local_rank, count // per_node, node), _rendezvous_url())


def launch[T](devices: tuple[torch.device, ...], work: Callable[[Ranks], T]) -> T:
    """Run `work` in one new process for each device, and return the result of the first to finish."""
    children = Children()
    outcomes: list[Any] = []
    failures: list[Exception] = []
    with TemporaryDirectory() as folder, children.supervised():
        rendezvous_url = Path(folder, "store").as_uri()
        for rank in range(len(devices)):
            children.start(rank, partial(_as_rank, work, Ranks(devices, rank), rendezvous_url))
        while children.running:
            done = children.next_done(GRACE_SECONDS if failures else None)
            if done is None:
                break
            _, outcome = done
            if isinstance(outcome, Exception):
                failures.append(outcome)
            else:
                outcomes.append(outcome)
    if failures:
        # Prefer the error that names the cause to those of the ranks that merely lost a peer.
        failure = next((error for error in failures if isinstance(error, PosekitError)), failures[0])
        if isinstance(failure, Interrupted) and children.stop.signal:
            raise Interrupted(children.stop.signal, failure.step)
        raise failure
    return outcomes[0]


def _as_rank[T](work: Callable[[Ranks], T], ranks: Ranks, rendezvous_url: str) -> T:
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all these ranks are on this machine
    return work(_joined(ranks, rendezvous_url))


def _rendezvous_url() -> str:
    """Return the address at which ranks that torchrun or srun started find each other."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return "env://"
    # Lightning refuses a plain `srun -n N`, which doesn't state this.
    per_node = int(os.environ["SLURM_STEP_NUM_TASKS"]) // int(os.environ["SLURM_STEP_NUM_NODES"])
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(per_node))
    slurm = SLURMEnvironment(auto_requeue=False)
    return f"tcp://{slurm.main_address}:{slurm.main_port}"


@cache
def _joined(ranks: Ranks, rendezvous_url: str) -> Ranks:
    """Join the process group. The result is cached, so the jobs of a sweep under torchrun share it."""
    # Lightning then knows that the processes exist already.
    os.environ.update(LOCAL_RANK=str(ranks.local_rank), NODE_RANK=str(ranks.node))
    on_cuda = ranks.device.type == "cuda"
    if on_cuda:
        torch.cuda.set_device(ranks.device)
    backend = "nccl" if on_cuda and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL
    distributed.init_process_group(backend, rendezvous_url, STEP_TIMEOUT, ranks.count, ranks.rank)
    atexit.register(distributed.destroy_process_group)
    return replace(ranks, group=distributed.new_group(backend="gloo", timeout=WAIT_TIMEOUT))
