"""MPN's options. The defaults are those of `model=mpn`; where the paper differs, its value is named."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from posekit.core.options import Count, Limits, NonNegative, Positive, PositiveCount, Share
from posekit.methods.refiner import RefinerDecoding

SLICES = 4
"""A step block cuts its channels into this many slices."""


@dataclass(frozen=True)
class MpnArchitecture:
    blocks: PositiveCount = 8
    """The number of MPBs. The paper has 8 to 32."""
    width: Annotated[int, Limits(gt=0, multiple_of=SLICES)] = 104
    connection: Literal["cascade", "skip"] = "cascade"
    """What an MPB adds to its second block's output: its first block's (cascade) or the stem's (skip)."""
    attention: str = "sam_b"
    """none, sam_a, sam_b, prm, scarb, or the dotted name of a class that takes the channel count."""
    attention_options: dict[str, Any] = field(default_factory=dict)
    """Further keyword arguments for that class."""
    residual: bool = False
    """An MPB's input also reaches its second block directly, so fine detail survives. Not in the paper."""
    logits: bool = True
    """The heads give logits, and the graph ends in a sigmoid. The paper's heads are linear."""
    head_width: PositiveCount = 64
    """The channels between a head's two convolutions."""
    relu_backbone: bool = False
    """With a backbone: give it batch norms and ReLUs in place of its own, which is far quicker in int8."""
    pyramid_widths: tuple[PositiveCount, PositiveCount] = (160, 128)
    """With a backbone: the channels at strides 32 and 16. Stride 8 has `width`."""
    pyramid_depths: tuple[Count, Count, Count] = (2, 1, 0)
    """With a backbone: the Mixer blocks at strides 32, 16 and 8."""


@dataclass(frozen=True)
class MpnLoss:
    kind: Literal["squared", "cross_entropy"] | None = None
    """None chooses cross-entropy if the heads give logits, and otherwise the paper's squared error."""
    sigma: Positive = 2.0
    """The standard deviation of the target Gaussians, in heatmap cells."""
    block_weight: NonNegative = 1.0
    """The weight of the MPBs' own heads' mean loss (Eq. 3), against 1 for the last head (Eq. 10)."""
    absent_weight: NonNegative = 0.2
    """The loss weight of an unlabelled or out-of-view joint, whose target is empty. The paper has 0."""
    teacher_weight: Share = 0.5
    """The share of a teacher's heatmap in the target of a labelled joint."""


@dataclass(frozen=True)
class MpnDecoding(RefinerDecoding):
    blur: PositiveCount = 5
    """The Gaussian filter's width in cells; 1 is none. The paper's protocol has 5 on COCO, 9 on MPII."""
    subpixel: Literal["dark", "quarter"] = "dark"
    """How a peak is refined: by DARK, or by the paper's quarter-cell shift towards the second highest."""

    def __post_init__(self) -> None:
        if self.blur % 2 == 0:
            raise ValueError(f"blur={self.blur} should be an odd number.")
