"""The interface of a runtime, which runs a network with PyTorch, ONNX Runtime or OpenVINO."""

from typing import Any, Protocol

from posekit.core.arrays import Array, Pixels


class Runtime(Protocol):
    """Runs a network on batches of images. It must be picklable, and callable from several threads."""

    name: str
    batch_size: int
    """The most pictures that are worth running at once."""

    def __call__(self, images: Array) -> list[Array]:
        """Run the network on uint8 images (B, H, W, 3), and return its float32 outputs.

        The same thread's next call may overwrite them.
        """
        ...


def works_on_device(runtime: Runtime) -> bool:
    """Say whether pictures are prepared and decoded where the network runs; see `on_device`."""
    return getattr(runtime, "works_on_device", False)


class Pictures(list[Pixels]):
    """A list of pictures that caches their copy on a GPU, so that the next stage need not upload them."""

    uploaded: Any = None
