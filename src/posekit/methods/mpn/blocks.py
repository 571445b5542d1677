"""The multistage polymerization block (MPB), and the step blocks that it is made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.methods.mpn.options import SLICES
from posekit.methods.pyramid import branch_end, conv_norm


def upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class StepBlock(nn.Module):
    """The residual branch of a step block, from the Residual Steps Network (RSN).

    It cuts the channels into slices. Slice i, counted from 1, passes through a row of i 3x3 convolutions,
    and each convolution also receives the output of the one above it, in the previous row.
    """

    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__()
        width = channels // SLICES
        self.spread = conv_norm(channels, channels, stride=stride)
        self.rows = nn.ModuleList(
            nn.Sequential(*(conv_norm(width, width, 3) for _ in range(row + 1))) for row in range(SLICES)
        )
        self.merge = branch_end(channels, channels)

    def forward(self, features: Tensor, upsampled: bool = False) -> Tensor:
        """Run the branch on `features`, or on `upsample(features)` if `upsampled` is set.

        Upsampling after the first 1x1 layer gives the same result for a quarter of that layer's work.
        """
        ends = []
        above: list[Tensor] = []
        for row, piece in zip(self.rows, self.spread(features).chunk(SLICES, dim=1), strict=True):
            piece = upsample(piece) if upsampled else piece
            outputs = []
            for step, convolution in enumerate(row.children()):
                if step < len(above):
                    piece = piece + above[step]
                piece = convolution(piece)
                outputs.append(piece)
            ends.append(piece)
            above = outputs
        return self.merge(torch.cat(ends, dim=1))


class Mpb(nn.Module):
    """A multistage polymerization block, which adds up the outputs of two step blocks (Eq. 1).

    The first runs at half the resolution, and the second at the full resolution.
    """

    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.coarse = StepBlock(channels, stride=2)
        self.fine = StepBlock(channels)

    def forward(self, features: Tensor, link: Tensor | None = None) -> Tensor:
        """Run the block. With skip connections, `link` replaces the first step block's output in the sum."""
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
