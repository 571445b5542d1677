"""The shuffled attention mechanism (SAM), and the modules that the paper compares it with."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from posekit.core.errors import PosekitError
from posekit.methods.mpn.options import SLICES
from posekit.methods.plugins import import_subclass
from posekit.methods.pyramid import branch_end, conv_norm


def spatial_gate(channels: int) -> nn.Sequential:
    """Build spatial attention, which gives each position a weight from 0 to 1 (Eq. 5)."""
    return nn.Sequential(nn.Conv2d(channels, 1, 1), nn.Sigmoid())


def channel_gate(channels: int) -> nn.Sequential:
    """Build channel attention, which gives each channel a weight from 0 to 1 (Eq. 7 and 8).

    It has no batch norm, which would fail on a pooled vector at batch size 1.
    """
    first = nn.Conv2d(channels, channels, 1)
    second = nn.Conv2d(channels, channels, 1)
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), first, nn.ReLU(), second, nn.Sigmoid())


def add_shuffled(features: Tensor) -> Tensor:
    """Add a channel shuffle of the features to them (Eq. 4). Its groups are a step block's slices."""
    return features + features.unflatten(1, (SLICES, -1)).transpose(1, 2).flatten(1, 2)


class Sam(nn.Module):
    """The shuffled attention mechanism: a channel shuffle, spatial attention and channel attention.

    SAM-B shuffles first. SAM-A shuffles between the two kinds of attention.
    """

    def __init__(self, channels: int, shuffle_first: bool = True) -> None:
        super().__init__()
        self.shuffle_first = shuffle_first
        self.spatial = spatial_gate(channels)
        self.channel = channel_gate(channels)

    def forward(self, features: Tensor) -> Tensor:
        if self.shuffle_first:
            features = add_shuffled(features)
        features = features * (self.spatial(features) + 1)
        if not self.shuffle_first:
            features = add_shuffled(features)
        return features * (self.channel(features) + 1)


class Prm(nn.Module):
    """The pose refine machine (PRM), which is the attention module of the Residual Steps Network (RSN)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv_norm(channels, channels, 3)
        self.channel = channel_gate(channels)
        self.spatial = nn.Sequential(
            conv_norm(channels, channels),
            conv_norm(channels, channels, 9, groups=channels, relu=False),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.enter(features)
        return features * (1 + self.channel(features) * self.spatial(features))


class Scarb(nn.Module):
    """A residual bottleneck with spatial, then channel-wise attention on its branch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 4
        self.branch = nn.Sequential(
            conv_norm(channels, narrow), conv_norm(narrow, narrow, 3), branch_end(narrow, channels)
        )
        self.spatial = spatial_gate(channels)
        self.channel = channel_gate(channels)

    def forward(self, features: Tensor) -> Tensor:
        branch = self.branch(features)
        branch = branch * self.spatial(branch)
        return (features + branch * self.channel(branch)).relu()


ATTENTIONS: dict[str, Callable[..., nn.Module]] = {
    "none": nn.Identity,
    "sam_a": partial(Sam, shuffle_first=False),
    "sam_b": Sam,
    "prm": Prm,
    "scarb": Scarb,
}


def build_attention(name: str, channels: int, options: Mapping[str, Any] | None = None) -> nn.Module:
    """Build one of `ATTENTIONS`, or a plug-in class given by its dotted name."""
    if name not in ATTENTIONS and "." not in str(name):
        raise PosekitError(
            f"Unknown attention {name!r}. Choose one of {', '.join(ATTENTIONS)}, "
            "or name a class of your own, as in my_package.module.MyAttention."
        )
    attention = ATTENTIONS[name] if name in ATTENTIONS else import_subclass(name, nn.Module, "attention")
    if options is None:
        options = {}
    try:
        return attention(channels, **options)
    except TypeError as error:
        raise PosekitError(
            f"The attention {name} must take the channel count and its attention_options: {error}"
        ) from error
