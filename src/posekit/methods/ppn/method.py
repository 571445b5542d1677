"""PPN's `Method`, and its stage in an Estimator."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.methods.finder import Finder
from posekit.methods.method import BottomUpMethod, Pretrained
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.options import ABLATIONS, PpnArchitecture, PpnDecoding, PpnLoss
from posekit.methods.ppn.snap import VectorDecoder
from posekit.methods.runtime import Runtime

if TYPE_CHECKING:
    from torch import nn

    from posekit.methods.network import PoseNetwork

# The options that have an effect with only one kind of link.
_WINDOW_OPTIONS = {"architecture.reach", "loss.iou", "decoding.limb_threshold", "decoding.nms_iou"}
_VECTOR_OPTIONS = {
    "loss.person",
    "loss.presence",
    "decoding.snap_radius",
    "decoding.half_pull",
    "decoding.nms_oks",
}


class PpnFinder(Finder):
    title = "PPN"

    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.decoder: Decoder
        if PpnArchitecture(**spec.architecture).links == "vector":
            self.decoder = VectorDecoder(spec)
        else:
            from posekit.methods.ppn.parse import WindowDecoder  # SciPy takes half a second to import

            self.decoder = WindowDecoder(spec)

    def decode(self, outputs: Sequence[Array], threshold: float) -> Poses:
        scores, fields = outputs
        return self.decoder(scores, fields, threshold)

    def tensor_decoder(self, threshold: float) -> nn.Module | None:
        # Only vector links have a tensor decoder, and it would bypass a subclass's own `decode`.
        if not isinstance(self.decoder, VectorDecoder) or type(self).decode is not PpnFinder.decode:
            return None
        from posekit.methods.ppn.tensor_snap import TensorVectorDecoder

        return TensorVectorDecoder(self.decoder, threshold)

    def for_single_person(self) -> Self:
        return self.with_spec(decoding=self.spec.decoding | {"single_person": True})

    def conditions(self, view: str) -> list[str]:
        mode = " in single-person mode" if self.decoder.options.single_person else ""
        ablations = [
            f"ablation {name}"
            for name, changes in ABLATIONS.items()
            if changes and changes.items() <= self.spec.decoding.items()
        ]
        return [f"PPN{mode} at {max(self.spec.size)} px on {view}", *ablations]


class Ppn(BottomUpMethod):
    Architecture = PpnArchitecture
    Loss = PpnLoss
    Decoding = PpnDecoding
    Stage = PpnFinder
    ablations: ClassVar[dict[str, dict[str, Any]]] = ABLATIONS

    def build_network(self, spec: ModelSpec, pretrained: Pretrained = False) -> PoseNetwork:
        from posekit.methods.ppn.network import PpnNetwork

        return PpnNetwork(spec, pretrained)

    def subject_pixels(self, architecture: PpnArchitecture) -> int:
        pixels_by_stride = {8: 144, 16: 160, 32: 176}  # a coarser grid needs larger subjects
        return pixels_by_stride[architecture.stride]

    def check(self, spec: ModelSpec) -> None:
        if spec.backbone is None:
            raise PosekitError("A PPN needs a backbone=, such as resnet18.")
        if PpnArchitecture(**spec.architecture).links == "vector":
            VectorDecoder(spec)  # raises if the decoding asks for an ablation of window links

    def unused_options(self, spec: ModelSpec, taught: bool) -> set[str]:
        architecture = PpnArchitecture(**spec.architecture)
        unused = set(_WINDOW_OPTIONS if architecture.links == "vector" else _VECTOR_OPTIONS)
        if architecture.neck == "paper":
            unused.add("architecture.depths")
        if architecture.loss == "squared":
            unused |= {"loss.focus", "loss.spread"}
        return unused
