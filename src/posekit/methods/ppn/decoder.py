"""The base class of PPN's two decoders, for window links (`parse.py`) and vector links (`snap.py`)."""

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.methods.ppn.channels import channels_of
from posekit.methods.ppn.options import PpnArchitecture, PpnDecoding
from posekit.methods.ppn.parts import parts_of
from posekit.methods.ppn.proposals import Proposals, propose


class Decoder:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.architecture = PpnArchitecture(**spec.architecture)
        self.options = PpnDecoding(**spec.decoding)
        self.parts = parts_of(spec.skeleton, self.architecture.links)
        self.channels = channels_of(self.parts, self.architecture)

    def __call__(self, scores: Array, fields: Array, threshold: float) -> Poses:
        """Decode one picture's outputs into the poses that score `threshold` or more, best first.

        `scores` is (T, H, W) and `fields` is (C, H, W).
        """
        raise NotImplementedError

    def propose(self, scores: Array) -> Proposals:
        options = self.options
        return propose(scores, options.proposal_threshold, options.max_proposals, self.spec.threshold)
