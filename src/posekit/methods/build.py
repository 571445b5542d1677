"""From a model's description to its network."""

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.methods.backbone import Pretrained
from posekit.methods.mpn.network import MpnNetwork
from posekit.methods.network import PoseNetwork
from posekit.methods.ppn.network import PpnNetwork


def build_network(spec: ModelSpec, pretrained: Pretrained = False) -> PoseNetwork:
    if spec.method == "ppn":
        return PpnNetwork(spec, pretrained)
    if spec.method == "mpn":
        return MpnNetwork(spec, pretrained)
    raise PosekitError(f"Unknown method {spec.method!r}. posekit has ppn and mpn.")
