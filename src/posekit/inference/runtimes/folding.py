"""Folds batch norms into the convolutions before them, in any network, to make inference faster."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode


def fold_batch_norms(network: nn.Module, example: Tensor) -> None:
    """Fold the batch norms of an eval-mode network, in place. It runs `example` to see which feeds which."""
    with torch.no_grad(), _DataFlow() as flow:
        network(example)
    convolutions = {id(layer.weight): layer for layer in network.modules() if isinstance(layer, nn.Conv2d)}
    norms = {
        id(layer.running_mean): (name, layer) for name, layer in network.named_modules() if _is_norm(layer)
    }
    for weight, features, mean in flow.pairs:
        # Folding would change the result if a layer is shared, or another reads the unnormalised features.
        used_once = all(flow.uses[id(tensor)] == 1 for tensor in (weight, features, mean))
        if used_once and id(weight) in convolutions and id(mean) in norms:
            convolution = convolutions[id(weight)]
            name, norm = norms[id(mean)]
            convolution.weight, convolution.bias = fuse_conv_bn_weights(
                weight, convolution.bias, mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            network.set_submodule(name, getattr(norm, "act", nn.Identity()))


def _is_norm(layer: Any) -> bool:
    # timm's BatchNormAct2d ends in its `act`. Any other subclass may do more than we know.
    return type(layer) is nn.BatchNorm2d or type(layer).__name__ == "BatchNormAct2d"


class _DataFlow(TorchFunctionMode):
    """Records each convolution that feeds a batch norm, and how often every tensor is used."""

    def __init__(self) -> None:
        super().__init__()
        self.uses: Counter[int] = Counter()
        self.pairs: list[tuple[Tensor, Tensor, Tensor]] = []
        """The convolution's weight and output, and the norm's running mean."""
        self._weight_of_output: dict[int, Tensor] = {}
        self._alive: list[Tensor] = []  # keeps every tensor, so that Python doesn't reuse its id

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if kwargs is None:
            kwargs = {}
        result = func(*args, **kwargs)
        outputs = list(_tensors([result]))
        if not outputs:  # such as asking for a shape, which doesn't use the values
            return result
        inputs = list(_tensors([*args, *kwargs.values()]))
        self._alive += inputs + outputs
        self.uses.update(map(id, inputs))
        if func is functional.conv2d:
            self._weight_of_output[id(result)] = inputs[1]
        elif func is functional.batch_norm and len(inputs) > 1:
            features, running_mean = inputs[:2]
            if id(features) in self._weight_of_output:
                self.pairs.append((self._weight_of_output[id(features)], features, running_mean))
        return result


def _tensors(values: Any) -> Iterator[Tensor]:
    """Yield the tensors among these values, including those in nested lists and tuples."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
