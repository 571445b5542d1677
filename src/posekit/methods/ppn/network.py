"""The pose proposal network: a backbone, a neck, and one linear layer for all that a cell predicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.spec import ModelSpec
from posekit.methods.backbone import Backbone
from posekit.methods.method import Pretrained
from posekit.methods.network import PoseNetwork
from posekit.methods.ppn.channels import channels_of
from posekit.methods.ppn.loss import Fields, squared_terms, vector_terms, window_terms
from posekit.methods.ppn.options import PpnArchitecture, PpnLoss
from posekit.methods.ppn.parts import parts_of
from posekit.methods.ppn.targets import TrueBoxes
from posekit.methods.pyramid import Pyramid, conv_norm, regrid
from posekit.sampling.sample import Sample

INITIAL_RESPONSE_LOGIT = -4.0
"""Responses start low, since nearly every cell is background."""
INITIAL_SIZE_ROOT = 0.3
"""With window links, the square root of a box's side starts at this, in units of SIZE_UNIT."""


class PaperNeck(nn.Module):
    """The 3x3 convolutions that the paper adds after the backbone. Only the first has batch norm."""

    def __init__(self, channels: int, map_stride: int, stride: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.strides = (map_stride, stride)
        self.layers = nn.Sequential(conv_norm(channels, widths[0], 3, relu=False), nn.LeakyReLU(0.1))
        for layer in range(1, len(widths)):
            self.layers.extend([nn.Conv2d(widths[layer - 1], widths[layer], 3, padding=1), nn.LeakyReLU(0.1)])

    def forward(self, maps: Sequence[Tensor], height: int, width: int) -> Tensor:
        return self.layers(regrid(maps[-1], *self.strides, height, width))


class PpnNetwork(PoseNetwork):
    """Predicts `scores` (B, T, H, W) and `fields` (B, C, H, W), whose channels `channels.py` lays out.

    With window links, a score is the response times the predicted IoU (Eq. 5), and the probabilities in
    `fields` lie in [0, 1]. With vector links, scores are 0 except at local maxima, and `fields` is the last
    layer's raw output.
    """

    output_names = ("scores", "fields")
    parents: Tensor
    sigmas: Tensor

    def __init__(self, spec: ModelSpec, pretrained: Pretrained = False) -> None:
        super().__init__(spec)
        assert spec.backbone is not None
        self.options = options = PpnArchitecture(**spec.architecture)
        parts = parts_of(spec.skeleton, options.links)
        self.channels = channels_of(parts, options)
        width = options.widths[-1]
        self.neck: nn.Module
        if options.neck == "paper":
            self.backbone = trunk = Backbone(spec.backbone, spec.size, 32, pretrained)
            self.neck = PaperNeck(trunk.channels[-1], trunk.strides[-1], options.stride, options.widths)
            self.widen: nn.Module = nn.Identity()
        else:
            self.backbone = trunk = Backbone(spec.backbone, spec.size, options.stride, pretrained)
            self.neck = Pyramid(trunk.channels, trunk.strides, options.stride, options.widths, options.depths)
            self.widen = conv_norm(width, 2 * width)
            width *= 2
        self.head = nn.Conv2d(width, len(self.channels.labels), 1)
        self._initialise_head()
        self.true_boxes = TrueBoxes(parts, options.stride)
        self.register_buffer("parents", torch.tensor(parts.parents), persistent=False)
        self.register_buffer("sigmas", torch.tensor(spec.skeleton.sigmas), persistent=False)

    @torch.no_grad()
    def _initialise_head(self) -> None:
        assert self.head.bias is not None
        nn.init.normal_(self.head.weight, std=0.002)
        self.head.bias.zero_()
        if self.options.loss == "entropy":
            self.head.bias[self.channels.fields["response"]] = INITIAL_RESPONSE_LOGIT
        if self.options.links == "window":
            self.head.bias[self.channels.fields["size"]] = INITIAL_SIZE_ROOT

    def grid(self, images: Tensor) -> Tensor:
        """Return the last layer's raw output, (B, C, H, W)."""
        features = self.neck(self.backbone(images), images.shape[1], images.shape[2])
        return self.head(self.widen(features)).float()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.scored(self.grid(images))

    def scored(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the last layer's raw output into the network's `scores` and `fields`."""
        fields = self.channels.fields
        if self.options.links == "vector":
            response = grid[:, fields["response"]]
            probability = response.sigmoid()
            is_peak = response == functional.max_pool2d(response, 3, stride=1, padding=1)
            return probability * is_peak, grid
        maps = {name: grid[:, channels] for name, channels in fields.items()}
        for name in ("response", "iou", "limb"):
            maps[name] = maps[name].sigmoid() if self.options.loss == "entropy" else maps[name].clamp(0, 1)
        return maps["response"] * maps["iou"], torch.cat(list(maps.values()), dim=1)

    def losses(self, batch: Sample[Tensor], options: Mapping[str, Any]) -> dict[str, Tensor]:
        return self.grid_losses(self.grid(batch.image), batch, PpnLoss(**options))

    def grid_losses(self, grid: Tensor, batch: Sample[Tensor], weights: PpnLoss) -> dict[str, Tensor]:
        """Return the weighted loss terms of the last layer's raw output."""
        stride = self.options.stride
        with torch.autocast(grid.device.type, enabled=False):
            fields = self.split(grid.contiguous())
            boxes = self.true_boxes(batch)
            if self.options.links == "vector":
                terms = vector_terms(fields, boxes, self.sigmas, stride, weights)
            elif self.options.loss == "entropy":
                terms = window_terms(fields, boxes, self.parents, stride, weights)
            else:
                terms = squared_terms(fields, boxes, self.parents, stride)
        return {name: getattr(weights, name) * term for name, term in terms.items()}

    def split(self, grid: Tensor) -> Fields:
        """Split the last layer's output into a view of each field, (B, channels, H, W).

        A field with an x and a y becomes (B, 2, targets, H, W), and window limbs (B, L, window cells, H, W).
        """
        widths = [channels.stop - channels.start for channels in self.channels.fields.values()]
        fields = dict(zip(self.channels.fields, grid.split(widths, dim=1), strict=True))
        limb_groups = 2 if self.options.links == "vector" else len(self.parents)
        for name, groups in (("offset", 2), ("size", 2), ("limb", limb_groups)):
            fields[name] = fields[name].unflatten(1, (groups, -1))
        return fields

    def joint_rows(self) -> dict[str, list[str]]:
        return {"head.weight": self.channels.labels, "head.bias": self.channels.labels}
