"""Runs a network with PyTorch, on a CPU, Apple's MPS or CUDA."""

import copy
import threading
import warnings
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.inference.runtimes.folding import fold_batch_norms
from posekit.methods.network import PoseNetwork

CALLS_BEFORE_CAPTURE = 3
"""How often an input shape runs eagerly before it gets a CUDA graph, whose capture costs several calls."""
MAX_GRAPHS = 16
"""The most CUDA graphs that a runtime keeps. The least recently used is dropped first."""

BATCH_SIZES = {"cuda": 32, "mps": 8, "cpu": 4}
"""The most pictures to run at once on each kind of device."""


def device_counts() -> dict[str, int]:
    """Return how many devices of each kind this machine has, with the fastest kind first."""
    # `device_count` alone would also count GPUs whose driver is too old to use.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"cuda": gpus, "mps": int(torch.backends.mps.is_available()), "cpu": 1}


def choose_device(device: str | torch.device | None) -> torch.device:
    """Check that the named device exists and return it. Without a name, return the fastest one."""
    counts = device_counts()
    if not device:
        device = next(kind for kind, count in counts.items() if count)
    kind, _, index_text = str(device).partition(":")
    if kind not in counts or (index_text and not index_text.isdecimal()):
        raise PosekitError(f"Unknown device {str(device)!r}. Choose cpu, mps, cuda or cuda:N.")
    index = int(index_text) if index_text else 0
    if index >= counts[kind]:
        raise PosekitError(f"PyTorch finds no device {device} on this machine. Use `--device cpu`.")
    if kind == "cuda":
        return torch.device(kind, index if index_text else torch.cuda.current_device())
    return torch.device(kind)


@dataclass(frozen=True)
class _Captured:
    """A CUDA graph, with the buffers that every replay reads its input from and writes its outputs to."""

    graph: torch.cuda.CUDAGraph
    images: Tensor
    outputs: list[Tensor]


class TorchRuntime:
    """Runs its own copy of a network, optimised for inference. Changes to either don't affect the other.

    Batch norms are folded. On CUDA it runs in float16, and replays a CUDA graph for each frequent shape.
    """

    name = "torch"

    def __init__(self, network: PoseNetwork, device: str | torch.device | None = None) -> None:
        self.device = choose_device(device)
        self.batch_size = BATCH_SIZES[self.device.type]
        self.works_on_device = self.device.type == "cuda"
        width, height = network.spec.size
        with self._plain_torch():
            self._network = copy.deepcopy(network).eval().requires_grad_(False).to(self.device, torch.float32)
            example = torch.zeros(1, height, width, 3, dtype=torch.uint8, device=self.device)
            fold_batch_norms(self._network, example)
            for layer in self._network.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.to(memory_format=torch.channels_last)
                # Autocast would convert these on every call. All else, such as pixel grids, stays float32.
                if self.device.type == "cuda" and isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.half()
        self._prepare_calls()

    def _prepare_calls(self) -> None:
        """Create the state that can't be pickled: the lock and, on CUDA, the cache of graphs."""
        # A graph's buffers serve one call at a time, and on a CPU one call already takes every core.
        self._lock = threading.Lock()
        if self.device.type == "cuda":
            self._calls: Counter[torch.Size] = Counter()
            self._graphs: OrderedDict[torch.Size, _Captured] = OrderedDict()
            self._capturable = True
            self._capture_stream = torch.cuda.Stream(self.device)
            # The graphs can share memory, since each one's outputs are copied out before another runs.
            self._pool = torch.cuda.graph_pool_handle()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("device", "batch_size", "works_on_device", "_network")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_calls()

    def __call__(self, images: Array) -> list[Array]:
        batch = torch.from_numpy(np.require(images, requirements=("C", "W")))
        if self.device.type != "cuda":
            with self.running(batch) as outputs:
                return [output.cpu().numpy() for output in outputs]
        with self.running(batch.pin_memory()) as outputs:
            # Torch recycles pinned buffers, and copies that do not block land in one.
            copies = [output.to("cpu", non_blocking=True) for output in outputs]
            torch.cuda.current_stream().synchronize()
        return [output.numpy() for output in copies]

    @contextmanager
    def running(self, images: Tensor) -> Iterator[list[Tensor]]:
        """Run the network, and yield its outputs on the device. They are valid only inside the block."""
        with self._lock, self._plain_torch():
            if self.device.type != "cuda":
                yield self._forward(images.to(self.device))
            else:
                with torch.cuda.device(self.device):
                    yield self._run_cuda(images)

    def _forward(self, images: Tensor) -> list[Tensor]:
        precision: AbstractContextManager[Any] = nullcontext()
        if images.is_cuda:
            precision = torch.autocast("cuda", torch.float16, cache_enabled=False)
        with precision:
            outputs = self._network(images)
        return [output.float().contiguous() for output in outputs]

    def _run_cuda(self, images: Tensor) -> list[Tensor]:
        captured = self._graph_for(images.shape)
        if captured is None:
            return self._forward(images.to(self.device, non_blocking=True))
        captured.images.copy_(images, non_blocking=True)
        captured.graph.replay()
        return captured.outputs

    def _graph_for(self, shape: torch.Size) -> _Captured | None:
        """Return the CUDA graph for this input shape, capturing it if that is due, or None to run eagerly."""
        if shape not in self._graphs:
            self._calls[shape] += 1
            if self._calls[shape] <= CALLS_BEFORE_CAPTURE or not self._capturable:
                return None
            del self._calls[shape]  # if its graph is dropped later, the count starts again
            try:
                self._graphs[shape] = self._capture(shape)
            except RuntimeError as error:  # such as a backbone that reads a value back in mid-pass
                warnings.warn(f"Running without CUDA graphs, which is slower: {error}", stacklevel=1)
                self._capturable = False
                return None
            if len(self._graphs) > MAX_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        return self._graphs[shape]

    def _capture(self, shape: torch.Size) -> _Captured:
        images = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        graph = torch.cuda.CUDAGraph()
        stream = self._capture_stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._forward(images)  # cuBLAS sets up a workspace for each stream, which a capture can't hold
            # "thread_local", or a data loader that pins memory in another thread would spoil the capture.
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                outputs = self._forward(images)
        return _Captured(graph, images, outputs)

    @contextmanager
    def _plain_torch(self) -> Iterator[None]:
        """Switch off gradients, and any inference mode, autocast or cuDNN benchmarking that a trainer set.

        A capture in inference mode breaks later captures outside it, and cuDNN's search for the
        best kernels would take seconds for each new shape of photo.
        """
        was_benchmarking = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = False
        try:
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(self.device.type, enabled=False),
            ):
                yield
        finally:
            torch.backends.cudnn.benchmark = was_benchmarking
