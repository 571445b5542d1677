"""What training, export and inference need of a method's network."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from posekit.core.spec import ModelSpec
from posekit.sampling.sample import Sample

TRAINING_HEADS = "training_heads."


class PoseNetwork(nn.Module):
    """`forward` is the graph that is exported: uint8 (B, H, W, 3) in, float32 scored maps out.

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
        """The weighted terms, which add up to the loss.

        No shape depends on the labels' values and nothing waits for the device, so that a CUDA
        graph can hold it.
        """
        raise NotImplementedError

    @property
    def parameter_count(self) -> int:
        """Without the training heads."""
        weights = self.named_parameters()
        return sum(weight.numel() for name, weight in weights if not name.startswith(TRAINING_HEADS))

    def joint_rows(self) -> dict[str, list[str]]:
        """For each parameter whose rows depend on the skeleton, a label for each row.

        Fine-tuning on another skeleton copies the rows whose labels match.
        """
        return {}
