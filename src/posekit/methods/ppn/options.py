"""PPN's options. The defaults are the paper's; conf/model/ppn_fast.yaml switches on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from posekit.core.errors import PosekitError


@dataclass(frozen=True)
class PpnArchitecture:
    neck: str = "paper"
    """"paper": the added 3x3 layers on the backbone's last map. "pyramid": coarse and fine maps fused."""
    stride: int = 32
    widths: Sequence[int] = (512, 512)
    """Channels of the paper's layers, or of the pyramid's levels, coarsest first."""
    depths: Sequence[int] = ()
    """Blocks on each of the pyramid's levels."""
    links: str = "window"
    """How parts join people. "window": the paper's limbs. "vector": a person points at its parts."""
    reach: int = 128
    """How far a limb's window reaches, in pixels: 4 cells at stride 32."""
    loss: str = "squared"
    """"squared": Eq. 4 on linear outputs. "entropy": Gaussian targets on logits, which learn faster."""

    def __post_init__(self) -> None:
        choices = {
            "neck": ("paper", "pyramid"),
            "links": ("window", "vector"),
            "loss": ("squared", "entropy"),
        }
        for option, allowed in choices.items():
            if getattr(self, option) not in allowed:
                raise PosekitError(f"model.architecture.{option} must be one of {', '.join(allowed)}.")
        if self.stride not in (8, 16, 32):
            raise PosekitError("model.architecture.stride must be 8, 16 or 32.")
        if self.links == "vector" and self.loss != "entropy":
            raise PosekitError("model.architecture.links=vector needs model.architecture.loss=entropy.")
        if self.neck == "pyramid" and len(self.widths) != len(self.depths):
            raise PosekitError("model.architecture.widths and depths need one entry for each level.")

    @property
    def window(self) -> int:
        return 2 * (self.reach // self.stride) + 1


@dataclass(frozen=True)
class PpnLoss:
    """The weight of each term."""

    response: float = 0.25
    iou: float = 1.0
    offset: float = 5.0
    size: float = 5.0
    limb: float = 0.5
    person: float = 1.0
    """This and the next are terms of vector links only."""
    presence: float = 1.0
    focus: float = 2.0
    """Entropy loss: the power of a cell's error that weights it, so that easy background fades."""
    spread: float = 0.75
    """Entropy loss: the least sigma of a part's Gaussian, in cells."""


@dataclass(frozen=True)
class PpnDecoding:
    proposal_threshold: float = 0.1
    limb_threshold: float = 0.02
    nms_iou: float = 0.3
    use_scale: bool = True
    use_global: bool = True
    single_person: bool = False
    max_proposals: int = 300
    """For each part, and so also the most people in a picture."""
    snap_radius: float = 2.0
    """Vector links: how far a joint looks for a part proposal, in OKS tolerances."""
    half_pull: float = 0.05
    """Vector links: a proposal whose score times nearness is this pulls a joint half of the way."""
    nms_oks: float = 0.5
    """Vector links: poses more alike than this are one person."""


ABLATIONS: dict[str, dict[str, Any]] = {
    "full": {},
    "no_scale": {"use_scale": False},
    "no_global": {"use_global": False},
}
