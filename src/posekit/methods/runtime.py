"""What runs a model's graph."""

from typing import Any, Protocol

from posekit.core.arrays import Array, Pixels


class Runtime(Protocol):
    """A runtime may be called from several threads at once, and pickles."""

    name: str
    batch_size: int
    """The most pictures that are worth running at once."""

    def __call__(self, images: Array) -> list[Array]:
        """Turn uint8 (B, H, W, 3) into the graph's float32 outputs, valid until this thread's next call."""
        ...


def works_on_device(runtime: Runtime) -> bool:
    """Say whether pictures are prepared and decoded where the network runs; see `on_device`."""
    return getattr(runtime, "works_on_device", False)


class Pictures(list[Pixels]):
    """A batch of pictures that remembers its copy on a GPU, for the next stage."""

    uploaded: Any = None
