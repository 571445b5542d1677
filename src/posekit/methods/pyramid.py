"""Fusing a backbone's coarse, meaningful features with its fine, precise ones."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

BRANCH_GAIN = 0.1
"""A residual branch starts this weak. At 0 its layers would get no gradient in the first step."""


def conv_norm(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else []))


def branch_end(inputs: int, outputs: int) -> nn.Sequential:
    """The last layer of a residual branch, which starts its block near the identity."""
    layer = conv_norm(inputs, outputs, relu=False)
    nn.init.constant_(layer.get_parameter("1.weight"), BRANCH_GAIN)
    return layer


class Mixer(nn.Module):
    """A residual block with a wide view at a small cost: depthwise, expand, project."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_norm(channels, channels, 5, groups=channels, relu=False),
            conv_norm(channels, 2 * channels),
            branch_end(2 * channels, channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Pyramid(nn.Module):
    """From a `Backbone`'s maps to one map at `stride`, with `widths[-1]` channels.

    `widths` and `depths` give each level's channels and Mixer blocks, coarsest first; a level's
    stride is half that of the one before. Each backbone map joins the level nearest its own stride.
    """

    def __init__(
        self,
        channels: Sequence[int],
        strides: Sequence[int],
        stride: int,
        widths: Sequence[int],
        depths: Sequence[int],
    ) -> None:
        super().__init__()
        self.strides = [stride * 2**level for level in reversed(range(len(widths)))]
        self.map_strides = list(strides)
        self.joins = [min(range(len(widths)), key=lambda at: abs(self.strides[at] - own)) for own in strides]
        self.joins[-1] = 0  # the coarsest level needs an input even when the backbone has none so coarse
        self.laterals = nn.ModuleList(
            conv_norm(inputs, widths[level], relu=False)
            for inputs, level in zip(channels, self.joins, strict=True)
        )
        self.levels = nn.ModuleList(
            nn.Sequential(*(Mixer(width) for _ in range(depth)))
            for width, depth in zip(widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(
            conv_norm(widths[level], widths[level + 1], relu=False) for level in range(len(widths) - 1)
        )

    def forward(self, maps: Sequence[Tensor], height: int, width: int) -> Tensor:
        """`height` and `width` are the picture's."""
        arriving: list[list[Tensor]] = [[] for _ in self.strides]
        for features, own, lateral, level in zip(
            maps, self.map_strides, self.laterals, self.joins, strict=True
        ):
            stride = self.strides[level]
            arriving[level].append(regrid(lateral(features), own, stride, height, width))
        for level, blocks in enumerate(self.levels):
            fused = blocks(sum(arriving[level][1:], arriving[level][0]))
            if level < len(self.narrow):
                arriving[level + 1].append(
                    functional.interpolate(self.narrow[level](fused), scale_factor=2.0)
                )
        return fused


def regrid(features: Tensor, own: int, stride: int, height: int, width: int) -> Tensor:
    """Resample a map of stride `own` to `stride`, for a picture of this height and width."""
    if own == stride:
        return features
    return functional.interpolate(features, (height // stride, width // stride), mode="bilinear")
