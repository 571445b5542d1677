"""What a loader yields: uint8 pictures and their labels. Targets are built later, on the device."""

from typing import NamedTuple

# The states of a joint. Code relies on their order.
UNKNOWN = 0
"""Nothing is known about the joint, for example because its data set never labels it."""
ABSENT = 1
"""The joint is unlabelled or out of view."""
LABELLED = 2
"""The joint is labelled and in view."""

MASK_STRIDE = 8
"""The side of a cell of `Sample.trusted`, in pixels."""


class Sample[T](NamedTuple):
    """A batch of pictures with up to P people of K joints each. A top-down sample has P = 1.

    The fields are arrays or tensors, each with a batch axis before the shape given.
    """

    image: T
    """(H, W, 3) uint8 RGB."""
    xy: T
    """(P, K, 2) float32 keypoints, in the picture's pixels."""
    state: T
    """(P, K) uint8 joint states. A row without a LABELLED joint is padding, or a top-down crop of nobody."""
    boxes: T
    """(P, 4) float32, as x1, y1, x2, y2."""
    head_sizes: T
    """(P,) float32 head sizes, as PCKh defines them; 0 where the data has none."""
    trusted: T
    """(H / 8, W / 8) uint8 loss mask: 1 where a place without a label can be taken for background."""
