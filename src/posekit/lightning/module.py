"""The LightningModule that trains any method, and its subclasses for the PPN and the MPN."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from posekit.core.errors import PosekitError
from posekit.core.options import checked_options, option_values
from posekit.core.skeleton import Skeleton
from posekit.core.spec import ModelSpec
from posekit.datasets.seen import photo_record
from posekit.inference.loading import trust_packages
from posekit.inference.model_files import Model, read_checkpoint
from posekit.inference.onnx_file import SPEC_KEY
from posekit.lightning.checkpoints import upgrade_checkpoint
from posekit.lightning.cuda_graph import GraphedPass, Terms
from posekit.lightning.depthwise import quick_depthwise
from posekit.lightning.ema import EmaUpdate
from posekit.lightning.initial_weights import starting_network
from posekit.lightning.layers import restore_activations, unfuse_attention
from posekit.lightning.optimizers import build_optimizer, freeze
from posekit.lightning.options import WARMUP_START, OptimizerOptions, Schedule
from posekit.lightning.presets import preset_config
from posekit.lightning.progress import ENDLESS_WARMUP_STEPS, progress_of
from posekit.lightning.scoring import ScoringModule
from posekit.lightning.specs import model_spec
from posekit.lightning.start import FROM_CHECKPOINT, choose_start, trained_size
from posekit.lightning.teacher import load_teacher
from posekit.methods.network import PoseNetwork
from posekit.methods.plugins import dotted_name, names_class
from posekit.methods.registry import method_named, plugin_names
from posekit.sampling.sample import Sample

Criterion = Callable[[PoseNetwork, Sample[Tensor], Mapping[str, Any]], Terms]
"""A user's own loss: from the network, a batch and the loss options to named terms, which are added up."""


