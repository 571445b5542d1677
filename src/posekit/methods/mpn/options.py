"""MPN's settings. The defaults are those of `mpn_fast`; the paper's values are named beside them."""

from dataclasses import dataclass
from typing import Any, Self

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec

HEAT_MAP_STRIDE = 4
SLICES = 4
"""A step block cuts its channels into this many slices."""


class _Options:
    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise PosekitError(f"MPN's option {name} must be {rule}, and is {getattr(self, name)!r}.")


@dataclass(frozen=True)
class MpnArchitecture(_Options):
    blocks: int = 2
    """The number of MPBs. The paper has 8 to 32."""
    width: int = 128
    """The paper has 104."""
    connection: str = "cascade"
    """Or "skip": an MPB's inter-level link comes from the stem instead of its first block."""
    attention: str = "sam_b"
    """none, sam_a, sam_b, prm, scarb, or the dotted name of a class that takes the channel count."""
    residual: bool = True
    """An MPB's input also reaches its second block directly, so fine detail survives. Not in the paper."""
    logits: bool = True
    """The heads give logits, and the graph ends in a sigmoid. The paper's heads are linear."""
    head_width: int = 64
    pyramid_widths: tuple[int, ...] = (160, 128)
    """With a backbone: the channels at strides 32 and 16. Stride 8 has `width`."""
    pyramid_depths: tuple[int, ...] = (2, 1, 0)
    """With a backbone: the Mixer blocks at strides 32, 16 and 8."""

    def __post_init__(self) -> None:
        self._require("blocks", self.blocks >= 1, "1 or more")
        self._require("width", self.width > 0 and self.width % SLICES == 0, f"a multiple of {SLICES}")
        self._require("connection", self.connection in ("cascade", "skip"), "cascade or skip")
        self._require("head_width", self.head_width >= 1, "1 or more")
        self._require("pyramid_widths", len(self.pyramid_widths) == 2, "two numbers")
        self._require("pyramid_depths", len(self.pyramid_depths) == 3, "three numbers")

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        """Without a backbone, what the spec leaves open is as in the paper."""
        paper: dict[str, Any] = {"blocks": 32, "width": 104, "residual": False, "logits": False}
        return cls(**(paper if spec.backbone is None else {}) | spec.architecture)


@dataclass(frozen=True)
class MpnLoss(_Options):
    kind: str | None = None
    """The paper's "squared", or "cross_entropy". None takes cross-entropy where the heads give logits."""
    sigma: float = 2.0
    """Of the target Gaussians, in heat map cells."""
    block_weight: float = 1.0
    """Of the mean loss of the MPBs' own heads (Eq. 3), against 1 for the last head (Eq. 10)."""
    absent_weight: float = 0.2
    """Of the empty target of a person's unlabelled or out-of-view joint. The paper has 0."""
    teacher_weight: float = 0.5
    """A teacher's share in the target of a labelled joint, where there is a teacher."""

    def __post_init__(self) -> None:
        self._require("kind", self.kind in (None, "squared", "cross_entropy"), "squared or cross_entropy")
        self._require("sigma", self.sigma > 0, "above 0")
        self._require("teacher_weight", 0 <= self.teacher_weight <= 1, "from 0 to 1")


@dataclass(frozen=True)
class MpnDecoding(_Options):
    margin: float = 1.25
    """A box is grown by this before it is fitted into the crop."""
    flip_test: bool = False
    """Average with the mirrored crop's maps, as the paper does, at twice the cost."""
    blur: int = 5
    """The Gaussian filter's width in cells; 1 is none. The paper's protocol has 5 on COCO, 9 on MPII."""
    subpixel: str = "dark"
    """Or the paper's "quarter"."""
    joint_threshold: float = 0.2
    """A pose's score averages only its joints of at least this confidence. The paper has 0."""
    oks_nms: float | None = 0.9
    """Of two poses more alike than this, the worse is dropped. None keeps every box's pose, in order."""

    def __post_init__(self) -> None:
        self._require("margin", self.margin > 0, "above 0")
        self._require("blur", self.blur > 0 and self.blur % 2 == 1, "an odd number")
        self._require("subpixel", self.subpixel in ("dark", "quarter"), "dark or quarter")
