"""The LightningModule, and MPN's, which can also learn from a teacher."""

import copy
from functools import cached_property
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from posekit.core.errors import PosekitError
from posekit.core.joint_names import plain_name
from posekit.inference.networks import load_network
from posekit.methods.network import PoseNetwork
from posekit.sampling.sample import Sample
from posekit.training.config import plain
from posekit.training.cuda_graph import GraphedPass, Terms
from posekit.training.optimizers import build_optimizer, freeze
from posekit.training.plan import Plan
from posekit.training.schedule import rate_factor

AVERAGE_WINDOW = 0.04
"""The moving average spans this share of the steps so far, which suits a run of any length."""


class PoseModule(LightningModule):
    """`live` is trained. `network` is what users get: its moving average, or the same weights."""

    def __init__(self, plan: Plan, network: PoseNetwork) -> None:
        super().__init__()
        self.plan, self.spec, self.options = plan, plan.spec, plan.config.optimizer
        self.loss_options = plain(plan.config.model.loss)
        self.live = network.to(memory_format=torch.channels_last).train()
        self.network = copy.deepcopy(network).requires_grad_(False) if self.options.average else network
        if plan.start.kind != "random":
            freeze(self.live, self.options.frozen)
        self.seconds = 0.0
        self.terms: Terms = {}
        self.graphed: GraphedPass | None = None

    @property
    def progress(self) -> float:
        return self.plan.length.progress(self.global_step, self.seconds)

    @property
    def rate(self) -> float:
        schedule = self.plan.config.schedule
        return self.options.lr * rate_factor(self.progress, schedule.warmup, schedule.decay)

    def losses(self, batch: Sample[Tensor]) -> Terms:
        return self.live.losses(batch, self.loss_options)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.live, self.options, mixed="mixed" in self.trainer.precision)

    def on_train_batch_start(self, batch: Sample[Tensor], batch_idx: int) -> None:
        rate = self.rate
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group["rate"]
        # For a backbone's dropout, so that on a CPU a resumed run draws what an unbroken one would.
        torch.default_generator.manual_seed(hash((self.plan.config.seed, self.global_step, self.global_rank)))

    def training_step(self, batch: Sample[Tensor], batch_idx: int) -> Tensor:
        if self.graphed is None and self._can_graph:
            self.graphed = GraphedPass(self.losses, self.live, batch)
        terms = (self.graphed or self.losses)(batch)
        self.terms = {name: term.detach() for name, term in terms.items()}
        return torch.stack(list(terms.values())).sum()

    @cached_property
    def _can_graph(self) -> bool:
        """Not with DDP's reductions or float16's loss scaling, both of which act inside the backward pass."""
        alone = self.trainer.world_size == 1 and self.trainer.precision != "16-mixed"
        return self.device.type == "cuda" and alone and self.plan.config.trainer.cuda_graph

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.graphed is None:
            loss.backward()

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer) -> None:
        if self.graphed is None:
            optimizer.zero_grad()

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.options.average:
            with torch.no_grad():
                torch._foreach_lerp_(*self._averaged, 1 / (1 + AVERAGE_WINDOW * self.global_step))

    @cached_property
    def _averaged(self) -> tuple[list[Tensor], list[Tensor]]:
        average, live = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.network, self.live)
        )
        return average, live

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(posekit=self.spec.to_json(), seconds=self.seconds)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.seconds = checkpoint["seconds"]


class MpnModule(PoseModule):
    def __init__(self, plan: Plan, network: PoseNetwork) -> None:
        super().__init__(plan, network)
        # In a list, so that it stays out of the checkpoint.
        self.teachers = [load_network(plan.teacher).eval().requires_grad_(False)] if plan.teacher else []
        for teacher in self.teachers:
            theirs, ours = teacher.spec, self.spec
            their_joints, our_joints = ([*map(plain_name, spec.skeleton.names)] for spec in (theirs, ours))
            if theirs.method != "mpn" or their_joints != our_joints:
                raise PosekitError(f"The teacher {plan.teacher} must be an MPN with this run's joints.")
            if theirs.size != ours.size:
                size = "'size=[{},{}]'".format(*theirs.size)
                raise PosekitError(f"The teacher {plan.teacher} takes another size. Add {size}.")

    def on_fit_start(self) -> None:
        for teacher in self.teachers:
            teacher.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, batch: Sample[Tensor]) -> Terms:
        with torch.no_grad():
            maps = [teacher(batch.image)[0] for teacher in self.teachers]
        return self.live.losses(batch, self.loss_options, *maps)
