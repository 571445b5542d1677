"""A forward and backward pass, recorded once and replayed. Small networks wait on launches otherwise."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from posekit.sampling.sample import Sample

Terms = dict[str, Tensor]


class GraphedPass:
    """A call overwrites the network's gradients, so they must be neither cleared nor computed again."""

    def __init__(
        self, losses: Callable[[Sample[Tensor]], Terms], network: nn.Module, batch: Sample[Tensor]
    ) -> None:
        self.batch = Sample(*(field.clone() for field in batch))

        def run() -> Terms:
            network.zero_grad()
            terms = losses(self.batch)
            with torch.autocast("cuda", enabled=False):
                torch.stack(list(terms.values())).sum().backward()
            return {name: term.detach() for name, term in terms.items()}

        statistics = [buffer.clone() for buffer in network.buffers()]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):  # cuDNN chooses its kernels, which can't be recorded
                run()
        torch.cuda.current_stream().wait_stream(stream)
        for buffer, before in zip(network.buffers(), statistics, strict=True):
            buffer.copy_(before)
        self.graph = torch.cuda.CUDAGraph()
        # The loader's pinning thread goes on using CUDA meanwhile.
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.terms = run()

    def __call__(self, batch: Sample[Tensor]) -> Terms:
        torch._foreach_copy_(list(self.batch), list(batch))
        self.graph.replay()
        return self.terms
