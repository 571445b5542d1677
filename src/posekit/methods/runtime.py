"""What runs a model's graph."""

from typing import Protocol

from posekit.core.arrays import Array


class Runtime(Protocol):
    """A runtime may be called from several threads at once, and pickles."""

    name: str
    batch_size: int
    """The most pictures that are worth running at once."""

    def __call__(self, images: Array) -> list[Array]:
        """Turn uint8 (B, H, W, 3) into the graph's float32 outputs, valid until this thread's next call."""
        ...
