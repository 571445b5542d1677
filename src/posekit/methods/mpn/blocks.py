"""The multistage polymerization block (MPB), and the step blocks that it is made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.methods.mpn.options import SLICES
from posekit.methods.pyramid import conv_norm

BRANCH_GAIN = 0.1
"""A residual branch starts this weak. At 0 its layers would get no gradient in the first step."""


def branch_end(inputs: int, outputs: int) -> nn.Sequential:
    """The last layer of a residual branch, which starts its block near the identity."""
    layer = conv_norm(inputs, outputs, relu=False)
    nn.init.constant_(layer.get_parameter("1.weight"), BRANCH_GAIN)
    return layer


class Steps(nn.Module):
    """The branch of RSN's step block: slice i passes i convolutions, fed also by the slice before."""

    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__()
        width = channels // SLICES
        self.spread = conv_norm(channels, channels, stride=stride)
        self.rows = nn.ModuleList(
            nn.Sequential(*(conv_norm(width, width, 3) for _ in range(row + 1))) for row in range(SLICES)
        )
        self.merge = branch_end(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(torch.cat(climb(self.rows, self.spread(features).chunk(SLICES, dim=1)), dim=1))


def climb(rows: nn.ModuleList, slices: tuple[Tensor, ...]) -> list[Tensor]:
    """Pass each slice along its row of convolutions, and give the rows' ends."""
    ends = []
    above: list[Tensor] = []
    for row, features in zip(rows, slices, strict=True):
        outputs = []
        for step, convolution in enumerate(row.children()):
            features = convolution(features + above[step] if step < len(above) else features)
            outputs.append(features)
        ends.append(features)
        above = outputs
    return ends


class Mpb(nn.Module):
    """A step block at half the resolution, one at the full, and the sum of the two (Eq. 1)."""

    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.coarse: nn.Module = Steps(channels, stride=2)
        self.fine: nn.Module = Steps(channels)

    def forward(self, features: Tensor, link: Tensor | None = None) -> Tensor:
        """`link` replaces the first block's output in the sum."""
        coarse = self.coarse(features)
        if not self.residual:
            # Eq. 1 counts this shortcut twice. Unless it is halved, 32 MPBs magnify it 2^32 times.
            coarse = coarse + 0.5 * functional.avg_pool2d(features, 2)
        coarse = functional.interpolate(coarse.relu(), scale_factor=2.0)
        entering = features + coarse if self.residual else coarse
        return (self.fine(entering) + entering).relu() + (coarse if link is None else link)
