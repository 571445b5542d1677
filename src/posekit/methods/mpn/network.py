"""The multistage polymerization network: a stem, MPBs, attention and a heatmap head."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.methods.backbone import Backbone, Normalise, simplify_for_int8
from posekit.methods.heatmaps import HEATMAP_STRIDE
from posekit.methods.method import Pretrained
from posekit.methods.mpn.attention import build_attention
from posekit.methods.mpn.blocks import Mpb
from posekit.methods.mpn.loss import heatmap_losses
from posekit.methods.mpn.options import MpnArchitecture, MpnLoss
from posekit.methods.mpn.targets import build_targets
from posekit.methods.network import PoseNetwork
from posekit.methods.pyramid import Pyramid, conv_norm
from posekit.sampling.sample import Sample

PYRAMID_STRIDE = 8
PRIOR = 0.008
"""The mean value of a 64x48 target heatmap with sigma 2. A head that gives logits starts by predicting it."""


class Head(nn.Module):
    """Predicts heatmaps with two convolutions, upsampling between them if the features are coarser."""

    def __init__(self, options: MpnArchitecture, stride: int, joints: int) -> None:
        super().__init__()
        self.zoom = stride / HEATMAP_STRIDE
        self.narrow = conv_norm(options.width, options.head_width)
        self.predict = nn.Conv2d(options.head_width, joints, 3, padding=1)
        nn.init.normal_(self.predict.weight, std=0.01 if options.logits else 0.001)
        initial_bias = math.log(PRIOR / (1 - PRIOR)) if options.logits else 0.0
        nn.init.constant_(self.predict.get_parameter("bias"), initial_bias)

    def forward(self, features: Tensor) -> Tensor:
        features = self.narrow(features)
        if self.zoom != 1:
            features = functional.interpolate(features, scale_factor=self.zoom, mode="bilinear")
        return self.predict(features)


class MpnNetwork(PoseNetwork):
    """Predicts a heatmap for each joint, (B, K, H / 4, W / 4), from crops of one person each.

    Without a backbone this is the paper's network. With one, the backbone and a pyramid replace the stem.
    """

    output_names = ("heat_maps",)

    def __init__(self, spec: ModelSpec, pretrained: Pretrained = False) -> None:
        super().__init__(spec)
        self.options = options = MpnArchitecture(**spec.architecture)
        stride = HEATMAP_STRIDE if spec.backbone is None else PYRAMID_STRIDE
        if any(side < 4 * stride or side % (2 * stride) for side in spec.size):
            raise PosekitError(
                f"This MPN's width and height must be multiples of {2 * stride}, from {4 * stride} up, "
                f"and they are {spec.size[0]}x{spec.size[1]}. Choose another `size=`."
            )
        if spec.backbone is None:
            entry = conv_norm(3, options.width, 7, stride=2)
            self.stem = nn.Sequential(Normalise(), entry, nn.MaxPool2d(3, 2, padding=1))
        else:
            self.backbone = Backbone(spec.backbone, spec.size, stride, pretrained)
            if options.relu_backbone:
                simplify_for_int8(self.backbone.trunk)
            self.pyramid = self._build_pyramid()
        joints = len(spec.skeleton)
        self.blocks = nn.ModuleList(Mpb(options.width, options.residual) for _ in range(options.blocks))
        self.attention = build_attention(options.attention, options.width, options.attention_options)
        self.head = Head(options, stride, joints)
        self.training_heads = nn.ModuleList(Head(options, stride, joints) for _ in self.blocks)

    def _build_pyramid(self) -> Pyramid:
        widths = [*self.options.pyramid_widths, self.options.width]
        depths = list(self.options.pyramid_depths)
        has_stride_32 = self.backbone.strides[-1] >= 32 and all(side % 32 == 0 for side in self.spec.size)
        if not has_stride_32:
            del widths[0], depths[0]
        return Pyramid(self.backbone.channels, self.backbone.strides, PYRAMID_STRIDE, widths, depths)

    def _stages(self, images: Tensor) -> Iterator[Tensor]:
        """Yield each MPB's output in turn."""
        if self.spec.backbone is None:
            features = self.stem(images)
        else:
            features = self.pyramid(self.backbone(images), images.shape[1], images.shape[2])
        link = features if self.options.connection == "skip" else None
        for block in self.blocks:
            features = block(features, link)
            yield features

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        for features in self._stages(images):  # noqa: B007  (keeps only the last in memory)
            pass
        maps = self.head(self.attention(features)).float()
        return (maps.sigmoid() if self.options.logits else maps,)

    def losses(
        self, batch: Sample[Tensor], options: Mapping[str, Any], teacher_maps: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return the weighted loss terms.

        `teacher_maps` are a teacher's heatmaps for the same crops and skeleton, at any resolution.
        """
        settings = MpnLoss(**options)
        stages = list(self._stages(batch.image))
        final = self.head(self.attention(stages[-1]))
        blocks = [head(features) for head, features in zip(self.training_heads, stages, strict=True)]
        with torch.autocast(final.device.type, enabled=False):
            targets = build_targets(batch, settings, teacher_maps)
            return heatmap_losses(final, blocks, targets, settings, self.options.logits)

    def joint_rows(self) -> dict[str, list[str]]:
        heads = ["head", *(f"training_heads.{index}" for index in range(len(self.training_heads)))]
        names = list(self.spec.skeleton.names)
        return {f"{head}.predict.{part}": names for head in heads for part in ("weight", "bias")}
