"""Wraps any timm model, or a user's own class, as a feature extractor."""

import logging
import math
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import GELU, LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.methods.method import Pretrained
from posekit.methods.plugins import import_subclass, names_class

# A feature extractor has no classifier, so timm's warning about the classifier's unused weights is noise.
logging.getLogger("timm.models._builder").addFilter(lambda line: "Unexpected keys" not in line.getMessage())


class Normalise(nn.Module):
    """Turns uint8 images (B, H, W, 3) into normalised floats (B, 3, H, W).

    The memory layout stays channels-last, except on Apple's MPS.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, mean: Any = IMAGENET_DEFAULT_MEAN, std: Any = IMAGENET_DEFAULT_STD) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / (255 * torch.tensor(std).view(3, 1, 1)), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        pixels = (images.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) * self.gain
        return pixels.contiguous() if pixels.is_mps else pixels


def _published_config(name: str) -> Any:
    # A name with a source, such as "hf-hub:", would let a stranger's model file start a download.
    if ":" in name or not timm.is_model(name):
        raise PosekitError(f"timm has no backbone {name!r}. `timm.list_models()` gives the names.")
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise PosekitError(f"timm has no backbone {name!r}: {error}") from error


def needs_fixed_size(name: str) -> bool:
    """Say whether the backbone accepts only one input size, as most vision transformers do."""
    return not names_class(name) and bool(_published_config(name).fixed_input_size)


class Backbone(nn.Module):
    """Turns uint8 images (B, H, W, 3) into feature maps (B, C, h, w), from stride `finest` to the coarsest.

    `channels` and `strides` describe the maps, finest first. `trunk` is the wrapped model.
    """

    trunk: Any

    def __init__(self, name: str, size: Size, finest: int, pretrained: Pretrained = False) -> None:
        super().__init__()
        self.trunk_size: tuple[int, int] | None = None  # height and width, if the input has to be resized
        self.channels_come_last = False
        if names_class(name):
            self._take_plugin(name, size, finest, pretrained)
        else:
            self._take_from_timm(name, size, finest, pretrained)

    def _take_plugin(self, name: str, size: Size, finest: int, pretrained: Pretrained) -> None:
        self.normalise = Normalise()
        self.trunk = _create_plugin(name, size, pretrained)
        level_count = max(1, sum(stride >= finest for stride in self.trunk.strides))
        self.channels: list[int] = list(self.trunk.channels)[-level_count:]
        self.strides: list[int] = list(self.trunk.strides)[-level_count:]

    def _take_from_timm(self, name: str, size: Size, finest: int, pretrained: Pretrained) -> None:
        width, height = size
        config = _published_config(name)
        options: dict[str, Any] = {"features_only": True}
        if config.fixed_input_size:
            options["img_size"] = (height, width)
        with torch.device("meta"):  # only the strides are needed here, so no weights are allocated
            strides = _create(name, False, **options).feature_info.reduction()
        patch = strides[-1]
        if config.fixed_input_size and (width % patch or height % patch):
            # DINOv2's patch size of 14, for one, divides none of the usual input sizes.
            self.trunk_size = (round(height / patch) * patch, round(width / patch) * patch)
            options["img_size"] = self.trunk_size
        # Several levels can share a stride, as all of a ViT's do. The deepest of them is used, and is
        # counted from the end.
        last_at_stride = {stride: level - len(strides) for level, stride in enumerate(strides)}
        levels = [level for stride, level in last_at_stride.items() if stride >= finest]
        if not levels:
            levels = [-1]
        self.normalise = Normalise(config.mean, config.std)
        self.trunk = _create(name, pretrained, out_indices=levels, **options)
        self.channels = self.trunk.feature_info.channels()
        self.strides = self.trunk.feature_info.reduction()
        self.channels_come_last = getattr(self.trunk, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        pixels = self.normalise(images)
        if self.trunk_size:
            pixels = functional.interpolate(pixels, self.trunk_size, mode="bilinear")
        maps = list(self.trunk(pixels))[-len(self.strides) :]
        return [level.permute(0, 3, 1, 2) for level in maps] if self.channels_come_last else maps


def _create_plugin(name: str, size: Size, pretrained: Pretrained) -> Any:
    """Build a user's backbone, and check that its feature maps have the shapes that it declares."""
    width, height = size
    backbone_class = import_subclass(name, nn.Module, "backbone")
    try:
        trunk: Any = backbone_class()
        levels = zip(trunk.channels, trunk.strides, strict=True)
        promised = [
            (1, channels, math.ceil(height / stride), math.ceil(width / stride))
            for channels, stride in levels
        ]
    except (TypeError, AttributeError, ValueError) as error:
        raise PosekitError(
            f"The backbone {name} must take no arguments, and have `channels` and `strides`: {error}"
        ) from error
    with torch.no_grad():
        shapes = [tuple(level.shape) for level in trunk.eval()(torch.zeros(1, 3, height, width))]
    if shapes != promised or list(trunk.strides) != sorted(trunk.strides):
        raise PosekitError(
            f"The backbone {name} must return a list of maps, finest first, of the shapes {promised} "
            f"that its `channels` and `strides` promise. It returns {shapes}."
        )
    if isinstance(pretrained, Path):
        try:
            timm.models.load_checkpoint(trunk, str(pretrained), weights_only=True)
        except Exception as error:  # each file format raises its own exception types
            raise PosekitError(f"Could not load {pretrained} into {name}: {error}") from error
    return trunk.train()


def _create(name: str, pretrained: Pretrained, **options: Any) -> Any:
    if not pretrained:
        return timm.create_model(name, **options)
    if isinstance(pretrained, Path):
        options["pretrained_cfg_overlay"] = {"file": str(pretrained), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub, the network and the file formats each raise their own types
        source = pretrained if isinstance(pretrained, Path) else "huggingface.co"
        raise PosekitError(
            f"Could not get the weights of {name} from {source}: {str(error).splitlines()[0]}\n"
            "Give a local copy with `--init FILE.safetensors`, or start without them with `--init random`."
        ) from error


def simplify_for_int8(trunk: nn.Module) -> None:
    """Swap layer norms for batch norms, and smooth activations for ReLU, which fold into convolutions.

    In int8, layer norms and smooth activations cost as much as the convolutions themselves. The swap changes
    what the trunk computes, so it must be trained afterwards.
    """
    for name, layer in list(trunk.named_modules()):
        if isinstance(layer, LayerNorm2d):
            norm = nn.BatchNorm2d(len(layer.weight))
            norm.weight, norm.bias = layer.weight, layer.bias
            trunk.set_submodule(name, norm)
        elif isinstance(layer, nn.GELU | GELU | nn.SiLU | nn.Hardswish):
            trunk.set_submodule(name, nn.ReLU(inplace=True))
