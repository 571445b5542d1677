"""A feature pyramid, which fuses a backbone's coarse and fine maps, and layers that both methods use."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

BRANCH_GAIN = 0.1
"""The initial gain of a residual branch's last batch norm. At 0, the branch would start without gradients."""


def conv_norm(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    """Build a convolution with "same" padding, a batch norm and, optionally, a ReLU."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    layers = nn.Sequential(convolution, nn.BatchNorm2d(outputs))
    if relu:
        layers.append(nn.ReLU(inplace=True))
    return layers


def branch_end(inputs: int, outputs: int) -> nn.Sequential:
    """Build the last layer of a residual branch, initialised so that its block starts near the identity."""
    layer = conv_norm(inputs, outputs, relu=False)
    nn.init.constant_(layer.get_parameter("1.weight"), BRANCH_GAIN)
    return layer


class Mixer(nn.Module):
    """A cheap residual block with a wide receptive field: 5x5 depthwise, 1x1 expansion, 1x1 projection."""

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
    """Fuses a `Backbone`'s feature maps into one map at `stride`, with `widths[-1]` channels.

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
        self.joins = [self._nearest_level(map_stride) for map_stride in strides]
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

    def _nearest_level(self, map_stride: int) -> int:
        distances = [abs(stride - map_stride) for stride in self.strides]
        return distances.index(min(distances))

    def forward(self, maps: Sequence[Tensor], height: int, width: int) -> Tensor:
        """Fuse the maps from coarse to fine. `height` and `width` are those of the input image."""
        level_inputs: list[list[Tensor]] = [[] for _ in self.strides]
        for features, map_stride, lateral, level in zip(
            maps, self.map_strides, self.laterals, self.joins, strict=True
        ):
            stride = self.strides[level]
            level_inputs[level].append(regrid(lateral(features), map_stride, stride, height, width))
        for level, blocks in enumerate(self.levels):
            first, *others = level_inputs[level]
            fused = blocks(sum(others, start=first))
            if level < len(self.narrow):
                upsampled = functional.interpolate(self.narrow[level](fused), scale_factor=2.0)
                level_inputs[level + 1].append(upsampled)
        return fused


def regrid(features: Tensor, map_stride: int, stride: int, height: int, width: int) -> Tensor:
    """Resample a feature map from `map_stride` to `stride`, for an input image of this height and width."""
    if map_stride == stride:
        return features
    return functional.interpolate(features, (height // stride, width // stride), mode="bilinear")
