"""The interface that training, export and inference expect of a method's network."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from posekit.core.spec import ModelSpec
from posekit.sampling.sample import Sample

TRAINING_HEADS = "training_heads."


class PoseNetwork(nn.Module):
    """The base class of every method's network.

    `forward` is what gets exported. It turns uint8 images (B, H, W, 3) into float32 maps that are ready to
    decode, one for each of `output_names`.

    Pretrained layers live under `backbone`. Layers that only serve training live under
    `training_heads`, and are not exported.
    """

    output_names: tuple[str, ...]

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def losses(self, batch: Sample[Tensor], options: Mapping[str, Any]) -> dict[str, Tensor]:
        """Return the weighted loss terms by name. Their sum is the total loss.

        No tensor's shape may depend on the labels' values, and nothing may synchronise with the device, so
        that a CUDA graph can capture the training step.
        """
        raise NotImplementedError

    @property
    def parameter_count(self) -> int:
        """The number of parameters, not counting the training heads."""
        weights = self.named_parameters()
        return sum(weight.numel() for name, weight in weights if not name.startswith(TRAINING_HEADS))

    def joint_rows(self) -> dict[str, list[str]]:
        """Label the rows of each parameter that depends on the skeleton, by the parameter's name.

        Fine-tuning on another skeleton copies the rows whose labels match.
        """
        return {}
