"""The training pass as a CUDA graph, which is recorded once and then replayed.

Without it, a small network spends its time waiting for kernel launches.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from posekit.sampling.sample import Sample

Terms = dict[str, Tensor]
"""The weighted terms of the loss, by name."""
Replay = Callable[[], Terms]

CHECKED_STEPS = (1, 2, 4, 16, 64, 256)
"""The steps at which a replay is compared with an eager pass.

Some are late, because a graph that holds stale weights shows only once the real weights have moved.
"""
TOLERANCE = 0.1
"""How far a replay's gradient may be from the eager one, as a share of the eager gradient's norm.

Half precision, and kernels that add in any order, account for a few percent.
"""


def record_cuda_graph(run: Replay) -> Replay:
    """Record `run` as a CUDA graph, and return a function that replays it."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):  # warm up first, since cuDNN's search for kernels can't be recorded
            run()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # The loader's pinning thread goes on using CUDA meanwhile.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        terms = run()

    def replay() -> Terms:
        graph.replay()
        return terms

    return replay


class GraphedPass:
    """Runs the forward and backward pass on a batch by replaying a CUDA graph.

    A call overwrites the network's gradients, so the caller must neither zero them nor call `backward`. If
    recording fails, or a replay differs from an eager pass, it warns and goes on eagerly.
    """

    def __init__(
        self,
        losses: Callable[[Sample[Tensor]], Terms],
        network: nn.Module,
        batch: Sample[Tensor],
        record: Callable[[Replay], Replay] = record_cuda_graph,
    ) -> None:
        self.losses = losses
        self.network = network
        self.steps = 0
        # A graph reads from fixed addresses, so each batch is copied into these tensors.
        self.batch = Sample(*(field.clone() for field in batch))
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.replay: Replay | None = None
        try:
            with self._without_side_effects():
                self.replay = record(self._eager)
        except RuntimeError as error:  # such as a backbone that reads a value back in mid-pass
            warnings.warn(f"Training without a CUDA graph, which is slower: {error}", stacklevel=1)

    def __call__(self, batch: Sample[Tensor]) -> Terms:
        torch._foreach_copy_(list(self.batch), list(batch))
        self.steps += 1
        if self.replay is not None and self.steps in CHECKED_STEPS and not self._replay_is_right(self.replay):
            self.replay = None
            warnings.warn(
                "The CUDA graph differs from an eager step, so training goes on without it.", stacklevel=1
            )
        return self._eager() if self.replay is None else self.replay()

    def _eager(self) -> Terms:
        self.network.zero_grad()
        terms = self._terms()
        with torch.autocast(self.batch.image.device.type, enabled=False):
            torch.stack(list(terms.values())).sum().backward()
        return {name: term.detach() for name, term in terms.items()}

    def _terms(self) -> Terms:
        # With autocast's cache, a graph would go on using the half-precision weights of its recording.
        device = self.batch.image.device.type
        enabled = torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device)
        with torch.autocast(device, dtype, enabled, cache_enabled=False):
            return self.losses(self.batch)

    def _replay_is_right(self, replay: Replay) -> bool:
        with self._without_side_effects():
            loss = torch.stack(list(self._terms().values())).sum()
            with torch.autocast(loss.device.type, enabled=False):
                expected = self._as_vector(torch.autograd.grad(loss, self.weights, allow_unused=True))
        with self._without_side_effects():
            replay()
        actual = self._as_vector([weight.grad for weight in self.weights])
        return bool((actual - expected).norm() <= TOLERANCE * expected.norm())

    def _as_vector(self, gradients: Sequence[Tensor | None]) -> Tensor:
        """Concatenate the gradients of all weights, with zeros for a weight that has none."""
        parts = [
            torch.zeros_like(weight) if gradient is None else gradient
            for weight, gradient in zip(self.weights, gradients, strict=True)
        ]
        return torch.cat([part.flatten() for part in parts])

    @contextmanager
    def _without_side_effects(self) -> Iterator[None]:
        """Put the batch norms' statistics and the random generators back afterwards."""
        device = self.batch.image.device
        statistics = [buffer.clone() for buffer in self.network.buffers()]
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
        for buffer, before in zip(self.network.buffers(), statistics, strict=True):
            buffer.copy_(before)
