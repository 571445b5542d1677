"""MPN's `Method`, and its stage in an Estimator."""

from functools import cached_property
from typing import TYPE_CHECKING

from posekit.core.arrays import Array
from posekit.core.spec import ModelSpec
from posekit.methods.method import Pretrained, TopDownMethod
from posekit.methods.mpn.decode import decode
from posekit.methods.mpn.options import MpnArchitecture, MpnDecoding, MpnLoss
from posekit.methods.refiner import Refiner

if TYPE_CHECKING:
    from torch import nn

    from posekit.methods.network import PoseNetwork


class MpnRefiner(Refiner):
    title = "MPN"
    Decoding = MpnDecoding

    def tensor_decoder(self) -> nn.Module | None:
        # The tensor path would bypass a subclass's own decoding or cropping.
        stage = type(self)
        if stage.decode is not MpnRefiner.decode or stage.crop_matrix is not Refiner.crop_matrix:
            return None
        return self._tensor_decoder

    @cached_property
    def _tensor_decoder(self) -> nn.Module:
        from posekit.methods.mpn.tensor_decode import TensorHeatmapDecoder

        return TensorHeatmapDecoder(self.spec.size, self.options)

    def decode(self, heatmaps: Array) -> tuple[Array, Array]:
        return decode(heatmaps, self.options)


class Mpn(TopDownMethod):
    Architecture = MpnArchitecture
    Loss = MpnLoss
    Decoding = MpnDecoding
    Stage = MpnRefiner
    takes_teacher = True

    def build_network(self, spec: ModelSpec, pretrained: Pretrained = False) -> PoseNetwork:
        from posekit.methods.mpn.network import MpnNetwork

        return MpnNetwork(spec, pretrained)

    def unused_options(self, spec: ModelSpec, taught: bool) -> set[str]:
        # A teacher supplies the targets of unlabelled joints, so with one, no joint is treated as absent.
        unused = {"loss.absent_weight" if taught else "loss.teacher_weight"}
        if spec.backbone is None:
            unused |= {
                "architecture.relu_backbone",
                "architecture.pyramid_widths",
                "architecture.pyramid_depths",
            }
        return unused

    def plugin_names(self, spec: ModelSpec) -> list[str]:
        attention = MpnArchitecture(**spec.architecture).attention
        return [attention] if "." in attention else []

    def prefers_openvino(self, spec: ModelSpec) -> bool:
        # ONNX Runtime is slow on the paper's narrow slices, and on a vision transformer.
        return spec.backbone is None or _has_transformer(spec)

    def prefers_bfloat16(self, spec: ModelSpec) -> bool:
        return _has_transformer(spec)


def _has_transformer(spec: ModelSpec) -> bool:
    return spec.fixed_size  # only their position embeddings tie a backbone to one input size