class PoseModule(ScoringModule):
    """Trains a pose model with a stock Trainer and a `PoseDataModule`. It logs `loss/total` and `val/score`.

    `network` is trained. Validation, prediction and export use `ema`, its moving average, if there is one.
    The learning rate follows the Trainer's `max_steps`, `max_epochs` or `max_time`.

    Args:
        skeleton: The joints, usually `data.skeleton`.
        preset: The `model=` whose settings are the defaults, such as "ppn_fast".
        method: A `Method` subclass of your own, in place of a preset.
        backbone: A timm name, a class of your own, or None. "auto" takes the preset's.
        size: The input size, as in `posekit train`. "auto" is that of the `init` model, or the usual one.
        init: "imagenet", "random", "default", a posekit model, or a file of the backbone's weights.
        threshold: The lowest score of a reported pose. "auto" is calibrated on training photos.
        architecture, loss, decoding, optimizer, schedule: Changes to these sections of the preset.
        teacher: A model of the same method to distil from.
        criterion: A loss of your own.
        val_decoding: Changes to the decoding for scoring only, which the checkpoint doesn't keep.
        compile: Run the training pass through `torch.compile`.
        cuda_graph: On one GPU, replay the training pass as a CUDA graph.
        **architecture_options: Short for entries of `architecture`, such as `blocks=8`.
    """

    default_preset: ClassVar[str | None] = None

    network: PoseNetwork
    ema: PoseNetwork | None
    origin: str
    """A phrase that tells the user where the starting weights came from."""
    loss_options: dict[str, Any]
    schedule: Schedule
    optimizer_options: OptimizerOptions

    def __init__(
        self,
        skeleton: Skeleton | Mapping[str, Any],
        preset: str | None = None,
        *,
        method: str | type | None = None,
        backbone: str | type | None = "auto",
        size: int | Sequence[int] | str = "auto",
        init: Model = "auto",
        threshold: float | str = "auto",
        architecture: Mapping[str, Any] | None = None,
        loss: Mapping[str, Any] | None = None,
        decoding: Mapping[str, Any] | None = None,
        optimizer: Mapping[str, Any] | None = None,
        schedule: Mapping[str, Any] | None = None,
        teacher: Model | None = None,
        criterion: Criterion | None = None,
        val_decoding: Mapping[str, Any] | None = None,
        compile: bool = False,
        cuda_graph: bool = True,
        **architecture_options: Any,
    ) -> None:
        super().__init__()
        preset = preset or self.default_preset
        init = os.fspath(init)
        self.preset = preset_config(preset)

        # A class that the caller names may be imported. One that only a checkpoint names needs `trust`.
        named_by_caller = init != FROM_CHECKPOINT
        method_name = self._checked_method(method)
        if named_by_caller and names_class(method_name):
            trust_packages(method_name)
        self.method = method_named(method_name)
        if size == "auto":
            size = trained_size(init) or "auto"
        architecture = {**(architecture or {}), **architecture_options}
        spec = self._build_spec(method_name, skeleton, backbone, size, architecture, decoding, threshold)
        if named_by_caller:
            trust_packages(plugin_names(spec))

        self._set_training_options(loss, schedule, optimizer)
        self._build_networks(init, spec)
        self.spec = self.network.spec
        self.calibrates_threshold = threshold == "auto"
        self.criterion = criterion
        self.val_decoding = dict(val_decoding or {})
        # A list hides the teacher from nn.Module, which keeps its weights out of the checkpoint.
        self._teachers = [] if teacher is None else [load_teacher(teacher, spec)]
        self._compiles = compile
        self._wants_graph = cuda_graph
        self._graphed: GraphedPass | None = None
        self._rate_factor = self.schedule.factor(0.0)
        self.train()
        self.save_hyperparameters(
            _spec_arguments(spec)
            | {
                "preset": preset,
                "init": init,
                "threshold": threshold,
                "loss": self.loss_options,
                "optimizer": option_values(self.optimizer_options),
                "schedule": option_values(self.schedule),
            }
        )

    def _with_preset(self, section: str, changes: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return a section of the preset's `model`, such as "loss", with the caller's changes."""
        defaults = self.preset.get("model", {}).get(section, {})
        return {**defaults, **(changes or {})}

    def _build_spec(
        self,
        method_name: str,
        skeleton: Skeleton | Mapping[str, Any],
        backbone: str | type | None,
        size: int | Sequence[int] | str,
        architecture: Mapping[str, Any],
        decoding: Mapping[str, Any] | None,
        threshold: float | str,
    ) -> ModelSpec:
        """Describe the model, taking from the preset what the arguments leave open."""
        # A spec is plain data, so a class among the options is stored by its dotted name.
        plain_architecture = {name: dotted_name(value) for name, value in architecture.items()}
        return model_spec(
            method_name,
            skeleton if isinstance(skeleton, Skeleton) else Skeleton.from_dict(skeleton),
            self.preset["backbone"] if backbone == "auto" else dotted_name(backbone),
            size,
            self._with_preset("architecture", plain_architecture),
            self._with_preset("decoding", decoding),
            threshold,
        )

    def _set_training_options(
        self,
        loss: Mapping[str, Any] | None,
        schedule: Mapping[str, Any] | None,
        optimizer: Mapping[str, Any] | None,
    ) -> None:
        """Apply the caller's changes to the preset's loss, schedule and optimiser, and check them."""
        loss = self._with_preset("loss", loss)
        self.loss_options = option_values(checked_options(self.method.Loss, loss, "model.loss."))
        # The run's length comes from the Trainer, so only the shape of the preset's schedule is used.
        shape = {name: self.preset["schedule"][name] for name in ("warmup", "decay")}
        self.schedule = checked_options(Schedule, {**shape, **(schedule or {})}, "schedule.")
        optimizer = {**self.preset["optimizer"], **(optimizer or {})}
        self.optimizer_options = checked_options(OptimizerOptions, optimizer, "optimizer.")

    def _build_networks(self, init: str, spec: ModelSpec) -> None:
        """Build the network with its starting weights, and its EMA if the optimiser's options ask for one."""
        start = choose_start(init, spec)
        network, self.origin = starting_network(start, spec)
        if start.kind == "random":  # random weights are not worth freezing
            self.optimizer_options = replace(self.optimizer_options, frozen=0.0)
        self.network = network.to(memory_format=torch.channels_last)
        self.ema = copy.deepcopy(network).requires_grad_(False) if self.optimizer_options.ema else None

    def _checked_method(self, method: str | type | None) -> str:
        """Return the name of the given method, or of the preset's, if this class can train it."""
        name = dotted_name(method) or self.preset.get("model", {}).get("method")
        if name is None:
            raise PosekitError("Give a preset, such as 'ppn_fast', or a method of your own.")
        if self.default_preset and name != preset_config(self.default_preset)["model"]["method"]:
            raise PosekitError(
                f"{type(self).__name__} can't hold a model of the method {name}. Use PoseModule."
            )
        return name

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: Any = None,
        trust: str | Sequence[str] = (),
        **changes: Any,
    ) -> Self:
        """Load any posekit checkpoint without running code from it. `trust` is as in `posekit.load`."""
        trust_packages(trust)
        spec, _ = read_checkpoint(Path(checkpoint_path))
        # Nothing in the file may name other files to open, or code to run.
        safe_arguments: dict[str, Any] = {
            "init": FROM_CHECKPOINT,
            "teacher": None,
            "criterion": None,
            "compile": False,
        }
        arguments: dict[str, Any] = _spec_arguments(spec) | safe_arguments | changes | {"weights_only": True}
        return super().load_from_checkpoint(checkpoint_path, map_location, **arguments)

    @property
    def inference_network(self) -> PoseNetwork:
        return self.network if self.ema is None else self.ema

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        freeze(self.network, self.optimizer_options.frozen)
        if self.ema is not None:
            self.ema.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Turn uint8 pictures, (B, H, W, 3), into the scored maps that an exported file gives."""
        return (self.network if self.training else self.inference_network)(images)

    def losses(self, batch: Sample[Tensor]) -> Terms:
        """Compute the weighted terms of the loss, by name. Their sum is the loss."""
        if self.criterion is not None:
            return self.criterion(self.network, batch, self.loss_options)
        with torch.no_grad():
            teacher_outputs = [teacher(batch.image)[0] for teacher in self._teachers]
        return self.network.losses(batch, self.loss_options, *teacher_outputs)

    def _eager_pass(self, batch: Sample[Tensor]) -> Terms:
        with quick_depthwise(self.device):
            return self.losses(batch)

    def on_fit_start(self) -> None:
        data = self.data_module.data
        self.spec = replace(
            self.spec,
            training_data=data.names,
            subject=data.scored.subject,
            training_photos=photo_record(data.train, self.spec.training_photos),
        )
        restore_activations(self)
        if self.device.type == "cpu" and "bf16" in self.trainer.precision:
            unfuse_attention(self.network)
        # On Apple's MPS, the gradient of a batch norm can crash in channels-last.
        layout = torch.contiguous_format if self.device.type == "mps" else torch.channels_last
        if self.device.type == "mps":
            self.to(memory_format=layout)
        for teacher in self._teachers:
            teacher.to(self.device, memory_format=layout)  # type: ignore[call-overload]

    def on_train_start(self) -> None:
        # This estimate starts the DataLoader, so it must wait until a resumed run's step has been restored.
        self._total_steps = self.trainer.estimated_stepping_batches
        self._update_ema = None if self.ema is None else EmaUpdate(self.ema, self.network)
        self._training_pass = (
            torch.compile(self.losses, dynamic=False) if self._compiles else self._eager_pass
        )

    def on_train_end(self) -> None:
        self._graphed = None
        self._update_ema = None
        self._training_pass = self.losses

    def teardown(self, stage: str) -> None:
        restore_activations(self)

    def training_step(self, batch: Sample[Tensor], batch_idx: int) -> Tensor:
        if self._graphed is None and self._can_graph():
            self._graphed = GraphedPass(self.losses, self.network, batch)
        terms = self._training_pass(batch) if self._graphed is None else self._graphed(batch)
        total = torch.stack(list(terms.values())).sum()
        logged = {f"loss/{name}": term for name, term in {"total": total, **terms}.items()}
        learning_rate = self.optimizer_options.lr * self._rate_factor
        self.log_dict(logged | {"train/lr": learning_rate}, batch_size=len(batch.image))
        return total

    def _can_graph(self) -> bool:
        """Say whether the training pass can be replayed as a CUDA graph.

        A replay includes the backward pass and overwrites the gradients. That rules out DDP and the loss
        scaling of 16-mixed, which act within that pass, and gradient accumulation.
        """
        trainer = self.trainer
        has_plain_backward = (
            trainer.world_size == 1
            and trainer.accumulate_grad_batches == 1
            and trainer.precision != "16-mixed"
        )
        has_plain_forward = self.criterion is None and not self._compiles
        return self._wants_graph and self.device.type == "cuda" and has_plain_backward and has_plain_forward

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._graphed is None:  # a replay has computed the gradients already
            super().backward(loss, *args, **kwargs)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer) -> None:
        if self._graphed is None:  # Lightning calls this after the training step, and so after the replay
            optimizer.zero_grad()

    def configure_optimizers(self) -> Any:
        optimizer = build_optimizer(
            self.network, self.optimizer_options, mixed="mixed" in self.trainer.precision
        )
        if isinstance(self.criterion, nn.Module):
            criterion_weights = list(self.criterion.parameters())
            if criterion_weights:
                optimizer.add_param_group({"params": criterion_weights, "weight_decay": 0.0})
        scheduler = LambdaLR(optimizer, lambda _: self._rate_factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        clip = self.optimizer_options.clip if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, clip, gradient_clip_algorithm)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        earlier_steps = self.global_step
        super().optimizer_step(*args, **kwargs)
        if self._update_ema is not None:
            self._update_ema(earlier_steps)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        progress = progress_of(self.trainer, self._total_steps)
        if progress is None:
            self._rate_factor = min(1.0, WARMUP_START + self.global_step / ENDLESS_WARMUP_STEPS)
        else:
            self._rate_factor = self.schedule.factor(progress)
        scheduler.step()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update({SPEC_KEY: self.spec.to_json(), "rate_factor": self._rate_factor})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade_checkpoint(checkpoint, has_ema=self.ema is not None)
        stored = ModelSpec.from_json(checkpoint[SPEC_KEY])
        self.spec = replace(
            self.spec,
            threshold=stored.threshold if self.calibrates_threshold else self.spec.threshold,
            training_data=stored.training_data,
            subject=stored.subject,
            training_photos=stored.training_photos,
        )
        self._rate_factor = checkpoint.get("rate_factor", self._rate_factor)
        if self.criterion is None:  # the checkpoint may hold the weights of a loss that it was trained with
            weights = checkpoint["state_dict"].items()
            checkpoint["state_dict"] = {
                name: value for name, value in weights if not name.startswith("criterion.")
            }


class PpnModule(PoseModule):
    """A Pose Proposal Network. `preset="ppn_fast"` gives the real-time one; see `PoseModule`."""

    default_preset = "ppn"


class MpnModule(PoseModule):
    """A Multistage Polymerization Network. `preset="mpn_fast"` gives the quick one; see `PoseModule`."""

    default_preset = "mpn"


def _spec_arguments(spec: ModelSpec) -> dict[str, Any]:
    """Return the arguments of `PoseModule` that build this model again, as plain data."""
    return {
        "skeleton": spec.skeleton.to_dict(),
        "method": spec.method,
        "backbone": spec.backbone,
        "size": list(spec.size),
        "architecture": spec.architecture,
        "decoding": spec.decoding,
    }
