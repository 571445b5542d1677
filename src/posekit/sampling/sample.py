"""What a loader yields: uint8 pictures and their labels. Targets are built later, on the device."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

UNKNOWN, ABSENT, LABELLED = 0, 1, 2
"""A joint's state: nothing is known of it; it is unlabelled or out of view; it is in view."""

MASK_STRIDE = 8


class Sample(NamedTuple, Generic[T]):
    """Arrays or tensors, each with a batch axis before the shape given. A top-down sample has P = 1."""

    image: T
    """(H, W, 3) uint8."""
    xy: T
    """(P, K, 2) float32."""
    state: T
    """(P, K) uint8. A row without a LABELLED joint is padding, or a top-down crop of nobody."""
    boxes: T
    """(P, 4) float32."""
    head_sizes: T
    """(P,) float32; 0 where the data has none."""
    trusted: T
    """(H / 8, W / 8) uint8: 1 where "no label here" means "nobody here"."""
