"""PPN's options. The defaults are the paper's; conf/model/ppn_fast.yaml switches on the rest."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from posekit.core.options import Count, Limits, NonNegative, Positive, PositiveCount, Share


@dataclass(frozen=True)
class PpnArchitecture:
    neck: Literal["paper", "pyramid"] = "paper"
    """"paper": the added 3x3 layers on the backbone's last map. "pyramid": coarse and fine maps fused."""
    stride: Literal[8, 16, 32] = 32
    widths: Annotated[tuple[PositiveCount, ...], Limits(min_length=1)] = (512, 512)
    """Channels of the paper's layers, or of the pyramid's levels, coarsest first."""
    depths: tuple[Count, ...] = ()
    """Blocks on each of the pyramid's levels."""
    links: Literal["window", "vector"] = "window"
    """How parts join people. "window": the paper's limbs. "vector": a person points at its parts."""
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
        return 2 * (self.reach // self.stride) + 1


@dataclass(frozen=True)
class PpnLoss:
    """The weight of each term."""

    response: NonNegative = 0.25
    iou: NonNegative = 1.0
    offset: NonNegative = 5.0
    size: NonNegative = 5.0
    limb: NonNegative = 0.5
    person: NonNegative = 1.0
    """This and the next are terms of vector links only."""
    presence: NonNegative = 1.0
    focus: NonNegative = 2.0
    """Entropy loss: the power of a cell's error that weights it, so that easy background fades."""
    spread: Positive = 0.75
    """Entropy loss: the least sigma of a part's Gaussian, in cells."""


@dataclass(frozen=True)
class PpnDecoding:
    proposal_threshold: Share = 0.1
    limb_threshold: Share = 0.02
    nms_iou: Share = 0.3
    use_scale: bool = True
    use_global: bool = True
    single_person: bool = False
    max_proposals: PositiveCount = 300
    """For each part, and so also the most people in a picture."""
    snap_radius: Positive = 2.0
    """Vector links: how far a joint looks for a part proposal, in OKS tolerances."""
    half_pull: Positive = 0.05
    """Vector links: a proposal whose score times nearness is this pulls a joint half of the way."""
    nms_oks: Share = 0.5
    """Vector links: poses more alike than this are one person."""


ABLATIONS: dict[str, dict[str, Any]] = {
    "full": {},
    "no_scale": {"use_scale": False},
    "no_global": {"use_global": False},
}
