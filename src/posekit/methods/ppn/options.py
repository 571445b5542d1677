"""PPN's options. The defaults are the paper's; conf/model/ppn_fast.yaml switches on the rest."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from posekit.core.options import Count, Limits, NonNegative, Positive, PositiveCount, Share


@dataclass(frozen=True)
class PpnArchitecture:
    neck: Literal["paper", "pyramid"] = "paper"
    """"paper": the added 3x3 layers on the backbone's last map. "pyramid": coarse and fine maps fused."""
    stride: Literal[8, 16, 32] = 32
    """The side of a grid cell, in pixels."""
    widths: Annotated[tuple[PositiveCount, ...], Limits(min_length=1)] = (512, 512)
    """Channels of the paper's layers, or of the pyramid's levels, coarsest first."""
    depths: tuple[Count, ...] = ()
    """Blocks on each of the pyramid's levels."""
    links: Literal["window", "vector"] = "window"
    """How parts are grouped into people. "window": the paper's limbs. "vector": a person points at them."""
    reach: PositiveCount = 128
    """How far a limb's window reaches, in pixels: 4 cells at stride 32."""
    loss: Literal["squared", "entropy"] = "squared"
    """"squared": Eq. 4 on linear outputs. "entropy": Gaussian targets on logits, which learn faster."""

    def __post_init__(self) -> None:
        if self.links == "vector" and self.loss != "entropy":
            raise ValueError("links=vector needs loss=entropy.")
        if self.neck == "pyramid" and len(self.widths) != len(self.depths):
            raise ValueError("widths and depths need one entry for each level.")

    @property
    def window(self) -> int:
        """The side of a limb's window, in cells."""
        return 2 * (self.reach // self.stride) + 1


@dataclass(frozen=True)
class PpnLoss:
    """The weight of each loss term, followed by two settings of the entropy loss."""

    response: NonNegative = 0.25
    iou: NonNegative = 1.0
    offset: NonNegative = 5.0
    size: NonNegative = 5.0
    limb: NonNegative = 0.5
    person: NonNegative = 1.0
    """Vector links: the weight of the person's score."""
    presence: NonNegative = 1.0
    """Vector links: the weight of predicting which joints are labelled and in view."""
    focus: NonNegative = 2.0
    """Entropy loss: the focal exponent. A cell counts by its error to this power, so easy ones fade."""
    spread: Positive = 0.75
    """Entropy loss: the smallest sigma of a part's Gaussian, in cells."""


@dataclass(frozen=True)
class PpnDecoding:
    proposal_threshold: Share = 0.1
    """A cell must score more than this to be a proposal."""
    limb_threshold: Share = 0.02
    """Window links: a limb must score more than this to join two proposals."""
    nms_iou: Share = 0.3
    """Window links: NMS drops the worse of two proposals whose IoU exceeds this."""
    use_scale: bool = True
    """Window links: False ignores the predicted IoU, and takes local maxima in place of box NMS."""
    use_global: bool = True
    """Window links: False matches by the parent's own score, and not by its whole path to the person."""
    single_person: bool = False
    """Return at most one pose. With window links, each part then simply takes its best cell."""
    max_proposals: PositiveCount = 300
    """The most proposals kept for each target, and so also the most people in a picture."""
    snap_radius: Positive = 2.0
    """Vector links: how far a joint looks for a part proposal, in OKS tolerances."""
    half_pull: Positive = 0.05
    """Vector links: a proposal whose score times nearness is this pulls a joint half of the way."""
    nms_oks: Share = 0.5
    """Vector links: NMS drops the worse of two poses whose OKS exceeds this."""


ABLATIONS: dict[str, dict[str, Any]] = {
    "full": {},
    "no_scale": {"use_scale": False},
    "no_global": {"use_global": False},
}
