"""What runs a model's graph."""

from typing import Protocol

from posekit.core.arrays import Array


class Runtime(Protocol):
    name: str
    batch_size: int
    """The most pictures that are worth running at once."""

    def __call__(self, images: Array) -> list[Array]:
        """uint8 (B, H, W, 3) to the graph's float32 outputs, which stay valid until the next call."""
        ...
