"""The multistage polymerization block (MPB), and the step blocks that it is made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.methods.mpn.options import SLICES
from posekit.methods.pyramid import branch_end, conv_norm


def upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class StepBlock(nn.Module):
    """The branch of RSN's step block: slice i passes i convolutions, fed also by the slice before."""

    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__()
        width = channels // SLICES
        self.spread = conv_norm(channels, channels, stride=stride)
        self.rows = nn.ModuleList(
            nn.Sequential(*(conv_norm(width, width, 3) for _ in range(row + 1))) for row in range(SLICES)
        )
        self.merge = branch_end(channels, channels)

    def forward(self, features: Tensor, upsampled: bool = False) -> Tensor:
        """`upsampled` gives the result for `upsample(features)`, with a quarter of the first layer's work."""
        ends = []
        above: list[Tensor] = []
        for row, piece in zip(self.rows, self.spread(features).chunk(SLICES, dim=1), strict=True):
            piece = upsample(piece) if upsampled else piece
            outputs = []
            for step, convolution in enumerate(row.children()):
                piece = convolution(piece + above[step] if step < len(above) else piece)
                outputs.append(piece)
            ends.append(piece)
            above = outputs
        return self.merge(torch.cat(ends, dim=1))


class Mpb(nn.Module):
    """A step block at half the resolution, one at the full, and the sum of the two (Eq. 1)."""

    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.coarse = StepBlock(channels, stride=2)
        self.fine = StepBlock(channels)

    def forward(self, features: Tensor, link: Tensor | None = None) -> Tensor:
        """`link` replaces the first block's output in the sum."""
        if self.residual:
            first = upsample(self.coarse(features).relu())
            entering = features + first
            second = self.fine(entering) + entering
        else:
            # Eq. 1 counts this shortcut twice. Unless it is halved, 32 MPBs magnify it 2^32 times.
            small = (self.coarse(features) + 0.5 * functional.avg_pool2d(features, 2)).relu()
            first = upsample(small)
            second = self.fine(small, upsampled=True) + first
        return second.relu() + (first if link is None else link)
